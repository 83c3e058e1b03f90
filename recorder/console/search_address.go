package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/typo"
	"github.com/flightrec/flightrec/recorder/console/query"
)

// search is all that the address of the search page says.
type search struct {
	Query query.Query
	period
	Live bool
	// AskedForEvents is the user's choice, which outlasts the query.
	AskedForEvents bool
	// AsOf is the position at which the log is read, or 0 for its newest.
	AsOf uint64

	alternatives []query.Alternative
}

// newSearch moves since and until out of a query.
func newSearch(q query.Query) search {
	s := search{Query: q.With(query.Term{Name: "since"}, query.Term{Name: "until"})}
	s.period = periodOf(url.Values{"since": {q.Get("since")}, "until": {q.Get("until")}}, "")
	return s
}

// Events reports whether it is a search of all events, and not of calls.
func (s search) Events() bool { return s.AskedForEvents || slices.ContainsFunc(s.Query, excludesCalls) }

// excludesCalls reports whether a term asks for events that are not a call's.
func excludesCalls(t query.Term) bool {
	return t.Name == "user" || t.Name == "kind" && !(event.Opening|event.Ending).Has(t.Value) ||
		t == query.Term{Name: "code", Value: event.CodeUnauthenticated}
}

// readSearch takes the box as q, and also the API's parameters. Like the API it
// refuses any other, since ignoring one would widen the answer.
func (c *Console) readSearch(ctx context.Context, form url.Values) (search, error) {
	q, alternatives, err := query.Resolve(strings.Join(form["q"], " "), func(q query.Query) (bool, error) { return c.recorded(ctx, q) })
	names := query.Names()
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if slices.Contains([]string{"q", "since", "until", "live", "show", "as_of", "page", "format", "payloads", "sample"}, name) {
			continue
		}
		if !slices.Contains(names, name) {
			err = typo.Unknown("parameter", event.Text(name), names)
			break
		}
		for _, value := range form[name] {
			q = append(q, query.Term{Name: name, Value: event.Text(value)})
		}
	}
	s, chosen := newSearch(q), periodOf(form, "")
	s.period = period{cmp.Or(s.Since, chosen.Since), cmp.Or(s.Until, chosen.Until)}
	s.Live = form.Has("live") && s.CanFollow()
	s.alternatives = alternatives
	s.AskedForEvents = form.Get("show") == "events"
	if err == nil {
		_, err = q.Filter()
	}
	if err == nil && form.Has("as_of") {
		if s.AsOf, err = strconv.ParseUint(form.Get("as_of"), 10, 64); err != nil {
			err = errors.New("as_of is not a position")
		}
	}
	if _, fromAPI := status.FromError(err); !fromAPI {
		err = invalid(err)
	}
	return s, err
}

// recorded reports whether any event matches. What the API cannot take matches nothing.
func (c *Console) recorded(ctx context.Context, q query.Query) (bool, error) {
	filter, err := q.Filter()
	if err != nil {
		return false, err
	}
	found, err := c.Client.SearchEvents(ctx, &pb.SearchEventsRequest{Filter: filter, PageSize: 1, OmitPayloads: true})
	if status.Code(err) == codes.InvalidArgument {
		return false, nil
	}
	return len(found.GetEvents()) > 0 || found.GetExpired() > 0, err
}

func (s search) filter() (*pb.Filter, error) {
	filter, err := s.Query.Filter()
	if err != nil {
		return nil, invalid(err)
	}
	filter.Since, filter.Until = s.Since, s.Until
	return filter, nil
}

// CanFollow is false for a search of payloads, since each refresh would be recorded.
func (s search) CanFollow() bool { return s.Query.Get("value") == "" }

// Noun is what the search finds.
func (s search) Noun() string {
	switch {
	case s.Events():
		return "event"
	case s.Query.Get("proposal") == "true":
		return "proposal"
	}
	return "call"
}

// Views link to the same search of the other things that can be found.
func (s search) Views() (views []link) {
	for _, noun := range []string{"call", "proposal", "event"} {
		other := s
		other.AskedForEvents = noun == "event"
		if !other.AskedForEvents {
			other.Query = slices.DeleteFunc(s.Query.With(query.Term{Name: "proposal"}), excludesCalls)
		}
		if noun == "proposal" {
			other.Query = append(other.Query, query.Term{Name: "proposal", Value: "true"})
		}
		if noun != s.Noun() {
			views = append(views, link{Label: noun + "s", URL: other.URL()})
		}
	}
	return views
}

// OtherMeanings link to the same search with a word read another way.
func (s search) OtherMeanings() (links []link) {
	for _, a := range s.alternatives {
		other := s
		other.Query = a.In(s.Query)
		links = append(links, link{Label: a.Other.String(), URL: other.URL()})
	}
	return links
}

// on is the value of a parameter that is either there or not.
func on(set bool) string {
	if set {
		return "1"
	}
	return ""
}

func (s search) at(path string, pairs ...string) string {
	if s.AskedForEvents {
		pairs = append(pairs, "show", "events")
	}
	return address(path, append(pairs, "q", s.Query.String(), "since", s.Since, "until", s.Until)...)
}

// URL is the address of the search's first page, as the log will then stand.
func (s search) URL() string { return s.at("/", "live", on(s.Live)) }

// pinned is an address that reads the log at the search's position.
func (s search) pinned(path string, pairs ...string) string {
	return s.at(path, append(pairs, "as_of", strconv.FormatUint(s.AsOf, 10))...)
}

// During is the same search over another period.
func (s search) During(p period) string {
	s.period, s.Live = p, s.Live && p.Until == ""
	return s.URL()
}

// AllTime is the same search over the whole log.
func (s search) AllTime() string { return s.During(period{}) }

// Without is the same search less one term.
func (s search) Without(term query.Term) string {
	s.Query = s.Query.Without(term)
	return s.URL()
}

func (s search) with(terms ...query.Term) string {
	s.Query = s.Query.With(terms...)
	return s.URL()
}

// packForm exports every event of a call or a run.
type packForm struct {
	URL string
	// Payloads says that the user may include them.
	Payloads bool
}

func packOf(user auth.User, filter, id string) packForm {
	return packForm{address("/export", "show", "events", filter, id), user.Has(auth.ScopePayloads)}
}
