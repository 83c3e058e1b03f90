package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/transfer/export"
	"github.com/flightrec/flightrec/recorder/transfer/follow"
)

const (
	// lookEvery is how long a feed that has caught up gathers new events.
	lookEvery = 250 * time.Millisecond
	minPause  = 250 * time.Millisecond
	maxPause  = 30 * time.Second
)

// state is stored with a feed's cursor, where every recorder can read it.
type state struct {
	// Start is what the setting Since meant when it was first seen, since an age would move.
	Since string    `json:"since,omitempty"`
	Start time.Time `json:"start,omitzero"`
	// Behind is when the feed began on the events that it has yet to deliver.
	Behind time.Time `json:"behind,omitzero"`
	// Failure is why the last request failed, if it did.
	Failure      string    `json:"failure,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	// Rejected counts the events that the receiver would not take.
	Rejected   uint64    `json:"rejected,omitzero"`
	RejectedAt time.Time `json:"rejected_at,omitzero"`
	// Missed is the position up to which retention's removals are on record, in MissedEpoch.
	Missed      uint64 `json:"missed,omitzero"`
	MissedEpoch uint32 `json:"missed_epoch,omitzero"`
}

type cursor = follow.Cursor[state]

// feed is one entry under `feeds`.
type feed struct {
	config   config.Feed
	name     string
	wanted   filter.Filter
	receiver *receiver
	follower follow.Follower[state]
	logger   *slog.Logger
	progress atomic.Pointer[progress]

	// The rest belongs to the job.
	publisher *stream.Publisher
	batch     batch
	suspects  suspects
	pause     time.Duration
}

// step delivers all that a view has after the cursor. After a failure it reads the log
// again, so that a payload which was erased meanwhile is not sent.
func (f *feed) step(ctx context.Context, v *store.View, c *cursor) (more bool, err error) {
	if c.Position >= v.Position {
		return false, nil
	}
	if c.State.Behind.IsZero() {
		c.State.Behind = time.Now()
	}
	err = f.catchUp(ctx, v, c)
	if failure, ok := errors.AsType[*unavailable](err); ok && ctx.Err() == nil {
		return false, errors.Join(err, f.backOff(ctx, c, failure))
	} else if err != nil {
		return false, err
	}
	c.Position, c.State.Behind = v.Position, time.Time{}
	f.recovered(c)
	return false, c.Save(ctx)
}

func (f *feed) catchUp(ctx context.Context, v *store.View, c *cursor) error {
	if c.State.Since != f.config.Since {
		start, _, err := clock.ParsePeriod(f.config.Since, "", time.Now())
		if err != nil {
			return err
		}
		c.State.Since, c.State.Start = f.config.Since, start
	}
	due := f.wanted
	due.After, due.Since = c.Position, c.State.Start
	if err := f.recordMissed(ctx, v, c, due); err != nil {
		return err
	}
	f.batch.clear()
	if f.suspects.begin(c); len(f.suspects.positions) > 0 {
		d := delivery{feed: f, view: v, cursor: c}
		if err := d.conclude(ctx, d.recheck(ctx)); err != nil {
			return err
		}
	}
	due.After = c.Position
	if suspects := f.suspects.positions; len(suspects) > 0 {
		due.After = suspects[len(suspects)-1]
	}
	err := export.Entries(func(ctx context.Context) iter.Seq2[*store.Entry, error] {
		return unexpired(v.Entries(ctx, due, filter.OldestFirst, 0, store.Payloads(f.config.Payloads)))
	}).Each(ctx, func(entry *store.Entry) error {
		f.batch.add(entry.Event(), f.receiver.appendEvent)
		if !f.batch.full() {
			return nil
		}
		return f.flush(ctx, v, c)
	})
	if err == nil {
		err = f.flush(ctx, v, c)
	}
	return cmp.Or(err, f.suspects.failure())
}

// unexpired fails at an entry that retention removes under it, by an order older than
// the feed. The next view then counts it as missed.
func unexpired(entries iter.Seq2[*store.Entry, error]) iter.Seq2[*store.Entry, error] {
	return func(yield func(*store.Entry, error) bool) {
		for entry, err := range entries {
			if err == nil && entry.Expired {
				err = fmt.Errorf("retention has just removed position %d", entry.Position)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// flush sends the batch.
func (f *feed) flush(ctx context.Context, v *store.View, c *cursor) error {
	if len(f.batch.records) == 0 {
		return nil
	}
	defer f.batch.clear()
	d := delivery{feed: f, view: v, cursor: c}
	return d.conclude(ctx, d.send(ctx, f.batch.records))
}

func (f *feed) recovered(c *cursor) {
	f.pause, c.State.Failure, c.State.FailingSince = 0, "", time.Time{}
}

// backOff notes a failure, and waits longer after each, with jitter, or as long as the receiver asks.
func (f *feed) backOff(ctx context.Context, c *cursor, failure *unavailable) error {
	if c.State.Failure == "" {
		c.State.FailingSince = time.Now()
	}
	c.State.Failure = failure.summary
	err := c.Save(ctx)
	f.pause = min(max(2*f.pause, minPause), maxPause)
	clock.Sleep(ctx, max(f.pause/2+rand.N(f.pause/2), failure.retryAfter)) //nolint:gosec // jitter needs no secret
	return err
}

// recordMissed says which due events are gone. Retention waits for a feed, so these were
// removed before the feed was set up, or while it was left out of the config.
func (f *feed) recordMissed(ctx context.Context, v *store.View, c *cursor, due filter.Filter) error {
	if c.State.MissedEpoch == c.Epoch {
		due.After = max(due.After, c.State.Missed)
	}
	last := v.Removed.Events
	if due.After >= last {
		return nil
	}
	n, err := v.Expired(ctx, due)
	if err == nil && n > 0 {
		err = f.publish(ctx, event.KindFeedMissed, "retention had removed them", &pb.FeedDetail{Count: n, FirstPosition: due.After + 1, LastPosition: last})
	}
	if err == nil {
		c.State.Missed, c.State.MissedEpoch = last, c.Epoch
	}
	return err
}

// publish records that the receiver lacks some events.
func (f *feed) publish(ctx context.Context, kind, cause string, detail *pb.FeedDetail) error {
	detail.Name = f.name
	reason := fmt.Sprintf("the feed %s did not deliver %d of the events from position %d to %d: %s",
		f.name, detail.Count, detail.FirstPosition, detail.LastPosition, cause)
	return f.publisher.Publish(ctx, event.Record{Event: &pb.Event{Kind: kind, Reason: reason, Evidence: &pb.EvidenceDetail{Feed: detail}}})
}
