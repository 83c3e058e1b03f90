package store

import (
	"context"
	"crypto/sha256"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/recorder/log/payload"
)

// Head is the state of the log with all that has been added.
func (w *Writer) Head() Head { return w.head }

// Restore gives the next position to the event that had it before the database was restored.
// The caller has proven that. When the stream delivers it again, its counter or its key is known.
func (w *Writer) Restore(ctx context.Context, e *pb.Envelope, p payload.Payload) error {
	a := &w.arrivals[0]
	a.Take(e)
	if e.Counter != 0 {
		source, err := w.source(ctx, e.Source, a.Event.Time.AsTime())
		if err != nil {
			return err
		}
		source.held.add(e.Counter)
	}
	if len(e.Key) > 0 {
		w.takeKey(sha256.Sum256(e.Key))
	}
	w.append(a, p)
	w.head.Attached = w.head.Position
	return nil
}

// takeKey notes that the next event has a key.
func (w *Writer) takeKey(hash [sha256.Size]byte) {
	w.batch.keys[hash] = true
	w.batch.keyRows.Row(2).Bytes(hash[:]).Int8(w.head.Position + 1)
}
