package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/rawjson"
)

const proposalRules = `
tool_policy:
  rules:
    - deny: {server: shop, tool: refund, when: "input.amount > 1000"}
      reason: Too much
    - require_approval: {server: shop, tool: refund, when: "input.amount > 200"}
      reason: Ask first
    - deny: {tool: "run_*", input_regex: "rm -rf"}
      reason: No removals
`

// startWithModel adds the provider "echo", which answers each request with its body.
func startWithModel(t *testing.T, s setup) *rig {
	t.Helper()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		if len(body) == 0 {
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(provider.Close)
	s.config += fmt.Sprintf("\nmodel_providers:\n  echo: {api: openai, url: %q, api_key: provider-key}\n%s", provider.URL, proposalRules)
	return start(t, s)
}

const responsesPath = "/model/echo/v1/responses"

// proposed is the gateway's answer to a model's one proposal.
type proposed struct{ reply }

func (r *rig) propose(agent, name, arguments string, headers ...string) proposed {
	r.t.Helper()
	namespace, tool, grouped := strings.Cut(name, "/")
	if !grouped {
		namespace, tool = "", name
	}
	return proposed{r.request(http.MethodPost, responsesPath, agent, fmt.Sprintf(
		`{"output":[{"type":"function_call","call_id":"c","namespace":%q,"name":%q,"arguments":%s}]}`,
		namespace, tool, rawjson.AppendQuote(nil, arguments)), headers...)}
}

func (p proposed) refusal(path ...string) string {
	return at(strings.Trim(p.at("flightrec/refusals"), "[]"), path...)
}

func (p proposed) told() string { return p.refusal("flightrec/refusal", "code") }

func (l *log) refusedProposal(p proposed) (proposal, denial *pb.Event) {
	l.t.Helper()
	found := l.call(p.refusal("flightrec/call_id"), event.KindToolProposed, event.KindToolDenied)
	return found[0], found[1]
}

func TestProposalsPassTheStepsOfARealCall(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{config: "limits: {max_argument_chars: 100}"})
	for _, c := range []struct{ agent, chain, name, arguments, told, recorded, resolved string }{
		{"orders", "", "shop__export", `{}`, "unknown_tool", "explicit_deny", "shop/export []"},
		{"planner", "", "mcp__shop__refund", `{}`, "unknown_tool", "not_granted", "shop/refund []"},
		{"author", "", "mcp__shop__/refund", `{}`, "unknown_tool", "not_in_allowlist", "shop/refund []"},
		{"orders", "planner", "shop__refund", `{}`, "not_granted", "not_granted", "shop/refund []"},
		{"orders", "", "shop__nothing", `{}`, "unknown_tool", "unknown_tool", "shop/nothing []"},
		{"orders", "", "shop__refund", `{"amount":5000}`, "policy_denied", "policy_denied", "shop/refund []"},
		{"orders", "", "mcp_shop_export", `{}`, "unknown_tool", "explicit_deny", "shop/export []"},
		{"orders", "", "fr_Shop.refund", `{"amount":5000}`, "policy_denied", "policy_denied", "shop/refund []"},
		{"orders", "", "fr_refund", `{"amount":5000}`, "policy_denied", "policy_denied", "/refund [shop]"},
		{"planner", "", "refund", `{"amount":5000}`, "policy_denied", "policy_denied", "/refund [shop]"},
		{"orders", "", "local/run_shell", `{"c":"rm -rf x"}`, "policy_denied", "policy_denied", "/run_shell []"},
		{"orders", "", "notes", `{"a":"` + strings.Repeat("x", 200) + `"}`, "arguments_too_large", "arguments_too_large", "/notes []"},
		{"orders", "", "notes", `{"a":"` + strings.Repeat("x", 900) + `"}`, "arguments_too_large", "arguments_too_large", "/notes []"},
		{"orders", "", "shop__get", `{"id":`, "invalid_request", "invalid_request", "shop/get []"},
	} {
		got := r.propose(c.agent, c.name, c.arguments, "Agent-Chain", c.chain, "Run-Id", "run-1")
		equal(t, c.name+": told", got.told(), c.told)
		lacks(t, c.name, got.body, "function_call")
		proposal, denial := r.log.refusedProposal(got)
		equal(t, c.name+": recorded", denial.GetCode(), c.recorded)
		equal(t, c.name+": resolved", fmt.Sprintf("%s/%s %v", proposal.GetServer(), proposal.GetTool(), proposal.GetOfferedBy()), c.resolved)
		equal(t, c.name+": marked", proposal.GetProposal() && denial.GetProposal() && denial.GetRunId() == "run-1", true)
		if start := at(proposal.GetPayload(), "flightrec/cut", "start"); proposal.GetPayload() != c.arguments && start != c.arguments {
			t.Errorf("%s: the payload is %s", c.name, proposal.GetPayload())
		}
	}
	equal(t, "real calls", len(r.log.kind(event.KindToolCall))+len(r.shop.received()), 0)
}

func TestAProposalsArgumentsAreOmittedUnderAnySpelling(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{server: "payloads: omit"})
	for _, name := range []string{"get", "fr_get", "fr_shop_get"} {
		contains(t, name, r.propose("orders", name, `{"id":"private"}`).body, "private")
	}
	recorded := r.log.kind(event.KindToolProposed)
	equal(t, "proposals", len(recorded), 3)
	for _, e := range recorded {
		equal(t, e.GetTool(), e.GetPayload(), "")
	}
}

func TestAReleasedProposalIsAlreadyRecorded(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{})
	contains(t, "the answer", r.propose("orders", "shop__get", `{"id":9007199254740993}`).body, `9007199254740993`)
	recorded := r.log.kind(event.KindToolProposed)
	if len(recorded) != 1 || recorded[0].GetPayload() != `{"id":9007199254740993}` || recorded[0].GetGrantedBy() == "" {
		t.Errorf("the log has %v", recorded)
	}
	contains(t, "metrics", r.metrics(), `proposals_total{code="",`)
}

func TestAProposalThatCannotBeRecordedIsRefused(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{config: "limits: {audit_timeout: 1s}"})
	r.valve.shut.Lock()
	got := r.propose("orders", "shop__get", `{"id":"ord-7"}`)
	r.valve.shut.Unlock()
	equal(t, "code", got.told(), event.CodeAuditUnavailable)
	lacks(t, "the answer", got.body, "ord-7")
}

func TestAHiddenToolLooksLikeAMissingOneToAModel(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{})
	text := func(name string) string {
		item := strings.Trim(r.propose("orders", name, `{}`).at("output"), "[]")
		return strings.ReplaceAll(at(item, "content"), name, "NAME")
	}
	contains(t, "text", text("shop__export"), "Unknown tool: NAME")
	equal(t, "text", text("shop__export"), text("shop__nothing"))
}

func TestAProposalByBareNameSharesItsApprovalWithTheRealCall(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{})
	const arguments = `{"amount":500}`
	generation, err := approvals.SpentStore{JetStream: r.log.js, Replicas: 1}.Generation(t.Context())
	expect.NoError(t, err)
	equal(t, "at first", r.propose("orders", "refund", arguments).told(), event.CodeApprovalRequired)
	request := r.log.await(event.KindApprovalRequested)
	r.log.act(&pb.Event{
		Kind: event.KindApprovalDecided, Time: request.GetTime(), ApprovalId: request.GetApprovalId(), User: "approver",
		Approval: &pb.ApprovalDetail{Decision: event.StateApproved, SpendEpoch: generation, Expires: request.GetApproval().GetExpires()},
	})
	expect.Eventually(t, "the proposal is released", func() bool { return r.propose("orders", "refund", arguments).told() == "" })
	equal(t, "the call", r.call("orders", "shop__refund", arguments).code(), "")
}

func TestOmittedPayloadsStayOutOfProposalsToo(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{server: "payloads: omit"})
	r.propose("orders", "get", `{"id":"ord-7"}`)
	equal(t, "payload", r.log.await(event.KindToolProposed).GetPayload(), "")
}

func TestRequestsToModelsPassStepOne(t *testing.T) {
	t.Parallel()
	r := startWithModel(t, setup{config: "limits: {agent_concurrent_calls: 1, agent_concurrent_model_requests: 1}"})
	for _, c := range []struct {
		agent, path string
		headers     []string
		status      int
		code        string
	}{
		{"", responsesPath, nil, 401, "unauthenticated"},
		{"auditor", responsesPath, nil, 401, "unauthenticated"},
		{"", "/model/other/v1/responses", nil, 401, "unauthenticated"},
		{"", responsesPath, []string{"X-Api-Key", "planner-token"}, 200, ""},
		{"author", "/model/other/v1/responses", nil, 404, "unknown_provider"},
		{"author", responsesPath, []string{"Origin", "https://elsewhere.example"}, 403, "invalid_request"},
		{"author", responsesPath, []string{"Agent-Chain", strings.Repeat("a,", 17)}, 400, "invalid_request"},
	} {
		got := r.request(http.MethodPost, c.path, c.agent, "{}", c.headers...)
		equal(t, fmt.Sprint(c), fmt.Sprint(got.status, got.at("error", "code")), fmt.Sprint(c.status, c.code))
	}
	r.log.await(event.KindAuthFailed)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+responsesPath, http.NoBody)
	expect.NoError(t, err)
	request.Header.Set("Authorization", "Bearer orders-token")
	stream, err := r.upstream.Client().Do(request)
	expect.NoError(t, err)
	defer stream.Body.Close()
	second := r.request(http.MethodPost, responsesPath, "orders", "{}")
	equal(t, "a second request", second.status, http.StatusTooManyRequests)
	equal(t, "its refusal", second.at("error", "data", "flightrec/refusal", "retryable"), "true")
	equal(t, "a tool call beside the stream", r.call("orders", "shop__get", "{}").code(), "")
}
