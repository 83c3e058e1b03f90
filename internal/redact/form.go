package redact

import (
	"bytes"
	"slices"
)

// maxLabelBytes is the length of the longest label of a form's field.
const maxLabelBytes = 128

// credentialLabel is credentialKey for a name that people read. That may go on to say
// what kind of field it is, whose it is, or how to fill it in: "Password field (required)".
func credentialLabel(label []byte) bool {
	if len(label) > maxLabelBytes {
		return false
	}
	if !bytes.ContainsAny(label, " ([") {
		return credentialKey(label)
	}
	for end := len(label); end > 0; {
		end = skipBack(label, end, 0, func(c byte) bool { return !isLetter(c) })
		word := skipBack(label, end, 0, isLetter)
		if hasAt(label, word-1, " ") && isOneOf(label[word:end], "field", "input", "textbox", "box", "text", "here", "again", "required", "optional") {
			end = word
			continue
		}
		if credentialKey(label[:end]) {
			return true
		}
		end = max(bytes.LastIndexAny(label[:end], "(["), bytes.LastIndex(label[:end], []byte(" for ")))
	}
	return false
}

// textboxValue returns what a credential's field holds in Playwright's snapshot of a
// page, as in `- textbox "Password" [ref=e6]: VALUE`, whose dash is at i. A field with a
// placeholder has that on the next line, and `- text: VALUE` on the one after.
func (s *scanner) textboxValue(b []byte, i int) (start, end int) {
	head := b[:min(len(b), i+2*maxLabelBytes)]
	head = head[:next(head, i, '\n')]
	labelStart, labelEnd, _ := quotedValue(head, next(head, i, '"'))
	if !credentialLabel(head[labelStart:labelEnd]) {
		return 0, 0
	}
	colon := next(head, labelEnd, ':')
	if colon == len(head) {
		return 0, 0
	}
	start = skip(b, colon+1, isBlank)
	if child := skip(b, start, isSpace); hasAt(b, child, "- /placeholder:") && slices.Contains(b[start:child], '\n') {
		indent := b[next(b, start, '\n'):child]
		text := next(b, child, '\n')
		if !bytes.HasPrefix(b[text:], indent) || !hasAt(b, text+len(indent), "- text: ") {
			return 0, 0
		}
		start = text + len(indent) + len("- text: ")
	}
	if s.mayRun || hasAt(b, start, `"`) {
		return argumentAt(b, start)
	}
	return start, skipBack(b, next(b, start, '\n'), start, isSpace)
}

// filledValue returns what Playwright's code types into a credential's field, as in
// `getByRole('textbox', { name: 'Password' }).fill('VALUE')`, whose last opening bracket is at i.
func filledValue(b []byte, i int) (start, end int) {
	if !follows(b, i, ").fill", ").pressSequentially", ").type") {
		return 0, 0
	}
	code := b[max(0, i-2*maxLabelBytes):i]
	code = code[bytes.LastIndexByte(code, '\n')+1:]
	locator := max(bytes.LastIndex(code, []byte("getBy")), bytes.LastIndex(code, []byte("locator(")))
	for at := locator; at >= 0 && at < len(code); at++ {
		if !isQuote(code[at]) {
			continue
		}
		labelStart, labelEnd, _ := quotedValue(code, at)
		if credentialLabel(code[labelStart:labelEnd]) {
			start, end, _ = quotedValue(b, i+1)
			return start, end
		}
		at = max(at, labelEnd)
	}
	return 0, 0
}

// inputValue returns the value of the HTML input at i, if its type or one of its names tells of a credential.
func inputValue(b []byte, i int) (start, end int) {
	var isSecret bool
	for i = skip(b, i+len("<input"), isSpace); i < len(b) && isLetter(b[i]); {
		nameEnd := skip(b, i, isTokenByte)
		name, first, last := b[i:nameEnd], nameEnd, nameEnd
		i = nameEnd
		if quote := nameEnd + 1; hasAt(b, nameEnd, `="`) || hasAt(b, nameEnd, "='") {
			first, last = quote+1, next(b, quote+1, b[quote])
			i = min(len(b), last+1)
		} else if hasAt(b, nameEnd, "=") {
			first, last = quote, skip(b, quote, func(c byte) bool { return !isSpace(c) && !among(c, "<>") })
			i = last
		}
		if isOneOf(name, "value") && last < len(b) {
			start, end = first, last
		} else if isOneOf(name, "type", "name", "id", "aria-label") {
			isSecret = isSecret || credentialLabel(b[first:last])
		}
		i = skip(b, i, isSpace)
	}
	if !isSecret {
		return 0, 0
	}
	return start, end
}
