package replay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

// DefaultLimit is how many groups are listed unless a Request says otherwise.
const DefaultLimit = 100

// Request says what to replay.
type Request struct {
	Proposed *policy.Policy
	// Until is zero for a period that has no end.
	Since, Until time.Time
	// Agents, if any, are the authenticated agents whose calls are replayed.
	Agents []string
	Limit  int
	// Counted is the tally of just these calls, if the caller already has it.
	Counted iter.Seq[verdicts.Group]
	// BeforeArguments is called before any arguments are read, and may forbid that by
	// failing. If it is nil they are not read, and such calls are undecidable.
	BeforeArguments func(context.Context) error
}

// run is one replay.
type run struct {
	Request
	view    *store.View
	history *history.History
	current *policy.Policy
	filter  filter.Filter
	// end is when the period ends.
	end time.Time
	// perCall holds the subjects whose calls differ by their times or principals.
	perCall map[verdicts.Subject]bool
	// recorded holds the policies under which calls were made: nil for one that the log lacks.
	recorded map[string]*policy.Policy
	// payloads says whether the calls that are decided singly need their arguments.
	payloads store.Payloads
	outcomes
}

// Run replays the calls and proposals of a period.
func Run(ctx context.Context, v *store.View, h *history.History, request Request) (*pb.ReplayPolicyResponse, error) {
	now := h.Now()
	current, warnings, err := h.At(now)
	if err != nil {
		return nil, err
	}
	r := &run{
		Request: request, view: v, history: h, current: current, filter: verdicts.During(request.Since, request.Until),
		end: h.End(request.Until), perCall: map[verdicts.Subject]bool{},
		recorded: map[string]*policy.Policy{}, outcomes: outcomes{groups: map[groupKey]*group{}},
	}
	if len(r.Agents) > 0 {
		r.filter = r.filter.And(filter.Is(event.FieldAgent, r.Agents...))
	}
	singly, err := r.replayGroups(ctx)
	if err == nil && len(singly) > 0 {
		err = r.replayCalls(ctx, singly)
	}
	if err != nil {
		return nil, err
	}
	out := &pb.ReplayPolicyResponse{
		ProposedDigest: r.Proposed.Digest(), PolicyDigest: current.Digest(), Warnings: warnings,
		Since: timestamppb.New(r.Since), Until: timestamppb.New(h.End(r.Until)),
	}
	if r.calls.Total+r.proposals.Total == 0 {
		out.Warnings = append(out.Warnings, fmt.Sprintf("no call was recorded since %s, so there was nothing to replay", r.Since.UTC().Format(time.RFC3339)))
	}
	return out, r.list(ctx, v, out, cmp.Or(r.Limit, DefaultLimit))
}

// replayGroups decides what it can from counts, and returns the other subjects.
func (r *run) replayGroups(ctx context.Context) (map[verdicts.Subject]bool, error) {
	groups, err := r.Counted, error(nil)
	if groups == nil {
		if groups, err = verdicts.Tally(ctx, r.view, r.filter); err != nil {
			return nil, err
		}
	}
	singly := r.dependingOnOffers(groups)
	for g := range groups {
		o := outcome{change: unchanged}
		if g.Verdict != verdicts.Moot {
			if singly[g.Subject] && g.Tool.Server == "" {
				continue
			}
			c := r.history.Call(g.Tool, g.Links())
			if r.dependsOnTime(g, c) || r.dependsOnPrincipal(c) {
				singly[g.Subject], r.perCall[g.Subject] = true, true
				if r.BeforeArguments != nil && r.mayReadArguments(c) {
					r.payloads = store.WithPayloads
				}
				continue
			}
			if o = r.judgeGroup(g, c, r.Since); o.change == Undecidable && r.BeforeArguments != nil {
				singly[g.Subject], r.payloads = true, store.WithPayloads
				continue
			}
		}
		if o.change != unchanged {
			if g.Last, err = verdicts.Latest(ctx, r.view, r.filter, g); err != nil {
				return nil, err
			}
		}
		r.add(g, o)
	}
	return singly, nil
}

// dependingOnOffers returns the proposals that name no server and could change.
// Counts do not say which servers offered the tool at the time; each event does.
func (r *run) dependingOnOffers(groups iter.Seq[verdicts.Group]) map[verdicts.Subject]bool {
	const fewServers = 6 // Every subset of so many is tried.
	subjects, needArguments := map[verdicts.Subject]bool{}, false
	for g := range groups {
		if g.Tool.Server != "" || g.Verdict == verdicts.Moot {
			continue
		}
		c := r.history.Call(g.Tool, g.Links())
		ever := c.OfferedBy
		if len(ever) == 0 {
			continue
		}
		if len(ever) > fewServers {
			subjects[g.Subject], needArguments = true, true
			continue
		}
		for subset := range 1 << len(ever) {
			c.OfferedBy = nil
			for i, server := range ever {
				if subset>>i&1 == 1 {
					c.OfferedBy = append(c.OfferedBy, server)
				}
			}
			if change := r.judgeGroup(g, c, r.Since).change; change != unchanged {
				subjects[g.Subject], needArguments = true, needArguments || change == Undecidable
			}
		}
	}
	r.payloads = store.Payloads(needArguments && r.BeforeArguments != nil)
	return subjects
}

// dependsOnTime reports whether a role that bears on some calls ends within the period.
func (r *run) dependsOnTime(g verdicts.Group, c policy.Call) bool {
	ends := func(p *policy.Policy) bool { return p != nil && p.EndsWithin(c, r.Since, r.end) }
	// The recorded policy is consulted only where arguments could matter.
	return c.Server != "" && (ends(r.Proposed) || ends(r.current) || r.mayReadArguments(c) && ends(r.recordedPolicy(g.PolicyDigest)))
}

// dependsOnPrincipal reports whether the edit could bear on some principals' calls and not on others'.
func (r *run) dependsOnPrincipal(c policy.Call) bool {
	_, proposed := r.Proposed.RulesRead(c)
	_, current := r.current.RulesRead(c)
	return (proposed || current) && !policy.Alike(r.current.At(r.Since), r.Proposed.At(r.Since), c)
}

// mayReadArguments reports whether the proposed policy could need a call's arguments, whichever roles have ended.
func (r *run) mayReadArguments(c policy.Call) bool {
	method, name := event.SplitItem(c.Tool)
	byRule, _ := r.Proposed.RulesRead(c)
	return method == event.MethodRead && policy.IsTemplate(name) || byRule && r.Proposed.Govern(c, nil).Effect == policy.Undecidable
}

// inForce returns the verdicts of the policy in force: at the time of a call, and now.
func (r *run) inForce(c policy.Call, in *policy.Input, at time.Time) [2]verdicts.Verdict {
	then := r.current.At(at)
	verdict := verdicts.Decided(then.Decide(c, in))
	if then == r.current {
		return [2]verdicts.Verdict{verdict, verdict}
	}
	return [2]verdicts.Verdict{verdict, verdicts.Decided(r.current.Decide(c, in))}
}

// judgeGroup judges calls that were made at a time, without their arguments.
func (r *run) judgeGroup(g verdicts.Group, c policy.Call, at time.Time) outcome {
	next := r.Proposed.At(at)
	proposed := next.Decide(c, nil)
	// The same rules give the same verdict, whatever the arguments were and whichever
	// servers offered the tool of a proposal that retention has removed.
	if proposed.Effect == policy.Undecidable || c.Server == "" {
		if then := r.recordedPolicy(g.PolicyDigest); then != nil && policy.Alike(then.At(at), next, c) || policy.Alike(r.current.At(at), next, c) {
			return outcome{change: unchanged}
		}
	}
	if proposed.Effect == policy.Undecidable {
		return undecidable(proposed, "reading them needs the scope payloads")
	}
	return judge(g.Verdict, proposed, func() [2]verdicts.Verdict { return r.inForce(c, nil, at) })
}

func (r *run) recordedPolicy(digest string) *policy.Policy {
	p, known := r.recorded[digest]
	if !known {
		p, _ = r.history.Policy(digest) // Without it, the arguments decide.
		r.recorded[digest] = p
	}
	return p
}

// judge compares a proposed decision with the recorded verdict and, if they differ,
// with what the policy now in force decides.
func judge(before verdicts.Verdict, proposed policy.Decision, inForce func() [2]verdicts.Verdict) outcome {
	o, after := outcome{change: unchanged, decision: proposed}, verdicts.Decided(proposed)
	if after == before {
		return o
	}
	switch current := inForce(); after {
	case current[0], current[1]:
		o.change = AlreadyChanged
	case verdicts.Refused:
		o.change = NewlyRefused
	case verdicts.Held:
		o.change = NewlyHeld
	default:
		o.change = NewlyAllowed
	}
	return o
}

func undecidable(d policy.Decision, why string) outcome {
	d.Reason += ", and " + why
	return outcome{change: Undecidable, decision: d}
}
