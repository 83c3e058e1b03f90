package pipeline

import (
	"context"
	"fmt"

	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/pins"
	"github.com/flightrec/flightrec/internal/policy"
)

// Decide takes a call through steps 3 to 7, and returns nil if it may go on. The
// caller must then record it with Allow, or else with Refuse.
func (p *Pipeline) Decide(ctx context.Context, c *Call) *Refusal {
	if refusal := p.barred(ctx, c); refusal != nil {
		return refusal
	}
	subject := policy.Call{Chain: c.Chain, Server: c.Server, Tool: c.Item(), Principal: c.ProvenPrincipal()}
	if c.Proposal && c.Server == "" {
		// The agent runs this tool itself, so there is no grant or pin to check.
		subject.OfferedBy = c.offeredBy
		return p.govern(ctx, c, subject)
	}
	tool := p.findPin(c)
	if tool == nil && !p.pins.Loaded() {
		return Uninformed()
	}

	refusal := c.authorize(subject) // step 3
	if refusal == nil && p.mayBeNew(c) {
		p.relist(ctx, c.Server, c.Agent)
		tool = p.findPin(c)
	}
	if refusal == nil {
		refusal = p.checkPin(c, tool) // step 4
	}
	if refusal == nil {
		refusal = p.checkPrincipal(c)
	}
	if refusal == nil {
		refusal = p.govern(ctx, c, subject) // steps 5 to 7
	}
	if refusal != nil {
		refusal.Hidden = !c.exists && !c.awaited || !c.visible()
	}
	return refusal
}

// findPin notes whether the call's item exists, and returns its pin. A listed resource has none.
func (p *Pipeline) findPin(c *Call) *pins.Tool {
	pin := p.pinOf(c)
	missing := pin == nil && !c.Listed
	c.awaited = missing && p.pins.Awaits(c.Server)
	if missing && !c.awaited {
		pin = p.pinOf(c) // The pins may have come just now.
	}
	c.exists = c.Listed || pin != nil
	return pin
}

func (p *Pipeline) pinOf(c *Call) *pins.Tool {
	switch {
	case c.Method == "":
		return p.pins.Snapshot().Lookup(c.Server, c.Tool)
	case !c.Listed:
		return p.pins.Snapshot().Item(c.Server, c.Item())
	}
	return nil
}

// visible reports whether the agent may know of the call's item. A URI is hidden unless
// the agent may read it, or a refusal would tell the listed ones from the rest.
// What an ended role allowed is no secret from the agent that held it.
func (c *Call) visible() bool {
	alone := policy.Call{Chain: []string{c.Agent}, Server: c.Server, Tool: c.Item()}
	if c.policy.AuthorizeURI(alone, c.URI).EndedRole != "" {
		return c.policy.Listable(c.Agent, c.Server, c.Item())
	}
	return c.policy.Visible(c.Agent, c.Server, c.Item()) && (c.URI == "" || !c.policy.AuthorizeURI(alone, c.URI).Refused())
}

// authorize is step 3: every link has a grant.
func (c *Call) authorize(subject policy.Call) *Refusal {
	if c.Server == "" {
		return nil // there is no resource to grant, and step 4 finds no such tool
	}
	if c.grant = c.policy.AuthorizeURI(subject, c.URI); !c.grant.Refused() {
		return nil
	}
	refusal := refusalOf(c.grant)
	refusal.ToolExists = &c.exists
	return refusal
}

// checkPin is step 4: the tool is the one that was pinned.
func (p *Pipeline) checkPin(c *Call, tool *pins.Tool) *Refusal {
	var reason string
	switch {
	case c.passesIfAdded() && p.added(c):
		c.exists, reason = true, pins.ReasonAdded(c.Item())
	case c.awaited:
		return &Refusal{Code: event.CodeUpstreamUnavailable, Reason: "the server's first list of tools has not been pinned yet"}
	case !c.exists:
		return &Refusal{Code: event.CodeUnknownTool, Reason: c.whyUnknown(), ToolExists: &c.exists}
	case tool != nil && tool.NotDeployed():
		return &Refusal{Code: event.CodeUpstreamUnavailable, Reason: "the server runs its previous version, which does not have this"}
	case tool != nil && tool.Changed():
		reason = pins.ReasonChanged
	default:
		return nil
	}
	need := "the change accepted, with flightrec descriptors --server " + c.Server
	return c.Excuse(&Refusal{Code: event.CodeDescriptorChanged, Reason: reason}, need)
}

// checkPrincipal refuses, before anyone is asked to approve it, a call for which its server could get no token.
func (p *Pipeline) checkPrincipal(c *Call) *Refusal {
	if c.ProvenPrincipal() != "" || c.Proposal || !p.config.Servers[c.Server].AsPrincipal() {
		return nil
	}
	return &Refusal{Code: event.CodePrincipalRequired, Reason: "the server " + c.Server + " is called as a person, and the agent's token proves no principal"}
}

// passesIfAdded reports whether a call has no pin, and needs none if its server has added the item.
func (c *Call) passesIfAdded() bool {
	return !c.exists && c.Observed() && c.Method != event.MethodRead
}

// mayBeNew reports whether a call is about to be refused for want of a newer list.
func (p *Pipeline) mayBeNew(c *Call) bool {
	return c.passesIfAdded() && p.relist != nil && !p.added(c)
}

// added reports whether an upgrade has added the call's item. No tool's name finds another kind.
func (p *Pipeline) added(c *Call) bool {
	return (c.Method != "" || event.IsTool(c.Tool)) && p.pins.Snapshot().Added(c.Server, c.Item())
}

func (c *Call) whyUnknown() string {
	switch {
	case c.Method == event.MethodRead:
		return "no server lists the URI or has a pinned template for it, and no single permitted server could have it"
	case c.Method != "":
		return "no such prompt or template is pinned"
	case c.Server == "":
		return "the name is not of the form server__tool"
	default:
		return "no tool of that name is pinned"
	}
}

// Recheck repeats steps 1 and 4 for a call that is about to be sent. While it waited,
// an agent may have been suspended, its token withdrawn, or its server upgraded to another descriptor.
func (p *Pipeline) Recheck(ctx context.Context, c *Call) *Refusal {
	if refusal := p.barred(ctx, c); refusal != nil {
		return refusal
	}
	refusal := p.checkPin(c, p.findPin(c))
	if refusal != nil {
		refusal.Hidden = !c.exists
	}
	return refusal
}

// govern holds the steps that read the arguments.
func (p *Pipeline) govern(ctx context.Context, c *Call, subject policy.Call) *Refusal {
	input, refusal := p.measure(c) // step 5
	if refusal != nil {
		return refusal
	}
	room := p.memory.decisions.Claim(c.Agent, 1)
	defer room.Release()
	if refusal := p.resume(ctx, c, room); refusal != nil {
		return refusal
	}
	decision, refusal := p.judge(ctx, c, subject, input, room) // step 6
	switch {
	case refusal != nil:
		return refusal
	case decision.Refused():
		return refusalOf(decision)
	}
	if refusal := p.sealable(c); refusal != nil || decision.Effect != policy.RequireApproval {
		return refusal
	}
	if inherited, refusal := p.inherit(c, decision); inherited || refusal != nil {
		return refusal
	}
	if room.Take(ctx, policy.Footprint(c.Arguments)) != nil {
		return NoRoom()
	}
	return p.approve(ctx, c, decision) // step 7
}

// measure is step 5: the arguments can be inspected whole.
func (p *Pipeline) measure(c *Call) (*policy.Input, *Refusal) {
	c.measured, c.oversized = true, true
	bounds := p.config.Limits.Bounds()
	if c.Dropped > 0 {
		return nil, &Refusal{Code: event.CodeArgumentsTooLarge, Reason: fmt.Sprintf(
			"the arguments are longer than %d characters or deeper than %d levels and cannot be inspected whole", bounds.Chars, bounds.Depth)}
	}
	input, decision := policy.Inspect(c.Arguments, bounds)
	if decision.Refused() {
		return nil, refusalOf(decision)
	}
	c.oversized = false
	return input, nil
}

// approve is step 7: a user has approved this very call.
func (p *Pipeline) approve(ctx context.Context, c *Call, rule policy.Decision) *Refusal {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.config.Limits.AuditTimeout)
	defer cancel()
	s, e := p.redacted(c), c.binding().Event
	e.RuleIndex, e.Reason, e.Redacted = rule.Rule, rule.Reason, s.inArguments > 0
	if len(c.offeredBy) == 1 {
		// The real call that follows this proposal names the server, and shares the approval.
		e.Server = c.offeredBy[0]
	}
	verdict, err := p.approvals.Check(ctx, approvals.Call{
		Event: e, Owner: c.policy.Document().Agents[c.Agent].Owner, Arguments: c.Arguments, ApprovalID: c.ApprovalID, Requirements: rule.Requirements,
		Recorded: s.arguments, Sealed: p.seal(c, s.arguments, nil, s.secrets[:s.inArguments]),
	})
	if err != nil {
		c.overdue = ctx.Err() != nil
		return &Refusal{Code: event.CodeAuditUnavailable, Reason: "approvals cannot be checked just now", Detail: err.Error()}
	}
	c.approval, c.use = verdict.ApprovalID, verdict.Use
	if verdict.Code == "" {
		c.approved = rule
		return nil
	}
	refusal := refusalOf(rule)
	refusal.Code, refusal.ApprovalID = verdict.Code, verdict.ApprovalID
	return refusal
}

func refusalOf(d policy.Decision) *Refusal {
	return &Refusal{Code: d.Code, Reason: d.Reason, Link: d.Link, RuleIndex: d.Rule, Detail: d.Detail}
}
