package replay

import (
	"context"
	"maps"
	"slices"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

const (
	// A refusal is published together with its call, so it lies within this many
	// positions and this much time. A call still open by then was let through.
	refusalDistance = 1 << 16
	refusalDelay    = time.Minute
)

// openCall is a call that has been decided again, and waits for its recorded ending.
type openCall struct {
	id       string
	group    verdicts.Group
	call     policy.Call
	time     time.Time
	proposed policy.Decision
	current  [2]verdicts.Verdict
	lost     string // why its arguments could not be read
}

// replayCalls decides each call of some subjects from its own event.
func (r *run) replayCalls(ctx context.Context, subjects map[verdicts.Subject]bool) error {
	if r.payloads {
		if err := r.BeforeArguments(ctx); err != nil {
			return err
		}
	}
	for _, expired := range r.view.Split(r.filter, r.view.Gone.Events) {
		if err := r.countExpired(ctx, expired, subjects); err != nil {
			return err
		}
	}
	var queue []*openCall
	open := map[string]*openCall{}
	for entry, err := range r.view.Entries(ctx, r.callsOf(subjects), filter.OldestFirst, 0, r.payloads) {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
		for len(queue) > 0 && queue[0].group.Last+refusalDistance < entry.Position {
			r.close(queue[0])
			delete(open, queue[0].id)
			queue = queue[1:]
		}
		switch e := entry.Event(); {
		case e.Kind == event.KindToolDenied:
			if c := open[e.CallId]; c != nil {
				c.group.Verdict = verdicts.Recorded(e)
			}
		case subjects[verdicts.SubjectOf(e)] && (r.Until.IsZero() || e.Time.AsTime().Before(r.Until)):
			open[e.CallId] = r.decide(e)
			queue = append(queue, open[e.CallId])
		}
	}
	for _, c := range queue {
		r.close(c)
	}
	return nil
}

// countExpired adds the calls that retention has left only in the counts.
func (r *run) countExpired(ctx context.Context, expired filter.Filter, subjects map[verdicts.Subject]bool) error {
	groups, err := verdicts.Tally(ctx, r.view, expired)
	if err != nil {
		return err
	}
	for g := range groups {
		if subjects[g.Subject] && g.Verdict != verdicts.Moot {
			c := r.history.Call(g.Tool, g.Links())
			o := r.judgeGroup(g, c, r.Since)
			if r.perCall[g.Subject] && o.change != r.judgeGroup(g, c, r.end).change {
				o = undecidable(policy.Decision{Effect: policy.Undecidable, Reason: "the times of the calls matter, since a role ends"}, "retention has removed them")
			} else if o.change == Undecidable {
				o = undecidable(r.Proposed.At(r.Since).Decide(c, nil), "retention has removed them")
			}
			r.add(g, o)
		}
	}
	return nil
}

// callsOf selects the calls and refusals of the subjects, and perhaps some others.
func (r *run) callsOf(subjects map[verdicts.Subject]bool) filter.Filter {
	chains, servers, tools := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for s := range subjects {
		_, tool := event.SplitItem(s.Tool.Name)
		chains[s.Chain], servers[s.Tool.Server], tools[tool] = true, true, true
	}
	among := func(field event.Field, values map[string]bool) filter.Condition {
		return filter.Is(field, slices.Collect(maps.Keys(values))...)
	}
	f := r.filter.And(among(event.FieldTool, tools), among(event.FieldServer, servers), among(event.FieldChain, chains),
		filter.Is(event.FieldKind, event.KindToolCall, event.KindToolProposed, event.KindToolDenied))
	if !f.Until.IsZero() {
		f.Until = f.Until.Add(refusalDelay)
	}
	return f
}

func (r *run) decide(e *pb.Event) *openCall {
	c := &openCall{id: e.CallId, time: e.Time.AsTime(), group: verdicts.Group{Subject: verdicts.SubjectOf(e), Verdict: verdicts.Recorded(e), Count: 1, Last: e.Position}}
	c.call = c.group.Tool.Call(e.Chain...).For(event.ProvenPrincipal(e))
	c.call.OfferedBy = e.OfferedBy
	if !r.payloads {
		return c
	}
	var input *policy.Input
	switch {
	case e.PayloadRemoved:
		c.lost = "they were erased or have left with retention"
	case e.PayloadSize != 0:
		c.lost = "they were not recorded whole"
	case e.Redacted:
		c.lost = "secrets in them were redacted"
	default:
		input = policy.NewInput([]byte(e.Payload))
	}
	c.proposed, c.current = r.Proposed.At(c.time).Decide(c.call, input), r.inForce(c.call, input, c.time)
	return c
}

func (r *run) close(c *openCall) {
	if c.group.Verdict == verdicts.Moot {
		return // It was counted with its group.
	}
	if c.call.Server == "" || r.perCall[c.group.Subject] {
		if o := r.judgeGroup(c.group, c.call, c.time); o.change != Undecidable || !r.payloads {
			r.add(c.group, o)
			return
		}
	}
	if c.proposed.Effect == policy.Undecidable {
		r.add(c.group, undecidable(c.proposed, c.lost))
	} else {
		r.add(c.group, judge(c.group.Verdict, c.proposed, func() [2]verdicts.Verdict { return c.current }))
	}
}
