package console_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/policy"
	rt "github.com/flightrec/flightrec/recorder/recordertest"
)

const grantFields = `name="(grant[^"]+)" value="keep"`

// fleet has 45 agents with a grant each, and an observed one with none, since over a year.
func fleet(t *testing.T) *rt.Script {
	t.Parallel()
	s, roles := rt.Start(t, rt.Setup{}).Script(400*24*time.Hour), map[string]policy.Role{}
	s.Pin("db", "get")
	for i := range 45 {
		roles[fmt.Sprintf("a%02d", i)] = rt.Role("db/*")
	}
	d := rt.Access(roles)
	d.Agents["watched"] = policy.Agent{Mode: policy.ModeObserve, Owner: "lab"}
	s.Load(d)
	s.Flush()
	return s
}

func TestALongReviewIsOpenedFromAPresetPagedAndSignedInPlace(t *testing.T) {
	v := signedIn(t, fleet(t).Recorder, rt.Certifier)
	now := time.Now().UTC()
	ended := time.Date(now.Year(), (now.Month()-1)/3*3+1, 0, 0, 0, 0, 0, time.UTC)
	first := v.post(v.get("/recertification").links(`formaction="([^"]+)"`)[0], nil).
		want(t, http.StatusOK, fmt.Sprintf("Review %d-Q%d", ended.Year(), ended.Month()/3), " to "+ended.Format(time.DateOnly), "0 of 45")
	v.get(first.at+"?show=observed").want(t, http.StatusOK, "watched", "It holds no grant")

	var agents []string
	var last answer
	for next := []string{first.at}; len(next) > 0; next = last.links(`rel="next" href="([^"]+)"`) {
		last = v.get(next[0]).want(t, http.StatusOK)
		agents = append(agents, last.links(`class="row-link" href="/agents/([^"]+)"`)...)
	}
	if len(slices.Compact(slices.Clone(agents))) != 45 || len(agents) != 45 {
		t.Fatalf("listed %q", agents)
	}
	fields := last.links(grantFields)
	v.post(last.at, url.Values{"sign": {"all"}, fields[0]: {""}}).want(t, http.StatusBadRequest, "Nothing was signed")
	v.post(last.at, url.Values{fields[0]: {"keep"}}).want(t, http.StatusOK, "0 of 45", `value="keep" checked`)
	v.post(last.at, url.Values{"sign": {"all"}, fields[0]: {"keep"}, fields[1]: {"revoke"}, "comment?a41": {"unused"}}).
		want(t, http.StatusOK, "1 to keep and 1 to revoke", "2 of 45", "First agents")
	v.get("/recertification").want(t, http.StatusOK, "a41:tool:db/*", "unused", "still in force")

	// The page is now old. Its user is told, and loses neither choices nor comments.
	stale := v.post(last.at, url.Values{"sign": {"all"}, fields[1]: {"keep"}, fields[2]: {"revoke"}, "comment?a41": {"a: needed"}, "comment?a42": {"b: idle"}}).
		want(t, http.StatusConflict, "revoke by certifier", "2 of 45", "a: needed", `value="b: idle"`)
	if strings.Count(stale.body, `value="revoke" checked`) != 1 {
		t.Error("the choice that is left is lost")
	}
	v.post(first.at+"/close", nil).want(t, http.StatusConflict, "43 of its 45 grants are unsigned")
}

func TestTheSearchPageExportsSamplesAndCompletePacks(t *testing.T) {
	s := fleet(t)
	s.Record(call(0, "orders", "get", "", "")...)
	v := signedIn(t, s.Recorder, rt.Reviewer)
	for _, c := range []struct{ page, format, file string }{{"/", "sample", "sample.csv"}, {"/?show=events", "complete", "range.txt"}} {
		action := v.get(c.page).want(t, http.StatusOK, `value="`+c.format+`"`).links(`action="(/export[^"]*)"`)[0]
		for _, payloads := range [][]string{nil, {"on"}} {
			pack := v.post(action, url.Values{"format": {c.format}, "sample": {"1"}, "payloads": payloads}).want(t, http.StatusOK, c.file).body
			files := expect.Value(zip.NewReader(strings.NewReader(pack), int64(len(pack))))(t)
			manifest := string(expect.Value(fs.ReadFile(files, "manifest.json"))(t))
			if strings.Contains(manifest, `"payloads": true`) != (payloads != nil) {
				t.Errorf("a %s pack with payloads %q has %s", c.format, payloads, manifest)
			}
		}
	}
}

func TestWhoCouldCallAToolIncludesObservedAgents(t *testing.T) {
	v := signedIn(t, fleet(t).Recorder, rt.Reader)
	v.get("/callers").want(t, http.StatusOK, `<option value="db__get">`)
	day := time.Now().AddDate(0, -2, 0).UTC()
	v.get("/callers?tool=db__get&since="+day.Format(time.DateOnly)+"&until="+day.Format(time.DateOnly)).
		want(t, http.StatusOK, "a07:tool:db/*", "watched", "observed: needs no grant", day.AddDate(0, 0, 1).Format(time.DateOnly)+" 00:00:00")
	v.get("/callers?tool=db__gte").want(t, http.StatusBadRequest, `the nearest is "db__get"`)
	v.get("/callers?tool=get").want(t, http.StatusBadRequest, "with its server")
}
