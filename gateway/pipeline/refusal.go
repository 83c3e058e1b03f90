package pipeline

import (
	"net/http"
	"strconv"

	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/rawjson"
)

// Progress says how far a refused call got.
type Progress int

// A call that did not run ends in `tool_denied`; the others end in `tool_result`.
const (
	DidNotRun Progress = iota
	MayHaveRun
	Ran
)

// A Refusal is why a call was not made or its result not passed on.
type Refusal struct {
	// Code and Reason are recorded. A reason holds only policy text and names.
	Code   string
	Reason string
	// Hidden means that the agent cannot see the tool, and is told only that it
	// is unknown.
	Hidden   bool
	Progress Progress
	// Final means that trying again will not help, whatever the code.
	Final bool

	// Status is the HTTP status of a refusal at step 1.
	Status int

	// Link counts from 1, and is 0 if no link refused.
	Link       int
	RuleIndex  *uint32
	ToolExists *bool
	ApprovalID string
	// Detail is error text that may hold user data. It is recorded as payload,
	// and the agent is not told it.
	Detail string
}

// Unrecorded is the refusal that replaces any answer that the log has not
// acknowledged in time.
func Unrecorded(progress Progress) *Refusal {
	return &Refusal{
		Code:     event.CodeAuditUnavailable,
		Reason:   "the audit log did not acknowledge the record in time",
		Progress: progress,
	}
}

// Uninformed is the refusal of a replica that has not read the pins bucket.
func Uninformed() *Refusal {
	return &Refusal{Code: event.CodeAuditUnavailable, Reason: "this replica has not yet learned which tools are pinned and which agents are suspended"}
}

// ToldCode is the code that the agent is told.
func (r *Refusal) ToldCode() string {
	if r.Hidden {
		return event.CodeUnknownTool
	}
	return r.Code
}

// Retryable reports whether the same call may succeed later, without running twice.
func (r *Refusal) Retryable() bool {
	switch r.ToldCode() {
	case event.CodeRateLimited, event.CodeApprovalRequired, event.CodeAuditUnavailable, event.CodeUpstreamUnavailable:
		return r.Progress == DidNotRun && !r.Final
	default:
		return false
	}
}

// Text is what a model is told of the refusal of a call to the named tool.
func (r *Refusal) Text(name string) string { return r.text("The tool", name) }

// ReadText is Text for a resource, a prompt or a completion.
func (r *Refusal) ReadText(name string) string { return r.text("The request", name) }

func (r *Refusal) text(subject, name string) string {
	switch r.ToldCode() {
	case event.CodeUnknownTool:
		return "Unknown tool: " + name
	case event.CodePolicyDenied:
		return "Blocked by gateway tool policy: " + r.Reason
	case event.CodeUnauthenticated:
		if r.Status == http.StatusServiceUnavailable {
			return "The token cannot be checked just now."
		}
		if r.Progress == DidNotRun {
			return "Unauthenticated. Send an agent's token as Authorization: Bearer TOKEN."
		}
	case event.CodeInvalidRequest:
		return "Invalid request: " + r.Reason + "."
	case event.CodeRateLimited:
		if r.Progress == DidNotRun {
			return "Too many requests: " + r.Reason + ". " + subject + " did not run. Wait a moment, then try again."
		}
	case event.CodeApprovalRequired, event.CodeApprovalRejected:
		return approvals.Verdict{Code: r.Code, ApprovalID: r.ApprovalID}.Text(subject, r.Reason)
	case event.CodeSuspended:
		return r.progressText(subject) + " Stop, and make no more calls until a person has resumed the agent."
	case event.CodeInputRequired:
		return "The call did not finish: " + r.Reason + ". Repeating it will not help."
	case event.CodeDescriptorChanged:
		return "Refused by the gateway: " + r.Reason + ". " + subject + " did not run, and cannot be used until a person has reviewed the change."
	}
	return r.progressText(subject)
}

// progressText gives the reason, and says whether the tool ran.
func (r *Refusal) progressText(subject string) string {
	switch r.Progress {
	case Ran:
		return "Result withheld by the gateway: " + r.Reason + ". " + subject + " ran, so whatever it does has been done. Do not repeat the call unchanged."
	case MayHaveRun:
		return "No result from the gateway: " + r.Reason + ". " + subject + " may have run. Check whether it took effect before you repeat the call."
	case DidNotRun:
	}
	text := "Refused by the gateway: " + r.Reason + ". " + subject + " did not run."
	if r.Retryable() {
		text += " It is safe to try again."
	}
	return text
}

// AppendMembers appends the members "flightrec/refusal" and "flightrec/call_id",
// which every refusal carries, without the braces around them.
func (r *Refusal) AppendMembers(out []byte, callID string) []byte {
	out = rawjson.AppendQuote(append(out, `"flightrec/refusal":{"code":`...), r.ToldCode())
	out = strconv.AppendBool(append(out, `,"retryable":`...), r.Retryable())
	if r.ApprovalID != "" && !r.Hidden {
		out = rawjson.AppendQuote(append(out, `,"approval_id":`...), r.ApprovalID)
	}
	return AppendCallID(append(out, "},"...), callID)
}

// AppendCallID appends the member "flightrec/call_id".
func AppendCallID(out []byte, callID string) []byte {
	return rawjson.AppendQuote(append(out, `"flightrec/call_id":`...), callID)
}
