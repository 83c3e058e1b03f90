package diagnosis_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/policy"
	. "github.com/flightrec/flightrec/recorder/recordertest" //nolint:revive // Scripts read better so.
)

func causeFor(d *pb.DiagnoseAgentResponse, tool string) *pb.Cause {
	for _, c := range d.Causes {
		if c.Tool == tool {
			return c
		}
	}
	return nil
}

func TestNobodyIsAdvisedToUndoADeliberateControl(t *testing.T) {
	f := start(t)
	f.today()
	f.Call(Call{Chain: "a", Tool: "db__get"})
	d := Access(roles{"a": Role("*", "!db/get")})
	d.ToolPolicy = &policy.ToolPolicy{Rules: []policy.Rule{
		{Action: policy.Deny, Tool: "put", Reason: "never"}, {Action: policy.Deny, Tool: "refund", When: "input.n > 5", Reason: "too much"},
	}}
	f.Load(d).Policy.TokenHints = map[string]*pb.TokenHints{"a": {Hints: []string{"old"}}}
	f.Load(d)
	for _, tool := range []string{"db__get", "db__put", "pay__refund"} {
		f.Call(Call{Chain: "a", Tool: tool, Arguments: `{"n":9}`})
	}
	f.Add(&pb.Event{Kind: event.KindAuthFailed, TokenHint: "old"}, "")

	got := f.why("a")
	for _, r := range []*pb.Remedy{
		causeFor(got, "get").Remedy, causeFor(got, "put").Remedy, causeFor(got, "refund").Remedy, got.LostTools[0].Remedy, got.RetiredTokens[0].Remedy,
	} {
		f.want(r.ByDesign && strings.Contains(r.Advice, "by design") && r.Permission == "" && len(r.Edits) == 0, r)
	}
}

func TestAFixNamesItsFileAndPastesAsYAML(t *testing.T) {
	f := start(t)
	f.today()
	f.Pin("odd", `a "b": #c`)
	f.Call(Call{Chain: "a", Tool: "db__get"})
	d := Access(roles{"a": Role("db/gte", "pay/*")})
	d.Agents["b"], d.Agents["c"] = policy.Agent{Roles: []string{"a"}}, policy.Agent{}
	f.Load(d)
	f.Call(Call{Chain: "a", Tool: "db__get"})
	f.Call(Call{Chain: "c", Tool: `odd__a "b": #c`})

	undo := f.why("a").Causes[0].Remedy
	var permissions []policy.Permission
	expect.NoError(t, yaml.Unmarshal([]byte(undo.Edits[0].Yaml), &permissions))
	f.want(strings.HasPrefix(undo.Advice, "undo the edit of role a in access.yaml") && strings.Contains(undo.Advice, "tool:db/gte matches no tool"), undo)
	f.want(undo.Edits[0].File == "access.yaml" && len(permissions) == 1 && permissions[0].Resource == "tool:db/*", undo)

	grant := f.why("c").Causes[0].Remedy
	var added roles
	expect.NoError(t, yaml.Unmarshal([]byte(grant.Edits[0].Yaml), &added))
	d = Access(added)
	d.Agents["c"] = policy.Agent{Roles: []string{"c-tools"}}
	f.Load(d)
	f.want(f.why("c").Causes[0].State == "mended", grant)
}

func TestAnObservedAgentIsNotFailingAndItsErrorsAreItsTools(t *testing.T) {
	f := start(t)
	f.today()
	f.Load(policy.Document{Agents: map[string]policy.Agent{"a": {Mode: policy.ModeObserve}}})
	f.Call(Call{Chain: "a", Tool: "db__get"})
	f.Call(Call{Chain: "a", Tool: "db__get", Fails: "error"})
	causes := f.why("a").Causes
	f.want(len(causes) == 2 && causes[0].Type == "tool_error" && causes[0].Reason == "the tool answered with an error", causes)
	f.want(causes[1].State == "observed" && strings.Contains(causes[1].Reason, "deny by default"), causes[1])
}

func TestAPastRangeShowsThePresentStateAndTheLatestSuccess(t *testing.T) {
	f := start(t)
	f.Call(Call{Chain: "a", Tool: "db__put"})
	f.Load(Access(roles{"a": Role("db/get")}))
	f.Call(Call{Chain: "a", Tool: "db__put"})
	f.Add(&pb.Event{Kind: event.KindPolicyRejected}, "")
	until := f.Wait(time.Hour)
	f.today()
	f.Load(Access(roles{"a": Role("db/*")}))
	latest := f.Call(Call{Chain: "a", Tool: "db__put"})
	f.Flush()

	d := expect.Value(f.As(Reader).DiagnoseAgent(t.Context(), &pb.DiagnoseAgentRequest{Agent: "a", Until: until}))(t)
	c := d.Causes[0]
	f.want(d.Past && len(d.Warnings) == 0 && d.LostTools[0].Restored && d.LostTools[0].Remedy == nil, d)
	f.want(c.State == "recovered" && c.StateThen == "failing" && c.Remedy == nil && c.LatestSuccess.CallId == latest.CallId, c)
}

func TestARoleThatEndedIsNamedAsTheCause(t *testing.T) {
	f := start(t)
	f.today()
	d, end := Access(roles{"a": Role("db/*")}), f.Now.Add(time.Minute)
	d.Agents["a"] = policy.Agent{Roles: []string{"a"}, Until: map[string]time.Time{"a": end}}
	f.Load(d)
	f.Call(Call{Chain: "a", Tool: "db__get"})
	f.Wait(2 * time.Minute)
	f.Call(Call{Chain: "a", Tool: "db__get"})

	got := f.why("a")
	c := causeFor(got, "get")
	f.want(c.State == "failing" && strings.Contains(c.Remedy.Advice, "has ended") && len(c.Remedy.Edits) == 0 && len(got.Roles) == 0, got)
	f.want(len(c.Changes) == 1 && c.Changes[0].Time.AsTime().Equal(end) && strings.Contains(c.Changes[0].Summary, "role that ended"), c.Changes)
	f.want(len(got.LostTools) == 1 && strings.Contains(got.LostTools[0].Reason, "role a ended at"), got.LostTools)
}

func TestARefusedExchangeIsBlamedOnTheIssuerUntilThatPersonGetsThrough(t *testing.T) {
	f := start(t)
	f.today()
	end := func(person, outcome, code, reason string) *pb.Cause {
		f.Add(&pb.Event{
			Kind: event.KindToolResult, Agent: "a", Chain: []string{"a"}, Server: "db", Tool: "get",
			Principal: person, PrincipalProven: true, Outcome: outcome, Code: code, Reason: reason,
		}, "")
		return f.why("a").Causes[0]
	}
	end("dana", event.OutcomeFailed, event.CodeUpstreamUnavailable, event.ReasonNoToken+" (invalid_grant)")
	cause := end("erin", event.OutcomeOK, "", "")
	f.want(cause.State == "failing" && strings.Contains(cause.Remedy.Advice, "issuer"), cause)
	cause = end("dana", event.OutcomeOK, "", "")
	f.want(cause.State == "recovered", cause)
}

func TestAMendedLinkGivesWayOnceAnotherHasRefusedTheCall(t *testing.T) {
	f := start(t)
	f.today()
	load := func(lead, planner string) {
		f.Load(Access(roles{"lead": Role(lead), "planner": Role(planner), "worker": Role("*")}))
	}
	states := func(agent string) (all []string) {
		for _, c := range f.why(agent).Causes {
			all = append(all, c.LinkAgent+" "+c.State)
		}
		return all
	}
	get := Call{Chain: "lead,planner,worker", Tool: "db__get"}
	load("*", "*")
	f.Call(get)
	load("none/*", "none/*")
	f.calls(3, get)
	load("*", "none/*")
	f.want(slices.Equal(states("worker"), []string{"lead failing"}), states("worker"))
	f.want(slices.Equal(states("lead"), []string{"lead mended"}), states("lead"))
	f.Call(get)
	f.want(slices.Equal(states("worker"), []string{"planner failing", "lead mended"}), states("worker"))

	// A link that still lacks its grant stays failing behind an earlier one.
	load("none/*", "none/*")
	f.Call(get)
	f.want(slices.Equal(states("worker"), []string{"lead failing", "planner failing"}), states("worker"))
}
