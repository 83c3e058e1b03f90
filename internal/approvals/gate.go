package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/internal/stream/bucket"
)

const (
	// DefaultTTL is how long a request waits, and how long a decision then stands.
	DefaultTTL = time.Hour
	// MaxTTL is the longest that either may be set to.
	MaxTTL = 7 * 24 * time.Hour
	// maxWaiting keeps one agent from burying the approvers.
	maxWaiting = 1000
)

// Options configure a Gate.
type Options struct {
	JetStream jetstream.JetStream
	Publisher *stream.Publisher
	// TTL is how long a request waits for a decision.
	TTL    time.Duration
	Logger *slog.Logger
}

// Call is a call, or a model's proposal, for which a rule asks an approval.
type Call struct {
	// Event supplies the agent, chain, principal, server, tool, call_id, run_id, policy_digest,
	// proposal and redacted, and the rule's rule_index and reason. It is only read.
	Event *pb.Event
	// Owner is the agent's, in the policy that decides the call.
	Owner string
	// Arguments are as sent.
	Arguments []byte
	// Recorded is what the approver is shown: the whole arguments as valid JSON,
	// secrets redacted. It is nil if the server's payloads are not recorded.
	Recorded []byte
	// Sealed is the secrets of Recorded, as package seal encrypts them.
	Sealed []byte
	// ApprovalID is the id that the caller gave, if any.
	ApprovalID string
	// Requirements say who must approve.
	Requirements []policy.Requirement
}

// Verdict is the Gate's answer.
type Verdict struct {
	// Code is empty if the call may go on, and otherwise approval_required or
	// approval_rejected.
	Code string
	// ApprovalID names the approval that was used, is awaited or was rejected. It is
	// empty only if the agent has too many requests waiting.
	ApprovalID string
	// Use is set if the call may go on. Pass it to Return if the call then does not run.
	Use *Use
}

// Text tells a model what a refusal means and what to do, given what did not run and the rule's reason.
func (v Verdict) Text(subject, reason string) string {
	if reason != "" {
		reason = ": " + reason
	}
	switch {
	case v.Code == event.CodeApprovalRejected:
		return fmt.Sprintf("A person rejected this call (approval_id %s)%s. %s did not run. Do not repeat the call.", v.ApprovalID, reason, subject)
	case v.ApprovalID == "":
		return fmt.Sprintf("This call needs a person's approval%s. %s did not run, and no approval was requested, "+
			"because %d of this agent's requests are already waiting. Try again once some are decided.", reason, subject, maxWaiting)
	}
	return fmt.Sprintf("This call needs a person's approval%s. %s did not run. Once approval_id %s is approved, "+
		"repeat the call with the same arguments.", reason, subject, v.ApprovalID)
}

// Gate is a gateway's step 7.
type Gate struct {
	options Options
	index   *index
	spent   atomic.Pointer[jetstream.KeyValue]
	// doubtful counts the uses that undoDoubtful is at work on.
	doubtful atomic.Int32

	life    context.Context //nolint:containedctx // Returns outlast their calls, and end with the gate.
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewGate starts following the approvals bucket, which need not exist yet. Close ends it.
func NewGate(options Options) *Gate {
	options.TTL = min(cmp.Or(options.TTL, DefaultTTL), MaxTTL)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gate{options: options, index: newIndex(), life: ctx, cancel: cancel}
	g.running.Go(func() { bucket.Follow(ctx, options.JetStream, Bucket, options.Logger, g.index.apply) })
	return g
}

// Close stops following the bucket.
func (g *Gate) Close() {
	g.cancel()
	g.running.Wait()
}

// Check spends the call's approval if it has one, and otherwise finds or makes its
// request. It queues its events without waiting, so the caller's next Publish for the
// same agent covers them. An error means that NATS did not answer before ctx
// ended: refuse the call with audit_unavailable.
func (g *Gate) Check(ctx context.Context, call Call) (Verdict, error) {
	request, err := g.bind(ctx, call)
	if err != nil {
		return Verdict{}.unless(err)
	}
	g.index.sweep(time.Now())
	known, waiting := g.index.find(call.Event.GetAgent(), request.ActionDigest)
	var approved []*pb.ApprovalEntry
	var pending string
	for _, entry := range known {
		switch {
		case !time.Now().Before(entry.GetExpires().AsTime()), entry.GetOwner() != call.Owner:
		case entry.GetDecision() == event.StateRejected:
			return Verdict{Code: event.CodeApprovalRejected, ApprovalID: entry.GetId()}, nil
		case entry.GetBindingDigest() != request.BindingDigest:
		case entry.GetDecision() == "":
			pending = entry.GetId()
		case entry.GetDecision() == event.StateApproved: // One that the log shows as used may have been returned just now.
			approved = append(approved, entry)
		}
	}
	for _, entry := range approved {
		if call.ApprovalID != "" && call.ApprovalID != entry.GetId() {
			// The caller named another approval, so this one is not spent, only offered.
			if !isUsed(entry, call.Event.GetProposal()) {
				pending = cmp.Or(pending, entry.GetId())
			}
			continue
		}
		if use, err := g.use(ctx, entry, call.Event); use != nil || err != nil {
			return Verdict{ApprovalID: entry.GetId(), Use: use}.unless(err)
		}
	}
	if pending == "" && waiting < maxWaiting {
		pending, err = g.ask(ctx, call.Event, request, known)
	}
	return Verdict{Code: event.CodeApprovalRequired, ApprovalID: pending}.unless(err)
}

// bind keys the digests of arguments that the record does not show whole. Otherwise
// whoever reads the payload could try guesses at a redacted password against them.
func (g *Gate) bind(ctx context.Context, call Call) (Request, error) {
	if len(call.Recorded) > 0 && !call.Event.GetRedacted() {
		return bind(call, "")
	}
	secret, err := g.secret(ctx)
	if err != nil {
		return Request{}, err
	}
	return bind(call, secret)
}

// secret returns the spent bucket's secret, which every replica can read and no agent can.
func (g *Gate) secret(ctx context.Context) (string, error) {
	spent, err := g.spentBucket(ctx)
	if err != nil {
		return "", err
	}
	secret, err := readSecret(ctx, spent)
	if err == nil && secret == "" {
		err = errors.New("the spent bucket was emptied, and no recorder has prepared it again")
	}
	return secret, err
}

// unless keeps a verdict that comes with an error from reading as a pass.
func (v Verdict) unless(err error) (Verdict, error) {
	if err != nil {
		return Verdict{Code: event.CodeAuditUnavailable}, err
	}
	return v, nil
}

// ask records the request. Every replica that does not find it in the bucket does
// so, in case the one that claimed its id died first; the log keeps one.
func (g *Gate) ask(ctx context.Context, call *pb.Event, request Request, known []*pb.ApprovalEntry) (string, error) {
	spent, err := g.spentBucket(ctx)
	if err != nil {
		return "", err
	}
	claimed, err := insist(ctx, func(ctx context.Context) (*pb.ApprovalClaim, error) {
		return claim(ctx, spent, request.BindingDigest, g.options.TTL, func(id string) bool {
			return slices.ContainsFunc(known, func(e *pb.ApprovalEntry) bool { return e.GetId() == id })
		})
	})
	if err != nil {
		return "", err
	}
	g.index.expect(call.GetAgent(), claimed)
	e := about(call, event.KindApprovalRequested, claimed.GetId())
	e.Reason, e.Redacted = call.GetReason(), call.GetRedacted()
	e.Approval.Expires, e.Approval.SpendEpoch = claimed.GetExpires(), request.generation
	e.Approval.Requirements = request.requirements
	g.options.Publisher.Enqueue(event.Record{Event: e, Payload: request.encode(), Sealed: request.sealed, Key: eventKey(e.GetKind(), claimed.GetId())})
	return claimed.GetId(), nil
}

// spentBucket opens the bucket once. The handle is only a name, and outlasts a wipe.
func (g *Gate) spentBucket(ctx context.Context) (jetstream.KeyValue, error) {
	if kv := g.spent.Load(); kv != nil {
		return *kv, nil
	}
	kv, err := insist(ctx, func(ctx context.Context) (jetstream.KeyValue, error) {
		return g.options.JetStream.KeyValue(ctx, SpentBucket)
	})
	if err != nil {
		return nil, fmt.Errorf("open the bucket %s, which the recorder makes: %w", SpentBucket, err)
	}
	g.spent.Store(&kv)
	return kv, nil
}

// about starts an event on the same subject as another. The call's id goes in the
// detail, so that a call's own events stay its start and its ending.
func about(e *pb.Event, kind, id string) *pb.Event {
	return &pb.Event{
		Kind: kind, ApprovalId: id, Agent: e.GetAgent(), Chain: e.GetChain(), Links: e.GetLinks(),
		ProvenLinks: e.GetProvenLinks(), Principal: e.GetPrincipal(), PrincipalProven: e.GetPrincipalProven(),
		Server: e.GetServer(), Tool: e.GetTool(), RunId: e.GetRunId(), RuleIndex: e.RuleIndex,
		PolicyDigest: e.GetPolicyDigest(), Proposal: e.GetProposal(),
		Approval: &pb.ApprovalDetail{CallId: e.GetCallId()},
	}
}

func eventKey(kind, id string) []byte { return []byte(kind + " " + id) }
