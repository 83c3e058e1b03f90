package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/flightrec/flightrec/gateway/inspect"
	"github.com/flightrec/flightrec/gateway/pipeline"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/mcp"
)

// exchange is one HTTP request to the MCP endpoint, and its response.
type exchange struct {
	g      *Gateway
	w      http.ResponseWriter
	header http.Header
	// server is set under /mcp/<server>, where tools have their own names.
	server   string
	call     *pipeline.Call
	request  *inspect.Request
	revision mcp.Revision
	// streaming is set once the response is a stream of events.
	streaming bool
	// errorType is how the request failed, for its span.
	errorType string
}

// serveMCP takes a request through steps 1 and 2, which every message passes.
func (g *Gateway) serveMCP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	// A client that names no revision speaks one from before there was a header for it.
	x := &exchange{g: g, w: w, header: r.Header, server: r.PathValue("server"), revision: mcp.Revision20250326}
	foreign := !g.origins.admit(w, r)
	if r.Method == http.MethodOptions && !foreign {
		w.WriteHeader(http.StatusNoContent)
		return
	}

	// Step 1: the token names an agent within its rate.
	var refusal *pipeline.Refusal
	x.call, refusal = g.pipeline.Enter(r, x.token())
	defer g.pipeline.Leave(x.call)
	switch {
	case refusal != nil:
		x.turnAway(r, refusal, foreign)
	case foreign:
		x.glance(r)
		if refusal := g.pipeline.AwaitRecording(x.call); refusal != nil {
			x.turnAway(r, refusal, foreign)
			return
		}
		x.reject(http.StatusForbidden, &problem{code: mcp.CodeInvalidRequest, reason: foreignOrigin})
	case r.Method == http.MethodGet && x.accepts(mcp.MediaEvents) && !mcp.Revision(r.Header.Get(mcp.HeaderProtocolVersion)).Stateless():
		x.listen(ctx, nil)
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent) // there is no session to end
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", "GET, POST, DELETE")
		x.fail(http.StatusMethodNotAllowed, mcp.CodeInvalidRequest, "Send JSON-RPC messages by POST.", nil)
	case x.read(r): // Step 2: the request is one unambiguous message.
		x.dispatch(ctx)
	}
}

// callTool takes a call through the remaining steps, be it for a tool, a resource, a
// prompt or a completion. The first refusal ends it, and nothing is sent either way
// before the log has acknowledged its record.
func (x *exchange) callTool(ctx context.Context) {
	p, c := x.g.pipeline, x.call
	c.Meta = x.forwardedMeta(ctx)

	// Steps 3 to 7: grants, the pin, the size of the arguments, tool_policy, approval.
	refusal := x.locate(ctx)
	if refusal == nil {
		refusal = p.Decide(ctx, c)
	}
	if refusal != nil {
		x.refuse(p.Refuse(c, refusal))
		return
	}
	if c.Method == event.MethodComplete && !x.g.upstreams.Completes(c.Server) {
		x.closeResult(append(x.openResult(0), `"completion":{"values":[]}`...), nil)
		return
	}

	// Step 8: record, then call the tool.
	ctx, untrack := x.g.running.track(ctx, x.key(x.request.ID), c)
	defer untrack()
	if refusal := p.Allow(c); refusal != nil {
		x.refuse(refusal)
		return
	}
	answer, refusal := x.forward(ctx)
	halted := x.g.haltedAfter(ctx, c, refusal)
	if refusal != nil && refusal.Progress == pipeline.DidNotRun {
		x.refuse(p.Abandon(c, cmp.Or(halted, refusal)))
		return
	}

	// Step 9: inspect the result, record it, then answer.
	outcome := x.inspectAnswer(ctx, answer, refusal)
	outcome.Refusal = cmp.Or(halted, outcome.Refusal)
	if refusal := p.Finish(c, outcome.Ending); refusal != nil {
		x.refuse(refusal)
		return
	}
	x.deliver(outcome)
}

// read reads the request's one message. If it cannot, it refuses the request.
func (x *exchange) read(r *http.Request) bool {
	body, refusal := x.g.pipeline.Expect(r, x.call, inspect.HeldBytes(x.g.config.Limits.MaxArgumentChars))
	if refusal != nil {
		x.turnAway(r, refusal, false)
		return false
	}
	err := x.parse(body, r.ContentLength)
	invalid := x.attribute()
	if err != nil || isCall(x.request.Method) { // Nothing else is recorded.
		refusal = x.g.pipeline.AwaitRecording(x.call)
	}
	if err == nil && refusal == nil && x.request.ID != nil && x.request.Method != "" {
		x.g.awaitPins(r.Context(), x.call, x.concerned) // Every wait comes before the policy is chosen.
	}
	if refusal = cmp.Or(x.g.pipeline.Received(r.Context(), x.call, err), refusal); refusal != nil {
		x.turnAway(r, refusal, false)
		return false
	}

	if tooLong, ok := errors.AsType[*http.MaxBytesError](err); ok {
		x.rejectAs(http.StatusRequestEntityTooLarge, mcp.CodeInvalidRequest, nil, &pipeline.Refusal{
			Code:   event.CodeArgumentsTooLarge,
			Reason: fmt.Sprintf("the request is longer than %d bytes (limits.max_request_bytes)", tooLong.Limit),
		})
		return false
	}
	method := x.request.Method
	isCall := isCall(method)
	why := &problem{code: mcp.CodeInvalidRequest}
	switch fault, isFault := errors.AsType[inspect.Fault](err); {
	case isFault:
		why.reason = "the request is not one unambiguous JSON-RPC message: " + string(fault)
		if !isJSON(fault) {
			why.code = mcp.CodeParseError
		}
	case err != nil:
		why.reason = "the request's body did not arrive whole"
	case isCall && x.request.ID == nil:
		why.reason = method + " needs an id"
	case isCall && x.asked() == "":
		why.reason = method + " needs the name or the URI of what it is for"
	case isCall && x.request.Responses != nil && x.request.State == "":
		why.reason = "inputResponses need the requestState that came with their requests"
	case isCall && invalid != nil:
		why.reason = invalid.Reason
	default:
		if why = x.settleRevision(); why == nil {
			return true
		}
		if !isCall { // probing for a revision is no refused call
			x.fail(http.StatusBadRequest, why.code, "Invalid request: "+why.reason+".", why.data)
			return false
		}
	}
	x.reject(http.StatusBadRequest, why)
	return false
}

func (x *exchange) dispatch(ctx context.Context) {
	r := x.request
	if r.ID == nil || r.Method == "" {
		// No notification or response is ever passed on.
		if r.Method == mcp.NotifyCancelled {
			x.g.cancelAnywhere(x.key(r.Cancelled))
		}
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	serve := x.handler()
	if serve == nil {
		status := http.StatusOK
		if x.revision.Stateless() {
			status = http.StatusNotFound
		}
		x.fail(status, mcp.CodeMethodNotFound, "Method not found.", nil)
		return
	}
	ctx, span := x.g.tracing.serve(ctx, x)
	serve(x, ctx)
	if isCall(r.Method) {
		span.describe(x.call, r.Name)
	}
	span.end(x.errorType)
}

// handler returns what serves the request's method in its revision, or nil.
func (x *exchange) handler() func(*exchange, context.Context) {
	switch method, stateless := x.request.Method, x.request.Meta.Revision != "" && x.revision.Stateless(); {
	case isCall(method):
		return (*exchange).callTool
	case method == mcp.MethodListTools:
		return (*exchange).listTools
	case method == mcp.MethodListPrompts:
		return (*exchange).listPrompts
	case method == mcp.MethodListResources:
		return (*exchange).listResources
	case method == mcp.MethodListTemplates:
		return (*exchange).listTemplates
	case method == mcp.MethodDiscover && stateless:
		return (*exchange).discover
	case method == mcp.MethodListen && stateless:
		return (*exchange).subscribe
	case method == mcp.MethodInitialize && !stateless:
		return (*exchange).initialize
	case method == mcp.MethodPing && !stateless:
		return (*exchange).ping
	default:
		return nil
	}
}

// reject records and answers a refusal at step 2.
func (x *exchange) reject(status int, m *problem) {
	x.rejectAs(status, m.code, m.data, pipeline.Invalid(m.reason))
}

func (x *exchange) rejectAs(status, code int, data []byte, refusal *pipeline.Refusal) {
	if told := x.g.pipeline.Abandon(x.call, refusal); told != refusal {
		status, code, data, refusal = http.StatusServiceUnavailable, codeRefused, nil, told
	}
	x.failRefused(status, code, refusal, x.call.ID, data)
}

func (x *exchange) key(id []byte) requestKey {
	return requestKey{agent: x.call.Agent, session: x.header.Get(mcp.HeaderSessionID), id: string(id)}
}

func (x *exchange) accepts(media string) bool {
	return strings.Contains(strings.ToLower(strings.Join(x.header["Accept"], ",")), media)
}

func (x *exchange) token() string { return auth.Bearer(x.header.Get("Authorization")) }
