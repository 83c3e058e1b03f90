package redact

import "bytes"

// urlCredentials returns the password of the URL whose "://" is at i, or the token that
// stands in place of its user. It never takes what a client would read as the host.
func urlCredentials(b []byte, i int) (start, end int) {
	start = i + len("://")
	authority := b[start:skip(b, start, func(c byte) bool { return !isSpace(c) && !among(c, `/?#\"`) })]
	colon, at := bytes.IndexByte(authority, ':'), bytes.LastIndexByte(authority, '@')
	// If no port follows the colon, this is no host, so it may be a password with a bare "/", "?" or "#".
	if at < 0 && colon > 0 && authority[0] != '[' && !all(authority[colon+1:], isDigit) {
		const longestPassword = 256
		rest := b[start:min(len(b), start+len(authority)+longestPassword)]
		at = skip(rest, colon+1, func(c byte) bool { return !isSpace(c) && !among(c, `@\":`) })
		if !hasAt(rest, at, "@") {
			return 0, 0
		}
	}
	if at < 0 || hasAt(b, start+at, "@sha256:") {
		return 0, 0
	}
	user, password, hasPassword := bytes.Cut(b[start:start+at], []byte(":"))
	standsAlone := !hasPassword || len(password) == 0 || string(password) == "x-oauth-basic"
	if standsAlone && follows(b, i, "http", "https") && (len(user) >= 20 || len(user) >= 8 && looksGenerated(user)) {
		return start, start + len(user)
	}
	return start + at - len(password), start + at
}

// dsnPassword returns the password in MySQL's "user:password@tcp(host)", whose "@" is at i.
func dsnPassword(b []byte, i int) (start, end int) {
	if !startsAddress(b, i) {
		return 0, 0
	}
	word := i
	for word > 0 && !isSpace(b[word-1]) && !isQuote(b[word-1]) {
		if word--; b[word] == '@' && startsAddress(b, word) {
			word = next(b[:i], word, ')') // That address is another's.
			break
		}
	}
	colon := next(b[:i], word, ':')
	if hasAt(b, colon, "://") {
		return 0, 0
	}
	return colon + 1, i
}

func startsAddress(b []byte, i int) bool {
	return hasAt(b, i, "@tcp(") || hasAt(b, i, "@unix(") || hasAt(b, i, "@(")
}

// escapedParameter returns the value after the "%3D" at i, in a URL that is itself a
// parameter, if a credential-like key is before it.
func escapedParameter(b []byte, i int) (start, end int) {
	const escape = len("%3D")
	if !hasAt(b, i, "%3D") && !hasAt(b, i, "%3d") {
		return 0, 0
	}
	keyStart := skipBack(b, i, i-maxKeyBytes, isTokenByte)
	if hasAt(b, keyStart-1, "%") {
		keyStart = min(i, keyStart-1+escape)
	}
	if !credentialKey(b[keyStart:i]) {
		return 0, 0
	}
	start = i + escape
	for end = start; end < len(b) && (isDotted(b[end]) || b[end] == '%') && !hasAt(b, end, "%26") && !hasAt(b, end, "%23"); {
		end++
	}
	return start, end
}
