package approvals

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
)

const (
	// listedFor is how long a request stays in a Ledger after it expires.
	listedFor = 24 * time.Hour
	// Horizon is the age beyond which no event bears on a Ledger.
	Horizon = 2*MaxTTL + listedFor
)

// Kinds lists the kinds of event that a Ledger folds.
func Kinds() []string {
	return []string{event.KindApprovalRequested, event.KindApprovalEndorsed, event.KindApprovalDecided, event.KindApprovalUsed, event.KindApprovalReturned}
}

// Entry is what the log says of one request. Its events are shared, and only read.
type Entry struct {
	// Requested has no payload; arguments are read from the log when they are shown.
	Requested *pb.Event
	// Decided, Call and Proposal are nil until the decision and each use that was not returned.
	Decided, Call, Proposal *pb.Event
	// Endorsed are the approvals that left a quorum short.
	Endorsed []*pb.Event
	// Unrecorded is set if the request was recorded without its arguments.
	Unrecorded bool
	// Owner is the agent's owner when it asked.
	Owner string

	uses            []*pb.Event // those that were not returned
	action, binding string      // empty once erased
	encoded         []byte      // nil after a change
	earlier         *Entry      // the request before it for the same action
}

// ID is the approval's id.
func (e Entry) ID() string { return e.Requested.GetApprovalId() }

// Repeats returns the latest request before this one, for the same agent, tool and
// arguments, that a user decided.
func (e Entry) Repeats() (Entry, bool) {
	for earlier := e.earlier; earlier != nil; earlier = earlier.earlier {
		if earlier.Decided != nil {
			return *earlier, true
		}
	}
	return Entry{}, false
}

// Waits says whether the request is undecided and has its payload.
func (e Entry) Waits() bool { return e.Decided == nil && e.binding != "" }

// Expires is when the request, or its decision, stops counting.
func (e Entry) Expires() time.Time {
	return cmp.Or(e.Decided, e.Requested).GetApproval().GetExpires().AsTime()
}

// State is one of States, given the present generation of the spent bucket.
func (e Entry) State(now time.Time, generation string) string {
	decision, keyedIn := e.Decided.GetApproval(), e.Requested.GetApproval().GetSpendEpoch()
	switch {
	case e.Call != nil:
		return event.StateUsed
	case decision.GetDecision() == event.StateRejected:
		return event.StateRejected
	case !now.Before(e.Expires()):
		return event.StateExpired
	case e.binding == "":
		return event.StateErased
	case keyedIn != "" && keyedIn != generation, decision != nil && decision.GetSpendEpoch() != generation:
		return event.StateVoid
	case decision == nil:
		return event.StatePending
	}
	return event.StateApproved
}

// Ledger is the approvals as a function of the log. It does no I/O, reads no clock,
// and is not safe for concurrent use. The zero value is an empty log's.
type Ledger struct {
	byID     map[string]*Entry
	byAction map[string]*Entry // the latest
	ordered  []*Entry          // by position
}

// Apply folds in the log's next event of one of Kinds, with its payload.
func (l *Ledger) Apply(ev *pb.Event) {
	e := l.byID[ev.GetApprovalId()]
	switch kind := ev.GetKind(); {
	case e == nil && kind == event.KindApprovalRequested:
		l.add(ev)
		return
	case e == nil:
		return
	case kind == event.KindApprovalEndorsed:
		e.Endorsed = append(e.Endorsed, ev)
	case kind == event.KindApprovalDecided:
		e.Decided = cmp.Or(e.Decided, ev)
	case kind == event.KindApprovalUsed:
		e.uses = append(e.uses, ev)
	case kind == event.KindApprovalReturned:
		// Another replica's later use may have reached the log first.
		e.uses = slices.DeleteFunc(e.uses, func(use *pb.Event) bool { return use.GetApproval().GetCallId() == ev.GetApproval().GetCallId() })
	}
	e.Call, e.Proposal, e.encoded = e.firstUse(false), e.firstUse(true), nil
}

func (e Entry) firstUse(proposal bool) *pb.Event {
	for _, use := range e.uses {
		if use.GetProposal() == proposal {
			return use
		}
	}
	return nil
}

func (l *Ledger) add(event *pb.Event) {
	if !isID(event.GetApprovalId()) {
		return // It could not be a bucket's key, and no Gate makes such an id.
	}
	e := &Entry{Requested: proto.CloneOf(event), Owner: event.GetOwner()}
	e.Requested.Payload = ""
	if request, err := ParseRequest(event.GetPayload()); err == nil {
		e.action, e.binding, e.Unrecorded = request.ActionDigest, request.BindingDigest, len(request.Arguments) == 0
		e.Owner = cmp.Or(request.Owner, e.Owner)
	}
	if l.byID == nil {
		l.byID, l.byAction = map[string]*Entry{}, map[string]*Entry{}
	}
	if e.action != "" {
		e.earlier, l.byAction[e.action] = l.byAction[e.action], e
	}
	l.byID[e.ID()], l.ordered = e, append(l.ordered, e)
}

// Entry returns one request.
func (l *Ledger) Entry(id string) (Entry, bool) {
	if e := l.byID[id]; e != nil {
		return *e, true
	}
	return Entry{}, false
}

// Newest calls yield with each request, newest first, until it returns false.
func (l *Ledger) Newest(yield func(Entry) bool) {
	for _, e := range slices.Backward(l.ordered) {
		if !yield(*e) {
			return
		}
	}
}

// Prune drops the requests that expired more than a day before now.
func (l *Ledger) Prune(now time.Time) {
	l.ordered = slices.DeleteFunc(l.ordered, func(e *Entry) bool {
		old := now.Sub(e.Expires()) > listedFor
		if old {
			delete(l.byID, e.ID())
			e.earlier = nil
		}
		if old && l.byAction[e.action] == e {
			delete(l.byAction, e.action)
		}
		return old
	})
}

// Decided names the requests that have a decision.
func (l *Ledger) Decided() map[string]bool {
	decided := map[string]bool{}
	for _, e := range l.ordered {
		if e.Decided != nil {
			decided[e.ID()] = true
		}
	}
	return decided
}

// Values returns what Bucket must hold: the requests neither expired nor erased.
func (l *Ledger) Values(now time.Time) (map[string][]byte, error) {
	values := map[string][]byte{}
	for _, e := range l.ordered {
		// While a request's claim stands, only its entry tells gateways that it is over.
		claimed := now.Before(e.Requested.GetApproval().GetExpires().AsTime())
		if e.binding == "" || !claimed && !now.Before(e.Expires()) {
			continue
		}
		if e.encoded == nil {
			decision := e.Decided.GetApproval()
			var err error
			e.encoded, err = proto.Marshal(&pb.ApprovalEntry{
				Id: e.ID(), Agent: e.Requested.GetAgent(), Owner: e.Owner, ActionDigest: e.action, BindingDigest: e.binding,
				Decision: decision.GetDecision(), SpendEpoch: decision.GetSpendEpoch(), Expires: timestamppb.New(e.Expires()),
				CallUsed: e.Call != nil, ProposalUsed: e.Proposal != nil,
			})
			if err != nil {
				return nil, fmt.Errorf("encode the approval %s: %w", e.ID(), err)
			}
		}
		values[e.ID()] = e.encoded
	}
	return values, nil
}
