package diagnosis_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/internal/stream"
	. "github.com/flightrec/flightrec/recorder/recordertest" //nolint:revive // Scripts read better so.
)

func (f fixture) agents(until string) (lines []string, byName map[string]*pb.AgentState) {
	f.t.Helper()
	f.Flush()
	byName = map[string]*pb.AgentState{}
	for _, a := range expect.Value(f.As(Reader).ListAgents(f.t.Context(), &pb.ListAgentsRequest{Until: until}))(f.t).Agents {
		lines, byName[a.Agent] = append(lines, strings.TrimSpace(a.Agent+" "+a.State+" "+a.Cause)), a
	}
	return lines, byName
}

func (f fixture) calls(n int, c Call) (last *pb.Event) {
	for range n {
		last = f.Call(c)
	}
	return last
}

func TestEveryAgentIsListedWorstFirst(t *testing.T) {
	f := start(t)
	access := func(broken bool) policy.Document {
		all := roles{"denied": Role("*", "!pay/*"), "guarded": Role("*", "!pay/*"), "stray": Role("db/*"), "watched": Role()}
		for _, name := range []string{"broken", "vanished", "rotated", "erring", "unlucky", "inventive", "stopped", "quiet"} {
			all[name] = Role("*")
		}
		if broken {
			all["broken"], all["vanished"] = Role("db/gte"), Role("pay/*")
		}
		d := Access(all)
		d.Agents["watched"] = policy.Agent{Mode: policy.ModeObserve, Owner: "data-team"}
		return d
	}
	f.Load(access(false)).Policy.TokenHints = map[string]*pb.TokenHints{"rotated": {Hints: []string{"old"}}}
	f.Now = time.Now().Add(-10 * time.Minute)
	for _, name := range []string{"broken", "vanished", "rotated", "erring", "unlucky", "inventive", "watched", "stopped"} {
		f.Call(Call{Chain: name, Tool: "db__get"})
	}
	edit := f.Load(access(true))
	began := f.Call(Call{Chain: "broken", Tool: "db__get"})
	f.calls(4, Call{Chain: "broken", Tool: "db__get"})
	f.Add(&pb.Event{Kind: event.KindAuthFailed, TokenHint: "old"}, "")
	f.calls(3, Call{Chain: "erring", Tool: "db__get", Fails: "error"})
	f.calls(2, Call{Chain: "unlucky", Tool: "db__get", Fails: "error"})
	f.Call(Call{Chain: "unlucky", Tool: "db__get"})
	f.calls(2, Call{Chain: "unlucky", Tool: "db__get", Fails: "error"})
	f.calls(50, Call{Chain: "denied", Tool: "pay__refund"})
	f.calls(9, Call{Chain: "guarded", Tool: "pay__refund"})
	f.Call(Call{Chain: "guarded", Tool: "db__get"})
	f.Call(Call{Chain: "stray", Tool: "pay__refund"})
	f.Call(Call{Chain: "stray", Tool: "db__get"})
	for i := range 20 {
		f.Call(Call{Chain: "inventive", Tool: fmt.Sprint("db__invented_", i)})
	}
	f.Flush()
	operator := stream.NewPublisher(f.Stream, stream.PublisherOptions{Role: event.RoleRecorder})
	defer operator.Close(t.Context())
	expect.NoError(t, operator.Publish(t.Context(), event.Record{Event: &pb.Event{Kind: event.KindAgentSuspended, Agent: "stopped", User: "ann", Reason: "looping"}}))

	lines, agents := f.agents("")
	f.want(slices.Equal(lines, []string{
		"broken failing not_granted", "erring failing tool_error", "rotated failing unauthenticated", "vanished failing not_granted",
		"inventive failing unknown_tool", "denied failing explicit_deny", "stopped suspended suspended", "watched observed",
		"guarded ok", "unlucky ok", "stray ok", "quiet idle",
	}), strings.Join(lines, "\n"))
	broken := agents["broken"]
	f.want(broken.Since.AsTime().Equal(began.Time.AsTime()) && broken.Tool == "get" && broken.Calls == 6 && broken.Refused == 5 && !broken.ByDesign, broken)
	f.want(agents["vanished"].Since.AsTime().Equal(edit.Time.AsTime()), agents["vanished"])
	f.want(agents["denied"].ByDesign && agents["watched"].Owner == "data-team" && strings.Contains(agents["stopped"].Summary, "ann: looping"), agents)

	then := f.Wait(time.Second)
	f.Load(access(false))
	f.Call(Call{Chain: "rotated", Tool: "db__get"})
	f.Call(Call{Chain: "erring", Tool: "db__get"})
	_, agents = f.agents("")
	for _, name := range []string{"broken", "vanished", "rotated", "erring"} {
		f.want(agents[name].State == "ok" && agents[name].Cause == "" && agents[name].Since == nil, agents[name])
	}
	_, agents = f.agents(then)
	f.want(agents["broken"].State == "failing", agents["broken"])
}

func TestADelegatedCallThatStoppedWorkingIsToldFromOneThatNeverDid(t *testing.T) {
	f := start(t)
	f.today()
	f.Load(Access(roles{"a": Role("*"), "b": Role("*"), "lost": Role("*"), "never": Role()}))
	f.Call(Call{Chain: "lost,a", Tool: "db__get"})
	f.Load(Access(roles{"a": Role("*"), "b": Role("*"), "lost": Role(), "never": Role()}))
	for _, chain := range []string{"lost,a", "never,b", "a", "b"} {
		f.Call(Call{Chain: chain, Tool: "db__get"})
	}
	lines, _ := f.agents("")
	f.want(slices.Equal(lines[:2], []string{"a failing not_granted", "b ok"}), lines)
}

func TestASecondBreakHasItsOwnEditAndBeginning(t *testing.T) {
	for name, usedBetween := range map[string]bool{"used in between": true, "only mended in between": false} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			f.today()
			load := func(resource string) *pb.Event { return f.Load(Access(roles{"a": Role(resource)})) }
			get := Call{Chain: "a", Tool: "db__get"}
			load("db/get")
			f.Call(get)
			load("db/first")
			f.Call(get)
			load("db/get")
			if usedBetween {
				f.Call(get)
			}
			began := load("db/second")
			for range 2 {
				_, agents := f.agents("")
				f.want(agents["a"].State == "failing" && agents["a"].Since.AsTime().Equal(began.Time.AsTime()), agents["a"])
				began = f.Call(get)
			}
		})
	}
}

func TestARemovedAgentIsListedWhileItSignsInAndEachRemovalIsItsOwn(t *testing.T) {
	f := start(t)
	f.today()
	present := func() {
		f.Load(Access(roles{"a": Role("*"), "b": Role("*")})).Policy.TokenHints = map[string]*pb.TokenHints{"a": {Hints: []string{"its"}}}
	}
	var then string
	for range 2 {
		present()
		if then != "" {
			_, agents := f.agents(then)
			f.want(agents["a"].GetState() == "failing", agents)
		}
		removal := f.Load(Access(roles{"b": Role("*")}))
		lines, _ := f.agents("")
		f.want(slices.Equal(lines, []string{"b idle"}), lines)
		refused := f.Add(&pb.Event{Kind: event.KindAuthFailed, TokenHint: "its"}, "")
		_, agents := f.agents("")
		f.want(agents["a"].GetState() == "failing" && agents["a"].Since.AsTime().Equal(refused.Time.AsTime()), agents)
		token := f.why("a").RetiredTokens[0]
		f.want(token.Retired.AsTime().Equal(removal.Time.AsTime()) && strings.Contains(token.Remedy.Advice, "put it back"), token)
		then = f.Wait(time.Second)
	}
}

func TestTwoBadEditsAreBothUndone(t *testing.T) {
	f := start(t)
	f.today()
	get := Call{Chain: "a", Tool: "db__get"}
	f.Load(Access(roles{"a": Role("db/get")}))
	f.Call(get)
	d := Access(roles{"a": Role("bd/get")})
	f.Load(d)
	f.Call(get)
	f.Load(policy.Document{Roles: d.Roles, Agents: map[string]policy.Agent{"a": {}}})
	f.Call(get)
	cause := f.why("a").Causes[0]
	f.want(strings.Contains(cause.Remedy.Advice, "undo the edit") && strings.Contains(cause.Remedy.Advice, "give it back"), cause)
}

func TestAnAgentFailsByItsNewestRefusedDelegationThatOnceWorked(t *testing.T) {
	const agents, links, tools = 12, 5, 8
	f, random := start(t), rand.New(rand.NewPCG(1, 2))
	f.today()
	load := func(ofLinks policy.Role) {
		access := roles{}
		for i := range agents {
			access[fmt.Sprint("agent", i)], access[fmt.Sprint("link", i%links)] = Role("*"), ofLinks
		}
		f.Load(Access(access))
	}
	delegated := func(agent, n int) Call {
		return Call{Chain: fmt.Sprintf("link%d,agent%d", n%links, agent), Tool: fmt.Sprint("db__tool", n/links)}
	}
	for i := range tools {
		f.Pin("db", fmt.Sprint("tool", i))
	}
	load(Role("*"))
	worked := map[string]bool{}
	for agent := range agents {
		for _, n := range random.Perm(links * tools)[:agent%4] {
			f.Call(delegated(agent, n))
			worked[fmt.Sprint(delegated(agent, n))] = true
		}
	}
	load(Role())
	want := map[string]string{}
	for agent := range agents {
		name := fmt.Sprint("agent", agent)
		want[name] = "ok "
		for _, n := range random.Perm(links * tools)[:30] {
			refusal := f.Call(delegated(agent, n))
			if worked[fmt.Sprint(delegated(agent, n))] {
				want[name] = fmt.Sprintf("failing its calls of db__%s for %s are refused", refusal.Tool, refusal.LinkAgent)
			}
		}
		f.Call(Call{Chain: name, Tool: "db__tool0"})
	}
	_, listed := f.agents("")
	for name, state := range want {
		f.want(listed[name].State+" "+listed[name].Summary == state, []any{listed[name], state})
	}
}

func TestALinkIsListedByTheWayThatItRefusesNow(t *testing.T) {
	f := start(t)
	f.Now = time.Now().Add(-5 * time.Minute)
	get := Call{Chain: "lead,planner,worker", Tool: "db__get"}
	for _, step := range []struct{ planner, want string }{
		{"*", "ok"}, {"none/*", "failing not_granted"}, {"!db/*", "failing explicit_deny"}, {"none/*", "failing not_granted"},
	} {
		f.Load(Access(roles{"lead": Role("*"), "planner": Role(step.planner), "worker": Role("*")}))
		f.calls(3, get)
		lines, _ := f.agents("")
		f.want(lines[0] == "worker "+step.want, lines)
		failing := slices.DeleteFunc(f.why("worker").Causes, func(c *pb.Cause) bool { return c.State != "failing" })
		f.want(step.want == "ok" || len(failing) == 1 && "failing "+failing[0].Code == step.want, failing)
	}
}
