package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/flightrec/flightrec/internal/expect"
)

func TestAReplicaThatHasJustStartedKnowsItsTools(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	for i := range 4 {
		// Each adds a server, whose tools are pinned only after the start.
		added := fmt.Sprint("added", i)
		r.write("config.yaml", fmt.Sprintf("access_file: access.yaml\nmcp_servers: {shop: {url: %q}, %s: {url: %[1]q}}", r.upstream.URL, added))
		r.replica = r.startReplica()
		if i%2 == 0 {
			contains(t, "the first list", r.post("newcomer", listRequest).body, "shop__get", added+"__get")
		}
		equal(t, "the first call", r.call("newcomer", added+"__get", `{}`).text(), "done")
	}
}

func TestAServerThatHasNeverAnsweredIsNotSaidToLackATool(t *testing.T) {
	t.Parallel()
	r := start(t, setup{upstream: http.NotFoundHandler()})
	got := r.call("planner", "shop__get", `{}`)
	equal(t, "told", got.code()+" "+got.retryable(), "upstream_unavailable true")
	equal(t, "told without a grant", r.call("planner", "shop__refund", `{}`).code(), "unknown_tool")
}

func TestACallThatWaitsForPinsIsDecidedByThePolicyThenInForce(t *testing.T) {
	t.Parallel()
	r, answer := start(t, setup{}), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		<-answer
		r.shop.ServeHTTP(w, request)
	}))
	t.Cleanup(slow.Close)
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	r.write("config.yaml", fmt.Sprintf("access_file: access.yaml\nmcp_servers: {shop: {url: %q}, slow: {url: %q}}", r.upstream.URL, slow.URL))
	r.replica = r.startReplica()
	held := r.later(t.Context(), "newcomer", callOf("slow__get", `{}`))
	r.awaitInFlight(1)

	r.write("access.yaml", strings.Replace(access(), "mode: observe, ", "", 1))
	expect.Eventually(t, "the edit is in force", func() bool { return r.call("newcomer", "shop__get", `{}`).code() != "" })
	release()
	equal(t, "the held call", (<-held).code(), "unknown_tool")
}
