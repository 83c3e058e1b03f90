package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/transfer/trace"
)

// ListRuns returns a page of runs, latest start first.
func (s *Service) ListRuns(ctx context.Context, in *pb.ListRunsRequest) (*pb.ListRunsResponse, error) {
	size, err := pageSize(in.PageSize)
	if err != nil {
		return nil, err
	}
	token, err := parsePageToken(in.PageToken, &pb.ListRunsRequest{Agent: in.Agent, Since: in.Since, Until: in.Until})
	if err != nil {
		return nil, err
	}
	since, until, err := parsePeriod(in.Since, in.Until, time.UnixMicro(token.Micros))
	if err != nil {
		return nil, err
	}
	before := store.RunStart{Time: until}
	if in.PageToken != "" {
		before = store.RunStart{Time: time.UnixMicro(token.BeforeMicros), Position: token.Before}
	}
	v, err := s.Store.View(ctx)
	if err != nil {
		return nil, err
	}
	var starts []store.RunStart
	if user := auth.UserFrom(ctx); user.Bounded() {
		starts, err = ownRunStarts(ctx, v, s.Auth.Agents(user), in.Agent, since, before, size+1)
	} else {
		starts, err = v.RunStarts(ctx, in.Agent, since, before, size+1)
	}
	if err != nil {
		return nil, err
	}
	const runsAtOnce = 64
	var runs map[uint64]*pb.Run
	out, bytes := &pb.ListRunsResponse{}, 0
	for i, start := range starts {
		if i == size || bytes > pageBytes {
			token.Before, token.BeforeMicros = starts[i-1].Position, starts[i-1].Time.UnixMicro()
			out.NextPageToken = token.String()
			break
		}
		if i%runsAtOnce == 0 {
			var latest []uint64
			for _, next := range starts[i:min(i+runsAtOnce, size, len(starts))] {
				latest = append(latest, next.Latest)
			}
			if runs, err = trace.Runs(ctx, v, latest); err != nil {
				return nil, err
			}
		}
		if run := runs[start.Latest]; run != nil {
			out.Runs, bytes = append(out.Runs, run), bytes+proto.Size(run)
		}
	}
	return out, nil
}

// ownRunStarts is RunStarts for a bounded view, which shows only the runs of some agents.
// Unless only one is asked for, a run is listed under the first of them to join it.
func ownRunStarts(ctx context.Context, v *store.View, agents []string, only string, since time.Time, before store.RunStart, limit int) (starts []store.RunStart, _ error) {
	for _, agent := range agents {
		for from, found := before, 0; (only == "" || only == agent) && found < limit; {
			page, err := v.RunStarts(ctx, agent, since, from, limit)
			if err != nil {
				return nil, err
			}
			for _, start := range page {
				if listed, err := opensRun(ctx, v, start, only); err != nil {
					return nil, err
				} else if listed {
					starts, found = append(starts, start), found+1
				}
			}
			if len(page) < limit {
				break
			}
			from = page[len(page)-1]
		}
	}
	slices.SortFunc(starts, func(a, b store.RunStart) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Position, a.Position))
	})
	return starts[:min(len(starts), limit)], nil
}

// opensRun reports whether the view shows an agent's part in a run and, unless that agent
// was asked for, no earlier event of the run by another.
func opensRun(ctx context.Context, v *store.View, start store.RunStart, only string) (bool, error) {
	latest, err := v.At(ctx, []uint64{start.Latest}, store.WithoutPayloads)
	if len(latest) == 0 || only != "" {
		return len(latest) > 0, err
	}
	first, err := v.Events(ctx, filter.Filter{RunIDs: []string{latest[0].RunId}}, filter.OldestFirst, 1, store.WithoutPayloads)
	return len(first) > 0 && first[0].Agent == latest[0].Agent, err
}
