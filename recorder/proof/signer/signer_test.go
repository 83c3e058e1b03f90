package signer_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/recorder/proof/checkpoint"
	"github.com/flightrec/flightrec/recorder/proof/verify"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

func calls(n int) (records []event.Record) {
	for range n {
		records = append(records, event.Record{Event: &pb.Event{Kind: event.KindToolCall}, Payload: []byte(`{}`)})
	}
	return records
}

func ofKind(t *testing.T, r *rt.Recorder, kind string) []*pb.Event {
	found, err := r.As(rt.Reader).SearchEvents(t.Context(), &pb.SearchEventsRequest{Filter: &pb.Filter{Kind: []string{kind}}})
	expect.NoError(t, err)
	return found.Events
}

// everyTable runs a statement for each table of the log, whose name stands for %1$I.
func everyTable(r *rt.Recorder, statement string) {
	r.Exec(`CREATE SCHEMA IF NOT EXISTS backup; DO $$ DECLARE name text; BEGIN FOR name IN SELECT relname FROM pg_class
		WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
		LOOP EXECUTE format('` + statement + `', name); END LOOP; END $$`)
}

// restored is a stopped recorder that signed 400 events, and whose database is back at 100.
func restored(t *testing.T, purge bool) (*rt.Recorder, checkpoint.Checkpoint) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	r.Record(calls(100)...)
	r.Stop()
	everyTable(r, `CREATE TABLE backup.%1$I AS TABLE %1$I`)
	r = rt.Start(t, r.Setup)
	r.Record(calls(300)...)
	signed := r.Signed()
	r.Stop()
	everyTable(r, `TRUNCATE %1$I; INSERT INTO %1$I OVERRIDING SYSTEM VALUE TABLE backup.%1$I`)
	if report := r.Verify(verify.Options{}); report.OK || report.Problems[0].First != 101 {
		t.Errorf("before the replay: %+v", report)
	}
	if purge {
		stream, err := r.Stream.Open(t.Context())
		expect.NoError(t, err)
		expect.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSequence(stream.CachedInfo().State.LastSeq)))
	}
	return r, signed
}

func TestARestoreWithinTheReplayWindowNeedsNoEpoch(t *testing.T) {
	r, before := restored(t, false)
	r = rt.Start(t, r.Setup)
	r.Record(calls(1)...)
	if after := r.Signed(); after.Origin() != before.Origin() || after.Size != 401 {
		t.Errorf("after %q came %q", before.Note, after.Note)
	}
	r.MustVerify(before)
}

func TestARestoreBeyondTheWindowStartsAnEpochThatNamesTheLoss(t *testing.T) {
	r, before := restored(t, true)
	r = rt.Start(t, r.Setup)
	r.Record(calls(500)...)
	after := r.Signed()
	starts := ofKind(t, r, event.KindEpochStarted)
	if len(starts) != 1 || after.Epoch != 2 || after.Origin() == before.Origin() {
		t.Fatalf("%v, and then %q", starts, after.Note)
	}
	if lost := starts[0].Epoch; lost.AbandonedCheckpoint != before.Note || lost.FirstLostPosition != 101 || lost.LastLostPosition != 400 {
		t.Errorf("the epoch's first event: %v", starts[0])
	}
	if r.Verify(verify.Options{}).OK || r.Verify(verify.Options{AcceptedEpoch: 2, Saved: []checkpoint.Checkpoint{before}}).OK {
		t.Error("verify passes over the loss")
	}
	if report := r.Verify(verify.Options{AcceptedEpoch: 2, Saved: []checkpoint.Checkpoint{after}}); !report.OK {
		t.Error(report.Problems)
	}

	// The same backup knows nothing of epoch 2, and still must not sign under its name.
	r.Stop()
	everyTable(r, `TRUNCATE %1$I; INSERT INTO %1$I OVERRIDING SYSTEM VALUE TABLE backup.%1$I`)
	r = rt.Start(t, rt.Setup{PostgresURL: r.PostgresURL, DataDir: r.DataDir})
	r.Record(calls(1)...)
	if r.Signed().Epoch != 3 {
		t.Errorf("after epoch 2 came %q", r.Signed().Note)
	}
}

func TestARecorderWithNoCopiesOfItsOwnHonoursTheSharedCheckpoint(t *testing.T) {
	r, before := restored(t, true)
	keyFile := checkpoint.Dir(r.DataDir).KeyFile("")
	r = rt.Start(t, rt.Setup{NATSURL: r.NATSURL, PostgresURL: r.PostgresURL, Configure: func(c *config.Config) { c.Signing.KeyFile = keyFile }})
	r.Record(calls(500)...)
	if after := r.Signed(); after.Epoch != 2 || after.Key != before.Key {
		t.Errorf("after %q came %q", before.Note, after.Note)
	}
}

func TestAStandbyServesAndKeepsTheLeadersCheckpoints(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "shared.key")
	key, err := checkpoint.NewKey()
	expect.NoError(t, err)
	expect.NoError(t, key.Create(keyFile))
	leader := rt.Start(t, rt.Setup{Configure: func(c *config.Config) { c.Signing.KeyFile = keyFile }})
	leader.Record(calls(3)...)
	standby := rt.Start(t, rt.Setup{NATSURL: leader.NATSURL, PostgresURL: leader.PostgresURL, Configure: leader.Configure})
	before := standby.Signed()
	standby.MustVerify()
	leader.Stop()
	standby.Record(calls(1)...)
	if after := standby.Signed(); after.Key != key.Public || after.Origin() != before.Origin() || after.Size != 4 {
		t.Errorf("after %q came %q", before.Note, after.Note)
	}
}

func rotate(t *testing.T, r *rt.Recorder) *checkpoint.Key {
	path := checkpoint.Dir(r.DataDir).KeyFile("")
	key, err := checkpoint.ReadKey(path)
	expect.NoError(t, err)
	key, err = key.Successor()
	expect.NoError(t, err)
	expect.NoError(t, key.Replace(path))
	return key
}

func TestAStopJustAfterARotationLeavesNothingUnsigned(t *testing.T) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	r.Record(calls(3)...)
	r.Signed()
	key := rotate(t, r)
	// Each signature is followed by a pause, in which the new key is then noticed.
	expect.Eventually(t, "the recorder has the new key", func() bool {
		r.Record(calls(1)...)
		trust, _ := checkpoint.Dir(r.DataDir).Trust()
		return slices.Contains(trust, key.Public)
	})
	r.Stop()
	if report := r.Verify(verify.Options{}); !report.OK || report.SignedPosition != report.Events {
		t.Errorf("%+v", report)
	}
}

func TestARotatedKeyIsVouchedForByTheOneBefore(t *testing.T) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	r.Record(calls(3)...)
	before := r.Signed()
	key := rotate(t, r)
	expect.Eventually(t, "the new key signs", func() bool { return r.Signed().Key == key.Public })

	if changes := ofKind(t, r, event.KindKeyRotated); len(changes) != 1 || !strings.Contains(changes[0].Reason, "rotated") {
		t.Errorf("the change is recorded as %v", changes)
	}
	after := r.Signed()
	report := r.Verify(verify.Options{Trust: checkpoint.Trust{before.Key}, Saved: []checkpoint.Checkpoint{before, after}})
	if !report.OK || report.SignedPosition != 4 || after.Origin() != before.Origin() {
		t.Errorf("for an auditor with the old key: %+v", report)
	}
}

func TestAnEpochKeepsTheHandoversThatItsRestoreLost(t *testing.T) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	r.Record(calls(3)...)
	first, key := r.Signed().Key, rotate(t, r)
	expect.Eventually(t, "the new key signs", func() bool { return r.Signed().Key == key.Public })
	r.Stop()
	r = rt.Start(t, rt.Setup{DataDir: r.DataDir})
	r.Record(calls(1)...)
	expect.Eventually(t, "a new epoch", func() bool { return r.Signed().Epoch == 2 })
	if report := r.Verify(verify.Options{Trust: checkpoint.Trust{first}, AcceptedEpoch: 2}); !report.OK {
		t.Errorf("for an auditor with the old key: %+v", report)
	}
}

func TestAKeyReplacedWithoutAHandoverFailsAnAuditorsCheck(t *testing.T) {
	t.Parallel()
	r := rt.Start(t, rt.Setup{})
	r.Record(calls(3)...)
	before := r.Signed()
	r.Stop()
	expect.NoError(t, os.Remove(checkpoint.Dir(r.DataDir).KeyFile("")))
	r = rt.Start(t, r.Setup)
	r.Record(calls(1)...)
	r.Signed()

	r.MustVerify()
	if report := r.Verify(verify.Options{Trust: checkpoint.Trust{before.Key}, Saved: []checkpoint.Checkpoint{before}}); report.OK {
		t.Errorf("for an auditor with the old key: %+v", report)
	}
}
