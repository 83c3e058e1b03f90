// Package words finds values in payloads, and builds the filters that tell which
// payloads need not be read.
//
// A word is a run of letters and digits. A value is found, in any letter case,
// where it stands in a payload's text with no letter or digit joined to its
// ends: ord-1234 is in "see ORD-1234." but not in "ord-12345". Filters and matches
// read the same text through the same code, so a filter never hides a match.
package words

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// Value is something to look for.
type Value struct {
	text []byte
	// encoded is the text with a plus for each space, or nil if it has none.
	encoded []byte
	probes  []Probe
}

// Parse prepares a value. It must hold a word.
func Parse(value string) (Value, error) {
	v := Value{text: appendLower(nil, []byte(value), false)}
	if bytes.ContainsRune(v.text, ' ') {
		v.encoded = bytes.ReplaceAll(v.text, []byte(" "), []byte("+"))
	}
	var tokens []uint64
	t := new(tokeniser)
	t.each(v.text, func(some []uint64) { tokens = append(tokens, some...) })
	if len(tokens) == 0 {
		return v, errors.New("it has no letter or digit")
	}
	// A pair is rarer than its words, so it stands for both.
	if edges, _ := t.words(v.text, 0); len(edges) == 4 && len(tokens) == 3 {
		tokens = tokens[2:]
	}
	const maxProbes = 3
	for _, token := range tokens[max(len(tokens)-maxProbes, 0):] {
		v.probes = append(v.probes, Probe(token))
	}
	return v, nil
}

// Probes returns a few tokens that every payload with the value has. They are taken
// from its end, where identifiers differ.
func (v Value) Probes() []Probe { return v.probes }

// In reports whether the value stands in a text made by AppendText.
func (v Value) In(text []byte) bool { return v.index(text, 0) >= 0 || v.inForm(text) }

// inForm reports whether the value stands in a text as a browser sends it in a form, with a plus
// for each space. That spelling has all the value's tokens, so no filter hides it.
func (v Value) inForm(text []byte) bool {
	return v.encoded != nil && Value{text: v.encoded}.index(text, 0) >= 0
}

// index returns where the value next stands in a text, or -1.
func (v Value) index(text []byte, from int) int {
	first, _ := utf8.DecodeRune(v.text)
	last, _ := utf8.DecodeLastRune(v.text)
	for ; ; from++ {
		i := bytes.Index(text[from:], v.text)
		if i < 0 {
			return -1
		}
		from += i
		before, _ := utf8.DecodeLastRune(text[:from])
		after, _ := utf8.DecodeRune(text[from+len(v.text):])
		if (!inWord(first) || !inWord(before)) && (!inWord(last) || !inWord(after)) {
			return from
		}
	}
}
