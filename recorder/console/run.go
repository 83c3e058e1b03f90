package console

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
)

const runPageSize = 500

// runAddress puts an id that a path cannot safely carry, such as "..", in the query.
func runAddress(id string) string {
	if url.PathEscape(id) != id || strings.Trim(id, ".") == "" {
		return address("/run", "id", id)
	}
	return "/runs/" + id
}

type runsPage struct {
	Agent, Older string
	Picker       picker
	Runs         []*pb.Run
}

func (c *Console) runs(ctx context.Context, r *http.Request) (page, error) {
	during := periodOf(r.Form, "")
	p := &runsPage{Agent: event.Text(r.Form.Get("agent")), Picker: newPicker(during, "1h", "24h", "7d", "30d", "")}
	list, err := c.Client.ListRuns(ctx, &pb.ListRunsRequest{Agent: p.Agent, Since: during.Since, Until: during.Until, PageToken: r.Form.Get("page")})
	p.Runs = list.GetRuns()
	if list.GetNextPageToken() != "" {
		p.Older = address("/runs", "agent", p.Agent, "since", during.Since, "until", during.Until, "page", list.NextPageToken)
	}
	return page{template: "runs", Title: "Runs", Section: "runs", Data: p}, err
}

type runPage struct {
	ID      string
	Calls   []runCall
	Start   time.Time
	Length  time.Duration
	Earlier string
	Paged   bool
	// Proposals says that the page lists those, and not calls.
	Proposals bool
	// The counts are of the whole run. Others counts the proposals beside calls, or the reverse.
	Total, Refused, Failed, Others uint64
}

// runCall is a call on the timeline. X and Width are percentages.
type runCall struct {
	row
	Offset   time.Duration
	X, Width float64
}

func (c runCall) start() time.Time { return c.StartTime.AsTime() }

func (c *Console) run(ctx context.Context, r *http.Request) (page, error) {
	p := &runPage{ID: event.Text(cmp.Or(r.PathValue("id"), r.Form.Get("id"))), Paged: r.Form.Get("page") != ""}
	if p.ID == "" {
		return page{}, invalid(errors.New("the address names no run: open one from a call, or search for run_id:ID"))
	}
	p.Proposals = r.Form.Has("proposals")
	if err := c.countRun(ctx, p); err != nil {
		return page{}, err
	}
	found, err := c.Client.SearchCalls(ctx, &pb.SearchEventsRequest{
		Filter:   &pb.Filter{RunId: []string{p.ID}, Proposal: &p.Proposals},
		PageSize: runPageSize, PageToken: r.Form.Get("page"), OmitPayloads: true,
	})
	if err != nil {
		return page{}, err
	}
	if len(found.Calls) == 0 {
		return page{}, status.Errorf(codes.NotFound, "the log has no call of the run %.200q", p.ID)
	}
	if found.NextPageToken != "" {
		p.Earlier = address("/run", "id", p.ID, "proposals", on(p.Proposals), "page", found.NextPageToken)
	}
	for _, r := range slices.Backward(rowsOf(found.Calls)) {
		p.Calls = append(p.Calls, runCall{row: r})
	}
	p.layOut()
	return page{template: "run", Title: "Run " + terminal.Cut(p.ID, 60), Section: "runs", Data: p}, nil
}

// countRun fills in the counts. A run that has only proposals shows those.
func (c *Console) countRun(ctx context.Context, p *runPage) error {
	counted := map[bool]*pb.CountEventsResponse{}
	for _, proposals := range []bool{false, true} {
		counts, err := c.Client.CountCalls(ctx, &pb.CountEventsRequest{
			Filter: &pb.Filter{RunId: []string{p.ID}, Proposal: &proposals}, GroupBy: []string{"outcome"},
		})
		if err != nil {
			return err
		}
		counted[proposals] = counts
	}
	p.Proposals = p.Proposals || counted[false].Total == 0
	p.Total, p.Others = counted[p.Proposals].Total, counted[!p.Proposals].Total
	for _, g := range counted[p.Proposals].Groups {
		switch g.Key["outcome"] {
		case event.OutcomeRefused:
			p.Refused += g.Count
		case event.OutcomeFailed, event.OutcomeWithheld:
			p.Failed += g.Count
		}
	}
	return nil
}

func (p *runPage) layOut() {
	slices.SortStableFunc(p.Calls, func(a, b runCall) int { return a.start().Compare(b.start()) })
	p.Start = p.Calls[0].start()
	for _, call := range p.Calls {
		p.Length = max(p.Length, call.Time.AsTime().Sub(p.Start))
	}
	// The last percent is left so that the shortest call still has a width.
	percent := func(d time.Duration) float64 { return math.Round(9900*float64(d)/float64(max(p.Length, 1))) / 100 }
	for i := range p.Calls {
		call := &p.Calls[i]
		call.Offset = call.start().Sub(p.Start)
		call.X, call.Width = percent(call.Offset), max(percent(call.Duration.AsDuration()), 0.8)
	}
}

// Quarters are the times that label the timeline.
func (p *runPage) Quarters() []time.Duration {
	return []time.Duration{0, p.Length / 4, p.Length / 2, p.Length / 4 * 3}
}
