package diagnosis

import (
	"context"
	"strconv"
	"strings"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/history"
)

// The types of cause.
const (
	typeRefused     = "refused"
	typeToolError   = "tool_error"
	typeTimeout     = "timeout"
	typeFailed      = "failed"
	typeWithheld    = "withheld"
	typeUndelivered = "undelivered"
	typeUnknown     = "outcome_unknown"
	typeWouldRefuse = "would_refuse"
)

// key is what the failures of one cause share. Numbers are spelled as in a tally.
type key struct {
	kind, code            string
	tool                  history.Tool
	agent                 string
	link, linkAgent, rule string
	proposal              bool
	// strangers marks the failures whose names are too many to tell apart.
	strangers bool
}

// failures counts those of one cause in the period.
type failures struct {
	key
	count, first, last uint64
	rank               int
	// invented is set if some of them named a tool that did not exist.
	invented bool
}

// blamesAnother reports whether the refusing link is not the calling agent.
func (k key) blamesAnother() bool { return k.linkAgent != "" && k.linkAgent != k.agent }

// calls narrows a filter to the cause's agent and tool.
func (k key) calls(f filter.Filter) filter.Filter {
	f = f.And(filter.Is(event.FieldAgent, k.agent))
	if k.tool.Name != "" {
		f = k.tool.Calls(f)
	}
	return f
}

// failed narrows a filter to the cause's own events. No filter selects calls that have no ending.
func (k key) failed(f filter.Filter) filter.Filter {
	f = k.calls(f).And(filter.Is(event.FieldProposal, strconv.FormatBool(k.proposal)))
	if k.link != "" {
		f = f.And(filter.Is(event.FieldLink, k.link))
	}
	if k.linkAgent != "" {
		f = f.And(filter.Is(event.FieldLinkAgent, k.linkAgent))
	}
	switch k.kind {
	case typeWouldRefuse:
		return f.And(opening(), filter.Is(event.FieldWouldRefuse, "true"))
	case typeRefused:
		f = f.And(filter.Is(event.FieldKind, event.KindToolDenied), filter.Is(event.FieldRuleIndex, k.rule))
	case typeUndelivered:
		f = f.And(filter.Is(event.FieldKind, event.KindResultUndelivered))
	default:
		f = f.And(filter.Is(event.FieldKind, event.KindToolResult), filter.Is(event.FieldOutcome, event.OutcomeFailed, event.OutcomeWithheld))
	}
	return f.And(filter.Is(event.FieldCode, k.code))
}

func opening() filter.Condition {
	return filter.Is(event.FieldKind, event.KindToolCall, event.KindToolProposed)
}

// typeOf classes an event that is a failure, and returns "" for any other.
func typeOf(kind, outcome, code string, wouldRefuse bool) string {
	switch {
	case kind == event.KindToolDenied:
		return typeRefused
	case kind == event.KindResultUndelivered:
		return typeUndelivered
	case wouldRefuse && (kind == event.KindToolCall || kind == event.KindToolProposed):
		return typeWouldRefuse
	case kind != event.KindToolResult || outcome == event.OutcomeOK:
		return ""
	case outcome == event.OutcomeWithheld:
		return typeWithheld
	case code == event.CodeUpstreamTimeout:
		return typeTimeout
	case code == "" || code == event.CodeUpstreamError:
		return typeToolError
	}
	return typeFailed
}

// tally gathers failures by cause.
type tally map[key]*failures

func (t tally) add(k key, count, first, last uint64) *failures {
	if k.kind != typeRefused {
		k.rule = ""
	}
	if k.kind != typeRefused && k.kind != typeWouldRefuse {
		k.link, k.linkAgent = "", ""
	}
	if k.code == event.CodeRateLimited || k.code == event.CodeInvalidRequest {
		k.tool = history.Tool{}
	}
	if k.tool.Server == otherNames || strings.HasSuffix(k.tool.Name, otherNames) || k.linkAgent == otherNames {
		k.tool, k.link, k.linkAgent, k.strangers = history.Tool{}, "", "", true
	}
	f := t[k]
	if f == nil {
		f = &failures{key: k, first: first}
		t[k] = f
	}
	f.count, f.first, f.last = f.count+count, min(f.first, first), max(f.last, last)
	return f
}

// countFailures tallies the agent's own failures, and those of other agents for
// which it was the refusing link. It also fills in the totals.
func (q *inquiry) countFailures(ctx context.Context) (tally, error) {
	counted, err := q.countByCause(ctx, q.period.And(filter.Is(event.FieldAgent, q.Agent)))
	if err != nil {
		return nil, err
	}
	blamed := q.period.And(filter.Is(event.FieldLinkAgent, q.Agent), filter.Passes(event.FieldAgent, func(a string) bool { return a != q.Agent }))
	forOthers, err := q.countByCause(ctx, blamed)
	if err != nil {
		return nil, err
	}
	t := tally{}
	for g := range counted.Groups() {
		k := keyOf(g.Values)
		if k.code == event.CodeRateLimited {
			if g.Count, err = q.floodSize(ctx, k, g.Count); err != nil {
				return nil, err
			}
		}
		q.total(g.Values[0], k, g.Count)
		if k.kind != "" {
			t.add(k, g.Count, g.First, g.Last)
		}
	}
	for g := range forOthers.Groups() {
		if k := keyOf(g.Values); k.kind == typeRefused || k.kind == typeWouldRefuse {
			t.add(k, g.Count, g.First, g.Last)
		}
	}
	return t, q.countUnended(ctx, t)
}

func failureFields() []event.Field {
	return []event.Field{
		event.FieldKind, event.FieldOutcome, event.FieldCode, event.FieldWouldRefuse, event.FieldServer, event.FieldTool,
		event.FieldAgent, event.FieldLink, event.FieldLinkAgent, event.FieldRuleIndex, event.FieldProposal, event.FieldMethod, event.FieldToolExists,
	}
}

func keyOf(v []string) key {
	return key{
		kind: typeOf(v[0], v[1], v[2], v[3] == "true"), code: v[2], tool: history.Called(v[4], v[11], v[5]),
		agent: v[6], link: v[7], linkAgent: v[8], rule: v[9], proposal: v[10] == "true",
	}
}

func (q *inquiry) total(kind string, k key, count uint64) {
	switch {
	case kind == event.KindToolProposed:
		q.out.Proposals += count
	case kind == event.KindToolDenied && k.proposal:
		q.out.RefusedProposals += count
	case kind == event.KindToolDenied || kind == event.KindToolResult:
		q.out.Calls += count
		if k.kind != "" {
			q.out.FailedCalls += count
		}
	}
}

// floodSize adds to a count of events the requests that some of them stand for.
func (q *inquiry) floodSize(ctx context.Context, k key, count uint64) (uint64, error) {
	if count > maxScanned {
		q.warn("of the rate_limited requests, only the floods in the newest %d events are counted in full", maxScanned)
	}
	for entry, err := range q.view.Entries(ctx, k.failed(q.period), filter.NewestFirst, maxScanned, store.WithoutPayloads) {
		if err != nil {
			return 0, err
		}
		count += max(entry.Event().Occurrences, 1) - 1
	}
	return count, nil
}

func (q *inquiry) countUnended(ctx context.Context, t tally) error {
	unended, err := q.view.Unended(ctx, q.period.And(filter.Is(event.FieldAgent, q.Agent)))
	for _, e := range unended {
		if q.history.Running(e.Source) && q.history.Now().Sub(e.Time.AsTime()) < q.Patience {
			q.out.RunningCalls++
			continue
		}
		q.out.Calls, q.out.FailedCalls = q.out.Calls+1, q.out.FailedCalls+1
		t.add(key{kind: typeUnknown, tool: history.Called(e.Server, e.Method, e.Tool), agent: e.Agent}, 1, e.Position, e.Position)
	}
	return err
}
