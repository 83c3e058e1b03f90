package diagnosis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

const (
	// DefaultLimit is how many causes are explained unless a Request says otherwise.
	DefaultLimit = 20
	maxChanges   = 100
	// changesPerCause bounds the story of a tool whose grant has come and gone.
	changesPerCause = 5
)

// ErrUnknownAgent means that no policy and no call has named the agent.
var ErrUnknownAgent = errors.New("nothing to diagnose")

// Request says whom to diagnose.
type Request struct {
	Agent string
	// Until is zero for a period that has no end.
	Since, Until time.Time
	Limit        int
	// WorstOnly lets a Survey leave out all but each agent's first finding.
	WorstOnly bool
	// Patience is the longest that a call can run.
	Patience time.Duration
	// AccessFile is the file's name, for remedies.
	AccessFile string
}

// inquiry is one diagnosis in the making.
type inquiry struct {
	Request
	// user is who reads the diagnosis.
	user    auth.User
	view    *store.View
	history *history.History
	end     time.Time
	policy  *policy.Policy // in force at the end
	// period selects the period's events, and past all up to its end.
	period, past filter.Filter
	failures     tally
	successes    map[history.Tool][]success
	suspended    map[string]*pb.Suspension
	// present judges states and remedies. It is this inquiry, unless the period is over.
	present *inquiry
	out     *pb.DiagnoseAgentResponse
}

func newInquiry(ctx context.Context, v *store.View, h *history.History, request Request) *inquiry {
	q := &inquiry{
		Request: request, user: auth.UserFrom(ctx), view: v, history: h, end: h.End(request.Until),
		period: verdicts.During(request.Since, request.Until), past: verdicts.During(time.Time{}, request.Until),
	}
	q.present = q
	q.out = &pb.DiagnoseAgentResponse{
		Agent: q.Agent, Since: timestamppb.New(q.Since), Until: timestamppb.New(q.end), Past: q.end.Equal(q.Until),
	}
	return q
}

// Diagnose explains an agent's failures in a period.
func Diagnose(ctx context.Context, v *store.View, h *history.History, request Request) (*pb.DiagnoseAgentResponse, error) {
	q := newInquiry(ctx, v, h, request)
	for _, step := range []func(context.Context) error{
		q.identify, q.findSuccesses, q.findSuspensions, q.findPresent, q.findCauses, q.findLostTools, q.findRetiredTokens, q.checkReloads,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if q.user.Bounded() && len(q.out.Causes) == 0 {
		q.warn("the calls of other teams' agents are not shown, even where this agent is the link that refuses them")
	}
	its := slices.DeleteFunc(h.Seen(), func(t history.Tool) bool {
		return q.successes[t] == nil && !q.policy.Visible(q.Agent, t.Server, t.Name)
	})
	q.out.Changes = history.Newest(maxChanges,
		h.PolicyChanges(q.Since, q.end, history.Scope{Agents: []string{q.Agent}}), h.DescriptorChanges(q.Since, q.end, its...))
	return q.out, nil
}

func (q *inquiry) identify(ctx context.Context) (err error) {
	if q.policy, q.out.Warnings, err = q.history.At(q.end); err != nil {
		return err
	}
	q.out.PolicyDigest = q.policy.Digest()
	if agent, ok := q.policy.Document().Agents[q.Agent]; ok {
		q.out.Owner, q.out.Mode, q.out.Roles = agent.Owner, cmp.Or(agent.Mode, policy.ModeEnforce), agent.Roles
		return nil
	}
	if q.out.Past {
		q.warn("at the end of the period, access.yaml had no agent of this name")
	} else {
		q.warn("access.yaml has no agent of this name, so it has no roles")
	}
	unknown := q.history.CheckAgents([]string{q.Agent})
	if unknown == nil {
		return nil
	}
	// A chain can assert, and an identity provider can vouch for, a name that no policy has had.
	named, err := q.view.Counted(ctx, filter.Where(filter.HasLink(q.Agent)), filter.NewestFirst, 1)
	if err != nil || len(named) > 0 {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnknownAgent, unknown)
}

// findPresent looks past the end of a period that is over, so that an old state is
// never taken for the present one.
func (q *inquiry) findPresent(ctx context.Context) (err error) {
	if !q.out.Past {
		return nil
	}
	request := q.Request
	request.Until = time.Time{}
	q.present = newInquiry(ctx, q.view, q.history, request)
	if q.present.policy, _, err = q.history.At(q.present.end); err != nil {
		return err
	}
	err = cmp.Or(q.present.findSuccesses(ctx), q.present.findSuspensions(ctx))
	q.out.Suspension = q.present.out.Suspension
	return err
}

func (q *inquiry) findSuspensions(ctx context.Context) (err error) {
	q.suspended, err = suspensions(ctx, q.view.Unbounded(), q.past)
	q.out.Suspension = q.suspended[q.Agent]
	return err
}

// suspensions returns, by agent, those that stand after the events that match.
func suspensions(ctx context.Context, v *store.View, f filter.Filter) (map[string]*pb.Suspension, error) {
	acts, err := v.Count(ctx, f.And(filter.Is(event.FieldKind, event.KindAgentSuspended, event.KindAgentResumed)), 0, event.FieldAgent)
	if err != nil {
		return nil, err
	}
	var positions []uint64
	for g := range acts.Groups() {
		positions = append(positions, g.Last)
	}
	latest, err := v.At(ctx, positions, store.WithoutPayloads)
	standing := map[string]*pb.Suspension{}
	for _, e := range latest {
		if e.Kind == event.KindAgentSuspended {
			standing[e.Agent] = &pb.Suspension{Agent: e.Agent, User: e.User, Note: e.Reason, Since: e.Time}
		}
	}
	return standing, err
}

// checkReloads tells one who has just edited the access file that the edit did not load.
func (q *inquiry) checkReloads(ctx context.Context) error {
	reloads := q.present.past.And(filter.Is(event.FieldKind, event.KindPolicyLoaded, event.KindPolicyRejected))
	latest, err := first(q.view.Unbounded().Counted(ctx, reloads, filter.NewestFirst, 1))
	if latest.GetKind() == event.KindPolicyRejected {
		q.warn("the last edit of the access files, at %s, is not valid and is not in force: run flightrec check",
			latest.Time.AsTime().Format(time.RFC3339))
	}
	return err
}

func (q *inquiry) warn(format string, args ...any) {
	q.out.Warnings = append(q.out.Warnings, fmt.Sprintf(format, args...))
}

// one returns the first event that matches, or nil.
func (q *inquiry) one(ctx context.Context, f filter.Filter, order filter.Order) (*pb.Event, error) {
	return first(q.view.Counted(ctx, f, order, 1))
}

// at returns the event at a position, or nil.
func (q *inquiry) at(ctx context.Context, position uint64) (*pb.Event, error) {
	return first(q.view.At(ctx, []uint64{position}, store.WithoutPayloads))
}

func first(found []*pb.Event, err error) (*pb.Event, error) {
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// changesAfter returns what changed within a scope between a success, which may be
// nil, and a time when another policy was in force.
func (q *inquiry) changesAfter(success *pb.Event, until time.Time, digest string, scope history.Scope) []*pb.Change {
	since, scope := startOf(success), q.seen(scope)
	edits := q.history.PolicyChanges(since, until, scope)
	if len(edits) == 0 && success != nil && success.PolicyDigest != digest {
		// Replicas disagreed, so the edit is older than the success.
		edits = q.history.Difference(success.PolicyDigest, digest, until, scope)
	}
	var descriptors []*pb.Change
	if q.knowsOf(scope.Tool) {
		descriptors = q.history.DescriptorChanges(since, until, scope.Tool)
	}
	return history.Newest(changesPerCause, edits, descriptors)
}

// notUndone drops the policy's edits up to a position at which all was well again, if any others follow.
func notUndone(changes []*pb.Change, allowed uint64) []*pb.Change {
	undone := func(c *pb.Change) bool { return c.Type != history.ChangeDescriptor && c.Position <= allowed }
	if rest := slices.DeleteFunc(slices.Clone(changes), undone); len(rest) > 0 {
		return rest
	}
	return changes
}

// startOf is when the call that an event ends was decided.
func startOf(e *pb.Event) time.Time {
	if e == nil {
		return time.Time{}
	}
	return e.Time.AsTime().Add(-e.Duration.AsDuration())
}
