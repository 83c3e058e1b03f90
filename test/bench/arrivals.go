package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/test/workload"
)

// arrive publishes 1,000 calls a second from another seed, for as long as more says
// so of each.
func (q *querier) arrive(ctx context.Context, st *stream.Stream, seed uint64, more func(i int, callID string, start time.Time) bool) error {
	shape := q.shape
	shape.Seed, shape.Pinned = shape.Seed+seed, false
	g, err := workload.New(shape)
	if err != nil {
		return err
	}
	g.Next() // The other seed's policy is not in force.
	publisher := stream.NewPublisher(st, stream.PublisherOptions{})
	for i, begin := 0, time.Now(); ; i++ {
		time.Sleep(time.Until(begin.Add(time.Duration(i) * time.Millisecond)))
		call, ending, start := g.Next(), g.Next(), time.Now()
		call.Event.Time, ending.Event.Time = nil, nil
		publisher.Enqueue(call, ending)
		if !more(i, call.Event.CallId, start) {
			return publisher.Close(ctx)
		}
	}
}

// untilSearchable has calls arrive for as long as more says so, and times every 20th from its
// start until a search finds its ending. One search asks for all that are awaited, so that
// a delay does not bring more searches, and they more delay.
func (q *querier) untilSearchable(ctx context.Context, st *stream.Stream, more func(i int) bool) (delays samples, _ error) {
	type arrival struct {
		callID string
		start  time.Time
	}
	arrivals := make(chan arrival, int(patience/(20*time.Millisecond)))
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(arrivals)
		return q.arrive(ctx, st, 1, func(i int, callID string, start time.Time) bool {
			if i%20 == 0 {
				arrivals <- arrival{callID, start}
			}
			return more(i) && ctx.Err() == nil && len(arrivals) < cap(arrivals)
		})
	})
	group.Go(func() error {
		for a := range arrivals {
			awaited := map[string]time.Time{a.callID: a.start}
			for len(awaited) > 0 {
				time.Sleep(2 * time.Millisecond)
				for range min(len(arrivals), mostAwaited-len(awaited)) {
					a = <-arrivals
					awaited[a.callID] = a.start
				}
				page, err := q.client.SearchEvents(ctx, &pb.SearchEventsRequest{
					OmitPayloads: true, PageSize: 2 * mostAwaited, Filter: &pb.Filter{CallId: slices.Collect(maps.Keys(awaited))},
				})
				if err != nil {
					return err
				}
				for _, e := range page.Events {
					if start, ok := awaited[e.CallId]; ok && e.Kind != event.KindToolCall {
						delays = append(delays, time.Since(start))
						delete(awaited, e.CallId)
					}
				}
			}
		}
		return nil
	})
	err := group.Wait()
	return delays, err
}

const mostAwaited = 100

// duringIngest times how soon calls can be found, and meanwhile times pages of other searches.
func (q *querier) duringIngest(ctx context.Context, stream *stream.Stream, r *report) error {
	calls := int(3 * q.duration / time.Millisecond)
	var pages samples
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		for i, begin := 0, time.Now(); time.Since(begin) < 3*q.duration; i++ {
			if err := pages.time(func() error { return q.page(running, q.filters[i%len(q.filters)].Filter) }); err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	delays, err := q.untilSearchable(running, stream, func(i int) bool { return i+1 < calls })
	if err := errors.Join(err, group.Wait()); err != nil {
		return err
	}
	r.within("Call to searchable, p99", delays.at(0.99), 100*time.Millisecond)
	r.within("First page of a filter or a pair, p95", pages.at(0.95), 25*time.Millisecond)
	return nil
}

func (q *querier) everyMethodDuringIngest(ctx context.Context, stream *stream.Stream, r *report) error {
	timing, done := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		return q.arrive(ctx, stream, 2, func(int, string, time.Time) bool { return timing.Err() == nil })
	})
	err := q.everyMethod(ctx, r)
	done()
	return errors.Join(err, group.Wait())
}
