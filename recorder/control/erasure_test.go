package control_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/control/erasure"
	"github.com/flightrec/flightrec/recorder/control/retention"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

const secret = "alice@example.com"

func call(agent, text string) event.Record {
	return event.Record{
		Event:   &pb.Event{Kind: event.KindToolCall, Agent: agent, CallId: event.NewCallID(), RunId: "run-of-" + agent},
		Payload: fmt.Appendf(nil, `{"text":%q}`, text),
	}
}

func search(t *testing.T, r *rt.Recorder, filter *pb.Filter) (found []*pb.Event) {
	t.Helper()
	r.Record()
	for e, err := range r.As(rt.Reviewer).Events(t.Context(), &pb.SearchEventsRequest{Filter: filter, PageSize: 1000, OmitPayloads: true}) {
		expect.NoError(t, err)
		found = append(found, e)
	}
	return found
}

func byValue(value string) *pb.Filter { return &pb.Filter{Value: []string{value}} }

// copies lists the columns of every table that hold a text, plainly or compressed.
func copies(t *testing.T, r *rt.Recorder, text string) (places []string) {
	conn, err := pgx.Connect(t.Context(), r.PostgresURL)
	expect.NoError(t, err)
	defer conn.Close(t.Context())
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	rows, _ := conn.Query(t.Context(), `SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace 
		AND relkind IN ('r', 'p') AND NOT relispartition AND has_table_privilege(oid, 'SELECT')`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	expect.NoError(t, err)
	for _, table := range tables {
		rows, _ := conn.Query(t.Context(), `TABLE `+table)
		for rows.Next() {
			for i, value := range rows.RawValues() {
				if plain, _ := decoder.DecodeAll(value, nil); bytes.Contains(plain, []byte(text)) || bytes.Contains(value, []byte(text)) {
					places = append(places, table+"."+rows.FieldDescriptions()[i].Name)
				}
			}
		}
		expect.NoError(t, rows.Err())
	}
	return slices.Compact(places)
}

func TestErasureLeavesNoCopyAndEveryProof(t *testing.T) {
	t.Parallel()
	r, ctx := rt.Start(t, rt.Setup{}), t.Context()
	var records []event.Record
	for i := range 4200 {
		records = append(records, call("orders", fmt.Sprint("ord-", i)))
	}
	// In a sealed filter, in an event that travels in parts, and among the newest.
	records[10], records[4199] = call("orders", "mail "+secret), call("orders", secret)
	records[4000] = call("orders", strings.Repeat("filler ", 100_000)+secret)
	request := event.Record{
		Event:   &pb.Event{Kind: event.KindApprovalRequested, ApprovalId: "a", Approval: &pb.ApprovalDetail{CallId: records[10].Event.CallId}},
		Payload: []byte(`{"action_digest":"d1g3st"}`),
	}
	r.Record(append(records, request)...)
	for range 2 {
		if found := search(t, r, byValue(strings.ToUpper(secret))); len(found) != 3 {
			t.Fatalf("a search by value finds %d events", len(found))
		}
	}
	search(t, r, byValue(secret))
	before, admin := r.Signed(), r.As(rt.Admin)

	erase := &pb.ErasePayloadsRequest{Filter: byValue(secret), Note: "for " + secret}
	if _, err := admin.ErasePayloads(ctx, erase); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a note that quotes the value: %v", err)
	}
	if _, err := admin.ErasePayloads(ctx, &pb.ErasePayloadsRequest{Confirm: true}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("no filter: %v", err)
	}
	for _, erase.Confirm = range []bool{false, true} {
		if len(copies(t, r, secret)) == 0 {
			t.Fatal("the value is gone too soon")
		}
		erase.Note = "ticket 7"
		result, err := admin.ErasePayloads(ctx, erase)
		expect.NoError(t, err)
		if result.Payloads != 7 || result.Copies != 4 || result.Erased != erase.Confirm {
			t.Fatal(result)
		}
	}
	check := func(r *rt.Recorder) {
		t.Helper()
		if places := append(copies(t, r, secret), copies(t, r, "d1g3st")...); len(places) > 0 {
			t.Errorf("copies remain in %v", places)
		}
		if len(search(t, r, byValue("ord-11"))) != 1 || len(search(t, r, byValue("ord-4198"))) != 1 {
			t.Error("the neighbours are no longer found")
		}
		// Verify also shows that each filter is that of the payloads which remain.
		r.MustVerify(before)
	}
	check(r)
	erasures := search(t, r, &pb.Filter{Kind: []string{event.KindPayloadsErased}, User: []string{rt.Admin}})
	if len(erasures) != 1 || !slices.Equal(erasures[0].Evidence.Erasure.Positions[:4], []uint64{11, 4001, 4200, 4201}) {
		t.Errorf("the erasure is recorded as %v", erasures)
	}
	erased, err := admin.GetCall(ctx, &pb.GetCallRequest{CallId: records[10].Event.CallId})
	expect.NoError(t, err)
	if !erased.Events[0].PayloadRemoved {
		t.Error(erased)
	}

	r.Stop()
	replayed := rt.Start(t, rt.Setup{NATSURL: r.NATSURL, DataDir: r.DataDir})
	replayed.Record()
	check(replayed)
}

func TestAValueOnlyInRequestMetaIsErasedAndStaysSoAfterAReplay(t *testing.T) {
	t.Parallel()
	r, withMeta := rt.Start(t, rt.Setup{}), call("orders", "ord-1")
	withMeta.Payload = event.JoinPayload(withMeta.Payload, fmt.Appendf(nil, `{"user":%q}`, secret))
	r.Record(withMeta, call("orders", "ord-2"))
	before := r.Signed()
	result, err := r.As(rt.Admin).ErasePayloads(t.Context(), &pb.ErasePayloadsRequest{Filter: byValue(secret), Confirm: true})
	expect.NoError(t, err)
	if !slices.Equal(result.Positions, []uint64{1}) {
		t.Fatal(result)
	}
	check := func(r *rt.Recorder) {
		t.Helper()
		if places := copies(t, r, secret); len(places) > 0 {
			t.Errorf("copies remain in %v", places)
		}
		if len(search(t, r, byValue("ord-1"))) != 0 || len(search(t, r, byValue("ord-2"))) != 1 {
			t.Error("the arguments did not leave with their _meta, or their neighbour's did")
		}
		r.MustVerify(before)
	}
	check(r)
	r.Stop()
	replayed := rt.Start(t, rt.Setup{NATSURL: r.NATSURL, DataDir: r.DataDir})
	replayed.Record()
	check(replayed)
}

func TestAHoldBlocksErasureUntilItIsReleased(t *testing.T) {
	t.Parallel()
	r, ctx := rt.Start(t, rt.Setup{}), t.Context()
	admin := r.As(rt.Admin)
	placed, err := admin.PlaceHold(ctx, &pb.PlaceHoldRequest{Filter: &pb.Filter{Agent: []string{"billing"}, Since: "1h"}, Note: "matter 12"})
	expect.NoError(t, err)
	r.Record(call("billing", secret), call("orders", secret))

	erase := &pb.ErasePayloadsRequest{Filter: byValue(secret)}
	if dry, err := admin.ErasePayloads(ctx, erase); err != nil || len(dry.Holds) != 1 || dry.Holds[0].Filter.Since == "1h" {
		t.Errorf("the dry run: %v, %v", dry, err)
	}
	erase.Confirm = true
	if _, err := admin.ErasePayloads(ctx, erase); status.Code(err) != codes.FailedPrecondition || len(search(t, r, byValue(secret))) != 2 {
		t.Errorf("under the hold: %v", err)
	}
	expect.Eventually(t, "the refused erasure is recorded", func() bool {
		denied := search(t, r, &pb.Filter{Kind: []string{event.KindAccessDenied}})
		return len(denied) == 1 && strings.Contains(denied[0].Reason, placed.Hold.Id)
	})
	_, err = admin.ReleaseHold(ctx, &pb.ReleaseHoldRequest{Id: placed.Hold.Id})
	expect.NoError(t, err)
	if _, err := admin.ErasePayloads(ctx, erase); err != nil || len(search(t, r, byValue(secret))) != 0 {
		t.Errorf("after the release: %v", err)
	}
	if _, err := admin.ReleaseHold(ctx, &pb.ReleaseHoldRequest{Id: placed.Hold.Id}); status.Code(err) != codes.NotFound {
		t.Errorf("a second release: %v", err)
	}

	_, err = admin.PlaceHold(ctx, &pb.PlaceHoldRequest{Filter: byValue("bob")})
	expect.NoError(t, err)
	if _, body := r.Get(rt.Reader, "/v1/holds"); strings.Contains(body, "bob") || !strings.Contains(body, rt.Admin) {
		t.Errorf("a reader is shown %s", body)
	}
}

func TestAHoldOnRefusalsLeavesObservedCallsUnlessItWasStoredWithThem(t *testing.T) {
	t.Parallel()
	r, ctx := rt.Start(t, rt.Setup{}), t.Context()
	admin, observed := r.As(rt.Admin), call("analyst", secret)
	observed.Event.WouldRefuse, observed.Event.Reason = true, "deny by default"
	r.Record(observed)
	blocking := func() int {
		return len(expect.Value(admin.ErasePayloads(ctx, &pb.ErasePayloadsRequest{Filter: &pb.Filter{Agent: []string{"analyst"}}}))(t).Holds)
	}
	placed, err := admin.PlaceHold(ctx, &pb.PlaceHoldRequest{Filter: &pb.Filter{Reason: []string{"deny by default"}}})
	if err != nil || placed.Calls+placed.Events != 0 || blocking() != 0 {
		t.Errorf("the hold covers an observed call: %v, %v", placed, err)
	}
	operator := stream.NewPublisher(r.Stream, stream.PublisherOptions{Role: event.RoleRecorder})
	expect.NoError(t, operator.Publish(ctx, event.Record{
		Event: &pb.Event{Kind: event.KindHoldPlaced, Evidence: &pb.EvidenceDetail{HoldId: "old"}}, Payload: []byte(`{"reason":["deny by default"]}`),
	}))
	expect.NoError(t, operator.Close(ctx))
	if r.Record(); blocking() != 1 {
		t.Error("a stored hold has been narrowed")
	}
}

func TestAHoldWinsARaceWithAPlan(t *testing.T) {
	t.Parallel()
	r, ctx := rt.Start(t, rt.Setup{}), t.Context()
	v := r.Record(call("billing", secret))
	toErase, err := erasure.NewPlan(ctx, v, filter.Filter{}, false)
	expect.NoError(t, err)
	order, err := retention.Plan(ctx, r.Store, v, store.Horizons{Payloads: 1})
	expect.NoError(t, err)
	_, err = r.As(rt.Admin).PlaceHold(ctx, &pb.PlaceHoldRequest{})
	expect.NoError(t, err)

	r.Stop()
	r = rt.Start(t, r.Setup) // The hold must outlast the writer that saw it.
	operator := stream.NewPublisher(r.Stream, stream.PublisherOptions{Role: event.RoleRecorder})
	expect.NoError(t, operator.Publish(ctx,
		event.Record{Event: &pb.Event{Kind: event.KindPayloadsErased, Evidence: &pb.EvidenceDetail{Erasure: toErase.Next(v.Position)}}},
		event.Record{Event: &pb.Event{Kind: event.KindRetentionApplied, Evidence: &pb.EvidenceDetail{Retention: order}}}))
	expect.NoError(t, operator.Close(ctx))
	if after := r.Record(); after.Position != 2 || len(search(t, r, byValue(secret))) != 1 {
		t.Errorf("the log has %d events, or lost the payload", after.Position)
	}
	r.MustVerify()
}

func TestAnErasureNamesTheOtherAttemptsUnderAnApproval(t *testing.T) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	held, approved, unrelated := call("billing", secret), call("billing", secret), call("billing", secret)
	held.Event.ApprovalId, approved.Event.ApprovalId, unrelated.Event.ApprovalId = "a", "a", "b"
	first, second := held.Event.CallId, approved.Event.CallId
	r.Record(held, event.Record{
		Event:   &pb.Event{Kind: event.KindApprovalRequested, ApprovalId: "a", Approval: &pb.ApprovalDetail{CallId: first}},
		Payload: held.Payload,
	}, approved, unrelated)
	erase := func(id string) []string {
		request := &pb.ErasePayloadsRequest{Filter: &pb.Filter{CallId: []string{id}}, Confirm: true}
		return expect.Value(r.As(rt.Admin).ErasePayloads(t.Context(), request))(t).OtherAttempts
	}
	if others := erase(second); !slices.Equal(others, []string{first}) || len(search(t, r, byValue(secret))) != 2 {
		t.Errorf("it names %q, or erased more than it was asked to", others)
	}
	if others := erase(first); len(others) > 0 {
		t.Errorf("it names %q, which have no arguments left", others)
	}
}

func TestErasureLeavesAndReportsLongerNames(t *testing.T) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	other := call("mail", "mary."+secret)
	request := event.Record{
		Event:   &pb.Event{Kind: event.KindApprovalRequested, ApprovalId: "a", Approval: &pb.ApprovalDetail{CallId: other.Event.CallId}},
		Payload: []byte(`{"action_digest":"d1g3st"}`),
	}
	r.Record(call("mail", "Write to "+secret+"."), call("mail", secret+" and jim-"+secret), other, call("mail", secret+".au"), request)
	search(t, r, byValue("mary."+secret))
	erase := func(request *pb.ErasePayloadsRequest, payloads, left uint64, names ...string) {
		t.Helper()
		result, err := r.As(rt.Admin).ErasePayloads(t.Context(), request)
		expect.NoError(t, err)
		if result.Payloads != payloads || result.LeftPayloads != left || !slices.Equal(result.LongerNames, names) {
			t.Fatalf("%v: %v", request, result)
		}
	}
	// The two calls and the search are left, and so is the approval request.
	erase(&pb.ErasePayloadsRequest{Filter: byValue(secret)}, 2, 3, "mary."+secret, secret+".au")
	erase(&pb.ErasePayloadsRequest{Filter: byValue(secret), Confirm: true}, 2, 3, "mary."+secret, secret+".au")
	erase(&pb.ErasePayloadsRequest{Filter: byValue(secret + ".au"), Confirm: true}, 1, 0)
	erase(&pb.ErasePayloadsRequest{Filter: byValue(secret), Confirm: true, WithinNames: true}, 3, 0)
	if places := copies(t, r, secret); len(places) > 0 {
		t.Errorf("copies remain in %v", places)
	}
}
