package redact

import (
	"bytes"
	"slices"
)

// isExpression reports whether b[start:end], which has no quotes, is source code and no secret.
// It is assigned by the ":" or "=" at sign to the key that starts at key.
func isExpression(b []byte, key, sign, start, end int) bool {
	value := b[start:end]
	switch {
	case isOneOf(value, "%v", "%s", "%q", "%w", "%d"):
		return true
	case !isBlank(b[start-1]):
		return false // as in a URL or a shell
	case hasAt(b, sign, ":="):
		return slices.ContainsFunc(b[key:sign], isLower) // A Makefile's are in capitals.
	case b[sign] == '=' && isBlank(b[sign-1]) && (bytes.IndexByte(value, '(') > 0 || isOneOf(value, "await", "new") && hasAt(b, end, " ")):
		return true
	case slices.ContainsFunc(value, isDigit):
		return false
	}
	first := skip(b[:end], start, func(c byte) bool { return c == '*' })
	nameEnd := skip(b[:end], first, func(c byte) bool { return isLetter(c) || c == '_' || c == '.' })
	name := b[first:nameEnd]
	isField := bytes.ContainsRune(name, '.') && looksGenerated(name) || hasAt(name, 0, "self.") || hasAt(name, 0, "this.")
	if nameEnd < end {
		return among(b[nameEnd], "([{") && (isField || isOneOf(name, "", "func", "make", "new"))
	}
	isPassedOn := credentialKey(name) && (hasAt(b, end, ",") || hasAt(b, end, ";") || follows(b, key, "self.", "this."))
	return isField || isPassedOn
}
