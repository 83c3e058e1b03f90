package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/flightrec/flightrec/gateway/model"
	"github.com/flightrec/flightrec/gateway/pipeline"
	"github.com/flightrec/flightrec/internal/event"
)

// haltError is the cause with which a request in flight is cancelled on an operator's word.
type haltError struct{ refusal pipeline.Refusal }

func (e haltError) Error() string { return e.refusal.Reason }

// applySuspensions takes the pins bucket's changes.
func (g *Gateway) applySuspensions(values map[string][]byte) {
	if g.suspended.Apply(values) {
		g.halt(g.suspension)
	}
}

func (g *Gateway) suspension(c *pipeline.Call) *pipeline.Refusal {
	return c.SuspendedAt(g.suspended.Link(c.Chain))
}

// followTokens halts the requests whose token an edit of the access files removes.
func (g *Gateway) followTokens(ctx context.Context) {
	for {
		_, superseded := g.pipeline.Policy()
		g.halt(g.pipeline.Removed)
		select {
		case <-superseded:
		case <-ctx.Done():
			return
		}
	}
}

// halt cancels each request in flight that is now refused. The change is in force before
// they are looked at, so a request that is tracked later finds it when checked.
func (g *Gateway) halt(refuse func(*pipeline.Call) *pipeline.Refusal) {
	g.running.cancelWhere(func(c *pipeline.Call) error {
		if refusal := refuse(c); refusal != nil {
			return haltError{*refusal}
		}
		return nil
	})
}

// halted returns the refusal of a tracked request that a suspension or the loss of its token has met, or nil.
func (g *Gateway) halted(ctx context.Context, c *pipeline.Call) *pipeline.Refusal {
	if cause, ok := errors.AsType[haltError](context.Cause(ctx)); ok {
		return &cause.refusal
	}
	return cmp.Or(g.suspension(c), g.pipeline.Removed(c))
}

// haltedAfter is halted for a call that was forwarded. The other refusal, which is nil
// if the tool answered, says how far it got.
func (g *Gateway) haltedAfter(ctx context.Context, c *pipeline.Call, other *pipeline.Refusal) *pipeline.Refusal {
	refusal := g.halted(ctx, c)
	if refusal == nil {
		return nil
	}
	refusal.Progress = pipeline.Ran
	if other != nil {
		refusal.Progress = other.Progress
	}
	return refusal
}

// haltedModel records the refusal of a model request that is halted, and
// returns what to tell the agent, or nil. Unlike a tool call, such a request needs no
// pin, so nothing else holds it back on a replica that has not read the list yet.
func (g *Gateway) haltedModel(ctx context.Context, request *pipeline.Call) *model.Problem {
	refusal := g.halted(ctx, request)
	if refusal == nil && !g.pins.Loaded() {
		refusal = pipeline.Uninformed()
	}
	if refusal == nil {
		return nil
	}
	refusal = g.pipeline.Abandon(request, refusal)
	status := cmp.Or(refusal.Status, http.StatusServiceUnavailable)
	if refusal.Code == event.CodeSuspended {
		status = http.StatusForbidden
	}
	return new(modelProblem(status, refusal, request.ID))
}
