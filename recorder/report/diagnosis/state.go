package diagnosis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/pins"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

// The states of a cause.
const (
	stateFailing      = "failing"
	stateIntermittent = "intermittent"
	stateRecovered    = "recovered"
	stateMended       = "mended"
	stateObserved     = "observed"
)

// standing is a cause with the position of the newest like success, or 0.
type standing struct {
	*pb.Cause
	newestSuccess uint64
}

func (q *inquiry) state(ctx context.Context, c *pb.Cause, newestSuccess uint64) (string, error) {
	states, err := q.states(ctx, standing{c, newestSuccess})
	return states[0], err
}

// states says how some causes stand, with at most one read. Failures after which a call worked
// stay over, even if the tool has been lost again since: that has a beginning of its own.
func (q *inquiry) states(ctx context.Context, causes ...standing) ([]string, error) {
	states := make([]string, len(causes))
	var doubtful []int
	var positions []uint64
	for i, c := range causes {
		switch states[i] = q.stateByPolicy(c.Cause, c.newestSuccess); {
		case states[i] != stateFailing || c.newestSuccess <= c.Last.Position:
		case q.lastAllowedAgain(c.Cause, c.Last.Position, c.newestSuccess) != 0:
			states[i] = stateRecovered
		default:
			doubtful, positions = append(doubtful, i), append(positions, c.Last.Position, c.newestSuccess)
		}
	}
	events, err := q.view.At(ctx, positions, store.WithoutPayloads)
	at := make(map[uint64]*pb.Event, len(events))
	for _, e := range events {
		at[e.Position] = e
	}
	for _, i := range doubtful {
		failure, success := at[causes[i].Last.Position], at[causes[i].newestSuccess]
		if failure != nil && success != nil && startOf(success).After(failure.Time.AsTime()) && success.Replica == failure.Replica {
			states[i] = stateRecovered
		}
	}
	return states, err
}

// lastAllowedAgain is lastAllowed for a cause's calls. It is 0 unless the policy refused them.
func (q *inquiry) lastAllowedAgain(c *pb.Cause, after, before uint64) uint64 {
	if !verdicts.Refusal(c.Code) || c.Type != typeRefused {
		return 0
	}
	return q.lastAllowed(q.callOf(c), c.Code, after, before)
}

// lastAllowed returns the position of the last policy, loaded between two positions, that
// would have let a call through. It is 0 if none of the newest few would.
func (q *inquiry) lastAllowed(call policy.Call, code string, after, before uint64) uint64 {
	tried := 0
	for _, v := range slices.Backward(q.history.Versions) {
		if v.Position <= after || tried == changesPerCause {
			break
		}
		if v.Position >= before || v.Time.After(q.end) {
			continue
		}
		tried++
		p, err := q.history.Policy(v.Digest)
		if err != nil {
			continue // This version cannot read that policy.
		}
		if d := decideAgain(p.At(v.Time), call, code); !d.Refused() {
			return v.Position
		}
	}
	return 0
}

func lacksToken(c *pb.Cause) bool {
	return c.Code == event.CodeUpstreamUnavailable && strings.HasPrefix(c.Last.GetReason(), event.ReasonNoToken)
}

func byPolicy(c *pb.Cause) bool { return c.Type == typeWouldRefuse || verdicts.Refusal(c.Code) }

// stateByPolicy believes the policy and the pins before the order of events, since a call
// that was allowed before an edit can end after the first refusal.
func (q *inquiry) stateByPolicy(c *pb.Cause, newestSuccess uint64) string {
	known, refuses := q.refusesNow(c)
	switch {
	case c.Type == typeWouldRefuse && (refuses || !known && newestSuccess <= c.Last.Position) && q.stillExcused(c):
		return stateObserved
	case known && refuses:
		return stateFailing
	case !known && c.RuleIndex != nil && newestSuccess > c.First.Position:
		return stateIntermittent // The rule stands, and other arguments or an approval got past it.
	case newestSuccess > c.Last.Position:
		return stateRecovered
	case known:
		return stateMended
	case newestSuccess > c.First.Position:
		return stateIntermittent
	}
	return stateFailing
}

// stillExcused reports whether observe mode would let a cause's last call through again.
// A rule or a deny that depends on the arguments has a cause of its own when it refuses.
func (q *inquiry) stillExcused(c *pb.Cause) bool {
	effect := q.policy.Decide(q.callOf(c), nil).Effect
	return effect != policy.Deny && (effect != policy.Undecidable || q.policy.Observes(cmp.Or(c.LinkAgent, c.Agent)))
}

// refusesNow says whether what refused a cause's last call would refuse it again,
// if that can be told without its arguments.
func (q *inquiry) refusesNow(c *pb.Cause) (known, refuses bool) {
	tool := history.Tool{Server: c.Server, Name: c.Tool}
	standing := q.history.Standing(tool, q.end)
	switch {
	case q.missing(c):
		return true, true
	case c.Code == event.CodeSuspended:
		return true, slices.ContainsFunc(c.Last.Chain, func(link string) bool { return q.suspended[link] != nil })
	case c.Code == event.CodeUnauthenticated:
		return true, slices.ContainsFunc(q.history.Tokens, func(t history.Token) bool { return t.Hint == c.Last.TokenHint && t.Away(q.end) })
	case c.Code == event.CodeUnknownTool:
		return true, false
	case c.Code == event.CodeDescriptorChanged:
		return standing.State != "", standing.State != pins.StatePinned
	case !byPolicy(c):
		return false, false
	}
	d := decideAgain(q.policy, q.callOf(c), c.Code)
	if d.Effect == policy.Undecidable && (c.Code == event.CodePolicyDenied || d.Code == event.CodeNotGranted) {
		return false, false
	}
	return true, d.Refused() && !q.superseded(c, d) || c.Type == typeWouldRefuse && d.WouldRefuse
}

// superseded reports whether a cause's link no longer refuses as it did, and what refuses its
// calls now is told elsewhere: in a later cause, or in the diagnosis of the agent that makes them.
func (q *inquiry) superseded(c *pb.Cause, now policy.Decision) bool {
	if c.Type != typeRefused || c.Code == event.CodePolicyDenied || now.Code == c.Code && now.LinkAgent == c.LinkAgent {
		return false
	}
	alone := q.callOf(c)
	alone.Chain = []string{c.LinkAgent}
	if its := q.policy.Authorize(alone); its.Refused() && its.Code == c.Code {
		return false
	}
	later := key{kind: typeRefused, code: now.Code, tool: history.Tool{Server: c.Server, Name: c.Tool}, agent: c.Agent, linkAgent: now.LinkAgent, proposal: c.Proposal}
	if now.Rule != nil {
		later.rule = fmt.Sprint(*now.Rule)
	}
	// A sketch leaves links out of its chain, so the link's number is not known.
	for link := now.Link; link <= policy.MaxLinks; link++ {
		later.link = strconv.Itoa(link)
		if f := q.failures[later]; f != nil && f.last > c.Last.Position {
			return true
		}
	}
	return c.Agent != q.Agent && now.LinkAgent != q.Agent
}

// decideAgain decides, without its arguments, a call that was refused with some code. A rule that
// reads the arguments leaves that open only if a rule was what refused the call, and one still can.
func decideAgain(p *policy.Policy, call policy.Call, code string) policy.Decision {
	d := p.Decide(call, nil)
	if d.Effect == policy.Undecidable && (code != event.CodePolicyDenied || !p.RulesCouldDeny(call)) {
		return p.Authorize(call)
	}
	return d
}

// missing reports whether a cause's tool did not exist, and still does not.
func (q *inquiry) missing(c *pb.Cause) bool {
	return c.Last.ToolExists != nil && !*c.Last.ToolExists && !q.history.Standing(history.Tool{Server: c.Server, Name: c.Tool}, q.end).Pinned
}

func (q *inquiry) callOf(c *pb.Cause) policy.Call {
	return q.history.Call(history.Tool{Server: c.Server, Name: c.Tool}, c.Last.Chain).For(event.ProvenPrincipal(c.Last))
}
