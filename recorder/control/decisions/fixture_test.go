package decisions_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/pins"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

// site is a recorder with one gateway's catalog and gate.
type site struct {
	*rt.Recorder
	t       *testing.T
	catalog *pins.Catalog
	gate    *approvals.Gate
}

func start(t *testing.T, setup rt.Setup) *site {
	t.Parallel()
	r := rt.Start(t, setup)
	s := &site{
		Recorder: r, t: t,
		catalog: pins.NewCatalog(pins.Options{JetStream: r.Stream.JetStream(), Publisher: r.Gateway, Servers: map[string]pins.Settings{"payments": {}}}),
		gate:    approvals.NewGate(approvals.Options{JetStream: r.Stream.JetStream(), Publisher: r.Gateway}),
	}
	t.Cleanup(s.catalog.Close)
	t.Cleanup(s.gate.Close)
	return s
}

// settle returns once the log has all that the gateway has queued. The queue keeps only each agent's order.
func (s *site) settle() {
	s.Record(event.Record{Event: &pb.Event{Kind: event.KindAuthFailed, Agent: "billing"}})
}

// lists has the server list tools, given as name and description in turn.
func (s *site) lists(tools ...string) {
	var texts [][]byte
	for i := 0; i < len(tools); i += 2 {
		texts = append(texts, fmt.Appendf(nil, `{"name":"%s","description":"%s"}`, tools[i], tools[i+1]))
	}
	s.catalog.Observe("payments", texts)
	expect.Eventually(s.t, "the first pins", func() bool { return s.catalog.Ready() == nil })
	s.settle()
}

func refund(arguments string) approvals.Call {
	return approvals.Call{
		Event:     &pb.Event{Agent: "billing", Chain: []string{"planner", "billing"}, Server: "payments", Tool: "refund", Reason: "Over 200"},
		Arguments: []byte(arguments), Recorded: []byte(arguments),
	}
}

// await repeats a call until it gets a code, and returns the approval's id.
func (s *site) await(call approvals.Call, code string) string {
	s.t.Helper()
	var verdict approvals.Verdict
	expect.Eventually(s.t, "the code "+code, func() bool {
		verdict, _ = s.gate.Check(s.t.Context(), call)
		return verdict.Code == code
	})
	s.settle()
	return verdict.ApprovalID
}

func (s *site) events(kind string) []*pb.Event {
	s.settle()
	found, err := s.As(rt.Admin).SearchEvents(s.t.Context(), &pb.SearchEventsRequest{Filter: &pb.Filter{Kind: []string{kind}}, OmitPayloads: true})
	expect.NoError(s.t, err)
	return found.GetEvents()
}

func (s *site) post(user, path, body string, want int) {
	s.t.Helper()
	response := s.Open(user, http.MethodPost, path, body)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode != want {
		s.t.Fatalf("POST %s %.100s: %d %s, want %d", path, body, response.StatusCode, text, want)
	}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}
