package words

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func places(l Layout, list []byte, p Probe) []uint {
	return slices.Collect(l.Places(bucketOf(list, int(l.Bucket(p))), p))
}

func passes(filter []byte, v Value) bool {
	return !slices.ContainsFunc(v.Probes(), func(p Probe) bool { return places(FilterLayout(), filter, p) == nil })
}

func filterOf(payload []byte) []byte {
	var set Payloads
	set.Add(1, payload)
	return set.Finish()
}

func TestAValueIsAWholeWordOrIdentifier(t *testing.T) {
	for _, c := range []struct {
		payload, value string
		want           bool
	}{
		{`{"id":"ord-1234"}`, "ord-1234", true},
		{`{"id":"see ORD-1234."}`, "Ord-1234", true},
		{`{"id":"ord-12345"}`, "ord-1234", false},
		{`{"id":"word-1234"}`, "ord-1234", false},
		{`{"id":9007199254740993}`, "9007199254740993", true},
		{`"first\nord-1234"`, "ord-1234", true},
		{`"{\"a\":\"first\\nord-1234\"}"`, "ord-1234", true},
		{`"C:\\new\\table"`, `c:\new`, true},
		{`"\u00c9lan ada\u0040example.com"`, "élan ada@example.com", true},
		{`"naïve"`, "na", false},
		{`"注文ord-1を確認"`, "ord-1", true},
		{`"東京都"`, "東京", true},
		{`"{\"a\":\"{\\\"b\\\":\\\"first\\\\nord-1234\\\"}\"}"`, "ord-1234", true},
		{`"to \u001b[1;31mada@example.com\u001b[0m"`, "ada@example.com", true},
		{`"b'\\x1b[32mord-1234\\x1b[0m'"`, "ord-1234", true},
		{`"ord-12\u001b[01;31m\u001b[K34\u001b[m\u001b[K"`, "ord-1234", true},
		{`"INFO\u001b[36mord-1234"`, "ord-1234", true},
		{`"\u001b[31mord-1234\u001b[m\u001b[K5"`, "ord-1234", false},
		{`"/find?q=mail%20ada%40example.com"`, "ada@example.com", true},
		{`"next=%2Fu%3Fn%3D%25C3%2589lan"`, "élan", true},
		{`"q=%20ord-12345, 100%"`, "ord-1234", false},
		{`"?u=Zo%C3%AB+M%C3%BCller&x"`, "Zoë Müller", true},
		{`"?u=Jane+Roey"`, "Jane Roe", false},
		{`"Jane Roe"`, "Jane+Roe", false},
		{`"q=a%20b"`, "a%20b", true},
		{"\xff\x00abc", "abc", true},
	} {
		v, err := Parse(c.value)
		if err != nil {
			t.Fatal(err)
		}
		filter := filterOf([]byte(c.payload))
		if got := v.In(AppendText(nil, []byte(c.payload))); got != c.want || got && !passes(filter, v) {
			t.Errorf("%s in %s: %t, and the filter says %t", c.value, c.payload, got, passes(filter, v))
		}
	}
}

func TestAFilterNeverHidesAMatch(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "B", "12", "-", "_", ".", " ", `\`, `\n`, `\u00e9`, "É", "東", "\xff", `"`, "İ", "😀", "%", "%41", "\x1b[", "m"})
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(piece, 1, 12).Draw(t, "pieces")
		payload := []byte(strings.Join(pieces, ""))
		filter := filterOf(payload)
		for from := range pieces {
			for to := from + 1; to <= len(pieces); to++ {
				v, err := Parse(strings.Join(pieces[from:to], ""))
				if err == nil && v.In(AppendText(nil, payload)) && !passes(filter, v) {
					t.Fatalf("the filter hides %q", v.text)
				}
			}
		}
	})
}

func TestEveryWordOfALongTextHasItsToken(t *testing.T) {
	word := rapid.OneOf(rapid.StringMatching(`[a-z0-9é]{1,20}`), rapid.Just("語"))
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(word, 250, 600).Draw(t, "words")
		var got, want []uint64
		var text []byte
		for i, w := range words {
			if i > 0 && w != "語" && words[i-1] != "語" {
				text = append(text, ' ')
			}
			text, want = append(text, w...), append(want, hash(slices.Grow([]byte(w), shortWord)))
		}
		new(tokeniser).each(text, func(tokens []uint64) { got = append(got, tokens...) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %d tokens, want %d", len(got), len(want))
		}
	})
}

// A filter that an earlier release stored must be the one that this release builds,
// whichever Go compiles it.
func TestTheTokensOfEveryCharacterAreFrozen(t *testing.T) {
	var text []byte
	for r := range unicode.MaxRune + 1 {
		text = fmt.Appendf(text, "a%cb ", r)
	}
	digest := sha256.New()
	text, _ = appendUnescaped(nil, text)
	new(tokeniser).each(text, func(tokens []uint64) { _ = binary.Write(digest, binary.BigEndian, tokens) })
	if got, want := fmt.Sprintf("%.8x", digest.Sum(nil)), "847ca3be7705caaf"; got != want {
		t.Errorf("the tokens have digest %s with Unicode %s, and stored filters need %s", got, unicode.Version, want)
	}
}

func TestFewAbsentValuesPass(t *testing.T) {
	var set Payloads
	for i := range 20_000 {
		set.Add(1, fmt.Appendf(nil, "id%d", i))
	}
	filter, passed := set.Finish(), 0
	for i := range 20_000 {
		if v, _ := Parse(fmt.Sprint("other", i)); passes(filter, v) {
			passed++
		}
	}
	if passed > 8 {
		t.Errorf("%d of 20,000 absent values pass", passed)
	}
}

func TestAListGivesBackItsEntries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := rapid.SampledFrom([]Layout{FilterLayout(), GroupLayout()}).Draw(t, "layout")
		top := uint64(1)<<(l.keyBits+l.placeBits) - 1
		// Entries that crowd together give the gap before them a long code.
		entry := rapid.OneOf(rapid.Uint64Range(0, top), rapid.Uint64Range(top-300, top), rapid.Uint64Range(0, 300))
		want := slices.Compact(slices.Sorted(slices.Values(rapid.SliceOfN(entry, 0, 600).Draw(t, "entries"))))
		w := l.newWriter(0)
		for _, e := range want {
			w.add(e)
		}
		list := w.finish()
		var got []uint64
		for bucket := range 1 << l.bucketBits {
			for rest := range entries(bucketOf(list, bucket)) {
				got = append(got, uint64(bucket)<<l.restBits()|rest)
			}
		}
		if !slices.Equal(got, want) || IsOutdated(list) {
			t.Fatalf("got %v from %d bytes", got, len(list))
		}
	})
}

func TestFiltersAndGroupsSayWhereAWordIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		positions := rapid.SliceOfN(rapid.Uint64Range(1, Tiles*TileSize), 1, 3).Draw(t, "positions")
		slices.Sort(positions)
		var set Payloads
		for _, position := range positions {
			set.Add(position, []byte("see ord-1234"))
		}
		v, _ := Parse("ord-1234")
		p, open, filter := v.Probes()[0], set.Open(), set.Finish()
		set.Add(1, []byte("some later words"))
		low, high := uint(positions[0]-1)/TileSize, uint(positions[len(positions)-1]-1)/TileSize
		if first, last := TilesOf(places(FilterLayout(), filter, p)[0]); first > low || last < high || low == high && first != last {
			t.Fatalf("the filter says tiles %d to %d", first, last)
		}
		if tiles := open.Tiles(p); tiles[0] != low || tiles[len(tiles)-1] != high {
			t.Fatalf("the open words say tiles %v", tiles)
		}
		place := rapid.Uint8().Draw(t, "place")
		if got := places(GroupLayout(), Group([]Member{{place + 1, set.Finish()}, {place, filter}}), p); !slices.Equal(got, []uint{uint(place)}) {
			t.Fatalf("the group says stripes %v", got)
		}
	})
}
