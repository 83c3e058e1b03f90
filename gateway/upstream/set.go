package upstream

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/gateway/confine"
	"github.com/flightrec/flightrec/internal/config"
)

// Options configures a Set.
type Options struct {
	// Servers are as config.Load leaves them, with their defaults filled in.
	Servers map[string]config.Server
	// PollInterval is how often tools are listed when no change is announced.
	PollInterval time.Duration
	// OnTools receives all that is to be pinned of a server, each descriptor as it was
	// sent, after every listing, changed or not. Calls to one server never overlap,
	// and a new connection takes no tool call until its first has returned.
	OnTools func(server string, tools [][]byte)
	// Sandbox starts the commands that are to be confined.
	Sandbox *confine.Sandbox
	// JetStream holds the sign-ins of the servers that need one.
	JetStream jetstream.JetStream
	// Version is the gateway's, for servers' logs.
	Version string
	Logger  *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Set is the gateway's servers. Each connects, fails and recovers on its own.
type Set struct {
	servers map[string]*server
	stop    context.CancelFunc
}

// New starts connecting to every server and returns at once. The connections
// last until Close, whatever becomes of ctx, so that calls can drain first.
func New(ctx context.Context, opts Options) (*Set, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	metrics := newMetrics(opts.Metrics)
	servers := make(map[string]*server, len(opts.Servers))
	for name, cfg := range opts.Servers {
		s, err := newServer(name, cfg, opts, metrics)
		if err != nil {
			return nil, fmt.Errorf("MCP server %s: %w", name, err)
		}
		servers[name] = s
	}
	removeLeftOutput()
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	for _, s := range servers {
		s.start(ctx)
	}
	return &Set{servers: servers, stop: stop}, nil
}

// Call calls a tool. Its error is always an *Error. Ending ctx cancels the call
// at the server.
func (s *Set) Call(ctx context.Context, call Call) (Answer, error) {
	server, ok := s.servers[call.Server]
	if !ok {
		return Answer{}, &Error{Failure: Unavailable, Err: fmt.Errorf("no MCP server is named %q", call.Server)}
	}
	return server.call(ctx, &call)
}

// Contacted reports whether every server has either had its tools delivered to
// OnTools or failed to connect. A server that hangs holds this up only briefly.
func (s *Set) Contacted() bool {
	for _, server := range s.servers {
		if !server.contacted() {
			return false
		}
	}
	return true
}

// Status describes each server, in order of name.
func (s *Set) Status() []*pb.Upstream {
	status := make([]*pb.Upstream, 0, len(s.servers))
	for _, name := range slices.Sorted(maps.Keys(s.servers)) {
		status = append(status, s.servers[name].status())
	}
	return status
}

// Close ends every session and waits for every child to exit.
func (s *Set) Close() {
	s.stop()
	var closing sync.WaitGroup
	for _, server := range s.servers {
		closing.Go(server.wait)
	}
	closing.Wait()
}
