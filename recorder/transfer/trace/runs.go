package trace

import (
	"context"
	"maps"
	"slices"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/calls"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// summedEvents keeps one endless run from making a page of runs slow.
const summedEvents = 1000

// Runs sums up, in one search, the runs that have an event at some positions. It leaves out
// a position whose event retention has just removed, or the view does not show.
func Runs(ctx context.Context, v *store.View, positions []uint64) (map[uint64]*pb.Run, error) {
	events, err := v.At(ctx, positions, store.WithoutPayloads)
	runs, sums := map[uint64]*pb.Run{}, map[string]*sum{}
	for _, e := range events {
		if e.RunId == "" {
			continue
		}
		if sums[e.RunId] == nil {
			sums[e.RunId] = &sum{Run: &pb.Run{RunId: e.RunId, FirstTime: e.Time, LastTime: e.Time}, byID: map[string]*calls.Call{}}
		}
		runs[e.Position] = sums[e.RunId].Run
	}
	for open, after := maps.Clone(sums), uint64(0); err == nil && len(open) > 0; {
		after, err = addUp(ctx, v, open, after)
	}
	var all []*calls.Call
	for _, s := range sums {
		all = append(all, s.calls...)
	}
	if err == nil {
		err = calls.MarkRunning(ctx, v, all...)
	}
	for _, s := range sums {
		s.countOutcomes()
	}
	return runs, err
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
		s.add(e)
	}
	clear(open)
	return 0, nil
}

// sum is what has been read of one run.
type sum struct {
	*pb.Run
	events int
	calls  []*calls.Call
	byID   map[string]*calls.Call
	// refusedProposals stand in for the refusals of a run that has no calls.
	refusedProposals uint32
}

func (s *sum) add(e *pb.Event) {
	if at := e.Time.AsTime(); e.Time != nil && at.Before(s.FirstTime.AsTime()) {
		s.FirstTime = e.Time
	} else if at.After(s.LastTime.AsTime()) {
		s.LastTime = e.Time
	}
	if e.Agent != "" && !slices.Contains(s.Agents, e.Agent) {
		s.Agents = append(s.Agents, e.Agent)
	}
	s.Imported = s.Imported || e.Imported
	switch c := s.byID[e.CallId]; {
	case !(event.Opening | event.Ending).Has(e.Kind):
	case e.Proposal && e.Outcome == event.OutcomeRefused:
		s.refusedProposals++
	case e.Proposal:
	case c != nil && e.CallId != "":
		*c = *calls.Of(append(c.Events, e)...)
	default:
		s.byID[e.CallId] = calls.Of(e)
		s.calls = append(s.calls, s.byID[e.CallId])
	}
}

func (s *sum) countOutcomes() {
	if s.Calls = uint32(len(s.calls)); s.Calls == 0 {
		s.Refused = s.refusedProposals
	}
	for _, c := range s.calls {
		switch c.Outcome {
		case event.OutcomeRefused:
			s.Refused++
		case event.OutcomeFailed, event.OutcomeWithheld:
			s.Failed++
		case event.OutcomeUnknown:
			if !s.Partial { // Or else its ending may not have been read.
				s.Unknown++
			}
		}
	}
}
