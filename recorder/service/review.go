package service

import (
	"context"

	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/control/decisions"
	"github.com/flightrec/flightrec/recorder/report/history"
)

func (s *Service) actor(ctx context.Context) decisions.Actor {
	return decisions.Actor{Name: auth.UserFrom(ctx).Name, Act: s.act, Record: s.record}
}

// reviewPage reads a request's paging, and returns how to spell the next page's token.
func reviewPage(size int32, text string, filter proto.Message) (page decisions.Page, next func(before uint64) string, err error) {
	if page.Size, err = pageSize(size); err != nil {
		return page, nil, err
	}
	token, err := parsePageToken(text, filter)
	page.Before = token.Before
	return page, func(before uint64) string {
		token.Before = before
		if before == 0 {
			return ""
		}
		return token.String()
	}, err
}

// ListDescriptors compares each tool's pin with what its server last listed.
func (s *Service) ListDescriptors(ctx context.Context, in *pb.ListDescriptorsRequest) (*pb.ListDescriptorsResponse, error) {
	if auth.UserFrom(ctx).Bounded() {
		return s.ownDescriptors(ctx, in)
	}
	return s.Decisions.ListDescriptors(ctx, in)
}

// GetDescriptorHistory returns a page of one tool's versions, newest first.
func (s *Service) GetDescriptorHistory(ctx context.Context, in *pb.GetDescriptorHistoryRequest) (*pb.GetDescriptorHistoryResponse, error) {
	page, next, err := reviewPage(in.PageSize, in.PageToken, &pb.GetDescriptorHistoryRequest{Server: in.Server, Tool: in.Tool})
	if err != nil {
		return nil, err
	}
	if err := s.checkOwnTool(ctx, history.Tool{Server: in.Server, Name: in.Tool}); err != nil {
		return nil, err
	}
	steps, before, err := s.Decisions.DescriptorHistory(ctx, in.Server, in.Tool, page)
	return &pb.GetDescriptorHistoryResponse{Steps: steps, NextPageToken: next(before)}, err
}

// AcceptDescriptors pins the versions that a digest names.
func (s *Service) AcceptDescriptors(ctx context.Context, in *pb.AcceptDescriptorsRequest) (*pb.AcceptDescriptorsResponse, error) {
	return s.Decisions.Accept(ctx, s.actor(ctx), in)
}

// StageDescriptors offers for review what a server's next version lists.
func (s *Service) StageDescriptors(ctx context.Context, in *pb.StageDescriptorsRequest) (*pb.StageDescriptorsResponse, error) {
	return s.Decisions.Stage(ctx, s.actor(ctx), in)
}

// ListApprovals returns a page of requests, newest first.
func (s *Service) ListApprovals(ctx context.Context, in *pb.ListApprovalsRequest) (*pb.ListApprovalsResponse, error) {
	page, next, err := reviewPage(in.PageSize, in.PageToken, &pb.ListApprovalsRequest{State: in.State, Agent: in.Agent, Tool: in.Tool})
	if err != nil {
		return nil, err
	}
	list, before, err := s.Decisions.ListApprovals(ctx, in, page, !in.OmitArguments && maySeeArguments(ctx))
	if err != nil {
		return nil, err
	}
	list.NextPageToken = next(before)
	return list, s.recordArgumentsRead(ctx, in, list.Approvals...)
}

// GetApproval returns one request.
func (s *Service) GetApproval(ctx context.Context, in *pb.GetApprovalRequest) (*pb.GetApprovalResponse, error) {
	approval, err := s.Decisions.Approval(ctx, in.Id, maySeeArguments(ctx))
	if err != nil {
		return nil, err
	}
	return &pb.GetApprovalResponse{Approval: approval}, s.recordArgumentsRead(ctx, in, approval)
}

// Approve lets a held call through once.
func (s *Service) Approve(ctx context.Context, in *pb.ApproveRequest) (*pb.ApproveResponse, error) {
	approval, err := s.Decisions.Decide(ctx, s.actor(ctx), in.Id, event.StateApproved, in.Comment)
	return &pb.ApproveResponse{Approval: approval}, err
}

// Reject refuses a held call.
func (s *Service) Reject(ctx context.Context, in *pb.RejectRequest) (*pb.RejectResponse, error) {
	approval, err := s.Decisions.Decide(ctx, s.actor(ctx), in.Id, event.StateRejected, in.Comment)
	return &pb.RejectResponse{Approval: approval}, err
}

func maySeeArguments(ctx context.Context) bool {
	user := auth.UserFrom(ctx)
	return user.Has(auth.ScopeApprove) || user.Has(auth.ScopePayloads)
}

func (s *Service) recordArgumentsRead(ctx context.Context, request proto.Message, shown ...*pb.Approval) error {
	requests := make([]*pb.Event, len(shown))
	for i, a := range shown {
		requests[i] = &pb.Event{Position: a.Position, Payload: a.Arguments}
	}
	if !anyPayload(requests) {
		return nil
	}
	return s.recordRead(ctx, request, requests)
}
