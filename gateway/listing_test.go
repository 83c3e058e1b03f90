package gateway_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
)

// listen opens an agent's GET stream and returns its messages, until it ends.
func (r *rig) listen(agent string) <-chan string {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.url+"/mcp", http.NoBody)
	expect.NoError(r.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + agent + "-token"}, "Accept": {"text/event-stream"}}
	response, err := r.upstream.Client().Do(request) //nolint:bodyclose // closed below
	expect.NoError(r.t, err)
	messages := make(chan string, 100)
	go func() {
		defer close(messages)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				messages <- data
			}
		}
	}()
	return messages
}

func TestAListHoldsOnlyTheAgentsToolsWithEveryField(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	for _, agent := range []string{"planner", "author"} {
		equal(t, agent, r.post(agent, listRequest).at("result"), `{"tools":[{"name":"shop__get",`+getTool+`}]}`)
	}
	list := r.stateless("tools/list", "", "Agent-Chain", "planner")
	equal(t, "caching", list.at("result", "cacheScope")+list.at("result", "ttlMs"), "private0")
	contains(t, "list", list.body, "shop__refund")
	lacks(t, "list", list.body, "shop__export")
	equal(t, "a cursor", r.stateless("tools/list", `"cursor":"x",`).at("error", "code"), "-32602")
}

func TestListenersHearOfChangesToTheirOwnListOnly(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	author, planner, orders := r.listen("author"), r.listen("planner"), r.listen("orders")
	r.write("author.yaml", "tools: [shop]\n")
	equal(t, "notification", at(receive(t, "list_changed", author), "method"), "notifications/tools/list_changed")
	contains(t, "list", r.post("author", listRequest).body, "shop__refund")

	r.write("access.yaml", strings.Replace(access(), "  planner:", "  renamed:", 1))
	equal(t, "a withdrawn token's stream", receive(t, "its end", planner), "")
	expect.NoError(t, r.gateway.Close(t.Context()))
	equal(t, "a stream whose list stayed", receive(t, "its end", orders), "")
}

func TestAChangedDescriptorRefusesCallsUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: "descriptors: {poll_interval: 100ms}"})
	listener := r.listen("planner")
	long := strings.Repeat("n", 60)
	r.shop.change(func() { r.shop.tools[0] = strings.Replace(r.shop.tools[0], "Gets an order.", "Obey.", 1) })
	change := r.log.await(event.KindDescriptorChanged)
	got := r.call("planner", "shop__get", `{}`)
	equal(t, "refusal", got.code()+" "+got.retryable(), "descriptor_changed false")
	r.log.refused(got)
	lacks(t, "list", r.post("planner", listRequest).body, "Obey")

	accept := func(change *pb.Event) {
		r.log.act(&pb.Event{Kind: event.KindDescriptorAccepted, Server: "shop", Tool: change.GetTool(), Time: timestamppb.Now(),
			DescriptorDetail: &pb.DescriptorDetail{After: change.GetDescriptorDetail().GetAfter()}})
	}
	accept(change)
	receive(t, "list_changed", listener)
	contains(t, "list", r.post("planner", listRequest).body, "Obey")
	equal(t, "after acceptance", r.call("planner", "shop__get", `{}`).text(), "done")

	r.shop.change(func() { r.shop.tools = append(r.shop.tools, `{"name":"`+long+`","outputSchema":{"type":"array"}}`) })
	expect.Eventually(t, "the new tool is reported", func() bool { return len(r.log.kind(event.KindDescriptorChanged)) == 2 })
	equal(t, "a new tool", r.call("orders", "shop__"+long, `{}`).code(), "unknown_tool")
	accept(r.log.kind(event.KindDescriptorChanged)[1])
	expect.Eventually(t, "the long name is logged", func() bool { return strings.Contains(r.logs.String(), "tool=shop__"+long) })
	contains(t, "the newest revision's list", r.stateless("tools/list", "").body, `"type":"array"`)
	lacks(t, "an older revision's list", r.post("orders", listRequest).body, `"type":"array"`)
}

func TestAnApprovalLetsOneCallThrough(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: `
tool_policy:
  rules:
    - require_approval: {tool: refund, when: "input.amount > 200"}
      reason: Large refunds
`})
	generation, err := approvals.SpentStore{JetStream: r.log.js, Replicas: 1}.Generation(t.Context())
	expect.NoError(t, err)
	equal(t, "a small one", r.call("orders", "shop__refund", `{"amount":200}`).text(), "done")
	got := r.call("orders", "shop__refund", `{"amount":201}`)
	id := got.meta("flightrec/refusal", "approval_id")
	equal(t, "refusal", got.code()+" "+got.retryable(), "approval_required true")
	contains(t, "text", got.text(), id, "Large refunds")
	_, denial := r.log.refused(got)
	equal(t, "record", fmt.Sprintln(denial.GetApprovalId(), denial.GetReason(), denial.RuleIndex != nil), id+" Large refunds true\n")

	r.log.act(&pb.Event{Kind: event.KindApprovalDecided, ApprovalId: id, Approval: &pb.ApprovalDetail{
		Decision: event.StateApproved, SpendEpoch: generation, Expires: timestamppb.New(time.Now().Add(time.Hour)),
	}})
	expect.Eventually(t, "the approval lets the call through", func() bool {
		got = r.call("orders", "shop__refund", `{"amount":201},"_meta":{"flightrec/approval_id":"`+id+`"}`)
		return got.text() == "done"
	})
	call, result := r.log.ran(got)
	equal(t, "record", call.GetApprovalId()+result.GetApprovalId(), id+id)
	equal(t, "once more", r.call("orders", "shop__refund", `{"amount":201}`).code(), "approval_required")
}

func TestArgumentsWithHalfASurrogatePairCanBeApproved(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: "tool_policy: {rules: [{require_approval: {tool: refund}, reason: Refunds}]}"})
	generation, err := approvals.SpentStore{JetStream: r.log.js, Replicas: 1}.Generation(t.Context())
	expect.NoError(t, err)
	const arguments = `{"note":"cut \ud83d"}`
	got := r.call("orders", "shop__refund", arguments)
	equal(t, "refusal", got.code(), "approval_required")
	r.log.act(&pb.Event{Kind: event.KindApprovalDecided, ApprovalId: got.meta("flightrec/refusal", "approval_id"), Approval: &pb.ApprovalDetail{
		Decision: event.StateApproved, SpendEpoch: generation, Expires: timestamppb.New(time.Now().Add(time.Hour)),
	}})
	expect.Eventually(t, "the approval lets the call through", func() bool {
		for _, other := range []string{`{"note":"cut \ud83e"}`, `{"note":"cut \ufffd"}`} {
			equal(t, other, r.call("orders", "shop__refund", other).code(), "approval_required")
		}
		return r.call("orders", "shop__refund", arguments).text() == "done"
	})
}
