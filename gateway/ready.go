package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flightrec/flightrec/gateway/pipeline"
	"github.com/flightrec/flightrec/internal/clock"
)

// startPatience is how long after its start a replica holds requests whose pins are on their way.
const startPatience = 10 * time.Second

// Ready returns nil once calls can be recorded and the tools of every server that
// can be reached are pinned.
func (g *Gateway) Ready(context.Context) error {
	select {
	case <-g.requests.closing:
		return errShutdown
	default:
	}
	if err := g.publisher.Ready(); err != nil {
		return err
	}
	if !g.upstreams.Contacted() {
		return errors.New("some MCP servers have not been contacted yet")
	}
	return g.pins.Ready()
}

// awaitPins holds a request that concerns some servers while a replica which has just started
// learns their tools. Many clients list tools only once, and would keep a list that is too short.
func (g *Gateway) awaitPins(ctx context.Context, c *pipeline.Call, servers func() []string) {
	if c.Arrived.After(g.settled) {
		return
	}
	for time.Now().Before(g.settled) && (!g.pins.Loaded() || slices.ContainsFunc(servers(), g.pins.Awaits) && g.Ready(ctx) != nil) {
		if !clock.Sleep(ctx, 10*time.Millisecond) {
			return
		}
	}
}

// concerned returns the servers on whose pins the answer depends.
func (x *exchange) concerned() []string {
	if x.call.Server != "" {
		return []string{x.call.Server}
	}
	return x.servers()
}
