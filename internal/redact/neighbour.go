package redact

import (
	"bytes"

	"github.com/flightrec/flightrec/internal/rawjson"
)

// neighbours is what a frame knows of the values in JSON that are secrets because of
// what stands beside or above them.
type neighbours struct {
	// holds is set for an object under a credential's key, and for the lists on the way to it.
	holds holding

	// An object may have a name and a value, in either order, as HTTP headers, container
	// environments and form fields do. named says that the name is a credential's.
	named                bool
	valueStart, valueEnd int

	// index counts an array's elements, and previous is the last one if that was a string.
	index    int
	previous []byte
	// afterSet says that the element before that was "set".
	afterSet bool
	// isRow says that an array is in an array, and isHeader that it may name columns.
	isRow, isHeader bool
	// names has a bit for each of a header's credentials, and columns for each secret in a row.
	names, columns uint64
	// firstRow is where an array's first row starts, or that of an object's latest list of rows.
	firstRow int
}

// holding says which members are secrets in an object under a credential's key. The
// others stay: an "authorization" may be a payment's, with a payee and a "value".
type holding uint8

const (
	holdsKey holding = iota + 1
	holdsKeyOrValue
	holdsOnlySecrets
)

func (h holding) takes(key []byte) bool {
	return h == holdsOnlySecrets || h >= holdsKey && isOneOf(key, "key") || h == holdsKeyOrValue && isOneOf(key, "value")
}

func holdingOf(key []byte, isObject bool) holding {
	var t keyTail
	t.read(key)
	switch {
	case t.endsIn(0, "authorization", "authorisation", "auth") || isOneOf(key, "token"):
		return holdsKey
	case isObject && t.endsIn(0, "secrets", "passwords", "cookies", "keys", "tokens"):
		return holdsOnlySecrets
	}
	return holdsKeyOrValue
}

// inherit starts a frame, which stands under key if its parent is an object.
func (f *frame) inherit(parent *frame, key []byte) {
	if parent.array {
		f.holds = parent.holds
	} else if parent.secret {
		f.holds = holdingOf(key, f.object)
	}
	if f.array {
		f.isRow, f.columns = parent.array, parent.columns
		f.isHeader = f.isRow && parent.index == 0 && parent.columns == 0 ||
			isOneOf(key, "columns", "cols", "column_names", "columnNames", "fields", "header", "headers")
	}
}

// report tells its parent what a frame that closes has shown of a table's columns.
func (f *frame) report(parent *frame) {
	parent.previous = nil
	isPair := f.isRow && f.index == 1 && f.names == 1
	if f.named && parent.isHeader {
		parent.names |= 1 << parent.index
	} else if f.names != 0 && !isPair {
		parent.columns = f.names
	}
}

// earlierRows takes some columns of the rows from i on, which came before their header. It
// stops at a row that is not flat, so no text is read a third time.
func (s *scanner) earlierRows(b []byte, i int, columns uint64) {
	for column, inRow := 0, false; i < len(b); i++ {
		switch c := b[i]; {
		case c == '[' && !inRow, c == ']' && inRow:
			column, inRow = 0, !inRow
		case c == ',':
			column++
		case isSpace(c):
		case !inRow || c == '[' || c == '{':
			return
		default:
			cell := span{start: i, end: rawjson.ScalarEnd(b, i), quoting: 1}
			i = max(i, cell.end-1)
			if c == '"' {
				cell = span{start: cell.start + 1, end: rawjson.StringEnd(b, cell.start+1)}
				i = max(cell.start, cell.end)
			}
			if columns>>column&1 == 1 && c <= '9' && cell.start < cell.end {
				s.spans = append(s.spans, cell)
			}
		}
	}
}

func (f *frame) inSecretColumn() bool { return f.isRow && f.columns>>f.index&1 == 1 }

// member takes in an object's string, whose characters are text and whose place is given.
func (f *frame) member(key, text []byte, start, end int) {
	switch string(key) {
	case "name", "Name", "key", "Key", "label":
		f.named = f.named || credentialLabel(text)
	case "element", "selector", "target": // where a browser tool types
		f.named = f.named || bytes.Contains(text, []byte("assword")) || string(key) == "element" && credentialLabel(text)
	case "value", "Value", "VALUE":
		f.valueStart, f.valueEnd = start, end
	case "text":
		if f.valueEnd == 0 {
			f.valueStart, f.valueEnd = start, end
		}
	}
}

// element takes an array's string b[start:end], and returns where the secret in it
// starts, or end. It knows a command's arguments, and lists of [name, value].
func (f *frame) element(b []byte, start, end int) int {
	previous, isSet, raw := f.previous, f.afterSet, b[start:end]
	f.previous, f.afterSet = raw, string(previous) == "set"
	if f.isHeader && isCredentialName(raw) {
		f.names |= 1 << f.index
	}
	switch {
	case len(previous) == 0:
	case string(previous) == "-u" || string(previous) == "--user":
		// Docker's is a user and a group, as in 1000:1000.
		if colon := bytes.IndexByte(raw, ':'); colon >= 0 && !all(raw[colon+1:], isDigit) {
			return start + colon + 1
		}
	case (isSet || previous[0] == '-') && !hasAt(raw, 0, "--"), f.isRow && f.index == 1 && hasAt(b, skip(b, end+1, isSpace), "]"):
		if isCredentialName(previous) {
			return start
		}
	}
	return end
}

func isCredentialName(b []byte) bool {
	return len(b) <= maxKeyBytes && credentialKey(b) && all(b, isDotted)
}
