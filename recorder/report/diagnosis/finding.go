package diagnosis

import (
	"context"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/report/history"
)

// gravity orders findings, worst first.
type gravity int

const (
	stopped   gravity = iota // it worked, and no longer does
	futile                   // it has never worked
	barred                   // it worked, and has been forbidden on purpose
	forbidden                // it has always been forbidden on purpose
	stray                    // it would fail again, but has not been tried often enough to count
)

// Finding is one reason why an agent counts as failing.
type Finding struct {
	// Code is the cause's, or its type if it has none.
	Code string
	// Tool is zero unless the finding is about one tool that exists or did.
	Tool history.Tool
	// Link is the refusing link, if that is another agent.
	Link    string
	Summary string
	// ByDesign is set if a deny, a rule or the withdrawal of a token is the cause.
	ByDesign bool

	gravity gravity
	q       *inquiry
	// One of these is set.
	failures *failures
	lost     *pb.LostTool
	token    *oldToken
}

// Routine reports whether the finding is only a control doing what it always has.
func (f *Finding) Routine() bool { return f.gravity == forbidden }

// Likeness is an event like the finding's failures, to try a filter on. It reads nothing.
func (f *Finding) Likeness() *pb.Event {
	e := &pb.Event{
		Position: 1, Kind: event.KindToolDenied, Outcome: event.OutcomeRefused, Code: f.Code,
		Agent: f.q.Agent, Chain: []string{f.q.Agent}, LinkAgent: f.q.Agent, Server: f.Tool.Server, Tool: f.Tool.Name,
	}
	if f.failures != nil {
		e.Chain, e.LinkAgent = f.failures.sketch().Last.Chain, f.failures.linkAgent
		if f.failures.kind != typeRefused {
			e.Kind, e.Outcome = event.KindToolResult, event.OutcomeFailed
		}
		if f.failures.kind == typeWithheld {
			e.Outcome = event.OutcomeWithheld
		}
	}
	return e
}

// Story is how a finding came about.
type Story struct {
	Reason  string
	Changes []*pb.Change
	Remedy  *pb.Remedy
}

// Story reads how the finding came about.
func (f *Finding) Story(ctx context.Context) (Story, error) {
	switch {
	case f.token != nil:
		removal := &pb.Change{
			Time: f.token.Retired, Type: history.ChangeAgent, Subject: f.q.Agent,
			Summary: "the token_sha256 that starts " + f.token.TokenHint + " was removed",
		}
		return Story{f.token.last.Reason, []*pb.Change{removal}, f.token.Remedy}, nil
	case f.lost != nil:
		return Story{f.lost.Reason, f.q.changesThatLost(f.lost), f.q.remedyForLoss(f.lost)}, nil
	}
	c, err := f.q.explain(ctx, f.failures)
	return Story{c.GetReason(), c.GetChanges(), c.GetRemedy()}, err
}

// Began returns when the finding began.
func (f *Finding) Began(ctx context.Context) (time.Time, error) {
	switch {
	case f.token != nil:
		return f.token.First.AsTime(), nil
	case f.lost != nil:
		if changes := f.q.changesThatLost(f.lost); len(changes) > 0 {
			return changes[len(changes)-1].Time.AsTime(), nil
		}
		return f.lost.LastSuccess.Time.AsTime(), nil
	}
	var began *pb.Event
	var err error
	if !f.failures.strangers {
		_, began, err = f.q.onset(ctx, f.failures)
	}
	if began == nil && err == nil {
		began, err = f.q.at(ctx, f.failures.first)
	}
	return began.GetTime().AsTime(), err
}
