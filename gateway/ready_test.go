package gateway_test

import (
	"fmt"
	"net/http"
	"testing"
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
