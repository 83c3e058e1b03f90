package signer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/ingest"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/proof/checkpoint"
	"github.com/flightrec/flightrec/recorder/proof/prover"
)

// Job signs the log as it grows. It signs the tree that this recorder's writer
// holds in memory, never one read back from Postgres. That tree only grows, so it
// is compared with the earlier checkpoints once, when the job starts.
func (n *Signer) Job() ingest.Job { return ingest.Job{Name: "sign checkpoints", Run: n.sign} }

func (n *Signer) sign(ctx context.Context) error {
	kv, shared, revision, err := n.readShared(ctx)
	if err != nil {
		return err
	}
	n.mu.Lock()
	last, own := n.newest, n.own
	n.mu.Unlock()
	for _, c := range []checkpoint.Checkpoint{last, shared, own} {
		if c.Note == "" {
			continue
		}
		if settled, err := n.reconcile(ctx, c); !settled {
			return err
		}
	}
	start := n.options.Store.Written()
	epoch, err := epochOf(ctx, start)
	if err != nil {
		return err
	}

	for signed, recorded := shared, n.Key(); ; {
		v, key := n.options.Store.Written(), n.Key()
		if v.Epoch != start.Epoch {
			return nil // The stream had an epoch's start still to deliver. Begin again.
		}
		next := checkpoint.Checkpoint{Log: cmp.Or(last.Log, key.Name()), Epoch: epoch, Size: v.Position, Root: v.Tree.Root()}
		if checkpoint.Compare(next, signed) == 0 && key.Public == signed.Key {
			if !clock.Sleep(ctx, poll) {
				return ctx.Err()
			}
			continue
		}
		switch err := n.recordKeyChange(ctx, last.Key, key); {
		case errors.Is(err, stream.ErrClosed) && recorded.Public == last.Key:
			key = recorded // The recorder is stopping, so its next start changes the key.
		case err != nil:
			return err
		}
		if last, err = next.Signed(key); err != nil {
			return err
		}
		// The bucket comes first: a recorder that has lost the lease finds out here.
		if revision, err = share(ctx, kv, last, revision); err != nil {
			return err
		}
		if err := n.keep(last); err != nil {
			return err
		}
		signed, recorded = last, key
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.hurry:
		case <-time.After(interval):
		}
	}
}

func share(ctx context.Context, kv jetstream.KeyValue, c checkpoint.Checkpoint, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	value, err := proto.Marshal(Message(c))
	if err == nil && revision == 0 {
		revision, err = kv.Create(ctx, newestKey, value)
	} else if err == nil {
		revision, err = kv.Update(ctx, newestKey, value, revision)
	}
	if err != nil {
		return 0, fmt.Errorf("share a checkpoint: %w", err)
	}
	return revision, nil
}

// reconcile reports whether the writer's tree may be signed in spite of an earlier
// checkpoint: it extends that, or a later epoch has owned up to leaving it.
func (n *Signer) reconcile(ctx context.Context, c checkpoint.Checkpoint) (settled bool, err error) {
	// A restored database must first get back whatever the stream can give it.
	var streamed *store.View
	for {
		v := n.options.Store.Written()
		epoch, err := epochOf(ctx, v)
		if err != nil || epoch > c.Epoch {
			return err == nil, err
		}
		extends, err := prover.Extends(ctx, v, c.Size, c.Root)
		if extends && epoch == c.Epoch || err != nil && !errors.Is(err, store.ErrDamaged) {
			return err == nil, err
		}
		if streamed != nil {
			if v.Position < streamed.Position {
				return false, nil // Another recorder has taken over.
			}
			return false, n.abandon(ctx, v, c)
		}
		streamed, err = ingest.CatchUp(ctx, n.options.Store, n.options.Stream)
		if err != nil {
			return false, err
		}
	}
}

// epochOf reads the epoch from the events that started one.
func epochOf(ctx context.Context, v *store.View) (uint32, error) {
	epoch := uint32(1)
	if v.Epoch == epoch {
		return epoch, nil
	}
	starts, err := v.Events(ctx, filter.Where(filter.Is(event.FieldKind, event.KindEpochStarted)), filter.OldestFirst, 0, store.WithoutPayloads)
	for _, start := range starts {
		epoch = store.EpochAfter(epoch, start)
	}
	return epoch, err
}

// abandon starts the epoch after a checkpoint's, and waits until the log has it.
func (n *Signer) abandon(ctx context.Context, v *store.View, c checkpoint.Checkpoint) error {
	lost := &pb.Epoch{Number: c.Epoch + 1, AbandonedCheckpoint: c.Note, FirstLostPosition: 1, LastLostPosition: c.Size}
	reason := fmt.Sprintf("the log contradicts the checkpoint of its first %d events: any of them may have been changed or lost", c.Size)
	if v.Attached < c.Size {
		lost.FirstLostPosition = v.Attached + 1
		reason = fmt.Sprintf("the database and any archive held %d of the %d events that were signed, and the stream could not rebuild positions %d to %[2]d",
			v.Attached, c.Size, v.Attached+1)
	}
	// The reader has just reported the messages that it could not replay.
	interruptions := filter.Where(filter.Is(event.FieldKind, event.KindStreamInterrupted))
	interruptions.After = v.Attached
	found, err := v.Events(ctx, interruptions, filter.NewestFirst, 1, store.WithoutPayloads)
	if err == nil && len(found) > 0 {
		lost.FirstLostSequence, lost.LastLostSequence = found[0].Epoch.GetFirstLostSequence(), found[0].Epoch.GetLastLostSequence()
	}
	n.options.Logger.Error("starting a new epoch of the log", "epoch", lost.Number, "reason", reason)
	started := &pb.Event{Kind: event.KindEpochStarted, Reason: reason, Epoch: lost}
	if key := n.Key(); len(key.Handovers) > 0 { // The records of rotations may be among the lost.
		started.Evidence = &pb.EvidenceDetail{KeyChange: &pb.KeyChange{Key: key.Public, Handovers: key.Handovers}}
	}
	err = n.options.Publisher.Publish(ctx, event.Record{Event: started, Key: fmt.Appendf(nil, "%s/%x", event.KindEpochStarted, sha256.Sum256([]byte(c.Note)))})
	if err == nil {
		_, err = ingest.CatchUp(ctx, n.options.Store, n.options.Stream)
	}
	return err
}

func (n *Signer) recordKeyChange(ctx context.Context, previous string, key *checkpoint.Key) error {
	if previous == "" || previous == key.Public {
		return nil
	}
	reason := "the signing key was rotated"
	if len(checkpoint.Trust{previous}.Following(key.Handovers)) == 1 {
		reason = "the signing key was replaced, with no handover from the one before"
		n.options.Logger.Warn(reason+": all recorders should share one signing.key_file", "previous", previous, "key", key.Public)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return n.options.Publisher.Publish(ctx, event.Record{
		Event: &pb.Event{Kind: event.KindKeyRotated, Reason: reason, Evidence: &pb.EvidenceDetail{
			KeyChange: &pb.KeyChange{PreviousKey: previous, Key: key.Public, Handovers: key.Handovers},
		}},
		Key: fmt.Appendf(nil, "%s %s %s", event.KindKeyRotated, previous, key.Public),
	})
}
