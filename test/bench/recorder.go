package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/test/workload"
)

const oneAtATime = 50_000

func benchRecorder(ctx context.Context, s settings, r *report) error {
	st, err := newSite(ctx, s)
	if err != nil {
		return err
	}
	defer st.close()
	shape := s.endingNow()
	js, err := stream.Dial(ctx, stream.Options{URL: st.natsURL, MaxBytes: streamBytes})
	if err != nil {
		return err
	}
	defer js.Close()
	if err := fillStream(ctx, js, shape, s.events); err != nil {
		return err
	}
	_, url, err := st.configure("", "")
	if err != nil {
		return err
	}
	recorder, progress, err := ingest(ctx, st, url)
	if err != nil {
		return err
	}
	r.ratios(fmt.Sprintf("Recorder, %d events", s.events))
	var runs samples
	if err := runs.time(func() error { _, err := fetch(ctx, http.MethodGet, url+"/v1/runs", adminToken, ""); return err }); err != nil {
		return err
	}
	r.row("After ingest, until the list of runs has caught up", millis(runs[0]), "", "", "")
	baseline, err := reportIngest(ctx, st, r, shape, progress)
	if err != nil {
		return err
	}
	if baseline != nil {
		defer baseline.conn.Close(ctx)
	}

	q, err := newQuerier(ctx, s, url, adminToken)
	if err != nil {
		return err
	}
	defer q.client.Close()
	q.gateway = stream.NewPublisher(js, stream.PublisherOptions{})
	defer q.gateway.Close(ctx)
	if err := q.measure(ctx, baseline, r); err != nil {
		return err
	}
	r.memory("Peak memory, through ingest and these queries", recorder.peakMB(), 300)
	if err := errors.Join(q.againstVictoriaLogs(ctx, st, r), q.everyMethod(ctx, r), q.exports(ctx, r), verify(ctx, st, r)); err != nil {
		return err
	}
	r.ratios("Recorder, while 1,000 calls/s arrive")
	if err := q.duringIngest(ctx, js, r); err != nil {
		return err
	}
	if err := q.everyMethodDuringIngest(ctx, js, r); err != nil {
		return err
	}
	r.ratios("Recorder, while a bad edit has every call refused")
	if err := q.duringOutage(ctx, js, r); err != nil {
		return err
	}
	r.ratios("Recorder, over the whole run")
	r.memory("Peak memory", recorder.peakMB(), 300)
	return nil
}

// progress is when ingest had stored each tenth of the events, from the recorder's start.
type progress [11]time.Time

// ingest starts a recorder on the full stream, and waits until every event is searchable.
func ingest(ctx context.Context, st *site, url string) (*process, progress, error) {
	p := progress{time.Now()}
	recorder, err := st.flightrec(ctx, "recorder", url)
	if err != nil {
		return nil, p, err
	}
	log, err := store.Open(ctx, st.postgres.URL())
	if err != nil {
		return nil, p, err
	}
	defer log.Close()
	for tenth := 1; tenth <= 10 && err == nil; tenth++ {
		err = recorder.await(ctx, func() bool {
			v, err := log.View(ctx)
			return err == nil && v.Position >= uint64(st.events*tenth/10)
		})
		p[tenth] = time.Now()
	}
	return recorder, p, err
}

func reportIngest(ctx context.Context, st *site, r *report, shape workload.Shape, p progress) (*tuned, error) {
	rate := func(from, to int) float64 { return float64(st.events*(to-from)/10) / p[to].Sub(p[from]).Seconds() }
	r.ratio("Ingest of the last tenth, against the first", perSecond(rate(9, 10)), perSecond(rate(0, 1)), rate(9, 10)/rate(0, 1), 0.8)
	size, err := tablesSize(ctx, st.postgres.URL(), "")
	if err != nil {
		return nil, err
	}
	bytes := func(n float64) string { return fmt.Sprintf("%.0f B", n) }
	size /= float64(st.events)
	if !st.baselines {
		r.row("Ingest", perSecond(rate(0, 10)), "", "", "")
		r.row("Disk per event", bytes(size), "", "", "")
		return nil, nil
	}

	plain, err := plainRate(ctx, st, shape)
	if err != nil {
		return nil, err
	}
	r.ratio("Ingest, against *Plain*", perSecond(rate(0, 10)), perSecond(plain), rate(0, 10)/plain, 20)
	n := min(oneAtATime, st.events)
	url, err := st.database(ctx, "trickle")
	if err == nil {
		err = fillDatabase(ctx, url, shape, n, 1)
	}
	if err != nil {
		return nil, err
	}
	// The fragments' table is working space, which each vacuum frees for reuse.
	whole, err := tablesSize(ctx, url, "")
	trickle, err2 := tablesSize(ctx, url, "payload_fragments")
	if err := errors.Join(err, err2); err != nil {
		return nil, err
	}
	t, err := fillTuned(ctx, st, shape)
	if err != nil {
		return nil, err
	}
	working := (whole - trickle) / 1e6
	trickle /= float64(n)
	r.ratio("Ingest, against *Tuned*", perSecond(rate(0, 10)), perSecond(t.rate), rate(0, 10)/t.rate, 2)
	r.ratio("Disk per event", bytes(size), bytes(t.bytesPerEvent), t.bytesPerEvent/size, 2)
	r.ratio(fmt.Sprintf("Disk per event, %d stored one at a time, beside %.0f MB of working space", n, working), bytes(trickle), bytes(t.bytesPerEvent), t.bytesPerEvent/trickle, 2)
	return t, nil
}
