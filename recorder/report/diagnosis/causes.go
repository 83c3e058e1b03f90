package diagnosis

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

const (
	// streak failures in a row are an outage with a beginning of its own. Fewer may be chance.
	streak = 3
	// reportDelay is how long after its first refusal a gateway may record a changed descriptor.
	reportDelay = 10 * time.Second
)

func (q *inquiry) findCauses(ctx context.Context) error {
	var err error
	if q.failures, err = q.countFailures(ctx); err != nil {
		return err
	}
	q.present.failures = q.failures
	all := make([]*failures, 0, len(q.failures))
	for _, f := range q.failures {
		f.rank, all = q.rank(f), append(all, f)
	}
	slices.SortFunc(all, func(a, b *failures) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.count, a.count), cmp.Compare(b.last, a.last))
	})
	for i, f := range all {
		if i >= cmp.Or(q.Limit, DefaultLimit) {
			q.out.OmittedCauses, q.out.OmittedFailures = q.out.OmittedCauses+1, q.out.OmittedFailures+f.count
			continue
		}
		cause, err := q.explain(ctx, f)
		if err != nil {
			return err
		}
		q.out.Causes = append(q.out.Causes, cause)
	}
	over := func(c *pb.Cause) int {
		return map[string]int{stateObserved: 1, stateMended: 2, stateRecovered: 3}[c.State]
	}
	slices.SortStableFunc(q.out.Causes, func(a, b *pb.Cause) int { return cmp.Compare(over(a), over(b)) })
	return nil
}

// rank puts first what worked and then stopped, unless by design, and last what has worked since.
func (q *inquiry) rank(f *failures) int {
	switch found, last := q.likeSuccesses(f.key); {
	case f.strangers:
	case last > f.last && f.rule == "":
		return 2
	case f.code == event.CodeExplicitDeny || f.rule != "":
	case found && last < f.last && f.kind != typeWouldRefuse && (f.steady() || f.count >= streak):
		return 0
	}
	return 1
}

// steady causes refuse every like call for as long as they last.
func (k key) steady() bool {
	return k.kind == typeWouldRefuse || slices.Contains([]string{
		event.CodeExplicitDeny, event.CodeNotGranted, event.CodeNotInAllowlist, event.CodeUnknownTool, event.CodeDescriptorChanged,
	}, k.code)
}

// cause spells what the failures share.
func (f *failures) cause() *pb.Cause {
	link, _ := strconv.ParseUint(f.link, 10, 32)
	c := &pb.Cause{
		Type: f.kind, Code: f.code, Server: f.tool.Server, Tool: f.tool.Name, Agent: f.agent,
		Link: uint32(link), LinkAgent: f.linkAgent, Proposal: f.proposal, Count: f.count,
	}
	if rule, err := strconv.ParseUint(f.rule, 10, 32); err == nil {
		c.RuleIndex = proto.Uint32(uint32(rule))
	}
	return c
}

func (q *inquiry) explain(ctx context.Context, f *failures) (c *pb.Cause, err error) {
	c = f.cause()
	if c.Last, err = q.at(ctx, f.last); err != nil {
		return nil, err
	}
	c.Reason = reasonOf(c)
	if f.strangers {
		return c, q.explainStrangers(ctx, f, c)
	}
	if c.LastSuccess, c.First, err = q.onset(ctx, f); err != nil || c.First == nil || c.Last == nil {
		return c, err
	}
	if q.present != q {
		then, err := q.successBefore(ctx, f.key, 0)
		if err != nil {
			return nil, err
		}
		if c.StateThen, err = q.state(ctx, c, then.GetPosition()); err != nil {
			return nil, err
		}
	}
	if err := q.present.judge(ctx, f, c); err != nil {
		return nil, err
	}
	if f.tool.Name != "" {
		scope, until := history.Scope{Agents: c.Last.Chain, Tool: f.tool}, c.First.Time.AsTime()
		if f.linkAgent != "" {
			scope.Agents = []string{f.linkAgent}
		}
		if f.code == event.CodeDescriptorChanged {
			until = until.Add(reportDelay)
		}
		c.HiddenLinks = slices.DeleteFunc(slices.Clone(scope.Agents), q.sees)
		before := c.First.Position
		if c.State == stateFailing && c.Type == typeRefused && verdicts.Refusal(c.Code) {
			until, before = q.end, math.MaxUint64 // A later edit may stand in the way too.
		}
		c.Changes = notUndone(q.changesAfter(c.LastSuccess, until, c.First.PolicyDigest, scope), q.lastAllowedAgain(c, c.LastSuccess.GetPosition(), before))
		if q.missing(c) || !byPolicy(c) && c.RuleIndex == nil {
			c.Changes = slices.DeleteFunc(c.Changes, func(x *pb.Change) bool { return x.Type != history.ChangeDescriptor })
		}
		if f.code == event.CodeDescriptorChanged && len(c.Changes) == 0 {
			// Calls went on after the change, as they do until a grace ends.
			c.Changes = history.Newest(1, q.history.DescriptorChanges(time.Time{}, until, f.tool))
		}
	}
	return c, nil
}

// reasonOf looks past the reason that every event of an observed call repeats, which
// says why enforcement would have refused it and not why it failed.
func reasonOf(c *pb.Cause) string {
	switch {
	case c.Type == typeUnknown:
		return "the call has no ending"
	case c.Type == typeToolError && c.Code == "":
		return "the tool answered with an error"
	}
	return c.Last.GetReason()
}

// judge fills in how a cause stands, and what would mend it.
func (q *inquiry) judge(ctx context.Context, f *failures, c *pb.Cause) error {
	newest, err := q.successBefore(ctx, f.key, 0)
	if err == nil && lacksToken(c) && c.Last.PrincipalProven { // Each person has a token of their own.
		newest, err = q.one(ctx, succeeded(f.calls(q.past)).And(filter.Is(event.FieldPrincipal, c.Last.Principal)), filter.NewestFirst)
	}
	if err != nil {
		return err
	}
	if newest.GetPosition() > c.First.Position {
		c.LatestSuccess = newest
	}
	c.State, err = q.state(ctx, c, newest.GetPosition())
	if err != nil || c.State == stateMended || c.State == stateRecovered {
		return err
	}
	c.Remedy = q.remedy(c)
	if c.Code != event.CodeApprovalRequired || c.Last.ApprovalId == "" {
		return nil
	}
	decided := q.past.And(filter.Is(event.FieldKind, event.KindApprovalDecided))
	decided.ApprovalIDs = []string{c.Last.ApprovalId}
	decision, err := first(q.view.Events(ctx, decided, filter.NewestFirst, 1, store.WithoutPayloads))
	if newest.GetPosition() > c.Last.Position && newest.ApprovalId == c.Last.ApprovalId {
		c.Remedy.Advice = "the latest request was approved and used; any others wait in flightrec approvals"
	} else if decision != nil {
		c.Remedy.Advice = "the latest request was " + decision.Approval.GetDecision() + "; any others wait in flightrec approvals"
	}
	return err
}

// onset finds the failure with which a cause began, and the success before it.
func (q *inquiry) onset(ctx context.Context, f *failures) (success, began *pb.Event, err error) {
	if f.kind == typeUnknown {
		if success, err = q.successBefore(ctx, f.key, f.first); err == nil {
			began, err = q.at(ctx, f.first)
		}
		return success, began, err
	}
	// Try the latest unbroken run of failures, and then the period's first.
	for _, anchor := range []uint64{f.last, f.first} {
		if success, err = q.successBefore(ctx, f.key, anchor); err != nil {
			return nil, nil, err
		}
		after := f.failed(q.past)
		after.After, after.Before = max(success.GetPosition(), q.lastAllowedAgain(f.sketch(), success.GetPosition(), anchor)), anchor+1
		run, err := q.view.Counted(ctx, after, filter.OldestFirst, streak)
		if began, err = first(run, err); err != nil || f.steady() || len(run) == streak || success.GetPosition() < f.first {
			return success, began, err
		}
	}
	return success, began, nil
}
