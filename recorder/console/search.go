package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightrec/flightrec/api/client"
	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/terminal"
	"github.com/flightrec/flightrec/recorder/console/chart"
	"github.com/flightrec/flightrec/recorder/console/query"
)

const (
	searchPageSize = 50
	// valuePatience bounds the count of a value, which reads every payload that has it.
	valuePatience = 5 * time.Second
)

type searchPage struct {
	search
	// Text is what the box shows.
	Text    string
	Picker  picker
	Problem *problem

	Total uint64
	// Activity is nil if the matches were too many to count.
	Activity *activity
	Facets   []facet
	Rows     []row
	// Expired counts the matches that retention has removed, on the last page.
	Expired uint64
	// Unsearched counts the payloads that a value could not be looked for in.
	Unsearched uint64
	// Older is the next page, and Permalink this one with its period fixed in time.
	Older, Permalink, ExportURL string
	Paged                       bool
}

// Filters lists the names that the box takes.
func (*searchPage) Filters() []string { return query.Names() }

// search shows its errors under the box, where they can be mended.
func (c *Console) search(ctx context.Context, r *http.Request) (page, error) {
	s, err := c.readSearch(ctx, r.Form)
	p := &searchPage{search: s, Text: r.Form.Get("q"), Paged: r.Form.Get("page") != ""}
	p.Picker = newPicker(s.period, "15m", "1h", "6h", "24h", "7d", "30d", "90d", "")
	if err == nil && !saysAll(p.Text, s.Query) {
		p.Text = s.Query.String()
	}
	if err == nil && p.Picker.Wrong() {
		err = invalid(errors.New("the time range is wrong"))
	}
	if err == nil {
		err = c.find(ctx, p, r.Form.Get("page"))
	}
	shown := page{template: "search", Title: cmp.Or(terminal.Cut(p.Text, 60), "Search"), Section: "search", Data: p}
	p.Problem = explain(err)
	if err != nil {
		shown.status = p.Problem.status
	}
	return shown, nil
}

// saysAll reports whether the typed text can stay in the box: it shows the whole search, and no more.
func saysAll(text string, q query.Query) bool {
	typed, _ := query.Parse(text)
	same := func(a, b query.Term) bool { return a == b || a.Name == "" && a.Value == b.Value }
	return slices.EqualFunc(typed, q, same) && terminal.Line(text) == text
}

// find fills the page in. Its list, counts, next page and export all read the log at one
// position, and count ages from one moment, so they agree while calls go on.
func (c *Console) find(ctx context.Context, p *searchPage, pageToken string) error {
	fixed := p.search
	fixed.period = p.fixedAt(time.Now())
	filter, err := fixed.filter()
	if err != nil {
		return err
	}
	if fixed.AsOf == 0 {
		head, err := c.Client.CountEvents(ctx, &pb.CountEventsRequest{})
		if err != nil {
			return err
		}
		fixed.AsOf = head.AsOf
	}
	p.ExportURL = fixed.pinned("/export")
	if p.Paged {
		p.Permalink = fixed.pinned("/", "page", pageToken)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		found, err := c.list(ctx, p.Events(), &pb.SearchEventsRequest{
			Filter: filter, PageSize: searchPageSize, PageToken: pageToken, OmitPayloads: true, AsOf: fixed.AsOf,
		})
		p.Rows, p.Expired, p.Unsearched = rowsOf(found.GetEvents()), found.GetExpired(), found.GetUnsearched()
		if found.GetNextPageToken() != "" {
			p.Older = fixed.pinned("/", "page", found.NextPageToken)
		}
		return err
	})
	group.Go(func() error {
		if len(filter.Value) == 0 {
			return c.summarise(ctx, p, fixed, filter)
		}
		ctx, cancel := context.WithTimeout(ctx, valuePatience)
		defer cancel()
		if err := c.summarise(ctx, p, fixed, filter); status.Code(err) != codes.DeadlineExceeded {
			return err
		}
		return nil // The matches are worth listing without their counts.
	})
	return group.Wait()
}

// list returns a page of events, or of calls in their place.
func (c *Console) list(ctx context.Context, events bool, request *pb.SearchEventsRequest) (*pb.SearchEventsResponse, error) {
	if events {
		return c.Client.SearchEvents(ctx, request)
	}
	found, err := c.Client.SearchCalls(ctx, request)
	return client.AsEvents(found), err
}

// counterOf counts what a search finds, at the search's position.
func (c *Console) counterOf(s search) counter {
	return func(ctx context.Context, request *pb.CountEventsRequest) (*pb.CountEventsResponse, error) {
		request.AsOf = s.AsOf
		if s.Events() {
			return c.Client.CountEvents(ctx, request)
		}
		return c.Client.CountCalls(ctx, request)
	}
}

// summarise fills in the chart and the counts.
func (c *Console) summarise(ctx context.Context, p *searchPage, fixed search, filter *pb.Filter) error {
	axis, err := c.axis(ctx, fixed.period)
	if err != nil {
		return err
	}
	p.Facets = newFacets(p.search)
	counted, err := p.countAll(ctx, c.counterOf(fixed), filter, axis)
	if err != nil {
		return err
	}
	p.Total = counted.Total
	p.Activity = newActivity(axis, counted.Groups, p.During, func(outcome string) string {
		return p.with(query.Term{Name: "outcome", Value: outcome})
	})
	if p.Since != "" {
		p.Activity.offerWider()
	}
	if !p.Paged {
		p.Permalink = p.During(period{fixed.Since, cmp.Or(fixed.Until, between(axis.Since, axis.Until).Until)})
	}
	return nil
}

// countAll fills in the facets, and returns the counts over time.
func (p *searchPage) countAll(ctx context.Context, count counter, filter *pb.Filter, axis chart.Axis) (counted *pb.CountEventsResponse, err error) {
	// These filters are counted by reading each match, so one count serves all if it can.
	if len(filter.Value)+len(filter.RunId)+len(filter.CallId)+len(filter.ApprovalId) > 0 || p.Noun() == "proposal" {
		request := overTime(filter, axis)
		for _, f := range p.Facets {
			request.GroupBy = append(request.GroupBy, f.fields...)
		}
		if counted, err = count(ctx, request); err != nil || counted.OmittedGroups == 0 {
			for i := range p.Facets {
				p.Facets[i].fill(p.search, counted)
			}
			return counted, err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		counted, err = count(ctx, overTime(filter, axis))
		return err
	})
	for i := range p.Facets {
		group.Go(func() error {
			f := &p.Facets[i]
			counted, err := count(ctx, f.request(filter))
			f.TooMany = status.Code(err) == codes.InvalidArgument
			if f.TooMany {
				return nil // Invented names must not take the whole page with them.
			}
			f.fill(p.search, counted)
			return err
		})
	}
	err = group.Wait()
	return counted, err
}
