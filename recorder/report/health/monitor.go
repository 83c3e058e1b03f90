package health

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/proof/signer"
)

const (
	interval = time.Second
	// storeTimeout is how long a store has to answer before it counts as unreachable.
	storeTimeout = 3 * time.Second
)

// Options are what a Monitor looks at.
type Options struct {
	Store  *store.Store
	Stream *stream.Stream
	Signer *signer.Signer
	// Checks run after the built-in ones.
	Checks []Check
	Logger *slog.Logger
}

// Monitor is one recorder's view of the system's health. It is safe for concurrent use.
type Monitor struct {
	options Options

	mu sync.Mutex
	// status comes from the look that began at began. Nobody changes it.
	status             *pb.GetStatusResponse
	began              time.Time
	log                *Log
	unstored, unsigned backlog
	since              map[problemKey]time.Time
}

// New returns a Monitor. Stalls are noticed only while Run runs.
func New(options Options) *Monitor {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Checks = append(checks(), options.Checks...)
	return &Monitor{options: options, status: &pb.GetStatusResponse{}}
}

// Run looks every second until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for clock.Sleep(ctx, interval) {
		_, _ = m.Status(ctx) // It fails only when ctx ends.
	}
}

// Problems returns those of the last look, worst first. The caller must not change them.
func (m *Monitor) Problems() []*pb.Problem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Problems
}

// Status looks afresh. It fails only if ctx ends. The caller must not change the answer.
func (m *Monitor) Status(ctx context.Context) (*pb.GetStatusResponse, error) {
	began, r := time.Now(), &Report{}
	// The checkpoint is read before the log, so that only a cut log is shorter than it.
	r.Signing.Checkpoint, r.Signing.Foreign = m.options.Signer.Known()
	r.Signing.Time = m.options.Signer.SignedAt()

	bounded, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var reading sync.WaitGroup
	reading.Go(func() { r.Stream, r.streamErr = readStream(bounded, m.options.Stream) })
	r.Log, r.logErr = readLog(bounded, m.options.Store)
	reading.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if began.After(m.began) {
		m.began, m.status = began, m.judge(r, began)
	}
	return m.status, nil
}

// judge runs the checks on facts that were read at some time.
func (m *Monitor) judge(r *Report, at time.Time) *pb.GetStatusResponse {
	r.Now = at
	if r.Log != nil {
		if m.log != nil && r.Log.Position > m.log.Position {
			m.unstored.moved = at // Events may be coming back from the archive while the stream waits.
		}
		m.log = r.Log
		r.unsigned = m.unsigned.observe(at, r.Log.Position, r.Signing.Size)
		if r.Stream != nil {
			last := r.Stream.State.LastSeq
			r.unstored = m.unstored.observe(at, last, last-r.lag())
		}
	}
	r.Log = m.log
	for _, check := range m.options.Checks {
		check(r)
	}
	m.date(r)
	return r.status()
}

// date gives each problem the time at which it began, and logs those that are new or over.
func (m *Monitor) date(r *Report) {
	found, before := r.problems, m.since
	r.problems, m.since = nil, map[problemKey]time.Time{}
	for _, p := range found {
		key := problemKey{p.Code, p.Subject}
		since, known := before[key]
		if !known {
			since = cmp.Or(p.Since, r.Now)
		}
		p.Since, m.since[key] = since, since
		delete(before, key)
		if p.Lasts > 0 && r.Now.Sub(since) > p.Lasts {
			r.Note("%s", p.Summary)
			continue
		}
		r.problems = append(r.problems, p)
		if !known {
			attrs := []any{"code", p.Code, "summary", p.Summary, "next", p.NextStep}
			if p.Cause != nil {
				attrs = append(attrs, "cause", p.Cause)
			}
			m.options.Logger.Warn("a problem began", attrs...)
		}
	}
	for key := range before {
		m.options.Logger.Info("a problem is over", "code", key.code, "subject", key.subject)
	}
}
