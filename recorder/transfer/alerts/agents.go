package alerts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/ingest"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/diagnosis"
	"github.com/flightrec/flightrec/recorder/report/history"
	"github.com/flightrec/flightrec/recorder/transfer/follow"
)

const (
	// After a survey comes a rest of restFactor times its length, within these bounds.
	restFactor       = 20
	minRest, maxRest = 2 * time.Second, 8 * time.Second
	// staleAfter renews a survey of a log that stands still, since failures also age.
	staleAfter = time.Minute

	maxAlso      = 10
	maxTextChars = 2000
)

// surveyor shares one survey among the receivers.
type surveyor struct {
	policies   *history.Policies
	accessFile string

	mu       sync.Mutex
	survey   *diagnosis.Survey
	position uint64
	made     time.Time
	rest     time.Duration
}

// latest returns a survey of the last day, as the Agents page shows it.
func (s *surveyor) latest(ctx context.Context, v *store.View) (*diagnosis.Survey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := time.Since(s.made); age < s.rest || age < staleAfter && v.Position == s.position {
		return s.survey, nil
	}
	began := time.Now()
	h, err := s.policies.History(ctx, v)
	if err != nil {
		return nil, err
	}
	survey, err := diagnosis.NewSurvey(ctx, v, h, diagnosis.Request{Since: began.Add(-clock.Day), AccessFile: s.accessFile})
	if err != nil {
		return nil, err
	}
	s.survey, s.position, s.made, s.rest = survey, v.Position, time.Now(), min(max(restFactor*time.Since(began), minRest), maxRest)
	return survey, nil
}

// told holds, for each failing agent, the causes that a receiver has been told of.
type told map[string]*episode

// episode is one agent's time of failing.
type episode struct {
	Since  time.Time `json:"since"`
	Causes []string  `json:"causes"`
}

// agentWatch tells one receiver of the agents that fail and recover.
type agentWatch struct {
	*receiver
	surveyor *surveyor
	// owners is matched against the policy, and wanted against the failures.
	owners     []string
	wanted     filter.Filter
	allowances allowances
}

func (a *Alerts) agentsJob(r *receiver) (ingest.Job, error) {
	w := &agentWatch{receiver: r, surveyor: a.surveyor, owners: r.Filter["owner"], allowances: allowances{}}
	rest := maps.Clone(r.Filter)
	delete(rest, "owner")
	terms, err := rest.Proto()
	if err == nil {
		w.wanted, err = filter.Parse(terms, time.Now())
	}
	return follow.Follower[told]{Stores: a.options.Stores, Name: "alert " + r.name, Key: r.key("agents"), Every: lookEvery, Step: w.step}.Job(), err
}

func (w *agentWatch) step(ctx context.Context, v *store.View, cursor *follow.Cursor[told]) (bool, error) {
	survey, err := w.surveyor.latest(ctx, v)
	if errors.Is(err, history.ErrNoPolicy) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if cursor.State == nil {
		cursor.State = told{}
	}
	present := map[string]bool{}
	for _, agent := range survey.Agents {
		present[agent.Agent] = true
		changed, err := w.update(ctx, agent, cursor.State)
		if err == nil && changed {
			err = cursor.Save(ctx)
		}
		if err != nil {
			return false, err
		}
	}
	maps.DeleteFunc(cursor.State, func(agent string, _ *episode) bool { return !present[agent] })
	return false, nil
}

// causeOf names a finding, so that it is told once. A server that is down is one cause,
// whichever of its tools are called.
func causeOf(f *diagnosis.Finding) string {
	if f.Code == event.CodeUpstreamUnavailable {
		return f.Code + " " + f.Tool.Server
	}
	return strings.TrimSpace(f.Code + " " + f.Tool.String() + " " + f.Link)
}

func (w *agentWatch) concerns(agent *diagnosis.Agent, f *diagnosis.Finding) bool {
	return !f.Routine() && (len(w.owners) == 0 || slices.Contains(w.owners, agent.Owner)) && w.wanted.Matches(f.Likeness())
}

// update sends what is new of one agent, and reports whether what was told has changed.
func (w *agentWatch) update(ctx context.Context, agent *diagnosis.Agent, state told) (changed bool, err error) {
	open := state[agent.Agent]
	var causes []string
	var fresh []*diagnosis.Finding
	for _, f := range agent.Findings {
		if cause := causeOf(f); w.concerns(agent, f) && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
			if open == nil || !slices.Contains(open.Causes, cause) {
				fresh = append(fresh, f)
			}
		}
	}
	// Another call's success does not end a cause that was told, and would fail again.
	for _, f := range agent.Strays {
		if cause := causeOf(f); open != nil && slices.Contains(open.Causes, cause) && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	switch {
	case len(fresh) > 0:
		if !w.allowances.take(agent.Agent) {
			return false, nil
		}
		since, err := w.sendFailing(ctx, agent, fresh)
		if err != nil {
			return false, err
		}
		if open != nil {
			since = open.Since
		}
		state[agent.Agent] = &episode{since, causes}
		return true, nil
	case open == nil || len(causes) == len(open.Causes) || agent.State == diagnosis.AgentSuspended:
		return false, nil
	case len(causes) > 0:
		open.Causes = causes
		return true, nil
	case agent.State != diagnosis.AgentIdle: // An agent that has only fallen silent has not recovered.
		summary := agent.Agent + " is no longer failing"
		if agent.State == diagnosis.AgentFailing {
			summary += " as reported, but still fails in a way that this alert leaves out"
		}
		err = w.send(ctx, typeRecovered, agent.Agent+" "+open.Since.String(), data{
			Summary: summary, Agent: agent.Agent, Owner: agent.Owner, Since: open.Since, Link: pageOf(agent),
		})
	}
	if err == nil {
		delete(state, agent.Agent)
	}
	return true, err
}

func pageOf(agent *diagnosis.Agent) string { return "/agents/" + url.PathEscape(agent.Agent) }

// sendFailing tells the story of the worst finding, and returns when that began.
func (w *agentWatch) sendFailing(ctx context.Context, agent *diagnosis.Agent, findings []*diagnosis.Finding) (time.Time, error) {
	worst := findings[0]
	since, err := worst.Began(ctx)
	if err != nil {
		return since, err
	}
	story, err := worst.Story(ctx)
	if err != nil {
		return since, err
	}
	d := data{
		Summary: agent.Agent + " is failing: " + worst.Summary, Link: pageOf(agent), Since: since,
		Agent: agent.Agent, Owner: agent.Owner, Cause: worst.Code, Server: worst.Tool.Server, Tool: worst.Tool.Name, ByDesign: worst.ByDesign,
		Reason: terminal.Cut(story.Reason, maxTextChars), NextStep: terminal.Cut(story.Remedy.GetAdvice(), maxTextChars),
	}
	if worst.ByDesign {
		d.Summary += " (by design)"
	}
	for _, c := range story.Changes {
		edit := change{Time: c.Time.AsTime(), Summary: c.Summary}
		if c.Type != history.ChangeDescriptor {
			edit.Diff = terminal.Cut(c.Diff, maxTextChars)
		}
		d.Changes = append(d.Changes, edit)
	}
	for _, other := range findings[1:min(len(findings), 1+maxAlso)] {
		d.Also = append(d.Also, other.Summary)
	}
	return since, w.send(ctx, typeFailing, fmt.Sprint(agent.Agent, " ", causeOf(worst), " ", since), d)
}
