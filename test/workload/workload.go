// Package workload makes a seeded history of tool calls for benchmarks and tests.
// Its decisions come from the real evaluator, under the policy that it records first.
package workload

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
)

// Shape describes a workload. The zero value of each field is the standard one.
type Shape struct {
	Seed   uint64
	Agents int // 200
	Tools  int // 500
	// ResultBytes is the mean size of a result's text: 500.
	ResultBytes int
	// Invented is the share of calls that name a tool never named before: 0.
	Invented float64
	// Pinned adds a pin for each tool, after the policy.
	Pinned bool
	// Start is the time of the first call: the start of 2026. A call follows each second.
	Start time.Time
}

const (
	toolsPerAgent = 40
	rules         = 20
	runsAtOnce    = 8
	skew          = 1.1
)

// ToolsPerServer is how many consecutive tools share a server.
const ToolsPerServer = 20

// Generator yields the events of a workload. It is not safe for concurrent use.
type Generator struct {
	shape  Shape
	source *rand.PCG
	random *rand.Rand
	policy *policy.Policy

	granted [][]int // for each agent, its tools, most used first
	holders [][]int // for each tool, the agents that have it

	agents, ownTools, anyTools, words *rand.Zipf
	vocabulary                        []string

	runs    [runsAtOnce]run
	calls   int
	pending []event.Record
}

type run struct {
	id          string
	agent, left int
}

// Agent names the i-th most active agent.
func Agent(i int) string { return fmt.Sprintf("agent-%03d", i) }

// Tool names the i-th most granted tool.
func Tool(i int) (server, tool string) {
	verbs := []string{"get", "list", "search", "create", "update", "export", "refund"}
	return fmt.Sprintf("server%02d", i/ToolsPerServer), fmt.Sprintf("%s_item_%d", verbs[i%len(verbs)], i)
}

// OrderID is the value that only the i-th call's arguments hold.
func (s Shape) OrderID(i int) string {
	return fmt.Sprintf("ord-%012x", (uint64(i)+s.Seed<<32)*0x9e3779b97f4b&(1<<48-1))
}

// New starts a workload.
func New(shape Shape) (*Generator, error) {
	shape.Agents, shape.Tools = cmp.Or(shape.Agents, 200), max(cmp.Or(shape.Tools, 500), 2*toolsPerAgent)
	shape.ResultBytes = cmp.Or(shape.ResultBytes, 500)
	shape.Start = cmp.Or(shape.Start, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	source := rand.NewPCG(shape.Seed, 1)
	g := &Generator{shape: shape, source: source, random: rand.New(source), holders: make([][]int, shape.Tools)}
	zipf := func(n int) *rand.Zipf { return rand.NewZipf(g.random, skew, 1, uint64(n-1)) }
	g.agents, g.ownTools, g.anyTools = zipf(shape.Agents), zipf(toolsPerAgent), zipf(shape.Tools)
	g.vocabulary = vocabulary(g.random)
	g.words = zipf(len(g.vocabulary))

	if err := g.load(g.document()); err != nil {
		return nil, err
	}
	for i := 0; shape.Pinned && i < shape.Tools; i++ {
		server, tool := Tool(i)
		g.pending = append(g.pending, event.Record{Event: &pb.Event{
			Time: timestamppb.New(shape.Start), Kind: event.KindDescriptorPinned, Replica: "gateway-1", Server: server, Tool: tool,
			DescriptorDetail: &pb.DescriptorDetail{Listing: server, After: &pb.DescriptorVersion{Json: fmt.Sprintf(`{"name":%q}`, tool)}},
		}})
	}
	return g, nil
}

// Sequel makes a new generator yield only calls, and other ones for each n above 0. They are
// the same agents' under the same policy, so they can follow the workload's own in a log.
func (g *Generator) Sequel(n uint64) {
	g.shape.Seed, g.pending = g.shape.Seed+n, nil
	g.source.Seed(g.shape.Seed, 1)
}

// RevokeAll empties every role, as a bad edit of the policy would.
func (g *Generator) RevokeAll() error {
	d := g.policy.Document()
	d.Roles = maps.Clone(d.Roles)
	for name := range d.Roles {
		d.Roles[name] = policy.Role{}
	}
	return g.load(d)
}

func (g *Generator) load(d policy.Document) (err error) {
	if g.policy, err = policy.Compile(d); err != nil {
		return fmt.Errorf("compile the workload's policy: %w", err)
	}
	g.pending = append(g.pending, event.Record{Event: &pb.Event{
		Time: timestamppb.New(g.shape.Start.Add(time.Duration(g.calls) * time.Second)), Kind: event.KindPolicyLoaded, Replica: "gateway-1",
		PolicyDigest: g.policy.Digest(), Policy: &pb.LoadedPolicy{Document: string(g.policy.Encoded())},
	}})
	return nil
}

// Policy is the one in force.
func (g *Generator) Policy() *policy.Policy { return g.policy }

// document gives each agent its own tools. The last few tools are barred to all:
// some by a rule each, and the very last by a deny.
func (g *Generator) document() policy.Document {
	permission := func(effect policy.Effect, tool int) policy.Permission {
		return policy.Permission{Effect: effect, Resource: policy.Resource(Tool(tool)), Actions: []string{"invoke"}}
	}
	d := policy.Document{Roles: map[string]policy.Role{}, Agents: map[string]policy.Agent{}, ToolPolicy: &policy.ToolPolicy{Default: policy.Allow}}
	common := []policy.Permission{permission(policy.Deny, g.barred(rules))}
	for i := range rules {
		server, tool := Tool(g.barred(i))
		common = append(common, permission(policy.Allow, g.barred(i)))
		d.ToolPolicy.Rules = append(d.ToolPolicy.Rules, policy.Rule{
			Action: policy.Deny, Server: server, Tool: tool, Reason: fmt.Sprintf("Control %d keeps %s for operators", i, tool),
		})
	}
	d.Roles["common"] = policy.Role{Permissions: common}
	for agent := range g.shape.Agents {
		var tools []int
		var role policy.Role
		for len(tools) < toolsPerAgent {
			if tool := int(g.anyTools.Uint64()); tool < g.barred(0) && !slices.Contains(tools, tool) {
				tools, g.holders[tool] = append(tools, tool), append(g.holders[tool], agent)
				role.Permissions = append(role.Permissions, permission(policy.Allow, tool))
			}
		}
		g.granted, d.Roles[Agent(agent)] = append(g.granted, tools), role
		d.Agents[Agent(agent)] = policy.Agent{Roles: []string{Agent(agent), "common"}, Owner: fmt.Sprintf("team-%d", agent%20)}
	}
	return d
}

func (g *Generator) barred(i int) int { return g.shape.Tools - 1 - rules + i }

// Next returns the next event.
func (g *Generator) Next() event.Record {
	if len(g.pending) == 0 {
		g.pending = g.call()
	}
	next := g.pending[0]
	g.pending = g.pending[1:]
	return next
}

func (g *Generator) call() []event.Record {
	at := g.shape.Start.Add(time.Duration(g.calls)*time.Second + time.Duration(g.random.IntN(500_000))*time.Microsecond)
	r := &g.runs[g.random.IntN(runsAtOnce)]
	if r.left == 0 {
		*r = run{id: g.uuid(g.random.Uint64()), agent: int(g.agents.Uint64()), left: 1 + g.random.IntN(15)}
	}
	r.left--
	c, exists := g.choose(r.agent)
	decision := g.policy.Decide(c, nil)
	ev := func(kind string, at time.Time, id string) *pb.Event {
		return &pb.Event{
			Time: timestamppb.New(at), Kind: kind, Agent: Agent(r.agent), Chain: c.Chain, Links: uint32(len(c.Chain)),
			Server: c.Server, Tool: c.Tool, GrantedBy: decision.GrantedBy, PolicyDigest: g.policy.Digest(),
			Replica: "gateway-1", RunId: r.id, CallId: id,
			TokenHint: strconv.FormatUint(1<<60+uint64(r.agent), 16), RemoteAddress: "10.0.0." + strconv.Itoa(r.agent%250),
		}
	}
	id, took := g.uuid(uint64(at.UnixMilli())<<16|0x7000), time.Duration(200+g.random.IntN(300_000))*time.Microsecond
	call := event.Record{Event: ev(event.KindToolCall, at, id), Payload: g.arguments()}
	ending := event.Record{Event: ev(event.KindToolResult, at.Add(took), id)}
	g.calls++

	e := ending.Event
	e.Duration = durationpb.New(took)
	if decision.Refused() {
		e.Kind, e.Outcome, e.Code, e.Reason = event.KindToolDenied, event.OutcomeRefused, decision.Code, decision.Reason
		e.Link, e.LinkAgent, e.RuleIndex = uint32(decision.Link), decision.LinkAgent, decision.Rule
		if decision.Code != event.CodePolicyDenied {
			e.ToolExists = proto.Bool(exists)
		}
	} else {
		e.Outcome, ending.Payload = event.OutcomeOK, g.result()
		if g.random.IntN(100) == 0 {
			e.Outcome, e.IsError = event.OutcomeFailed, true
		}
	}
	return []event.Record{call, ending}
}

// choose picks a tool and a chain: a quarter delegated, and 8% refused, three
// quarters of those by default.
func (g *Generator) choose(agent int) (c policy.Call, exists bool) {
	tool := g.granted[agent][g.ownTools.Uint64()]
	origin := g.holders[tool][int(g.agents.Uint64())%len(g.holders[tool])]
	delegated := g.random.IntN(4) == 0
	switch n := g.random.IntN(200); {
	case n < 1:
		tool = g.barred(rules)
	case n < 4:
		tool = g.barred(g.random.IntN(rules))
	case n < 16 && delegated && n%2 == 0:
		for try := 0; try < 50 && slices.Contains(g.granted[origin], tool); try++ {
			origin = int(g.agents.Uint64())
		}
	case n < 16:
		for slices.Contains(g.granted[agent], tool) || tool >= g.barred(0) {
			tool = int(g.anyTools.Uint64())
		}
	}
	c.Chain = []string{Agent(agent)}
	if delegated && origin != agent {
		c.Chain = []string{Agent(origin), Agent(agent)}
	}
	c.Server, c.Tool = Tool(tool)
	if g.random.Float64() < g.shape.Invented {
		c.Tool = fmt.Sprintf("invented_%x", g.random.Uint64())
		return c, false
	}
	return c, true
}

func (g *Generator) uuid(high uint64) string {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], high)
	binary.BigEndian.PutUint64(id[8:], g.random.Uint64()>>2|1<<63)
	return id.String()
}
