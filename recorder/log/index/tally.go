package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
)

// These bound the memory of one count.
const (
	MaxGroups     = 1_500_000
	maxGroupBytes = 256 << 20 // of the values of one field
)

// ErrTooManyGroups means that a count passed its bounds.
var ErrTooManyGroups = fmt.Errorf("the count has more than %d groups, or %d MiB of names: narrow the filter, or group by less",
	MaxGroups, maxGroupBytes>>20)

// Group counts the events that agree in some fields.
type Group struct {
	// Values has one value for each field of the tally.
	Values []string
	// Time is the start of the group's interval, if the tally has one.
	Time  time.Time
	Count uint64
	// First and Last are the lowest and highest position among the events.
	First, Last uint64
}

// Tally counts events by the values of some fields and, optionally, by time.
type Tally struct {
	// Order is that in which an index hands over its nodes.
	Order filter.Order

	fields   []event.Field
	interval int64 // in microseconds
	values   []*dictionary
	coarser  map[event.Field]func(string) string
	groups   []tallied
	// A group's key is a code for each field, and then its interval's start.
	keys keyTable
	key  []byte
}

type tallied struct {
	count, first, last uint64
	children           uint16
}

// NewTally groups by the fields, and by intervals since 1970 unless interval is 0.
func NewTally(fields []event.Field, interval time.Duration) *Tally {
	t := &Tally{fields: fields, interval: interval.Microseconds(), key: make([]byte, 4*len(fields))}
	for range fields {
		t.values = append(t.values, &dictionary{})
	}
	if t.interval > 0 {
		t.key = append(t.key, make([]byte, 8)...)
	}
	t.keys.width = len(t.key)
	return t
}

// Coarsen makes the tally group by some function of a field's value. Call it
// before counting. Fewer groups are counted faster.
func (t *Tally) Coarsen(field event.Field, as func(value string) string) {
	if t.coarser == nil {
		t.coarser = map[event.Field]func(string) string{}
	}
	t.coarser[field] = as
}

// codeOf numbers a value of the tally's i-th field.
func (t *Tally) codeOf(i int, value string) uint32 {
	if as := t.coarser[t.fields[i]]; as != nil {
		value = as(value)
	}
	return t.values[i].code(value)
}

// Add counts one event.
func (t *Tally) Add(e *pb.Event) error {
	for i, f := range t.fields {
		setCode(t.key, i, t.codeOf(i, f.Of(e)))
	}
	t.setTime(t.key, timeOf(e))
	var group [1]int
	t.keys.number(t.key, group[:])
	t.count(group[0], 1, e.Position, e.Position, 0)
	return t.checkSize()
}

// addRows counts rows of a table. Without times of their own, they count at the given one.
func (t *Tally) addRows(from *table, rows []uint32, at int64) error {
	if len(rows) == 0 {
		return nil
	}
	var columns []varying
	for i, f := range t.fields {
		if c := &from.columns[f]; c.distinct == 1 {
			setCode(t.key, i, t.codeOf(i, c.values.at(0)))
		} else {
			columns = append(columns, varying{c, i, make([]uint32, c.distinct)})
		}
	}
	t.setTime(t.key, at)
	base, child := from.node.First(), uint16(1)<<(from.node.Index%fanout)
	rows, stats := t.fold(from, rows)
	keys := bytes.Repeat(t.key, min(len(rows), batchSize))
	var groups [batchSize]int
	for batch := range slices.Chunk(rows, batchSize) {
		t.fillKeys(keys, from, columns, batch)
		t.keys.number(keys, groups[:len(batch)])
		for i, row := range batch {
			s := from.stat(row)
			if stats != nil {
				s, stats = stats[0], stats[1:]
			}
			if from.children.low != nil {
				child = from.children.at(row) // It is a wider rollup of the node being built.
			}
			t.count(groups[i], uint64(s.count), base+uint64(s.first), base+uint64(s.last), child)
		}
	}
	return t.checkSize()
}

// varying is a column whose rows differ. Its codes become the tally's as they are
// met, so that a value that the filter left out costs nothing.
type varying struct {
	*column
	field int
	known []uint32 // the tally's code plus 1
}

// fillKeys writes what varies of each row's key.
func (t *Tally) fillKeys(keys []byte, from *table, columns []varying, rows []uint32) {
	width := len(t.key)
	for _, c := range columns {
		for i, row := range rows {
			code := c.codes.at(row)
			if c.known[code] == 0 {
				c.known[code] = t.codeOf(c.field, c.values.at(int(code))) + 1
			}
			setCode(keys[i*width:], c.field, c.known[code]-1)
		}
	}
	if from.times != nil {
		for i, row := range rows {
			t.setTime(keys[i*width:], from.times[row])
		}
	}
}

// fold sums up the rows that fall in one group, where the groups are so few that
// an array can hold them, which spares a look-up for each row. It returns the
// first row of each group with the group's sums, or else the rows as they were.
func (t *Tally) fold(from *table, rows []uint32) ([]uint32, []stat) {
	if from.times != nil && t.interval > 0 || from.children.low != nil {
		return rows, nil
	}
	var columns []*column
	combinations := 1
	for _, f := range t.fields {
		if c := &from.columns[f]; c.distinct > 1 {
			if columns, combinations = append(columns, c), combinations*c.distinct; combinations > len(rows) {
				return rows, nil
			}
		}
	}
	var firsts []uint32
	var stats []stat
	places := make([]int32, combinations) // in stats, plus 1
	for _, row := range rows {
		key := 0
		for _, c := range columns {
			key = key*c.distinct + int(c.codes.at(row))
		}
		if s := from.stat(row); places[key] == 0 {
			firsts, stats = append(firsts, row), append(stats, s)
			places[key] = int32(len(stats))
		} else {
			sum := &stats[places[key]-1]
			*sum = stat{sum.count + s.count, min(sum.first, s.first), max(sum.last, s.last)}
		}
	}
	return firsts, stats
}

func setCode(key []byte, field int, code uint32) { binary.LittleEndian.PutUint32(key[4*field:], code) }

func (t *Tally) setTime(key []byte, at int64) {
	if t.interval > 0 {
		binary.LittleEndian.PutUint64(key[4*len(t.fields):], uint64(t.intervalOf(at)))
	}
}

func (t *Tally) intervalOf(at int64) int64 {
	if t.interval == 0 {
		return 0
	}
	return at - (at%t.interval+t.interval)%t.interval
}

// count adds to the i-th group, which may be the next new one.
func (t *Tally) count(i int, n, first, last uint64, child uint16) {
	if i == len(t.groups) {
		t.groups = append(roomFor(t.groups, 1), tallied{first: math.MaxUint64})
	}
	g := &t.groups[i]
	g.count, g.first, g.last = g.count+n, min(g.first, first), max(g.last, last)
	g.children |= child
}

func (t *Tally) checkSize() error {
	if len(t.groups) > MaxGroups || slices.ContainsFunc(t.values, func(d *dictionary) bool { return len(d.text) > maxGroupBytes }) {
		return ErrTooManyGroups
	}
	return nil
}

func (t *Tally) code(group, field int) uint32 {
	return binary.LittleEndian.Uint32(t.keys.key(group)[4*field:])
}

// Len is the number of groups.
func (t *Tally) Len() int { return len(t.groups) }

// Total is the number of events counted.
func (t *Tally) Total() (total uint64) {
	for _, g := range t.groups {
		total += g.count
	}
	return total
}

// Groups yields the groups in the order in which they were first met. Each one's
// Values takes the place of those before, though the strings in it can be kept.
func (t *Tally) Groups() iter.Seq[Group] {
	return func(yield func(Group) bool) {
		values := make([]string, len(t.fields))
		for i := range t.groups {
			if !yield(t.group(i, values)) {
				return
			}
		}
	}
}

// Largest returns at most n groups, largest first. Of equal ones, the oldest comes first.
func (t *Tally) Largest(n int) []Group {
	compare := func(i, j int) int {
		a, b := &t.groups[i], &t.groups[j]
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.first, b.first))
	}
	// Whenever twice as many have gathered, the better half sets the bar for the rest.
	var order []int
	bar := -1
	for i := range t.groups {
		if bar >= 0 && compare(i, bar) > 0 {
			continue
		}
		order = append(order, i)
		if len(order) > 2*n {
			slices.SortFunc(order, compare)
			order, bar = order[:n], order[n]
		}
	}
	slices.SortFunc(order, compare)
	groups := make([]Group, min(n, len(order)))
	for i := range groups {
		groups[i] = t.group(order[i], make([]string, len(t.fields)))
	}
	return groups
}

func (t *Tally) group(n int, values []string) Group {
	g := &t.groups[n]
	group := Group{Values: values, Count: g.count, First: g.first, Last: g.last}
	for i := range t.fields {
		group.Values[i] = t.values[i].at(int(t.code(n, i)))
	}
	if t.interval > 0 {
		group.Time = time.UnixMicro(int64(binary.LittleEndian.Uint64(t.keys.key(n)[4*len(t.fields):]))).UTC()
	}
	return group
}
