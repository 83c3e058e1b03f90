package archiver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/flightrec/flightrec/recorder/log/archive"
	"github.com/flightrec/flightrec/recorder/log/index"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/proof/checkpoint"
	"github.com/flightrec/flightrec/recorder/proof/manifest"
	"github.com/flightrec/flightrec/recorder/proof/prover"
)

// segmentBytes of payloads end a segment early, since an erasure rewrites all of one.
const segmentBytes = 256 << 20

// storeSegment archives the next segment if it is due, or was begun before. It reports whether it did.
func (a *Archiver) storeSegment(ctx context.Context, v *store.View, through uint64) (bool, error) {
	m, err := a.plan(ctx, v, through)
	if m == nil || err != nil {
		return false, err
	}
	if len(v.Gone.Events.Within(m.Span().Set())) > 0 {
		err = a.settle(ctx, v, m)
	} else {
		err = a.move(ctx, v, m)
	}
	if err != nil {
		return false, fmt.Errorf("archive positions %d to %d: %w", m.First, m.Last, err)
	}
	return true, nil
}

func (a *Archiver) move(ctx context.Context, v *store.View, m *manifest.Manifest) error {
	undo := keepThreadsSpare()
	defer undo()
	payloads, err := manifest.NewScratch(a.Dir)
	if err != nil {
		return err
	}
	defer payloads.Close()
	if m.State == manifest.Stored {
		if err := a.reclaimFrom(ctx, v, m); err != nil {
			return err
		}
	}
	removed, err := removalsIn(ctx, v, m.Span())
	if err != nil {
		return err
	}
	m.Removals = removed.digest()
	s := &segment{Manifest: m}
	if err := s.encode(ctx, v, a.Owner.DB(), payloads); err != nil {
		return err
	}
	if err := a.writeFiles(ctx, s, payloads.Written()); err != nil {
		return err
	}
	if err := a.clear(ctx, v, s); err != nil {
		return err
	}
	a.Logger.Info("archived", "first_position", m.First, "last_position", m.Last)
	return nil
}

// plan returns the next segment's manifest, or nil. If the archive has one, from before a
// crash or before Postgres was restored, the segment is made again with the same bounds.
func (a *Archiver) plan(ctx context.Context, v *store.View, through uint64) (*manifest.Manifest, error) {
	// A segment has no gap, so one of held events ends where retention went on.
	next := v.Unarchived().FirstSpan()
	first, through := next.First, min(through, next.Last)
	if through < first && a.clearFrom == v.Archived+1 {
		return nil, nil
	}
	key, trust, err := a.key()
	if err != nil {
		return nil, err
	}
	m, err := manifest.Read(ctx, a.Bucket, v.Archived+1, trust)
	if errors.Is(err, archive.ErrMissing) && first > v.Archived+1 {
		m, err = manifest.Read(ctx, a.Bucket, first, trust)
	}
	switch {
	case errors.Is(err, archive.ErrMissing) && through < first:
		a.clearFrom = v.Archived + 1
		return nil, nil
	case errors.Is(err, archive.ErrMissing):
		if err := a.checkContinues(ctx, v); err != nil {
			return nil, err
		}
		m = &manifest.Manifest{State: manifest.Planned, First: first, Previous: v.Archived}
		if m.Last, err = a.endOf(ctx, first, through); err != nil {
			return nil, err
		}
		if err := a.prove(ctx, v, m); err != nil {
			return nil, err
		}
		return m, m.Write(ctx, a.Bucket, key)
	case errors.Is(err, checkpoint.ErrUntrusted):
		return nil, fmt.Errorf("%w: each log needs an archive of its own", err)
	case err != nil:
		return nil, err
	case m.Last > v.Position:
		return nil, fmt.Errorf("the archive goes on to position %d, and the log ends at %d", m.Last, v.Position)
	}
	if root, err := prover.New(ctx, v).Root(m.Last); err != nil || root != m.Root {
		return nil, cmp.Or(err, fmt.Errorf("the archive has other events at positions %d to %d than the log has", m.First, m.Last))
	}
	return m, nil
}

// checkContinues makes sure that this is the place with the earlier segments, and not an
// empty directory where a disk should be mounted.
func (a *Archiver) checkContinues(ctx context.Context, v *store.View) error {
	newest, err := a.segments(ctx, `last_position = (SELECT max(last_position) FROM archive_shelves WHERE last_position <= $1)`, v.Archived)
	if len(newest) == 0 {
		return err
	}
	_, trust, err := a.key()
	if err == nil {
		_, err = manifest.Read(ctx, a.Bucket, newest[0].First, trust)
	}
	return err
}

func (a *Archiver) endOf(ctx context.Context, first, through uint64) (last uint64, _ error) {
	last = min(through, ((first-1)/archive.SegmentSize+1)*archive.SegmentSize)
	var full uint64
	err := a.Owner.DB().QueryRow(ctx, `
		SELECT last_position FROM (
			SELECT last_position, sum(size) OVER (ORDER BY last_position) AS total FROM payload_blocks WHERE last_position BETWEEN $1 AND $2
		) AS blocks WHERE total > $3 ORDER BY last_position LIMIT 1`, first, last, segmentBytes).Scan(&full)
	if errors.Is(err, pgx.ErrNoRows) {
		return last, nil
	}
	return index.StripeOf(max(full, first)).Last(), err
}

// prove gives a manifest a checkpoint, and the hashes that lead to it.
func (a *Archiver) prove(ctx context.Context, v *store.View, m *manifest.Manifest) error {
	signed, err := a.Signer.Covering(ctx, v.Epoch, m.Last)
	if err != nil {
		return err
	}
	if v, err = a.Owner.View(ctx); err != nil {
		return err
	}
	tree := prover.New(ctx, v)
	var failures [3]error
	m.Checkpoint = signed.Note
	m.Root, failures[0] = tree.Root(m.Last)
	m.Before, failures[1] = tree.Cover(0, m.First-1)
	m.After, failures[2] = tree.Cover(m.Last, signed.Size)
	return errors.Join(failures[:]...)
}

// writeFiles stores the segment's files, and checks what the store gives back against the signed tree.
func (a *Archiver) writeFiles(ctx context.Context, s *segment, payloads *io.SectionReader) error {
	_, trust, err := a.key()
	if err != nil {
		return err
	}
	var files [][]byte
	s.Events = map[string]string{}
	for date, made := range s.byDate {
		name := archive.EventsName(s.Span(), date)
		content, digest, err := manifest.FetchEvents(ctx, a.Bucket, name)
		if errors.Is(err, archive.ErrMissing) {
			if err = a.Bucket.Put(ctx, name, bytes.NewReader(made)); err == nil {
				content, digest, err = manifest.FetchEvents(ctx, a.Bucket, name)
			}
		}
		if err != nil {
			return err
		}
		files, s.Events[name] = append(files, content), digest
	}
	signed, err := trust.Open(s.Checkpoint)
	if err == nil {
		_, err = s.Prove(files, payloads, signed)
	}
	if err != nil {
		return fmt.Errorf("check the files: %w", err)
	}
	return a.putPayloads(ctx, s.Manifest, payloads)
}

// putPayloads stores or replaces a segment's payloads, and marks it stored. At each step the manifest fits the file.
func (a *Archiver) putPayloads(ctx context.Context, m *manifest.Manifest, payloads *io.SectionReader) error {
	key, _, err := a.key()
	if err != nil {
		return err
	}
	sum, name := sha256.New(), archive.PayloadsName(m.Span())
	if _, err := io.Copy(sum, io.NewSectionReader(payloads, 0, payloads.Size())); err != nil {
		return err
	}
	digest := hex.EncodeToString(sum.Sum(nil))
	if m.State == manifest.Stored && !slices.Contains(m.Payloads, digest) {
		m.Payloads = append(m.Payloads, digest)
		if err := m.Write(ctx, a.Bucket, key); err != nil {
			return err
		}
	}
	if err := a.Bucket.Put(ctx, name, io.NewSectionReader(payloads, 0, payloads.Size())); err != nil {
		return err
	}
	if stored, err := a.Bucket.Copy(ctx, io.Discard, name); err != nil || stored != digest {
		return cmp.Or(err, fmt.Errorf("the store gives back another %s than it was sent", name))
	}
	m.State, m.Payloads, m.PayloadsSize = manifest.Stored, []string{digest}, payloads.Size()
	return m.Write(ctx, a.Bucket, key)
}
