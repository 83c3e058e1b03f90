package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flightrec/flightrec/gateway"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/rawjson"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/internal/testenv"
)

// patience bounds every wait. Nothing waits that long unless it is broken.
const patience = 60 * time.Second

// access gives each agent and user the token "NAME-token".
func access() string {
	token := func(name string) string { return fmt.Sprintf("token_sha256: [%q]", config.HashToken(name+"-token")) }
	return `
roles:
  shopper:
    permissions:
      - {effect: allow, resource: "tool:shop/*", actions: [invoke]}
      - {effect: deny, resource: "tool:shop/export", actions: ["*"]}
  reader:
    permissions:
      - {effect: allow, resource: "tool:shop/get", actions: [invoke]}
agents:
  orders: {roles: [shopper], ` + token("orders") + `}
  planner: {roles: [reader], ` + token("planner") + `}
  author: {roles: [shopper], agent_file: author.yaml, ` + token("author") + `}
  newcomer: {roles: [], mode: observe, ` + token("newcomer") + `}
users:
  auditor: {scopes: [read], ` + token("auditor") + `}
  approver: {scopes: [approve], ` + token("approver") + `}
`
}

// setup varies a rig.
type setup struct {
	// config is added to config.yaml, and server to the settings of the server "shop".
	config, server string
	// upstream replaces the scripted server.
	upstream http.Handler
	// queueBytes bounds the events that wait for NATS.
	queueBytes int
}

// rig is a gateway with a server, real NATS and the recorder's part in pins.
type rig struct {
	t          testing.TB
	dir        string
	shop       *shop
	upstream   *httptest.Server
	valve      *valve
	log        *log
	logs       syncBuffer
	queueBytes int

	*replica
}

type replica struct {
	gateway  *gateway.Gateway
	url      string
	registry *prometheus.Registry
}

func start(tb testing.TB, s setup) *rig {
	tb.Helper()
	nats := testenv.NATS(tb)
	r := &rig{t: tb, dir: tb.TempDir(), shop: newShop(), valve: newValve(tb, nats), log: followLog(tb, nats), queueBytes: s.queueBytes}
	if s.upstream == nil {
		s.upstream = r.shop
	}
	r.upstream = httptest.NewServer(s.upstream)
	tb.Cleanup(r.upstream.Close)
	r.write("access.yaml", access())
	r.write("author.yaml", "tools:\n  - shop: [get]\n")
	r.write("config.yaml", fmt.Sprintf("access_file: access.yaml\nmcp_servers:\n  shop: {url: %q, %s}\n%s", r.upstream.URL, s.server, s.config))
	r.replica = r.addReplica()
	return r
}

func (r *rig) addReplica() *replica {
	r.t.Helper()
	added := r.startReplica()
	expect.Eventually(r.t, "the gateway is ready", func() bool { return added.gateway.Ready(r.t.Context()) == nil })
	return added
}

func (r *rig) startReplica() *replica {
	r.t.Helper()
	ctx := r.t.Context()
	c, err := config.Load(filepath.Join(r.dir, "config.yaml"), config.ForGateway)
	expect.NoError(r.t, err)
	watcher, err := config.Watch(ctx, c, nil)
	expect.NoError(r.t, err)
	stream, err := stream.Dial(ctx, stream.Options{URL: r.valve.url, MaxBytes: streamBytes})
	expect.NoError(r.t, err)
	r.t.Cleanup(stream.Close)
	registry := prometheus.NewRegistry()
	g, err := gateway.New(ctx, gateway.Options{
		Config: c, Access: watcher, Stream: stream, Registry: registry, Version: "test", QueueBytes: r.queueBytes,
		Logger: slog.New(slog.NewTextHandler(&r.logs, nil)),
	})
	expect.NoError(r.t, err)
	server := httptest.NewServer(g.Handler())
	r.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		if err := g.Close(ctx); err != nil {
			r.t.Error(err)
		}
		server.Close()
	})
	return &replica{gateway: g, url: server.URL, registry: registry}
}

// write replaces a file in one step, as an editor does.
func (r *rig) write(name, text string) {
	r.t.Helper()
	expect.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "next"), []byte(text), 0o600))
	expect.NoError(r.t, os.Rename(filepath.Join(r.dir, "next"), filepath.Join(r.dir, name)))
}

func (r *rig) metrics() string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/", http.NoBody))
	return w.Body.String()
}

// reply is an HTTP response, read whole.
type reply struct {
	status int
	header http.Header
	body   string
}

// at returns the JSON at a path in the body, and a string without its quotes.
func (r reply) at(path ...string) string { return at(r.body, path...) }

func at(text string, path ...string) string {
	value := rawjson.Member(jsontext.Value(text), path...)
	if unquoted, ok := rawjson.Unquote(value); ok {
		return unquoted
	}
	return string(value)
}

// meta returns a member of the gateway's metadata, in either shape.
func (r reply) meta(path ...string) string {
	return at(r.at("result", "_meta")+r.at("error", "data"), path...)
}

func (r reply) callID() string    { return r.meta("flightrec/call_id") }
func (r reply) code() string      { return r.meta("flightrec/refusal", "code") }
func (r reply) retryable() string { return r.meta("flightrec/refusal", "retryable") }
func (r reply) text() string      { return at(strings.Trim(r.at("result", "content"), "[]"), "text") }

// do sends a request as an agent. Headers are names and values in turn.
func (r *rig) do(ctx context.Context, method, url, agent, body string, headers ...string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Accept", "application/json, text/event-stream")
	if agent != "" {
		request.Header.Set("Authorization", "Bearer "+agent+"-token")
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := r.upstream.Client().Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{status: response.StatusCode, header: response.Header, body: string(text)}, err
}

func (r *rig) request(method, path, agent, body string, headers ...string) reply {
	r.t.Helper()
	got, err := r.do(r.t.Context(), method, r.url+path, agent, body, headers...)
	if err != nil {
		r.t.Error(err)
	}
	return got
}

func (r *rig) post(agent, body string, headers ...string) reply {
	r.t.Helper()
	return r.request(http.MethodPost, "/mcp", agent, body, headers...)
}

func (r *rig) call(agent, tool, arguments string, headers ...string) reply {
	r.t.Helper()
	return r.post(agent, callOf(tool, arguments), headers...)
}

// later makes a call in the background.
func (r *rig) later(ctx context.Context, agent, body string, headers ...string) <-chan reply {
	done := make(chan reply, 1)
	go func() {
		got, _ := r.do(ctx, http.MethodPost, r.url+"/mcp", agent, body, headers...)
		done <- got
	}()
	return done
}

func callOf(tool, arguments string) string {
	return fmt.Sprintf(`{"method":"tools/call","params":{"name":%s,"arguments":%s},"jsonrpc":"2.0","id":1}`, rawjson.AppendQuote(nil, tool), arguments)
}

const listRequest = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %.600v, want %.600v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(tb testing.TB, what, got string, wants ...string) {
	tb.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			tb.Errorf("%s: no %q in %.2000s", what, want, got)
		}
	}
}

func lacks(tb testing.TB, what, got string, unwanted ...string) {
	tb.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			tb.Errorf("%s: %q is in %.2000s", what, text, got)
		}
	}
}

func receive[T any](tb testing.TB, what string, from <-chan T) T {
	tb.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		tb.Fatalf("gave up waiting for %s", what)
		return *new(T)
	}
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
