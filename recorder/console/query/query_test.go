package query

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
)

const (
	reason = "link 1 of 2 (planner): no permission allows invoke on tool:payments/refund: deny by default"
	denial = "the role reader denies invoke on tool:payments/*"
)

// recorded stands for a log with two reasons and a few names.
func recorded(q Query) (bool, error) {
	names := Query{{"run_id", "nightly job"}, {"run_id", "ticket-7"}, {"run_id", "default"}, {"tool", "refund"}, {"tool", "payments__refund"}, {"agent", "orders"}}
	return slices.ContainsFunc([]string{reason, denial}, func(reason string) bool {
		return !slices.ContainsFunc(q, func(t Term) bool {
			return !names.Has(t) && (!strings.HasPrefix(t.Name, "reason") || !strings.Contains(reason, t.Value))
		})
	}), nil
}

func TestTheBoxTakesPlainTextAndFilters(t *testing.T) {
	const id = "01a2d6ea-f7da-71c1-b5d3-fe2726f7f7fc"
	for text, want := range map[string]Query{
		" \t":                              nil,
		"deny  by default":                 {{"reason_words", "deny by default"}},
		"default deny":                     {{"reason_words", "default"}, {"reason_words", "deny"}},
		"agent:orders code:not_granted":    {{"agent", "orders"}, {"code", "not_granted"}},
		"deny by default Agent: orders":    {{"agent", "orders"}, {"reason_words", "deny by default"}},
		`reason:"deny by" planner`:         {{"reason", "deny by"}, {"reason_words", "planner"}},
		reason:                             {{"reason_words", reason}},
		reason + " link:1":                 {{"link", "1"}, {"reason_words", reason}},
		denial:                             {{"reason_words", denial}},
		"see https://example.com/why":      {{"reason_words", "see"}, {"reason_words", "https://example.com/why"}},
		`"agent:orders"`:                   {{"reason_words", "agent:orders"}},
		`run-id:"nightly job" link:1`:      {{"run_id", "nightly job"}, {"link", "1"}},
		"run_id:“nightly job”\u00a0link:1": {{"run_id", "nightly job"}, {"link", "1"}},
		`value:"C:\dir"`:                   {{"value", `C:\dir`}},
		"tool:payments/refund tool:get":    {{"tool", "payments__refund"}, {"tool", "get"}},
		`tool:"a/b"`:                       {{"tool", "a/b"}},
		"granted_by:reader:tool:orderdb/*": {{"granted_by", "reader:tool:orderdb/*"}},
		id:                                 {{"call_id", id}},
		"nightly job":                      {{"run_id", "nightly job"}},
		"ticket-7":                         {{"run_id", "ticket-7"}},
		"allowed":                          {{"outcome", "ok"}},
		"Refused":                          {{"outcome", "refused"}},
		"not_granted":                      {{"code", "not_granted"}},
		"payments__refund":                 {{"tool", "payments__refund"}},
		"orders refused refund":            {{"agent", "orders"}, {"outcome", "refused"}, {"tool", "refund"}},
		"outcome:ok refused":               {{"outcome", "ok"}, {"outcome", "refused"}},
		"refused deny by":                  {{"outcome", "refused"}, {"reason_words", "deny"}, {"reason_words", "by"}},
		"default deny refund":              {{"reason_words", "default"}, {"reason_words", "deny"}, {"tool", "refund"}},
		"failed refused":                   {{"outcome", "failed"}, {"outcome", "refused"}},
		"payments__refund refund":          {{"tool", "payments__refund"}, {"tool", "refund"}},
		"since:2027-01-04 19:29:50 orders": {{"since", "2027-01-04 19:29:50"}, {"agent", "orders"}},
		"until: Jan 4 19:29:50.123 UTC":    {{"until", "Jan 4 19:29:50.123 UTC"}},
		"since:1h 12":                      {{"since", "1h"}, {"reason_words", "12"}},
	} {
		if got, _, err := Resolve(text, recorded); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestAWordsOtherMeaningsAreOffered(t *testing.T) {
	for text, want := range map[string]string{"default": "run_id:default", "refund link:1": "link:1 reason_words:refund"} {
		if q, others, err := Resolve(text, recorded); err != nil || len(others) != 1 || others[0].In(q).String() != want {
			t.Errorf("%q gave %q and %q, %v", text, q, others, err)
		}
	}
}

func TestPlainWordsReadBack(t *testing.T) {
	for _, text := range []string{"refused", `deny agent:orders by "a rule" default`, reason} {
		q, _ := Parse(text)
		if again, err := Parse(q.String()); err != nil || !slices.Equal(again, q) {
			t.Errorf("%q became %q, %v", q, again, err)
		}
	}
}

func TestAMistakeIsNamedAndNotTakenForAReason(t *testing.T) {
	for text, want := range map[string]string{
		"agnet:orders":                  `the nearest is "agent"`,
		"deny by default agnet:orders":  `the nearest is "agent"`,
		"agent:orders OR agent:billing": "no such operator",
		"orders or refund":              "no such operator",
		"orders -refused":               "no such operator",
		"NOT refused":                   "no such operator",
		"agent=orders":                  "write name:value",
		"agent : orders":                "write name:value",
		"agent: tool:get":               "has no value",
		"proposal:true proposal:false":  "two values",
		`reason:"deny by`:               "not closed",
		`agent:""`:                      "agent is empty",
		"link:first":                    "take a number",
		strings.Repeat("a", maxBytes+1): "shorten",
	} {
		q, _, err := Resolve(text, recorded)
		if err == nil {
			_, err = q.Filter()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v", text, err)
		}
	}
}

func TestAnyQueryReadsBackFromItsVisibleText(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{" ", `"`, "“", "”", `\`, "__", "/", ":", "\u202e", "\ufe0f", "\n", "a"}))
	rapid.Check(t, func(t *rapid.T) {
		var q Query
		for range rapid.IntRange(1, 4).Draw(t, "terms") {
			value := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "value"), "")
			q = append(q, Term{rapid.SampledFrom(Names()).Draw(t, "name"), event.Text(value)})
		}
		text := q.String()
		if got, err := Parse(text); err != nil || !slices.Equal(got, q) || terminal.Line(text) != text {
			t.Fatalf("%q gave %q, %v", text, got, err)
		}
	})
}
