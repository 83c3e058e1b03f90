package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/test/workload"
)

// method is one question, as each interface asks it. What an interface lacks is empty.
type method struct {
	name  string
	grpc  func(context.Context) error
	rest  string // a path; a POST has its body after a space
	cli   string
	page  string
	limit time.Duration // of the API's answer, if it has a target
}

const pageLimit = 300 * time.Millisecond

func unary[In, Out any](call func(context.Context, *In, ...grpc.CallOption) (*Out, error), in *In) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := call(ctx, in)
		return err
	}
}

func streamed[In, Out any](call func(context.Context, *In, ...grpc.CallOption) (grpc.ServerStreamingClient[Out], error), in *In) func(context.Context) error {
	return func(ctx context.Context) error {
		stream, err := call(ctx, in)
		for err == nil {
			_, err = stream.Recv()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

// methods lists the questions. access is a file with the policy that is in force.
func (q *querier) methods(access string, replay *pb.ReplayPolicyRequest) []method {
	c, e, agent, since := q.client, q.sample, workload.Agent(0), q.at(-0.01)
	refused, hour := &pb.Filter{Reason: []string{"deny by default"}}, q.last.Add(-time.Hour).Format(time.RFC3339)
	day, end := q.last.Add(-24*time.Hour).Format(time.RFC3339), q.last.Add(time.Second).Format(time.RFC3339)
	replayJSON, _ := protojson.Marshal(replay)
	value := q.shape.OrderID(q.events / 4)
	server, tool := workload.Tool(0)
	return []method{
		{"Search, everything", unary(c.SearchEvents, &pb.SearchEventsRequest{OmitPayloads: true}),
			"/v1/events?omit_payloads=true", "search", "/?since=" + since, 0},
		{"Search by reason", unary(c.SearchEvents, &pb.SearchEventsRequest{Filter: refused, OmitPayloads: true}),
			"/v1/events?reason=deny+by+default&omit_payloads=true", "search --reason default", "/?q=deny+by+default&since=" + since, 0},
		{"Search, 1,000 with payloads", unary(c.SearchEvents, &pb.SearchEventsRequest{Filter: &pb.Filter{Agent: []string{agent}}, PageSize: 1000}),
			"/v1/events?page_size=1000&agent=" + agent, "search --json --limit 1000 --agent " + agent, "", 0},
		{"Search by value", unary(c.SearchEvents, &pb.SearchEventsRequest{Filter: &pb.Filter{Value: []string{value}}}),
			"/v1/events?value=" + value, "search --value " + value, "/?q=value:" + value + "&since=" + since, 0},
		{"Count by agent", unary(c.CountEvents, &pb.CountEventsRequest{GroupBy: []string{"agent"}}),
			"/v1/events:count?group_by=agent", "count --group-by agent", "", 0},
		{"Count by outcome and day", unary(c.CountEvents, &pb.CountEventsRequest{GroupBy: []string{"outcome"}, Interval: "1d"}),
			"/v1/events:count?group_by=outcome&interval=1d", "count --group-by outcome --interval 1d", "", 0},
		{"Calls by reason", unary(c.SearchCalls, &pb.SearchEventsRequest{Filter: refused, OmitPayloads: true}),
			"/v1/calls?reason=deny+by+default&omit_payloads=true", "calls --reason default", "", 0},
		{"Count calls by agent", unary(c.CountCalls, &pb.CountEventsRequest{GroupBy: []string{"agent"}}),
			"/v1/calls:count?group_by=agent", "count --calls --group-by agent", "", 0},
		{"One call", unary(c.GetCall, &pb.GetCallRequest{CallId: e.CallId}),
			"/v1/calls/" + e.CallId, "trace --call-id " + e.CallId, "/calls/" + e.CallId, 0},
		{"Runs of the busiest agent", unary(c.ListRuns, &pb.ListRunsRequest{Agent: agent}), "/v1/runs?agent=" + agent, "runs --agent " + agent, "", 0},
		{"One run", streamed(c.GetAgentTrace, &pb.GetAgentTraceRequest{RunId: e.RunId}),
			"/v1/runs/" + e.RunId + "/agent_trace", "trace --run-id " + e.RunId, "/runs/" + e.RunId, 0},
		{"The latest runs", unary(c.ListRuns, &pb.ListRunsRequest{}), "/v1/runs", "runs", "/runs", 0},
		{"Refusals by agent", unary(c.CountEvents, &pb.CountEventsRequest{Filter: &pb.Filter{Outcome: []string{"refused"}}, GroupBy: []string{"agent"}}),
			"/v1/events:count?outcome=refused&group_by=agent", "count --outcome refused --group-by agent", "", 0},
		{"Who is failing, the last day", unary(c.ListAgents, &pb.ListAgentsRequest{Since: day}),
			"/v1/agents?since=" + day, "agents --since " + day, "/agents?since=" + day, 300 * time.Millisecond},
		{"Who is failing, all time", unary(c.ListAgents, &pb.ListAgentsRequest{Since: since}),
			"/v1/agents?since=" + since, "agents --since " + since, "/agents?since=" + since, 300 * time.Millisecond},
		// With no end, each repeat during ingest would also fetch all that arrived during the one before.
		{"Trace of the busiest agent's last hour", streamed(c.GetAgentTrace, &pb.GetAgentTraceRequest{Agent: agent, Since: hour, Until: end}),
			"/v1/agent_trace?agent=" + agent + "&since=" + hour + "&until=" + end, "trace --agent " + agent + " --since " + hour + " --until " + end, "", 0},
		{"Why the busiest agent fails, all time", unary(c.DiagnoseAgent, &pb.DiagnoseAgentRequest{Agent: agent, Since: since}),
			"/v1/agents/" + agent + ":diagnose?since=" + since, "why " + agent + " --since " + since, "/agents/" + agent + "?since=" + since, 500 * time.Millisecond},
		{"Recertification, all time", unary(c.GetRecertification, &pb.GetRecertificationRequest{Since: since}),
			"/v1/recertification?since=" + since, "recert --since " + since, "", 500 * time.Millisecond},
		{"The same as CSV", streamed(c.ExportRecertification, &pb.ExportRecertificationRequest{Since: since}),
			"/v1/recertification:export?since=" + since, "recert --format csv --since " + since, "", 0},
		{"Proposed access, all time", unary(c.ProposeAccess, &pb.ProposeAccessRequest{Since: since}),
			`/v1/recertification:propose {"since":"` + since + `"}`, "", "", 0},
		{"Who could call a tool", unary(c.ListCallers, &pb.ListCallersRequest{Server: server, Tool: tool}),
			"/v1/recertification:callers?server=" + server + "&tool=" + tool, "recert who " + server + "__" + tool, "", 0},
		{"Replay, all time", unary(c.ReplayPolicy, replay),
			"/v1/policy:replay " + string(replayJSON), "replay --access " + access + " --since " + since, "", 5 * time.Second},
		{"Erasure by value, dry run", unary(c.ErasePayloads, &pb.ErasePayloadsRequest{Filter: &pb.Filter{Value: []string{value}}}),
			`/v1/payloads:erase {"filter":{"value":["` + value + `"]}}`, "erase --value " + value, "", 0},
		{"Evidence pack of one run", streamed(c.ExportEvents, &pb.ExportEventsRequest{Format: "pack", Filter: &pb.Filter{RunId: []string{e.RunId}}}),
			"/v1/events:export?format=pack&run_id=" + e.RunId, "", "", 0},
		{"Inclusion proof", unary(c.GetInclusionProof, &pb.GetInclusionProofRequest{Position: e.Position}),
			fmt.Sprint("/v1/proofs/inclusion?position=", e.Position), "", "", 0},
		{"Proof of one call", unary(c.GetCallProof, &pb.GetCallProofRequest{CallId: e.CallId}), "/v1/calls/" + e.CallId + "/proof", "", "", 0},
		{"Consistency proof", unary(c.GetConsistencyProof, &pb.GetConsistencyProofRequest{FromSize: e.Position}),
			fmt.Sprint("/v1/proofs/consistency?from_size=", e.Position), "", "", 0},
		{"Checkpoint", unary(c.GetCheckpoint, &pb.GetCheckpointRequest{}), "/v1/checkpoint", "checkpoint", "", 0},
		{"Holds", unary(c.ListHolds, &pb.ListHoldsRequest{}), "/v1/holds", "hold list", "", 0},
		{"A descriptor's history", unary(c.GetDescriptorHistory, &pb.GetDescriptorHistoryRequest{Server: server, Tool: tool}),
			"/v1/descriptors:history?server=" + server + "&tool=" + tool, "descriptors history --server " + server + " --tool " + tool, "", 0},
		{"Approvals", unary(c.ListApprovals, &pb.ListApprovalsRequest{}), "/v1/approvals", "approvals list", "/approvals", 0},
		{"Descriptors", unary(c.ListDescriptors, &pb.ListDescriptorsRequest{}), "/v1/descriptors", "descriptors list", "/descriptors", 0},
		{"Status", unary(c.GetStatus, &pb.GetStatusRequest{}), "/v1/status", "status", "/health", 0},
	}
}

// everyMethod times each question through each interface.
func (q *querier) everyMethod(ctx context.Context, r *report) error {
	g, err := workload.New(q.shape)
	if err != nil {
		return err
	}
	document := g.Policy().Document()
	document.ToolPolicy = nil
	text, err := json.Marshal(document) // JSON is also YAML.
	if err != nil {
		return err
	}
	access, err := os.CreateTemp(q.dir, "access-*.yaml")
	if err != nil {
		return err
	}
	defer os.Remove(access.Name())
	if _, err := access.Write(text); errors.Join(err, access.Close()) != nil {
		return err
	}

	replay := &pb.ReplayPolicyRequest{Policy: string(g.Policy().Encoded()), Since: q.at(-0.01)}
	r.table("Each method through each interface: the first answer over gRPC, then medians of 3", "Method", "First", "gRPC", "REST", "CLI", "Console")
	for _, m := range slices.Concat(q.methods(access.Name(), replay), q.actions(), q.decisions()) {
		var first samples
		if err := first.time(func() error { return m.grpc(ctx) }); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		row := []string{m.name, millis(first[0])}
		for _, way := range []struct {
			how   string
			ask   func(context.Context, string) error
			limit time.Duration
		}{
			{m.name, func(ctx context.Context, _ string) error { return m.grpc(ctx) }, m.limit},
			{m.rest, q.rest, m.limit}, {m.cli, q.cli, 0}, {m.page, q.rest, pageLimit},
		} {
			if way.how == "" {
				row = append(row, "")
				continue
			}
			took, err := median(3, func() error { return way.ask(ctx, way.how) })
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			row = append(row, millis(took))
			if way.limit > 0 && took > way.limit {
				row[len(row)-1], r.missed = millis(took)+": **missed**", append(r.missed, m.name)
			}
		}
		r.row(row...)
	}
	return nil
}

func (q *querier) rest(ctx context.Context, request string) error {
	path, body, isPost := strings.Cut(request, " ")
	_, err := fetch(ctx, map[bool]string{false: http.MethodGet, true: http.MethodPost}[isPost], q.url+path, q.token, body)
	return err
}

func (q *querier) cli(ctx context.Context, line string) error {
	cmd := exec.CommandContext(ctx, q.binary, strings.Fields(line)...)
	cmd.Env = append(os.Environ(), "FLIGHTREC_URL="+q.url, "FLIGHTREC_TOKEN="+q.token)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("flightrec %s: %w: %s", line, err, &complaint)
	}
	return nil
}

const bulkRate = 100_000

func (r *report) bulk(measure string, events int, took time.Duration) {
	rate := float64(events) / took.Seconds()
	r.judged(measure, perSecond(rate), "", "", "≥ "+perSecond(bulkRate), rate >= bulkRate)
}

func (q *querier) exports(ctx context.Context, r *report) error {
	r.ratios("In bulk, with payloads")
	for format, share := range map[string]float64{"ndjson": 1, "csv": 0.1, "ocsf": 0.1} {
		f := &pb.Filter{Since: q.at(1 - 1.001*share)}
		count, err := q.client.CountEvents(ctx, &pb.CountEventsRequest{Filter: f})
		start := time.Now()
		if err == nil {
			err = q.rest(ctx, "/v1/events:export?format="+format+"&since="+f.Since)
		}
		if err != nil {
			return err
		}
		r.bulk(fmt.Sprintf("Export of %d events as %s, over REST", count.Total, format), int(count.Total), time.Since(start))
	}
	return nil
}

// verify runs the command that checks the whole database.
func verify(ctx context.Context, st *site, r *report) error {
	start := time.Now()
	p, err := st.start(ctx, st.binary, "verify", "-c", st.configFile(), "--data", st.dataDir())
	if err != nil {
		return err
	}
	for peak := 0; ; peak = max(peak, p.peakMB()) {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-p.ended:
			if !p.cmd.ProcessState.Success() {
				return fmt.Errorf("verify failed: %s", p.log())
			}
			r.bulk("Verify", st.events, time.Since(start))
			r.memory("Verify's peak memory", peak, 256)
			return nil
		}
	}
}
