package e2e

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/test/harness"
)

func TestNothingIsOpenWithoutATokenAndItsScope(t *testing.T) {
	t.Parallel()
	site, upstream := shop(t)
	site.Write("access.yaml", harness.DefaultAccess+"  clerk: {scopes: [certify], token_sha256: [SHA(clerk)]}\n")
	up := site.Up()
	call := mustCall(t, up, harness.Call{Agent: "orders", Tool: "orderdb__get", RunID: "run", Arguments: `{"customer":"c-4411"}`}, "")
	up.Settle(call)

	t.Run("over HTTP", func(t *testing.T) {
		for _, url := range []string{
			up.GatewayURL + "/metrics", up.GatewayURL + "/tool-policy", up.RecorderURL + "/metrics", up.RecorderURL + "/v1/status",
			up.RecorderURL + "/v1/events", up.RecorderURL + "/v1/events:count", up.RecorderURL + "/v1/calls/" + call,
			up.RecorderURL + "/v1/runs/run/agent_trace",
		} {
			for as, want := range map[string]int{"": 401, "stranger": 401, "orders": 401, "clerk": 403, "reviewer": 200} {
				if got := up.Do(http.MethodGet, url, as, "", nil); got.Status != want {
					t.Errorf("%s as %q gave %d, want %d: %.200s", url, as, got.Status, want, got.Body)
				}
			}
		}
		for _, url := range []string{up.GatewayURL + "/healthz", up.RecorderURL + "/healthz"} {
			if got := up.Do(http.MethodGet, url, "", "", nil); got.Status != http.StatusOK {
				t.Errorf("%s gave %d", url, got.Status)
			}
		}
	})

	t.Run("in any gRPC method", func(t *testing.T) { wantEveryMethodClosed(t, up) })

	t.Run("at the MCP endpoint", func(t *testing.T) {
		for _, as := range []string{"", "stranger", "admin"} {
			if got := up.Call(harness.Call{Agent: as, Tool: "orderdb__get"}); got.Status != http.StatusUnauthorized {
				t.Errorf("a call as %q gave %d", as, got.Status)
			}
		}
		if calls := upstream.Calls("get"); len(calls) != 1 {
			t.Errorf("the server saw %q", calls)
		}
	})

	t.Run("payloads need their own scope", func(t *testing.T) {
		for _, args := range [][]string{{"search", "--json", "--call-id", call}, {"trace", "--call-id", call}} {
			if out := mustCLI(t, up, "viewer", args...); strings.Contains(out, "c-4411") {
				t.Errorf("%q showed a payload", args)
			}
			wantText(t, mustCLI(t, up, "reviewer", args...), "c-4411")
		}
	})

	t.Run("and the CLI says what is missing", func(t *testing.T) {
		for want, out := range map[string]harness.Output{
			"FLIGHTREC_TOKEN is not set": harness.Run(t, []string{"FLIGHTREC_URL=" + up.RecorderURL}, "search"),
			"not an agent's":             up.CLI("orders", "search"),
			"payloads":                   up.CLI("viewer", "trace", "run"),
			"is not a recorder":          up.CLI("viewer", "status", "--url", up.GatewayURL),
		} {
			if out.Status != 1 || out.Stdout != "" || !strings.Contains(out.Stderr, want) {
				t.Errorf("wanted status 1 and %q, got %+v", want, out)
			}
		}
		if out := up.CLI("viewer", "search", "--kind", "tool_denyed"); out.Status != 2 || !strings.Contains(out.Stderr, "tool_denyed") {
			t.Errorf("an unknown kind gave %+v", out)
		}
	})
}

func wantEveryMethodClosed(t *testing.T, up *harness.Process) {
	t.Helper()
	conn, err := grpc.NewClient(strings.TrimPrefix(up.RecorderURL, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	expect.NoError(t, err)
	defer conn.Close()
	service := pb.File_flightrec_v1_service_proto.Services().Get(0)
	asAgent := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+harness.Token("orders"))
	for i := range service.Methods().Len() {
		method := "/" + string(service.FullName()) + "/" + string(service.Methods().Get(i).Name())
		for who, err := range map[string]error{
			"nobody":   conn.Invoke(t.Context(), method, new(emptypb.Empty), new(emptypb.Empty)),
			"an agent": conn.Invoke(asAgent, method, new(emptypb.Empty), new(emptypb.Empty)),
		} {
			if status.Code(err) != codes.Unauthenticated {
				t.Errorf("%s as %s gave %v", method, who, err)
			}
		}
	}
}
