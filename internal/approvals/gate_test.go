package approvals

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/internal/stream/bucket"
	"github.com/flightrec/flightrec/internal/testenv"
)

// rig is two gates on real NATS, and a recorder that runs only when told to.
type rig struct {
	*testing.T
	stream    *stream.Stream
	publisher *stream.Publisher
	gates     [2]*Gate
	spent     SpentStore
	writer    *bucket.Writer
	ledger    Ledger
	read      uint64
	envelopes []*pb.Envelope
}

func newRig(t *testing.T, ttl time.Duration) *rig {
	t.Parallel()
	st := testenv.Stream(t)
	r := &rig{
		T: t, stream: st, publisher: stream.NewPublisher(st, stream.PublisherOptions{}),
		spent: SpentStore{JetStream: st.JetStream()}, writer: bucket.NewWriter(st.JetStream(), BucketConfig(1)),
	}
	t.Cleanup(func() { expect.NoError(t, r.publisher.Close(context.Background())) })
	for i := range r.gates {
		r.gates[i] = NewGate(Options{JetStream: st.JetStream(), Publisher: r.publisher, TTL: ttl})
		t.Cleanup(r.gates[i].Close)
	}
	r.generation()
	return r
}

func (r *rig) generation() string {
	generation, err := r.spent.Generation(r.Context())
	expect.NoError(r, err)
	return generation
}

// ingest folds in all that has been queued.
func (r *rig) ingest() {
	expect.NoError(r, r.publisher.Publish(r.Context(), event.Record{Event: &pb.Event{Kind: event.KindToolCall}}))
	stream, err := r.stream.Open(r.Context())
	expect.NoError(r, err)
	for ; r.read < stream.CachedInfo().State.LastSeq; r.read++ {
		message, err := stream.GetMsg(r.Context(), r.read+1)
		expect.NoError(r, err)
		batch := new(pb.Batch)
		expect.NoError(r, proto.Unmarshal(message.Data, batch))
		for _, envelope := range batch.GetEnvelopes() {
			event := new(pb.Event)
			expect.NoError(r, proto.Unmarshal(envelope.GetBody(), event))
			event.Payload, r.envelopes = string(envelope.GetPayload()), append(r.envelopes, envelope)
			r.ledger.Apply(event)
		}
	}
}

// decide returns once both gates have the decision.
func (r *rig) decide(id, decision string, lasts time.Duration) {
	r.ingest()
	entry, ok := r.ledger.Entry(id)
	if !ok {
		r.Fatalf("no request %q was recorded", id)
	}
	r.ledger.Apply(entry.Decision(Vote{Decision: decision, User: "approver"}, r.generation(), time.Now().Add(lasts)).Event)
	values, err := r.ledger.Values(time.Time{})
	expect.NoError(r, err)
	expect.NoError(r, r.writer.Sync(r.Context(), values))
	for _, gate := range r.gates {
		expect.Eventually(r, "the decision", func() bool {
			gate.index.mu.RLock()
			defer gate.index.mu.RUnlock()
			return gate.index.byID[id].GetDecision() == decision
		})
	}
}

func refund(change ...func(*Call)) Call {
	const arguments = `{"order":9007199254740993,"amount":250}`
	call := Call{
		Event:     &pb.Event{Agent: "billing", Chain: []string{"planner", "billing"}, Server: "payments", Tool: "refund"},
		Arguments: []byte(arguments), Recorded: []byte(arguments),
	}
	for _, apply := range change {
		apply(&call)
	}
	return call
}

func arguments(text string) func(*Call) { return func(c *Call) { c.Arguments = []byte(text) } }
func otherChain(c *Call)                { c.Event.Chain = []string{"billing"} }
func proposed(c *Call)                  { c.Event.Proposal = true }

// want checks a call on one gate, and returns the approval's id.
func (r *rig) want(gate int, call Call, code string) string {
	r.Helper()
	verdict, err := r.gates[gate].Check(r.Context(), call)
	if err != nil || verdict.Code != code || verdict.ApprovalID == "" {
		r.Fatalf("got %+v, %v; want code %q", verdict, err, code)
	}
	return verdict.ApprovalID
}

func (r *rig) approved() string {
	id := r.want(0, refund(), event.CodeApprovalRequired)
	r.decide(id, event.StateApproved, time.Hour)
	return id
}

func (r *rig) race() map[Verdict]int {
	var mu sync.Mutex
	var racing sync.WaitGroup
	verdicts := map[Verdict]int{}
	for i := range 50 {
		racing.Go(func() {
			verdict, err := r.gates[i%2].Check(r.Context(), refund())
			if err != nil {
				r.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			verdicts[Verdict{Code: verdict.Code, ApprovalID: verdict.ApprovalID}]++
		})
	}
	racing.Wait()
	return verdicts
}

func TestRacingCallsShareOneRequestAndOneUse(t *testing.T) {
	r := newRig(t, 0)
	asked := r.race()
	id := r.want(0, refund(), event.CodeApprovalRequired)
	if asked[Verdict{Code: event.CodeApprovalRequired, ApprovalID: id}] != 50 {
		t.Fatalf("before the approval: %v", asked)
	}
	r.decide(id, event.StateApproved, time.Hour)
	if after := r.race(); after[Verdict{ApprovalID: id}] != 1 || len(after) != 2 {
		t.Fatalf("want one use, and one new request for the rest: %v", after)
	}
}

func TestACallThatDoesNotMatchSpendsNothing(t *testing.T) {
	r := newRig(t, 0)
	id := r.approved()
	withID := func(c *Call) { c.ApprovalID = id }
	for _, change := range []func(*Call){
		arguments(`{"order":9007199254740992,"amount":250}`),
		arguments(`{"order":9007199254740993,"amount":"250"}`),
		otherChain,
		func(c *Call) { c.Event.Agent = "orders" },
		func(c *Call) { c.Event.Tool = "charge" },
		func(c *Call) { c.Event.Server = "other" },
	} {
		if r.want(1, refund(withID, change), event.CodeApprovalRequired) == id {
			t.Error("another call was given the approval's id")
		}
	}
	if r.want(1, refund(func(c *Call) { c.ApprovalID = "made-up" }), event.CodeApprovalRequired) != id {
		t.Error("a call with the wrong id was not told the right one")
	}
	r.want(1, refund(withID, arguments(`{ "amount": 250.0, "order": 9007199254740993 }`)), "")
}

func TestAnApprovalLetsOneProposalAndOneCallThrough(t *testing.T) {
	r := newRig(t, 0)
	r.approved()
	r.want(0, refund(proposed), "")
	r.want(1, refund(proposed), event.CodeApprovalRequired)
	r.want(1, refund(), "")
	r.want(0, refund(), event.CodeApprovalRequired)
}

func TestARejectionBindsUnderAnyChainAndBeatsAnApproval(t *testing.T) {
	r := newRig(t, 0)
	r.approved()
	id := r.want(0, refund(otherChain), event.CodeApprovalRequired)
	r.decide(id, event.StateRejected, time.Hour)
	if r.want(1, refund(), event.CodeApprovalRejected) != id {
		t.Error("the refusal names another request")
	}
	r.want(1, refund(arguments(`{"amount":201}`)), event.CodeApprovalRequired)
}

func TestWhatHasExpiredIsAskedForAgain(t *testing.T) {
	r := newRig(t, time.Nanosecond)
	id := r.want(0, refund(), event.CodeApprovalRequired)
	for _, decision := range []string{event.StateApproved, event.StateRejected} {
		r.decide(id, decision, -time.Second)
		next := r.want(1, refund(), event.CodeApprovalRequired)
		if next == id {
			t.Fatal("an expired request was offered again")
		}
		id = next
	}
}

func TestAWipedSpentBucketAllowsNoSecondUse(t *testing.T) {
	for name, wipe := range map[string]func(*rig) error{
		"deleted": func(r *rig) error { return r.spent.JetStream.DeleteKeyValue(r.Context(), SpentBucket) },
		"purged": func(r *rig) error {
			stream, err := r.spent.JetStream.Stream(r.Context(), "KV_"+SpentBucket)
			if err != nil {
				return err
			}
			return stream.Purge(r.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			r.approved()
			r.want(0, refund(), "")
			expect.NoError(t, wipe(r))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if verdict, _ := r.gates[0].Check(ctx, refund()); verdict.Code == "" {
				t.Fatal("used again before the recorder came back")
			}
			r.generation()
			expect.NoError(t, wipe(r))
			r.generation()
			r.decide(r.want(1, refund(), event.CodeApprovalRequired), event.StateApproved, time.Hour)
			r.want(0, refund(), "")
		})
	}
}

func TestDigestsAreOnlyInPayloadsAndCanBeSweptFromTheBucket(t *testing.T) {
	r := newRig(t, 0)
	r.approved()
	request, err := bind(refund(), "")
	expect.NoError(t, err)
	r.want(0, refund(), "")
	r.ingest()
	for _, envelope := range r.envelopes {
		for _, secret := range []string{request.ActionDigest[:16], request.BindingDigest[:16], "9007199254740993"} {
			if bytes.Contains(append(envelope.GetBody(), envelope.GetKey()...), []byte(secret)) {
				t.Errorf("an event holds %s outside its payload", secret)
			}
		}
	}

	claims := func() int {
		stream, err := r.spent.JetStream.Stream(t.Context(), "KV_"+SpentBucket)
		expect.NoError(t, err)
		info, err := stream.Info(t.Context(), jetstream.WithSubjectFilter("$KV.*.claim.>"))
		expect.NoError(t, err)
		return len(info.State.Subjects)
	}
	expect.NoError(t, r.spent.Sweep(t.Context(), func(string) bool { return false }))
	kept := claims()
	expect.NoError(t, r.spent.Sweep(t.Context(), func(string) bool { return true }))
	if left := claims(); kept != 1 || left != 0 {
		t.Errorf("%d claims while it stood, %d after", kept, left)
	}
}

func TestThePayloadIsNotEnoughToGuessWhatItHides(t *testing.T) {
	r := newRig(t, 0)
	for _, hide := range []func(*Call){
		func(c *Call) { c.Recorded, c.Event.Redacted = []byte(`{"order":"[REDACTED]","amount":250}`), true },
		func(c *Call) { c.Recorded, c.Event.Tool = nil, "unrecorded" },
	} {
		id := r.want(0, refund(hide), event.CodeApprovalRequired)
		r.decide(id, event.StateApproved, time.Hour)
		entry, _ := r.ledger.Entry(id)
		for _, known := range []string{"", r.generation()} {
			if guess, err := bind(refund(hide), known); err != nil || guess.ActionDigest == entry.action {
				t.Errorf("a right guess can be confirmed (%v)", err)
			}
		}
		r.want(1, refund(hide, arguments(`{"order":1,"amount":250}`)), event.CodeApprovalRequired)
		r.want(1, refund(hide), "")
	}
}

func TestOneAgentCannotBuryTheApprovers(t *testing.T) {
	r := newRig(t, 0)
	values := map[string][]byte{}
	for i := range maxWaiting {
		entry := &pb.ApprovalEntry{Id: uuid.NewString(), Agent: "billing", ActionDigest: fmt.Sprint(i), Expires: timestamppb.New(time.Now().Add(time.Hour))}
		value, err := proto.Marshal(entry)
		expect.NoError(t, err)
		values[entry.GetId()] = value
	}
	r.gates[0].index.apply(values)
	verdict, err := r.gates[0].Check(t.Context(), refund())
	if err != nil || verdict != (Verdict{Code: event.CodeApprovalRequired}) || !strings.Contains(verdict.Text("The tool", ""), "already waiting") {
		t.Errorf("got %+v, %v", verdict, err)
	}
	r.want(0, refund(func(c *Call) { c.Event.Agent = "orders" }), event.CodeApprovalRequired)
}

func TestNoRequestOrDecisionOutlastsItsAgentsOwner(t *testing.T) {
	r := newRig(t, time.Hour)
	of := func(owner string) Call { return refund(func(c *Call) { c.Owner = owner }) }
	var ids []string
	for _, owner := range []string{"apples", `"zebras"`, ""} {
		id := r.want(0, of(owner), event.CodeApprovalRequired)
		if slices.Contains(ids, id) {
			t.Fatalf("%q got another owner's request", owner)
		}
		r.decide(id, map[bool]string{true: event.StateRejected, false: event.StateApproved}[len(ids) == 1], time.Hour)
		ids = append(ids, id)
	}
	r.want(1, of(`"zebras"`), event.CodeApprovalRejected)
	r.want(1, of("apples"), "")
}
