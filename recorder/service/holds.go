package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/recorder/control/holds"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// ListHolds returns the legal holds in force.
func (s *Service) ListHolds(ctx context.Context, in *pb.ListHoldsRequest) (*pb.ListHoldsResponse, error) {
	_, inForce, err := s.holds(ctx)
	if err != nil {
		return nil, err
	}
	out := &pb.ListHoldsResponse{}
	var shown []*pb.Event
	for _, h := range inForce {
		out.Holds = append(out.Holds, h.Hold)
		if len(h.Filter.Value) == 0 {
			continue
		}
		if auth.UserFrom(ctx).Has(auth.ScopePayloads) {
			shown = append(shown, &pb.Event{Position: h.Position, Payload: h.Filter.Value[0]})
		} else {
			h.Filter.Value = []string{"(needs the scope payloads)"}
		}
	}
	if len(shown) > 0 {
		err = s.recordRead(ctx, in, shown)
	}
	return out, err
}

func (s *Service) holds(ctx context.Context) (*store.View, []holds.Hold, error) {
	v, err := s.catchUp(ctx)
	if err != nil {
		return nil, nil, err
	}
	inForce, err := holds.Shown(ctx, v)
	return v, inForce, err
}

// PlaceHold records a legal hold. Nothing that it covers is removed after it has answered.
func (s *Service) PlaceHold(ctx context.Context, in *pb.PlaceHoldRequest) (*pb.PlaceHoldResponse, error) {
	_, f, err := s.open(ctx, in.Filter, time.Now())
	if err == nil {
		err = checkNote(in.Note, f)
	}
	if err != nil {
		return nil, err
	}
	fixed := &pb.Filter{}
	proto.Merge(fixed, in.Filter)
	for text, at := range map[*string]time.Time{&fixed.Since: f.Since, &fixed.Until: f.Until} {
		if *text != "" {
			*text = at.UTC().Format(time.RFC3339Nano)
		}
	}
	// Retention reads the hold with no bounds, so they go in its filter.
	user := auth.UserFrom(ctx)
	if slices.ContainsFunc(fixed.Owner, func(owner string) bool { return !user.Sees(owner) }) {
		return nil, invalid("%s can hold only the events of %s: name no other owner", user.Name, strings.Join(user.Owners, ", "))
	} else if len(fixed.Owner) == 0 {
		fixed.Owner = user.Owners
	}
	query, err := queryText(fixed)
	if err != nil {
		return nil, err
	}
	id := uuid.NewString()
	ev := &pb.Event{Kind: event.KindHoldPlaced, Reason: in.Note, Evidence: &pb.EvidenceDetail{HoldId: id, HoldByTeam: user.Bounded(), HoldAsSearched: true}}
	if err := s.record(ctx, event.Record{Event: ev, Payload: query}); err != nil {
		return nil, err
	}
	v, inForce, err := s.holds(ctx)
	if err != nil {
		return nil, fmt.Errorf("the hold %s is recorded, but cannot be shown yet: %w", id, err)
	}
	out := &pb.PlaceHoldResponse{}
	if i := slices.IndexFunc(inForce, func(h holds.Hold) bool { return h.Id == id }); i >= 0 {
		out.Hold = inForce[i].Hold
	}
	// The hold stands, so a failure here must not read as a failure to place it.
	if out.Calls, out.Events, err = s.countHeld(ctx, v, f); err != nil {
		s.Logger.Warn("cannot count what a new hold covers", "hold", id, "error", err)
		out.Uncounted = true
	}
	return out, nil
}

func (s *Service) countHeld(ctx context.Context, v *store.View, f filter.Filter) (calls, events uint64, _ error) {
	search, err := s.calls.Search(ctx, v, f)
	if err != nil {
		return 0, 0, err
	}
	tally, err := search.Count(ctx, 0)
	if err != nil {
		return 0, 0, err
	}
	for positions, err := range v.Positions(ctx, f, filter.OldestFirst) {
		if err != nil {
			return 0, 0, err
		}
		events += uint64(len(positions))
	}
	return tally.Total(), events, nil
}

// ReleaseHold ends a legal hold.
func (s *Service) ReleaseHold(ctx context.Context, in *pb.ReleaseHoldRequest) (*pb.ReleaseHoldResponse, error) {
	_, inForce, err := s.holds(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(inForce, func(h holds.Hold) bool { return strings.EqualFold(h.Id, in.Id) })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no hold in force has the id %.64q: see flightrec hold list", in.Id)
	}
	if err := checkNote(in.Note, inForce[i].Covers); err != nil {
		return nil, err
	}
	ev := &pb.Event{Kind: event.KindHoldReleased, Reason: in.Note, Evidence: &pb.EvidenceDetail{HoldId: inForce[i].Id}}
	_, err = s.act(ctx, event.Record{Event: ev, Key: []byte(event.KindHoldReleased + " " + inForce[i].Id)})
	return &pb.ReleaseHoldResponse{}, err
}
