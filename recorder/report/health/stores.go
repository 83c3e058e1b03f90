package health

import (
	"fmt"
	"time"

	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/recorder/log/ingest"
)

const (
	// stalledAfter outlasts a change of the ingesting recorder. Heartbeats put a message
	// on the stream every 5 s, so a stall shows within 15 s even when no agent calls.
	stalledAfter = 6 * time.Second
	behindAfter  = time.Minute
	// fullPercent is well above the half at which a recorder that keeps up holds the stream.
	fullPercent = 70

	whileUnstored = "calls go on until the stream is full, and are then refused; new pins and approvals wait, and answers lack the latest calls"
)

func checkPostgres(r *Report) {
	if r.logErr == nil {
		return
	}
	r.Add(Problem{
		Code: CodePostgresUnreachable, Summary: "Postgres does not answer, so this recorder cannot store or search events",
		Effect: whileUnstored, NextStep: "start Postgres, or mend the way to it; the recorder's log has the error", Cause: r.logErr,
	})
	if r.Log != nil {
		r.Note("what comes from the log is as it was at %s", r.Log.Read.UTC().Format(time.RFC3339))
	}
}

func checkNATS(r *Report) {
	if r.streamErr != nil {
		r.Add(Problem{
			Code: CodeNATSUnreachable, Summary: fmt.Sprintf("NATS does not answer: %v", r.streamErr),
			Effect:   "gateways that cannot reach it either refuse every call with audit_unavailable",
			NextStep: "check that NATS runs, that most of its servers are up, and that its disk has room",
		})
	}
}

// lag is the number of messages on the stream that the log lacks.
func (r *Report) lag() uint64 {
	if r.Log == nil || r.Stream == nil {
		return 0
	}
	return ingest.Lag(r.Log.View, r.Stream.Created, r.Stream.State.LastSeq)
}

func checkIngest(r *Report) {
	switch {
	case r.unstored.still >= stalledAfter:
		r.Add(Problem{
			Code: CodeIngestStalled, Since: r.Now.Add(-r.unstored.still),
			Summary: "events are not being stored: they wait on the stream", Effect: whileUnstored,
			NextStep: "check that Postgres takes writes: look for a full disk, a read-only server or a lock; the recorder's log has the error",
		})
	case r.unstored.behind >= behindAfter:
		r.Add(Problem{
			Code: CodeIngestBehind, Since: r.Now.Add(-r.unstored.behind),
			Summary: fmt.Sprintf("events are stored %s late", clock.Roughly(r.unstored.behind)), Effect: whileUnstored,
			NextStep: "check the load on Postgres and on its disk, and look for an agent that floods; after a restore, wait until the log has caught up",
		})
	}
}

func checkRoom(r *Report) {
	if r.Stream == nil || r.Stream.Config.MaxBytes <= 0 {
		return
	}
	if percent := 100 * r.Stream.State.Bytes / uint64(r.Stream.Config.MaxBytes); percent >= fullPercent {
		r.Add(Problem{
			Code: CodeStreamFilling, Summary: fmt.Sprintf("the stream is %d%% full", percent),
			Effect:   "once it is full, every call is refused with audit_unavailable",
			NextStep: "get a recorder storing again, or raise nats.max_bytes",
		})
	}
}

func checkDurability(r *Report) {
	if s := r.Stream; s != nil && !s.Durable() {
		r.Add(Problem{
			Code: CodeNotDurable, Summary: s.Doubt(), NextStep: s.Cure(),
			Effect: "agents notice nothing, but a power cut can lose the record of calls that ran",
		})
	}
}
