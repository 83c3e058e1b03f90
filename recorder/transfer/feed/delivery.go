package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// delivery is the sending of one batch.
type delivery struct {
	*feed
	view   *store.View
	cursor *cursor
	// through is the last position that the receiver has answered for.
	through uint64
	losses  []loss
}

// loss is events that the receiver will not have, and its answer.
type loss struct {
	*pb.FeedDetail
	answer answer
}

// send halves a request that is rejected, until only the events at fault are left out.
func (d *delivery) send(ctx context.Context, some []record) error {
	a, err := d.receiver.post(ctx, d.batch.bytes(some), d.cursor.Epoch)
	switch half := len(some) / 2; {
	case err != nil:
		return err
	case a.rejected && half > 0:
		if err := d.send(ctx, some[:half]); err != nil {
			return err
		}
		return d.send(ctx, some[half:])
	case a.rejected:
		return d.suspects.add(some[0].position, a)
	}
	// The receiver may have been mended just now, so each suspect gets one more try.
	for s := &d.suspects; len(s.positions) > 0; s.positions = s.positions[1:] {
		suspect, again, err := d.resend(ctx, s.positions[0])
		if err != nil {
			return err
		}
		d.settle(suspect, again)
	}
	d.settle(some, a)
	return nil
}

// resend reads one event from the log again, and sends it alone.
func (d *delivery) resend(ctx context.Context, position uint64) ([]record, answer, error) {
	var one batch
	for entry, err := range unexpired(d.view.Read(ctx, []uint64{position}, store.Payloads(d.config.Payloads))) {
		if err != nil {
			d.suspects.positions = nil
			return nil, answer{}, err
		}
		one.add(entry.Event(), d.receiver.appendEvent)
	}
	a, err := d.receiver.post(ctx, one.data, d.cursor.Epoch)
	return one.records, a, err
}

// recheck begins a try with the oldest suspect, so that a receiver which has been mended gets all of them in order.
func (d *delivery) recheck(ctx context.Context) error {
	suspect, a, err := d.resend(ctx, d.suspects.positions[0])
	if err == nil && !a.rejected {
		d.suspects.positions = nil
		d.settle(suspect, a)
	}
	return err
}

// settle takes an answer as final. A partial success is never sent again, as OTLP demands.
func (d *delivery) settle(some []record, a answer) {
	d.through = some[len(some)-1].position
	switch {
	case !a.rejected && a.dropped == 0:
		if a.message != "" {
			d.logger.Warn("a feed's receiver took the events with a warning", "message", a.message)
		}
	case !slices.ContainsFunc(some, func(r record) bool { return r.kind != event.KindFeedRejected }):
		// To record this would make another such event, for ever.
		d.logger.Warn("a feed's receiver rejected the record of a rejection", "position", d.through, "message", a.message)
	case a.rejected:
		d.reject(d.through, a)
	default:
		count := min(a.dropped, uint64(len(some)))
		d.losses = append(d.losses, loss{&pb.FeedDetail{Count: count, FirstPosition: some[0].position, LastPosition: d.through}, a})
	}
}

// reject adds a position to a list of rejected events.
func (d *delivery) reject(position uint64, a answer) {
	i := slices.IndexFunc(d.losses, func(l loss) bool { return l.answer.rejected && l.Count < batchEvents })
	if i < 0 {
		i, d.losses = len(d.losses), append(d.losses, loss{&pb.FeedDetail{FirstPosition: position}, a})
	}
	l := d.losses[i]
	l.Count, l.LastPosition, l.Positions = l.Count+1, position, append(l.Positions, position)
}

// conclude moves the cursor past all that the receiver answered for before a failure, if there was one.
func (d *delivery) conclude(ctx context.Context, failure error) error {
	if d.through == 0 {
		return failure
	}
	rejected, err := d.record(ctx)
	if err != nil {
		d.suspects.positions = nil // Some that were settled must be sent again.
		return err
	}
	c := d.cursor
	if rejected > 0 {
		c.State.Rejected, c.State.RejectedAt = c.State.Rejected+rejected, time.Now()
	}
	c.Position = d.through
	d.suspects.after = placeOf(c)
	d.recovered(c)
	return errors.Join(failure, c.Save(ctx))
}

// record puts the losses in the log, and counts their events.
func (d *delivery) record(ctx context.Context) (count uint64, _ error) {
	for _, l := range d.losses {
		d.logger.Warn("a feed's receiver rejected events", "count", l.Count, "first", l.FirstPosition, "message", l.answer.message)
		cause := fmt.Sprintf("its receiver answered HTTP %d", l.answer.status)
		if !l.answer.rejected {
			cause = "its receiver reported a partial success"
		}
		// A receiver may quote a payload, and a reason needs no scope and cannot be erased.
		if l.answer.message != "" && !d.config.Payloads {
			cause += fmt.Sprintf(", with %q", l.answer.message)
		}
		if err := d.publish(ctx, event.KindFeedRejected, cause, l.FeedDetail); err != nil {
			return 0, err
		}
		count += l.Count
	}
	return count, nil
}
