package redact

import "bytes"

// tableOf returns the table that the line b[start:end] is the header of, or the zero table.
// Unless it lists several plain names, the line below must bear it out.
func tableOf(b []byte, start, end int) (t table) {
	text := afterNumber(b[:end], start)
	line := bytes.TrimPrefix(b[text:end], []byte("\ufeff"))
	t.numbered = text > start
	if hasAt(line, 0, "COPY ") && follows(line, skipBack(line, len(line), 0, isSpace), " FROM stdin;") {
		t.separator, t.copied = "\t", true
		t.secret, t.cells = sqlColumns(line)
		return t
	}
	t.separator = firstSeparator(line)
	switch {
	case t.separator == "" && (start == 0 || hasAt(b, end+1, "---")) && isOneOf(bytes.TrimSpace(line), "password"):
		return table{separator: "|", cells: 1, secret: 1, numbered: t.numbered}
	case t.separator == "":
		return table{}
	}
	if len(line) > 1 && among(line[0], " +") && !isBlank(line[1]) {
		line = line[1:] // a diff's margin
	}
	if t.isCode(line) || t.isTitle(line) {
		return table{}
	}
	allPlain := true
	for i := 0; i <= len(line); t.cells++ {
		start, end, next := t.cellAt(line, i)
		name := bytes.Trim(line[start:end], "*`")
		if !isPlainName(name) {
			if !isLabel(name) || allPlain && !t.isBorneOut(line, b, text) {
				return table{}
			}
			allPlain = false
		}
		if hasAt(name, 0, "and ") || hasAt(name, 0, "or ") {
			return table{} // a list in prose
		}
		if credentialLabel(name) {
			t.secret |= 1 << t.cells
		}
		i = next
	}
	return t
}

// firstSeparator returns the one that ends a line's first name, or "".
func firstSeparator(line []byte) string {
	line = line[:min(len(line), maxLabelBytes)]
	i := skip(line, 0, func(c byte) bool { return c == ' ' })
	if hasAt(line, i, `"`) {
		i = closingQuote(line, i)
	}
	for ; i < len(line); i++ {
		switch line[i] {
		case ',':
			return ","
		case '|':
			return "|"
		case '\t':
			return "\t"
		case ';':
			return ";"
		case "│"[0]:
			if hasAt(line, i, "│") {
				return "│"
			}
		}
	}
	return ""
}

// isCode reports whether a line's separators belong to a list, a statement or an indentation.
func (t *table) isCode(line []byte) bool {
	text := bytes.TrimSpace(line)
	switch t.separator {
	case ",", ";":
		// A spreadsheet's empty last column leaves a separator at the end too.
		names, isOpen := bytes.CutSuffix(text, []byte(t.separator))
		isQuery := len(text) > len("select ") && isOneOf(text[:len("select ")], "select ") && t.isSpaced(text)
		return isBlank(line[0]) || isQuery || isOpen && (t.count(names, 0) == 1 || t.isSpaced(names))
	case "\t":
		return hasAt(line, 0, "\t\t") || line[0] == ' ' || !bytes.Contains(text, []byte("\t"))
	}
	return false
}

// isTitle reports whether a line is a spreadsheet's row with nothing after its first cell.
func (t *table) isTitle(line []byte) bool {
	_, _, second := t.cellAt(line, afterNumber(line, 0))
	return second <= len(line) && t.isEmpty(line[second:])
}

// isEmpty reports whether a row holds only separators.
func (t *table) isEmpty(row []byte) bool {
	return all(row, func(c byte) bool { return isSpace(c) || among(c, t.separator) })
}

// isPlainName reports whether a name is up to three words of ASCII.
func isPlainName(name []byte) bool {
	return all(name, func(c byte) bool { return isDotted(c) || c == ' ' || c == '"' || c == '\r' }) && bytes.Count(name, []byte(" ")) <= 2
}

// isLabel reports whether people could head a column so, as with "Price ($)". Dates,
// addresses and pieces of code are not labels.
func isLabel(name []byte) bool {
	pairs := func(open, closed string) bool {
		return bytes.Count(name, []byte(open)) == bytes.Count(name, []byte(closed))
	}
	return len(name) <= maxLabelBytes && !isDigit(name[0]) && name[0] != '/' && !bytes.ContainsAny(name, "=@{}`\\") &&
		!bytes.Contains(name, []byte("://")) && pairs("(", ")") && pairs("[", "]")
}

// isBorneOut reports whether the header, which is on the line at i, has a rule below it,
// or is written as programs write and has a row below it.
func (t *table) isBorneOut(header, b []byte, i int) bool {
	start, end := lineAfter(b, next(b, i, '\n'))
	for gap := 0; gap < mostStrayLines && all(b[start:end], isSpace); gap++ {
		start, end = lineAfter(b, end)
	}
	below := bytes.TrimSpace(b[start:end])
	return len(below) > 0 && (isRule(below) || !isBlank(header[0]) && !t.isSpaced(header) && t.count(b[:end], start) == t.count(header, 0))
}

// isSpaced reports whether a space follows a separator, as in prose and commands.
func (t *table) isSpaced(line []byte) bool {
	for i := 0; i <= len(line); {
		if _, _, i = t.cellAt(line, i); hasAt(line, i, " ") {
			return true
		}
	}
	return false
}

// hasDigit reports whether a line has one beyond its own number.
func hasDigit(line []byte) bool { return bytes.ContainsAny(line[afterNumber(line, 0):], "0123456789") }
