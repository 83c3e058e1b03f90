// Package verify holds a database against the checkpoints kept outside it. Package
// integrity shows that the log agrees with itself; this package decides which
// checkpoints count, and whether the log is the one that they signed.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/proof/checkpoint"
	"github.com/flightrec/flightrec/recorder/proof/integrity"
)

// Options say what a log is held against.
type Options struct {
	Dir checkpoint.Dir
	// Trust, if set, stands in place of the keys that the directory lists.
	Trust checkpoint.Trust
	// Saved are the auditor's own checkpoints. The log must extend each, in whatever epoch.
	Saved []checkpoint.Checkpoint
	// Witnesses must each have cosigned the log.
	Witnesses []checkpoint.Witness
	// AcceptedEpoch accepts that the epochs before it were abandoned.
	AcceptedEpoch uint32
	Progress      func(done, total uint64)
}

// Report is the outcome of a check.
type Report struct {
	OK     bool   `json:"ok"`
	Events uint64 `json:"events"`
	Epoch  uint32 `json:"epoch"`
	// SignedPosition is the size of the newest checkpoint that the log extends.
	SignedPosition uint64              `json:"signed_position"`
	Problems       []integrity.Problem `json:"problems"`
	Witnessed      []Witnessed         `json:"witnessed,omitempty"`
	// Notes are what an auditor should know of a log, even one that passes.
	Notes []string `json:"notes"`
}

func (r *Report) fail(format string, args ...any) {
	r.Problems = append(r.Problems, integrity.Problem{What: fmt.Sprintf(format, args...)})
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Log checks a whole log. An error means that the check could not be made.
func Log(ctx context.Context, log *store.Store, options Options) (*Report, error) {
	// A checkpoint is written after its events, so these are all within the snapshot.
	own, unreadable := options.Dir.Checkpoints()
	cosigned, unreadableToo := options.cosigned()
	all := slices.Concat(own, options.Saved, cosigned)
	trust := options.Trust
	if trust == nil {
		var err error
		if trust, err = options.Dir.Trust(); err != nil {
			return nil, err
		}
	}
	var sizes []uint64
	for _, c := range all {
		sizes = append(sizes, c.Size)
	}
	audit, err := integrity.Check(ctx, log, sizes, options.Progress)
	if err != nil {
		return nil, err
	}

	r := &Report{Events: audit.Position, Epoch: audit.Epoch, Problems: audit.Problems, Notes: audit.Unchecked}
	if unreadable := errors.Join(unreadable, unreadableToo); unreadable != nil {
		r.fail("%v", unreadable)
	}
	if !audit.Complete {
		r.fail("the check stopped here; there may be more")
		return r, nil
	}
	epoch := uint32(1)
	for _, e := range audit.History {
		trust = trust.Following(e.Evidence.GetKeyChange().GetHandovers())
		if e.Kind != event.KindEpochStarted {
			r.note("position %d: %s; the new key is %s", e.Position, e.Reason, e.Evidence.GetKeyChange().GetKey())
		} else if epoch = store.EpochAfter(epoch, e); epoch <= options.AcceptedEpoch {
			r.note("position %d: epoch %d began, since %s", e.Position, epoch, e.Reason)
		} else {
			r.Problems = append(r.Problems, integrity.Problem{First: e.Position, Last: e.Position, What: fmt.Sprintf(
				"epoch %d began, since %s. If you know why, as after a restore, pass --accept-epoch %[1]d", epoch, e.Reason)})
		}
	}
	r.holdAgainst(audit, trust, own, options)
	for _, w := range options.Witnesses {
		r.holdAgainstWitness(audit, w, all)
	}
	r.noteAbsences(audit)
	r.OK = len(r.Problems) == 0
	return r, nil
}

func (r *Report) holdAgainst(audit *integrity.Audit, trust checkpoint.Trust, own []checkpoint.Checkpoint, options Options) {
	// A wide range adds nothing to the narrow one that the rows have given.
	explained := slices.ContainsFunc(audit.Problems, func(p integrity.Problem) bool { return p.Last != 0 })
	var foreign uint64
	counted := false
	hold := func(c checkpoint.Checkpoint, whose string, strict bool) (extends bool) {
		_, unsigned := trust.Signer(c.Note)
		root, reached := audit.Roots[c.Size]
		switch {
		case unsigned != nil && !errors.Is(unsigned, checkpoint.ErrUntrusted):
			// An edited checkpoint says nothing against the log.
			r.fail("%s checkpoint of %d events has been changed: %v", whose, c.Size, unsigned)
		case !reached:
			r.Problems = append(r.Problems, integrity.Problem{First: audit.Position + 1, Last: c.Size, What: fmt.Sprintf(
				"they are missing: %s checkpoint signs %d events, and the log ends at %d", whose, c.Size, audit.Position)})
		case root != c.Root && !explained:
			r.Problems = append(r.Problems, integrity.Problem{First: min(r.SignedPosition, c.Size-1) + 1, Last: c.Size, What: fmt.Sprintf(
				"they are not the events that %s checkpoint signs: the history was rewritten, or this is another log", whose)})
		case root != c.Root:
			r.fail("so %s checkpoint of %d events cannot be confirmed", whose, c.Size)
		case unsigned == nil:
			r.SignedPosition, counted = max(r.SignedPosition, c.Size), true
		case strict:
			r.fail("%s checkpoint of %d events does not count: %v (see --key)", whose, c.Size, unsigned)
		default:
			foreign = max(foreign, c.Size)
		}
		return reached && root == c.Root
	}
	for _, c := range own {
		// An epoch's first event owns up to the checkpoints of those before.
		if c.Epoch >= audit.Epoch && !hold(c, "the data directory's", false) {
			break
		}
	}
	for _, c := range options.Saved {
		hold(c, "your", true)
	}

	switch {
	case len(r.Problems) > 0:
	case !counted && audit.Position > 0 && (foreign == 0 || options.Trust != nil):
		r.fail("no checkpoint by a trusted key signs this log: give the recorder's own --data, or --checkpoint with --key")
	case foreign > r.SignedPosition && options.Trust != nil:
		r.fail("positions %d to %d are signed only by a key that yours did not hand over to: ask why it was replaced", r.SignedPosition+1, foreign)
	case foreign > r.SignedPosition:
		r.note("positions %d to %d are signed only by a key that is not trusted here: see --key", r.SignedPosition+1, foreign)
	}
	if signed := max(r.SignedPosition, foreign); len(r.Problems) == 0 && signed < audit.Position {
		r.note("positions %d to %d are newer than the last checkpoint, so they are shown only to agree with the database's own tree", signed+1, audit.Position)
	}
}

func (r *Report) noteAbsences(audit *integrity.Audit) {
	if audit.Erased > 0 {
		r.note("%d payloads are erased, each under a payloads_erased event", audit.Erased)
	}
	if removed := audit.Removed; removed.Payloads > 0 {
		r.note("retention has removed payloads up to position %d, and events up to position %d", removed.Payloads, removed.Events)
	}
	if held := audit.Gone.Skipped(); !held.Empty() {
		r.note("of those, it has left %d payloads and %d events for a legal hold", held.Payloads.Size(), held.Events.Size())
	}
	var missing uint64
	for _, source := range audit.Sources {
		for _, gap := range source.Gaps() {
			missing += gap.LastCounter - gap.FirstCounter + 1
		}
	}
	if missing > 0 {
		r.note("%d events that sources issued never reached the log: see flightrec status", missing)
	}
}
