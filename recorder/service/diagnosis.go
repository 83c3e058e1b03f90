package service

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/report/diagnosis"
	"github.com/flightrec/flightrec/recorder/report/health"
	"github.com/flightrec/flightrec/recorder/report/history"
)

const (
	day       = 24 * time.Hour
	maxCauses = 100
	briefWait = 2 * time.Second
)

// DiagnoseAgent says why an agent fails.
func (s *Service) DiagnoseAgent(ctx context.Context, in *pb.DiagnoseAgentRequest) (_ *pb.DiagnoseAgentResponse, err error) {
	request := diagnosis.Request{Agent: in.Agent, Limit: int(in.Limit), Patience: s.Config.Limits.UpstreamTimeout, AccessFile: filepath.Base(s.Config.AccessFile)}
	if request.Since, request.Until, err = parsePeriodOr(day, in.Since, in.Until); err != nil {
		return nil, err
	}
	if in.Agent == "" {
		return nil, invalid("name the agent to diagnose")
	}
	if err := s.checkOwn(ctx, in.Agent); err != nil {
		return nil, err
	}
	if in.Limit < 0 || in.Limit > maxCauses {
		return nil, invalid("limit is %d: give 1 to %d", in.Limit, maxCauses)
	}
	for _, server := range s.Config.Servers {
		request.Patience = max(request.Patience, server.Timeout)
	}
	v, h, warnings, err := s.historyAsItStands(ctx)
	if err != nil {
		return nil, err
	}
	out, err := diagnosis.Diagnose(ctx, v, h, request)
	if err == nil {
		out.Warnings = append(out.Warnings, warnings...)
	}
	return out, err
}

// ListAgents says how each agent in the policy is doing.
func (s *Service) ListAgents(ctx context.Context, in *pb.ListAgentsRequest) (*pb.ListAgentsResponse, error) {
	since, until, err := parsePeriodOr(day, in.Since, in.Until)
	if err != nil {
		return nil, err
	}
	v, h, warnings, err := s.historyAsItStands(ctx)
	if err != nil {
		return nil, err
	}
	survey, err := diagnosis.NewSurvey(ctx, v, h, diagnosis.Request{Since: since, Until: until, WorstOnly: true})
	if err != nil {
		return nil, err
	}
	out := survey.Response()
	out.Agents = slices.DeleteFunc(out.Agents, func(a *pb.AgentState) bool { return !auth.UserFrom(ctx).Sees(a.Owner) })
	out.Warnings = append(out.Warnings, warnings...)
	return out, nil
}

// historyAsItStands is history for the questions that are often asked because NATS is
// down or ingest has stalled. It warns where history would fail.
func (s *Service) historyAsItStands(ctx context.Context) (v *store.View, h *history.History, warnings []string, err error) {
	brief, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	if v, err = s.catchUp(brief); err != nil {
		warnings = []string{"the latest events may be missing: the recorder is behind, or NATS is down, which refuses every call; see flightrec status"}
		v, err = s.Store.View(ctx)
	}
	for _, p := range s.Health.Problems() {
		if p.Code == health.CodeNoGateway && time.Since(p.Since.AsTime()) > briefWait {
			warnings = append(warnings, p.Summary+", so no agent can make a call; see flightrec status")
		}
	}
	if err == nil {
		h, err = s.Policies.History(ctx, v)
	}
	return v, h, warnings, err
}

// history returns a view that has every event acknowledged so far, with its policies and tools.
func (s *Service) history(ctx context.Context) (*store.View, *history.History, error) {
	v, err := s.catchUp(ctx)
	if err != nil {
		return nil, nil, err
	}
	h, err := s.Policies.History(ctx, v)
	return v, h, err
}

// parsePeriodOr reads since and until. Unless since is given, the part of the period that
// has passed has some length.
func parsePeriodOr(length time.Duration, sinceText, untilText string) (since, until time.Time, err error) {
	now := time.Now()
	since, until, err = parsePeriod(sinceText, untilText, now)
	if sinceText == "" {
		since = slices.MinFunc([]time.Time{cmp.Or(until, now), now}, time.Time.Compare).Add(-length)
	}
	if err == nil && since.After(now) {
		err = invalid("since (%s) is in the future", since.UTC().Format(time.RFC3339))
	}
	return since, until, err
}
