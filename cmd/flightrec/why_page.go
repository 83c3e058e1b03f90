package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
)

// diagnosisPage lays out a diagnosis: the first few findings in full, and the others a row each.
type diagnosisPage struct {
	page
	*pb.DiagnoseAgentResponse
	// How many more findings may be shown in full, how many rows, and how much of a diff.
	full, rows, diffLines int
	brief                 [][]string
	// hidden counts the findings that have not even a row.
	hidden uint64
	// shown holds the diffs that are already on the page.
	shown map[string]bool
}

func newDiagnosisPage(d *pb.DiagnoseAgentResponse, all bool) *page {
	p := &diagnosisPage{DiagnoseAgentResponse: d, full: 3, rows: 6, diffLines: 4, hidden: d.GetOmittedCauses(), shown: map[string]bool{}}
	if all {
		p.full, p.diffLines = math.MaxInt, math.MaxInt
	}
	p.summary()
	p.tokens(true)
	// What has stopped working leads, whether or not the agent still tries it.
	rest := slices.IndexFunc(d.GetCauses(), func(c *pb.Cause) bool {
		return c.GetState() != "failing" || c.GetLastSuccess() == nil || c.GetRemedy().GetByDesign()
	})
	if rest < 0 {
		rest = len(d.GetCauses())
	}
	for _, cause := range d.GetCauses()[:rest] {
		p.cause(cause, all)
	}
	for _, tool := range d.GetLostTools() {
		p.lostTool(tool)
	}
	for _, cause := range d.GetCauses()[rest:] {
		p.cause(cause, all)
	}
	p.tokens(false)
	if len(p.brief) > 0 {
		p.table([]string{"STATE", "CAUSE", "TOOL", "COUNT", "BEGAN", "LATEST", "FIX"}, p.brief)
		p.line("Add --all to see these in full%s.", unless(p.hidden == 0, fmt.Sprintf(", and %d more", p.hidden)))
	} else if p.hidden > 0 {
		p.heading("%d smaller causes are left out: shorten the period to see them.", p.hidden)
	}
	return &p.page
}

func unless(skip bool, text string) string {
	if skip {
		return ""
	}
	return text
}

func (p *diagnosisPage) summary() {
	p.line("%s  owner: %s  roles: %s%s", p.GetAgent(), cmp.Or(p.GetOwner(), "none"), cmp.Or(strings.Join(p.GetRoles(), ", "), "none"),
		unless(p.GetMode() != "observe", "  mode: observe"))
	calls := fmt.Sprintf("%d of %s failed", p.GetFailedCalls(), countOf(int(p.GetCalls()), "call"))
	if p.GetCalls() == 0 {
		calls = "no call of its own ended"
	}
	p.line("%s to %s: %s%s%s.", formatTime(p.GetSince()), formatTime(p.GetUntil()), calls,
		unless(p.GetRunningCalls() == 0, fmt.Sprintf("; %d still running or of unknown outcome", p.GetRunningCalls())),
		unless(p.GetProposals() == 0, fmt.Sprintf("; %d of %s refused", p.GetRefusedProposals(), countOf(int(p.GetProposals()), "proposal"))))
	if p.GetPast() {
		p.line("That period is over. Each state and fix below is the present one.")
	}
	if by := p.GetSuspension(); by != nil {
		p.line("Suspended by %s, %s: %s", by.GetUser(), formatWhen(by.GetSince()), by.GetNote())
	}
	p.warnings(p.GetWarnings())
	if len(p.GetCauses())+len(p.GetLostTools())+len(p.GetRetiredTokens()) == 0 {
		p.heading("No failure, lost tool or former token was found. Add --since 7d to look further back.")
	}
}

// tokens prints the former tokens that still fail, or else the others.
func (p *diagnosisPage) tokens(failing bool) {
	for _, t := range p.GetRetiredTokens() {
		if (t.GetState() == "failing") == failing {
			p.token(t)
		}
	}
}

func (p *diagnosisPage) token(t *pb.RetiredToken) {
	p.heading("OLD TOKEN  %s with a token that was once its own%s", countOf(int(t.GetCount()), "failed sign-in"),
		unless(t.GetState() == "failing", "; "+t.GetState()))
	p.fact("began", formatWhen(t.GetFirst())+"; latest "+formatAge(t.GetLast())+
		unless(len(t.GetRemoteAddresses()) == 0, ", from "+strings.Join(t.GetRemoteAddresses(), ", ")))
	p.fact("changed", formatTime(t.GetRetired())+"  the token_sha256 that starts "+t.GetTokenHint()+" was removed"+unless(!t.GetRestored(), "; it is back now"))
	p.fact("fix", t.GetRemedy().GetAdvice())
}

// fits takes room for a finding in full, or else gives it a row.
func (p *diagnosisPage) fits(wanted bool, row ...string) bool {
	switch {
	case wanted && p.full > 0:
		p.full--
		return true
	case len(p.brief) < p.rows:
		p.brief = append(p.brief, row)
	default:
		p.hidden++
	}
	return false
}

func (p *diagnosisPage) cause(c *pb.Cause, all bool) {
	name, noun, tool := cmp.Or(c.GetCode(), c.GetType()), "call", event.ToolName(c.GetServer(), c.GetTool())
	if c.GetProposal() {
		noun = "proposal"
	}
	count := countOf(int(c.GetCount()), noun) + unless(c.GetAgent() == p.GetAgent(), " of "+c.GetAgent()) +
		unless(cmp.Or(c.GetLinkAgent(), c.GetAgent()) == c.GetAgent(), " for "+c.GetLinkAgent())
	// What is over is told in full only if nothing else is wrong.
	over := c.GetState() == "recovered" || c.GetState() == "mended"
	state := c.GetState()
	if !p.fits(all || !over || c == p.GetCauses()[0], state, name, tool, count,
		formatAge(c.GetFirst().GetTime()), formatAge(c.GetLast().GetTime()), briefly(c.GetRemedy())) {
		return
	}
	p.heading("%s  %s  %s%s%s", strings.ToUpper(state), name, unless(tool == "", tool+"  "), count,
		unless(!slices.ContainsFunc(p.GetLostTools(), func(t *pb.LostTool) bool { return p.tells(c, t) && !t.GetRestored() }), "; gone from its tool list"))
	reason := c.GetReason()
	if c.RuleIndex != nil {
		reason = fmt.Sprintf("link %d of %d (%s): rule %d: %s", c.GetLink(), c.GetLast().GetLinks(), c.GetLinkAgent(), c.GetRuleIndex(), reason)
	}
	p.fact("reason", reason)
	p.fact("last for", withProof(c.GetLast().GetPrincipal(), c.GetLast().GetPrincipalProven()))
	p.fact("began", formatWhen(c.GetFirst().GetTime())+"; latest "+formatAge(c.GetLast().GetTime())+unless(c.GetLast().GetCallId() == "", ", call "+c.GetLast().GetCallId()))
	p.fact("then", unless(c.GetStateThen() == "", c.GetStateThen()+" at the end of the period"))
	p.story(c.GetLastSuccess(), c.GetLatestSuccess(), c.GetChanges(), c.GetHiddenLinks(), c.GetRemedy())
}

// briefly fits a remedy in a row.
func briefly(r *pb.Remedy) string {
	if r.GetNearestTool() != "" {
		return "did it mean " + r.GetNearestTool() + "?"
	}
	if r.GetByDesign() {
		return "by design"
	}
	return terminal.Cut(r.GetAdvice(), 48)
}

// tells reports whether a cause already tells the story of a lost tool.
func (p *diagnosisPage) tells(c *pb.Cause, t *pb.LostTool) bool {
	return c.GetServer() == t.GetServer() && c.GetTool() == t.GetTool() && c.GetCode() == t.GetCode() &&
		c.GetAgent() == p.GetAgent() && cmp.Or(c.GetLinkAgent(), p.GetAgent()) == p.GetAgent() && !c.GetProposal() &&
		(t.GetRestored() || c.GetState() == "failing")
}

func (p *diagnosisPage) lostTool(t *pb.LostTool) {
	tool := event.ToolName(t.GetServer(), t.GetTool())
	var began string
	if n := len(t.GetChanges()); n > 0 {
		began = formatAge(t.GetChanges()[n-1].GetTime())
	}
	told := slices.ContainsFunc(p.GetCauses(), func(c *pb.Cause) bool { return p.tells(c, t) })
	state, what := "vanished", "is no longer shown it"
	if t.GetRestored() {
		state, what = "restored", "has it back"
	}
	if told || !p.fits(true, state, t.GetCode(), tool, "", began, "", briefly(t.GetRemedy())) {
		return
	}
	p.heading("%s  %s  %s  it used this tool, and %s", strings.ToUpper(state), t.GetCode(), tool, what)
	p.fact("reason", t.GetReason())
	p.story(t.GetLastSuccess(), nil, t.GetChanges(), nil, t.GetRemedy())
}

// story tells of the last success before a cause began and, if there is one, of the latest since.
func (p *diagnosisPage) story(before, latest *pb.Event, changes []*pb.Change, hiddenLinks []string, remedy *pb.Remedy) {
	label := "last ok"
	if latest != nil {
		p.fact(label, formatWhen(latest.GetTime()))
		label = "before"
	}
	if before == nil {
		p.fact(label, "none before it began")
	} else {
		p.fact(label, formatWhen(before.GetTime())+unless(len(changes)+len(hiddenLinks) > 0, "; no change of policy or descriptors explains it"))
	}
	for _, change := range changes {
		if key := formatCount(change.GetPosition()) + change.GetDiff(); p.shown[key] {
			p.fact("changed", formatTime(change.GetTime())+"  "+change.GetSummary()+", as above")
		} else {
			p.change(change, p.diffLines)
			p.shown[key] = true
		}
	}
	p.fact("changed", unless(len(hiddenLinks) == 0, "edits of another team's links are not shown: "+strings.Join(hiddenLinks, ", ")))
	p.fact("fix", remedy.GetAdvice())
	for _, edit := range remedy.GetEdits() {
		for line := range strings.Lines(edit.GetYaml()) {
			p.fact("", strings.TrimSuffix(line, "\n"))
		}
	}
}
