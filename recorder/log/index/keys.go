package index

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strings"
)

// The tables here number keys in the order of their first use. Unlike maps they
// hold no pointers, which matters in a count with a million groups.

// numbering finds a key's number by its hash. Its zero value is empty.
type numbering struct {
	seed maphash.Seed
	// slots is at most half full. Each has 32 bits of a hash above a number plus 1.
	slots []uint64
	len   int
}

func (t *numbering) hashSeed() maphash.Seed {
	if t.slots == nil {
		t.seed, t.slots = maphash.MakeSeed(), make([]uint64, 16)
	}
	return t.seed
}

// home is the first slot to try for a hash, or for a slot that holds one.
func (t *numbering) home(hash uint64) uint64 { return hash >> 32 & uint64(len(t.slots)-1) }

// numberIn returns a slot's number, and whether it may be that of a key with the hash.
func numberIn(slot, hash uint64) (n int, may bool) {
	return int(uint32(slot)) - 1, slot != 0 && slot>>32 == hash>>32
}

// number returns that of the key with a hash for which is holds, or else a new one.
func (t *numbering) number(hash uint64, is func(n int) bool) (n int, isNew bool) {
	mask := uint64(len(t.slots) - 1)
	i := t.home(hash)
	for ; t.slots[i] != 0; i = (i + 1) & mask {
		if n, may := numberIn(t.slots[i], hash); may && is(n) {
			return n, false
		}
	}
	t.len++
	t.slots[i] = hash>>32<<32 | uint64(t.len)
	if 2*t.len > len(t.slots) {
		t.grow()
	}
	return t.len - 1, true
}

func (t *numbering) grow() {
	old := t.slots
	t.slots = make([]uint64, 2*len(old))
	mask := uint64(len(t.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := t.home(slot)
		for t.slots[i] != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = slot
	}
}

// keyTable numbers keys of one width.
type keyTable struct {
	width   int
	keys    []byte
	numbers numbering
}

func (t *keyTable) key(n int) []byte { return t.keys[n*t.width:][:t.width] }

// batchSize is the most keys that are numbered together.
const batchSize = 128

// number finds or adds as many keys, laid end to end, as there is room for in numbers. It
// first fetches all their slots, so that a large table's cache misses overlap.
func (t *keyTable) number(keys []byte, numbers []int) {
	var hashes, slots [batchSize]uint64
	seed := t.numbers.hashSeed()
	for i := range numbers {
		hashes[i] = maphash.Bytes(seed, keys[i*t.width:][:t.width])
	}
	for i := range numbers {
		slots[i] = t.numbers.slots[t.numbers.home(hashes[i])]
	}
	for i := range numbers {
		key := keys[i*t.width:][:t.width]
		is := func(n int) bool { return bytes.Equal(t.key(n), key) }
		n, found := numberIn(slots[i], hashes[i])
		if !found || !is(n) {
			var isNew bool
			if n, isNew = t.numbers.number(hashes[i], is); isNew {
				t.keys = append(roomFor(t.keys, len(key)), key...)
			}
		}
		numbers[i] = n
	}
}

// roomFor doubles a slice that lacks room. append would copy a large one four times as often.
func roomFor[T any](s []T, n int) []T {
	if len(s)+n > cap(s) {
		return slices.Grow(s, len(s)+n)
	}
	return s
}

// list holds strings end to end.
type list struct {
	text string
	ends []int
}

func (l *list) len() int { return len(l.ends) }

func (l *list) at(i int) string {
	if i == 0 {
		return l.text[:l.ends[0]]
	}
	return l.text[l.ends[i-1]:l.ends[i]]
}

// dictionary numbers the distinct values of a field. It only appends to its list,
// so a copy of that stays valid.
type dictionary struct {
	list
	builder strings.Builder
	numbers numbering

	last     string
	lastCode uint32
}

func (d *dictionary) code(value string) uint32 {
	if value == d.last && d.len() > 0 {
		return d.lastCode
	}
	n, isNew := d.numbers.number(maphash.String(d.numbers.hashSeed(), value), func(n int) bool { return d.at(n) == value })
	if isNew {
		d.builder.Grow(len(value))
		d.builder.WriteString(d.text[d.builder.Len():]) // A clone starts with an empty builder.
		d.builder.WriteString(value)
		d.text, d.ends = d.builder.String(), append(roomFor(d.ends, 1), d.builder.Len())
	}
	d.last, d.lastCode = d.at(n), uint32(n)
	return d.lastCode
}

func (d *dictionary) clone() dictionary {
	numbers := d.numbers
	numbers.slots = slices.Clone(numbers.slots)
	return dictionary{list: list{d.text, slices.Clip(d.ends)}, numbers: numbers, last: d.last, lastCode: d.lastCode}
}
