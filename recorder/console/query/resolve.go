package query

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/flightrec/flightrec/internal/event"
)

const (
	// maxLookedUp bounds the words that are looked up one by one.
	maxLookedUp = 8
	// maxPastedReason is longer than any reason that a page shows whole.
	maxPastedReason = 4 << 10
)

// Recorded reports whether any event in the log matches a query.
type Recorded func(Query) (bool, error)

// Alternative is another meaning that the log has for a word, beside the one that was chosen.
type Alternative struct{ Chosen, Other Term }

// In returns a query with the other meaning in place of the chosen one.
func (a Alternative) In(q Query) Query {
	return append(q.Without(a.Chosen, Term{"reason", a.Chosen.Value}), a.Other)
}

// Resolve reads the text of the box, and gives its plain words the first meaning that the log
// has. The page shows the terms that result and their alternatives, so nothing is guessed unseen.
func Resolve(text string, recorded Recorded) (Query, []Alternative, error) {
	r := &resolver{recorded: recorded}
	q, err := r.resolve(text)
	return q, r.alternatives, err
}

func (r *resolver) resolve(text string) (Query, error) {
	q, err := Parse(text)
	// What is pasted may look like filters, as do "denies invoke on tool:payments/*" and the run "triage:7".
	var meanings []Query
	pasted := event.Text(strings.TrimSpace(text))
	if mayBeReason(pasted, q, err) {
		meanings = append(meanings, Query{{"reason", pasted}})
	}
	if err != nil && len(text) <= maxBytes {
		meanings = append(meanings, Query{{"run_id", pasted}})
	}
	if whole, err := r.first(meanings...); whole != nil || err != nil {
		return whole, err
	}
	if err != nil || q.Get("") == "" {
		return q, err
	}
	plain := Term{Value: q.Get("")}
	q = q.Without(plain)
	r.terms = q
	meaning, err := r.meaningOf(plain.Value)
	return append(q, meaning...), err
}

func mayBeReason(text string, parsed Query, err error) bool {
	return len(text) <= maxPastedReason && len(strings.Fields(text)) > 1 && (err != nil || len(parsed) > 1 && parsed.Get("") != "")
}

// resolver explains plain words that stand beside some terms.
type resolver struct {
	terms        Query
	recorded     Recorded
	alternatives []Alternative
}

// meaningOf tries the text as a phrase, as a list of names, and as words of one reason.
func (r *resolver) meaningOf(text string) (Query, error) {
	words := strings.Fields(text)
	if len(words) > 1 {
		if phrase, err := r.first(r.inReason(text), Query{{"run_id", text}}); phrase != nil || err != nil {
			return phrase, err
		}
	}
	var names, all Query
	var rest []string
	for _, word := range words {
		all = append(all, Term{reasonWords, word})
		if len(words) > maxLookedUp {
			rest = append(rest, word)
			continue
		}
		name, err := r.named(word)
		if err != nil {
			return nil, err
		}
		names = append(names, name...)
		if name == nil {
			rest = append(rest, word)
		}
	}
	if len(rest) > 0 && len(words) > 1 {
		if scattered, err := r.first(all); scattered != nil || err != nil {
			return scattered, err
		}
	}
	if len(words) > maxLookedUp {
		return r.inReason(text), nil
	}
	for _, word := range rest {
		// Beside a name, these are meant as operators. In a phrase, they were tried above.
		if len(names) > 0 || len(r.terms) > 0 {
			if err := checkWord(strings.ToUpper(word), nil); err != nil {
				return nil, err
			}
		}
		text := r.inReason(word)
		names, r.terms = append(names, text...), slices.Concat(r.terms, text)
	}
	return names, nil
}

// named returns the term for what a word names, or nil.
func (r *resolver) named(word string) (Query, error) {
	for name, known := range map[string][]string{"outcome": event.CallOutcomes(), "code": event.Codes(), "kind": event.Kinds()} {
		if lower := strings.ToLower(word); slices.Contains(known, lower) {
			return Query{{name, lower}}, nil
		}
	}
	// What operators write comes before what an agent can make up.
	meaning, err := r.first(Query{{"agent", word}}, Query{{"tool", toolName(word)}}, Query{{"server", word}}, Query{{"owner", word}},
		Query{{"approval_id", word}}, Query{{reasonWords, word}}, Query{{"principal", word}}, Query{{"run_id", word}})
	switch {
	case meaning.Get(reasonWords) != "":
		return nil, err
	case meaning == nil && len(word) == 36 && uuid.Validate(word) == nil:
		return Query{{"call_id", word}}, err
	}
	return meaning, err
}

func (r *resolver) inReason(text string) Query {
	if r.terms.Get("reason") != "" {
		return Query{{reasonWords, text}}
	}
	return Query{{"reason", text}}
}

// first returns the first meaning that is recorded, or nil, and notes the others that are.
func (r *resolver) first(meanings ...Query) (chosen Query, _ error) {
	for _, meaning := range meanings {
		switch found, err := r.recorded(meaning.With(Term{"would_refuse", r.terms.Get("would_refuse")})); {
		case err != nil:
			return meaning, err
		case found && chosen == nil:
			chosen = meaning
		case found:
			r.alternatives = append(r.alternatives, Alternative{chosen[0], meaning[0]})
		}
	}
	return chosen, nil
}
