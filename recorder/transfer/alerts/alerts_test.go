package alerts_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/embedded"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/policy"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
	"github.com/flightrec/flightrec/recorder/transfer/follow"
)

type message struct {
	Type, Text string
	Data       struct {
		Agent, Cause, Code, Link string
		NextStep                 string `json:"next_step"`
		Count                    int
		Changes                  []struct{ Summary, Diff string }
	}
	raw, id string
}

// pager receives messages, by the name of their alert.
type pager struct {
	t   *testing.T
	url string

	// While down is set, it refuses messages and counts them.
	down    atomic.Bool
	refused atomic.Int32

	mu  sync.Mutex
	got map[string][]message
}

func newPager(t *testing.T) *pager {
	t.Parallel()
	p := &pager{t: t, got: map[string][]message{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m := message{raw: string(body), id: r.Header.Get("Webhook-Id")}
		if r.URL.Path == "/down" || p.down.Load() || json.Unmarshal(body, &m) != nil {
			p.refused.Add(1)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		// A delivery that a stop interrupted is repeated, under the same id.
		if name := r.URL.Path[1:]; !slices.ContainsFunc(p.got[name], func(old message) bool { return old.id == m.id && m.Type == "agent_failing" }) {
			p.got[name] = append(p.got[name], m)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *pager) setup(alerts map[string]config.Alert) rt.Setup {
	for name, alert := range alerts {
		alert.URL = p.url + "/" + name
		alerts[name] = alert
	}
	return rt.Setup{Configure: func(c *config.Config) { c.Alerts, c.Recorder.PublicURL = alerts, "https://console.example" }}
}

// await waits until an alert has had n messages that hold a text, and fails if it has had more.
func (p *pager) await(name, text string, n int) (found []message) {
	p.t.Helper()
	expect.Eventually(p.t, fmt.Sprint(n, " of ", text, " at ", name), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		found = slices.DeleteFunc(slices.Clone(p.got[name]), func(m message) bool { return !strings.Contains(m.raw, text) })
		return len(found) >= n
	})
	if len(found) != n {
		p.t.Fatalf("%s got %d of %s, not %d: %v", name, len(found), text, n, found)
	}
	return found
}

func access(orders, billing string) policy.Document {
	d := rt.Access(map[string]policy.Role{"orders": rt.Role(orders), "billing": rt.Role(billing), "guarded": rt.Role("!*")})
	d.Agents["billing"] = policy.Agent{Roles: []string{"billing"}, Owner: "finance"}
	return d
}

func script(r *rt.Recorder) *rt.Script {
	s := r.Script(10 * time.Minute)
	s.Pin("db", "get")
	s.Load(access("db/get", "db/get"))
	s.Call(rt.Call{Chain: "orders", Tool: "db__get"})
	s.Call(rt.Call{Chain: "billing", Tool: "db__get"})
	return s
}

func TestAFailureIsToldOnceWithItsEditAndSoIsTheRecovery(t *testing.T) {
	p := newPager(t)
	s := script(rt.Start(t, p.setup(map[string]config.Alert{"all": {}, "down": {}, "finance": {Filter: config.Filter{"owner": {"finance"}}}})))
	s.Call(rt.Call{Chain: "guarded", Tool: "db__get"})
	s.Load(access("db/gte", "db/get"))
	s.Flush()
	m := p.await("all", "agent_failing", 1)[0].Data
	if m.Agent != "orders" || m.Cause != "not_granted" || m.Link != "https://console.example/agents/orders" ||
		!strings.Contains(m.Changes[0].Diff, "tool:db/gte") || !strings.Contains(m.NextStep, "undo the edit") {
		t.Errorf("got %+v", m)
	}

	// Neither the refusals that follow nor another recorder make it news again.
	s.Call(rt.Call{Chain: "orders", Tool: "db__get"})
	s.Load(access("db/gte", "db/gte"))
	s.Flush()
	p.await("all", `"agent":"billing"`, 1)
	p.await("finance", "agent_", 1)
	s.Stop()
	s.Recorder = rt.Start(t, s.Setup)
	s.Load(access("db/get", "db/gte"))
	s.Flush()
	if recovered := p.await("all", "agent_recovered", 1)[0].Data; recovered.Agent != "orders" {
		t.Errorf("got %+v", recovered)
	}
	p.await("all", "agent_failing", 2)
	p.await("finance", "", 1)
}

func TestAFloodOfInventedNamesIsOneMessageAndStaysTextInSlack(t *testing.T) {
	p := newPager(t)
	s := script(rt.Start(t, p.setup(map[string]config.Alert{"slack": {Format: config.FormatSlack}})))
	flood := func(round int) {
		for i := range 600 {
			s.Now = time.Now().Add(-2 * time.Second)
			s.Call(rt.Call{Chain: "orders", Tool: fmt.Sprintf("db__<!channel> <https://evil.example|*click*> &\n%d-%d", round, i)})
		}
		s.Flush()
	}
	flood(1)
	p.await("slack", "orders is failing", 1)
	flood(2)
	s.Load(access("db/get", "db/gte"))
	s.Flush()
	p.await("slack", "billing is failing", 1)
	m := p.await("slack", "orders is failing", 1)[0]
	if strings.Contains(m.raw, "<!channel") || strings.Contains(m.raw, "<https://evil") || !strings.Contains(m.Text, "&lt;!channel&gt;") ||
		!strings.Contains(m.raw, `"mrkdwn":false`) || !strings.Contains(m.raw, "<https://console.example/agents/orders|") {
		t.Errorf("got %s", m.raw)
	}
}

func TestAThresholdIsToldOnceForEachTimeThatItIsPassed(t *testing.T) {
	p := newPager(t)
	refused := config.Filter{"outcome": {"refused"}}
	r := rt.Start(t, p.setup(map[string]config.Alert{
		"three": {Filter: refused, Over: 3, Within: time.Hour}, "calls": {Filter: config.Filter{"tool": {"get"}}, Over: 5, Within: time.Hour},
		"never": {Filter: refused, Over: 4, Within: time.Hour},
	}))
	s := script(r)
	for range 4 {
		s.Call(rt.Call{Chain: "guarded", Tool: "db__get"})
	}
	s.Flush()
	m := p.await("three", "threshold", 1)[0].Data
	if status, page := r.Get(rt.Reader, strings.TrimPrefix(m.Link, "https://console.example")); m.Count != 4 || status != http.StatusOK || !strings.Contains(page, "4 calls") {
		t.Errorf("got %+v, whose link gives %d", m, status)
	}
	if calls := p.await("calls", "threshold", 1)[0].Data.Count; calls != 6 {
		t.Errorf("six calls counted as %d", calls)
	}
	p.await("never", "", 0)
	s.Call(rt.Call{Chain: "guarded", Tool: "db__get"})
	s.Flush()
	p.await("never", "threshold", 1)
	p.await("three", "", 1)
}

func TestBurstsThatWereStoredLateAreEachTold(t *testing.T) {
	p := newPager(t)
	r := rt.Start(t, p.setup(map[string]config.Alert{"tokens": {Filter: config.Filter{"kind": {event.KindAuthFailed}}, Over: 2, Within: time.Minute}}))
	r.Record(event.Record{Event: &pb.Event{Kind: event.KindPolicyRejected}})
	kv := expect.Value(follow.Stores{Stream: r.Stream}.OpenBucket(t.Context()))(t)
	expect.Eventually(t, "the alert has its cursor", func() bool {
		keys, _ := kv.Keys(t.Context())
		return len(keys) > 0
	})
	s := r.Script(time.Hour)
	for _, burst := range []int{3, 2, 5} {
		for range burst {
			s.Add(&pb.Event{Kind: event.KindAuthFailed}, "")
		}
		s.Wait(10 * time.Minute)
	}
	s.Flush()
	if got := p.await("tokens", "threshold", 2); got[0].Data.Count != 3 || got[1].Data.Count != 5 {
		t.Errorf("got %v", got)
	}
}

func TestAProblemIsToldOnceAcrossRestartsAndAlsoWithoutNATS(t *testing.T) {
	p := newPager(t)
	nats := expect.Value(embedded.StartNATS(t.Context(), embedded.NATSOptions{DataDir: t.TempDir(), Loopback: true}))(t)
	setup := p.setup(map[string]config.Alert{"all": {}})
	setup.NATSURL = nats.URL()
	p.down.Store(true)
	unheard := rt.Start(t, setup)
	// A test's NATS has no monitoring port, so one problem stands throughout.
	expect.Eventually(t, "a refused message", func() bool { return p.refused.Load() > 0 })
	unheard.Stop()
	p.down.Store(false)
	first := rt.Start(t, unheard.Setup)
	if m := p.await("all", "not_durable", 1)[0]; m.Type != "problem" || m.Data.Link != "https://console.example/health" || m.Data.NextStep == "" {
		t.Errorf("got %s", m.raw)
	}
	// Problems are told in turn, so the next shows that the first has been marked as told.
	expect.NoError(t, first.Gateway.Close(t.Context()))
	p.await("all", "no_gateway", 1)
	first.Stop()
	second := rt.Start(t, first.Setup)
	second.Record(event.Record{Event: &pb.Event{Kind: "of_a_later_version"}})
	p.await("all", "unknown_events", 1)
	p.await("all", "not_durable", 1)
	expect.NoError(t, nats.Close())
	p.await("all", "nats_unreachable", 1)
}

func TestABreakAtAnotherLinkIsNewsAndAFilteredRecoveryIsQualified(t *testing.T) {
	p := newPager(t)
	s := script(rt.Start(t, p.setup(map[string]config.Alert{"all": {}, "link": {Filter: config.Filter{"link_agent": {"billing"}}}})))
	s.Load(rt.Access(map[string]policy.Role{"orders": rt.Role("db/get"), "billing": rt.Role("db/get"), "intern": rt.Role()}))
	s.Call(rt.Call{Chain: "billing,orders", Tool: "db__get"})
	for range 3 {
		s.Call(rt.Call{Chain: "intern,orders", Tool: "db__get"})
	}
	s.Flush()
	p.await("all", "for intern are refused, and none has worked", 1)

	s.Load(rt.Access(map[string]policy.Role{"orders": rt.Role("db/get"), "billing": rt.Role(), "intern": rt.Role()}))
	s.Call(rt.Call{Chain: "billing,orders", Tool: "db__get"})
	s.Flush()
	for _, name := range []string{"all", "link"} {
		p.await(name, "orders is failing: its calls of db__get for billing are refused", 1)
	}

	s.Load(rt.Access(map[string]policy.Role{"orders": rt.Role("db/get"), "billing": rt.Role("db/get"), "intern": rt.Role()}))
	s.Flush()
	p.await("link", "orders is no longer failing as reported, but still fails", 1)
}

func TestAnotherCallsSuccessIsNoRecovery(t *testing.T) {
	p := newPager(t)
	s := script(rt.Start(t, p.setup(map[string]config.Alert{"all": {}})))
	delegated := rt.Call{Chain: "billing,orders", Tool: "db__get"}
	s.Call(delegated)
	s.Load(access("db/get", "!db/*"))
	s.Call(delegated)
	s.Flush()
	p.await("all", "orders is failing", 1)

	// Another agent's alert shows that the success has been looked at.
	s.Call(rt.Call{Chain: "orders", Tool: "db__get"})
	s.Call(rt.Call{Chain: "billing", Tool: "db__get"})
	s.Flush()
	p.await("all", "billing is failing", 1)
	s.Call(delegated)
	s.Call(rt.Call{Chain: "guarded", Tool: "db__none"})
	s.Flush()
	p.await("all", "guarded is failing", 1)
	p.await("all", `"agent":"orders"`, 1)
}
