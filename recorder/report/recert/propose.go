package recert

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/internal/terminal"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/replay"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

// Propose narrows the policy now in force to what was let through in a period, and
// replays the result. It gives back nothing that has been taken away since. The
// present access file, which may be empty, supplies what the log does not hold.
func Propose(ctx context.Context, v *store.View, h *history.History, since, until time.Time, accessFile []byte) (*pb.ProposeAccessResponse, error) {
	current, warnings, err := accessAt(h, h.Now())
	if err != nil {
		return nil, err
	}
	carried, err := readCarried(accessFile, current.Document())
	if err != nil {
		return nil, err
	}
	var groups iter.Seq[verdicts.Group]
	var needed map[string]map[history.Tool]bool
	var failing map[agentTool]uint64
	counts, counting := errgroup.WithContext(ctx)
	counts.Go(func() (err error) {
		if groups, err = verdicts.Tally(counting, v, verdicts.During(since, until)); err == nil {
			needed = needs(current.Policy, groups)
		}
		return err
	})
	counts.Go(func() (err error) {
		failing, err = alwaysFailing(counting, v, verdicts.During(since, until))
		return err
	})
	if err := counts.Wait(); err != nil {
		return nil, err
	}
	out := &pb.ProposeAccessResponse{Warnings: append(warnings, warnOfFailures(failing, needed)...)}
	settings, err := settingsNeeded(ctx, v, verdicts.During(since, until))
	if err != nil {
		return nil, err
	}
	out.Warnings = append(out.Warnings, settings...)
	proposed, err := policy.Compile(narrow(current.Policy, needed, out))
	if err != nil {
		return nil, fmt.Errorf("compile the proposal: %w", err)
	}
	if len(accessFile) == 0 {
		out.Warnings = append(out.Warnings, "the proposal has no token hashes or agent files: give the present access file to have them carried over")
	}
	since = later(since, h.Versions[0].Time)
	heading := fmt.Sprintf("# Least privilege: what each agent used from %s to %s,\n# within policy %.12s.\n",
		formatTime(since), formatTime(h.End(until)), current.Digest())
	for _, setting := range settings {
		heading += "# " + terminal.Line(setting) + "\n"
	}
	if out.AccessYaml, err = writeAccess(heading, proposed.Document(), carried); err != nil {
		return nil, err
	}
	out.ReachBefore, out.ReachAfter = current.totalReach(), newAccess(proposed, current.tools).totalReach()
	out.Replay, err = replay.Run(ctx, v, h, replay.Request{Proposed: proposed, Since: since, Until: until, Counted: groups})
	return out, err
}

// needs returns the tools for which each agent was a link of a call that was allowed
// or held, and that its permissions still allow, with no end in sight.
func needs(current *policy.Policy, groups iter.Seq[verdicts.Group]) map[string]map[history.Tool]bool {
	needed, finally := map[string]map[history.Tool]bool{}, lasting(current)
	for g := range groups {
		if g.Verdict != verdicts.Allowed && g.Verdict != verdicts.Held || g.Tool.Server == "" {
			continue
		}
		for _, agent := range g.Links() {
			if needed[agent][g.Tool] || !lasts(current, finally, agent, g.Tool) {
				continue
			}
			if needed[agent] == nil {
				needed[agent] = map[history.Tool]bool{}
			}
			needed[agent][g.Tool] = true
		}
	}
	return needed
}

type agentTool struct {
	agent string
	tool  history.Tool
}

// alwaysFailing counts the calls of each link and tool of which no call worked.
func alwaysFailing(ctx context.Context, v *store.View, period filter.Filter) (map[agentTool]uint64, error) {
	results, err := v.Count(ctx, ran(period), 0, event.FieldChain, event.FieldServer, event.FieldTool, event.FieldOutcome, event.FieldMethod)
	if err != nil {
		return nil, err
	}
	failed, worked := map[agentTool]uint64{}, map[agentTool]bool{}
	for g := range results.Groups() {
		links := strings.Split(g.Values[0], event.ChainSeparator)
		slices.Sort(links)
		for _, agent := range slices.Compact(links) {
			if key := (agentTool{agent, history.Called(g.Values[1], g.Values[4], g.Values[2])}); g.Values[3] == event.OutcomeFailed {
				failed[key] += g.Count
			} else {
				worked[key] = true
			}
		}
	}
	maps.DeleteFunc(failed, func(key agentTool, _ uint64) bool { return worked[key] })
	return failed, nil
}

// warnOfFailures names the tools that an agent is given although no call of them worked.
func warnOfFailures(failing map[agentTool]uint64, needed map[string]map[history.Tool]bool) (warnings []string) {
	for key, calls := range failing {
		if needed[key.agent][key.tool] {
			warnings = append(warnings, fmt.Sprintf("%s is granted %s although every call of it failed (%d in all): take it out unless it is needed", key.agent, key.tool, calls))
		}
	}
	slices.Sort(warnings)
	return warnings
}

// narrow gives each agent a role of its own with exact names, and enforces it. Roles
// keep their denies, which go on guarding against the next wide grant.
func narrow(current *policy.Policy, needed map[string]map[history.Tool]bool, out *pb.ProposeAccessResponse) policy.Document {
	finally := lasting(current)
	old := finally.Document()
	d := policy.Document{Roles: map[string]policy.Role{}, Agents: map[string]policy.Agent{}, Users: old.Users, ToolPolicy: old.ToolPolicy}
	for name, role := range old.Roles {
		denies := slices.DeleteFunc(slices.Clone(role.Permissions), func(p policy.Permission) bool { return p.Effect != policy.Deny })
		if len(denies) > 0 {
			d.Roles[name] = policy.Role{Permissions: denies}
		}
	}
	guards := maps.Clone(d.Roles)
	for _, name := range slices.Sorted(maps.Keys(old.Agents)) {
		agent := old.Agents[name]
		agent.Mode = ""
		agent.Roles = slices.DeleteFunc(slices.Clone(agent.Roles), func(role string) bool { return guards[role].Permissions == nil })
		if own := ownRole(finally, name, needed[name], out); len(own.Permissions) > 0 {
			role := freeRole(d, name)
			d.Roles[role], agent.Roles = own, append(agent.Roles, role)
			slices.Sort(agent.Roles)
		}
		d.Agents[name] = agent
	}
	keepTemporary(d, current.Document())
	return d
}

func ownRole(current *policy.Policy, agent string, tools map[history.Tool]bool, out *pb.ProposeAccessResponse) (role policy.Role) {
	for tool := range tools {
		held := slices.DeleteFunc(current.Matching(agent, tool.Server, tool.Name), func(g *policy.Grant) bool { return g.Effect != policy.Allow })
		switch method, name := event.SplitItem(tool.Name); {
		case !current.Observes(agent) && current.Authorize(tool.Call(agent)).Effect == policy.Undecidable:
			// Naming the template would give the agent URIs that it has not had.
		case name == policy.AnyURI, isWildcard(name) && (method != event.MethodRead || !policy.IsTemplate(name)):
			// A server chooses its tools' names, and must not get a wildcard by naming one "*".
			out.Warnings = append(out.Warnings, fmt.Sprintf("no permission can name only %s, so %s keeps the grant that it has for it, if any", tool, agent))
			held = held[:min(len(held), 1)]
		default:
			role.Permissions, held = append(role.Permissions, policy.Allowing(tool.Resource())), nil
		}
		for _, g := range held {
			role.Permissions = append(role.Permissions, policy.Permission{Effect: policy.Allow, Resource: g.Resource, Actions: []string{policy.Action(tool.Resource())}})
		}
	}
	compare := func(a, b policy.Permission) int {
		return cmp.Or(strings.Compare(a.Resource, b.Resource), slices.Compare(a.Actions, b.Actions))
	}
	slices.SortFunc(role.Permissions, compare)
	role.Permissions = slices.CompactFunc(role.Permissions, func(a, b policy.Permission) bool { return compare(a, b) == 0 })
	return role
}

func (a *access) totalReach() (pairs uint32) {
	for agent := range a.Document().Agents {
		grants, _ := a.grants(agent)
		pairs += uint32(len(a.reach(agent, grants)))
	}
	return pairs
}
