package diagnosis

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
	"github.com/flightrec/flightrec/recorder/report/history"
)

// suspect is failures that may be a finding.
type suspect struct {
	*failures
	// worked says whether a like call ever succeeded, and newest where the last did.
	worked bool
	newest uint64
}

// suspect says whether some failures could matter, however their cause now stands.
func (s *Survey) suspect(ctx context.Context, a *Agent, f *failures) (x suspect, matters bool, _ error) {
	q := a.q
	switch f.code {
	case event.CodeApprovalRequired, event.CodeApprovalRejected, event.CodeSuspended, event.CodeAuditUnavailable:
		return x, false, nil // These wait for a person, or are a problem of flightrec's own.
	case event.CodeUnauthenticated:
		return x, false, nil // A call that lost its token fails the agent only if that token is sent again.
	case event.CodeUpstreamUnavailable:
		if q.usedSince(f.tool.Server, f.last) {
			return x, false, nil
		}
	}
	x.failures = f
	if f.tool.Name != "" { // Calls that get through do not end a flood, or mend a client.
		x.worked, x.newest = q.likeSuccesses(f.key)
	}
	if x.worked && x.newest == 0 {
		success, err := q.successBefore(ctx, f.key, 0)
		if err != nil {
			return x, false, err
		}
		x.worked, x.newest = success != nil, success.GetPosition()
	}
	return x, x.worked || s.isRecent(f.last) || a.lastSuccess == 0, nil
}

// weighAll adds the findings among some failures, in their order.
func (s *Survey) weighAll(ctx context.Context, a *Agent, all []*failures) error {
	var suspects []suspect
	var causes []standing
	for _, f := range all {
		x, matters, err := s.suspect(ctx, a, f)
		if err != nil {
			return err
		}
		if matters {
			suspects, causes = append(suspects, x), append(causes, standing{f.sketch(), x.newest})
		}
	}
	states, err := a.q.states(ctx, causes...)
	if err != nil {
		return err
	}
	for i, x := range suspects {
		finding, err := s.weigh(ctx, a, x, causes[i].Cause, states[i])
		if err != nil {
			return err
		}
		if finding != nil {
			a.add(finding)
		}
	}
	return nil
}

// weigh returns nil for failures that are over, or that are no more than chance.
func (s *Survey) weigh(ctx context.Context, a *Agent, x suspect, c *pb.Cause, state string) (*Finding, error) {
	q, f, worked, newest, goesOn := a.q, x.failures, x.worked, x.newest, s.goesOn(a, x.count, x.last)
	// Failures that came and went may since have become an unbroken run.
	if state != stateFailing && (state != stateIntermittent || c.RuleIndex != nil) {
		return nil, nil
	}
	if q.lastAllowedAgain(c, f.last, math.MaxUint64) != 0 {
		return nil, nil // They were mended. That the tool has vanished again is another finding.
	}
	if lasting, err := q.lasting(ctx, f, newest); !lasting {
		return nil, err
	}

	byDesign := f.code == event.CodeExplicitDeny || c.RuleIndex != nil
	finding := &Finding{Code: cmp.Or(f.code, f.kind), Tool: f.tool, Summary: f.summary(), ByDesign: byDesign, q: q, failures: f}
	if f.blamesAnother() {
		finding.Link = f.linkAgent
	}
	if !worked && f.tool.Name != "" {
		finding.Summary += ", and none has worked"
	}
	switch {
	case worked && !byDesign:
		finding.gravity = stopped
	case goesOn && !byDesign:
		finding.gravity = futile
	case goesOn && worked && (c.RuleIndex == nil || q.editedSince(newest)):
		finding.gravity = barred
	case goesOn && worked, a.lastSuccess == 0:
		finding.gravity = forbidden
	case !goesOn && s.isRecent(f.last):
		finding.gravity = stray
	default:
		return nil, nil
	}
	return finding, nil
}

// editedSince reports whether another policy was loaded after a position.
func (q *inquiry) editedSince(position uint64) bool {
	return slices.ContainsFunc(q.history.Versions, func(v history.Load) bool { return v.Position > position && !v.Time.After(q.end) })
}

// lasting reports whether failures that can be chance have come often enough since a success.
func (q *inquiry) lasting(ctx context.Context, f *failures, success uint64) (bool, error) {
	switch {
	case f.kind == typeRefused || f.kind == typeWithheld:
		return true, nil
	case f.count < streak || success < f.first:
		return f.count >= streak, nil
	}
	since := f.failed(q.past)
	since.After, since.Before = success, f.last+1
	run, err := q.view.Count(ctx, since, 0)
	return err == nil && run.Total() >= streak, err
}

// usedSince reports whether any tool of a server has worked for the agent after a position.
func (q *inquiry) usedSince(server string, position uint64) bool {
	for tool := range q.successes {
		if tool.Server == server && q.lastUse(tool) > position {
			return true
		}
	}
	return false
}

// sketch is the cause with as much of its events as its state depends on. It reads none.
func (f *failures) sketch() *pb.Cause {
	c := f.cause()
	c.First = &pb.Event{Position: f.first}
	c.Last = &pb.Event{Position: f.last, Chain: slices.Compact([]string{cmp.Or(f.linkAgent, f.agent), f.agent}), ToolExists: new(!f.invented)}
	return c
}

func (f *failures) summary() string {
	calls := "its requests"
	if f.tool.Name != "" {
		calls = "its calls of " + terminal.Cut(f.tool.String(), maxNameChars)
	}
	if f.blamesAnother() {
		calls += " for " + terminal.Cut(f.linkAgent, maxNameChars)
	}
	return fmt.Sprint(calls, " ", cmp.Or(map[string]string{
		typeRefused: "are refused", typeWithheld: "have their results withheld", typeTimeout: "time out", typeToolError: "end in errors",
	}[f.kind], "fail"))
}
