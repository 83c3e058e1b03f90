package pipeline

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/budget"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
)

// Enter begins step 1: the token names an agent that is within its limits. It returns
// the request's first Call, which the caller must pass to Leave. A refusal from Enter,
// Expect, AwaitRecording or Received is recorded by TurnAway.
func (p *Pipeline) Enter(r *http.Request, token string) (*Call, *Refusal) {
	return p.enter(r, token, false)
}

// EnterModel is Enter for a request to a model provider.
func (p *Pipeline) EnterModel(r *http.Request, token string) (*Call, *Refusal) {
	return p.enter(r, token, true)
}

func (p *Pipeline) enter(r *http.Request, token string, toModel bool) (*Call, *Refusal) {
	access := p.inForce.Load().access
	endpoint := auth.Endpoint{PublicURL: p.config.Gateway.PublicURL, Path: r.URL.Path}
	agent, err := p.auth.Agent(r.Context(), access, token, endpoint)
	c := newCall(agent, access)
	c.Proposal = toModel
	c.sender = sender{Caller: auth.NewCaller(token, r.RemoteAddr), agent: agent, token: token, endpoint: endpoint, entered: access, access: access}
	if err != nil {
		return c, unauthenticated(err)
	}
	return c, p.occupy(c, r.Header)
}

// sender is how a request's agent was authenticated.
type sender struct {
	auth.Caller
	agent    auth.Agent
	token    string
	endpoint auth.Endpoint
	// entered is the first version of the access files that accepted the token, and access the newest.
	entered, access *config.Access
}

func newCall(agent auth.Agent, access *config.Access) *Call {
	now := time.Now()
	return &Call{
		ID: event.NewCallID(), Arrived: now, policy: access.Policy.At(now),
		Agent: agent.Name, Chain: append(slices.Clip(agent.Delegators), agent.Name), Principal: agent.Principal,
	}
}

// Expect charges the agent for a request's body, of which the caller will keep at most
// limit bytes, before any of it is read. It waits for the memory to hold it, and returns
// the body to read. Closing that gives the memory back early.
func (p *Pipeline) Expect(r *http.Request, c *Call, limit int) (io.ReadCloser, *Refusal) {
	if refusal := p.prepay(c, int(min(r.ContentLength, int64(limit)))); refusal != nil {
		return nil, refusal
	}
	ctx := r.Context()
	if r.ProtoMajor > 1 {
		ctx = noWaiting() // An unread stream would stall the others on its connection.
	}
	c.held.body = p.memory.requests.Claim(c.Agent, copies)
	body := c.held.body.Reader(ctx, r.Body, r.ContentLength, limit)
	if body.Err() != nil {
		return nil, NoRoom()
	}
	return heldBody{body, c.held.body}, nil
}

type heldBody struct {
	io.Reader
	claim *budget.Claim
}

func (b heldBody) Close() error {
	b.claim.Release()
	return nil
}

// Received ends step 1, once the body has been read or its reading has failed. An agent
// chooses how long that takes, so the token is checked again, and the policy that is in
// force now decides the call.
func (p *Pipeline) Received(ctx context.Context, c *Call, readErr error) *Refusal {
	if refusal := p.reauthenticate(ctx, c); refusal != nil {
		return refusal
	}
	c.Arrived = time.Now()
	c.policy = c.sender.access.Policy.At(c.Arrived)
	if errors.Is(readErr, budget.ErrNoRoom) {
		return NoRoom()
	}
	return p.prepay(c, len(c.Arguments)) // A body of unknown length has not been charged.
}

var errOtherAgent = errors.New("the token now names another agent")

func (p *Pipeline) reauthenticate(ctx context.Context, c *Call) *Refusal {
	access := p.inForce.Load().access
	agent, err := p.auth.Agent(ctx, access, c.sender.token, c.sender.endpoint)
	if err == nil && agent.Name != c.Agent {
		err = errOtherAgent
	}
	if err != nil {
		return unauthenticated(err)
	}
	c.sender.access = access
	return nil
}

// withdrawn refuses a call whose token an edit has withdrawn since the call arrived.
func (p *Pipeline) withdrawn(ctx context.Context, c *Call) *Refusal {
	if c.sender.access == p.inForce.Load().access {
		return nil
	}
	return p.reauthenticate(ctx, c)
}

// Removed refuses a call in flight if an edit has since removed its agent or its static token.
// A JWT that merely expires does not end a call. Any goroutine may ask.
func (p *Pipeline) Removed(c *Call) *Refusal {
	then, now := c.sender.entered, p.inForce.Load().access
	if then == now {
		return nil
	}
	hash := config.HashToken(c.sender.token)
	_, known := then.Policy.Document().Agents[c.Agent]
	_, stillKnown := now.Policy.Document().Agents[c.Agent]
	if then.AgentTokens[hash] == now.AgentTokens[hash] && (stillKnown || !known) {
		return nil
	}
	return unauthenticated(errors.New("the token was withdrawn after the call arrived"))
}

// Admits reports whether the request's token still names its agent.
func (p *Pipeline) Admits(ctx context.Context, c *Call) bool { return p.reauthenticate(ctx, c) == nil }

func unauthenticated(err error) *Refusal {
	refusal := &Refusal{Code: event.CodeUnauthenticated, Reason: err.Error(), Status: http.StatusUnauthorized}
	if errors.Is(err, auth.ErrIssuerUnavailable) {
		refusal.Status = http.StatusServiceUnavailable
	}
	return refusal
}

// TurnAway records a refusal at step 1, by itself or as part of a count. The answer
// stands even if the log is slow: a stranger is not told how the log is doing.
func (p *Pipeline) TurnAway(c *Call, r *Refusal) {
	e := p.denial(c, r).Event
	if r.Code == event.CodeUnauthenticated {
		failure := c.sender.Failure(r.Reason)
		failure.CallId = c.ID
		if c.Agent != "" { // The token was good when the request began.
			failure.Agent, failure.Chain, failure.Links, failure.RunId = e.Agent, e.Chain, e.Links, e.RunId
			failure.Server, failure.Method, failure.Tool, failure.Proposal = e.Server, e.Method, e.Tool, e.Proposal
		}
		e = failure
	}
	p.metrics.turnedAway.WithLabelValues(r.Code, e.Agent).Inc()
	if p.turnedAway.Record(e) {
		p.warn(c, "request turned away", r, "")
	}
}
