package diagnosis

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

func (a *Agent) addSuccess(tool history.Tool, s success) {
	a.q.successes[tool] = append(a.q.successes[tool], s)
}

// countSuccesses leaves out the chains of calls, which would multiply the groups.
func (s *Survey) countSuccesses(ctx context.Context, agents map[string]*Agent) error {
	q := s.whole
	calls, err := q.view.Count(ctx, succeeded(q.past), 0, event.FieldAgent, event.FieldServer, event.FieldTool, event.FieldMethod)
	if err != nil {
		return err
	}
	for g := range calls.Groups() {
		if a := agents[g.Values[0]]; a != nil {
			a.addSuccess(history.Called(g.Values[1], g.Values[3], g.Values[2]), success{chain: []string{a.Agent}, last: g.Last})
		}
	}
	proposals, err := verdicts.Released(ctx, q.view, q.past)
	for _, g := range proposals {
		if a := agents[g.Agent()]; a != nil {
			a.addSuccess(g.Tool, success{chain: g.Links(), proposal: true, last: g.Last})
		}
	}
	return err
}

// delegation is an agent's calls of a tool with another agent in the chain.
type delegation struct {
	agent *Agent
	tool  history.Tool
	link  string
}

// refusedDelegations returns those that may once have worked. One never has if the agent
// has never used the tool, or if the link that refuses it has never been edited.
func (s *Survey) refusedDelegations(agents map[string]*Agent) map[delegation]uint64 {
	refused, edited := map[delegation]uint64{}, map[string]bool{}
	for _, a := range agents {
		for k := range a.q.failures {
			if !k.blamesAnother() || k.proposal || a.q.successes[k.tool] == nil {
				continue
			}
			if _, known := edited[k.linkAgent]; !known {
				edited[k.linkAgent] = a.q.history.Edited(a.q.end, history.Scope{Agents: []string{k.linkAgent}})
			}
			if edited[k.linkAgent] || !k.steady() {
				refused[delegation{a, k.tool, k.linkAgent}] = 0
			}
		}
	}
	return refused
}

// countDelegated adds, with one count, the last success of each refused delegation.
// A bad edit of the policy can make them tens of thousands, too many for a search each.
func (s *Survey) countDelegated(ctx context.Context, agents map[string]*Agent) error {
	lastSuccess := s.refusedDelegations(agents)
	if len(lastSuccess) == 0 {
		return nil
	}
	callers, servers, links := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for d := range lastSuccess {
		callers[d.agent.Agent], servers[d.tool.Server], links[d.link] = true, true, true
	}
	names := func(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
	like := succeeded(s.whole.past).And(
		filter.Is(event.FieldAgent, names(callers)...), filter.Is(event.FieldServer, names(servers)...), filter.HasLink(names(links)...))
	calls, err := s.whole.view.Count(ctx, like, 0, event.FieldAgent, event.FieldServer, event.FieldTool, event.FieldMethod, event.FieldChain)
	if err != nil {
		return err
	}
	for g := range calls.Groups() {
		d := delegation{agent: agents[g.Values[0]], tool: history.Called(g.Values[1], g.Values[3], g.Values[2])}
		for d.link = range strings.SplitSeq(g.Values[4], event.ChainSeparator) {
			if last, refused := lastSuccess[d]; refused {
				lastSuccess[d] = max(last, g.Last)
			}
		}
	}
	for d, last := range lastSuccess {
		if last != 0 {
			d.agent.addSuccess(d.tool, success{chain: []string{d.link, d.agent.Agent}, last: last})
		}
	}
	return nil
}
