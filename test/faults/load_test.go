//go:build faults && linux

package faults

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightrec/flightrec/api/client"
	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/approvals"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/stream/bucket"
	"github.com/flightrec/flightrec/test/faults/checker"
)

// lightRate is the calls a second under which a scripted fault happens.
const lightRate = 60

// workers runs each of n jobs again and again, until the function that it returns
// is called. That waits for the calls in flight.
func (c *cluster) workers(n int, perSecond float64, job func(ctx context.Context, worker int)) (stop func()) {
	ctx, cancel := context.WithCancel(c.Context())
	pace := rate.NewLimiter(rate.Limit(perSecond), 1+int(perSecond/50))
	var running sync.WaitGroup
	for worker := range n {
		running.Go(func() {
			for pace.Wait(ctx) == nil {
				job(ctx, worker)
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(stop)
	return stop
}

// load makes calls of every sort at a pace, and has approvals raced for.
func (c *cluster) load(perSecond int) (stop func()) {
	// The largest arguments travel to the stream in parts.
	large := strings.Repeat("a large note ", 45_000)
	stopCalls := c.workers(24+perSecond/16, float64(perSecond), func(_ context.Context, worker int) {
		r := request{agent: "agent" + strconv.Itoa(worker%4), tool: "shop__get"}
		switch draw := rand.N(10_000); {
		case draw < 300:
			r.tool, r.forbidden = "shop__drop", "policy_denied"
		case draw < 600:
			r.tool, r.forbidden = "vault__get", "not_granted"
		case draw < 700:
			r.tool, r.forbidden = "shop__invented"+strconv.Itoa(rand.Int()), "unknown_tool"
		case draw < 700+max(1, 30_000/perSecond): // About three a second.
			r.tool = "shop__wait"
		case draw >= 10_000-max(1, 3000/perSecond):
			r.padding = large
		}
		c.call(serving(c.gateways, worker), r)
	})
	stopRefunds := c.workers(1, 2, func(ctx context.Context, _ int) { c.raceForApproval(ctx) })
	return func() {
		stopRefunds()
		stopCalls()
	}
}

func newRefund() request {
	return request{agent: "agent" + strconv.Itoa(rand.N(4)), tool: "shop__refund", order: 1 + rand.N(1<<50)}
}

// raceForApproval gets one approval, and repeats its call on every gateway at
// once until one has run, and then once more.
func (c *cluster) raceForApproval(ctx context.Context) {
	refund := newRefund()
	id := c.call(serving(c.gateways, rand.N(3)), refund).approvalID
	if id == "" || c.approve(ctx, id) != nil {
		return
	}
	for left := 20; left > 0 && ctx.Err() == nil; left-- {
		answers := make(chan answer)
		for i := range c.gateways {
			go func() { answers <- c.call(serving(c.gateways, i), refund) }()
		}
		for range c.gateways {
			if (<-answers).code == checker.OK {
				left = min(left, 2)
			}
		}
		clock.Sleep(ctx, 50*time.Millisecond)
	}
}

// approve asks once. A request that is decided already counts as approved.
func (c *cluster) approve(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	return c.askOnce(func(api *client.Client) error {
		if _, err := api.Approve(ctx, &pb.ApproveRequest{Id: id}); status.Code(err) != codes.Aborted {
			return err
		}
		return nil
	})
}

// approved returns a refund that a user has approved and no gateway has used.
func (c *cluster) approved() (refund request, id string) {
	c.Helper()
	refund = newRefund()
	id = c.awaitAnswer(c.gateways[0], refund, "approval_required").approvalID
	c.must(c.await("the approval", func() error { return c.approve(c.Context(), id) }))
	return refund, id
}

// awaitShared waits until a recorder has put an approval where gateways read it.
func (c *cluster) awaitShared(id string) {
	c.Helper()
	kv, err := c.js.KeyValue(c.Context(), approvals.Bucket)
	c.must(err)
	c.until("the approval to be shared", func() bool {
		entries, _ := bucket.Entries(c.Context(), kv, ">")
		return slices.ContainsFunc(entries, func(e jetstream.KeyValueEntry) bool {
			return bytes.Contains(e.Value(), []byte(id)) && bytes.Contains(e.Value(), []byte(event.StateApproved))
		})
	})
}
