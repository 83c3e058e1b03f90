package index

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/words"
)

func TestASketchNeverHidesAValueThatPasses(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("abK1 ,_:ΣςİK\ufffd")), 0, 12, -1)
	rapid.Check(t, func(t *rapid.T) {
		before, part, after := text.Draw(t, "before"), text.Draw(t, "part"), text.Draw(t, "after")
		c := rapid.SampledFrom([]filter.Condition{
			filter.Is(event.FieldTool, "other", part), filter.Is(event.FieldReason, part), filter.HasLink(part), filter.ReasonHas(strings.ToUpper(part)),
		}).Draw(t, "condition")
		for _, value := range []string{part, before + part + after, before + "," + part + "," + after} {
			var tokens words.Set
			tokenise(c.Field, value, tokens.AddToken)
			if c.Test(value) && ruledOut(&c, tokens.Filter()) {
				t.Fatalf("%q was ruled out", value)
			}
		}
	})
}

func TestAnAbsentNameIsRuledOutWithoutReadingTheInventedOnes(t *testing.T) {
	l, node := sharedLog(), Node{Level: 1, Index: 1}
	for _, c := range []filter.Condition{filter.Is(event.FieldTool, "invented_1"), filter.ReasonHas("never said"), filter.ReasonHas("No invented_1 ")} {
		l.read = nil
		q := filter.Filter{Conditions: []filter.Condition{c}, After: node.First() - 1}
		for positions, err := range l.index().Positions(t.Context(), node.Last(), q, filter.NewestFirst) {
			t.Errorf("found %v (%v)", positions, err)
		}
		if want := keysOf([]Node{node}, slotHeader, slotSketch); !slices.Equal(l.read, want) {
			t.Errorf("read %v, want %v", l.read, want)
		}
	}
}

func TestALongListIsTestedOnceForLikeConditions(t *testing.T) {
	l, node := sharedLog(), Node{Level: 1, Index: 1}
	x := l.index()
	for _, first := range []bool{true, false} {
		l.read = nil
		x.cache.low.Purge()
		q, tally := filter.Filter{Conditions: []filter.Condition{filter.ReasonHas("NO INVENTED")}, After: node.First() - 1}, NewTally(nil, 0)
		if err := x.Count(t.Context(), node.Last(), q, tally); err != nil || tally.Total() != StripeSize/2 {
			t.Fatalf("counted %d (%v)", tally.Total(), err)
		}
		if read := slices.Contains(l.read, Key{node, partOf(valuesTable, Part(event.FieldReason))}); read != first {
			t.Errorf("the reasons were read: %v, want %v", read, first)
		}
	}
}
