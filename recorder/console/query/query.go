// Package query reads and writes what is typed in the console's search box:
// filters as name:value, and plain text, which is a name or part of a reason.
package query

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/terminal"
)

// reasonWords is the one filter whose values must all match.
const reasonWords = "reason_words"

// Term is one value of one of the API's filters.
type Term struct{ Name, Value string }

// Query is a search. Its terms join as the API's filters do.
type Query []Term

// Names lists the filters.
func Names() (names []string) {
	fields := new(pb.Filter).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		names = append(names, string(fields.Get(i).Name()))
	}
	return names
}

// String spells the term so that Parse reads it back, with nothing invisible in it.
func (t Term) String() string {
	if t.Name == "" {
		return terminal.Line(t.Value) // Plain words, which Resolve has yet to explain.
	}
	odd := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"“\`, r) }
	if t.Value == "" || strings.ContainsFunc(t.Value, odd) || terminal.Line(t.Value) != t.Value ||
		t.Name == "tool" && toolName(t.Value) != t.Value {
		return t.Name + ":" + terminal.Line(strconv.Quote(t.Value))
	}
	return t.Name + ":" + t.Value
}

func (q Query) String() string {
	words := make([]string, len(q))
	for i, term := range q {
		words[i] = term.String()
	}
	return strings.Join(words, " ")
}

// Get returns the last value of a filter, or "".
func (q Query) Get(name string) (value string) {
	for _, term := range q {
		if term.Name == name {
			value = term.Value
		}
	}
	return value
}

// Has reports whether the query has every one of the terms.
func (q Query) Has(terms ...Term) bool {
	return !slices.ContainsFunc(terms, func(t Term) bool { return !slices.Contains(q, t) })
}

// Without returns the query less some terms.
func (q Query) Without(terms ...Term) Query {
	return slices.DeleteFunc(slices.Clone(q), func(t Term) bool { return slices.Contains(terms, t) })
}

// With narrows the query: each term replaces the other values of its filter, and
// one without a value only removes them.
func (q Query) With(terms ...Term) Query {
	q = slices.Clone(q)
	for _, term := range terms {
		q = slices.DeleteFunc(q, func(t Term) bool { return t.Name == term.Name })
		if term.Value != "" {
			q = append(q, term)
		}
	}
	return q
}

// Filter returns the query as the API takes it.
func (q Query) Filter() (*pb.Filter, error) {
	filter := &pb.Filter{}
	fields := filter.ProtoReflect().Descriptor().Fields()
	for _, term := range q {
		if term.Value == "" {
			return nil, fmt.Errorf("%s is empty: give a value, or leave it out", term.Name)
		}
		if field := fields.ByName(protoreflect.Name(term.Name)); field != nil && !field.IsList() && term.Value != q.Get(term.Name) {
			return nil, fmt.Errorf("%s has two values: keep one", term.Name)
		}
		err := new(runtime.DefaultQueryParser).Parse(filter, url.Values{term.Name: {term.Value}}, utilities.NewDoubleArray(nil))
		if err != nil {
			return nil, fmt.Errorf("%s cannot be %.64q: link and rule_index take a number, and flags take true or false", term.Name, term.Value)
		}
	}
	return filter, nil
}
