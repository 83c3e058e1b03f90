package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder/log/archive"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/log/table"
	"github.com/flightrec/flightrec/test/seaweed"
)

const (
	// The log is archived up to quietShare on an idle recorder, and on to archivedShare while calls arrive.
	quietShare, archivedShare = 0.8, 0.9
	archivedLimit             = 150 * time.Millisecond
)

func newArchiveCommand(s *settings, run func(*cobra.Command, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: "archive", Short: "Measure only the archive: on S3 if SeaweedFS's weed is on PATH", Args: cobra.NoArgs, RunE: run}
	cmd.Flags().StringVar(&s.filled, "filled", "", "use up this Postgres `URL`, which fill filled with as many --events")
	return cmd
}

// benchArchive moves most of a log to an archive, and compares the answers' speed before and after.
func benchArchive(ctx context.Context, s settings, r *report) error {
	st, err := newSite(ctx, s)
	if err != nil {
		return err
	}
	defer st.close()
	archiveURL, stop, err := st.objectStore(ctx)
	if err != nil {
		return err
	}
	defer stop()
	if s.filled == "" {
		if err := fillDatabase(ctx, st.logURL(), s.endingNow(), s.events, perMessage); err != nil {
			return err
		}
	}
	if err := foldRuns(ctx, st.logURL()); err != nil {
		return err
	}
	_, url, err := st.configure(fmt.Sprintf("archive: {url: %q, after: 7y}\n", archiveURL), "")
	if err != nil {
		return err
	}
	recorder, err := st.flightrec(ctx, "recorder", url)
	if err != nil {
		return err
	}
	q, err := newQuerier(ctx, s, url, adminToken)
	if err != nil {
		return err
	}
	defer q.client.Close()
	places, err := q.oldPlaces(ctx)
	if err != nil {
		return err
	}
	before, err := timePlaces(ctx, places)
	if err != nil {
		return err
	}
	scheme, _, _ := strings.Cut(archiveURL, ":")
	r.ratios(fmt.Sprintf("Archive (%s), %d events, against the same log in Postgres", scheme, s.events))
	whole, err := tablesSize(ctx, st.logURL(), "")
	if err != nil {
		return err
	}
	recorder.forgetPeak()
	if err := q.archive(ctx, st, r); err != nil {
		return err
	}
	r.memory("Peak memory while archiving", recorder.peakMB(), 300)
	if err := archivedSizes(ctx, st, archiveURL, whole/float64(s.events), r); err != nil {
		return err
	}
	after, err := timePlaces(ctx, places)
	if err != nil {
		return err
	}
	for i, m := range places[0] {
		r.judged(m.name, millis(after[i].at(0.5)), millis(before[i].at(0.5)), "", "< "+millis(archivedLimit), after[i].at(0.5) < archivedLimit)
	}
	return nil
}

// foldRuns makes the list of runs, which a recorder would have made as the log grew.
func foldRuns(ctx context.Context, url string) error {
	log, err := store.Open(ctx, url)
	if err != nil {
		return err
	}
	defer log.Close()
	v, err := log.View(ctx)
	if err != nil {
		return err
	}
	return log.FoldRuns(ctx, v)
}

// objectStore returns the URL of an empty archive, and gives this process and its children the credentials.
func (st *site) objectStore(ctx context.Context) (url string, stop func(), _ error) {
	dir := filepath.Join(st.root, "archive")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", nil, err
	}
	server, err := seaweed.Start(ctx, dir)
	if errors.Is(err, exec.ErrNotFound) {
		return "file://" + dir, func() {}, nil
	} else if err != nil {
		return "", nil, err
	}
	for _, setting := range seaweed.Env("http://" + server.Address) {
		name, value, _ := strings.Cut(setting, "=")
		_ = os.Setenv(name, value) // It fails only for a malformed name.
	}
	return "s3://audit/bench", server.Close, nil
}

// oldEvents are questions whose answers lie some share of the way through the log.
func (q *querier) oldEvents(share float64, callID string) []method {
	c, old := q.client, &pb.Filter{Outcome: []string{"refused"}, Until: q.at(share)}
	order := q.shape.OrderID(int(share * float64(q.events) / 2))
	return []method{
		{name: "Count by agent", grpc: unary(c.CountEvents, &pb.CountEventsRequest{GroupBy: []string{"agent"}})},
		{name: "Count of old refusals", grpc: unary(c.CountCalls, &pb.CountEventsRequest{Filter: old})},
		{name: "First page of old refusals", grpc: unary(c.SearchCalls, &pb.SearchEventsRequest{Filter: old, OmitPayloads: true})},
		{name: "One call", grpc: unary(c.GetCall, &pb.GetCallRequest{CallId: callID})},
		{name: "One value", grpc: unary(c.SearchEvents, &pb.SearchEventsRequest{Filter: &pb.Filter{Value: []string{order}}})},
	}
}

// oldPlaces returns the questions about each of nine parts of the log.
func (q *querier) oldPlaces(ctx context.Context) (places [][]method, _ error) {
	for i := range 9 {
		share := 0.05 + 0.09*float64(i)
		// The call lies elsewhere than the page of refusals.
		found, err := q.client.SearchEvents(ctx, &pb.SearchEventsRequest{
			Filter: &pb.Filter{Kind: []string{"tool_call"}, Until: q.at(share + 0.04)}, PageSize: 1, OmitPayloads: true,
		})
		if err != nil {
			return nil, err
		}
		places = append(places, q.oldEvents(share, found.Events[0].CallId))
	}
	return places, nil
}

// timePlaces asks each question once at each place, so that no cache of the archive holds its answer.
func timePlaces(ctx context.Context, places [][]method) ([]samples, error) {
	took := make([]samples, len(places[0]))
	for _, questions := range places {
		for i, m := range questions {
			if err := took[i].time(func() error { return m.grpc(ctx) }); err != nil {
				return nil, err
			}
		}
	}
	return took, nil
}

// archive times the move, and then how soon a call can be found while the move goes on.
func (q *querier) archive(ctx context.Context, st *site, r *report) error {
	start := time.Now()
	moved, err := q.client.ArchiveEvents(ctx, &pb.ArchiveEventsRequest{Before: q.at(quietShare)})
	if err != nil {
		return err
	}
	rate := float64(moved.Events) / time.Since(start).Seconds()
	r.judged("Archiving", perSecond(rate), "", "", "≥ 100000/s", rate >= 100_000)

	nats, err := stream.Dial(ctx, stream.Options{URL: st.natsURL, MaxBytes: streamBytes})
	if err != nil {
		return err
	}
	defer nats.Close()
	group, running := errgroup.WithContext(ctx)
	moving, done := context.WithCancel(running)
	defer done()
	group.Go(func() error {
		defer done()
		_, err := q.client.ArchiveEvents(running, &pb.ArchiveEventsRequest{Before: q.at(archivedShare)})
		return err
	})
	took, err := q.untilSearchable(running, nats, func(int) bool { return moving.Err() == nil })
	if err := errors.Join(err, group.Wait()); err != nil {
		return err
	}
	r.within("Call to searchable while archiving, p99", took.at(0.99), 100*time.Millisecond)
	return nil
}

// archivedSizes reports what an archived event takes. It is charged with all of Postgres but
// what the other events took before, which is each.
func archivedSizes(ctx context.Context, st *site, archiveURL string, each float64, r *report) error {
	conn, err := pgx.Connect(ctx, st.logURL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var events, archived float64
	// The recorder gives a partition's space back just after its last segment.
	for deadline, compacted := time.Now().Add(patience), false; !compacted && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		err := conn.QueryRow(ctx, `SELECT position, archived, compacted = archived >> $1 FROM head, retention, archive_progress`,
			table.PartitionBits).Scan(&events, &archived, &compacted)
		if err != nil {
			return err
		}
	}
	left, err := tablesSize(ctx, st.logURL(), "")
	if err != nil {
		return err
	}
	eventFiles, err := folderSize(ctx, archiveURL, archive.EventsFolder)
	if err != nil {
		return err
	}
	files, err := folderSize(ctx, archiveURL, "")
	if err != nil {
		return err
	}
	inPostgres := (left - each*(events-archived)) / archived
	size := func(measure string, bytes, limit float64) {
		r.judged(measure, fmt.Sprintf("%.0f B", bytes), fmt.Sprintf("%.0f B", each), "", fmt.Sprintf("≤ %.0f B", limit), bytes <= limit)
	}
	size("An archived event, in all", inPostgres+files/archived, 200)
	size("The part of that in Postgres", inPostgres, 50)
	r.row("The part in files of events", fmt.Sprintf("%.0f B", eventFiles/archived), "", "", "")
	return nil
}

func folderSize(ctx context.Context, url, folder string) (size float64, _ error) {
	bucket, err := archive.Open(ctx, url)
	if err != nil {
		return 0, err
	}
	defer bucket.Close()
	names, err := bucket.List(ctx, folder, "")
	for _, name := range names {
		n, err := bucket.Size(ctx, name)
		if err != nil {
			return 0, err
		}
		size += float64(n)
	}
	return size, err
}
