package service_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/policy"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

// reassign loads the policy of twoTeams with other agents.
func (s *teams) reassign(agents map[string]policy.Agent) {
	s.Load(policy.Document{Roles: s.Policy.Document().Roles, Agents: agents})
}

func TestAnAgentsFormerTeamCannotDecideItsRequest(t *testing.T) {
	t.Parallel()
	s := twoTeams(t)
	s.reassign(map[string]policy.Agent{"shop": {Owner: "hr-team", Roles: []string{"all"}}})
	s.Flush()
	if _, err := s.As(teamUser).Approve(t.Context(), &pb.ApproveRequest{Id: s.approvals[0]}); !strings.Contains(fmt.Sprint(err), "owner has changed") {
		t.Error(err)
	}
}

func TestNoFlagRestsOnCallsThatTheReaderCannotSee(t *testing.T) {
	t.Parallel()
	s := twoTeams(t)
	s.reassign(map[string]policy.Agent{"hr-bot": {Owner: "sales", Roles: []string{"hr-role"}}})
	s.Flush()
	expect.Value(s.As(rt.Admin).OpenReview(t.Context(), &pb.OpenReviewRequest{Name: "q1"}))(t)
	team := s.As(teamUser)
	for _, report := range []*pb.GetRecertificationResponse{
		expect.Value(team.GetRecertification(t.Context(), &pb.GetRecertificationRequest{}))(t),
		expect.Value(team.GetReview(t.Context(), &pb.GetReviewRequest{Name: "q1"}))(t).Report,
	} {
		if report.Totals.Grants == 0 || report.Totals.Flagged != 0 || !strings.Contains(fmt.Sprint(report.Warnings), "hr-bot was not yours") {
			t.Error(report)
		}
	}
}

func TestABoundedUserIsToldOnlyTheNameOfAnotherTeamsLink(t *testing.T) {
	t.Parallel()
	s := twoTeams(t)
	passed := s.Call(rt.Call{Chain: "hr-bot,shop", Tool: "db__get"})
	s.reassign(map[string]policy.Agent{"shop": {Owner: "sales", Roles: []string{"all"}}, "hr-bot": {Owner: "hr-team"}})
	s.Call(rt.Call{Chain: "hr-bot,shop", Tool: "db__get"})
	s.Call(rt.Call{Chain: "shop", Tool: "db__pay"})
	s.Flush()
	for user, whole := range map[string]bool{rt.Admin: true, teamUser: false} {
		why := expect.Value(s.As(user).DiagnoseAgent(t.Context(), &pb.DiagnoseAgentRequest{Agent: "shop"}))(t).String()
		call := expect.Value(s.As(user).GetCall(t.Context(), &pb.GetCallRequest{CallId: passed.CallId}))(t).String()
		if !strings.Contains(why, "hr-bot (link 1)") || strings.Contains(why, "hr-role") != whole || strings.Contains(why, "hr-db") != whole {
			t.Errorf("%s is told %s", user, why)
		}
		_, page := s.Get(user, "/agents/shop")
		if strings.Contains(why, "hidden_links") == whole || strings.Contains(page, "are not shown: hr-bot") == whole {
			t.Errorf("%s is told of hidden edits: %s\n%s", user, why, page)
		}
		if strings.Contains(call, "hr-role") != whole {
			t.Errorf("%s is told %s", user, call)
		}
	}
}

func TestABoundedUserIsWarnedThatItsLinkMayRefuseOtherTeamsCalls(t *testing.T) {
	t.Parallel()
	s := twoTeams(t)
	s.reassign(map[string]policy.Agent{"shop": {Owner: "sales"}, "hr-bot": {Owner: "hr-team", Roles: []string{"all"}}})
	since := s.Wait(time.Minute)
	s.Call(rt.Call{Chain: "shop,hr-bot", Tool: "db__get"})
	s.Flush()
	for user, sees := range map[string]bool{rt.Admin: true, teamUser: false} {
		why := expect.Value(s.As(user).DiagnoseAgent(t.Context(), &pb.DiagnoseAgentRequest{Agent: "shop", Since: since}))(t)
		if len(why.Causes) > 0 != sees || strings.Contains(fmt.Sprint(why.Warnings), "other teams' agents are not shown") == sees {
			t.Errorf("%s is told %s", user, why)
		}
	}
}

func TestAToolThatATeamOnceHadStillExistsForIt(t *testing.T) {
	t.Parallel()
	s := twoTeams(t)
	s.reassign(map[string]policy.Agent{"shop": {Owner: "sales"}})
	s.Flush()
	if callers := expect.Value(s.As(teamUser).ListCallers(t.Context(), &pb.ListCallersRequest{Server: "db", Tool: "get"}))(t).Callers; len(callers) > 0 {
		t.Error(callers)
	}
}
