package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
)

func newArchiveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "archive --before TIME",
		Short: "Move older events to the archive now, and wait",
		Long: `Move older events to the archive now, and wait. The recorder does this by itself
once they are as old as archive.after.

Events move 4,096 at a time, so the last few stay. Every answer is the same
afterwards. It needs the scope admin.`,
		Example: `  flightrec archive --before 7d`,
		Args:    cobra.NoArgs,
	}
	request := &pb.ArchiveEventsRequest{}
	cmd.Flags().StringVar(&request.Before, "before", "", "a `time`: RFC 3339, a date, or an age such as 30d")
	_ = cmd.MarkFlagRequired("before") // It fails only for a flag that does not exist.
	return askRecorder(cmd, func(ctx context.Context, r *remote, _ []string) error {
		result, err := r.ArchiveEvents(ctx, request)
		if err != nil {
			return err
		}
		if result.GetEvents() == 0 {
			defer r.note("Events move in the log's order, 4,096 at a time, and none passes one that is newer than --before.")
		}
		if r.json {
			return r.printJSON(result)
		}
		_, err = fmt.Fprintf(r.out, "Archived %s. The archive ends at position %d.\n", countOf(int(result.GetEvents()), "event"), result.GetArchivedPosition())
		return err
	})
}
