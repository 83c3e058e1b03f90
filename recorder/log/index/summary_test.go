package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
)

// testLog is some events and their nodes, in memory.
type testLog struct {
	events []*pb.Event
	parts  map[Key][]byte
	read   []Key
}

func (l *testLog) load(_ context.Context, keys []Key) (map[Key][]byte, error) {
	l.read = append(l.read, keys...)
	return l.parts, nil
}

func (l *testLog) index() *Index {
	return NewIndex(l.load, Rows{
		Fill: func(_ context.Context, stripe *Stripe, last uint64) error {
			for stripe.Next() <= last {
				stripe.Add(l.events[stripe.Next()-1])
			}
			return nil
		},
		Owners: func(_ context.Context, _ uint64, digest string) (map[string]string, error) {
			return ownersIn(digest), nil
		},
		WithAddedFields: func(_ context.Context, node Node) iter.Seq2[*pb.Event, error] {
			return func(yield func(*pb.Event, error) bool) {
				_ = slices.ContainsFunc(l.events[node.First()-1:node.Last()], func(e *pb.Event) bool { return !yield(e, nil) })
			}
		},
	}, 1<<20)
}

func (l *testLog) keep(node Node, parts Parts) {
	for part, data := range parts {
		l.parts[Key{node, part}] = data
	}
	if parent, whole := node.Completes(); whole {
		parts, err := Merge(context.Background(), l.load, parent)
		if err != nil {
			panic(err)
		}
		l.keep(parent, parts)
	}
}

// ownersIn moves the agent a1 to another owner in one policy.
func ownersIn(digest string) map[string]string {
	return map[string]string{"a0": "orders", "a9": "rare", "a1": cmp.Or(map[string]string{"moved": "orders"}[digest], "people")}
}

const unendedEvery = 9001

// sharedLog has two nodes of level 1, a stripe beside them and a tail. Its clock steps
// back now and then. In one stripe of each node every event has a name of its own: in
// the first too long to list, and in the second long enough to sketch. The
// stripes of the first node were written before some or all of the added fields.
var sharedLog = sync.OnceValue(func() *testLog {
	l, random := &testLog{parts: map[Key][]byte{}}, rand.New(rand.NewPCG(1, 2))
	rare := func(prefix string) string { return fmt.Sprint(prefix, int(random.ExpFloat64()*2)) }
	stripe := NewStripe(1)
	for i := range (2*fanout+1)*StripeSize + 700 {
		e := &pb.Event{
			Position: uint64(i + 1), Time: timestamppb.New(time.Unix(int64(i-random.IntN(1+i%2*i%50)), 0)),
			Kind: event.KindToolCall, CallId: uuid.UUID{byte((i + 1) >> 1), byte((i + 1) >> 9), byte((i + 1) >> 17)}.String(),
			Agent: rare("a"), Tool: rare("t"), TokenHint: rare("h"), PayloadSize: uint64(i % 1000 / 999),
		}
		if StripeOf(e.Position).Index == fanout+5 {
			e.Tool = fmt.Sprint("invented_", 1e6+i)
		}
		if i/3000%5 == 1 && i < fanout*StripeSize || i > 2*fanout*StripeSize+3000 {
			e.PolicyDigest = "moved"
		}
		e.Owner = ownersIn(e.PolicyDigest)[e.Agent]
		if i > fanout*StripeSize && i%7 == 0 {
			e.Method = "prompts/get"
		}
		e.Chain = []string{rare("a"), e.Agent}
		if i%2 == 0 {
			e.Kind, e.Link, e.Reason = event.KindToolDenied, uint32(random.IntN(3)), "No "+e.Tool
			if i%unendedEvery == 0 {
				e.Kind = event.KindAuthFailed
			}
		}
		if StripeOf(e.Position).Index == 3 {
			e.GrantedBy = fmt.Sprint(i, strings.Repeat("x", 2100))
		}
		l.events = append(l.events, e)
		stripe.Add(e)
		if stripe.Full() {
			l.keep(stripe.Node(), stripe.Encode(min(event.FirstAdded+event.Field(stripe.Node().Index/4), event.FieldCount)))
			stripe = NewStripe(stripe.Next())
		}
	}
	return l
})

func TestQueriesAgreeWithAScan(t *testing.T) {
	l := sharedLog()
	x, n := l.index(), uint64(len(l.events))
	edge := rapid.OneOf(rapid.Just[uint64](0), rapid.Uint64Range(0, n+1), rapid.SampledFrom([]uint64{StripeSize, fanout * StripeSize, fanout*StripeSize + 1}))
	conditions := rapid.SampledFrom([]filter.Condition{
		filter.Is(event.FieldAgent, "a0"), filter.Is(event.FieldAgent, "a9", "a17"), filter.Is(event.FieldTool, "t12"), filter.Is(event.FieldTool, "absent"), filter.Is(event.FieldKind, event.KindAuthFailed),
		filter.Is(event.FieldTokenHint, "h0"), filter.Is(event.FieldTokenHint, "h14"), filter.Is(event.FieldPartialPayload, "true"),
		filter.Is(event.FieldOwner, "orders"), filter.Is(event.FieldOwner, "people", "rare"), filter.Is(event.FieldOwner, "rare"),
		filter.Is(event.FieldMethod, ""), filter.Is(event.FieldMethod, "prompts/get"),
		filter.Is(event.FieldLink, "2"), filter.HasLink("a1"), filter.HasLink("a15"), filter.ReasonHas("no T1"), filter.ReasonHas("_108700"), filter.Is(event.FieldTool, "t3", "invented_1087002"),
		filter.Passes(event.FieldGrantedBy, func(s string) bool { return strings.Contains(s, "1300") }),
	})
	type draw struct {
		q        filter.Filter
		size     uint64
		by       []event.Field
		interval time.Duration
	}
	draws := rapid.Custom(func(t *rapid.T) (d draw) {
		d.q = filter.Filter{Conditions: rapid.SliceOfN(conditions, 0, 2).Draw(t, "conditions")}
		if rapid.Bool().Draw(t, "by position") {
			d.q.After, d.q.Before = edge.Draw(t, "after")/2, edge.Draw(t, "before")
		} else if rapid.Bool().Draw(t, "by time") {
			d.q.Since, d.q.Until = time.Unix(int64(edge.Draw(t, "since")/2), 0), time.Unix(int64(n-edge.Draw(t, "until")/2), 0)
		}
		d.size = n - edge.Draw(t, "unseen")/16
		d.by = rapid.SliceOfNDistinct(rapid.SampledFrom([]event.Field{event.FieldAgent, event.FieldTool, event.FieldLink, event.FieldChain, event.FieldReason, event.FieldTokenHint, event.FieldPartialPayload, event.FieldOwner, event.FieldMethod}), 0, 2, rapid.ID).Draw(t, "by")
		d.interval = rapid.SampledFrom([]time.Duration{0, 0, time.Hour, 48 * time.Hour}).Draw(t, "interval")
		return d
	})
	groups := func(tally *Tally) map[string]bool {
		all := map[string]bool{}
		for g := range tally.Groups() {
			all[fmt.Sprint(g)] = true
		}
		return all
	}
	for seed := range 100 {
		d := draws.Example(seed)
		var want, got []uint64
		scanned, counted := NewTally(d.by, d.interval), NewTally(d.by, d.interval)
		for _, e := range l.events[:d.size] {
			if d.q.Matches(e) {
				want = append(want, e.Position)
				_ = scanned.Add(e)
			}
		}
		order := filter.Order(seed%2 == 0)
		for positions, err := range x.Positions(t.Context(), d.size, d.q, order) {
			got = append(got, positions...)
			if err != nil {
				t.Fatal(err)
			}
		}
		if order == filter.NewestFirst {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			t.Errorf("seed %d: found %d positions, want %d", seed, len(got), len(want))
		}
		if err := x.Count(t.Context(), d.size, d.q, counted); err != nil || !maps.Equal(groups(counted), groups(scanned)) {
			t.Errorf("seed %d: counted %d in %d groups, want %d in %d (%v)", seed, counted.Total(), counted.Len(), scanned.Total(), scanned.Len(), err)
		}
	}
}

func TestAWholeNodeIsAnsweredFromItsRollup(t *testing.T) {
	l := sharedLog()
	l.read = nil
	tally, x := NewTally([]event.Field{event.FieldAgent}, 0), l.index()
	if err := x.Count(t.Context(), fanout*StripeSize, filter.Filter{}, tally); err != nil || tally.Total() != fanout*StripeSize {
		t.Fatalf("counted %d (%v)", tally.Total(), err)
	}
	for positions, err := range x.Positions(t.Context(), fanout*StripeSize, filter.Filter{Conditions: []filter.Condition{filter.Is(event.FieldTool, "absent")}}, filter.NewestFirst) {
		t.Errorf("an absent tool was found at %v (%v)", positions, err)
	}
	if len(l.read) > 5 {
		t.Errorf("%d parts were read", len(l.read))
	}
}

func TestAnAddedFieldIsAnsweredFromItsRollup(t *testing.T) {
	l, node := sharedLog(), Node{Level: 1, Index: 1}
	l.read = nil
	tally := NewTally([]event.Field{event.FieldTokenHint, event.FieldOwner}, 0)
	err := l.index().Count(t.Context(), node.Last(), filter.Filter{After: node.First() - 1}, tally)
	if err != nil || tally.Total() != fanout*StripeSize || slices.ContainsFunc(l.read, func(k Key) bool { return k.Node != node }) {
		t.Errorf("counted %d (%v) from %v", tally.Total(), err, l.read)
	}
}

func TestAnOldNodeWithoutAFieldsValuesIsAnsweredFromItsRollup(t *testing.T) {
	l := sharedLog()
	l.read = nil
	tally := NewTally([]event.Field{event.FieldMethod, event.FieldTool}, 0)
	err := l.index().Count(t.Context(), 2*fanout*StripeSize, filter.Filter{}, tally)
	if err != nil || tally.Total() != 2*fanout*StripeSize || slices.ContainsFunc(l.read, func(k Key) bool { return k.Node.Level == 0 }) {
		t.Errorf("counted %d (%v) from %v", tally.Total(), err, l.read)
	}
}

// The digest is of what version 0.1.0 stores for the same events.
func TestSummariesOfTheOriginalFieldsAreEncodedAsEver(t *testing.T) {
	l, node := &testLog{parts: map[Key][]byte{}}, Node{Level: 1, Index: 1}
	for _, child := range node.children(allChildren) {
		stripe := NewStripe(child.First())
		for _, e := range sharedLog().events[child.First()-1 : child.Last()] {
			stripe.Add(e)
		}
		l.keep(child, stripe.Encode(event.FirstAdded))
	}
	var sum uint64
	for key, data := range l.parts {
		sum += xxhash.Sum64(fmt.Append(nil, key, data))
	}
	if sum != 0xb9a763fe0ddaed80 {
		t.Errorf("the digest is %#x", sum)
	}
}

func TestTheLargestGroupsAreThoseOfAFullSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tally := NewTally([]event.Field{event.FieldLink}, 0)
		for i, link := range rapid.SliceOf(rapid.Uint32Range(0, 40)).Draw(t, "links") {
			_ = tally.Add(&pb.Event{Position: uint64(i + 1), Link: link})
		}
		var want []Group
		for g := range tally.Groups() {
			g.Values = slices.Clone(g.Values)
			want = append(want, g)
		}
		n := rapid.IntRange(0, 12).Draw(t, "n")
		slices.SortStableFunc(want, func(a, b Group) int { return int(b.Count) - int(a.Count) })
		if got := tally.Largest(n); fmt.Sprint(got) != fmt.Sprint(want[:min(n, len(want))]) {
			t.Fatalf("got %v of %v", got, want)
		}
	})
}

func TestCallsWithoutAnEndingAreFound(t *testing.T) {
	l := sharedLog()
	for _, size := range []uint64{1, 2, StripeSize, fanout * StripeSize, uint64(len(l.events))} {
		var want []uint64
		for p := uint64(2); p <= size; p += 2 {
			if p == size || l.events[p].Kind != event.KindToolDenied {
				want = append(want, p)
			}
		}
		if got, err := l.index().Unended(t.Context(), size); err != nil || !slices.Equal(got, want) {
			t.Errorf("among %d events, found %v, want %v (%v)", size, got, want, err)
		}
	}
}

func TestADamagedPartIsAnErrorAndNeverAPanic(t *testing.T) {
	l := sharedLog()
	node := Node{Level: 1}
	parts := []Part{slotHeader, slotUnpaired, partOf(1, Part(event.FieldAgent)), partOf(valuesTable, Part(event.FieldAgent)), partOf(1, slotCounts), partOf(1, slotChildren)}
	rapid.Check(t, func(t *rapid.T) {
		part := rapid.SampledFrom(parts).Draw(t, "part")
		data := slices.Clone(l.parts[Key{node, part}])
		if _, err := decode(node, part, data[:rapid.IntRange(0, len(data)-1).Draw(t, "length")]); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("a part that was cut short gave %v", err)
		}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "index")] = rapid.Byte().Draw(t, "byte")
		if _, err := decode(node, part, data); err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatal(err)
		}
	})
}
