package redact

import (
	"bytes"
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// nearMisses wake a rule, and when repeated show whether it reads the same text again.
func nearMisses() []string {
	return []string{
		"PWD=/", "sk-", "-eyJ", "a://", "token:", ":", "Bearer ", "Basic -", "[", "-", "\\", "a token: b", `x{"a":`, `{"a":x`, `{"`, `{ `,
		"a://b:/", "a://b:c/", " -p", "mysql; -p ", "\nsecret: |", "value:", "a&", "password '", `pwd="`, `pwd=\\\"`, "pwd=\"$( ", "<pwd ", "ENV ", "curl -u ",
		"-----BEGIN PRIVATE KEY-----", "\n- --pwd", "cookie:=", "_", "set a_", "@tcp(", "f('", "(pwd) values (", "a,pwd\n", "\n", " ", `"`, "pwd =(",
		`- textbox "pwd" `, "- textbox \"pwd\":\n", `machine a.b password \"`, "password ", "sig=", "A_", "<tr><th>pwd<td>", "<tr ", "pwd | ",
		"a,pwd\n\",\"\n", ").fill(", "getBy('pwd').fill('",
		"a  pwd\n-  -\n", "- -\n", "-[ RECORD 1 ]\n", "COPY t (pwd) FROM stdin;\n",
		"- table\n - row \"a\"\n  - cell \"b\"\n", "- table\n", "a,pwd\n\n", "pwd= ", "#,pwd\n", "#,", "a,pwd\r",
		"create table t(", "create table t(pwd)", "\"a\\n\"\n", "pwd := ",
		"<input a=", `<input a="`, "<input id=pwd value=", "pwd=[", "pwd={", "pwd={a1;", "a@(", " aws_token", `{"r":[[1],"columns":["pwd"],`, "--pwd \\\n",
	}
}

func repeated(start, unit string, size int) []byte {
	return []byte(quote(start + strings.Repeat(unit, size/len(unit)+1)))
}

// cpuTime is the least of a few runs. Unlike the clock, it does not count other processes.
func cpuTime(run func()) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	least := time.Hour
	for range 2 {
		before := used()
		run()
		least = min(least, used()-before)
	}
	return least
}

// checkLinear compares one long text with the same bytes in sixteen short ones. If time
// grew with the square of the length, the long one would take sixteen times as long.
func checkLinear(t *testing.T, r *Redactor, start, unit string) {
	t.Helper()
	const pieces, size = 16, 2 * windowAhead
	short, long := repeated(start, unit, size), repeated(start, unit, pieces*size)
	_, secrets := r.Arguments(short)
	whole := cpuTime(func() { r.Result(long, secrets) })
	if whole < 20*time.Millisecond {
		return
	}
	apart := cpuTime(func() {
		for range pieces {
			r.Result(short, secrets)
		}
	})
	if whole > 5*apart {
		t.Errorf("%q and then %q repeated take %v in one piece, and %v in %d", start, unit, whole, apart, pieces)
	}
}

func TestTimeGrowsOnlyWithLength(t *testing.T) {
	r := newRedactor(t, "a.b")
	for _, unit := range nearMisses() {
		checkLinear(t, r, "", unit)
	}
	checkLinear(t, r, strings.Repeat("[", 4000)+"{", `"b":1,`)
	checkLinear(t, r, "pwd=aaaaaaaa ", "a")
	for _, row := range []string{"\",\"\n", "a\",\"b\n", "1,\"\"\"\n", "1,2,3\n"} {
		checkLinear(t, r, "id,pwd\n", row)
	}
	checkLinear(t, r, "a  pwd\n-  "+strings.Repeat("-", 4000), "\nb  c")
}

func FuzzTimeGrowsOnlyWithLength(f *testing.F) {
	f.Add(`{"pwd":`, "PWD=/")
	f.Add("id,pwd\n", `pwd=\"`)
	r := newRedactor(f, "a.b")
	f.Fuzz(func(t *testing.T, start, unit string) {
		if unit != "" && len(start)+len(unit) < windowBehind {
			checkLinear(t, r, start, unit)
		}
	})
}

// checkWhole checks that JSON stays JSON, and that the secrets are all that is missing.
func checkWhole(t interface{ Fatalf(string, ...any) }, r *Redactor, in []byte) {
	got, secrets := r.Arguments(in)
	var restored []byte
	copied := 0
	for _, secret := range secrets {
		if mark := bytes.Trim(got[secret.Start:secret.End], `\"`); string(mark) != Marker || len(secret.Text) == 0 {
			t.Fatalf("%s became %s, with the mark %s", in, got, mark)
		}
		restored, copied = append(append(restored, got[copied:secret.Start]...), secret.Text...), secret.End
	}
	echoed, _ := r.Result(in, secrets)
	if !bytes.Equal(append(restored, got[copied:]...), in) || json.Valid(in) && (!json.Valid(got) || !json.Valid(echoed)) {
		t.Fatalf("%s became %s, and as a result %s", in, got, echoed)
	}
}

func TestJSONStaysJSONAndNothingElseIsLost(t *testing.T) {
	r := newRedactor(t, "a.b")
	pieces := append(nearMisses(), "}", "]", ",", "1234", "é", `{"a":{"b":`, `{"pwd":`, "pwd=", "ghp_"+random, "'", "|", ")", "\t", "山", "  ", ">")
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, "pieces"), "")
		for range 3 {
			checkWhole(t, r, []byte(text))
			text = `{"pwd":7777,"t":` + quote(text) + `}`
		}
	})
}

func FuzzJSONStaysJSONAndNothingElseIsLost(f *testing.F) {
	for _, marked := range textCases() {
		if in, _ := split(marked); len(in) < windowBehind {
			f.Add(in)
		}
	}
	f.Add(`{"a":{"b":[1,"\ud83d\ude00"]},"token":{"x":2},"t":"{\"pwd\":1}"}`)
	f.Add("- textbox \"pwd\":\r- /placeholder:")
	r := newRedactor(f, "a.b")
	f.Fuzz(func(t *testing.T, text string) {
		checkWhole(t, r, []byte(text))
		checkWhole(t, r, []byte(quote(text)))
	})
}
