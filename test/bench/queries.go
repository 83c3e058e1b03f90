package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/flightrec/flightrec/api/client"
	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/test/workload"
)

// querier times a recorder's answers.
type querier struct {
	settings
	url, token string
	client     *client.Client
	random     *rand.Rand
	// gateway publishes to the recorder's stream. It is nil if that is out of reach.
	gateway *stream.Publisher

	first, last time.Time // of the calls in the log
	sample      *pb.Event // a refusal from the middle of the log
	filters     []namedFilter
}

type namedFilter struct {
	*pb.Filter
	name string
}

func newQuerier(ctx context.Context, s settings, url, token string) (*querier, error) {
	c, err := client.New(client.Options{URL: url, Token: token})
	if err != nil {
		return nil, err
	}
	q := &querier{settings: s, url: url, token: token, client: c, random: rand.New(rand.NewPCG(s.shape.Seed, 4))}
	find := func(f *pb.Filter) (*pb.Event, error) {
		page, err := c.SearchEvents(ctx, &pb.SearchEventsRequest{Filter: f, PageSize: 1, OmitPayloads: true})
		if err == nil && len(page.Events) == 0 {
			err = errors.New("the log does not hold the workload")
		}
		if err != nil {
			return nil, err
		}
		return page.Events[0], nil
	}
	newest, err := find(&pb.Filter{Kind: []string{"tool_call"}, Replica: []string{"gateway-1"}})
	if err != nil {
		return nil, err
	}
	q.last = newest.Time.AsTime()
	q.first = q.last.Add(-time.Duration(s.events/2) * time.Second)
	if q.sample, err = find(&pb.Filter{Link: []uint32{2}, Until: q.at(0.5)}); err != nil {
		// Where every name is invented, the first link refuses them all.
		q.sample, err = find(&pb.Filter{Link: []uint32{1}, Until: q.at(0.5)})
	}
	if err != nil {
		return nil, err
	}
	q.filters = q.singlesAndPairs()
	return q, nil
}

// at is the time a share of the way through the log.
func (q *querier) at(share float64) string {
	return q.first.Add(time.Duration(share * float64(q.last.Sub(q.first)))).Format(time.RFC3339)
}

// singlesAndPairs has common, rare and absent values of every filter, alone and
// with each value of every other, in a random order.
func (q *querier) singlesAndPairs() (all []namedFilter) {
	fields := q.values()
	for i, field := range fields {
		for _, a := range field {
			all = append(all, namedFilter{a, fmt.Sprint(a)})
			for _, other := range fields[i+1:] {
				for _, b := range other {
					pair := proto.CloneOf(a)
					proto.Merge(pair, b)
					all = append(all, namedFilter{pair, fmt.Sprint(pair)})
				}
			}
		}
	}
	q.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func (q *querier) values() [][]*pb.Filter {
	each := func(set func(*pb.Filter, []string), values ...string) (filters []*pb.Filter) {
		for _, value := range values {
			f := &pb.Filter{}
			set(f, []string{value})
			filters = append(filters, f)
		}
		return filters
	}
	agents := []string{workload.Agent(0), workload.Agent(q.shape.Agents - 1), "nobody"}
	commonServer, commonTool := workload.Tool(0)
	rareServer, rareTool := workload.Tool(470)
	return [][]*pb.Filter{
		each(func(f *pb.Filter, v []string) { f.Kind = v }, "tool_call", "tool_denied", "policy_loaded", "auth_failed"),
		each(func(f *pb.Filter, v []string) { f.Outcome = v }, "ok", "failed", "withheld"),
		each(func(f *pb.Filter, v []string) { f.Code = v }, "not_granted", "explicit_deny", "upstream_timeout"),
		each(func(f *pb.Filter, v []string) { f.Agent = v }, agents...),
		each(func(f *pb.Filter, v []string) { f.ChainAgent = v }, agents...),
		each(func(f *pb.Filter, v []string) { f.LinkAgent = v }, agents...),
		each(func(f *pb.Filter, v []string) { f.Server = v }, commonServer, rareServer, "nowhere"),
		each(func(f *pb.Filter, v []string) { f.Tool = v }, commonTool, rareTool, "nothing"),
		each(func(f *pb.Filter, v []string) { f.Reason = v }, "deny by default", q.sample.Reason, "never said"),
		each(func(f *pb.Filter, v []string) { f.GrantedBy = v }, agents[0]+":tool:"+commonServer+"/"+commonTool, "none"),
		each(func(f *pb.Filter, v []string) { f.RunId = v }, q.sample.RunId, "no run"),
		each(func(f *pb.Filter, v []string) { f.CallId = v }, q.sample.CallId),
		each(func(f *pb.Filter, v []string) { f.ApprovalId = v }, "none"),
		each(func(f *pb.Filter, v []string) { f.User = v }, "nobody"),
		{{Link: []uint32{1}}, {Link: []uint32{2}}, {Link: []uint32{9}}},
		{{RuleIndex: []uint32{3}}, {RuleIndex: []uint32{99}}},
		{{Since: q.at(0.9)}, {Since: q.at(0.3), Until: q.at(0.301)}, {Until: q.at(-0.1)}},
	}
}

func (q *querier) page(ctx context.Context, f *pb.Filter) error {
	_, err := q.client.SearchEvents(ctx, &pb.SearchEventsRequest{Filter: f, OmitPayloads: true})
	return err
}

// measure times searches and counts, against the baseline if there is one.
func (q *querier) measure(ctx context.Context, baseline *tuned, r *report) error {
	r.ratios("Queries over gRPC, against *Tuned*")
	for _, step := range []func(context.Context, *tuned, *report) error{q.pages, q.counts, q.ranges, q.rareValue} {
		if err := step(ctx, baseline, r); err != nil {
			return err
		}
	}
	return nil
}

// pages asks each filter once, so that no answer is warm from its own repetition.
func (q *querier) pages(ctx context.Context, _ *tuned, r *report) error {
	var first, deep samples
	var slowest string
	for _, f := range q.filters {
		if err := first.time(func() error { return q.page(ctx, f.Filter) }); err != nil {
			return err
		}
		if first[len(first)-1] == slices.Max(first) {
			slowest = f.name
		}
	}
	for _, f := range q.filters[:len(q.filters)/4] {
		// Pages of 1,000 lead to the thousandth of 50, or to the last if there are fewer.
		request := &pb.SearchEventsRequest{Filter: f.Filter, OmitPayloads: true, PageSize: 999}
		for range 50 {
			page, err := q.client.SearchEvents(ctx, request)
			if err != nil {
				return err
			} else if page.NextPageToken == "" {
				break
			}
			request.PageToken = page.NextPageToken
		}
		request.PageSize = 0
		if request.PageToken == "" {
			continue
		}
		if err := deep.time(func() error { _, err := q.client.SearchEvents(ctx, request); return err }); err != nil {
			return err
		}
	}
	r.within(fmt.Sprintf("First page of %d filters and pairs, p95", len(first)), first.at(0.95), 25*time.Millisecond)
	r.row("The slowest of them: `"+slowest+"`", millis(first.at(1)), "", "", "")
	if len(deep) > 0 {
		r.within(fmt.Sprintf("Thousandth or last page of %d, p95", len(deep)), deep.at(0.95), 25*time.Millisecond)
	}
	return nil
}

func (q *querier) count(ctx context.Context, f *pb.Filter, by ...string) func() error {
	return func() error {
		_, err := q.client.CountEvents(ctx, &pb.CountEventsRequest{Filter: f, GroupBy: by})
		return err
	}
}

func (q *querier) counts(ctx context.Context, baseline *tuned, r *report) error {
	refused := &pb.Filter{Kind: []string{"tool_denied"}}
	for _, c := range []struct {
		measure, by, where string
		filter             *pb.Filter
	}{
		{"Events by agent", "agent", "true", nil}, {"Events by tool", "tool", "true", nil},
		{"Refusals by agent", "agent", "kind = 'tool_denied'", refused},
		{"Refusals by code", "code", "kind = 'tool_denied'", refused},
		{"Refusals by link", "link", "kind = 'tool_denied'", refused},
		{"Use by agent and tool", "agent, tool", "kind = 'tool_call'", &pb.Filter{Kind: []string{"tool_call"}}},
	} {
		took, err := median(3, q.count(ctx, c.filter, strings.Split(c.by, ", ")...))
		if err == nil {
			err = versus(ctx, r, baseline, c.measure, took, fmt.Sprintf("SELECT %s, count(*) FROM events WHERE %s GROUP BY %[1]s", c.by, c.where), 10)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func versus(ctx context.Context, r *report, baseline *tuned, measure string, took time.Duration, sql string, atLeast float64) error {
	if baseline == nil {
		r.row(measure, millis(took), "", "", "")
		return nil
	}
	theirs, err := baseline.time(ctx, sql)
	if err == nil {
		r.ratio(measure, millis(took), millis(theirs), theirs.Seconds()/took.Seconds(), atLeast)
	}
	return err
}

func (q *querier) ranges(ctx context.Context, _ *tuned, r *report) error {
	var s samples
	for i := range 100 {
		a, b := q.random.Float64(), q.random.Float64()
		f := &pb.Filter{Since: q.at(min(a, b)), Until: q.at(max(a, b) + 0.001)}
		if err := s.time(q.count(ctx, f, []string{"agent", "tool", "code", "link"}[i%4])); err != nil {
			return err
		}
	}
	r.within("Counts over 100 random ranges, the slowest", s.at(1), 100*time.Millisecond)
	return nil
}

func (q *querier) rareValue(ctx context.Context, baseline *tuned, r *report) error {
	var value string
	took, err := median(15, func() error {
		value = q.shape.OrderID(q.random.IntN(q.events * 2 / 5))
		page, err := q.client.SearchEvents(ctx, &pb.SearchEventsRequest{Filter: &pb.Filter{Value: []string{value}}})
		if err == nil && !slices.ContainsFunc(page.Events, func(e *pb.Event) bool { return e.Kind == "tool_call" }) {
			err = fmt.Errorf("no call with %s was found: give the --seed and --events that filled the log", value)
		}
		return err
	})
	if err != nil {
		return err
	}
	return versus(ctx, r, baseline, "One rare value in any payload", took, "SELECT * FROM events WHERE payload::text LIKE '%"+value+"%'", 200)
}
