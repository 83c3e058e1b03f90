package health

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/recorder/log/store"
)

func TestABacklogTellsAStallFromLagAndFromIdleness(t *testing.T) {
	type look struct {
		second        int
		due, done     uint64
		behind, still int
	}
	for name, looks := range map[string][]look{
		"idle, then one message":   {{0, 5, 5, 0, 0}, {900, 5, 5, 0, 0}, {901, 6, 5, 0, 0}, {902, 6, 6, 0, 0}},
		"always a little behind":   {{0, 10, 5, 0, 0}, {1, 20, 15, 0, 0}, {2, 30, 25, 0, 0}},
		"stalled":                  {{0, 5, 5, 0, 0}, {4, 6, 5, 0, 0}, {9, 7, 5, 5, 5}, {12, 7, 5, 8, 8}, {13, 7, 7, 0, 0}},
		"slow, but moving":         {{0, 100, 0, 0, 0}, {30, 200, 10, 30, 0}, {70, 300, 20, 70, 0}, {80, 300, 150, 50, 0}},
		"the stream is made again": {{0, 100, 90, 0, 0}, {20, 2, 0, 0, 0}, {21, 2, 2, 0, 0}},
	} {
		var b backlog
		start := time.Now()
		for _, l := range looks {
			got := b.observe(start.Add(time.Duration(l.second)*time.Second), l.due, l.done)
			if want := (delay{time.Duration(l.behind) * time.Second, time.Duration(l.still) * time.Second}); got != want {
				t.Errorf("%s, at %d s: got %v, want %v", name, l.second, got, want)
			}
		}
	}
}

func TestAProblemKeepsItsBeginningAndAnOldLossBecomesANote(t *testing.T) {
	start := time.Now()
	m := New(Options{Checks: []Check{func(r *Report) {
		r.Add(Problem{Code: "lasting", Summary: "still wrong"})
		r.Add(Problem{Code: "loss", Summary: "something was lost", Lasts: time.Hour})
	}}})
	if first := m.judge(&Report{}, start); len(first.Problems) != 2 {
		t.Fatalf("got %v", first)
	}
	later := m.judge(&Report{}, start.Add(2*time.Hour))
	if len(later.Problems) != 1 || !later.Problems[0].Since.AsTime().Equal(start) || len(later.Notes) != 1 || len(later.Warnings) != 2 {
		t.Errorf("got %v", later)
	}
}

func TestALogThatGrowsFromTheArchiveIsNotStalled(t *testing.T) {
	start, m := time.Now(), New(Options{})
	waiting := &Stream{StreamInfo: &jetstream.StreamInfo{State: jetstream.StreamState{LastSeq: 5}}}
	stalled := func(after time.Duration, position uint64) bool {
		r := &Report{Stream: waiting, Log: &Log{View: &store.View{Head: store.Head{Position: position}}}}
		return slices.ContainsFunc(m.judge(r, start.Add(after)).Problems, func(p *pb.Problem) bool { return p.Code == CodeIngestStalled })
	}
	if stalled(0, 100) || stalled(stalledAfter, 200) {
		t.Error("a stall was reported while the log grew")
	}
	if !stalled(2*stalledAfter, 200) {
		t.Error("no stall was reported once it stood still")
	}
}
