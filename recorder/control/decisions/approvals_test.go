package decisions_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

func (s *site) approval(user, id string) *pb.Approval {
	response, err := s.As(user).GetApproval(s.t.Context(), &pb.GetApprovalRequest{Id: id})
	expect.NoError(s.t, err)
	return response.GetApproval()
}

func TestTheApproverSeesTheExactArgumentsAndTheirReadIsRecorded(t *testing.T) {
	s := start(t, rt.Setup{})
	const shown = `{"order": 9007199254740993, "card":{"token":"[REDACTED]"}, "amount":250.0}`
	call := refund(strings.Replace(shown, "[REDACTED]", "secret", 1))
	call.Recorded, call.Event.Redacted = []byte(shown), true
	id := s.await(call, event.CodeApprovalRequired)

	if a := s.approval(rt.Reader, id); a.GetArguments() != "" || a.GetState() != event.StatePending || len(s.events(event.KindPayloadsRead)) > 0 {
		t.Errorf("a reader got %v", a)
	}
	a := s.approval(rt.Approver, id)
	if a.GetArguments() != shown || !slices.Equal(a.GetRedactedPaths(), []string{"/card/token"}) || !slices.Equal(a.GetAssertedLinks(), []string{"planner"}) {
		t.Errorf("the approver got %v", a)
	}
	if reads := s.events(event.KindPayloadsRead); len(reads) != 1 || reads[0].GetUser() != rt.Approver {
		t.Errorf("recorded %v", reads)
	}

	s.post(rt.Reviewer, "/v1/approvals/"+id+":approve", "", http.StatusForbidden)
	s.post(rt.Approver, "/v1/approvals/"+id+":approve", fmt.Sprintf(`{"comment":"%5000s"}`, ""), http.StatusBadRequest)
	s.post(rt.Approver, "/v1/approvals/"+id+":approve", `{"comment":"checked"}`, http.StatusOK)
	s.await(call, "")
	if a := s.approval(rt.Reader, id); a.GetState() != event.StateUsed || a.GetUser() != rt.Approver || a.GetComment() != "checked" {
		t.Errorf("after its use: %v", a)
	}
}

func TestTwoUsersOnTwoRecordersMakeOneDecision(t *testing.T) {
	s := start(t, rt.Setup{})
	approver, admin := s.As(rt.Approver), rt.Start(t, s.Setup).As(rt.Admin)
	for i := range 5 {
		call := refund(fmt.Sprintf(`{"amount":%d}`, 300+i))
		id := s.await(call, event.CodeApprovalRequired)
		var approveErr, rejectErr error
		var racing sync.WaitGroup
		racing.Go(func() { _, approveErr = approver.Approve(t.Context(), &pb.ApproveRequest{Id: id}) })
		racing.Go(func() { _, rejectErr = admin.Reject(t.Context(), &pb.RejectRequest{Id: id}) })
		racing.Wait()
		if approveErr == nil {
			wantCode(t, rejectErr, codes.Aborted)
			s.await(call, "")
		} else {
			wantCode(t, approveErr, codes.Aborted)
			wantCode(t, rejectErr, codes.OK)
			s.await(call, event.CodeApprovalRejected)
		}
	}
	if decided := s.events(event.KindApprovalDecided); len(decided) != 5 {
		t.Errorf("%d decisions", len(decided))
	}
}

func TestPagesOfLargeArgumentsHoldEveryRequestOnce(t *testing.T) {
	s := start(t, rt.Setup{})
	var want, got []string
	for i := range 5 {
		want = append(want, s.await(refund(fmt.Sprintf(`{"note":"%*d"}`, 900_000, i)), event.CodeApprovalRequired))
	}
	pages := 0
	for request := (&pb.ListApprovalsRequest{}); pages == 0 || request.GetPageToken() != ""; pages++ {
		list, err := s.As(rt.Approver).ListApprovals(t.Context(), request)
		expect.NoError(t, err)
		for _, a := range list.GetApprovals() {
			if len(a.GetArguments()) > 900_000 {
				got = slices.Insert(got, 0, a.GetId())
			}
		}
		request.PageToken = list.GetNextPageToken()
	}
	if pages != 2 || !slices.Equal(got, want) {
		t.Errorf("%d pages held %q, want %q", pages, got, want)
	}
}

func TestAnExpiredApprovalLetsNothingThrough(t *testing.T) {
	s := start(t, rt.Setup{Configure: func(c *config.Config) { c.Approvals.Expiry = time.Nanosecond }})
	id := s.await(refund(`{}`), event.CodeApprovalRequired)
	s.post(rt.Approver, "/v1/approvals/"+id+":approve", "", http.StatusOK)
	expect.Eventually(t, "a new request", func() bool { return s.await(refund(`{}`), event.CodeApprovalRequired) != id })
	if a := s.approval(rt.Reader, id); a.GetState() != event.StateExpired {
		t.Errorf("got %v", a)
	}
}

func TestAfterAWipeAnApprovalIsVoidAndAPendingRequestStillWorks(t *testing.T) {
	s := start(t, rt.Setup{})
	first, second := refund(`{"amount":300}`), refund(`{"amount":400}`)
	approved, pending := s.await(first, event.CodeApprovalRequired), s.await(second, event.CodeApprovalRequired)
	s.post(rt.Approver, "/v1/approvals/"+approved+":approve", "", http.StatusOK)
	for _, name := range []string{approvals.Bucket, approvals.SpentBucket} {
		expect.NoError(t, s.Stream.JetStream().DeleteKeyValue(t.Context(), name))
	}
	if a := s.approval(rt.Reader, approved); a.GetState() != event.StateVoid {
		t.Errorf("got %v", a)
	}
	s.post(rt.Approver, "/v1/approvals/"+pending+":approve", "", http.StatusOK)
	s.await(second, "")
	if verdict, err := s.gate.Check(t.Context(), first); err != nil || verdict.Code != event.CodeApprovalRequired || verdict.ApprovalID == approved {
		t.Errorf("got %+v, %v", verdict, err)
	}
}

func TestErasingACallRemovesItsRequestFromTheBuckets(t *testing.T) {
	s := start(t, rt.Setup{})
	call := refund(`{"customer":"private"}`)
	call.Event.CallId = event.NewCallID()
	id := s.await(call, event.CodeApprovalRequired)
	s.Record(
		event.Record{Event: &pb.Event{Kind: event.KindToolCall, CallId: call.Event.GetCallId()}, Payload: call.Recorded},
		event.Record{Event: &pb.Event{Kind: event.KindToolDenied, CallId: call.Event.GetCallId(), ApprovalId: id}},
	)
	found, err := s.As(rt.Admin).SearchEvents(t.Context(), &pb.SearchEventsRequest{Filter: &pb.Filter{Kind: []string{event.KindApprovalRequested}}})
	expect.NoError(t, err)
	request, err := approvals.ParseRequest(found.GetEvents()[0].GetPayload())
	expect.NoError(t, err)
	copies := func() (n int) {
		for _, name := range []string{approvals.Bucket, approvals.SpentBucket} {
			stream, err := s.Stream.JetStream().Stream(t.Context(), "KV_"+name)
			if err != nil {
				return -1
			}
			for sequence := range stream.CachedInfo().State.LastSeq {
				if m, err := stream.GetMsg(t.Context(), sequence+1); err == nil && strings.Contains(m.Subject+string(m.Data), request.BindingDigest) {
					n++
				}
			}
		}
		return n
	}
	expect.Eventually(t, "the digest in both buckets", func() bool { return copies() == 2 })

	_, err = s.As(rt.Admin).ErasePayloads(t.Context(), &pb.ErasePayloadsRequest{Filter: &pb.Filter{CallId: []string{call.Event.GetCallId()}}, Confirm: true})
	expect.NoError(t, err)
	if a := s.approval(rt.Approver, id); a.GetState() != event.StateErased || a.GetArguments() != "" {
		t.Fatalf("got %v", a)
	}
	expect.Eventually(t, "the digest to leave", func() bool { return copies() == 0 })
	s.post(rt.Approver, "/v1/approvals/"+id+":approve", "", http.StatusConflict)
}
