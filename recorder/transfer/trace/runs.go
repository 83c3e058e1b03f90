package trace

import (
	"context"
	"maps"
	"slices"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// summedEvents keeps one endless run from making a page of runs slow.
const summedEvents = 1000

// Runs sums up, in one search, the runs that have an event at some positions. It leaves out
// a position whose event retention has just removed, or the view does not show.
func Runs(ctx context.Context, v *store.View, positions []uint64) (map[uint64]*pb.Run, error) {
	events, err := v.At(ctx, positions, store.WithoutPayloads)
	runs, open := map[uint64]*pb.Run{}, map[string]*sum{}
	for _, e := range events {
		if e.RunId == "" {
			continue
		}
		if open[e.RunId] == nil {
			open[e.RunId] = &sum{Run: &pb.Run{RunId: e.RunId, FirstTime: e.Time, LastTime: e.Time}}
		}
		runs[e.Position] = open[e.RunId].Run
	}
	for after := uint64(0); err == nil && len(open) > 0; {
		after, err = addUp(ctx, v, open, after)
	}
	return runs, err
}

type sum struct {
	*pb.Run
	events int
}

// addUp adds the events after a position to their runs, and takes the finished ones out of open.
// It stops at a run that is too long, and returns where, so that the search can go on without it.
func addUp(ctx context.Context, v *store.View, open map[string]*sum, after uint64) (stopped uint64, _ error) {
	f := filter.Filter{RunIDs: slices.Collect(maps.Keys(open)), After: after}
	for entry, err := range v.Entries(ctx, f, filter.OldestFirst, 0, store.WithoutPayloads) {
		if err != nil {
			return 0, err
		}
		e := entry.Event()
		s := open[e.RunId]
		if s == nil {
			continue // Retention has just removed it.
		}
		if s.events++; s.events > summedEvents {
			s.Partial = true
			delete(open, e.RunId)
			return e.Position, nil
		}
		add(s.Run, e)
	}
	clear(open)
	return 0, nil
}

func add(run *pb.Run, e *pb.Event) {
	if at := e.Time.AsTime(); e.Time != nil && at.Before(run.FirstTime.AsTime()) {
		run.FirstTime = e.Time
	} else if at.After(run.LastTime.AsTime()) {
		run.LastTime = e.Time
	}
	if e.Agent != "" && !slices.Contains(run.Agents, e.Agent) {
		run.Agents = append(run.Agents, e.Agent)
	}
	run.Imported = run.Imported || e.Imported
	switch {
	case e.Kind == event.KindToolCall:
		run.Calls++
	case e.Outcome == event.OutcomeRefused:
		run.Refused++
	case e.Outcome == event.OutcomeFailed, e.Outcome == event.OutcomeWithheld:
		run.Failed++
	}
}
