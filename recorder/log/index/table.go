package index

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
)

// planes holds 16-bit numbers as their low and their high bytes. A plane that
// would be all zeros may be nil, so most columns take a byte a row, or none.
type planes struct{ low, high []byte }

func (p *planes) at(row uint32) (n uint16) {
	if p.low != nil {
		n = uint16(p.low[row])
	}
	if p.high != nil {
		n |= uint16(p.high[row]) << 8
	}
	return n
}

// find appends the rows from first to last that have a number. The planes have several.
func (p *planes) find(rows []uint32, n uint16, first, last int) []uint32 {
	for row := first; row <= last; row++ {
		gap := bytes.IndexByte(p.low[row:last+1], byte(n))
		if gap < 0 {
			break
		}
		row += gap
		if p.at(uint32(row)) == n {
			rows = append(rows, uint32(row))
		}
	}
	return rows
}

// keep leaves the rows whose numbers pass. Each row is written whether or not it
// stays, which spares the processor a branch that it could not predict.
func (p *planes) keep(rows []uint32, passes []bool) []uint32 {
	kept := 0
	for _, row := range rows {
		rows[kept] = row
		if passes[p.at(row)] {
			kept++
		}
	}
	return rows[:kept]
}

func (p *planes) add(n uint16) { p.low, p.high = append(p.low, byte(n)), append(p.high, byte(n>>8)) }

func (p *planes) size() int { return len(p.low) + len(p.high) }

// column is one field of a table. Each row has a code below distinct, which is its
// value's place in the list. A rollup's list is loaded only to be counted by.
type column struct {
	codes    planes
	distinct int
	values   list
}

func (c *column) at(row int) string { return c.values.at(int(c.codes.at(uint32(row)))) }

// selection says which of a node's values of a field pass a condition.
type selection struct {
	field  event.Field
	passes []bool // by code
	n      int    // of those that pass
}

func selectFrom(c *filter.Condition, values list) selection {
	s := selection{field: c.Field, passes: make([]bool, values.len())}
	for i := range s.passes {
		if s.passes[i] = c.Test(values.at(i)); s.passes[i] {
			s.n++
		}
	}
	return s
}

// stat sums up a row of a rollup. Its positions are offsets from the node's first.
type stat struct{ count, first, last uint32 }

// table is what a query has loaded of a stripe, whose rows are its events, or of
// one rollup. What the query does not need is empty.
type table struct {
	node     Node
	rows     int
	columns  [event.FieldOwner + 1]column
	times    []int64
	stats    []stat
	children planes
	size     int // of the pieces loaded, in bytes
}

// stat is that of a row; a stripe's row is one event.
func (t *table) stat(row uint32) stat {
	if t.node.Level == 0 {
		return stat{1, row, row}
	}
	return t.stats[row]
}

// fewValues in a column make each so common that skipping to its next row gains nothing.
const fewValues = 16

// matching returns the rows from first to last that every selection passes, in
// order. It reuses the memory of buffer.
func (t *table) matching(buffer []uint32, selections []selection, first, last int) []uint32 {
	slices.SortFunc(selections, func(a, b selection) int { return cmp.Compare(a.n*len(b.passes), b.n*len(a.passes)) })
	rows, narrowed := buffer[:0], false
	for _, s := range selections {
		codes, passes := t.columns[s.field].codes, s.passes
		switch {
		case s.n == 0:
			return rows[:0]
		case s.n == len(passes):
		case narrowed:
			rows = codes.keep(rows, passes)
		case s.n == 1 && len(passes) > fewValues:
			rows, narrowed = codes.find(rows, uint16(slices.Index(passes, true)), first, last), true
		default:
			rows, narrowed = codes.keep(everyRow(rows, first, last), passes), true
		}
	}
	if !narrowed {
		rows = everyRow(rows, first, last)
	}
	return rows
}

// everyRow lists the rows from first to last, in the memory of buffer.
func everyRow(buffer []uint32, first, last int) []uint32 {
	rows := slices.Grow(buffer[:0], last-first+1)[:last-first+1]
	for i := range rows {
		rows[i] = uint32(first + i)
	}
	return rows
}
