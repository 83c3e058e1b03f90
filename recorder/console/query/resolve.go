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
func (a Alternative) In(q Query) Query { return append(q.Without(a.Chosen), a.Other) }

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
		meanings = append(meanings, Query{{reasonWords, pasted}})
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

// meaningOf tries the text as a phrase, and then each word by itself, so that no word's
// meaning depends on its neighbours. Words of reasons must all match, whatever is added later.
func (r *resolver) meaningOf(text string) (meaning Query, _ error) {
	words := strings.Fields(text)
	if len(words) > 1 {
		if phrase, err := r.first(Query{{reasonWords, text}}, Query{{"run_id", text}}); phrase != nil || err != nil {
			return phrase, err
		}
	}
	for _, word := range words {
		term := Query{{reasonWords, word}}
		if len(words) <= maxLookedUp {
			var err error
			if term, err = r.meaningOfWord(word); err != nil {
				return nil, err
			}
		}
		meaning = append(meaning, term...)
	}
	// Beside a name, "or" and the like are meant as operators.
	if slices.ContainsFunc(slices.Concat(r.terms, meaning), func(t Term) bool { return t.Name != reasonWords }) {
		for _, t := range meaning {
			if err := checkWord(strings.ToUpper(t.Value), nil); err != nil && t.Name == reasonWords {
				return nil, err
			}
		}
	}
	return meaning, nil
}

// meaningOfWord returns the term for what a word names. One that names nothing is looked for in reasons.
func (r *resolver) meaningOfWord(word string) (Query, error) {
	if strings.EqualFold(word, "allowed") {
		word = event.OutcomeOK
	}
	for name, known := range map[string][]string{"outcome": event.CallOutcomes(), "code": event.Codes(), "kind": event.Kinds()} {
		if lower := strings.ToLower(word); slices.Contains(known, lower) {
			return Query{{name, lower}}, nil
		}
	}
	// What operators write comes before what an agent can make up.
	meaning, err := r.first(Query{{"agent", word}}, Query{{"tool", toolName(word)}}, Query{{"server", word}}, Query{{"owner", word}},
		Query{{"approval_id", word}}, Query{{reasonWords, word}}, Query{{"principal", word}}, Query{{"run_id", word}})
	switch {
	case meaning != nil:
		return meaning, err
	case len(word) == 36 && uuid.Validate(word) == nil:
		return Query{{"call_id", word}}, nil
	}
	return Query{{reasonWords, word}}, nil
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
