package approvals

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
)

// A Vote is one user's approval or rejection of a request.
type Vote struct {
	Decision, User, Comment string
	Groups                  []string
	// ByOwner is set if the user is the agent's owner or in its team.
	ByOwner bool
}

// Decision is the event that a vote makes: the request's decision or, for an approval that
// leaves a quorum short, an endorsement. Its key is its turn, so of two votes cast on the same
// state of a request the log keeps only the first.
func (e Entry) Decision(v Vote, generation string, expires time.Time) event.Record {
	ev := about(e.Requested, event.KindApprovalEndorsed, e.ID())
	ev.User = v.User
	ev.Approval = &pb.ApprovalDetail{Comment: v.Comment, ByOwner: v.ByOwner}
	short := false
	for i, r := range e.Requirements() {
		if v.Decision == event.StateApproved && policy.IsApprover(r.Approvers, v.User, v.Groups) {
			ev.Approval.CountsFor = append(ev.Approval.CountsFor, uint32(i))
			r.Approved++
		}
		short = short || r.Approved < r.Quorum
	}
	if v.Decision == event.StateRejected || !short {
		ev.Kind = event.KindApprovalDecided
		ev.Approval.Decision, ev.Approval.SpendEpoch, ev.Approval.Expires = v.Decision, generation, timestamppb.New(expires)
	}
	key := eventKey(event.KindApprovalDecided, e.ID())
	if turn := len(e.Endorsed); turn > 0 {
		key = fmt.Appendf(key, " %d", turn)
	}
	return event.Record{Event: ev, Key: key}
}

// Requirements returns copies of the request's requirements, each with the approvals that it has.
func (e Entry) Requirements() (all []*pb.ApprovalRequirement) {
	for i, asked := range e.Requested.GetApproval().GetRequirements() {
		r := proto.CloneOf(asked)
		r.Approved = 0 // Only users' own events count, whatever a gateway wrote here.
		for _, vote := range append(slices.Clip(e.Endorsed), e.Decided) {
			if slices.Contains(vote.GetApproval().GetCountsFor(), uint32(i)) {
				r.Approved++
			}
		}
		all = append(all, r)
	}
	return all
}

// Obstacle says why a user cannot cast a vote on a pending request, or returns "".
func (e Entry) Obstacle(v Vote) string {
	requirements := e.Requirements()
	admits := func(r *pb.ApprovalRequirement) bool { return policy.IsApprover(r.Approvers, v.User, v.Groups) }
	switch {
	case len(requirements) > 0 && !slices.ContainsFunc(requirements, admits):
		return fmt.Sprintf("%s is not among the approvers of this request, which needs %s", v.User, event.MissingApprovals(requirements))
	case v.Decision == event.StateRejected:
		return ""
	// An asserted principal counts too: it can only take a right away.
	case e.Requested.GetPrincipal() != "" && strings.EqualFold(e.Requested.GetPrincipal(), v.User):
		return fmt.Sprintf("the call is made on behalf of %s, so someone else must approve it", v.User)
	case e.EndorsedBy(v.User):
		return fmt.Sprintf("%s has already approved this request, which still needs %s", v.User, event.MissingApprovals(requirements))
	case len(requirements) > 0 && !slices.ContainsFunc(requirements, func(r *pb.ApprovalRequirement) bool { return r.Approved < r.Quorum && admits(r) }):
		return fmt.Sprintf("an approval by %s would not count, since the request now needs only %s", v.User, event.MissingApprovals(requirements))
	}
	return ""
}

// EndorsedBy reports whether a user's approval already counts toward the quorum.
func (e Entry) EndorsedBy(user string) bool {
	return slices.ContainsFunc(e.Endorsed, func(vote *pb.Event) bool { return strings.EqualFold(vote.GetUser(), user) })
}

func requirementsOf(call Call) (all []*pb.ApprovalRequirement) {
	for _, r := range call.Requirements {
		all = append(all, &pb.ApprovalRequirement{Approvers: r.Approvers, Quorum: uint32(r.Quorum)})
	}
	return all
}
