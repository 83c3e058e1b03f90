package redact

import "bytes"

// Where a value ends matters both ways: too soon leaves part of a secret, and too late
// hides the rest of a command from the record and from whoever approves it.

// quotedValue returns what is between the quote at i and its partner. The quote may be
// escaped, tripled, or have a letter before it as in Python and SQL.
func quotedValue(b []byte, i int) (start, end int, quoted bool) {
	if i+1 < len(b) && among(b[i], "rbfuNE") && isQuote(b[i+1]) {
		i++
	}
	const mostEscapes = 15
	open := skip(b[:min(len(b), i+mostEscapes)], i, isBackslash)
	if open == len(b) || !isQuote(b[open]) {
		return 0, 0, false
	}
	if closesString(b, open) {
		return 0, 0, true
	}
	quote, escapes, slashes := b[open], open-i, 0
	if open+2 < len(b) && b[open+1] == quote && b[open+2] == quote {
		open += 2
	}
	start = open + 1
	for end = start; end < len(b) && b[end] != '\n'; end++ {
		// Each level of escaping doubles the backslashes inside the value.
		if b[end] == quote && slashes%(2*escapes+2) == escapes {
			return start, start + beforeCommand(b[start:end-escapes], quote), true
		}
		slashes++
		if b[end] != '\\' {
			slashes = 0
		}
	}
	// Text that was cut off has no partner, and stray quotes are as likely.
	return start, skip(b, start, inBareValue), true
}

// closesString reports whether the quote at i ends the string that holds the key, as in
// `grep "password=" file`.
func closesString(b []byte, i int) bool {
	if i+1 < len(b) && !isSpace(b[i+1]) && !among(b[i+1], ");|,+&") {
		return false
	}
	return bytes.Count(b[bytes.LastIndexByte(b[:i], '\n')+1:i], b[i:i+1])%2 == 1
}

// beforeCommand returns how much of a quoted value comes before any part that a shell would run.
func beforeCommand(value []byte, quote byte) int {
	if quote == '\'' {
		return len(value)
	}
	value, _, _ = bytes.Cut(value, []byte("$("))
	switch {
	case quote == '`' && bytes.ContainsRune(value, ' '):
		return 0
	case bytes.Count(value, []byte("`")) > 1:
		return bytes.IndexByte(value, '`')
	}
	return len(value)
}

// inBareValue stops at what ends a word in a shell, a URL's query or a list.
func inBareValue(c byte) bool { return !isSpace(c) && !isQuote(c) && !among(c, `&;|<>,\}`) }

// bareValue returns the value at i that has no quotes.
func bareValue(b []byte, i int) (start, end int) {
	if i == len(b) || hasAt(b, i, "${") {
		return 0, 0 // a placeholder
	}
	if among(b[i], "{[") {
		return i, bracketedEnd(b, i)
	}
	for end = i; end < len(b) && inBareValue(b[end]) && !hasAt(b, end, "$("); {
		end++
	}
	if isLiteral(bytes.TrimRight(b[i:end], "):")) {
		return 0, 0
	}
	return i, end
}

// bracketedEnd returns the end of a value that starts with the bracket at i. It returns i for a
// structure, whose own keys are read next, and for a placeholder such as {name}.
func bracketedEnd(b []byte, i int) int {
	end := skip(b, i, func(c byte) bool { return inBareValue(c) && !among(c, ":=") })
	if word := b[i+1 : end]; end < len(b) && among(b[end], ":=") || !looksGenerated(word) || bytes.Contains(word, []byte("$(")) {
		return i
	}
	// ODBC puts braces around a value that has a semicolon.
	if closing := skip(b, end+1, inBareValue); b[i] == '{' && hasAt(b, end, ";") && hasAt(b, closing, "}") {
		end = closing
	}
	if b[i] == '{' && hasAt(b, end, "}") {
		end = skip(b, end+1, inBareValue)
	}
	return end
}

// codeValue reports whether the value at i is a tuple or a call with a quoted argument,
// whose name and bracket are no secret. Of a login's pair it returns the second.
func codeValue(b []byte, i int, isLogin bool) (start, end int, isCode bool) {
	near := b[:min(len(b), i+2*maxKeyBytes)]
	open := skip(near, i, isDotted)
	if !hasAt(near, open, "(") {
		return 0, 0, false
	}
	endsArgument := func(at int) bool { return hasAt(b, at, ",") || hasAt(b, at, ")") }
	firstEnd := skip(near, open+1, isDotted)
	if _, closing, _ := quotedValue(near, open+1); closing > 0 {
		firstEnd = closing + 1
		isCode = closing < len(near) && isQuote(b[closing]) && endsArgument(firstEnd)
	}
	if isLogin && hasAt(b, firstEnd, ",") {
		start, end, quoted := quotedValue(b, skip(b, firstEnd+1, isBlank))
		return start, end, isCode || quoted
	}
	return 0, 0, isCode
}

// isLiteral picks the constants and types that stand where a secret could.
func isLiteral(word []byte) bool {
	switch string(word) {
	case "true", "false", "null", "NULL", `\N`, "True", "False", "None", "nil", "str", "string", "String", "bytes", "Optional[str]":
		return true
	}
	return false
}
