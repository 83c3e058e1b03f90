package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/flightrec/flightrec/gateway/pipeline"
	"github.com/flightrec/flightrec/gateway/upstream"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/mcp"
	"github.com/flightrec/flightrec/internal/policy"
	"github.com/flightrec/flightrec/internal/rawjson"
)

// anyResource is a template that every URI fits.
const anyResource = event.ResourcePrefix + policy.AnyURI

func (x *exchange) visible() *toolList {
	return x.g.listings.visible(x.call.Policy(), x.g.pins.Snapshot(), x.call.Agent, x.server)
}

// sendList answers with a list of about size bytes, whose entries fill appends. It comes
// in one page, since not every client asks for a second.
func (x *exchange) sendList(ctx context.Context, member string, size int, fill func(out []byte) []byte) {
	if x.request.Cursor != "" {
		x.fail(http.StatusOK, mcp.CodeInvalidParams, "Invalid cursor: the gateway lists everything on the first page.", nil)
		return
	}
	if !x.g.pins.Loaded() {
		x.failRefused(http.StatusServiceUnavailable, codeRefused, pipeline.Uninformed(), x.call.ID, nil)
		return
	}
	if x.call.AnswerRoom().Take(ctx, size) != nil {
		x.failRefused(http.StatusTooManyRequests, codeRefused, pipeline.NoRoom(), x.call.ID, nil)
		return
	}
	out := fill(append(rawjson.AppendName(x.openResult(size), member), '['))
	x.closeResult(x.appendUncached(append(out, ']')), nil)
}

// appendUncached says that an answer depends on who asks, and can change at any time.
func (x *exchange) appendUncached(out []byte) []byte {
	if x.revision.Stateless() {
		return rawjson.AppendItems(out, `"ttlMs":0,"cacheScope":"private"`)
	}
	return out
}

func (x *exchange) listPrompts(ctx context.Context) {
	x.listPinned(ctx, "prompts", x.visible().prompts, func(e *entry) rawjson.Value {
		if x.server != "" {
			return e.whole
		}
		descriptor, _ := rawjson.ParseObject(e.whole) // It has been repaired.
		return descriptor.With("name", rawjson.Quote(event.ToolName(e.tool.Server, descriptor.Text("name")))).Encode()
	})
}

func (x *exchange) listTemplates(ctx context.Context) {
	x.listPinned(ctx, "resourceTemplates", x.visible().templates, func(e *entry) rawjson.Value { return e.whole })
}

func (x *exchange) listPinned(ctx context.Context, member string, entries []*entry, describe func(*entry) rawjson.Value) {
	size := 0
	for _, e := range entries {
		size += len(e.tool.JSON)
	}
	x.sendList(ctx, member, size, func(out []byte) []byte {
		for _, e := range entries {
			out = rawjson.AppendItems(out, describe(e))
		}
		return out
	})
}

// listResources asks each server of which the agent may read something. One that cannot
// be asked is left out, so that it does not take the others' resources with it.
func (x *exchange) listResources(ctx context.Context) {
	c, servers := x.call, x.servers()
	lists := make([]*upstream.Resources, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		if x.permits(server, anyResource, "") {
			asking.Go(func() { lists[i], _ = x.g.upstreams.Resources(ctx, server, c.Agent, x.person(), c.Arrived) })
		}
	}
	asking.Wait()

	var entries [][]byte
	size := 0
	for i, list := range lists {
		for _, r := range list.All() {
			if policy.CheckURI(r.URI) == nil && c.Policy().Visible(c.Agent, servers[i], event.ResourcePrefix+r.URI) {
				entries, size = append(entries, r.JSON), size+len(r.JSON)+1
			}
		}
	}
	x.sendList(ctx, "resources", size, func(out []byte) []byte {
		for _, entry := range entries {
			out = rawjson.AppendItems(out, entry)
		}
		return out
	})
}

// fits reports whether a URI is one of a template's.
func (l *listings) fits(template, uri string) bool {
	pattern, ok := l.templates.Get(template)
	if !ok {
		pattern, _ = policy.CompileTemplate(template) // One that does not compile fits nothing.
		l.templates.Add(template, pattern)
	}
	return pattern != nil && pattern.MatchString(uri)
}

// uses reports whether the agent may use something of a server.
func (x *exchange) uses(server string) bool {
	return slices.Contains(x.visible().servers, server) || x.permits(server, anyResource, "")
}

// serverInstructions returns the pinned instructions of each server of which the agent
// may use something.
func (x *exchange) serverInstructions() string {
	pinned := x.g.pins.Snapshot()
	var all strings.Builder
	for _, server := range x.servers() {
		item := pinned.Item(server, event.Instructions)
		if item == nil || !x.uses(server) {
			continue
		}
		if x.server == "" {
			all.WriteString("Instructions of the server " + server + ":\n")
		}
		all.Write(rawjson.Text(rawjson.Member(item.Wrapped(), "text")))
		all.WriteString("\n\n")
	}
	return all.String()
}
