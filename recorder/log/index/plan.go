package index

import (
	"context"
	"slices"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
)

// step is what a walk does at one node.
type step struct {
	node Node
	// open marks a node that is not yet whole, and so not stored.
	open   bool
	header header
	// selections are those of the conditions that some of the node's values fail.
	selections []selection
	// unlisted has the fields of the conditions that the node has no values for.
	unlisted fieldSet
	// blanks has the fields of the walk that were added, and that none of the node's events has.
	blanks   fieldSet
	hopeless bool
	action   action
}

type action int

const (
	descend    action = iota // to all children, reading nothing
	narrow                   // to the children that a rollup shows to match
	addUp                    // a rollup's matching rows
	readStripe               // a stored stripe
	readTail                 // the stripe that is not yet whole
)

// inPeriod starts a step for each node that has positions and times within the query's.
func (w *walk) inPeriod(ctx context.Context, nodes []Node) ([]step, error) {
	timed := w.period != always() || w.tally != nil && w.tally.interval > 0
	hasHeader := func(s *step) bool { return !s.open && (timed || s.node.Level > 0) }
	var steps []step
	var keys []Key
	for _, node := range nodes {
		s := step{node: node, open: node.Last() > w.size, header: header{period: always()}}
		if node.Last() >= w.first && node.First() <= w.last {
			steps = append(steps, s)
			if hasHeader(&s) {
				keys = append(keys, Key{node, slotHeader})
			}
		}
	}
	pieces, err := w.pieces(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i := range steps {
		if hasHeader(&steps[i]) {
			steps[i].header, pieces = pieces[0].header, pieces[1:]
		}
	}
	return slices.DeleteFunc(steps, func(s step) bool { return !w.period.overlaps(s.header.period) }), nil
}

// question asks which of a node's values pass a condition.
type question struct {
	*step
	*filter.Condition
}

func (q question) key() cacheKey {
	return cacheKey{Key{q.node, partOf(valuesTable, slotOf(q.Field))}, q.Name}
}

func (q question) answer(s selection) {
	q.hopeless = q.hopeless || s.n == 0
	if s.n < len(s.passes) {
		q.selections = append(q.selections, s)
	}
}

// sift makes the selections of the nodes above the stripes, and drops the nodes in which
// no value passes a condition. A long list is read last, if at all. It also returns
// the size of what it read.
func (w *walk) sift(ctx context.Context, steps []step) (_ []step, size int, _ error) {
	for i := range steps {
		if s := &steps[i]; !s.open && s.node.Level > 0 {
			var err error
			if s.blanks, err = w.blanks(ctx, s.node, s.header, fieldsOf(w.query)|w.counted()); err != nil {
				return nil, 0, err
			}
		}
	}
	short, long := w.questions(steps)
	var sketches []Key
	for _, q := range long {
		sketches = append(sketches, Key{q.node, slotSketch})
	}
	pieces, err := w.ask(ctx, short, sketches, &size)
	if err != nil {
		return nil, 0, err
	}
	for i, q := range long {
		q.hopeless = q.hopeless || ruledOut(q.Condition, pieces[i].sketch)
	}
	_, err = w.ask(ctx, slices.DeleteFunc(long, func(q question) bool { return q.hopeless }), nil, &size)
	return slices.DeleteFunc(steps, func(s step) bool { return s.hopeless }), size, err
}

// questions answers those that were asked before, and returns the rest by the length of their lists.
func (w *walk) questions(steps []step) (short, long []question) {
	for i := range steps {
		s := &steps[i]
		if s.open || s.node.Level == 0 {
			continue
		}
		listed := s.header.listed()
		for j := range w.query.Conditions {
			switch q := (question{s, &w.query.Conditions[j]}); {
			case q.Field == event.FieldOwner: // No node lists owners.
			case s.blanks.has(q.Field):
				s.hopeless = s.hopeless || !q.Test(blank(q.Field))
			case !listed.has(q.Field):
				s.unlisted |= setOf(q.Field)
			case !s.header.sketched.has(q.Field):
				short = append(short, q)
			default:
				if known := w.recall(q); known != nil {
					q.answer(known.selection)
				} else {
					long = append(long, q)
				}
			}
		}
	}
	return short, long
}

// recall returns the selection that a like condition made from a long list. The
// pages of a search, and the counts beside it, all need the same ones.
func (w *walk) recall(q question) *piece {
	if q.Name == (filter.Name{}) {
		return nil
	}
	return w.cache.get(q.key())
}

// ask answers some questions from their lists, and in the same read gets other parts.
func (w *walk) ask(ctx context.Context, questions []question, others []Key, size *int) ([]*piece, error) {
	keys := make([]Key, len(questions))
	for i, q := range questions {
		keys[i] = q.key().Key
	}
	pieces, err := w.pieces(ctx, append(keys, others...))
	if err != nil {
		return nil, err
	}
	for i, q := range questions {
		*size += pieces[i].size()
		if q.hopeless {
			continue
		}
		s := selectFrom(q.Condition, pieces[i].column.values)
		q.answer(s)
		if q.header.sketched.has(q.Field) && q.Name != (filter.Name{}) {
			w.cache.add(q.key(), &piece{selection: s})
		}
	}
	return pieces[len(questions):], nil
}

// counted has the fields by which a count groups.
func (w *walk) counted() fieldSet {
	if w.tally == nil {
		return 0
	}
	return setOf(w.tally.fields...)
}

// plan chooses a step's action, and returns what that reads.
func (w *walk) plan(s *step) wanted {
	node, period := s.node, s.header.period
	var selected fieldSet
	counted := w.counted() &^ s.blanks
	// Times matter where the query's period, or a tally's interval, cuts the node.
	cut := !w.period.covers(period)
	if w.tally != nil {
		cut = cut || w.tally.intervalOf(period.first) != w.tally.intervalOf(period.last)
	}
	asked := fieldsOf(w.query)
	owners := (asked | counted).has(event.FieldOwner)
	switch {
	case node.Level == 0 && s.open:
		s.action = readTail
		return wanted{node: node, owners: owners}
	case node.Level == 0:
		s.action = readStripe
		return wanted{node: node, codes: (asked | counted).stored(), times: cut, owners: owners}
	}

	byOwner := (asked & setOf(event.FieldOwner)).stored()
	for _, selection := range s.selections {
		selected |= setOf(selection.field)
	}
	if w.tally != nil && !cut && w.first <= node.First() && node.Last() <= w.last {
		values := counted.stored() | byOwner
		all := selected | s.unlisted | values
		if rollup, has := s.header.rollupFor(all); rollup >= 0 && has == all {
			s.action = addUp
			return wanted{node: node, table: tableOf(rollup), codes: all, values: values, counts: true, owners: owners}
		}
	}
	rollup, has := s.header.rollupFor(selected | byOwner)
	if has == 0 {
		return wanted{node: node}
	}
	s.action = narrow
	s.selections = slices.DeleteFunc(s.selections, func(s selection) bool { return !has.has(s.field) })
	return wanted{node: node, table: tableOf(rollup), codes: has, values: has & byOwner, children: true, owners: byOwner != 0 && has.covers(byOwner)}
}
