package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/auth"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
)

const queuePageSize = 20

// request is an approval, and what the user may do with it.
type request struct {
	*pb.Approval
	MayDecide bool
	// Queue is where a decision leads back to.
	Queue queueAddress
}

// Needs spells the approvals that the request lacks.
func (r request) Needs() string { return event.MissingApprovals(r.Requirements) }

func requestsFor(ctx context.Context, list ...*pb.Approval) (requests []request) {
	for _, approval := range list {
		requests = append(requests, request{Approval: approval, MayDecide: auth.UserFrom(ctx).Has(auth.ScopeApprove)})
	}
	return requests
}

// queueAddress is all that the address of the approvals page says.
type queueAddress struct{ Show, Agent, Tool, Page string }

func readQueueAddress(form url.Values) queueAddress {
	field := func(name string) string { return event.Text(strings.TrimSpace(form.Get(name))) }
	return queueAddress{field("show"), field("agent"), field("tool"), field("page")}
}

// At returns a path with the address's parameters, and some more.
func (a queueAddress) At(path string, more ...string) string {
	return address(path, append(more, "show", a.Show, "agent", a.Agent, "tool", a.Tool, "page", a.Page)...)
}

// Turned returns the address of another page of the same list.
func (a queueAddress) Turned(page string) string {
	a.Page = page
	return a.At("/approvals")
}

// queueList is one tab of the page.
type queueList struct {
	show, label string
	states      []string
}

func queueLists() []queueList {
	return []queueList{
		{"", "Waiting", []string{event.StatePending}},
		{"approved", "Approved", []string{event.StateApproved, event.StateUsed}},
		{"rejected", "Rejected", []string{event.StateRejected}},
		{"lapsed", "Lapsed", []string{event.StateExpired, event.StateVoid, event.StateErased}},
	}
}

type approvalsPage struct {
	Address  queueAddress
	Tabs     []tab
	Requests []request
	Older    string
}

func (c *Console) approvals(ctx context.Context, r *http.Request) (page, error) {
	a := readQueueAddress(r.Form)
	request := &pb.ListApprovalsRequest{State: []string{a.Show}, Agent: nonEmpty(a.Agent), Tool: nonEmpty(a.Tool), PageSize: queuePageSize, PageToken: a.Page}
	for _, list := range queueLists() {
		if list.show == a.Show {
			request.State = list.states
		}
	}
	found, err := c.Client.ListApprovals(ctx, request)
	if err != nil {
		return page{}, err
	}
	p := &approvalsPage{Address: a, Requests: requestsFor(ctx, found.Approvals...), Older: found.NextPageToken}
	for i := range p.Requests {
		p.Requests[i].Queue = a
	}
	for _, list := range queueLists() {
		t := tab{link: link{list.label, queueAddress{list.show, a.Agent, a.Tool, ""}.At("/approvals"), list.show == a.Show}}
		for _, state := range list.states {
			t.Count += found.States[state]
		}
		p.Tabs = append(p.Tabs, t)
	}
	return page{template: "approvals", Title: "Approvals", Section: "approvals", Done: c.decided(ctx, r.Form.Get("done")), Data: p}, nil
}

func nonEmpty(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

// decided says what the user has decided of a request, as the log has it.
func (c *Console) decided(ctx context.Context, id string) string {
	if id == "" {
		return ""
	}
	found, err := c.Client.GetApproval(ctx, &pb.GetApprovalRequest{Id: event.Text(id)})
	a := found.GetApproval()
	name := auth.UserFrom(ctx).Name
	if a.GetState() == event.StatePending && slices.ContainsFunc(a.Endorsements, func(e *pb.Endorsement) bool { return e.User == name }) {
		return "Your approval is recorded. The request still needs " + event.MissingApprovals(a.Requirements) + "."
	}
	if err != nil || a.User != name {
		return ""
	}
	call := strings.TrimSpace(event.ToolName(a.Server, a.Tool) + " " + terminal.Cut(a.Arguments, maxListedText))
	if a.State == event.StateRejected {
		return fmt.Sprintf("Rejected. Until %s UTC, %s may not call %s", stamp(a.ExpireTime), a.Agent, call)
	}
	return fmt.Sprintf("Approved. Once, until %s UTC, %s may call %s", stamp(a.ExpireTime), a.Agent, call)
}

func (c *Console) approval(ctx context.Context, r *http.Request) (page, error) {
	found, err := c.Client.GetApproval(ctx, &pb.GetApprovalRequest{Id: event.Text(r.PathValue("id"))})
	return page{template: "approval", Title: "Approval", Section: "approvals", Data: requestsFor(ctx, found.GetApproval())[0]}, err
}

func (c *Console) decide(ctx context.Context, r *http.Request) (next string, err error) {
	id := event.Text(r.PathValue("id"))
	switch r.PostForm.Get("decision") {
	case "approve":
		_, err = c.Client.Approve(ctx, &pb.ApproveRequest{Id: id, Comment: comment(r)})
	case "reject":
		_, err = c.Client.Reject(ctx, &pb.RejectRequest{Id: id, Comment: comment(r)})
	default:
		err = invalid(errors.New("choose Approve or Reject"))
	}
	return readQueueAddress(r.Form).At("/approvals", "done", id), err
}

func comment(r *http.Request) string { return event.Text(r.PostForm.Get("comment")) }
