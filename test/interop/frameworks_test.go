//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flightrec/flightrec/internal/expect"
	"github.com/flightrec/flightrec/internal/testenv"
	"github.com/flightrec/flightrec/test/harness"
)

// scriptedCall is a call for the model to make, and a piece of the result that shows that it ran.
type scriptedCall struct{ tool, arguments, proof string }

// chatRequest is all that a model learns of its tools and their results.
type chatRequest struct {
	Tools []struct {
		Function struct {
			Name, Description string
			Parameters        map[string]any
		}
	}
	Messages []struct {
		Role    string
		Content json.RawMessage
	}
}

// incidental is what differs from run to run: the clock, and the id and the prefix that the gateway adds.
var incidental = regexp.MustCompile(`order-db__|\d{4}-\d\d-\d\dT[\d:.-]+Z|\d+:\d\d:\d\d.[AP]M|,?\\"_meta\\":\{\\"flightrec/call_id\\":\\"[\w-]+\\"\}`)

func (r chatRequest) results() (texts []string) {
	for _, m := range r.Messages {
		if m.Role == "tool" {
			texts = append(texts, incidental.ReplaceAllString(string(m.Content), ""))
		}
	}
	return texts
}

// offered leaves out the tools' names, which have their server's before them at the gateway,
// and simulate-research-query, which runs only as a task and so is not listed there.
func (r chatRequest) offered(t *testing.T) (tools []string) {
	for _, tool := range r.Tools {
		if !strings.Contains(tool.Function.Name, "simulate") || !strings.Contains(tool.Function.Name, "research") {
			tools = append(tools, tool.Function.Description+" "+asJSON(t, tool.Function.Parameters))
		}
	}
	slices.Sort(tools)
	return tools
}

// scriptedModel makes one call of its script in each turn, under whatever name it is offered.
type scriptedModel struct {
	script []scriptedCall
	mu     sync.Mutex
	last   chatRequest
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request chatRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	m.last = request
	m.mu.Unlock()
	turn, finish, message := len(request.results()), "stop", `"content":"Done."`
	for _, tool := range request.Tools {
		if turn < len(m.script) && strings.HasSuffix(strings.ReplaceAll(tool.Function.Name, "-", "_"), m.script[turn].tool) {
			finish, message = "tool_calls", fmt.Sprintf(`"content":null,"tool_calls":[{"id":"call_%d","type":"function","function":{"name":%q,"arguments":%q}}]`,
				turn, tool.Function.Name, m.script[turn].arguments)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id":"c%d","object":"chat.completion","model":"scripted","choices":[{"index":0,"finish_reason":%q,"message":{"role":"assistant",%s}}]}`, turn, finish, message)
}

// frameworkServer is a server in the form that agent.mjs and config.yaml both take.
type frameworkServer struct {
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// run has a framework's agent follow the script, and returns the model's last request.
func (m *scriptedModel) run(t *testing.T, framework, baseURL string, servers map[string]frameworkServer) chatRequest {
	t.Helper()
	_, err := node(t, nil, "agent.mjs", framework, asJSON(t, map[string]any{"baseURL": baseURL, "apiKey": harness.Token("trial"), "servers": servers}))
	expect.NoError(t, err)
	m.mu.Lock()
	defer m.mu.Unlock()
	if results := m.last.results(); len(results) != len(m.script) {
		t.Fatalf("the agent stopped before %s, after %.300q", m.script[len(results)].tool, results)
	}
	return m.last
}

// The agent has no grant and no server has a setting, as on the first day of a roll-out.
// Both its tools and its model are reached through the gateway.
func TestFrameworksGiveAnObservedAgentTheSameResults(t *testing.T) {
	t.Parallel()
	dir := expect.Value(filepath.EvalSymlinks(t.TempDir()))(t)
	const pixel = "\x89PNG\r\n\x1a\n"
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "a.png"), []byte(pixel), 0o600))
	page := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Orders</title><h1>ord-1 is paid</h1>")
	}))
	servers := map[string]frameworkServer{
		"everything": {Command: program(t, "mcp-server-everything"), Args: []string{"stdio"}},
		"filesystem": {Command: program(t, "mcp-server-filesystem"), Args: []string{dir}},
		"memory":     {Command: program(t, "mcp-server-memory"), Args: []string{"stdio"}, Env: map[string]string{"MEMORY_FILE_PATH": filepath.Join(dir, "memory")}},
		"order-db":   {Command: program(t, "mcp-server-postgres"), Args: []string{testenv.Postgres(t)}},
		"playwright": {Command: program(t, "playwright-mcp"), Cwd: dir, Args: []string{
			"--headless", "--isolated", "--no-sandbox", "--viewport-size", "320x200", "--executable-path", harness.Chromium(t), "--timeout-action", "60000",
			"--output-dir", dir, // Results name it, and each child would have its own.
		}},
	}
	model := &scriptedModel{script: []scriptedCall{
		{"echo", `{"message":"é \"<b>\""}`, "Echo"},
		{"get_sum", `{"a":1.5,"b":2}`, "3.5"},
		{"get_structured_content", `{"location":"Chicago"}`, "temperature"},
		{"get_tiny_image", `{}`, "image"},
		{"get_resource_links", `{"count":2}`, "resource"},
		{"get_resource_reference", `{"resourceType":"Text","resourceId":1}`, "Resource 1"},
		{"gzip_file_as_resource", `{"name":"a.gz","data":"data:text/plain,hello","outputType":"resource"}`, ""},
		{"write_file", fmt.Sprintf(`{"path":%q,"content":%q}`, dir+"/a.txt", strings.Repeat("a line\n", 2000)), "Successfully"},
		{"read_text_file", fmt.Sprintf(`{"path":%q}`, dir+"/a.txt"), "a line"},
		{"read_text_file", fmt.Sprintf(`{"path":%q}`, dir+"/missing"), "ENOENT"},
		{"read_media_file", fmt.Sprintf(`{"path":%q}`, dir+"/a.png"), ""},
		{"create_entities", `{"entities":[{"name":"ord-1","entityType":"order","observations":["paid"]}]}`, "ord-1"},
		{"search_nodes", `{"query":"paid"}`, "ord-1"},
		{"delete_entities", `{"entityNames":["ord-1"]}`, "deleted"},
		{"query", `{"sql":"select 9007199254740993::bigint as id, 'password=hunter2' as note"}`, "9007199254740993"},
		{"query", `{"sql":"select * from missing"}`, ""},
		{"browser_navigate", fmt.Sprintf(`{"url":%q}`, page), "Orders"},
		{"browser_snapshot", `{}`, "ord-1 is paid"},
		{"browser_take_screenshot", `{"type":"png","scale":"css"}`, "Screenshot"},
		{"browser_close", `{}`, ""},
	}}
	modelURL := serve(t, model)
	up := harness.NewSite(t, harness.Options{
		External: true,
		Config:   fmt.Sprintf("mcp_servers: %s\nmodel_providers: {scripted: {api: openai, url: %q}}\n", asJSON(t, servers), modelURL),
		Access:   "agents: {trial: {mode: observe, token_sha256: [SHA(trial)]}}",
	}).Up()
	awaitServers(t, up, "trial", "everything", "filesystem", "memory", "order-db", "playwright")
	gateway := map[string]frameworkServer{"fr": {URL: up.GatewayURL + "/mcp", Headers: map[string]string{"Authorization": "Bearer " + harness.Token("trial")}}}

	for _, framework := range []string{"openai-agents", "vercel-ai", "langchain"} {
		t.Run(framework, func(t *testing.T) {
			direct := model.run(t, framework, modelURL+"/v1", servers)
			through := model.run(t, framework, up.GatewayURL+"/model/scripted/v1", gateway)
			got := through.results()
			for i, want := range direct.results() {
				if call := model.script[i]; got[i] != want || !strings.Contains(want, call.proof) {
					t.Errorf("%s gave\n%.700s\nand directly\n%.700s", call.tool, got[i], want)
				}
			}
			got, want := through.offered(t), direct.offered(t)
			if len(got) != len(want) {
				t.Fatalf("the model is offered %d tools, and directly %d", len(got), len(want))
			}
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("a tool is\n%.2000s\nand directly\n%.2000s", got[i], want[i])
				}
			}
		})
	}
}
