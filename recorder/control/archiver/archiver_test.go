package archiver_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/recorder"
	"github.com/flightrec/flightrec/recorder/log/archive"
	"github.com/flightrec/flightrec/recorder/log/index"
	"github.com/flightrec/flightrec/recorder/log/payload"
	"github.com/flightrec/flightrec/recorder/proof/checkpoint"
	"github.com/flightrec/flightrec/recorder/proof/manifest"
	"github.com/flightrec/flightrec/recorder/proof/verify"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
	"github.com/flightrec/flightrec/test/workload"
)

const (
	recorded = 2*index.StripeSize + 300
	archived = 2 * index.StripeSize
)

// site is a recorder with an archive in a directory, and a log that starts 100 days ago, just before a midnight.
type site struct {
	*rt.Recorder
	t         *testing.T
	dir       string
	shape     workload.Shape
	events    []*pb.Event
	retention *config.Retention
	// lateSequence is a message of the stream that comes after the first thousand events.
	lateSequence uint64
}

func emptySite(t *testing.T) *site {
	s := &site{t: t, dir: filepath.Join(t.TempDir(), "archive"), retention: &config.Retention{}}
	s.Recorder = rt.Start(t, rt.Setup{Configure: func(c *config.Config) {
		c.Archive, c.Retention = &config.Archive{URL: "file://" + s.dir, After: 1000 * clock.Day}, *s.retention
	}})
	return s
}

func newSite(t *testing.T) *site {
	s, start := emptySite(t), time.Now().Truncate(clock.Day).Add(-100*clock.Day-10*time.Minute)
	s.shape = workload.Shape{Seed: 3, Agents: 6, Tools: 80, ResultBytes: 60, Pinned: true, Start: start}
	g := expect.Value(workload.New(s.shape))(t)
	var records []event.Record
	for i := range recorded - 4 {
		records = append(records, g.Next())
		s.events = append(s.events, records[i].Event)
		if i == 1000 {
			s.Record(records...)
			s.recordOddities()
		}
	}
	s.lateSequence = s.Record().Cursor.Sequence + 1
	s.Record(records[1001:]...)
	return s
}

// recordOddities records bodies that fit no column, or that no encoder would write, and a payload that is not text.
func (s *site) recordOddities() {
	batch := &pb.Batch{}
	for i, body := range []string{"\xff\xfe", "\x12\x09tool_call\xb0\x01\x00", "\x12\x04news\x32\x00\x32\x03a,b\xf8\x07\x01", "\x12\x04news\x22\x00"} {
		batch.Envelopes = append(batch.Envelopes, &pb.Envelope{
			Source: "odd", Counter: uint64(i + 1), Key: []byte{byte(i)}, Body: []byte(body), Salt: []byte("salt"), Payload: []byte("\xff\x1e{")[i:],
		})
	}
	expect.Value(s.Stream.JetStream().Publish(s.t.Context(), stream.SubjectGateway, expect.Value(proto.Marshal(batch))(s.t)))(s.t)
}

func (s *site) archive() {
	s.t.Helper()
	done := expect.Value(s.As(rt.Admin).ArchiveEvents(s.t.Context(), &pb.ArchiveEventsRequest{Before: "1d"}))(s.t)
	if done.ArchivedPosition != archived {
		s.t.Fatalf("archived %v", done)
	}
}

func (s *site) verifyAlone() *manifest.Report {
	s.t.Helper()
	bucket := expect.Value(archive.Open(s.t.Context(), "file://"+s.dir))(s.t)
	return expect.Value(manifest.Verify(s.t.Context(), bucket, checkpoint.Trust{s.Signed().Key}, nil))(s.t)
}

func (s *site) files(folder string) (paths []string) {
	_ = filepath.WalkDir(filepath.Join(s.dir, folder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// payloadText is all the text that the archive's files of payloads hold.
func (s *site) payloadText() (text string) {
	var all []byte
	for _, path := range s.files("payloads") {
		data, err := os.ReadFile(path)
		if filepath.Ext(path) != ".parquet" || errors.Is(err, fs.ErrNotExist) {
			continue // It is being replaced or deleted.
		}
		expect.NoError(s.t, err)
		expect.NoError(s.t, archive.EachPayload(bytes.NewReader(data), int64(len(data)), func(_ uint64, p payload.Payload) error {
			all = append(all, p.Data...)
			return nil
		}))
	}
	return string(all)
}

// question draws a request about the log as it stood when all was recorded.
func (s *site) question(t *rapid.T) string {
	e := s.events[rapid.IntRange(100, len(s.events)-1).Draw(t, "event")]
	at := func(offset time.Duration) string { return e.Time.AsTime().Add(offset).Format(time.RFC3339) }
	filter := rapid.SampledFrom([]string{
		"call_id=" + e.CallId, "run_id=" + url.QueryEscape(e.RunId), "agent=" + e.Agent + "&outcome=refused", "reason=deny+by+default",
		"value=" + s.shape.OrderID(rapid.IntRange(0, 4000).Draw(t, "order")), "since=" + at(-time.Minute) + "&until=" + at(0),
	}).Draw(t, "filter") + fmt.Sprint("&as_of=", recorded)
	period := "?since=" + at(-time.Hour) + "&until=" + at(0)
	return rapid.SampledFrom([]string{
		"/v1/events?" + filter, "/v1/calls?" + filter, "/v1/calls:count?group_by=tool&" + filter, "/v1/events:count?interval=1m&" + filter,
		"/v1/calls:export?format=csv&" + filter, "/v1/calls/" + e.CallId, "/v1/runs/" + url.PathEscape(e.RunId) + "/agent_trace",
		"/v1/runs?page_size=3&until=" + at(0), fmt.Sprintf("/v1/proofs/inclusion?position=%d&tree_size=%d", e.Time.Seconds%archived+1, recorded),
		"/v1/agents/" + e.Agent + ":diagnose" + period, "/v1/recertification" + period,
	}).Draw(t, "request")
}

func TestEveryAnswerIsTheSameFromTheArchive(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// These say when, or at which position, a request was answered.
	varying := regexp.MustCompile(`"(next_page_token|as_of|checkpoint)": ?"[^"]*"|"position": ?"\d+", ?"totals"`)
	ask := func(path string) string {
		status, body := s.Get(rt.Reviewer, path)
		if status != http.StatusOK {
			t.Fatalf("%s gave %d: %s", path, status, body)
		}
		return varying.ReplaceAllString(body, "")
	}
	saved, before := s.Signed(), map[string]string{}
	whole := fmt.Sprint("/v1/events:export?as_of=", recorded)
	before[whole] = ask(whole)
	for seed := range 45 {
		path := rapid.Custom(s.question).Example(seed)
		before[path] = ask(path)
	}

	s.archive()
	var rows int
	expect.NoError(t, s.Store.DB().QueryRow(t.Context(), `SELECT count(*) FROM event_rows WHERE position <= $1`, archived).Scan(&rows))
	if dates := s.files("events"); rows > 100 || len(dates) != 3 {
		t.Errorf("%d rows are left, and the events are in %v", rows, dates)
	}
	for path, want := range before {
		if got := ask(path); got != want {
			t.Errorf("%s gave\n%.1500s\nand gives\n%.1500s", path, want, got)
		}
	}
	s.MustVerify(saved)
	if report := s.verifyAlone(); report.Events != archived || len(report.Problems) > 0 {
		t.Errorf("got %+v", report)
	}
}

func TestErasureAndRetentionReachTheArchive(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.archive()
	admin, order, held := s.As(rt.Admin), s.shape.OrderID(700), s.shape.OrderID(800)
	byValue := func(value string) *pb.Filter { return &pb.Filter{Value: []string{value}} }
	hold := expect.Value(admin.PlaceHold(t.Context(), &pb.PlaceHoldRequest{Filter: byValue(held)}))(t)
	if _, err := admin.ErasePayloads(t.Context(), &pb.ErasePayloadsRequest{Filter: byValue(held), Confirm: true}); err == nil {
		t.Error("an archived payload was erased under a hold")
	}
	events := expect.Value(os.ReadFile(s.files("events")[0]))(t)
	halfWritten := s.files("payloads")[0] + ".1f.tmp" // as a crash leaves it
	expect.NoError(t, os.WriteFile(halfWritten, []byte(order), 0o600))
	erased := expect.Value(admin.ErasePayloads(t.Context(), &pb.ErasePayloadsRequest{Filter: byValue(order), Confirm: true}))(t)
	if text := s.payloadText(); erased.Payloads == 0 || strings.Contains(text, order) || !strings.Contains(text, held) {
		t.Errorf("after %v the files hold the wrong orders", erased)
	}
	if slices.Contains(s.files("payloads"), halfWritten) {
		t.Error("a half-written file outlived the erasure")
	}
	if found := expect.Value(admin.CountEvents(t.Context(), &pb.CountEventsRequest{Filter: byValue(held)}))(t); found.Total == 0 {
		t.Error("the erasure hid its neighbours from a search")
	}
	if !bytes.Equal(events, expect.Value(os.ReadFile(s.files("events")[0]))(t)) {
		t.Error("a file of events was rewritten")
	}
	s.MustVerify()
	if report := s.verifyAlone(); report.RemovedPayloads != erased.Payloads || len(report.Problems) > 0 {
		t.Errorf("got %+v", report)
	}

	expect.Value(admin.ReleaseHold(t.Context(), &pb.ReleaseHoldRequest{Id: hold.Hold.Id}))(t)
	for _, step := range []struct {
		config.Retention
		done func() bool
	}{
		{config.Retention{Payloads: 30 * clock.Day}, func() bool { return s.payloadText() == "" }},
		{config.Retention{Events: 30 * clock.Day}, func() bool { return len(s.files("events"))+len(s.files("payloads")) == 0 }},
	} {
		s.Stop()
		*s.retention = step.Retention
		s.Recorder = rt.Start(t, s.Setup)
		expect.Eventually(t, "retention to reach the files", step.done)
		s.MustVerify()
		if report := s.verifyAlone(); len(report.Problems) > 0 {
			t.Errorf("got %+v", report)
		}
	}
}

func TestDamageToTheArchiveIsNamedAndShortensNoAnswer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.archive()
	for _, path := range slices.Concat(s.files("events")[:1], s.files("payloads"), s.files("manifests")) {
		name, sound := strings.TrimPrefix(path, s.dir+"/"), expect.Value(os.ReadFile(path))(t)
		changed := bytes.Clone(sound)
		changed[len(changed)/3] ^= 1
		for _, damage := range []func() error{func() error { return os.WriteFile(path, changed, 0o600) }, func() error { return os.Remove(path) }} {
			expect.NoError(t, damage())
			problems := strings.Join(s.verifyAlone().Problems, "\n")
			if !strings.Contains(problems, name) && !strings.Contains(problems, "no manifest") {
				t.Errorf("damage to %s gave %q", name, problems)
			}
		}
		expect.NoError(t, os.WriteFile(path, sound, 0o600))
	}
	s.Exec(`UPDATE archive_shelves SET calls = '' WHERE last_position = 4096`)
	if report := s.Verify(verify.Options{}); report.OK || !strings.Contains(fmt.Sprint(report.Problems), "catalogue") {
		t.Errorf("a call was hidden from the catalogue, and verify says %v", report.Problems)
	}

	// Without its files, what needs them fails, and the rest goes on.
	s.Stop()
	s.Recorder = rt.Start(t, s.Setup)
	expect.NoError(t, os.Rename(s.dir, s.dir+".away"))
	s.Record(event.Record{Event: &pb.Event{Kind: event.KindAuthFailed}})
	for path, works := range map[string]bool{
		"/v1/events?outcome=refused&page_size=1000": false, "/v1/calls/" + s.events[5000].CallId: false,
		"/v1/events?value=" + s.shape.OrderID(700): false, "/v1/runs/" + url.PathEscape(s.events[500].RunId) + "/agent_trace": false,
		"/v1/events?page_size=5": true, "/v1/calls:count": true, "/v1/descriptors": true, "/v1/status": true,
	} {
		if status, body := s.Get(rt.Reviewer, path); (status == http.StatusOK) != works || !works && !strings.Contains(body, "archive") {
			t.Errorf("%s gave %d: %.200s", path, status, body)
		}
	}
	placed, err := s.As(rt.Admin).PlaceHold(t.Context(), &pb.PlaceHoldRequest{Filter: &pb.Filter{RunId: []string{s.events[500].RunId}}})
	if err != nil || !placed.Uncounted || placed.Hold.GetId() == "" {
		t.Errorf("a hold that stands gave %v, %v", placed, err)
	}
	expect.Eventually(t, "the outage to be noticed with nothing due", func() bool {
		return expect.Value(archive.ReadProgress(t.Context(), s.Store.DB()))(t).Failure != ""
	})

	// Nor does a recorder start with the wrong place, or none.
	s.Stop()
	for _, settings := range []*config.Archive{nil, {URL: "file://" + s.dir}} {
		c := *s.Config
		c.Archive = settings
		_, err := recorder.New(t.Context(), recorder.Options{Config: &c, Access: expect.Value(config.Watch(t.Context(), &c, slog.Default()))(t), PostgresURL: s.PostgresURL})
		if err == nil || !strings.Contains(err.Error(), "the log has archived events") {
			t.Errorf("a start with %v gave %v", settings, err)
		}
	}
}

func TestADatabaseThatIsOlderThanItsArchiveGetsItsEventsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.archive()
	order := &pb.Filter{Value: []string{s.shape.OrderID(700)}}
	expect.Value(s.As(rt.Admin).ErasePayloads(t.Context(), &pb.ErasePayloadsRequest{Filter: order, Confirm: true}))(t)
	whole := fmt.Sprint("/v1/events:export?as_of=", recorded)
	_, want := s.Get(rt.Reviewer, whole)
	saved := s.Signed()
	s.Stop()

	// The oldest backup is an empty database, and the stream has kept only its last few messages.
	conn := expect.Value(stream.Dial(t.Context(), stream.Options{URL: s.NATSURL, MaxBytes: 256 << 20}))(t)
	defer conn.Close()
	expect.NoError(t, expect.Value(conn.Open(t.Context()))(t).Purge(t.Context(), jetstream.WithPurgeSequence(s.lateSequence)))
	s.PostgresURL = ""
	s.Recorder = rt.Start(t, s.Setup)
	expect.Eventually(t, "the archive to be entered again", func() bool { return s.Record().Archived == archived })
	if _, got := s.Get(rt.Reviewer, whole); got != want {
		t.Errorf("the export has %d bytes, and had %d", len(got), len(want))
	}
	expect.Eventually(t, "the log to verify", func() bool {
		return s.Verify(verify.Options{Saved: []checkpoint.Checkpoint{saved}}).OK
	})
	if report := s.verifyAlone(); report.Events != archived || report.RemovedPayloads == 0 || len(report.Problems) > 0 {
		t.Errorf("got %+v", report)
	}
}

func TestWhatTheArchiveGivesBackIsNotRecordedAsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.archive()
	s.Signed()
	s.Stop()
	s.PostgresURL, s.NATSURL = "", ""
	s.Recorder = rt.Start(t, s.Setup)
	var started []*pb.Event
	expect.Eventually(t, "a new epoch", func() bool {
		found, _ := s.As(rt.Reader).SearchEvents(t.Context(), &pb.SearchEventsRequest{Filter: &pb.Filter{Kind: []string{event.KindEpochStarted}}})
		started = found.GetEvents()
		return len(started) > 0
	})
	if lost := started[0].Epoch; lost.FirstLostPosition != archived+1 {
		t.Errorf("the archive ends at %d, and the record says %v", archived, lost)
	}
}
