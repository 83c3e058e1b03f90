package decisions

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/seal"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// ListApprovals returns a page of requests, newest first.
func (d *Service) ListApprovals(ctx context.Context, request *pb.ListApprovalsRequest, page Page, withArguments bool) (_ *pb.ListApprovalsResponse, next uint64, _ error) {
	if err := checkStates(request.GetState(), event.ApprovalStates()); err != nil {
		return nil, 0, err
	}
	view, generation, err := d.present(ctx)
	if err != nil {
		return nil, 0, err
	}
	among := func(values []string, value string) bool { return len(values) == 0 || slices.Contains(values, value) }
	var found []*pb.Approval
	states := map[string]uint32{}
	err = d.readApprovals(ctx, view, func(s *approvalState) error {
		now := time.Now()
		s.Prune(now)
		for entry := range s.Newest {
			e, state := entry.Requested, entry.State(now, generation)
			if e.Position > view.Position || !view.Shows(e) || !among(request.GetAgent(), e.Agent) ||
				!among(request.GetTool(), e.Tool) && !among(request.GetTool(), event.ToolName(e.Server, e.Tool)) {
				continue
			}
			states[state]++
			if len(found) <= page.Size && (page.Before == 0 || e.Position < page.Before) && among(request.GetState(), state) {
				found = append(found, withRepeated(ctx, view, entry, generation))
			}
		}
		return nil
	})
	kept := min(len(found), page.Size)
	if err == nil && withArguments {
		kept, err = addArguments(ctx, view, found[:kept])
	}
	if err != nil {
		return nil, 0, err
	}
	if kept < len(found) {
		next = found[kept-1].GetPosition()
	}
	return &pb.ListApprovalsResponse{Approvals: found[:kept], States: states}, next, nil
}

// Approval returns one request.
func (d *Service) Approval(ctx context.Context, id string, withArguments bool) (*pb.Approval, error) {
	view, generation, err := d.present(ctx)
	if err != nil {
		return nil, err
	}
	_, approval, err := d.find(ctx, view, id, generation)
	if err == nil && withArguments {
		_, err = addArguments(ctx, view, []*pb.Approval{approval})
	}
	return approval, err
}

// Decide casts a user's vote on a pending request. Of two users who vote at once, the log
// keeps one's event. The other votes again on what that left, or is told that it is decided.
func (d *Service) Decide(ctx context.Context, user Actor, id, decision, comment string) (*pb.Approval, error) {
	if err := checkComment(comment); err != nil {
		return nil, err
	}
	view, generation, err := d.present(ctx)
	if err != nil {
		return nil, err
	}
	for cast := false; ; {
		entry, approval, err := d.find(ctx, view, id, generation)
		switch {
		case err != nil || cast:
			return approval, err
		case entry.Decided != nil:
			return nil, alreadyDecided(entry.Decided)
		case approval.State != event.StatePending:
			return nil, status.Errorf(codes.Aborted, "the request is %s and can no longer be decided; the agent must repeat its call to ask again", approval.State)
		}
		if err := d.checkOwner(ctx, view, entry); err != nil {
			return nil, err
		}
		vote := voteOf(ctx, entry, decision, comment)
		if err := checkVote(entry, vote); err != nil {
			return nil, err
		}
		var rivals []*pb.Event
		if view, rivals, err = user.Decide(ctx, entry.Decision(vote, generation, time.Now().Add(d.options.Expiry))); err != nil {
			return nil, err
		}
		cast = len(rivals) == 0
		if !cast && rivals[0].Kind != event.KindApprovalEndorsed {
			return nil, alreadyDecided(rivals[0])
		}
	}
}

func alreadyDecided(e *pb.Event) error {
	return status.Errorf(codes.Aborted, "the request was already %s %s", e.GetApproval().GetDecision(), By(e))
}

// present returns a view that holds every request whose id an agent has been told,
// and the generation in which approvals can be spent.
func (d *Service) present(ctx context.Context) (*store.View, string, error) {
	view, err := d.catchUp(ctx)
	if err != nil {
		return nil, "", err
	}
	generation, err := d.spent.Generation(ctx)
	if err != nil {
		return nil, "", status.Errorf(codes.Unavailable, "%v; try again", err)
	}
	return view, generation, nil
}

func (d *Service) find(ctx context.Context, view *store.View, id, generation string) (entry approvals.Entry, approval *pb.Approval, err error) {
	err = d.readApprovals(ctx, view, func(s *approvalState) error {
		var ok bool
		if entry, ok = s.Entry(id); !ok || !view.Shows(entry.Requested) {
			return status.Errorf(codes.NotFound, "no recent request has the id %.64q: give the whole id or, for one that expired over a day ago, search events by approval_id", id)
		}
		approval = withRepeated(ctx, view, entry, generation)
		return nil
	})
	return entry, approval, err
}

// withRepeated reads other entries, so it is for one who holds the ledger.
func withRepeated(ctx context.Context, view *store.View, e approvals.Entry, generation string) *pb.Approval {
	approval := approvalOf(e, generation)
	addDuties(ctx, approval, e)
	if earlier, ok := e.Repeats(); ok && view.Shows(earlier.Requested) {
		approval.Repeats = approvalOf(earlier, generation)
	}
	return approval
}

func approvalOf(e approvals.Entry, generation string) *pb.Approval {
	r := e.Requested
	return &pb.Approval{
		Id: e.ID(), State: e.State(time.Now(), generation), Position: r.GetPosition(),
		Agent: r.GetAgent(), Chain: r.GetChain(), AssertedLinks: event.AssertedLinks(r),
		Principal: r.GetPrincipal(), PrincipalProven: r.GetPrincipalProven(),
		Server: r.GetServer(), Tool: r.GetTool(), Reason: r.GetReason(), RuleIndex: r.RuleIndex,
		RunId: r.GetRunId(), CallId: r.GetApproval().GetCallId(), Proposal: r.GetProposal(),
		Redacted: r.GetRedacted(), ArgumentsUnrecorded: e.Unrecorded,
		RequestTime: r.GetTime(), ExpireTime: timestamppb.New(e.Expires()),
		User: e.Decided.GetUser(), DecisionTime: e.Decided.GetTime(), Comment: e.Decided.GetApproval().GetComment(),
		UsedByCallId: e.Call.GetApproval().GetCallId(),
	}
}

// addArguments reads arguments from the log until they fill a page, and returns for
// how many requests it did. They are in order of position, newest first.
func addArguments(ctx context.Context, view *store.View, list []*pb.Approval) (int, error) {
	positions := make([]uint64, len(list))
	for i, approval := range list {
		positions[i] = approval.GetPosition()
	}
	done, size := 0, 0
	for entry, err := range view.Read(ctx, positions, store.WithPayloads) {
		if err != nil {
			return 0, err
		}
		arguments := approvals.RecordedArguments(entry.Envelope.Payload)
		list[done].Arguments = event.Text(string(arguments))
		if list[done].GetRedacted() {
			describeRedactions(list[done], arguments, seal.Places(event.Sealed(entry.Envelope)))
		}
		size += len(list[done].GetArguments())
		done++
		if size > pageBytes {
			break
		}
	}
	return done, nil
}
