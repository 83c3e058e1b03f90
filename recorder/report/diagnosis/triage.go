package diagnosis

import (
	"cmp"
	"context"
	"maps"
	"slices"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
)

const (
	// missedFor is how long before the period a tool's last use makes its loss a failure.
	// It is shorter than memory, so that revoking an unused grant fails nobody.
	missedFor = 7 * clock.Day
	// maxNameChars bounds a name that an agent chose, in a summary.
	maxNameChars = 100
)

// find gathers an agent's findings.
func (s *Survey) find(ctx context.Context, a *Agent) error {
	for _, t := range a.tokens {
		if err := a.q.judgeToken(ctx, t); err != nil {
			return err
		}
		if t.State == stateFailing {
			summary := "it signs in with a token that was withdrawn"
			if a.removed {
				summary = "it still signs in, and has been removed from the policy"
			}
			a.Findings = append(a.Findings, &Finding{Code: event.CodeUnauthenticated, Summary: summary, ByDesign: t.Remedy.ByDesign, q: a.q, token: t})
		}
	}
	if a.removed {
		return nil
	}
	for _, find := range []func(context.Context, *Agent) error{s.findFailing, s.findVanished} {
		if a.knownEnough() {
			break
		}
		if err := find(ctx, a); err != nil {
			return err
		}
	}
	slices.SortStableFunc(a.Findings, func(x, y *Finding) int { return cmp.Compare(x.gravity, y.gravity) })
	return nil
}

// knownEnough reports whether only the worst finding is wanted, and no later one can come before it.
func (a *Agent) knownEnough() bool {
	return a.q.WorstOnly && slices.ContainsFunc(a.Findings, func(f *Finding) bool { return f.gravity == stopped })
}

// goesOn reports whether calls that never worked are more than a stray attempt: nothing
// else works, or they are recent and either repeated or the last that the agent did.
func (s *Survey) goesOn(a *Agent, count, last uint64) bool {
	return a.lastSuccess == 0 || s.isRecent(last) && (count >= streak || last > a.lastSuccess)
}

func (s *Survey) isRecent(position uint64) bool { return s.recentFrom != 0 && position >= s.recentFrom }

func (s *Survey) findFailing(ctx context.Context, a *Agent) error {
	var newestInvented *failures
	var invented uint64
	named := make([]*failures, 0, len(a.q.failures))
	for _, f := range a.q.failures {
		if f.strangers || f.invented && a.q.history.Standing(f.tool, a.q.end).State == "" {
			invented += f.count
			if newestInvented == nil || f.last > newestInvented.last {
				newestInvented = f
			}
			continue
		}
		named = append(named, f)
	}
	slices.SortFunc(named, func(x, y *failures) int { return cmp.Compare(y.last, x.last) })
	for most := 8; len(named) > 0 && !a.knownEnough(); most *= 4 {
		n := min(most, len(named))
		if err := s.weighAll(ctx, a, named[:n]); err != nil {
			return err
		}
		named = named[n:]
	}
	// However many names an agent invents, they make one finding.
	if f := newestInvented; f != nil && (s.isRecent(f.last) || a.lastSuccess == 0) {
		summary := "its calls name many tools or agents that do not exist"
		if !f.strangers {
			summary = "it calls " + terminal.Cut(f.tool.String(), maxNameChars) + ", which does not exist"
		}
		finding := &Finding{Code: event.CodeUnknownTool, Summary: summary, gravity: stray, q: a.q, failures: f}
		if s.goesOn(a, invented, f.last) {
			finding.gravity = futile
		}
		a.add(finding)
	}
	return nil
}

// findVanished adds the tools that an agent has lost without a refusal. One that a deny
// or a rule took away is no failure until the agent calls it.
func (s *Survey) findVanished(ctx context.Context, a *Agent) error {
	q, lost := a.q, a.q.hiddenTools(s.upstreams)
	maps.DeleteFunc(lost, func(_ uint64, t *pb.LostTool) bool {
		tool := history.Tool{Server: t.Server, Name: t.Tool}
		return q.deliberate(tool.Call(a.Agent)) != nil ||
			slices.ContainsFunc(a.Findings, func(f *Finding) bool { return f.Tool == tool && f.Code == t.Code && f.Link == "" })
	})
	if len(lost) == 0 {
		return nil
	}
	uses, err := q.view.At(ctx, slices.Collect(maps.Keys(lost)), store.WithoutPayloads)
	for _, use := range slices.Backward(uses) {
		if use.Time.AsTime().After(q.Since.Add(-missedFor)) {
			t := lost[use.Position]
			t.LastSuccess = use
			tool := history.Tool{Server: t.Server, Name: t.Tool}
			a.Findings = append(a.Findings, &Finding{
				Code: t.Code, Tool: tool, Summary: tool.String() + ", which it used, has vanished from its list", q: q, lost: t,
			})
		}
	}
	return err
}
