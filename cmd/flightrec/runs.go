package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/terminal"
)

func newRunsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs, latest first",
		Long: `List the runs that started in a period, latest first. flightrec trace shows one.

A run is the calls that share a run id. One of more than 1,000 events is summed
up from its first 1,000, and its figures end in +.`,
		Example: "  flightrec runs --agent support --since 7d",
		Args:    cobra.NoArgs,
	}
	request, flags := new(pb.ListRunsRequest), cmd.Flags()
	flags.StringVar(&request.Agent, "agent", "", "only runs in which this agent made a call")
	flags.StringVar(&request.Since, "since", "", event.FilterHelp("since"))
	flags.StringVar(&request.Until, "until", "", event.FilterHelp("until"))
	flags.Int32VarP(&request.PageSize, "limit", "n", 50, "how many runs to list, up to 1000")
	flags.Int32Var(&request.PageSize, "page-size", 50, "the same as --limit")
	flags.StringVar(&request.PageToken, "page-token", "", "go on from an earlier list with the same filters")
	return askRecorder(cmd, func(ctx context.Context, r *remote, _ []string) error {
		request.Agent = event.Text(request.GetAgent())
		page, err := r.ListRuns(ctx, request)
		switch {
		case err != nil:
			return err
		case r.json:
			return r.printJSON(page)
		case len(page.GetRuns()) == 0:
			r.note("No runs match.")
			return nil
		case page.GetNextPageToken() != "":
			defer r.note("More runs match. Add a larger --limit, or --page-token %s", page.GetNextPageToken())
		}
		table := r.table("STARTED", "RUN", "AGENTS", "CALLS", "REFUSED", "FAILED", "NOTE")
		for _, run := range page.GetRuns() {
			var more, note string
			if run.GetPartial() {
				more = "+"
			}
			if run.GetImported() {
				note = "imported "
			}
			if run.GetUnknown() > 0 {
				note += fmt.Sprint(run.GetUnknown(), " with unknown outcome")
			}
			table.Row(formatTime(run.GetFirstTime()), terminal.Cut(run.GetRunId(), maxDetail), strings.Join(run.GetAgents(), ", "),
				fmt.Sprint(run.GetCalls(), more), fmt.Sprint(run.GetRefused(), more), fmt.Sprint(run.GetFailed(), more), strings.TrimSpace(note))
		}
		return table.Flush()
	})
}
