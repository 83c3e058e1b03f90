package words

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The marks that join words into one name, before a value and after it. A slash or a colon
// separates names. An apostrophe joins o'brien, but ord-1234's is still that order.
const (
	joinsAfter  = "-_.@+\u2010\u2011" + seam
	joinsBefore = joinsAfter + "'\u2019"
)

// nameContext is how many bytes on each side of a value are read for its name.
const nameContext = 128

// Alone reports whether the value stands as a name of its own in a text made by AppendText.
// If it is only ever part of a longer name, as ord-1234 is of ord-1234-7 and ord-1234.json,
// longer is the last such name.
func (v Value) Alone(text []byte) (alone bool, longer string) {
	if alone, longer = v.aloneAsWritten(text); alone || !v.inForm(text) {
		return alone, longer
	}
	// In a form, a plus beside the value is a space too.
	spaced := func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("+"), []byte(" ")) }
	return Value{text: spaced(v.text)}.aloneAsWritten(spaced(text))
}

func (v Value) aloneAsWritten(text []byte) (alone bool, longer string) {
	first, _ := utf8.DecodeRune(v.text)
	last, _ := utf8.DecodeLastRune(v.text)
	for at := v.index(text, 0); at >= 0; at = v.index(text, at+1) {
		var before, after []byte
		if inWord(first) {
			before = nameEnding(text[max(0, at-nameContext):at])
		}
		if end := at + len(v.text); inWord(last) {
			after = nameStarting(text[end:min(len(text), end+nameContext)])
		}
		if len(before)+len(after) == 0 {
			return true, ""
		}
		longer = strings.ReplaceAll(string(before)+string(v.text)+string(after), seam, "")
	}
	return false, longer
}

func inName(r rune) bool {
	return inWord(r) || unicode.In(r, unicode.Mn, unicode.Mc) && !unicode.Is(unicode.Variation_Selector, r)
}

// nameEnding returns the words and joining marks that end a text, from the first word.
func nameEnding(text []byte) []byte {
	rest := bytes.TrimRightFunc(text, func(r rune) bool { return inName(r) || strings.ContainsRune(joinsBefore, r) })
	return bytes.TrimLeft(text[len(rest):], joinsBefore)
}

// nameStarting returns the words and joining marks that start a text, up to the last word.
// It undoes escapes first, since one that is left would seem to end the name.
func nameStarting(text []byte) []byte {
	for range maxDecodings {
		if decoded, _ := decode(text, false); decoded != nil {
			text = appendLower(nil, decoded, false)
		}
	}
	rest := bytes.TrimLeftFunc(text, func(r rune) bool { return inName(r) || strings.ContainsRune(joinsAfter, r) })
	return bytes.TrimRight(text[:len(text)-len(rest)], joinsAfter)
}
