package history

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/internal/terminal"
)

// The types of change.
const (
	ChangeAgent      = "agent"
	ChangeRole       = "role"
	ChangeToolsList  = "tools_list"
	ChangeToolPolicy = "tool_policy"
	ChangeDescriptor = "descriptor"
)

// Scope picks the edits that can matter to some agents.
type Scope struct {
	Agents []string
	// Tool, if it has a name, narrows that to their calls of one tool.
	Tool Tool
}

func (s Scope) whole() bool { return s.Tool.Name == "" }

// PolicyChanges returns the edits that came into force after one time and up to
// another, oldest first. The first policy of the log is no edit.
func (h *History) PolicyChanges(after, until time.Time, scope Scope) []*pb.Change {
	return slices.Collect(h.edits(after, until, scope))
}

// Edited reports whether anything within a scope was edited up to a time.
func (h *History) Edited(until time.Time, scope Scope) bool {
	for range h.edits(time.Time{}, until, scope) {
		return true
	}
	return false
}

func (h *History) edits(after, until time.Time, scope Scope) iter.Seq[*pb.Change] {
	return func(yield func(*pb.Change) bool) {
		for i, version := range h.Versions {
			if i == 0 || !version.Time.After(after) || version.Time.After(until) {
				continue
			}
			for _, change := range scope.compare(h.Versions[i-1].Document, version) {
				if !yield(change) {
					return
				}
			}
		}
	}
}

// Difference returns the edits that lead from one policy straight to another. They
// are dated by the last time, up to until, that the second came into force.
func (h *History) Difference(from, to string, until time.Time, scope Scope) []*pb.Change {
	for _, version := range slices.Backward(h.Versions) {
		if before := h.documents[from]; before != nil && version.Digest == to && !version.Time.After(until) {
			version.Ending = version.Ending && from == to
			return scope.compare(before, version)
		}
	}
	return nil
}

// Newest puts changes in order, oldest first, and keeps the last n.
func Newest(n int, lists ...[]*pb.Change) []*pb.Change {
	changes := slices.Concat(lists...)
	slices.SortStableFunc(changes, func(a, b *pb.Change) int {
		return cmp.Or(a.Time.AsTime().Compare(b.Time.AsTime()), cmp.Compare(a.Position, b.Position))
	})
	return changes[max(0, len(changes)-n):]
}

// comparison collects the differences between two policies, within a scope.
type comparison struct {
	Scope
	before, after *policy.Document
	version       Load
	changes       []*pb.Change
}

func (s Scope) compare(before *policy.Document, version Load) []*pb.Change {
	c := comparison{Scope: s, before: before, after: version.Document, version: version}
	kept := map[string]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Agents))) {
		c.agent(name)
		for _, role := range c.after.Agents[name].Roles {
			if slices.Contains(before.Agents[name].Roles, role) {
				kept[role] = true
			}
		}
	}
	for _, role := range slices.Sorted(maps.Keys(kept)) {
		c.role(role)
	}
	if before.ToolPolicy != c.after.ToolPolicy {
		c.add(ChangeToolPolicy, "", "tool_policy edited", c.rules(before.ToolPolicy), c.rules(c.after.ToolPolicy))
	}
	return c.changes
}

func (c *comparison) add(kind, subject, summary string, before, after []string) {
	if !slices.Equal(before, after) {
		c.changes = append(c.changes, &pb.Change{
			Time: timestamppb.New(c.version.Time), Position: c.version.Position, PolicyDigest: c.version.Digest,
			Type: kind, Subject: subject, Summary: summary, Diff: diff(text(before), text(after)),
		})
	}
}

func (c *comparison) agent(name string) {
	old, was := c.before.Agents[name]
	now, is := c.after.Agents[name]
	verb := "edited"
	if was != is {
		verb = map[bool]string{true: "added", false: "removed"}[is]
	}
	if c.version.Ending {
		verb = "lost a role that ended"
	}
	before, after := c.agentLines(c.before, name, now), c.agentLines(c.after, name, old)
	if was != is && len(before)+len(after) == 0 && c.whole() {
		before, after = presence(was), presence(is)
	}
	c.add(ChangeAgent, name, "agent "+name+" "+verb, before, after)
	if was && is && old.Tools != now.Tools &&
		(c.whole() || old.Tools.Has(c.Tool.Server, c.Tool.Name) != now.Tools.Has(c.Tool.Server, c.Tool.Name)) {
		c.add(ChangeToolsList, name, "tools list of "+name+" edited", toolsLines(old.Tools), toolsLines(now.Tools))
	}
}

func presence(present bool) []string {
	if present {
		return []string{"roles: []"}
	}
	return nil
}

// agentLines lays out an agent's mode and owner, and the roles that its other version lacks.
func (c *comparison) agentLines(d *policy.Document, name string, other policy.Agent) (lines []string) {
	agent, ok := d.Agents[name]
	if agent.Mode != other.Mode && ok {
		lines = append(lines, "mode: "+cmp.Or(agent.Mode, policy.ModeEnforce))
	}
	if agent.Owner != other.Owner && agent.Owner != "" && c.whole() {
		lines = append(lines, "owner: "+agent.Owner)
	}
	for _, role := range agent.Roles {
		held := heldAs(agent, role)
		if held == heldAs(other, role) {
			continue
		}
		permissions := slices.DeleteFunc(slices.Clone(d.Roles[role].Permissions), func(p policy.Permission) bool { return !c.concerns(p) })
		for _, p := range permissions {
			lines = append(lines, held+": "+PermissionLine(p))
		}
		if c.whole() && len(permissions) == 0 {
			lines = append(lines, held)
		}
	}
	return lines
}

func (c *comparison) concerns(p policy.Permission) bool {
	return c.whole() || p.Matches(c.Tool.Resource())
}

// role shows all of an edit that touches the scope: a mistyped replacement matches
// nothing, and is just what the reader needs to see.
func (c *comparison) role(name string) {
	before, after := c.before.Roles[name].Permissions, c.after.Roles[name].Permissions
	if Shared(before, after) {
		return
	}
	removed, lost := c.missing(before, after)
	added, gained := c.missing(after, before)
	if lost || gained {
		c.add(ChangeRole, name, "role "+name+" edited", removed, added)
	}
}

// missing lays out the permissions that others lacks, and says whether any is in scope.
func (c *comparison) missing(permissions, others []policy.Permission) (lines []string, inScope bool) {
	present := make(map[string]bool, len(others))
	for _, p := range others {
		present[PermissionLine(p)] = true
	}
	for _, p := range permissions {
		if line := PermissionLine(p); !present[line] {
			lines, inScope = append(lines, line), inScope || c.concerns(p)
		}
	}
	return lines, inScope
}

// rules lays out, in order, the rules that can apply within the scope.
func (c *comparison) rules(tp *policy.ToolPolicy) (lines []string) {
	tp = cmp.Or(tp, &policy.ToolPolicy{})
	for _, r := range tp.Rules {
		_, bare := event.SplitItem(c.Tool.Name)
		onTool := (r.Server == "" || c.Tool.Server == "" || r.Server == c.Tool.Server) && policy.MatchesAny(r.Tool, []string{c.Tool.Name, bare})
		if (c.whole() || onTool) && policy.MatchesAny(r.Agent, c.Agents) {
			lines = append(lines, ruleLine(r))
		}
	}
	return append(lines, "default: "+string(cmp.Or(tp.Default, policy.Allow)))
}

// PermissionLine spells a permission as access.yaml does.
func PermissionLine(p policy.Permission) string {
	actions := slices.Clone(p.Actions)
	for i, action := range actions {
		if !strings.EqualFold(action, policy.ActionInvoke) && action != policy.ActionRead {
			actions[i] = strconv.Quote(action)
		}
	}
	return fmt.Sprintf("{effect: %s, resource: %q, actions: [%s]}", p.Effect, p.Resource, strings.Join(actions, ", "))
}

func ruleLine(r policy.Rule) string {
	var match []string
	for _, field := range [][2]string{
		{"server", r.Server}, {"tool", r.Tool}, {"agent", r.Agent}, {"principal", r.Principal}, {"input_regex", r.InputRegex}, {"when", r.When},
	} {
		if field[1] != "" {
			match = append(match, fmt.Sprintf("%s: %q", field[0], field[1]))
		}
	}
	line := fmt.Sprintf("%s: {%s}", r.Action, strings.Join(match, ", "))
	if r.Reason != "" {
		line += fmt.Sprintf(", reason: %q", r.Reason)
	}
	if len(r.Approvers) > 0 {
		line += fmt.Sprintf(", approvers: %q", r.Approvers)
	}
	if r.Quorum > 1 {
		line += fmt.Sprintf(", quorum: %d", r.Quorum)
	}
	return line
}

func toolsLines(list *policy.Allowlist) []string {
	if list == nil {
		return []string{"(no agent file)"}
	}
	lines := slices.Clone(list.Servers)
	for server, tools := range list.Tools {
		for _, tool := range tools {
			lines = append(lines, server+": "+tool)
		}
	}
	slices.Sort(lines)
	return lines
}

// text keeps each line on one, whatever a name holds.
func text(lines []string) string {
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(terminal.Line(line) + "\n")
	}
	return b.String()
}

// diff returns the lines that differ, each after "-" or "+".
func diff(before, after string) string {
	unified, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), 0) // The edits are of this very text.
	var b strings.Builder
	for _, hunk := range unified.Hunks {
		for _, line := range hunk.Lines {
			if content := strings.TrimSuffix(line.Content, "\n"); line.Kind != udiff.Equal && content != "" {
				b.WriteString(map[udiff.OpKind]string{udiff.Delete: "- ", udiff.Insert: "+ "}[line.Kind] + content + "\n")
			}
		}
	}
	return b.String()
}
