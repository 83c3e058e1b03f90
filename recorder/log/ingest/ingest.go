// Package ingest moves the stream into the store, each event once and in order.
//
// Every recorder runs it, and the one that holds the lease does the work. Three
// stages overlap: reading the stream, preparing a batch, and committing the batch
// before. The cursor is committed with the rows, so a crash at any point loses
// nothing and repeats nothing.
package ingest

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/log/store"
)

const (
	retryPause = 250 * time.Millisecond
	// A batch that is not full waits this long after the one before, which keeps a
	// trickle of events from costing a transaction each.
	commitSpacing = 25 * time.Millisecond
	commitTimeout = 5 * time.Minute
)

// Job is work that only one recorder may do. It runs until its context ends, which
// is when the lease is lost. If it fails it is started again.
type Job struct {
	Name string
	Run  func(context.Context) error
	// Prepare, if set, may add to the log each time the lease is taken, before the stream is read.
	Prepare func(context.Context, *store.Writer) error
}

// Options are what ingest works with.
type Options struct {
	Store  *store.Store
	Stream *stream.Stream
	// Publisher records interruptions of the stream.
	Publisher *stream.Publisher
	// ReplayWindow is how long a stored message stays on the stream.
	ReplayWindow time.Duration
	Jobs         []Job
	Logger       *slog.Logger
	Metrics      prometheus.Registerer
}

type ingester struct {
	Options
	metrics   metrics
	committed atomic.Pointer[store.Cursor]
}

// Run ingests whenever it can have the lease, until ctx ends.
func Run(ctx context.Context, options Options) {
	in := &ingester{Options: options, metrics: newMetrics(options.Metrics)}
	standby := &standby{ingester: in}
	in.persist(ctx, "ingest", func(ctx context.Context) error {
		w, err := standby.attach(ctx)
		if errors.Is(err, store.ErrNotWriter) {
			return nil
		} else if err != nil {
			return err
		}
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			w.Release(ctx)
		}()
		return in.lead(ctx, w)
	})
}

// persist repeats some work until ctx ends, and logs a lasting failure once a minute.
func (in *ingester) persist(ctx context.Context, name string, work func(context.Context) error) {
	var logged time.Time
	failures := in.metrics.failures.WithLabelValues(name)
	for ctx.Err() == nil {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			failures.Inc()
			if time.Since(logged) > time.Minute {
				logged = time.Now()
				in.Logger.Error("a job failed and will be tried again", "job", name, "error", err)
			}
		}
		clock.Sleep(ctx, retryPause)
	}
}

// lead ingests and runs the jobs until the writer fails.
func (in *ingester) lead(ctx context.Context, w *store.Writer) error {
	for _, job := range in.Jobs {
		if job.Prepare == nil {
			continue
		}
		if err := job.Prepare(ctx, w); err != nil {
			return err
		}
	}
	cursor := w.Cursor()
	in.committed.Store(&cursor)
	in.Logger.Info("this recorder is ingesting", "sequence", cursor.Sequence)
	in.metrics.leading.Set(1)
	defer in.metrics.leading.Set(0)

	r := &reader{ingester: in, cursor: cursor, out: make(chan delivery, 8)}
	idle, batches := make(chan struct{}), make(chan *store.Batch, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return prepare(ctx, w, r.out, idle, batches) })
	group.Go(func() error { return in.commit(ctx, w, idle, batches) })
	for _, job := range append([]Job{{Name: "read", Run: r.read}, {Name: "purge", Run: in.purge}, {Name: "resize the stream", Run: in.Stream.Resize}}, in.Jobs...) {
		group.Go(func() error {
			in.persist(ctx, job.Name, job.Run)
			return nil
		})
	}
	return group.Wait()
}

// prepare adds deliveries to the open batch, and cuts it when the committer is idle.
func prepare(ctx context.Context, w *store.Writer, in <-chan delivery, idle <-chan struct{}, out chan<- *store.Batch) error {
	var lastCut time.Time
	due := time.NewTimer(0) // when the open batch should go, even if it is empty
	defer due.Stop()
	for empty, ripe := true, false; ; {
		accept, cut := in, idle
		if w.Full() {
			accept = nil
		} else if !ripe && !w.Ample() {
			cut = nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due.C:
			ripe = true
		case d := <-accept:
			if d.seek != nil {
				w.Seek(*d.seek)
			} else if err := w.Add(ctx, d.message); err != nil {
				return err
			}
			if empty {
				empty = false
				due.Reset(commitSpacing - time.Since(lastCut))
			}
			// Under a backlog, fill the batch before cutting it.
			if ripe && d.backlog {
				ripe = false
				due.Reset(commitSpacing)
			}
		case <-cut:
			out <- w.Cut()
			empty, ripe, lastCut = true, false, time.Now()
			due.Reset(store.LeaseTime / 4)
		}
	}
}

func (in *ingester) commit(ctx context.Context, w *store.Writer, idle chan<- struct{}, batches <-chan *store.Batch) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case idle <- struct{}{}:
		}
		b, start := <-batches, time.Now()
		bounded, cancel := context.WithTimeout(ctx, commitTimeout)
		err := w.Commit(bounded, b)
		cancel()
		if err != nil {
			return err
		}
		cursor := b.Head().Cursor
		in.committed.Store(&cursor)
		in.metrics.observe(b, time.Since(start))
	}
}
