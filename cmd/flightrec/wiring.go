package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flightrec/flightrec/gateway"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/embedded"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/listener"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder"
)

// half is a gateway or a recorder, with its port. It is zero if it does not run.
type half struct {
	logger   *slog.Logger
	listener *listener.Listener
	routes   listener.Routes
	// metrics serves those who may read them, and records who is turned away.
	metrics func(prometheus.Gatherer) http.Handler
}

// drain closes the port. Cutting a request off loses no event, so it is no failure.
func (h half) drain(ctx context.Context) {
	if err := h.listener.Drain(ctx); err != nil {
		h.logger.Warn("the drain ran out of time", "error", err)
	}
}

// start starts the stores, the recorder and the gateway. They stop in the opposite
// order, so a gateway's last events still find a recorder, and that its stores.
func (p *process) start(ctx context.Context) (err error) {
	paceCollector(ctx)
	if p.access, err = config.Watch(ctx, p.config, p.logger); err != nil {
		return usageError{err}
	}
	go freeAfterReloads(ctx, p.access)
	runsGateway, runsRecorder := p.use&config.ForGateway != 0, p.use&config.ForRecorder != 0
	if runsGateway {
		if p.gateway, err = p.bind(ctx, event.RoleGateway, p.config.Gateway.Listener); err != nil {
			return err
		}
	}
	if runsRecorder {
		if p.recorder, err = p.bind(ctx, event.RoleRecorder, p.config.Recorder.Listener); err != nil {
			return err
		}
	}
	stream, err := p.openStream(ctx)
	if err != nil {
		return err
	}
	if p.prelude != nil {
		if err := p.prelude(ctx, stream); err != nil {
			return err
		}
	}
	if runsRecorder {
		if err := p.startRecorder(ctx, stream); err != nil {
			return err
		}
	}
	if runsGateway {
		if err := p.startGateway(ctx, stream); err != nil {
			return err
		}
	}
	p.serve()
	return nil
}

func (p *process) bind(ctx context.Context, role string, c config.Listener) (half, error) {
	options := listener.Options{Address: c.Listen, Logger: p.logger.With("role", role)}
	if c.TLS != nil {
		var err error
		if options.TLS, err = listener.LoadTLS(c.TLS.CertFile, c.TLS.KeyFile, options.Logger); err != nil {
			return half{}, usagef("%s: %w", role, err)
		}
	} else if host, _, _ := net.SplitHostPort(c.Listen); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		options.Logger.Warn("tokens reach this address in the clear, unless a proxy in front adds TLS", "listen", c.Listen)
	}
	l, err := listener.Listen(ctx, options)
	if err != nil {
		return half{}, fmt.Errorf("%w: free the address, or change %s.listen", err, role)
	}
	p.onStop(closeTimeout, l.Drain) // For a start that fails before serve.
	return half{logger: options.Logger, listener: l}, nil
}

// openStream connects to the configured NATS, or to one that it embeds.
func (p *process) openStream(ctx context.Context) (*stream.Stream, error) {
	c := p.config.NATS
	options := stream.Options{
		URL: c.URL, CredentialsFile: c.CredentialsFile, User: c.User, Password: c.Password, Token: c.Token,
		MonitorURL: c.MonitorURL, Replicas: c.Replicas, MaxBytes: int64(c.MaxBytes),
		Role: event.RoleRecorder, Logger: p.logger, Metrics: p.registry,
	}
	if p.use == config.ForGateway {
		options.Role = event.RoleGateway
	}
	var err error
	if options.TLS, err = c.TLS.Load(); err != nil {
		return nil, usagef("nats: %w", err)
	}
	if c.URL == "" {
		server, err := embedded.StartNATS(ctx, embedded.NATSOptions{DataDir: p.dataDir, Logger: p.logger})
		if err != nil {
			return nil, err
		}
		p.closeOnStop(server.Close)
		options.InProcess = server
	}
	stream, err := stream.Dial(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%w (see the section nats of %s)", err, p.config.Path)
	}
	p.closeOnStop(func() error {
		stream.Close()
		return nil
	})
	return stream, nil
}

func (p *process) startRecorder(ctx context.Context, stream *stream.Stream) error {
	if err := os.MkdirAll(p.dataDir, 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w", err)
	}
	postgresURL := p.config.Postgres.URL
	if postgresURL == "" {
		server, err := embedded.StartPostgres(ctx, embedded.PostgresOptions{DataDir: p.dataDir, Logger: p.logger})
		if err != nil {
			return err
		}
		p.closeOnStop(server.Close)
		postgresURL = server.URL()
	}
	r, err := recorder.New(ctx, recorder.Options{
		Config: p.config, Access: p.access, Stream: stream, PostgresURL: postgresURL, DataDir: p.dataDir,
		URL: p.recorder.listener.URL(), Logger: p.logger, Registry: p.registry, Version: buildVersion(),
	})
	if err != nil {
		return fmt.Errorf("start the recorder: %w", err)
	}
	p.onStop(closeTimeout, r.Close)
	p.onStop(p.drain, func(ctx context.Context) error {
		p.recorder.drain(ctx)
		return nil
	})
	p.signInPath = r.SignInPath
	p.recorder.metrics = r.Metrics
	p.recorder.routes = listener.Routes{Handler: r.Handler(), Ready: r.Ready, Endless: recorder.Endless}
	return nil
}

func (p *process) startGateway(ctx context.Context, stream *stream.Stream) error {
	g, err := gateway.New(ctx, gateway.Options{
		Config: p.config, Access: p.access, Stream: stream, DataDir: p.dataDir,
		Logger: p.logger, Registry: p.registry, Version: buildVersion(),
	})
	if err != nil {
		return fmt.Errorf("start the gateway: %w", err)
	}
	p.onStop(p.drain+lastAnswers, func(ctx context.Context) error {
		// Calls that outlast the drain are broken off by the gateway, not by the
		// listener, so that their agents are told that the tool may have run.
		calls, cancel := context.WithTimeout(ctx, p.drain)
		defer cancel()
		drained := make(chan struct{})
		go func() {
			p.gateway.drain(ctx)
			close(drained)
		}()
		select {
		case <-drained:
		case <-calls.Done():
		}
		err := g.Close(calls)
		<-drained
		return err
	})
	p.gateway.metrics = g.Metrics
	p.gateway.routes = listener.Routes{Handler: g.Handler(), Ready: g.Ready, Endless: gateway.Endless}
	return nil
}

// serve opens the ports to requests. Each reports on every half of the process.
func (p *process) serve() {
	for _, h := range p.halves() {
		h.routes.Ready, h.routes.Metrics = p.ready, h.metrics(p.registry)
		go func() { // The half's drain ends it.
			if err := h.listener.Serve(h.routes); err != nil {
				p.failed <- err
			}
		}()
		h.logger.Info("listening", "url", h.listener.URL())
	}
}

func (p *process) halves() []half {
	return slices.DeleteFunc([]half{p.recorder, p.gateway}, func(h half) bool { return h.listener == nil })
}

func (p *process) ready(ctx context.Context) error {
	for _, h := range p.halves() {
		if err := h.routes.Ready(ctx); err != nil {
			return err
		}
	}
	return nil
}
