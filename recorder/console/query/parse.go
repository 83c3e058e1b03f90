package query

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/typo"
)

// maxBytes leaves room for the longest run id.
const maxBytes = 128 << 10

var (
	// token is an optional name, then quoted text or a run without spaces. Phones curl their quotes.
	token = regexp.MustCompile(`(?s)(?:([A-Za-z_-]+):)?("(?:[^"\\]|\\.)*"|“[^”]*”|[^\s\p{Zs}]+)`)
	// loneName is a name whose value follows after a space.
	loneName = regexp.MustCompile(`^[A-Za-z_-]+:$`)
	// negated is how other search boxes leave a word out.
	negated = regexp.MustCompile(`^[-!][A-Za-z]`)
	// longerTime is a time that has spaces in it, or its start, as pages print one.
	longerTime = regexp.MustCompile(`^([A-Za-z]{3} \d\d?|[\d-]{10})?( ?\d\d?:\d\d(:[\d.]+)?)?( UTC)?$`)
)

// Parse reads the text of the box:
//
//	search = { term | quoted | word }
//	term   = filter ":" [ space ] ( quoted | word )
//
// Quoted text must be part of the reason. The words that are left make one term
// without a name, which Resolve explains.
func Parse(text string) (Query, error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("the search has %d bytes: shorten it to %d", len(text), maxBytes)
	}
	var q Query
	var words []string
	names, tokens := Names(), token.FindAllStringSubmatch(event.Text(text), -1)
	for i := 0; i < len(tokens); i++ {
		whole, name, spelled := tokens[i][0], filterName(tokens[i][1]), tokens[i][2]
		if loneName.MatchString(whole) && slices.Contains(names, filterName(whole)) {
			i++
			if i == len(tokens) || slices.Contains(names, filterName(tokens[i][1])) {
				return nil, fmt.Errorf("%s has no value: write one after the colon", whole)
			}
			name, spelled = filterName(whole), tokens[i][0]
		}
		for (name == "since" || name == "until") && i+1 < len(tokens) && longerTime.MatchString(spelled+" "+tokens[i+1][0]) {
			i++
			spelled += " " + tokens[i][0]
		}
		value, quoted := unquote(spelled)
		known := slices.Contains(names, name)
		switch {
		case !quoted && strings.HasPrefix(value, `"`):
			return nil, errors.New(`a quote is not closed: add " at the end of the text`)
		case name == "" && quoted:
			q = append(q, Term{reasonWords, value})
		case name == "":
			if err := checkWord(value, names); err != nil {
				return nil, err
			}
			words = append(words, value)
		case len(words) > 0 && (known && !quoted && strings.HasSuffix(value, ":") || !known && !mistyped(name, names)):
			// A reason has colons of its own, as in "invoke on tool:payments/refund: deny by default".
			words = append(words, whole)
		case !known && negated.MatchString(whole):
			return nil, checkWord(whole, names)
		case !known:
			return nil, fmt.Errorf("%w; to find it in reasons, put it in quotes", typo.Unknown("filter", name, names))
		case name == "tool" && !quoted:
			q = append(q, Term{name, toolName(value)})
		default:
			q = append(q, Term{name, value})
		}
	}
	if len(words) > 0 {
		q = append(q, Term{Value: strings.Join(words, " ")})
	}
	return q, nil
}

// checkWord refuses the syntax of other search boxes, which as text would give a wrong answer.
func checkWord(word string, names []string) error {
	switch name, _, isPair := strings.Cut(word, "="); {
	case word == "OR" || word == "AND" || word == "NOT" || negated.MatchString(word):
		return fmt.Errorf("%.64s: there is no such operator here: two values of one filter match either, and different filters must all match; "+
			"to find it in reasons, put it in quotes", word)
	case word == ":" || isPair && slices.Contains(names, filterName(name)):
		return fmt.Errorf("%.64q is not a filter: write name:value", word)
	}
	return nil
}

func filterName(typed string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(typed, ":")), "-", "_")
}

func mistyped(name string, names []string) bool {
	return len(name) < 32 && levenshtein.ComputeDistance(name, typo.Nearest(name, names)) <= 2
}

func unquote(text string) (value string, quoted bool) {
	if value, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return event.Text(value), true
	}
	for _, marks := range [][2]string{{`"`, `"`}, {"“", "”"}} {
		if rest, ok := strings.CutPrefix(text, marks[0]); ok && strings.HasSuffix(rest, marks[1]) {
			return strings.TrimSuffix(rest, marks[1]), true
		}
	}
	return text, false
}

// toolName also takes a tool as permissions spell it: server/tool.
func toolName(typed string) string {
	if server, tool, _ := strings.Cut(typed, "/"); server != "" && tool != "" && !strings.Contains(server, event.ToolSeparator) {
		return event.ToolName(server, tool)
	}
	return typed
}
