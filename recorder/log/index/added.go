package index

import (
	"context"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
)

// A node that is older than a field has no part for it. What is made here from the
// rows is cached in that part's place.

// blank is a field's value in an event that does not have it.
func blank(f event.Field) string { return f.Of(&pb.Event{}) }

// blankColumn is the column of events that all lack a field.
func blankColumn(f event.Field) column {
	return column{distinct: 1, values: list{blank(f), []int{len(blank(f))}}}
}

// columnFromRows makes the column that a stripe lacks.
func (x *Index) columnFromRows(ctx context.Context, key Key) (*piece, error) {
	f, _ := key.Part.field()
	var values dictionary
	var codes planes
	values.code(blank(f))
	for e, err := range x.rows.WithAddedFields(ctx, key.Node) {
		if err != nil {
			return nil, err
		}
		code := values.code(f.Of(e))
		if code == 0 {
			continue
		}
		if codes.low == nil {
			codes = planes{make([]byte, StripeSize), make([]byte, StripeSize)}
		}
		row := e.Position - key.Node.First()
		codes.low[row], codes.high[row] = byte(code), byte(code>>8)
	}
	return &piece{rows: StripeSize, column: column{codes, values.len(), values.list}}, nil
}

// blanks returns those of some added fields that no event of a higher node has. Any of its
// rollups then answers as if it had them. Most old nodes are so, and most logs without principals.
func (x *Index) blanks(ctx context.Context, node Node, h header, fields fieldSet) (blanks fieldSet, _ error) {
	for _, f := range (fields &^ originalFields &^ h.sketched).fields() {
		key := Key{node, partOf(valuesTable, slotOf(f))}
		var values list
		switch {
		case f >= h.fields:
			var err error
			if values, err = x.blankFromRows(ctx, key); err != nil {
				return 0, err
			}
		case h.listed().has(f):
			pieces, err := x.pieces(ctx, []Key{key})
			if err != nil {
				return 0, err
			}
			values = pieces[0].column.values
		}
		if values.len() == 1 && values.at(0) == blank(f) {
			blanks |= setOf(f)
		}
	}
	return blanks, nil
}

// blankFromRows makes the list of values that a higher node lacks if that is only the blank, and else none.
func (x *Index) blankFromRows(ctx context.Context, key Key) (list, error) {
	known := x.cache.get(cacheKey{Key: key})
	if known == nil {
		f, _ := key.Part.field()
		known = &piece{column: blankColumn(f)}
		for e, err := range x.rows.WithAddedFields(ctx, key.Node) {
			if err != nil {
				return list{}, err
			}
			if f.Of(e) != blank(f) {
				known = &piece{}
				break
			}
		}
		x.cache.add(cacheKey{Key: key}, known)
	}
	return known.column.values, nil
}
