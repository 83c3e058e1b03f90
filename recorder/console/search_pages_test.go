package console_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/recorder/recordertest"
)

// observe makes of a call one that only observe mode let through.
func observe(records []event.Record) []event.Record {
	for _, r := range records {
		r.Event.WouldRefuse, r.Event.Reason, r.Event.Link, r.Event.LinkAgent = true, "deny by default", 1, r.Event.Agent
	}
	return records
}

// Each check is several requests to a real recorder. -rapid.checks asks for more.
func init() { _ = flag.Set("rapid.checks", "30") } //nolint:gochecknoinits // It must precede the parsing of flags.

func TestTheBoxAsksWhatTheAPIIsAsked(t *testing.T) {
	t.Parallel()
	r := recordertest.Start(t, recordertest.Setup{})
	var records []event.Record
	for i := range 60 {
		ago, agent := time.Duration(i)*time.Hour+time.Minute, []string{"orders", "billing", "analyst"}[i%3]
		one := call(ago, agent, []string{"get", "refund"}[i%2], fmt.Sprint("run", i%4), []string{"", "", "deny by default", "a rule", ""}[i%5])
		if i%7 == 0 {
			one[0].Event.Server, one[1].Event.Server = "desk", "desk"
		}
		if agent == "analyst" && one[1].Event.Outcome == event.OutcomeOK {
			observe(one)
		}
		records = append(records, one...)
	}
	r.Record(records...)
	v, api := signedIn(t, r, recordertest.Reader), r.As(recordertest.Reader)
	parts := []struct {
		spellings []string
		add       func(*pb.Filter)
	}{
		{[]string{"agent:orders", "Agent: orders", `agent:"orders"`}, func(f *pb.Filter) { f.Agent = append(f.Agent, "orders") }},
		{[]string{"agent:analyst"}, func(f *pb.Filter) { f.Agent = append(f.Agent, "analyst") }},
		{[]string{"tool:shop__refund", "tool:shop/refund"}, func(f *pb.Filter) { f.Tool = append(f.Tool, "shop__refund") }},
		{[]string{"tool:desk__get"}, func(f *pb.Filter) { f.Tool = append(f.Tool, "desk__get") }},
		{[]string{"tool:get"}, func(f *pb.Filter) { f.Tool = append(f.Tool, "get") }},
		{[]string{"refused", "outcome:refused"}, func(f *pb.Filter) { f.Outcome = []string{"refused"} }},
		{[]string{"run1", "run-id:run1"}, func(f *pb.Filter) { f.RunId = []string{"run1"} }},
		{[]string{"deny by default", "default deny", `reason:"deny by" default`}, func(f *pb.Filter) { f.Reason = []string{"deny by default"} }},
		{[]string{"would_refuse:true"}, func(f *pb.Filter) { f.WouldRefuse = new(true) }},
		{[]string{"until:5h"}, func(f *pb.Filter) { f.Until = "5h" }},
	}
	rapid.Check(t, func(rt *rapid.T) {
		filter, words := &pb.Filter{Since: "50h"}, []string{}
		for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(parts)-1), 0, 4, rapid.ID).Draw(rt, "parts") {
			parts[i].add(filter)
			words = append(words, rapid.SampledFrom(parts[i].spellings).Draw(rt, "spelling"))
		}
		counted, err := api.CountCalls(t.Context(), &pb.CountEventsRequest{Filter: filter})
		page := v.get("/?since=50h&q=" + url.QueryEscape(strings.Join(words, " ")))
		total := page.links(`id="total">(\d+) call`)
		if err != nil || len(total) != 1 || total[0] != fmt.Sprint(counted.Total) || len(page.links(callLinks)) != int(counted.Total) {
			rt.Fatalf("%q shows %v, and the API counts %v (%v)", words, total, counted, err)
		}
	})

	// An observed agent is not among the refused, in the list or in the counts beside it.
	for _, path := range []string{"/", "/?q=deny+by+default", "/?q=would_refuse:true", "/?show=events"} {
		page := v.get(path)
		counts := page.links(facetCounts)
		for i, link := range page.links(facetLinks) {
			v.get(link).want(t, http.StatusOK, `id="total">`+counts[i]+" ")
		}
	}
	v.get("/agents/orders?since=soon").want(t, http.StatusBadRequest, `id="since-mistake"`)
}

func TestTheSearchPageKeepsOnlyWhatWasChosen(t *testing.T) {
	t.Parallel()
	r := recordertest.Start(t, recordertest.Setup{})
	r.Record(call(time.Minute, "orders", "get", "triage:4711", "")...)
	v := signedIn(t, r, recordertest.Reader)
	for path, kept := range map[string]bool{"/?q=code:unauthenticated": false, "/?show=events": true} {
		page := v.get(path)
		page.want(t, http.StatusOK, " events</strong>")
		if got := len(page.links(`name="(show)"`)) > 0; got != kept {
			t.Errorf("after %s, the next search is of events: %v", path, got)
		}
	}
	v.get("/?q=triage:4711").want(t, http.StatusOK, `id="total">1 call`)
	v.get("/?since=Jan+1").want(t, http.StatusOK, fmt.Sprint(time.Now().UTC().Year(), "-01-01 to now"))
	if to := v.get("/?q=orders+since:30d&range=1h").at; strings.Contains(to, "30d") || !strings.Contains(to, "q=orders") {
		t.Errorf("a preset leads to %s", to)
	}
}

func TestARunNamedLikeAToolDoesNotTakeOverTheWord(t *testing.T) {
	t.Parallel()
	r := recordertest.Start(t, recordertest.Setup{})
	r.Record(slices.Concat(call(time.Minute, "orders", "refund", "a", ""), call(time.Minute, "orders", "refund", "b", ""),
		call(time.Minute, "orders", "get", "refund", ""))...)
	v := signedIn(t, r, recordertest.Reader)
	page := v.get("/?q=refund").want(t, http.StatusOK, `id="total">2 calls`)
	v.get(page.links(`instead for <a href="([^"]+)"`)[0]).want(t, http.StatusOK, `id="total">1 call`, "run_id:refund")
}

func TestTheListOfRunsCountsCallsAsASearchDoes(t *testing.T) {
	t.Parallel()
	r := recordertest.Start(t, recordertest.Setup{})
	one := func(reason string) []event.Record { return call(48*time.Hour, "orders", "get", "burst", reason) }
	r.Record(slices.Concat(one(""), one("a rule"), one("too many")[1:], one("")[:1])...)
	expect.NoError(t, r.Gateway.Close(t.Context()))
	var run *pb.Run
	expect.Eventually(t, "the call with no ending", func() bool {
		run = expect.Value(r.As(recordertest.Reader).ListRuns(t.Context(), &pb.ListRunsRequest{}))(t).Runs[0]
		return run.Unknown == 1
	})
	if run.Calls != 4 || run.Refused != 2 {
		t.Errorf("got %v", run)
	}
	v := signedIn(t, r, recordertest.Reader)
	v.get("/runs?since=7d").want(t, http.StatusOK, "1 unknown")
	v.get("/runs?since=1h").want(t, http.StatusOK, "No run started in this period")
}

func TestACallsPageSaysWhatHappened(t *testing.T) {
	t.Parallel()
	r := recordertest.Start(t, recordertest.Setup{})
	stranger := &pb.Event{Kind: event.KindAuthFailed, Code: event.CodeUnauthenticated, Reason: "the token names no agent", CallId: event.NewCallID()}
	withMeta := call(0, "orders", "get", "", "")
	withMeta[0].Meta = []byte(`{"locale":"sv"}`)
	r.Record(append(withMeta, event.Record{Event: stranger})...)
	v := signedIn(t, r, recordertest.Reviewer)
	if page := v.get("/calls/"+stranger.CallId).want(t, http.StatusOK, "turned away", "names no agent"); strings.Contains(page.body, "running") {
		t.Error("a request with a bad token is said to be running")
	}
	if page := v.get("/calls/" + withMeta[0].Event.CallId); strings.Count(page.body, "locale") != 1 {
		t.Errorf("_meta is shown %d times", strings.Count(page.body, "locale"))
	}
}
