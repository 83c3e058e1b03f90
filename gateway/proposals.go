package gateway

import (
	"cmp"
	"context"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/flightrec/flightrec/gateway/model"
	"github.com/flightrec/flightrec/gateway/pipeline"
	"github.com/flightrec/flightrec/internal/stream"
)

func (g *Gateway) startModels(stream *stream.Stream) error {
	conversations := model.NewConversations(stream.JetStream(), stream.Replicas(), g.logger)
	g.providers = map[string]*model.Provider{}
	for name, settings := range g.config.ModelProviders {
		provider, err := model.NewProvider(model.Options{
			Name: name, Config: settings, Limits: g.config.Limits, Conversations: conversations, Logger: g.logger,
		})
		if err != nil {
			return err
		}
		g.providers[name] = provider
		g.stops = append(g.stops, provider.Close)
	}
	return nil
}

// serveModel admits a request to a model provider as serveMCP admits a message.
func (g *Gateway) serveModel(w http.ResponseWriter, r *http.Request) {
	foreign := !g.origins.admit(w, r)
	if r.Method == http.MethodOptions && !foreign {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	request, refusal := g.pipeline.EnterModel(r, model.Token(r.Header))
	defer g.pipeline.Leave(request)
	// admitted answers a refusal at step 1, if there is one.
	admitted := func(refusal *pipeline.Refusal) bool {
		if refusal != nil {
			g.pipeline.TurnAway(request, refusal)
			g.advise(w, r, refusal)
			modelProblem(refusal.Status, refusal, request.ID).Write(w)
		}
		return refusal == nil
	}
	// A chain that would spoil every proposal is refused before the model is paid.
	status, invalid := http.StatusBadRequest, request.Attribute(r.Header)
	if !admitted(refusal) {
		return
	}
	if foreign {
		status, invalid = http.StatusForbidden, pipeline.Invalid(foreignOrigin)
	}
	if invalid != nil {
		if !admitted(g.pipeline.AwaitRecording(request)) {
			return
		}
		if refusal = g.pipeline.Abandon(request, invalid); refusal != invalid {
			status = http.StatusServiceUnavailable
		}
		modelProblem(status, refusal, request.ID).Write(w)
		return
	}

	g.awaitPins(r.Context(), request, g.config.ServerNames)

	// No client can name this key, since it has no agent.
	tracked, untrack := g.running.track(r.Context(), requestKey{id: request.ID}, request)
	defer untrack()
	if problem := g.haltedModel(tracked, request); problem != nil {
		problem.Write(w)
		return
	}
	provider := g.providers[r.PathValue("provider")]
	if provider == nil {
		model.Problem{
			Status: http.StatusNotFound, Code: "unknown_provider",
			Message: "The gateway has no such provider. The path is /model/<provider>/v1/..., with a name from its model_providers.",
		}.Write(w)
		return
	}
	body, refusal := g.pipeline.Expect(r, request, int(g.config.Limits.MaxModelRequestBytes))
	if !admitted(refusal) {
		return
	}
	held := *r
	held.Body = body
	provider.Serve(w, &held, "/"+r.PathValue("path"), model.Agent{
		Room:     request.AnswerRoom(),
		Allowed:  tracked,
		Halted:   func() *model.Problem { return g.haltedModel(tracked, request) },
		Received: func(err error) bool { return admitted(g.pipeline.Received(r.Context(), request, err)) },
		Govern: func(ctx context.Context, proposal model.Proposal) *model.Refusal {
			return g.governProposal(ctx, request, r.Header, proposal)
		},
	})
}

// governProposal takes a proposed call through steps 3 to 7, as callTool does a real
// one. It returns once the log has acknowledged the proposal and any refusal.
func (g *Gateway) governProposal(ctx context.Context, request *pipeline.Call, header http.Header, proposal model.Proposal) *model.Refusal {
	p := g.pipeline
	c, readings := p.Propose(request, proposal.Namespace, proposal.Name)
	c.Arguments, c.Dropped = proposal.Arguments, int64(proposal.Size)
	told := func(r *pipeline.Refusal) *model.Refusal {
		return &model.Refusal{Text: r.Text(proposal.ShownName()), Meta: refusalObject(r, c.ID)}
	}
	refusal := c.Attribute(header)
	if backlog := p.AwaitRecording(c); backlog != nil {
		p.TurnAway(c, backlog)
		return told(backlog)
	}
	if proposal.Flaw != "" {
		refusal = pipeline.Invalid(proposal.Flaw)
		if arguments := jsontext.Value(c.Arguments); arguments.Kind() != '{' || !arguments.IsValid() {
			// Text that is no JSON object is recorded as cut arguments are, inside one.
			c.Dropped = cmp.Or(c.Dropped, int64(len(arguments)))
		}
	}
	if refusal == nil {
		refusal = p.DecideProposal(ctx, c, readings)
	}
	if refusal != nil {
		refusal = p.Refuse(c, refusal)
	} else if refusal = p.Allow(c); refusal == nil {
		return nil
	}
	return told(refusal)
}

func modelProblem(status int, refusal *pipeline.Refusal, callID string) model.Problem {
	return model.Problem{Status: status, Code: refusal.ToldCode(), Message: refusal.Text(""), Meta: refusalObject(refusal, callID)}
}

func refusalObject(refusal *pipeline.Refusal, callID string) []byte {
	return append(refusal.AppendMembers([]byte{'{'}, callID), '}')
}
