package feed_test

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/recorder/log/filter"
	"github.com/flightrec/flightrec/recorder/log/index"
	"github.com/flightrec/flightrec/recorder/log/store"
	"github.com/flightrec/flightrec/recorder/log/table"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
	"github.com/flightrec/flightrec/recorder/transfer/feed"
	"github.com/flightrec/flightrec/recorder/transfer/follow"
)

type feeds = map[string]config.Feed

func start(t *testing.T, all feeds) *rt.Recorder {
	return rt.Start(t, rt.Setup{Configure: func(c *config.Config) { c.Feeds = all }})
}

func refusals(tools ...string) (records []event.Record) {
	for _, tool := range tools {
		records = append(records, event.Record{
			Event: &pb.Event{Kind: event.KindToolDenied, Outcome: event.OutcomeRefused, Agent: "orders", Tool: tool}, Payload: []byte(`"ord-7"`),
		})
	}
	return records
}

func aged(age time.Duration, records []event.Record) []event.Record {
	for _, r := range records {
		r.Event.Time = timestamppb.New(time.Now().Add(-age))
	}
	return records
}

func awaitKind(t *testing.T, r *rt.Recorder, kind string) (found []*pb.Event) {
	t.Helper()
	expect.Eventually(t, kind, func() bool {
		found = expect.Value(r.Record().Events(t.Context(), filter.Where(filter.Is(event.FieldKind, kind)), filter.OldestFirst, 0, store.WithoutPayloads))(t)
		return len(found) > 0
	})
	return found
}

func awaitMetric(t *testing.T, r *rt.Recorder, name string, holds func(float64) bool) {
	t.Helper()
	expect.Eventually(t, name, func() bool {
		for _, family := range expect.Value(r.Registry.Gather())(t) {
			if family.GetName() == name {
				return holds(family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue())
			}
		}
		return false
	})
}

func TestEachFormatGetsEveryPositionInOrderWhileAnotherReceiverIsDown(t *testing.T) {
	t.Parallel()
	all, siems := feeds{}, map[string]*siem{}
	for _, format := range []string{"otlp", "ocsf", "ndjson"} {
		siems[format] = newSIEM(t)
		all[format] = siems[format].feed(format)
	}
	down := newSIEM(t)
	down.fail(http.StatusServiceUnavailable)
	all["down"] = down.feed("otlp")
	last := start(t, all).Record(refusals(append(slices.Repeat([]string{"get"}, 4200), "final")...)...).Position
	for format, s := range siems {
		lines := s.await("final")
		if got := positions(t, lines); !slices.Equal(got, table.Between(1, last).Positions()) {
			t.Errorf("%s: got %d positions, not 1 to %d in order", format, len(got), last)
		}
		if strings.Contains(strings.Join(lines, ""), "ord-7") {
			t.Errorf("%s: a payload was sent unasked", format)
		}
	}
}

func TestAnOTLPRecordHasItsPositionAndWhatTheFeedAsksFor(t *testing.T) {
	t.Parallel()
	s := newSIEM(t)
	f := s.feed("")
	f.Filter, f.Since, f.Payloads = config.Filter{"tool": {"refund"}}, "1h", true
	records := slices.Concat(aged(2*time.Hour, refusals("refund")), refusals("get"), aged(time.Minute, refusals("refund")))
	last := start(t, feeds{"siem": f}).Record(records...).Position
	if got := positions(t, s.await("ord-7")); !slices.Equal(got, []uint64{last}) {
		t.Fatalf("got %v, want %d", got, last)
	}
	logs := s.last.ResourceLogs[0]
	record := logs.ScopeLogs[0].LogRecords[0]
	texts, numbers := map[string]string{}, map[string]int64{}
	for _, a := range slices.Concat(logs.Resource.Attributes, record.Attributes) {
		texts[a.Key], numbers[a.Key] = a.Value.GetStringValue(), a.Value.GetIntValue()
	}
	if numbers["flightrec.position"] != int64(last) || texts["log.record.uid"] == "" || numbers["flightrec.epoch"] != 1 ||
		texts["service.name"] != "flightrec" || texts["flightrec.agent"] != "orders" || record.EventName != "flightrec.tool_denied" ||
		record.SeverityText != "WARN" || time.Since(time.Unix(0, int64(record.TimeUnixNano))).Round(time.Hour) != 0 {
		t.Errorf("got %v", logs)
	}
}

func TestAnotherRecorderGoesOnWhereAnOutageLeftOff(t *testing.T) {
	t.Parallel()
	s := newSIEM(t)
	first := start(t, feeds{"siem": s.feed("otlp")})
	first.Record(refusals("before")...)
	s.await("before")
	s.fail(http.StatusUnauthorized)
	first.Record(refusals("meanwhile")...)
	awaitMetric(t, first, "flightrec_feed_lag_seconds", func(n float64) bool { return n > 0 })
	awaitMetric(t, first, "flightrec_feed_lag_events", func(n float64) bool { return n == 1 })
	s.fail(http.StatusInternalServerError)
	s.awaitRequests(1)
	first.Stop()

	s.answer(nil)
	second := rt.Start(t, first.Setup)
	last := second.Record(refusals("afterwards")...).Position
	if got := positions(t, s.await("afterwards")); !slices.Equal(got, table.Between(1, last).Positions()) {
		t.Errorf("got %v", got)
	}
	awaitMetric(t, second, "flightrec_feed_lag_seconds", func(n float64) bool { return n == 0 })
}

func TestAReceiverGetsThePauseThatItAsksFor(t *testing.T) {
	t.Parallel()
	s := newSIEM(t)
	var times []time.Time
	s.answer(func(w http.ResponseWriter, _ string) bool {
		times = append(times, time.Now())
		if len(times) == 1 {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return len(times) == 1
	})
	start(t, feeds{"siem": s.feed("otlp")}).Record(refusals("refund")...)
	s.await("refund")
	if pause := times[1].Sub(times[0]); pause < 2*time.Second {
		t.Errorf("it was asked again after %v", pause)
	}
}

func TestARejectedEventIsRecordedAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	for format, code := range map[string]int{"ndjson": http.StatusBadRequest, "ocsf": http.StatusRequestEntityTooLarge, "otlp": http.StatusInternalServerError} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			s := newSIEM(t)
			// The record of the rejection quotes the word, so it is rejected too.
			s.answer(func(w http.ResponseWriter, lines string) bool {
				if !strings.Contains(lines, "poison") {
					return false
				}
				w.WriteHeader(code)
				body, _ := proto.Marshal(status.New(codes.Internal, "poison").Proto())
				_, _ = w.Write(body)
				return true
			})
			r := start(t, feeds{"siem": s.feed(format)})
			last := r.Record(refusals("a", "b", "poison", "c", "final")...).Position
			want := slices.DeleteFunc(table.Between(1, last).Positions(), func(p uint64) bool { return p == last-2 })
			if got := positions(t, s.await("final")); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			awaitKind(t, r, event.KindFeedRejected)
			r.Record(refusals("later")...)
			s.await("later")
			awaitMetric(t, r, "flightrec_feed_rejected_events_total", func(n float64) bool { return n == 1 })
			if found := awaitKind(t, r, event.KindFeedRejected); len(found) != 1 || !slices.Equal(found[0].Evidence.Feed.Positions, []uint64{last - 2}) {
				t.Errorf("recorded %v", found)
			}
			expect.Eventually(t, "the problem", func() bool {
				_, body := r.Get(rt.Reader, "/v1/status")
				return strings.Contains(body, "feeds.siem")
			})
		})
	}
}

func TestALongRunOfRejectedEventsBlocksNoOther(t *testing.T) {
	t.Parallel()
	s := newSIEM(t)
	s.answer(func(w http.ResponseWriter, lines string) bool {
		if strings.Contains(lines, "stale") {
			w.WriteHeader(http.StatusBadRequest)
		}
		return strings.Contains(lines, "stale")
	})
	f := s.feed("ndjson")
	f.Filter = config.Filter{"agent": {"orders"}}
	r := start(t, feeds{"siem": f})
	const run = 150
	last := r.Record(refusals(append(slices.Repeat([]string{"stale"}, run), "a", "b", "final")...)...).Position
	if got := positions(t, s.await("final")); !slices.Equal(got, table.Between(last-2, last).Positions()) {
		t.Errorf("got %v", got)
	}
	if found := awaitKind(t, r, event.KindFeedRejected); !slices.Equal(found[0].Evidence.Feed.Positions, table.Between(last-2-run, last-3).Positions()) {
		t.Errorf("recorded %v", found)
	}
}

func TestAPartialSuccessIsRecordedAndNotSentAgain(t *testing.T) {
	t.Parallel()
	s := newSIEM(t)
	s.answer(func(w http.ResponseWriter, lines string) bool {
		if strings.Contains(lines, "ord-7") {
			body, _ := proto.Marshal(&collectorpb.ExportLogsServiceResponse{
				PartialSuccess: &collectorpb.ExportLogsPartialSuccess{RejectedLogRecords: 1, ErrorMessage: "ord-7 is too old"},
			})
			_, _ = w.Write(body)
		}
		return false
	})
	f := s.feed("otlp")
	f.Payloads = true
	r := start(t, feeds{"siem": f})
	last := r.Record(refusals("a", "b")...).Position
	if got := positions(t, s.await(event.KindFeedRejected)); !slices.Equal(got, table.Between(1, last+1).Positions()) {
		t.Errorf("got %v", got)
	}
	e := awaitKind(t, r, event.KindFeedRejected)[0]
	if d := e.Evidence.Feed; d.Name != "siem" || d.Count != 1 || d.LastPosition != last || strings.Contains(e.Reason, "ord-7") {
		t.Errorf("recorded %v", e)
	}
}

func TestRetentionWaitsForAFeedAndALaterFeedSaysWhatItMissed(t *testing.T) {
	t.Parallel()
	s := newSIEM(t)
	s.fail(http.StatusServiceUnavailable)
	all, ages := feeds{"siem": s.feed("ndjson")}, config.Retention{}
	r := rt.Start(t, rt.Setup{Configure: func(c *config.Config) { c.Feeds, c.Retention = all, ages }})
	restart := func() { // A recorder runs a round as it starts.
		r.Stop()
		r = rt.Start(t, r.Setup)
	}
	old := r.Record(aged(40*clock.Day, refusals(append(slices.Repeat([]string{"get"}, index.StripeSize), "final")...))...).Position
	ages.Events = 30 * clock.Day
	restart()
	if order := awaitKind(t, r, event.KindRetentionApplied)[0].Evidence.Retention; order.EventsThrough != 0 || order.PayloadsThrough != old {
		t.Fatalf("while the feed waits, retention ordered %v", order)
	}
	sendsPayloads := expect.Value(feed.New(follow.Stores{Store: r.Store, Stream: r.Stream}, feeds{"siem": {Payloads: true}}, slog.Default()))(t)
	if to := expect.Value(sendsPayloads.Delivered(t.Context(), r.Record(), store.Horizons{Payloads: old}))(t); to.Payloads != 0 {
		t.Errorf("a feed of payloads lets them go up to %d", to.Payloads)
	}

	s.answer(nil)
	if got := positions(t, s.await("final")); !slices.Equal(got[:old], table.Between(1, old).Positions()) {
		t.Errorf("the feed lacks some of the first %d positions", old)
	}
	r.Record(refusals("later")...)
	s.await("later")
	restart()
	expect.Eventually(t, "the events to leave", func() bool { return r.Record().Removed.Events == index.StripeSize })

	all = feeds{"late": newSIEM(t).feed("ndjson")}
	restart()
	if d := awaitKind(t, r, event.KindFeedMissed)[0].Evidence.Feed; d.Name != "late" || d.Count != index.StripeSize || d.LastPosition != index.StripeSize {
		t.Errorf("recorded %v", d)
	}
}

func TestAReceiverThatRejectsEverythingPausesTheFeedAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 3000} {
		s, left := newSIEM(t), 200
		if n == 1 {
			left = 3
		}
		began := time.Now()
		// It is mended in the middle of a try.
		s.answer(func(w http.ResponseWriter, _ string) bool {
			left--
			if left >= 0 {
				w.WriteHeader(http.StatusBadRequest)
			}
			return left >= 0
		})
		f := s.feed("ndjson")
		f.Filter = config.Filter{"agent": {"orders"}}
		r := start(t, feeds{"siem": f})
		last := r.Record(refusals(slices.Repeat([]string{"get"}, n)...)...).Position
		want := table.Between(last-uint64(n)+1, last).Positions()
		expect.Eventually(t, "every event", func() bool {
			return slices.Equal(slices.Compact(slices.Sorted(slices.Values(positions(t, s.await("get"))))), want)
		})
		if took := time.Since(began); took < 375*time.Millisecond {
			t.Errorf("the feed paused for under %v", took)
		}
	}
}
