package redact

import "bytes"

// A rule sees this far on each side of the byte that woke it.
const (
	windowBehind = 512
	windowAhead  = 4096
)

// text finds the secrets in plain text from i on, and in the JSON objects that it
// quotes. No JSON is looked for before walked.
func (s *scanner) text(b []byte, i, walked, level int) {
	if s.echoes != nil {
		s.echoes.each(b, s.found)
	}
	b = withLineFeeds(b)
	wakes := &s.shapes.wakes
	taken, read, tabled := 0, 0, 0 // where the last secret ended, the last key or list of rows, and the last HTML table
	var tables schema
	for ; i < len(b); i++ {
		for i+4 < len(b) && !wakes[b[i]] && !wakes[b[i+1]] && !wakes[b[i+2]] && !wakes[b[i+3]] {
			i += 4
		}
		switch c := b[i]; {
		case !wakes[c]:
		case c == '{':
			if i >= walked && level <= maxEmbedding && hasAt(b, skip(b, i+1, isSpace), `"`) {
				i, walked = s.walk(b, i, level)
				i--
			}
		case c == '-' && i >= read && hasAt(b, i, pemBegin):
			read = s.privateKey(b, i)
		case c == '(' && i >= read && follows(b, skipBack(b, i, i-maxKeyBytes, isSpace), "values"):
			read = s.insertedRows(b, i, tables)
		case c == '(' && i >= read && createsTable(b, i):
			read = tables.define(b, i)
		case c == '<' && i >= tabled && isOneOf(tagName(b, i), "table", "tr"):
			tabled = s.htmlTable(b, i)
		case i >= taken:
			taken = s.applyRule(b, i)
		}
	}
	s.netrc(b)
	if bytes.IndexByte(b, '\n') >= 0 || bytes.IndexByte(b, '|') >= 0 {
		s.lines(b, level)
	}
}

// withLineFeeds returns the text with a line feed in place of each carriage return that
// ends a line alone, so that no rule needs to know of those. It copies only if there is one.
func withLineFeeds(b []byte) []byte {
	copied := false
	for i := next(b, 0, '\r'); i < len(b); {
		end := skip(b, i, func(c byte) bool { return c == '\r' })
		for ; i < end && !hasAt(b, end, "\n"); i++ {
			if !copied {
				b, copied = bytes.Clone(b), true
			}
			b[i] = '\n'
		}
		i = next(b, end, '\r')
	}
	return b
}

// applyRule takes the secret that the byte at i belongs to or introduces, and returns
// its end, before which no rule is applied again. The window grows only while the secret
// fills half of it, and by doubling, so what a rule reads is bounded by what it takes.
func (s *scanner) applyRule(b []byte, i int) int {
	from := max(0, i-windowBehind)
	start, end := 0, 0
	for ahead := windowAhead; ; ahead *= 2 {
		window := b[from:min(len(b), i+ahead)]
		if first, last := s.secretAt(window, i-from); first < last {
			start, end = from+first, from+last
		}
		if end < i+ahead/2 || i+ahead >= len(b) {
			s.found(start, end)
			return end
		}
	}
}

// secretAt holds the rules.
func (s *scanner) secretAt(b []byte, i int) (start, end int) {
	switch b[i] {
	case ':', '=':
		if hasAt(b, i, "://") {
			return urlCredentials(b, i)
		}
		return s.assigned(b, i)
	case '@':
		return dsnPassword(b, i)
	case '%':
		return escapedParameter(b, i)
	case 'J':
		if hasAt(b, i-2, "eyJ") {
			return i - 2, jwt(b, i-2)
		}
	case 'B':
		return schemeCredentials(b, i)
	case '<':
		if isOneOf(tagName(b, i), "input") {
			return inputValue(b, i)
		}
		return elementText(b, i)
	case '\'':
		return sqlPassword(b, i)
	case '(':
		if start, end = filledValue(b, i); start < end {
			return start, end
		}
		return pairedArgument(b, i)
	case 'p':
		if hasAt(b, i-1, ".password ") && inCommand(b, i, "git config ") {
			return flagValue(b, i, isDotted)
		}
		return s.netrcPassword(b, i)
	case 'V':
		if hasAt(b, i-2, "ENV ") {
			return setVariable(b, i+len("V "))
		}
	case '_':
		if start, end = setVariable(b, i); start < end {
			return start, end
		}
	case '-':
		if hasAt(b, i, "- textbox ") || hasAt(b, i, "- 'textbox ") {
			return s.textboxValue(b, i)
		}
		if i > 0 && isBlank(b[i-1]) {
			if start, end = commandPassword(b, i); start < end {
				return start, end
			}
		}
		if hasAt(b, i, "--") && (i == 0 || isSpace(b[i-1])) {
			return flagValue(b, i, isTokenByte)
		}
	}
	return s.shapes.prefixed(b, i)
}

// assigned returns the value after the ":" or "=" at i, if a credential-like key is before it.
func (s *scanner) assigned(b []byte, i int) (start, end int) {
	floor := i - maxKeyBytes
	keyEnd := skipBack(b, beforeColour(b, i), floor, func(c byte) bool { return isBlank(c) || isQuote(c) || c == '\\' || c == ']' })
	if b[i] == ':' {
		keyEnd = skipBack(b, keyEnd, floor, func(c byte) bool { return c == '*' }) // **Password**:
	}
	keyStart := min(keyEnd, outOfColour(b, skipBack(b, keyEnd, floor, isTokenByte)))
	if b[i] == ':' && isOneOf(b[keyStart:keyEnd], "key") && hasAt(b, keyStart-1, " ") {
		keyStart = skipBack(b, keyStart-1, floor, isTokenByte) // The word before says which key.
	}
	key := b[keyStart:keyEnd]
	isSignature := string(key) == "sig" && (keyStart > 0 && among(b[keyStart-1], "?&;") || b[i] == '=' && startsSignature(b, i+1))
	if !credentialKey(key) && !isSignature && !isKeyFile(b[:keyEnd]) && !isNamedValue(b, keyStart, key) || hasAt(b, i, "==") || hasAt(b, i, "::") {
		return 0, 0
	}
	start = i + 1
	if hasAt(b, i, "=>") || hasAt(b, i, ":=") {
		start++
	}
	// A path or a resource name, as in "/etc/passwd: denied" or "arn:…:secret:db", is no key.
	isName := b[i] == ':' && keyStart > 0 && (b[keyStart-1] == '/' || b[keyStart-1] == ':' && start < len(b) && !isBlank(b[start]))
	isTestResult := string(key) == "PASS" && b[i] == ':'
	isDirectory := (string(key) == "PWD" || string(key) == "OLDPWD") && hasAt(b, start, "/")
	if isName || isTestResult || isDirectory || isLeftEmpty(b, i) {
		return 0, 0
	}
	start = afterType(b, skip(b, afterEmphasis(b, afterColour(b, start)), isBlank))
	if start, end, quoted := quotedValue(b, start); quoted {
		return start, end
	}
	var t keyTail
	t.read(key)
	if b[i] == ':' && t.endsIn(0, "cookie") {
		return start, cookiesEnd(b, start)
	}
	if start, end, ok := afterScheme(b, start, t.endsIn(0, "authorization")); ok {
		return start, end
	}
	if start, end, isCode := codeValue(b, start, t.endsIn(0, "auth", "credentials")); isCode {
		return start, end
	}
	start, end = bareValue(b, start)
	if start == end || isExpression(b, keyStart, i, start, end) {
		return 0, 0
	}
	if startsLine(b, keyStart) {
		return start, s.settingEnd(b, &t, i, end)
	}
	// In a sentence such as "invalid token: expired", the word explains and is no secret.
	inSentence := b[i] == ':' && keyStart >= 2 && b[keyStart-1] == ' ' && isLetter(b[keyStart-2])
	if inSentence && !t.endsIn(0, "password") && end-start < 16 && all(b[start:end], func(c byte) bool { return isLetter(c) || c == '.' }) {
		return 0, 0
	}
	return start, end
}

// isLeftEmpty reports whether the sign at i is followed by another setting, as in "password= user=ann".
func isLeftEmpty(b []byte, i int) bool {
	if !hasAt(b, i, "= ") || isBlank(b[i-1]) {
		return false
	}
	sign := skip(b[:min(len(b), i+maxKeyBytes)], i+len("= "), isDotted)
	return hasAt(b, sign, "=") && sign+1 < len(b) && !isSpace(b[sign+1]) && b[sign+1] != '=' && !looksGenerated(b[i+len("= "):sign])
}

// startsSignature tells what Azure puts after "sig=" from a signal or a function's call.
func startsSignature(b []byte, i int) bool {
	b = b[:min(len(b), i+maxKeyBytes)]
	start := skip(b, i, isQuote)
	end := skip(b, start, func(c byte) bool { return isBase64(c) || isTokenByte(c) || c == '%' })
	return end-start >= 8 && looksGenerated(b[start:end]) && !hasAt(b, start, "SIG") && !hasAt(b, end, "(")
}

// afterEmphasis steps over the marks at i that close a label in Markdown, as in "**Password:**".
func afterEmphasis(b []byte, i int) int {
	end := skip(b[:min(len(b), i+len("***"))], i, func(c byte) bool { return c == '*' || c == '_' })
	if end == i || end == len(b) || !isSpace(b[end]) {
		return i
	}
	label := skipBack(b, i-1, i-maxKeyBytes, func(c byte) bool { return isTokenByte(c) || c == ' ' || c == '*' })
	if !bytes.Contains(b[label:i], b[i:end]) {
		return i
	}
	return end
}

// afterType steps over the type in `apiKey: string = "…"`.
func afterType(b []byte, i int) int {
	if end := skip(b[:min(len(b), i+maxKeyBytes)], i, isLetter); isLiteral(b[i:end]) && hasAt(b, end, " = ") {
		return end + len(" = ")
	}
	return i
}

// cookiesEnd returns the end of a header's "name=value; name=value", in which a value may be quoted.
func cookiesEnd(b []byte, i int) int {
	inCookie := func(c byte) bool { return inBareValue(c) || among(c, "&|,}") }
	for {
		i = skip(b, i, inCookie)
		if closing := skip(b, i+1, inCookie); hasAt(b, i-1, `="`) && hasAt(b, closing, `"`) {
			i = closing + 1
		}
		name := skip(b, i+1, isBlank)
		if !hasAt(b, i, ";") || !hasAt(b, skip(b, name, isDotted), "=") {
			return i
		}
		i = name
	}
}

// afterScheme returns the credentials that follow a word such as "Bearer". Under the
// key "authorization" any word may be a scheme, or itself the secret.
func afterScheme(b []byte, i int, anyWord bool) (start, end int, ok bool) {
	word := skip(b[:min(len(b), i+maxKeyBytes)], i, isTokenByte)
	if word == i || !hasAt(b, word, " ") {
		return 0, 0, false
	}
	if isOneOf(b[i:word], "bearer", "basic", "token", "apikey", "negotiate", "dpop", "bot") {
		start, end = bareValue(b, skip(b, word, isBlank))
		return start, end, true
	}
	if anyWord && word+1 < len(b) && isAlphanumeric(b[word+1]) {
		_, end = bareValue(b, word+1)
	}
	return i, end, end > i
}

// elementText returns the text of the XML element at i, if its name is credential-like.
func elementText(b []byte, i int) (start, end int) {
	const longestTag, cdata = 256, "<![CDATA["
	nameEnd := skip(b[:min(len(b), i+maxKeyBytes)], i+1, func(c byte) bool { return isTokenByte(c) || c == ':' })
	name := b[i+1 : nameEnd]
	if !hasAt(b, nameEnd, ">") && !hasAt(b, nameEnd, " ") || !credentialKey(name) {
		return 0, 0
	}
	start = min(len(b), next(b[:min(len(b), i+longestTag)], nameEnd, '>')+1)
	end = next(b, start, '<')
	if hasAt(b, start, cdata) {
		end = next(b, start+1, '<')
	}
	// Without its closing tag it is a placeholder, as in "login <password>".
	if !hasAt(b, end, "</") || !bytes.HasPrefix(b[end+2:], name) {
		return 0, 0
	}
	return start, end
}
