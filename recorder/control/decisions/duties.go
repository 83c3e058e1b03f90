package decisions

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
)

// voteOf is the vote that the asking user would cast on a request.
func voteOf(ctx context.Context, e approvals.Entry, decision, comment string) approvals.Vote {
	user := auth.UserFrom(ctx)
	return approvals.Vote{Decision: decision, User: user.Name, Comment: comment, Groups: user.Groups, ByOwner: user.Owns(e.Requested.GetOwner())}
}

// checkVote fails for a vote that its user may not cast.
func checkVote(e approvals.Entry, vote approvals.Vote) error {
	switch why := e.Obstacle(vote); {
	case why == "":
		return nil
	case e.EndorsedBy(vote.User):
		return status.Error(codes.Aborted, why)
	default:
		return status.Error(codes.PermissionDenied, why)
	}
}

// checkOwner fails for a request that its agent made under another owner, since gateways would ignore the decision.
func (d *Service) checkOwner(ctx context.Context, view *store.View, e approvals.Entry) error {
	h, err := d.options.Policies.History(ctx, view)
	if err != nil {
		return err
	}
	loads := h.InForce(h.Now())
	unmoved := func(l history.Load) bool {
		agent, known := l.Document.Agents[e.Requested.GetAgent()]
		return !known || agent.Owner == e.Owner
	}
	if len(loads) > 0 && !slices.ContainsFunc(loads, unmoved) {
		return status.Error(codes.Aborted, "the agent's owner has changed, so this request can no longer be decided; the agent must repeat its call to ask again")
	}
	return nil
}

// addDuties says who must approve a request, who has, and what keeps the asking user from it.
func addDuties(ctx context.Context, a *pb.Approval, e approvals.Entry) {
	a.Requirements, a.ByOwner = e.Requirements(), e.Decided.GetApproval().GetByOwner()
	for _, vote := range e.Endorsed {
		a.Endorsements = append(a.Endorsements, &pb.Endorsement{
			User: vote.GetUser(), Time: vote.GetTime(), Comment: vote.GetApproval().GetComment(), ByOwner: vote.GetApproval().GetByOwner(),
		})
	}
	if a.State == event.StatePending {
		a.CannotApprove, a.CannotReject = e.Obstacle(voteOf(ctx, e, event.StateApproved, "")), e.Obstacle(voteOf(ctx, e, event.StateRejected, ""))
	}
}
