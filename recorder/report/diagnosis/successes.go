package diagnosis

import (
	"context"
	"maps"
	"slices"
	"strings"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/report/verdicts"
)

// success sums up one chain's successes with one tool, over the whole log.
type success struct {
	chain              []string
	proposal, observed bool
	// last is the newest one's position, or 0 if only a search can tell.
	last uint64
}

func (s success) agent() string { return s.chain[len(s.chain)-1] }

func succeeded(f filter.Filter) filter.Filter {
	return f.And(filter.Is(event.FieldKind, event.KindToolResult), filter.Is(event.FieldOutcome, event.OutcomeOK))
}

// findSuccesses counts, once, all that ever went well with the agent in the chain.
// Most causes then need no search of their own.
func (q *inquiry) findSuccesses(ctx context.Context) error {
	linked := q.past.And(filter.HasLink(q.Agent))
	calls, err := q.view.Count(ctx, succeeded(linked), 0, event.FieldServer, event.FieldTool, event.FieldChain, event.FieldWouldRefuse, event.FieldMethod)
	if err != nil {
		return err
	}
	q.successes = map[history.Tool][]success{}
	for g := range calls.Groups() {
		tool := history.Called(g.Values[0], g.Values[4], g.Values[1])
		q.successes[tool] = append(q.successes[tool], success{
			chain: strings.Split(g.Values[2], event.ChainSeparator), observed: g.Values[3] == "true", last: g.Last,
		})
	}
	proposals, err := verdicts.Released(ctx, q.view, linked)
	for _, g := range proposals {
		q.successes[g.Tool] = append(q.successes[g.Tool], success{chain: g.Links(), proposal: true, last: g.Last})
	}
	return err
}

// likeSuccesses says whether a call like a cause's ever succeeded and, unless it
// takes a search, where the newest is. A like call has the same agent and tool,
// and the refusing link in its chain.
func (q *inquiry) likeSuccesses(k key) (found bool, last uint64) {
	candidates := q.successes[k.tool]
	if k.tool.Name == "" {
		candidates = slices.Concat(slices.Collect(maps.Values(q.successes))...)
	}
	exact := true
	for _, s := range candidates {
		if s.agent() == k.agent && s.proposal == k.proposal && (k.linkAgent == "" || slices.Contains(s.chain, k.linkAgent)) &&
			(!s.observed || k.kind != typeWouldRefuse) {
			found, exact, last = true, exact && s.last != 0, max(last, s.last)
		}
	}
	if !exact {
		last = 0
	}
	return found, last
}

// lastUse returns the position of the agent's own last successful call of a tool, or 0.
func (q *inquiry) lastUse(tool history.Tool) (last uint64) {
	for _, s := range q.successes[tool] {
		if s.agent() == q.Agent && !s.proposal {
			last = max(last, s.last)
		}
	}
	return last
}

// successBefore returns the last like success before a position, or before the end
// of the period if that is 0. It is nil if there is none.
func (q *inquiry) successBefore(ctx context.Context, k key, position uint64) (*pb.Event, error) {
	switch found, last := q.likeSuccesses(k); {
	case !found:
		return nil, nil
	case last != 0 && (position == 0 || last < position):
		return q.at(ctx, last)
	}
	f := k.calls(q.past)
	f.Before = position
	if k.blamesAnother() {
		f = f.And(filter.HasLink(k.linkAgent))
	}
	if k.kind == typeWouldRefuse {
		f = f.And(filter.Is(event.FieldWouldRefuse, "false"))
	}
	if k.proposal {
		if position != 0 {
			f.Before++ // Without the refusal at that position, its proposal would look released.
		}
		return verdicts.LastReleased(ctx, q.view, f)
	}
	return q.one(ctx, succeeded(f), filter.NewestFirst)
}
