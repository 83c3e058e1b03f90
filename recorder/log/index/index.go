package index

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
)

// Key names a stored part.
type Key struct {
	Node Node
	Part Part
}

// LoadFunc reads stored parts. It leaves out those that it does not find.
type LoadFunc func(ctx context.Context, keys []Key) (map[Key][]byte, error)

// Rows reads from the events' rows what no stored node has.
type Rows struct {
	// Fill adds the events up to a position to a stripe that is not yet stored.
	Fill func(ctx context.Context, stripe *Stripe, last uint64) error
	// WithAddedFields yields at least those events of a node that have a field which it lacks.
	WithAddedFields func(ctx context.Context, node Node) iter.Seq2[*pb.Event, error]
	// Owners returns each agent's owner in a policy, as far as a log of some size has it.
	Owners func(ctx context.Context, size uint64, digest string) (map[string]string, error)
}

// Index answers queries from stored nodes, and keeps the parts that it used last.
// Every whole node of a log must be stored. It is safe for concurrent use.
type Index struct {
	load  LoadFunc
	rows  Rows
	cache *cache

	newest atomic.Pointer[Stripe]
}

// NewIndex returns an index that caches about cacheBytes of decoded parts.
func NewIndex(load LoadFunc, rows Rows, cacheBytes int) *Index {
	return &Index{load: load, rows: rows, cache: newCache(cacheBytes)}
}

// SetTail offers a snapshot of the newest stripe, which saves reading its events.
func (x *Index) SetTail(stripe *Stripe) {
	for {
		old := x.newest.Load()
		if old != nil && old.Next() >= stripe.Next() || x.newest.CompareAndSwap(old, stripe) {
			return
		}
	}
}

// tail returns the stripe that holds the position, filled at least that far.
func (x *Index) tail(ctx context.Context, position uint64) (*Stripe, error) {
	stripe := x.newest.Load()
	switch {
	case stripe == nil || stripe.node != StripeOf(position):
		stripe = NewStripe(position)
	case stripe.Next() > position:
		return stripe, nil
	default:
		stripe = stripe.Snapshot()
	}
	if err := x.rows.Fill(ctx, stripe, position); err != nil {
		return nil, err
	}
	x.SetTail(stripe)
	return stripe, nil
}

// keysOf names the same parts of each node.
func keysOf(nodes []Node, parts ...Part) []Key {
	keys := make([]Key, 0, len(nodes)*len(parts))
	for _, node := range nodes {
		for _, part := range parts {
			keys = append(keys, Key{node, part})
		}
	}
	return keys
}

// pieces returns some parts, with at most one read.
func (x *Index) pieces(ctx context.Context, keys []Key) ([]*piece, error) {
	found := make([]*piece, len(keys))
	var missing []Key
	for i, key := range keys {
		if found[i] = x.cache.get(cacheKey{Key: key}); found[i] == nil {
			missing = append(missing, key)
		}
	}
	if len(missing) == 0 {
		return found, ctx.Err()
	}

	loaded, err := x.load(ctx, missing)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		if found[i] != nil {
			continue
		}
		if found[i], err = x.pieceOf(ctx, key, loaded[key]); err != nil {
			return nil, err
		}
		x.cache.add(cacheKey{Key: key}, found[i])
	}
	return found, nil
}

// pieceOf decodes a part. A stripe that is older than a field has no part for it, so
// its column is made from the rows.
func (x *Index) pieceOf(ctx context.Context, key Key, data []byte) (*piece, error) {
	if data == nil && key.Node.Level == 0 && key.Part >= slotAdded {
		return x.columnFromRows(ctx, key)
	}
	p, err := decode(key.Node, key.Part, data)
	if err != nil {
		return nil, key.Node.corrupt()
	}
	return p, nil
}

func (n Node) corrupt() error {
	return fmt.Errorf("read positions %d to %d: %w", n.First(), n.Last(), ErrCorrupt)
}

// wanted says what to load of one table. A stripe's codes come with their values.
type wanted struct {
	node                    Node
	table                   int
	codes, values           fieldSet
	times, counts, children bool
	// owners asks for the column of FieldOwner, which a walk makes.
	owners bool
}

func (w wanted) appendKeys(keys []Key) []Key {
	add := func(on bool, table int, slot Part) {
		if on {
			keys = append(keys, Key{w.node, partOf(table, slot)})
		}
	}
	for f := range event.FieldCount {
		add(w.codes.has(f), w.table, slotOf(f))
		add(w.values.has(f) && w.node.Level > 0, valuesTable, slotOf(f))
	}
	add(w.times, w.table, slotTimes)
	add(w.counts, w.table, slotCounts)
	add(w.children, w.table, slotChildren)
	return keys
}

// tables loads a table for each want, with at most one read.
func (x *Index) tables(ctx context.Context, wants ...wanted) ([]*table, error) {
	var keys []Key
	ends := make([]int, len(wants)+1)
	for i, want := range wants {
		keys = want.appendKeys(keys)
		ends[i+1] = len(keys)
	}
	pieces, err := x.pieces(ctx, keys)
	if err != nil {
		return nil, err
	}
	tables := make([]*table, len(wants))
	for i, want := range wants {
		tables[i] = &table{node: want.node, rows: StripeSize}
		if want.node.Level > 0 && ends[i] < ends[i+1] {
			tables[i].rows = pieces[ends[i]].rows
		}
		for j := ends[i]; j < ends[i+1]; j++ {
			if !tables[i].take(keys[j].Part, pieces[j]) {
				return nil, want.node.corrupt()
			}
		}
	}
	return tables, nil
}

// take puts a piece in its place, and reports whether it fits those before it.
func (t *table) take(part Part, p *piece) bool {
	t.size += p.size()
	f, _ := part.field()
	switch slot := part.slot(); {
	case part.table() == valuesTable:
		t.columns[f].values = p.column.values
		return p.column.values.len() == t.columns[f].distinct
	case slot == slotTimes:
		t.times = p.times
	case slot == slotCounts:
		t.stats = p.stats
	case slot == slotChildren:
		t.children = p.column.codes
	default:
		t.columns[f] = p.column
	}
	return p.rows == t.rows
}
