package diagnosis

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
)

const (
	// memory is how long before the period a tool's last use still makes it missed.
	memory = 30 * 24 * time.Hour
)

// findLostTools lists the tools that the agent used and is no longer shown.
func (q *inquiry) findLostTools(ctx context.Context) error {
	lost := q.hiddenTools(q.history.Upstreams())
	uses, err := q.view.At(ctx, slices.Collect(maps.Keys(lost)), store.WithoutPayloads)
	for _, use := range slices.Backward(uses) {
		if use.Time.AsTime().After(q.Since.Add(-memory)) {
			t := lost[use.Position]
			t.LastSuccess = use
			t.Changes, t.Remedy = q.changesThatLost(t), q.remedyForLoss(t)
			t.Restored, q.out.LostTools = t.Remedy == nil, append(q.out.LostTools, t)
		}
	}
	return err
}

// hiddenTools returns the tools that the agent has ever used and is not shown, by
// the position of their last use.
func (q *inquiry) hiddenTools(upstreams map[string][]*pb.Upstream) map[uint64]*pb.LostTool {
	lost := map[uint64]*pb.LostTool{}
	for tool := range q.successes {
		if last := q.lastUse(tool); last != 0 {
			if why := q.whyHidden(tool, upstreams); why != nil {
				why.Server, why.Tool, lost[last] = tool.Server, tool.Name, why
			}
		}
	}
	return lost
}

const (
	reasonUnpinned = "the tool is no longer pinned"
	reasonNoServer = "no running gateway has its server"
)

// whyHidden returns nil for a tool that the agent is shown.
func (q *inquiry) whyHidden(tool history.Tool, upstreams map[string][]*pb.Upstream) *pb.LostTool {
	switch standing := q.history.Standing(tool, q.end); {
	case standing.State != "" && !standing.Pinned:
		return &pb.LostTool{Code: event.CodeUnknownTool, Reason: reasonUnpinned}
	case !q.out.Past && len(upstreams) > 0 && upstreams[tool.Server] == nil:
		return &pb.LostTool{Code: event.CodeUnknownTool, Reason: reasonNoServer}
	case q.policy.Visible(q.Agent, tool.Server, tool.Name):
		return nil
	}
	d := q.policy.Decide(tool.Call(q.Agent), nil)
	if d.Code == "" {
		// Only deny rules can match, so whichever way the arguments go, it is refused.
		d.Code, d.Reason = event.CodePolicyDenied, "no tool_policy rule could allow this call: deny by default"
	}
	return &pb.LostTool{Code: d.Code, Reason: d.Reason}
}

// changesThatLost returns what took a tool away after its last success.
func (q *inquiry) changesThatLost(t *pb.LostTool) []*pb.Change {
	tool := history.Tool{Server: t.Server, Name: t.Tool}
	changes := q.changesAfter(t.LastSuccess, q.end, q.policy.Digest(), history.Scope{Agents: []string{q.Agent}, Tool: tool})
	return notUndone(changes, q.lastAllowed(tool.Call(q.Agent), t.Code, t.LastSuccess.Position, math.MaxUint64))
}

// remedyForLoss returns what would bring a tool back, or nil if it is back.
func (q *inquiry) remedyForLoss(t *pb.LostTool) *pb.Remedy {
	tool, now := history.Tool{Server: t.Server, Name: t.Tool}, q.present
	switch why := now.whyHidden(tool, q.history.Upstreams()); {
	case why == nil:
		return nil
	case why.Reason == reasonUnpinned:
		return now.remedyForName(tool, q.Agent)
	case why.Reason == reasonNoServer:
		return &pb.Remedy{Advice: "put the server back under mcp_servers in config.yaml, and restart the gateways"}
	}
	remedy := now.remedyForPolicy(tool.Call(q.Agent))
	remedy.Advice = cmp.Or(remedy.Advice, adviceForDefaultDeny(q.Agent))
	return remedy
}
