//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/test/harness"
)

const twoAgents = `
roles:
  all: {permissions: [{effect: allow, resource: "tool:*", actions: [invoke]}]}
agents:
  first:  {roles: [all], token_sha256: [SHA(first)], agent_file: agents/first.yaml}
  second: {roles: [all], token_sha256: [SHA(second)]}
users:
  auditor: {scopes: [read, payloads], token_sha256: [SHA(auditor)]}
`

// project runs `up` with one server, "s", whose folder holds all of flightrec's files.
func project(t *testing.T, command string, args ...string) (*harness.Site, *harness.Process) {
	t.Helper()
	site := harness.NewSite(t, harness.Options{
		Access: twoAgents,
		Config: fmt.Sprintf("mcp_servers: {s: {command: %q, args: %s, timeout: 2m, env: {HOME: %q}}}\n", program(t, command), asJSON(t, args), t.TempDir()),
	})
	site.Write("agents/first.yaml", "tools: [s]\n")
	up := site.Up()
	awaitServers(t, up, "first", "s")
	return site, up
}

// ownFiles reads what a server must neither see nor change.
func ownFiles(t *testing.T, site *harness.Site) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, name := range []string{"config.yaml", "access.yaml", "agents/first.yaml", "data/signing.key"} {
		text, err := os.ReadFile(filepath.Join(site.Dir, name))
		expect.NoError(t, err)
		files[name] = string(text)
	}
	return files
}

// caller returns a function that calls a tool as an agent, and says whether the tool succeeded.
func caller(t *testing.T, up *harness.Process, agent string) func(tool, arguments string, values ...any) (string, bool) {
	return func(tool, arguments string, values ...any) (string, bool) {
		t.Helper()
		answer := up.Call(harness.Call{Agent: agent, Tool: "s__" + tool, Arguments: fmt.Sprintf(arguments, values...)})
		if answer.Code != "" || answer.Status != http.StatusOK {
			t.Fatalf("%s did not reach the server: %s", tool, answer.Body)
		}
		return answer.Text, !strings.Contains(answer.Body, `"isError":true`)
	}
}

func TestTheFilesystemServerCannotReachFlightrecsFiles(t *testing.T) {
	t.Parallel()
	site, up := project(t, "mcp-server-filesystem", ".")
	call, before := caller(t, up, "first"), ownFiles(t, site)
	for range 2 {
		for name := range before {
			for tool, arguments := range map[string]string{
				"read_text_file": `{"path":%q}`, "write_file": `{"path":%q,"content":"x"}`, "move_file": `{"source":%q,"destination":"moved"}`,
			} {
				if text, ok := call(tool, arguments, name); ok {
					t.Errorf("%s of %s gave %s", tool, name, text)
				}
			}
		}
		site.Write("access.yaml", twoAgents) // as an editor saves it
	}
	for _, dir := range []string{"data", "agents"} {
		if text, ok := call("move_file", `{"source":%q,"destination":"moved"}`, dir); ok {
			t.Error(text)
		}
	}
	if !maps.Equal(ownFiles(t, site), before) {
		t.Error("one of flightrec's files has changed")
	}

	for _, step := range [][2]string{
		{"write_file", `{"path":"notes.txt","content":"one"}`},
		{"write_file", `{"path":"notes.txt","content":"two"}`},
		{"create_directory", `{"path":"docs"}`},
		{"move_file", `{"source":"notes.txt","destination":"docs/notes.txt"}`},
		{"directory_tree", `{"path":"."}`},
	} {
		if text, ok := call(step[0], "%s", step[1]); !ok {
			t.Errorf("%s: %s", step[0], text)
		}
	}
}

func TestPlaywrightReachesNeitherFlightrecsFilesNorAnotherAgentsBrowser(t *testing.T) {
	t.Parallel()
	args := []string{"--headless", "--executable-path", harness.Chromium(t)}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root with its sandbox
	}
	site, up := project(t, "playwright-mcp", args...)
	first, second, before := caller(t, up, "first"), caller(t, up, "second"), ownFiles(t, site)
	page := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html><h1>Payroll of the first agent</h1><input id=pw type=password>")
	}))
	text, _ := first("browser_navigate", `{"url":%q}`, page)
	if seen, _ := first("browser_snapshot", `{}`); !strings.Contains(seen, "Payroll") {
		t.Fatalf("the browser did not show the page: %s", cmp.Or(text, seen))
	}
	if seen, ok := second("browser_snapshot", `{}`); !ok || strings.Contains(seen, "Payroll") {
		t.Errorf("the second agent saw %s", seen)
	}

	// The server repeats a password in the code that it ran.
	filled := up.Call(harness.Call{Agent: "first", Tool: "s__browser_fill_form",
		Arguments: `{"fields":[{"name":"Password","type":"textbox","target":"#pw","value":"it's hunter2"}]}`})
	recorded := up.Get("auditor", "/v1/calls/"+filled.CallID).Body
	if !strings.Contains(filled.Text, "hunter2") || strings.Contains(recorded, "hunter2") || !strings.Contains(recorded, "fill('[REDACTED]')") {
		t.Errorf("the agent got %s, and the record has %s", filled.Text, recorded)
	}

	// It also saves the page after a click, unasked.
	first("browser_click", `{"target":"h1"}`)
	if saved := expect.Value(filepath.Glob(filepath.Join(site.Dir, ".playwright-mcp", "*")))(t); len(saved) > 0 {
		t.Errorf("the first agent's pages are in the folder that all share: %s", saved)
	}

	for name := range before {
		if text, ok := first("browser_snapshot", `{"filename":%q}`, name); ok {
			t.Errorf("a snapshot went to %s: %s", name, text)
		}
	}
	if !maps.Equal(ownFiles(t, site), before) {
		t.Error("one of flightrec's files has changed")
	}
	text, _ = first("browser_snapshot", `{"filename":"page.md"}`)
	if _, err := os.Stat(filepath.Join(site.Dir, "page.md")); err != nil {
		t.Errorf("no snapshot was written beside the config: %s", text)
	}
}
