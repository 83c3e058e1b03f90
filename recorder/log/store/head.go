package store

import (
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/migrations"
	"github.com/flightrec/flightrec/recorder/log/tree"
)

// Cursor names the last stream message that the log holds.
type Cursor struct {
	// Created is the stream's creation time, which tells a stream from its
	// successor. Times are nanoseconds since 1970.
	Created  int64
	Sequence uint64
	// Time is the message's own, which tells it from one that reused its sequence.
	// It is 0 if the message was never seen.
	Time int64
}

// Head is the state of the log after its last batch.
type Head struct {
	// Position is that of the newest event.
	Position uint64
	Tree     tree.Frontier
	Epoch    uint32
	Cursor   Cursor
	// Gone is what retention has removed, and Removed is where that ends. Holds leave gaps in it.
	Gone    Extent
	Removed Horizons
	// Archived is the last position in the archive.
	Archived uint64
	// Attached is the position at which this process's writer began on the stream. Only Written sets it.
	Attached uint64
	// Payloads up to InBlocks are in closed blocks, and those up to Filtered have a filter.
	InBlocks, Filtered uint64
	LastTerm           int64
	// LastHold is the position of the newest hold_placed.
	LastHold uint64
	// Schema is the version of the database's schema.
	Schema int64

	writer   uuid.UUID
	checksum uint64 // the XOR of the digests of the sources and the parts
}

const schemaVersion = `(SELECT max(version_id) FROM goose_db_version)`

// headColumns takes the table's columns by their order, which is the same in every schema.
const headColumns = `head.*, ` + retentionRow + `, ` + schemaVersion

// scanHead refuses a newer schema, whose rows this version would misread.
func scanHead(row pgx.Row) (h Head, err error) {
	var frontier, retention []byte
	var checksum int64
	err = row.Scan(nil, &h.Position, &frontier, &h.Epoch, &h.LastTerm, &h.InBlocks, &h.Filtered, &h.LastHold, &checksum,
		&h.Cursor.Created, &h.Cursor.Sequence, &h.Cursor.Time, &h.writer, nil, &retention, &h.Schema)
	if err != nil {
		return h, fmt.Errorf("read the head of the log: %w", err)
	}
	if h.Schema > migrations.Latest() {
		return h, newerSchema(h.Schema)
	}
	if h.Gone, h.Archived, err = parseRetention(retention); err != nil {
		return h, err
	}
	h.Removed = h.Gone.Horizons()
	h.checksum = uint64(checksum) ^ h.Cursor.digest()
	if h.Tree, err = tree.ParseFrontier(h.Position, frontier); err != nil {
		return h, fmt.Errorf("read the head of the log: %w: %w", err, ErrDamaged)
	}
	return h, nil
}

func newerSchema(version int64) error {
	return fmt.Errorf("the database has schema %d and this flightrec knows only %d: upgrade flightrec", version, migrations.Latest())
}

// EpochAfter returns the epoch that an `epoch_started` event begins. The event names
// it, since a restored log may have lost the start of an earlier one.
func EpochAfter(epoch uint32, started *pb.Event) uint32 {
	return max(epoch+1, min(started.Epoch.GetNumber(), 1<<30))
}
