package redact

import (
	"bytes"
	"slices"
)

// inCommand reports whether one of the names starts a word of the command that goes on at i.
func inCommand(b []byte, i int, names ...string) bool {
	command := b[:i]
	return slices.ContainsFunc(names, func(name string) bool {
		if !bytes.Contains(command, []byte(name)) { // This search is the faster by far.
			return false
		}
		at := bytes.LastIndex(command, []byte(name))
		return !bytes.ContainsAny(command[at:], ";|&") && (!hasAt(command, at-1, "/") || hasAt(command, at-len("bin/"), "bin/"))
	})
}

// flagValue returns the value of a command-line flag such as "--password VALUE".
func flagValue(b []byte, i int, inName func(byte) bool) (start, end int) {
	nameEnd := skip(b[:min(len(b), i+maxKeyBytes)], i, inName)
	if !credentialKey(b[skipBack(b, i, i-maxKeyBytes, inName):nameEnd]) {
		return 0, 0
	}
	start = skip(b, nameEnd, isBlank)
	if hasAt(b, start, "\\\n") || hasAt(b, start, "\\\r\n") {
		start = skip(b, start+1, isSpace)
	}
	// In YAML, each argument has a line.
	if item := skip(b, nameEnd, isSpace); item > start && hasAt(b, i-2, "- ") && hasAt(b, item, "- ") {
		start = item + len("- ")
	}
	if start == nameEnd || hasAt(b, start, "-") {
		return 0, 0
	}
	return argumentAt(b, start)
}

// argumentAt returns the command-line argument at i, without its quotes.
func argumentAt(b []byte, i int) (start, end int) {
	if start, end, quoted := quotedValue(b, i); quoted {
		return start, end
	}
	return bareValue(b, i)
}

// commandPassword returns the password that the flag at i gives. To other commands
// the same flags mean something else, as in "docker run -u 1000:1000 -p80:80".
func commandPassword(b []byte, i int) (start, end int) {
	flagEnd := skip(b, i+1, isLetter)
	switch {
	case hasAt(b, i, "-p ") && inCommand(b, i, " login ", "sshpass", "mongosh ", "mongodump ", "mongorestore ", "mongoexport ", "mongoimport "):
		return argumentAt(b, i+len("-p "))
	case hasAt(b, i, "-a ") && inCommand(b, i, "redis-cli", "valkey-cli"):
		return argumentAt(b, i+len("-a "))
	case hasAt(b, i, "-p") && inCommand(b, i, "mysql", "mariadb"):
		if start, end = argumentAt(b, i+len("-p")); len(bytes.Trim(b[start:end], "0123456789")) == 1 && bytes.Contains(b[start:end], []byte(":")) {
			return 0, 0
		}
		return start, end
	case hasAt(b, i, "--user=") || hasAt(b, i, "--user "):
		start = i + len("--user=")
	case hasAt(b, i, "-u"):
		start = i + len("-u")
	case b[flagEnd-1] == 'u' && hasAt(b, flagEnd, " "):
		start = flagEnd
	}
	if start == 0 || !inCommand(b, i, "curl") {
		return 0, 0
	}
	start, end = argumentAt(b, skip(b, start, isBlank))
	if colon := bytes.IndexByte(b[start:end], ':'); colon >= 0 {
		return start + colon + 1, end
	}
	return 0, 0
}

// setVariable returns the value in "set NAME VALUE" or a Dockerfile's "ENV NAME VALUE",
// where i is in the name or just before it.
func setVariable(b []byte, i int) (start, end int) {
	inName := func(c byte) bool { return isDotted(c) || c == '/' || c == ':' }
	// Only a name's first underscore leads back to a blank.
	name := skipBack(b, i, i-maxKeyBytes, func(c byte) bool { return c != '_' && inName(c) })
	if !hasAt(b, name-1, " ") {
		return 0, 0
	}
	verb := skipBack(b, name-1, name-len("setenv  "), isLetter)
	var sets bool
	switch string(b[verb:name]) {
	case "set ", "setx ", "setenv ", "ENV ":
		sets = verb == 0 || isSpace(b[verb-1]) || isQuote(b[verb-1])
	default: // A flag may come first.
		sets = hasAt(b, name, "aws_") && inCommand(b, name, "configure set ")
	}
	if !sets {
		return 0, 0
	}
	if start, end = flagValue(b, i, inName); !hasAt(b, start, "=") {
		return start, end
	}
	return 0, 0
}

// pairedArgument returns the value in a call such as define('DB_PASSWORD', 'VALUE'), whose bracket is at i.
func pairedArgument(b []byte, i int) (start, end int) {
	name := skip(b, i+1, isBlank) + 1
	if i == 0 || !isLetter(b[i-1]) || name >= len(b) || !isQuote(b[name-1]) || follows(b, i, " in") {
		return 0, 0
	}
	nameEnd := skip(b, name, isDotted)
	comma := skip(b, nameEnd+1, isBlank)
	if !hasAt(b, comma, ",") || b[nameEnd] != b[name-1] || !credentialKey(b[name:nameEnd]) {
		return 0, 0
	}
	start, end, _ = quotedValue(b, skip(b, comma+1, isSpace))
	return start, end
}

// sqlPassword returns the literal at i, if it follows PASSWORD, or IDENTIFIED and BY.
func sqlPassword(b []byte, i int) (start, end int) {
	at := i
	if hasAt(b, i-2, " E") || hasAt(b, i-2, " N") {
		at--
	}
	before := b[max(0, at-maxKeyBytes):at]
	if hasAt(b, at-1, " ") && (follows(b, at, "password ") ||
		follows(b, at, " by ") && (bytes.Contains(before, []byte("IDENTIFIED ")) || bytes.Contains(before, []byte("identified ")))) {
		start, end, _ = quotedValue(b, i)
	}
	return start, end
}
