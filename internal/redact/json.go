package redact

import (
	"bytes"

	"github.com/flightrec/flightrec/internal/rawjson"
)

const (
	// shortestSecret is the length of the least text that can hold one.
	shortestSecret = 4
	// maxDepth is above any nesting that the gateway accepts. Deeper JSON is read as text.
	maxDepth = 10_010
)

// frame is an open object or array. The zero frame stands around a whole JSON text.
type frame struct {
	object, array, wantKey bool
	// secret says that a string or number at the present place is one, and atPath that
	// an operator's path takes it. inPath says so of every place in the frame.
	secret, atPath, inPath bool
	neighbours
}

// content finds the secrets in a payload or in a string's characters, which may be JSON again.
func (s *scanner) content(b []byte, level int) {
	start, end := skip(b, 0, isSpace), skipBack(b, len(b), 0, isSpace)
	if start == len(b) {
		return
	}
	resume, walked := 0, 0
	if level <= maxEmbedding && (b[start] == '{' || b[start] == '[' || b[start] == '"' && rawjson.StringEnd(b, start+1) == end-1) {
		resume, walked = s.walk(b, start, level)
	}
	if resume < end {
		s.text(b, resume, walked, level)
	}
}

// walk finds the secrets in the JSON value at i, which may be cut off or only start
// like JSON. It returns how far it read, and from where the rest is to be read as
// text: after the value, or else from the last string before the fault.
func (s *scanner) walk(b []byte, i, level int) (resume, walked int) {
	base, firstKey := len(s.frames)+1, len(s.keys)
	s.frames = append(s.frames, frame{})
	resume = i + 1
	for ok := true; ok && i < len(b); {
		f, after := &s.frames[len(s.frames)-1], i+1
		switch c := b[i]; c {
		case ' ', '\n', '\t', '\r':
		case '"':
			quote := rawjson.StringEnd(b, i+1)
			if quote < 0 && !f.wantKey && next(b, i, '\n') == len(b) {
				quote = len(b) // The text was cut off in this value, whose key still tells what it is.
			}
			if quote < 0 {
				ok, after = false, len(b)
				break
			}
			s.str(b, i+1, quote, level, firstKey)
			resume, after = i+1, min(quote+1, len(b))
		case ':':
			// Without a key before it, this is prose or Python, not JSON.
			ok, f.wantKey = f.wantKey && s.keys[len(s.keys)-1] != nil, false
		case ',':
			f.wantKey = f.object
			f.index++
		case '{', '[':
			ok = len(s.frames) < maxDepth
			if f.array && c == '[' && f.index == 0 {
				f.firstRow = i
			}
			s.open(c == '{')
		case '}', ']':
			s.close(b)
			resume = after
		default:
			after = rawjson.ScalarEnd(b, i)
			ok = after > i
			if ok && c <= '9' {
				s.number(b, i, after)
			}
		}
		i = after
		if ok && len(s.frames) == base {
			resume, ok = i, false
		}
	}
	for len(s.frames) > base {
		s.close(b)
	}
	s.frames = s.frames[:base-1]
	return resume, i
}

func (s *scanner) open(object bool) {
	s.frames = append(s.frames, frame{object: object, array: !object, wantKey: object})
	parent, f := &s.frames[len(s.frames)-2], &s.frames[len(s.frames)-1]
	f.inPath, f.atPath = parent.atPath, parent.atPath
	// A list under a credential's key is a list of them, but an object has keys of its own.
	f.secret = parent.secret && !object
	var key []byte
	if parent.object {
		key = s.keys[len(s.keys)-1]
	}
	f.inherit(parent, key)
	if object {
		s.keys = append(s.keys, nil)
	}
}

func (s *scanner) close(b []byte) {
	parent, f := &s.frames[len(s.frames)-2], &s.frames[len(s.frames)-1]
	if f.named {
		s.found(f.valueStart, f.valueEnd)
	}
	f.report(parent)
	switch {
	case !parent.object:
	case f.isHeader && parent.columns != 0 && parent.firstRow > 0:
		s.earlierRows(b, parent.firstRow, parent.columns)
		parent.firstRow = 0
	case f.array && !f.isHeader && f.firstRow > 0 && f.columns == 0:
		parent.firstRow = f.firstRow
	}
	if f.object {
		s.keys[len(s.keys)-1] = nil // It points into the payload.
		s.keys = s.keys[:len(s.keys)-1]
	}
	f.previous = nil
	s.frames = s.frames[:len(s.frames)-1]
}

func (s *scanner) number(b []byte, start, end int) {
	f := &s.frames[len(s.frames)-1]
	f.previous = nil
	if f.secret || f.atPath || f.inSecretColumn() || s.echoes.isOne(b[start:end]) {
		s.spans = append(s.spans, span{start: start, end: end, quoting: 1, atPath: f.atPath})
	}
}

// str reads the string whose characters are b[start:end].
func (s *scanner) str(b []byte, start, end, level, firstKey int) {
	f, raw := &s.frames[len(s.frames)-1], b[start:end]
	if f.atPath && !f.wantKey {
		if start < end {
			s.spans = append(s.spans, span{start: start, end: end, atPath: true})
		}
		return
	}
	text, echoes := unescape(&s.unescaped[level], raw), s.echoes
	switch {
	case f.wantKey:
		s.keys[len(s.keys)-1] = raw
		f.secret = credentialKey(text) || isKeyFile(text) || f.holds.takes(text)
		f.atPath = f.inPath || s.atPath(firstKey)
		// An agent that sends the password "text" must not make its result unreadable.
		s.echoes = nil
	case f.secret || f.inSecretColumn():
		s.found(start, end)
	case f.object:
		key := s.keys[len(s.keys)-1]
		f.member(key, text, start, end)
		if level == 0 && string(key) == "type" {
			s.echoes = nil
		}
	case f.array:
		s.found(f.element(b, start, end), end)
	}
	// Even a string that is taken whole is read, since a path may lead into it.
	if first := len(s.spans); len(text) >= shortestSecret {
		s.content(text, level+1)
		if len(s.spans) > first {
			s.settle(first)
			relocate(s.spans[first:], raw, start)
		}
	}
	s.echoes = echoes
}

// unescape returns a string's characters, using buf if they differ from raw.
func unescape(buf *[]byte, raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	*buf = rawjson.AppendUnescaped((*buf)[:0], raw)
	return *buf
}
