package approvals

import (
	"testing"
	"time"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
)

func (r *rig) wantState(id, state string) {
	r.Helper()
	r.ingest()
	if entry, _ := r.ledger.Entry(id); entry.State(time.Now(), r.generation()) != state {
		r.Fatalf("the approval is %s, not %s", entry.State(time.Now(), r.generation()), state)
	}
}

func TestAReturnedApprovalLetsOneMoreCallThrough(t *testing.T) {
	r := newRig(t, 0)
	id := r.approved()
	first := expect.Value(r.gates[0].Check(t.Context(), refund(func(c *Call) { c.Event.CallId = "first" })))(t)
	// The gates learn of the use from the log, and of the return only from the spent bucket.
	r.decide(id, event.StateApproved, time.Hour)
	r.wantState(id, event.StateUsed)
	<-r.gates[0].Return(first.Use)
	r.wantState(id, event.StateApproved)

	if after := r.race(); after[Verdict{ApprovalID: id}] != 1 {
		t.Fatalf("want one use: %v", after)
	}
	// The first call's return, repeated or late, does not undo the second's use.
	<-r.gates[0].Return(first.Use)
	r.wantState(id, event.StateUsed)
	r.want(1, refund(), event.CodeApprovalRequired)
}

func TestADoubtfulSpendIsUndoneOnlyIfItWasWritten(t *testing.T) {
	r := newRig(t, 0)
	id := r.approved()
	use := *expect.Value(r.gates[0].Check(t.Context(), refund()))(t).Use
	use.revision = 0
	other := use
	other.mark = []byte("never written")

	r.gates[1].undo(&other)
	r.want(1, refund(), event.CodeApprovalRequired)
	r.gates[0].undo(&use)
	if used := r.want(1, refund(), ""); used != id {
		t.Errorf("the call used %s, not %s", used, id)
	}
}
