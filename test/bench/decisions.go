package main

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/test/workload"
)

// decisions lists the methods that decide what a gateway has asked. Each run
// publishes its own question, as a gateway would, and that is part of its time.
func (q *querier) decisions() []method {
	if q.gateway == nil {
		return nil
	}
	c, agent := q.client, workload.Agent(0)
	server, tool := workload.Tool(1)
	ask := func(ctx context.Context) (id string, _ error) {
		id = uuid.NewString()
		return id, q.gateway.Publish(ctx, event.Record{
			Event: &pb.Event{
				Kind: event.KindApprovalRequested, ApprovalId: id, Agent: agent, Chain: []string{agent}, Links: 1, Server: server, Tool: tool,
				PolicyDigest: q.sample.PolicyDigest, Approval: &pb.ApprovalDetail{Expires: timestamppb.New(time.Now().Add(time.Hour))},
			},
			Payload: fmt.Appendf(nil, `{"action_digest":%q,"binding_digest":%[1]q,"arguments":{}}`, id),
		})
	}
	return []method{
		{name: "Ask for an approval, and approve it", grpc: func(ctx context.Context) error {
			id, err := ask(ctx)
			if err == nil {
				_, err = c.Approve(ctx, &pb.ApproveRequest{Id: id})
			}
			return err
		}},
		{name: "Ask for an approval, and reject it", grpc: func(ctx context.Context) error {
			id, err := ask(ctx)
			if err == nil {
				_, err = c.Reject(ctx, &pb.RejectRequest{Id: id, Comment: "bench"})
			}
			return err
		}},
		{name: "Report a new tool, read it and accept it", grpc: func(ctx context.Context) error {
			added := fmt.Sprint("added_", q.random.Uint64())
			err := q.gateway.Publish(ctx, event.Record{Event: &pb.Event{
				Kind: event.KindDescriptorChanged, Server: server, Tool: added,
				DescriptorDetail: &pb.DescriptorDetail{After: &pb.DescriptorVersion{Json: fmt.Sprintf(`{"name":%q}`, added)}},
			}})
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			var listed *pb.ListDescriptorsResponse
			for err == nil && listed.GetSetDigests()[server] == "" {
				listed, err = c.ListDescriptors(ctx, &pb.ListDescriptorsRequest{Server: server})
			}
			if err == nil {
				_, err = c.AcceptDescriptors(ctx, &pb.AcceptDescriptorsRequest{Server: server, Digest: listed.SetDigests[server]})
			}
			return err
		}},
	}
}
