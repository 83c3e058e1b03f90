package diagnosis

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

// The states of an agent, worst first.
const (
	AgentFailing   = "failing"
	AgentSuspended = "suspended"
	AgentObserved  = "observed"
	AgentOK        = "ok"
	AgentIdle      = "idle"
)

const (
	// recent is how long before the period's end a failure still counts as going on.
	recent = 15 * time.Minute
	// agentsAtOnce bounds the connections that one survey takes.
	agentsAtOnce = 3
)

// Survey is how every agent in the policy stood at the end of a period. It is made
// from a few counts that all the agents share, and reads events only for those that fail.
type Survey struct {
	// Agents are in order, worst first.
	Agents []*Agent

	whole     *inquiry
	upstreams map[string][]*pb.Upstream
	// recentFrom is the first position that is recent, or 0 if none is.
	recentFrom uint64
}

// Agent is one agent in a Survey.
type Agent struct {
	*pb.AgentState
	// Findings say why it fails, worst first.
	Findings []*Finding
	// Strays are recent failures that would happen again, and are too few to make it failing.
	Strays []*Finding

	q      *inquiry
	tokens []*oldToken
	// lastSuccess is the position of its newest success or proposal in the period, or 0.
	lastSuccess uint64
	// removed is set if the policy no longer has it. It is then listed only while it still sends its token.
	removed bool
}

// NewSurvey looks at every agent. It ignores the request's Agent and Limit.
func NewSurvey(ctx context.Context, v *store.View, h *history.History, request Request) (*Survey, error) {
	s := &Survey{whole: newInquiry(ctx, v, h, request), upstreams: h.Upstreams()}
	q := s.whole
	var err error
	if q.policy, q.out.Warnings, err = h.At(q.end); err != nil {
		return nil, err
	}
	if err := q.findSuspensions(ctx); err != nil {
		return nil, err
	}
	agents := map[string]*Agent{}
	add := func(name, owner string, removed bool) {
		own := *q
		own.Agent, own.failures, own.successes, own.present = name, tally{}, map[history.Tool][]success{}, &own
		agents[name] = &Agent{AgentState: &pb.AgentState{Agent: name, Owner: owner}, q: &own, removed: removed}
	}
	for _, token := range h.Tokens {
		add(token.Agent, token.Owner, true)
	}
	for name, agent := range q.policy.Document().Agents {
		add(name, agent.Owner, false)
	}

	// Each of these fills in its own part of the agents.
	group, counting := errgroup.WithContext(ctx)
	for _, count := range []func(context.Context, map[string]*Agent) error{s.countFailures, s.countSuccesses, s.countCalls, s.findTokens} {
		group.Go(func() error { return count(counting, agents) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := s.countDelegated(ctx, agents); err != nil {
		return nil, err
	}
	group, judging := errgroup.WithContext(ctx)
	group.SetLimit(agentsAtOnce)
	for _, a := range agents {
		group.Go(func() error { return s.judge(judging, a) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	maps.DeleteFunc(agents, func(_ string, a *Agent) bool { return a.removed && len(a.Findings) == 0 })
	s.Agents = slices.SortedFunc(maps.Values(agents), compareAgents)
	return s, nil
}

// Response spells the survey for the API.
func (s *Survey) Response() *pb.ListAgentsResponse {
	whole := s.whole.out
	out := &pb.ListAgentsResponse{Since: whole.Since, Until: whole.Until, Past: whole.Past, Warnings: whole.Warnings}
	for _, a := range s.Agents {
		out.Agents = append(out.Agents, a.AgentState)
	}
	return out
}

func compareAgents(a, b *Agent) int {
	states := []string{AgentFailing, AgentSuspended, AgentObserved, AgentOK, AgentIdle}
	return cmp.Or(
		cmp.Compare(slices.Index(states, a.State), slices.Index(states, b.State)), cmp.Compare(a.gravity(), b.gravity()),
		cmp.Compare(b.Refused+b.Failed, a.Refused+a.Failed), cmp.Compare(a.Agent, b.Agent),
	)
}

func (a *Agent) add(f *Finding) {
	if f.gravity == stray {
		a.Strays = append(a.Strays, f)
	} else {
		a.Findings = append(a.Findings, f)
	}
}

func (a *Agent) gravity() gravity {
	if len(a.Findings) == 0 {
		return forbidden
	}
	return a.Findings[0].gravity
}

func (s *Survey) countFailures(ctx context.Context, agents map[string]*Agent) error {
	unwell := filter.Is(event.FieldOutcome, event.OutcomeRefused, event.OutcomeFailed, event.OutcomeWithheld)
	counted, err := s.whole.countByCause(ctx, s.whole.period.And(unwell))
	if err != nil {
		return err
	}
	for g := range counted.Groups() {
		if k := keyOf(g.Values); agents[k.agent] != nil && k.kind != "" {
			f := agents[k.agent].q.failures.add(k, g.Count, g.First, g.Last)
			f.invented = f.invented || g.Values[len(g.Values)-1] == "false"
		}
	}
	return nil
}

func (s *Survey) countCalls(ctx context.Context, agents map[string]*Agent) error {
	q := s.whole
	endings := q.period.And(filter.Is(event.FieldKind, event.KindToolResult, event.KindToolDenied, event.KindToolProposed))
	counted, err := q.view.Count(ctx, endings, 0, event.FieldAgent, event.FieldOutcome, event.FieldProposal)
	if err != nil {
		return err
	}
	for g := range counted.Groups() {
		a, outcome := agents[g.Values[0]], g.Values[1]
		if a == nil {
			continue
		}
		a.State = AgentOK
		if outcome == event.OutcomeOK || outcome == "" {
			a.lastSuccess = max(a.lastSuccess, g.Last)
		}
		if g.Values[2] == "true" {
			continue // A proposal is a sign of life, but no call.
		}
		a.Calls += g.Count
		if outcome == event.OutcomeRefused {
			a.Refused += g.Count
		} else if outcome != event.OutcomeOK {
			a.Failed += g.Count
		}
	}
	lately, err := q.view.Count(ctx, verdicts.During(q.end.Add(-recent), q.Until), 0)
	for g := range lately.Groups() {
		s.recentFrom = g.First
	}
	return err
}

func (s *Survey) findTokens(ctx context.Context, agents map[string]*Agent) error {
	sent, err := s.whole.oldTokens(ctx, func(agent string) bool { return agents[agent] != nil })
	for agent, tokens := range sent {
		agents[agent].tokens = tokens
	}
	return err
}

// judge gives an agent its state.
func (s *Survey) judge(ctx context.Context, a *Agent) error {
	if by := s.whole.suspended[a.Agent]; by != nil {
		a.State, a.Cause, a.Since, a.ByDesign = AgentSuspended, event.CodeSuspended, by.Since, true
		a.Summary = "suspended by " + by.User + ": " + by.Note
		return nil
	}
	if err := s.find(ctx, a); err != nil {
		return err
	}
	if len(a.Findings) > 0 {
		worst := a.Findings[0]
		since, err := worst.Began(ctx)
		a.State, a.Cause, a.Summary, a.Since = AgentFailing, worst.Code, worst.Summary, timestamppb.New(since)
		a.Server, a.Tool, a.ByDesign = worst.Tool.Server, worst.Tool.Name, worst.ByDesign
		return err
	}
	if s.whole.policy.Document().Agents[a.Agent].Mode == policy.ModeObserve {
		a.State = AgentObserved
	}
	a.State = cmp.Or(a.State, AgentIdle)
	return nil
}
