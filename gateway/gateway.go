package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/gateway/confine"
	"github.com/flightrec/flightrec/gateway/model"
	"github.com/flightrec/flightrec/gateway/pipeline"
	"github.com/flightrec/flightrec/gateway/upstream"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/pins"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/internal/rawjson"
	"github.com/flightrec/flightrec/internal/redact"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/internal/suspension"
	"github.com/flightrec/flightrec/internal/turnaway"
)

// lastRecords is how long Close waits for the endings of calls that it broke off.
const lastRecords = 2 * time.Second

// Options configure a Gateway. It closes neither Access nor Stream.
type Options struct {
	Config *config.Config
	Access *config.Watcher
	Stream *stream.Stream
	// DataDir is a recorder's data directory on this machine, or empty.
	DataDir string
	// Logger and Registry may be nil.
	Logger   *slog.Logger
	Registry prometheus.Registerer
	Version  string
	// QueueBytes, if set, replaces the default bound on events that wait for NATS.
	QueueBytes int
}

// Gateway is one replica.
type Gateway struct {
	config     *config.Config
	access     *config.Watcher
	auth       *auth.Authenticator
	redactor   *redact.Redactor
	logger     *slog.Logger
	origins    origins
	serverInfo []byte

	stream    *stream.Stream
	publisher *stream.Publisher
	pins      *pins.Catalog
	approvals *approvals.Gate
	pipeline  *pipeline.Pipeline
	sandbox   *confine.Sandbox
	upstreams *upstream.Set
	providers map[string]*model.Provider
	tracing   tracing
	listings  *listings
	handler   http.Handler

	requests  *requests
	running   running
	suspended suspension.List
	listeners listeners

	// settled is when requests stop waiting for the pins.
	settled time.Time
	// started is set once every part exists. Heartbeats begin before that.
	started atomic.Bool
	// stops ends the parts that have been started, when called last to first.
	stops     []func()
	closeOnce sync.Once
}

// New records the policy in force and starts connecting to the servers. The gateway
// runs until Close, whatever becomes of ctx.
func New(ctx context.Context, o Options) (*Gateway, error) {
	logger := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	g := &Gateway{
		config: o.Config, access: o.Access, stream: o.Stream, logger: logger, origins: o.Config.Gateway.AllowedOrigins,
		serverInfo: append(rawjson.AppendQuote([]byte(`{"name":"flightrec","version":`), cmp.Or(o.Version, "unknown")), '}'),
		listings:   newListings(logger), requests: newRequests(), settled: time.Now().Add(startPatience),
		sandbox: confine.New(ownPaths(o.Config, o.Access.Current(), o.DataDir), logger),
	}
	var err error
	if g.redactor, err = redact.New(o.Config.Redaction.Paths); err != nil {
		return nil, err
	}
	if g.tracing, err = newTracing(ctx, o.Config.Tracing, o.Version); err != nil {
		return nil, err
	}
	g.publisher = stream.NewPublisher(o.Stream, stream.PublisherOptions{
		Role: event.RoleGateway, Replica: o.Config.Gateway.Replica, Version: o.Version,
		Describe: g.describe, QueueBytes: o.QueueBytes, Patience: o.Config.Limits.AuditTimeout, Logger: logger, Metrics: o.Registry,
	})
	if err := g.start(ctx, o); err != nil {
		return nil, errors.Join(err, g.Close(ctx))
	}
	g.started.Store(true)
	return g, nil
}

func (g *Gateway) start(ctx context.Context, o Options) error {
	var err error
	if g.auth, err = auth.New(o.Config.OIDC, o.Access); err != nil {
		return err
	}

	turnedAway := turnaway.NewLog(ctx, g.publisher)
	g.stops = append(g.stops, turnedAway.Close)
	g.auth.RecordIn(turnedAway)

	settings := map[string]pins.Settings{}
	for name, server := range o.Config.Servers {
		settings[name] = pins.Settings{
			RecordOnly: server.OnChange == config.OnChangeRecord, AcceptFirst: server.FirstContact == config.FirstContactReview,
		}
	}
	js := o.Stream.JetStream()
	g.pins = pins.NewCatalog(pins.Options{JetStream: js, Publisher: g.publisher, Servers: settings, OnValues: g.applySuspensions, Logger: g.logger})
	g.approvals = approvals.NewGate(approvals.Options{JetStream: js, Publisher: g.publisher, TTL: o.Config.Approvals.Expiry, Logger: g.logger})
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var jobs sync.WaitGroup
	jobs.Go(func() { g.warnOfNames(background) })
	jobs.Go(func() { g.followAgentFiles(background, o.DataDir) })
	g.stops = append(g.stops, g.pins.Close, g.approvals.Close, jobs.Wait, cancel)

	stopHearing, err := o.Stream.Listen(stream.SubjectCancel, g.hearCancellation)
	if err != nil {
		return err
	}
	g.stops = append(g.stops, stopHearing)

	if g.pipeline, err = pipeline.New(ctx, pipeline.Options{
		Config: o.Config, Access: o.Access, Auth: g.auth, Redactor: g.redactor, Pins: g.pins, Approvals: g.approvals,
		Suspended: &g.suspended, Publisher: g.publisher, TurnedAway: turnedAway, Logger: g.logger, Metrics: o.Registry,
		Relist: func(ctx context.Context, server, agent string) { g.upstreams.Relist(ctx, server, agent) },
	}); err != nil {
		return err
	}
	g.stops = append(g.stops, g.pipeline.Close)
	jobs.Go(func() { g.followTokens(background) })

	if g.upstreams, err = upstream.New(ctx, upstream.Options{
		Servers: o.Config.Servers, PollInterval: o.Config.Descriptors.PollInterval, OnTools: g.pins.Observe,
		Sandbox: g.sandbox, JetStream: js, Version: o.Version, Logger: g.logger, Metrics: o.Registry,
	}); err != nil {
		return err
	}

	if err := g.startModels(o.Stream); err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", g.serveMCP)
	mux.HandleFunc("/mcp/{$}", g.serveMCP)
	mux.HandleFunc("/mcp/{server}", g.serveMCP)
	mux.HandleFunc("/mcp/{server}/{$}", g.serveMCP)
	mux.HandleFunc("/model/{provider}/{path...}", g.serveModel)
	mux.Handle("GET /tool-policy", g.auth.RequireUnbounded(auth.ScopeRead, http.HandlerFunc(g.serveToolPolicy)))
	metadata := g.auth.ResourceMetadata(o.Config.Gateway.PublicURL)
	mux.Handle(auth.MetadataPath, metadata)
	mux.Handle(auth.MetadataPath+"/", metadata)
	g.handler = g.requests.count(mux)
	return nil
}

// Handler serves every route of the gateway but /healthz, /readyz and /metrics.
func (g *Gateway) Handler() http.Handler { return g.handler }

// Metrics serves each user the metrics that they may read.
func (g *Gateway) Metrics(all prometheus.Gatherer) http.Handler { return g.auth.Metrics(all) }

// Close takes no more requests, lets those in progress finish, and sends the last
// events. If ctx ends first it breaks the remaining calls off, and takes a moment
// longer to record that.
func (g *Gateway) Close(ctx context.Context) error {
	var err error
	g.closeOnce.Do(func() {
		g.requests.drain(ctx)
		g.running.breakOff()
		last, cancel := outlast(ctx, lastRecords)
		defer cancel()
		g.requests.drain(last)
		for _, stop := range slices.Backward(g.stops) {
			stop()
		}
		err = g.publisher.Close(last)
		if g.upstreams != nil {
			g.upstreams.Close() // last, since a child can be slow to exit
		}
		g.sandbox.Close()
		if err := g.tracing.shutdown(last); err != nil {
			g.logger.Warn("the last spans were not exported", "error", err)
		}
	})
	return err
}

// outlast returns a context that ends the given time after ctx does.
func outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// describe says in a heartbeat what `status` shows of this replica.
func (g *Gateway) describe(r *pb.Replica) {
	state := g.access.State()
	inForce := state.Access.Policy
	if g.started.Load() {
		inForce, _ = g.pipeline.Policy()
		r.Upstreams = g.upstreams.Status()
	}
	r.PolicyDigest = inForce.Digest()
	if state.Err != nil {
		r.PolicyError, _ = g.redactor.Text(event.Text(state.Err.Error()))
	}
	for name, agent := range inForce.Document().Agents {
		if agent.Mode == policy.ModeObserve {
			r.ObservedAgents = append(r.ObservedAgents, name)
		}
	}
	slices.Sort(r.ObservedAgents)
}
