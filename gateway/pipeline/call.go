package pipeline

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/mcp"
	"github.com/flightrec/flightrec/internal/policy"
)

// Longer names and chains are invalid, so every event holds its names whole.
const (
	maxLinkBytes = 256
	maxNameBytes = 8 << 10
	maxRunBytes  = 64 << 10
)

// A Call is on its way through the steps: a call of a tool, made or only proposed, or
// a request for a resource, a prompt or a completion.
type Call struct {
	ID      string
	Arrived time.Time
	// Agent is the authenticated agent, and the last link of Chain.
	Agent string
	Chain []string
	RunID string
	// Principal is the person for whom the agent acts, as recorded. Policy sees only the token's.
	Principal string

	// Server is empty if the name does not tell it.
	Server string
	// Method and Tool are as in the call's events.
	Method, Tool string
	// URI is the resource that is read. Listed says that its server lists it or is taken to
	// have it, so that there is no pin to find; if not, Tool is a template.
	URI    string
	Listed bool
	// Arguments is a JSON object that package inspect has checked. If Dropped is
	// set, it is only the start of that many bytes.
	Arguments []byte
	Dropped   int64
	// Meta holds the members of `_meta` that the tool would get from the agent,
	// separated by commas.
	Meta []byte
	// ApprovalID is the approval that the agent names, if it names one.
	ApprovalID string
	// State is the requestState of a call that continues another.
	State string
	// Proposal marks a call that a model proposed.
	Proposal bool

	// policy decides the whole call, whatever is loaded meanwhile.
	policy *policy.Policy
	sender sender
	held   holdings
	// offeredBy is set for a proposal that names no server.
	offeredBy []string
	// mayReach lists the servers of every tool that a proposal's name may mean.
	mayReach []string
	// grant is the decision of step 3, and approved that of steps 6 and 7.
	grant    policy.Decision
	approved policy.Decision
	approval string
	// use is set while the call holds an approval that it has spent.
	use    *approvals.Use
	exists bool
	// awaited is set if the item has no pin, and neither has the rest of its server yet.
	awaited bool
	// round is what State holds.
	round   approvals.Round
	excused excuse
	// opened is set once the log has the call's first record, or will get it.
	opened bool
	// overdue is set if the audit timeout ran out at step 7. The refusal, which is
	// `audit_unavailable`, then does not wait a second time.
	overdue bool
	// stalled is set if the audit timeout ran out at step 1, so the first record does not wait.
	stalled bool
	// late is set if a record was still queued when its wait ended.
	late bool
	// measured is set once it is known whether the arguments are within bounds.
	measured, oversized bool
	// recorded is filled by Pipeline.redacted.
	recorded sent
}

// Policy is the policy that was in force when the call arrived.
func (c *Call) Policy() *policy.Policy { return c.policy }

// ProvenPrincipal is the person whom the agent's token proves, or "".
func (c *Call) ProvenPrincipal() string { return c.sender.agent.Principal }

// TokenTerms is the same for two of a person's tokens only if they delegate the same.
func (c *Call) TokenTerms() string { return c.sender.agent.Terms }

// Item names what the call is for, as pins and policy do.
func (c *Call) Item() string { return event.Item(c.Method, c.Tool) }

// ToolExists reports whether Decide found the tool pinned. If not, the caller may
// have invented its name.
func (c *Call) ToolExists() bool { return c.exists }

// Attribute sets the call's chain, principal and run from the request's headers, and checks
// its names. A run id or principal that is already set stands, unless the token proves
// another principal. Even with a refusal, which is
// `invalid_request`, the call is fit to be recorded.
func (c *Call) Attribute(header http.Header) *Refusal {
	c.RunID = cmp.Or(c.RunID, header.Get(mcp.HeaderRunID), TraceID(header.Get(mcp.HeaderTraceparent)))
	fault := cmp.Or(c.setChain(header[mcp.HeaderAgentChain]), c.setPrincipal(header[mcp.HeaderOnBehalfOf]))
	if len(c.RunID) > maxRunBytes {
		c.RunID, fault = cut(c.RunID, maxRunBytes), fmt.Sprintf("the run id is longer than %d bytes", maxRunBytes)
	}
	if len(c.Server) > maxNameBytes || len(c.Tool) > maxNameBytes {
		c.Server, c.Tool = cut(c.Server, maxNameBytes), cut(c.Tool, maxNameBytes)
		fault = fmt.Sprintf("the tool's name is longer than %d bytes", maxNameBytes)
	}
	c.RunID, c.Server, c.Tool = event.Text(c.RunID), event.Text(c.Server), event.Text(c.Tool)
	if fault != "" {
		return Invalid(fault)
	}
	return nil
}

// Invalid is the refusal of a request that cannot be understood.
func Invalid(reason string) *Refusal {
	return &Refusal{Code: event.CodeInvalidRequest, Reason: reason}
}

// setPrincipal leaves the call without an asserted principal if that has a fault.
func (c *Call) setPrincipal(headers []string) (fault string) {
	asserted := strings.TrimSpace(c.Principal)
	c.Principal = c.sender.agent.Principal
	if c.Principal != "" {
		return ""
	}
	if asserted == "" && len(headers) > 0 {
		asserted = headers[0]
		if slices.ContainsFunc(headers, func(other string) bool { return other != asserted }) {
			return "On-Behalf-Of was sent more than once, with different names"
		}
	}
	if !auth.IsName(asserted) {
		return fmt.Sprintf("the principal is longer than %d bytes or has a control character", auth.MaxNameBytes)
	}
	c.Principal = event.Text(asserted)
	return ""
}

// setChain reads every Agent-Chain header as one list, so a second header cannot
// hide a link. With a fault, the chain keeps the proven links alone.
func (c *Call) setChain(headers []string) (fault string) {
	var chain []string
	for _, header := range headers {
		for name := range strings.SplitSeq(header, ",") {
			switch name = strings.Trim(name, " \t"); {
			case name == "":
			case len(name) > maxLinkBytes:
				return fmt.Sprintf("a name in Agent-Chain is longer than %d bytes", maxLinkBytes)
			case len(chain) <= policy.MaxLinks:
				chain = append(chain, event.Text(name))
			}
		}
	}
	chain, err := policy.Chain(chain, c.Agent, c.sender.agent.Delegators...)
	if err != nil {
		return fmt.Sprintf("Agent-Chain has more than %d links, counting the caller", policy.MaxLinks)
	}
	c.Chain = chain
	return ""
}

// TraceID returns the trace id of a W3C traceparent, or "" if it has none.
func TraceID(traceparent string) string {
	const start, end = 3, 35
	if len(traceparent) < len("00--0123456789abcdef-00")+end-start || traceparent[start-1] != '-' || traceparent[end] != '-' {
		return ""
	}
	id := traceparent[start:end]
	if strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// cut returns at most limit bytes of text, and splits no character.
func cut[Text ~string | ~[]byte](text Text, limit int) Text {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > max(0, limit-utf8.UTFMax) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
