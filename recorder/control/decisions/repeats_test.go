package decisions_test

import (
	"net/http"
	"testing"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

func TestARequestThatRepeatsADecidedOneSaysSo(t *testing.T) {
	s := start(t, rt.Setup{})
	first := s.await(refund(`{"amount":300,"to":"a"}`), event.CodeApprovalRequired)
	s.post(rt.Approver, "/v1/approvals/"+first+":approve", "", http.StatusOK)
	s.await(refund(`{"amount":300,"to":"a"}`), "")
	var again string
	expect.Eventually(t, "a new request", func() bool {
		again = s.await(refund(`{"to":"a", "amount":300}`), event.CodeApprovalRequired)
		return again != first
	})
	other := s.await(refund(`{"amount":301,"to":"a"}`), event.CodeApprovalRequired)

	if repeats := s.approval(rt.Reader, again).Repeats; repeats.GetId() != first || repeats.State != event.StateUsed || repeats.User != rt.Approver {
		t.Errorf("it repeats %v", repeats)
	}
	list := expect.Value(s.As(rt.Reader).ListApprovals(t.Context(), &pb.ListApprovalsRequest{
		State: []string{event.StatePending}, Tool: []string{"payments__refund"}, PageSize: 1,
	}))(t)
	if a := list.Approvals[0]; a.Id != other || a.Repeats != nil || list.States[event.StatePending] != 2 || list.States[event.StateUsed] != 1 {
		t.Errorf("got %v", list)
	}
}
