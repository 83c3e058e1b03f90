package decisions_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/policy"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

// startWithStaff has ann, bob and cyd in finance, and dee in shop.
func startWithStaff(t *testing.T) *site {
	text, path := "users:\n", filepath.Join(t.TempDir(), "access.yaml")
	for user, group := range map[string]string{"ann": "finance", "bob": "finance", "cyd": "finance", "dee": "shop", rt.Admin: "it"} {
		text += fmt.Sprintf("  %s: {scopes: [admin], groups: [%s], token_sha256: ['%s']}\n", user, group, config.HashToken(user))
	}
	expect.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return start(t, rt.Setup{Configure: func(c *config.Config) { c.AccessFile = path }})
}

func needing(amount int, requirements ...policy.Requirement) approvals.Call {
	call := refund(fmt.Sprintf(`{"amount":%d}`, amount))
	call.Requirements = requirements
	return call
}

func fromFinance(quorum int) policy.Requirement {
	return policy.Requirement{Approvers: []string{"group:finance"}, Quorum: quorum}
}

func (s *site) approve(user, id string, want codes.Code) *pb.Approval {
	s.t.Helper()
	response, err := s.As(user).Approve(s.t.Context(), &pb.ApproveRequest{Id: id})
	wantCode(s.t, err, want)
	return response.GetApproval()
}

func TestAQuorumTakesDifferentApproversOfEveryRule(t *testing.T) {
	s := startWithStaff(t)
	call := needing(1, fromFinance(2), policy.Requirement{Approvers: []string{"dee"}, Quorum: 1})
	script := s.Script(0)
	call.Event.PolicyDigest = script.Load(policy.Document{Agents: map[string]policy.Agent{"billing": {Owner: "shop"}}}).PolicyDigest
	call.Owner = "shop"
	script.Flush()
	id := s.await(call, event.CodeApprovalRequired)
	s.approve(rt.Admin, id, codes.PermissionDenied)
	s.post(rt.Admin, "/v1/approvals/"+id+":reject", "{}", http.StatusForbidden)
	s.post(rt.Admin, "/v1/approvals/"+id+":reveal", `{"note":"curious"}`, http.StatusForbidden)
	if a := s.approve("ann", id, codes.OK); a.GetState() != event.StatePending || event.MissingApprovals(a.Requirements) != "1 more approval from group:finance, and 1 approval from dee" {
		t.Errorf("after one approval: %v", a)
	}
	s.approve("ann", id, codes.Aborted)
	s.approve("bob", id, codes.OK)
	s.approve("cyd", id, codes.PermissionDenied)
	s.await(call, event.CodeApprovalRequired)
	if a := s.approve("dee", id, codes.OK); a.GetState() != event.StateApproved || len(a.Endorsements) != 2 || !a.ByOwner || a.Endorsements[0].ByOwner {
		t.Errorf("after all three: %v", a)
	}
	s.await(call, "")
}

func TestApprovalsAtTheSameMomentAllCount(t *testing.T) {
	s := startWithStaff(t)
	call := needing(1, fromFinance(3))
	id := s.await(call, event.CodeApprovalRequired)
	var voting sync.WaitGroup
	for _, user := range []string{"ann", "bob", "cyd"} {
		voting.Go(func() { s.approve(user, id, codes.OK) })
	}
	voting.Wait()
	s.await(call, "")
	if endorsed, decided := s.events(event.KindApprovalEndorsed), s.events(event.KindApprovalDecided); len(endorsed) != 2 || len(decided) != 1 {
		t.Errorf("got %v and %v", endorsed, decided)
	}
}

func TestOneRejectionEndsARequest(t *testing.T) {
	s := startWithStaff(t)
	call := needing(1, fromFinance(2))
	id := s.await(call, event.CodeApprovalRequired)
	s.approve("ann", id, codes.OK)
	s.post("bob", "/v1/approvals/"+id+":reject", "{}", http.StatusOK)
	s.approve("cyd", id, codes.Aborted)
	s.await(call, event.CodeApprovalRejected)
}

func TestNobodyApprovesACallMadeOnTheirOwnBehalf(t *testing.T) {
	s := startWithStaff(t)
	call := needing(1)
	call.Event.Principal = "Ann"
	id := s.await(call, event.CodeApprovalRequired)
	s.approve("ann", id, codes.PermissionDenied)
	s.approve("bob", id, codes.OK)
	s.await(call, "")
}

func TestNeitherAGatewayNorALaxerApprovalMeetsAQuorum(t *testing.T) {
	s := startWithStaff(t)
	lax, strict := needing(1), needing(1, fromFinance(2))
	s.approve("ann", s.await(lax, event.CodeApprovalRequired), codes.OK)
	id := s.await(strict, event.CodeApprovalRequired)
	s.Record(event.Record{Event: &pb.Event{
		Kind: event.KindApprovalEndorsed, ApprovalId: id, User: "bob", Approval: &pb.ApprovalDetail{CountsFor: []uint32{0}},
	}})
	if a := s.approve("ann", id, codes.OK); a.GetState() != event.StatePending || len(a.Endorsements) != 1 {
		t.Errorf("got %v", a)
	}
	s.await(strict, event.CodeApprovalRequired)
	s.await(lax, "")
}
