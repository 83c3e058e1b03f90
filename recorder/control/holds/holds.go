// Package holds reads the legal holds from the log, and says what they keep.
package holds

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/calls"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// Hold is a legal hold in force.
type Hold struct {
	*pb.Hold
	// Covers selects the events and the whole calls that it keeps, beside its own event.
	Covers filter.Filter
	// byTeam is set if a bounded user placed it.
	byTeam bool
}

// shownTo reports whether a user may see and release the hold. A bounded user has only those
// that their own teams placed: the company's may tell of a matter that the team must not know.
func (h Hold) shownTo(user auth.User) bool {
	return !user.Bounded() || h.byTeam && len(h.Filter.Owner) > 0 && !slices.ContainsFunc(h.Filter.Owner, func(owner string) bool { return !user.Sees(owner) })
}

// Shown is InForce, for the user who asks.
func Shown(ctx context.Context, v *store.View) ([]Hold, error) {
	holds, err := InForce(ctx, v)
	return slices.DeleteFunc(holds, func(h Hold) bool { return !h.shownTo(auth.UserFrom(ctx)) }), err
}

// InForce returns the holds in force in a view, oldest first. They are few, and are read
// afresh so that a plan sees exactly the holds of its position.
func InForce(ctx context.Context, v *store.View) ([]Hold, error) {
	changes := filter.Where(filter.Is(event.FieldKind, event.KindHoldPlaced, event.KindHoldReleased))
	found, err := v.Unbounded().Events(ctx, changes, filter.OldestFirst, 0, store.WithPayloads)
	if err != nil {
		return nil, err
	}
	var holds []Hold
	for _, e := range found {
		id := e.Evidence.GetHoldId()
		if e.Kind == event.KindHoldReleased {
			holds = slices.DeleteFunc(holds, func(h Hold) bool { return h.Id == id })
			continue
		}
		h := Hold{Hold: &pb.Hold{Id: id, Note: e.Reason, User: e.User, Time: e.Time, Position: e.Position, Filter: &pb.Filter{}}, byTeam: e.Evidence.GetHoldByTeam()}
		// A filter that this version cannot read must not lift the hold, so it covers everything.
		if protojson.Unmarshal([]byte(e.Payload), h.Filter) == nil {
			if covers, err := filter.Parse(h.Filter, time.Time{}); err == nil {
				h.Covers = covers
			}
		}
		if !e.Evidence.GetHoldAsSearched() {
			h.Covers.NotObserved = nil // A stored hold keeps all that it kept when it was placed.
		}
		holds = append(holds, h)
	}
	return holds, nil
}

// Covered returns one of some positions, which are in order, that the hold covers, or 0 if it
// covers none. Asking for the first takes longer.
func (h Hold) Covered(ctx context.Context, v *store.View, positions []uint64, first bool) (covered uint64, _ error) {
	if len(positions) == 0 {
		return 0, nil
	}
	note := func(held ...uint64) {
		for _, position := range held {
			if _, among := slices.BinarySearch(positions, position); among && (covered == 0 || position < covered) {
				covered = position
			}
		}
	}
	note(h.Position)
	v, f := v.Unbounded(), h.Covers
	f.After, f.Before = positions[0]-1, positions[len(positions)-1]+1
	for held, err := range v.Positions(ctx, f, filter.OldestFirst) {
		if err != nil {
			return 0, fmt.Errorf("check the hold %s: %w", h.Id, err)
		}
		note(held...)
		if covered > 0 {
			break
		}
	}
	if covered > 0 && !first {
		return covered, nil
	}
	earlier, _ := slices.BinarySearch(positions, cmp.Or(covered, f.Before))
	held, err := calls.Among(ctx, v, h.Covers, positions[:earlier])
	if err != nil {
		return 0, fmt.Errorf("check the hold %s: %w", h.Id, err)
	}
	note(held...)
	return covered, nil
}

// Blocking returns the holds that cover any of some positions, which are in order.
// Of one that the user may not see, it gives only the id.
func Blocking(ctx context.Context, v *store.View, positions []uint64) (blocking []*pb.Hold, _ error) {
	holds, err := InForce(ctx, v)
	for _, h := range holds {
		switch covered, err := h.Covered(ctx, v, positions, false); {
		case err != nil:
			return nil, err
		case covered > 0 && h.shownTo(auth.UserFrom(ctx)):
			blocking = append(blocking, h.Hold)
		case covered > 0:
			blocking = append(blocking, &pb.Hold{Id: h.Id, Note: "placed outside your teams"})
		}
	}
	return blocking, err
}
