package console

import (
	"cmp"
	"maps"
	"slices"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/console/query"
)

// A facet has this many values, of which the first few show until it is opened.
const (
	facetValues = 30
	facetShown  = 6
)

// facet counts a search's matches by one or two fields.
type facet struct {
	Name        string
	First, Rest []facetValue
	// Omitted counts the values that are not listed.
	Omitted uint64
	// TooMany says that the values are more than one count can hold.
	TooMany bool

	fields []string
	label  func(first, second string) string
	// blames marks the fields that say why a call was stopped. As their filters do, they
	// leave out what observe mode let through.
	blames bool
}

type facetValue struct {
	link
	Count uint64
	// Share is a percentage of the largest count.
	Share uint64
}

func newFacets(s search) []facet {
	alone := func(value, _ string) string { return value }
	blames := s.Query.Get("would_refuse") != "true"
	facets := []facet{
		{Name: "Agent", fields: []string{"agent"}, label: alone},
		{Name: "Owner", fields: []string{"owner"}, label: alone},
		{Name: "On behalf of", fields: []string{"principal"}, label: alone},
		{Name: "Tool", fields: []string{"server", "tool"}, label: event.ToolName},
		{Name: "Code", fields: []string{"code"}, label: alone, blames: blames},
		{Name: "Refusing link", fields: []string{"link", "link_agent"}, blames: blames,
			label: func(link, agent string) string { return "link " + link + ": " + agent }},
		{Name: "Observe mode", fields: []string{"would_refuse"}, label: func(_, _ string) string { return "would refuse" }},
	}
	if s.Events() {
		facets = append(facets, facet{Name: "Kind", fields: []string{"kind"}, label: alone})
	}
	return facets
}

// request asks for the groups that fill needs.
func (f *facet) request(filter *pb.Filter) *pb.CountEventsRequest {
	if f.blames {
		return &pb.CountEventsRequest{Filter: filter, GroupBy: slices.Concat(f.fields, []string{"would_refuse", "outcome"})}
	}
	// One more, for the matches that have none of the fields.
	return &pb.CountEventsRequest{Filter: filter, GroupBy: f.fields, Limit: facetValues + 1}
}

// counts reports whether a group belongs in the facet.
func (f *facet) counts(key map[string]string) bool {
	observed := key["would_refuse"] == "true"
	if f.fields[0] == "would_refuse" {
		return observed
	}
	stopped := slices.Contains(event.StoppingOutcomes(), key["outcome"])
	return !f.blames || !observed || stopped || f.fields[0] == "code" && slices.Contains(event.FailureCodes(), key["code"])
}

// fill adds up groups, which may be divided by other fields too.
func (f *facet) fill(s search, counted *pb.CountEventsResponse) {
	sums := map[[2]string]uint64{}
	for _, g := range counted.GetGroups() {
		var key [2]string
		for i, field := range f.fields {
			key[i] = g.Key[field]
		}
		if f.counts(g.Key) {
			sums[key] += g.Count
		}
	}
	delete(sums, [2]string{})
	keys := slices.SortedFunc(maps.Keys(sums), func(a, b [2]string) int {
		return cmp.Or(cmp.Compare(sums[b], sums[a]), slices.Compare(a[:], b[:]))
	})
	listed := min(len(keys), facetValues)
	f.Omitted = counted.GetOmittedGroups() + uint64(len(keys)-listed)
	var values []facetValue
	for _, key := range keys[:listed] {
		var terms query.Query
		for i, field := range f.fields {
			terms = terms.With(query.Term{Name: field, Value: key[i]})
		}
		value := facetValue{link{f.label(key[0], key[1]), s.with(terms...), s.Query.Has(terms...)}, sums[key], 100 * sums[key] / sums[keys[0]]}
		if value.Current {
			undone := s
			undone.Query = s.Query.Without(terms...)
			value.URL = undone.URL()
		}
		values = append(values, value)
	}
	f.First, f.Rest = values[:min(listed, facetShown)], values[min(listed, facetShown):]
}
