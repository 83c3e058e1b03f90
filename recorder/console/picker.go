package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/flightrec/flightrec/internal/clock"
	"github.com/flightrec/flightrec/recorder/console/query"
)

// allTime is the value of the preset that has no start.
const allTime = "all"

// picker is the menu of time ranges. Its controls belong to the form around it, so
// choosing one keeps whatever else was typed.
type picker struct {
	period
	Label    string
	Presets  []preset
	From, To timeField
}

type preset struct {
	Label, Value string
	Current      bool
}

// timeField is one end of a range, with what is wrong with it.
type timeField struct{ Label, Name, Example, Text, Mistake string }

// newPicker offers some ages, of which "" is all time.
func newPicker(p period, ages ...string) picker {
	names := map[string]string{
		"": "All time", "15m": "Last 15 minutes", "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours",
		"7d": "Last 7 days", "30d": "Last 30 days", "90d": "Last 90 days", "180d": "Last 180 days", "365d": "Last 365 days",
	}
	menu := picker{
		period: p,
		From:   timeField{Label: "From", Name: "since", Example: "2027-01-31, or 3h"},
		To:     timeField{Label: "To", Name: "until", Example: "now"},
	}
	now := time.Now()
	since, until := menu.From.show(p.Since, 0, now), menu.To.show(p.Until, clock.Day, now)
	if !menu.Wrong() && !until.IsZero() && !since.Before(until) {
		menu.To.Mistake = "the end must be after the start"
	}
	menu.Label = fmt.Sprintf("%.19s to %.19s", cmp.Or(menu.From.Text, "The start"), cmp.Or(menu.To.Text, "now"))
	for _, age := range ages {
		current := p == period{Since: age}
		menu.Presets = append(menu.Presets, preset{names[age], cmp.Or(age, allTime), current})
		if current {
			menu.Label = names[age]
		}
	}
	return menu
}

// show fills the field with a time of the API, and returns that time. A midnight is
// shown as a date: for an end, that of the day before, which the range includes.
func (f *timeField) show(text string, dateBefore time.Duration, now time.Time) time.Time {
	f.Text = text
	if text == "" {
		return time.Time{}
	}
	t, err := clock.ParseTime(text, now)
	if err != nil {
		f.Mistake = err.Error()
	} else if later, _ := clock.ParseTime(text, now.Add(time.Nanosecond)); later.Equal(t) { // It is no age.
		f.Text = t.UTC().Format(clock.Layout + ".999999999")
		if strings.HasSuffix(f.Text, " 00:00:00") {
			f.Text = t.Add(-dateBefore).UTC().Format(time.DateOnly)
		}
	}
	return t
}

// Wrong reports whether either field has a mistake.
func (p picker) Wrong() bool { return p.From.Mistake != "" || p.To.Mistake != "" }

// chosenPreset returns the plain address of a page that was asked for by a preset or by Live.
func chosenPreset(r *http.Request) (to string, chosen bool) {
	form, fragment := maps.Clone(r.Form), ""
	age, follow := form.Get("range"), form.Get("follow")
	if age != "" {
		form.Set("since", strings.TrimPrefix(age, allTime))
		form.Del("until")
		if q, _ := query.Parse(form.Get("q")); q.Get("since")+q.Get("until") != "" {
			form.Set("q", newSearch(q).Query.String()) // The choice came later than these.
		}
	}
	if follow != "" {
		form.Set("live", on(follow == "on"))
		fragment = "#live" // The button keeps the keyboard's focus.
	}
	if follow == "on" {
		form.Del("until")
	}
	var pairs []string
	for name, values := range form {
		for _, value := range values {
			if name != "range" && name != "follow" {
				pairs = append(pairs, name, value)
			}
		}
	}
	return address(r.URL.EscapedPath(), pairs...) + fragment, age != "" || follow != ""
}

// periodPage asks again for a time range.
type periodPage struct {
	Picker picker
	// Others are the address's other parameters.
	Others url.Values
}

// wrongPeriod returns a page on which to mend the time range, if that is why a page failed.
func wrongPeriod(r *http.Request, err error) (_ page, wrong bool) {
	if err == nil {
		return page{}, false
	}
	p := periodPage{newPicker(periodOf(r.Form, ""), "24h", "7d", "90d"), maps.Clone(r.Form)}
	p.Others.Del("since")
	p.Others.Del("until")
	return page{template: "period", Title: "Time range", status: http.StatusBadRequest, Data: p}, p.Picker.Wrong()
}
