package archive

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go"

	"github.com/flightrec/flightrec/recorder/log/index"
	"github.com/flightrec/flightrec/recorder/log/row"
)

// EventWriter makes a file of events in memory, with a row group for each stripe.
type EventWriter struct {
	content bytes.Buffer
	file    *parquet.Writer //nolint:staticcheck // Rows are written untyped, by a schema made at run time.
	stripe  index.Node      // of the last event
	// The first few rows wait, since the library visits every column for each write.
	rows    [256]parquet.Row
	waiting int
}

// NewEventWriter starts a file.
func NewEventWriter() *EventWriter {
	w := &EventWriter{}
	w.file = newWriter(&w.content, row.ParquetSchema(), "key", "rest")
	return w
}

// Add appends an event, which must come after the last. Its envelope must not change.
func (w *EventWriter) Add(position uint64, event *row.Arrival, owner string) (err error) {
	if stripe := index.StripeOf(position); stripe != w.stripe {
		w.stripe, err = stripe, errors.Join(w.writeWaiting(), w.file.Flush())
	} else if w.waiting == len(w.rows) {
		err = w.writeWaiting()
	}
	if err != nil {
		return fmt.Errorf("encode the events before position %d: %w", position, err)
	}
	w.rows[w.waiting] = event.AppendParquet(w.rows[w.waiting][:0], position, owner)
	w.waiting++
	return nil
}

func (w *EventWriter) writeWaiting() error {
	_, err := w.file.WriteRows(w.rows[:w.waiting])
	w.waiting = 0
	return err
}

// Close returns the file.
func (w *EventWriter) Close() ([]byte, error) {
	err := errors.Join(w.writeWaiting(), w.file.Close())
	return w.content.Bytes(), err
}

// Rows reads the group's events into the rows that place gives. It passes over a position that has none.
func (c Content) Rows(place func(position uint64) *row.Row) (err error) {
	defer undamaged(&err)
	first, rows, err := choose(c, place)
	if err != nil || len(rows) == 0 {
		return err
	}
	var values []parquet.Value
	return row.FromParquet(rows, func(name string) (_ []parquet.Value, err error) {
		values, err = c.column(values[:0], name, first, first+int64(len(rows)))
		return values, err
	})
}

// find returns the positions of the group's events that have one of some values in a column.
func (c Content) find(column string, wanted map[string]bool) (found []uint64, err error) {
	defer undamaged(&err)
	positions, err := c.column(nil, "position", 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	values, err := c.column(nil, column, 0, int64(len(positions)))
	for i, value := range values {
		if !value.IsNull() && wanted[string(value.ByteArray())] {
			found = append(found, positions[i].Uint64())
		}
	}
	return found, err
}
