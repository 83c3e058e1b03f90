package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/test/workload"
)

// sequel returns more calls of the workload, other ones for each n.
func (q *querier) sequel(n uint64) (*workload.Generator, error) {
	g, err := workload.New(q.shape)
	if err == nil {
		g.Sequel(n)
	}
	return g, err
}

// arrive publishes 1,000 calls a second, for as long as more says so of each.
func arrive(ctx context.Context, st *stream.Stream, g *workload.Generator, more func(i int, callID string, start time.Time) bool) error {
	publisher := stream.NewPublisher(st, stream.PublisherOptions{})
	for i, begin := 0, time.Now(); ; i++ {
		time.Sleep(time.Until(begin.Add(time.Duration(i) * time.Millisecond)))
		var records []event.Record
		for len(records) == 0 || records[len(records)-1].Event.Outcome == "" {
			next := g.Next()
			next.Event.Time, records = nil, append(records, next)
		}
		callID, start := records[len(records)-1].Event.CallId, time.Now()
		publisher.Enqueue(records...)
		if !more(i, callID, start) {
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
	g, err := q.sequel(1)
	if err != nil {
		return nil, err
	}
	arrivals := make(chan arrival, int(patience/(20*time.Millisecond)))
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(arrivals)
		return arrive(ctx, st, g, func(i int, callID string, start time.Time) bool {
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
	err = group.Wait()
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

// meanwhile has a workload's calls arrive for as long as some work takes.
func meanwhile(ctx context.Context, stream *stream.Stream, g *workload.Generator, work func() error) error {
	working, done := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		return arrive(ctx, stream, g, func(int, string, time.Time) bool { return working.Err() == nil })
	})
	err := work()
	done()
	return errors.Join(err, group.Wait())
}

func (q *querier) everyMethodDuringIngest(ctx context.Context, stream *stream.Stream, r *report) error {
	g, err := q.sequel(2)
	if err != nil {
		return err
	}
	return meanwhile(ctx, stream, g, func() error { return q.everyMethod(ctx, r) })
}

// duringOutage times what on-call asks when an edit of the policy has made every agent fail.
func (q *querier) duringOutage(ctx context.Context, stream *stream.Stream, r *report) error {
	g, err := q.sequel(3)
	if err == nil {
		err = g.RevokeAll()
	}
	if err != nil {
		return err
	}
	return meanwhile(ctx, stream, g, func() error {
		clock.Sleep(ctx, 5*q.duration)
		for _, page := range []string{"/agents", "/agents/" + workload.Agent(0)} {
			took, err := median(3, func() error { return q.rest(ctx, page) })
			if err != nil {
				return err
			}
			r.within("The page "+page, took, pageLimit)
		}
		return nil
	})
}
