package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
)

// maxInlineArguments is the most that a row shows. Longer arguments are not cut but
// left to `show`, so that nobody approves on a part of them.
const maxInlineArguments = 200

func newApprovalsCommand() *cobra.Command {
	cmd := newApprovalsListCommand()
	cmd.Use, cmd.Short = "approvals", "List, approve and reject the calls that wait for a person"
	cmd.Example = `  flightrec approvals
  flightrec approvals show ID
  flightrec approvals approve ID --comment "checked against the order"`
	cmd.AddCommand(newApprovalsListCommand(), newApprovalsShowCommand(), newApprovalsRevealCommand(), newApproveCommand(), newRejectCommand())
	return cmd
}

func newApprovalsListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the pending requests, or those in other states",
		Example: "  flightrec approvals list --all --agent billing",
		Args:    cobra.NoArgs,
	}
	request := &pb.ListApprovalsRequest{}
	cmd.Flags().StringSliceVar(&request.State, "state", []string{event.StatePending}, "`states` to list: "+strings.Join(event.ApprovalStates(), ", "))
	cmd.Flags().StringSliceVar(&request.Agent, "agent", nil, "only the requests of these `agents`")
	cmd.Flags().StringArrayVar(&request.Tool, "tool", nil, "only the requests for this `tool`; may repeat")
	cmd.Flags().Int32Var(&request.PageSize, "page-size", 0, "list at most this many (default 50)")
	cmd.Flags().StringVar(&request.PageToken, "page-token", "", "go on from where an earlier list ended")
	all := cmd.Flags().Bool("all", false, "list every state")
	cmd.MarkFlagsMutuallyExclusive("all", "state")
	return askRecorder(cmd, func(ctx context.Context, r *remote, _ []string) error {
		if *all {
			request.State = nil
		}
		list, err := r.ListApprovals(ctx, request)
		switch {
		case err != nil:
			return err
		case r.json:
			return r.printJSON(list)
		case len(list.GetApprovals()) == 0 && *all:
			r.note("There is no recent request.")
			return nil
		case len(list.GetApprovals()) == 0:
			r.note("No request is %s. --all lists the others.", strings.Join(request.GetState(), " or "))
			return nil
		}
		table := r.table("ID", "STATE", "REQUESTED", "AGENT", "ON BEHALF OF", "ASSERTED LINKS", "TOOL", "ARGUMENTS")
		for _, a := range list.GetApprovals() {
			arguments := argumentsOf(a)
			if size := len(a.GetArguments()); size > maxInlineArguments {
				arguments = fmt.Sprintf("(%d bytes: flightrec approvals show %s)", size, a.GetId())
			}
			table.Row(a.GetId(), a.GetState(), formatTime(a.GetRequestTime()), a.GetAgent(), withProof(a.GetPrincipal(), a.GetPrincipalProven()),
				strings.Join(a.GetAssertedLinks(), " > "), event.ToolName(a.GetServer(), a.GetTool()), arguments)
		}
		err = table.Flush()
		for _, a := range list.GetApprovals() {
			if needs := needs(a); needs != "" {
				r.note("%s needs %s.", a.GetId(), terminal.Line(needs))
			}
			if a.GetByOwner() {
				r.note("%s was decided by %s%s.", a.GetId(), terminal.Line(a.GetUser()), ownerMark(true))
			}
			if earlier := repeats(a); earlier != "" {
				r.note("%s repeats %s.", a.GetId(), earlier)
			}
		}
		if list.GetNextPageToken() != "" {
			r.note("There are more: add --page-token %s.", list.GetNextPageToken())
		}
		return err
	})
}

// needs spells the approvals that a pending request lacks, if its rule names approvers or a quorum.
func needs(a *pb.Approval) string {
	return unless(a.GetState() != event.StatePending, event.MissingApprovals(a.GetRequirements()))
}

func ownerMark(byOwner bool) string { return unless(!byOwner, " (the agent's own team)") }

// repeats names the decided request that a pending one repeats, if any.
func repeats(a *pb.Approval) string {
	earlier := a.GetRepeats()
	if earlier == nil || a.GetState() != event.StatePending {
		return ""
	}
	return fmt.Sprintf("%s, which %s decided at %s and is %s", earlier.GetId(), earlier.GetUser(), formatTime(earlier.GetDecisionTime()), earlier.GetState())
}

// argumentsOf returns a request's arguments, or why there are none.
func argumentsOf(a *pb.Approval) string {
	switch {
	case a.GetArguments() != "":
		return a.GetArguments()
	case a.GetArgumentsUnrecorded():
		return "(not recorded: this server's payloads are omitted)"
	}
	return "(not shown: they were erased, or you lack the scope approve)"
}

func newApprovalsShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show one request with its whole arguments",
		Example: "  flightrec approvals show 6f1c0a52-3d4e-4b8a-9c07-2e5d8b1f7a34",
		Args:    cobra.ExactArgs(1),
	}
	return askRecorder(cmd, func(ctx context.Context, r *remote, args []string) error {
		response, err := r.GetApproval(ctx, &pb.GetApprovalRequest{Id: args[0]})
		if err != nil {
			return err
		}
		if r.json {
			return r.printJSON(response)
		}
		return r.printApproval(response.GetApproval())
	})
}

func (r *remote) printApproval(a *pb.Approval) error {
	table := r.table()
	row := func(name, value string) {
		if value != "" {
			table.Row(name, value)
		}
	}
	row("Approval", a.GetId())
	row("State", a.GetState())
	row("Repeats", repeats(a))
	row("Agent", a.GetAgent())
	row("On behalf of", withProof(a.GetPrincipal(), a.GetPrincipalProven()))
	row("Delegated by", withProof(strings.Join(a.GetAssertedLinks(), " > "), false))
	if proven := a.GetChain()[len(a.GetAssertedLinks()):]; len(proven) > 1 {
		row("Proven chain", strings.Join(proven, " > "))
	}
	row("Tool", event.ToolName(a.GetServer(), a.GetTool()))
	row("Reason", a.GetReason())
	row("Run", terminal.Cut(a.GetRunId(), maxDetail))
	row("Requested", formatTime(a.GetRequestTime()))
	row("Expires", formatTime(a.GetExpireTime()))
	for _, e := range a.GetEndorsements() {
		row("Approved", formatTime(e.GetTime())+" by "+e.GetUser()+ownerMark(e.GetByOwner())+unless(e.GetComment() == "", ": "+e.GetComment()))
	}
	row("Needs", needs(a))
	if a.GetUser() != "" {
		row("Decided", formatTime(a.GetDecisionTime())+" by "+a.GetUser()+ownerMark(a.GetByOwner()))
	}
	row("Comment", a.GetComment())
	row("Used by call", a.GetUsedByCallId())
	for _, hidden := range a.GetRedactions() {
		row("Hidden at", describeRedaction(hidden))
	}
	if a.GetSealedBytes() > 0 && a.GetState() == event.StatePending {
		row("To see it", "flightrec approvals reveal "+a.GetId())
	}
	if err := table.Flush(); err != nil {
		return err
	}
	arguments := jsontext.Value(argumentsOf(a))
	_ = arguments.Indent(jsontext.WithIndent("  ")) // A remark in place of arguments stays as it is.
	_, err := fmt.Fprintf(r.out, "\n%s\n", terminal.JSON(arguments))
	return err
}

func newApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "approve ID",
		Short:   "Let the call through, once",
		Example: `  flightrec approvals approve 6f1c0a52-3d4e-4b8a-9c07-2e5d8b1f7a34 --comment "checked against the order"`,
		Args:    cobra.ExactArgs(1),
	}
	comment := addCommentFlag(cmd)
	return askRecorder(cmd, func(ctx context.Context, r *remote, args []string) error {
		response, err := r.Approve(ctx, &pb.ApproveRequest{Id: args[0], Comment: *comment})
		if err != nil {
			return err
		}
		if r.json {
			return r.printJSON(response)
		}
		return r.printDecision("Approved: %s may make this call to %s once, until %s.", response.GetApproval())
	})
}

func newRejectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reject ID",
		Short:   "Refuse the call, under any chain",
		Example: `  flightrec approvals reject 6f1c0a52-3d4e-4b8a-9c07-2e5d8b1f7a34 --comment "already refunded"`,
		Args:    cobra.ExactArgs(1),
	}
	comment := addCommentFlag(cmd)
	return askRecorder(cmd, func(ctx context.Context, r *remote, args []string) error {
		response, err := r.Reject(ctx, &pb.RejectRequest{Id: args[0], Comment: *comment})
		if err != nil {
			return err
		}
		if r.json {
			return r.printJSON(response)
		}
		return r.printDecision("Rejected: %s may not make this call to %s, or ask again, until %s.", response.GetApproval())
	})
}

func addCommentFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("comment", "m", "", "`text` to keep in the log with the decision")
}

func (r *remote) printDecision(format string, a *pb.Approval) error {
	text := fmt.Sprintf(format, a.GetAgent(), event.ToolName(a.GetServer(), a.GetTool()), formatTime(a.GetExpireTime()))
	if needs := needs(a); needs != "" {
		text = "Your approval is recorded. The request still needs " + needs + "."
	}
	_, err := fmt.Fprintln(r.out, terminal.Line(text))
	return err
}
