package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/mcp"
)

// startAsking starts a server whose tools ask for a reason before they answer. It also
// returns the spent bucket's generation.
func startAsking(t *testing.T, config string) (*rig, string) {
	t.Helper()
	l := newLibrary()
	for _, name := range []string{"get", "refund"} {
		sdk.AddTool(l.Server, &sdk.Tool{Name: name}, func(_ context.Context, r *sdk.CallToolRequest, _ order) (*sdk.CallToolResult, any, error) {
			answer, ok := r.Params.InputResponses["why"].(*sdk.ElicitResult)
			if !ok {
				question := &sdk.ElicitParams{Message: "Why?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}}}
				return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"why": question}, RequestState: "step-2"}, nil, nil
			}
			l.served.Add(1)
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(r.Params.RequestState, " ", answer.Content["reason"])}}}, nil, nil
		})
	}
	r := start(t, setup{upstream: l.handler(true), config: config})
	return r, expect.Value(approvals.SpentStore{JetStream: r.log.js, Replicas: 1}.Generation(t.Context()))(t)
}

// round makes one round of a call, as a client that can elicit. With a state, it answers.
func (r *rig) round(agent, tool, arguments, state string) reply {
	r.t.Helper()
	params := fmt.Sprintf(`"name":%q,"arguments":%s,%s`, tool, arguments, strings.Replace(statelessMeta, "{}", `{"elicitation":{}}`, 1))
	if state != "" {
		params += fmt.Sprintf(`,"requestState":%q,"inputResponses":{"why":{"action":"accept","content":{"reason":"broken"}}}`, state)
	}
	return r.post(agent, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{`+params+`}}`,
		"Mcp-Protocol-Version", string(mcp.Latest), "Mcp-Method", mcp.MethodCallTool, "Mcp-Name", tool)
}

func TestTheOfficialClientAnswersARequestForInputAcrossReplicas(t *testing.T) {
	t.Parallel()
	r, _ := startAsking(t, "")
	session := r.session("orders", mcp.Latest, &sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"reason": "broken"}}, nil
		},
	}, r.addReplica())
	result := expect.Value(session.CallTool(t.Context(), &sdk.CallToolParams{Name: "shop__refund", Arguments: order{7}}))(t)
	equal(t, "result", fmt.Sprint(result.Content[0]), fmt.Sprint(&sdk.TextContent{Text: "step-2 broken"}))

	calls, results := r.log.kind(event.KindToolCall), r.log.kind(event.KindToolResult)
	equal(t, "rounds", fmt.Sprintln(len(calls), results[0].GetOutcome(), results[0].GetCode(), results[1].GetCode()), "2 ok input_required \n")
	equal(t, "on two replicas", calls[0].GetSource() != calls[1].GetSource(), true)
	contains(t, "the question", results[0].GetPayload(), "Why?")
	contains(t, "the answer", calls[1].GetRequestMeta(), `"reason":"broken"`, `"flightrec/continues":"`+calls[0].GetCallId())
}

func TestTheStateOfARoundOpensOnlyForTheSameCall(t *testing.T) {
	t.Parallel()
	r, _ := startAsking(t, "")
	first := r.round("orders", "shop__get", `{"id":7}`, "")
	state := first.at("result", "requestState")
	equal(t, "type", first.at("result", "resultType"), mcp.ResultInputRequired)
	lacks(t, "the answer", first.body, "step-2")
	for what, got := range map[string]reply{
		"another agent":    r.round("planner", "shop__get", `{"id":7}`, state),
		"another tool":     r.round("orders", "shop__refund", `{"id":7}`, state),
		"other arguments":  r.round("orders", "shop__get", `{"id":8}`, state),
		"the server's own": r.round("orders", "shop__get", `{"id":7}`, "step-2"),
	} {
		_, denial := r.log.refused(got)
		equal(t, what, denial.GetCode(), event.CodeInvalidRequest)
	}
	equal(t, "an answer to no question", r.call("orders", "shop__get", `{},"inputResponses":{}`).status, http.StatusBadRequest)
	equal(t, "the same call", r.round("orders", "shop__get", `{ "id": 7 }`, state).text(), "step-2 broken")

	older := r.call("orders", "shop__get", `{"id":7}`)
	equal(t, "a client that cannot answer", older.code(), event.CodeInputRequired)
	lacks(t, "its text", older.text(), "tool ran")
}

func TestARoundHandsItsApprovalOnOnce(t *testing.T) {
	t.Parallel()
	r, generation := startAsking(t, "tool_policy: {rules: [{require_approval: {tool: refund}, reason: Refunds}]}")
	round := func(state string) reply { return r.round("orders", "shop__refund", `{"id":7}`, state) }
	id := round("").meta("flightrec/refusal", "approval_id")
	r.log.act(&pb.Event{Kind: event.KindApprovalDecided, ApprovalId: id, Approval: &pb.ApprovalDetail{
		Decision: event.StateApproved, SpendEpoch: generation, Expires: timestamppb.New(time.Now().Add(time.Hour)),
	}})
	var state string
	expect.Eventually(t, "the approved call asks for input", func() bool {
		state = round("").at("result", "requestState")
		return state != ""
	})
	got := round(state)
	call, _ := r.log.ran(got)
	equal(t, "the second round", got.text()+" "+call.GetApprovalId(), "step-2 broken "+id)
	equal(t, "the same state again", round(state).code(), event.CodeApprovalRequired)
}
