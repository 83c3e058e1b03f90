package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/terminal"
)

func newEraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase",
		Short: "Erase the payloads of the events that match; a dry run without --confirm",
		Long: `Erase the arguments and results of the events that match, and their copies in
approval requests and in earlier queries. The events stay, and so do their proofs.

A payload that holds a --value only within a longer name, as mary.bob@example.com
holds bob@example.com, is left alone and reported.

Without --confirm nothing is erased. A legal hold on any match blocks the erasure.
It needs the scope admin, and cannot be undone.`,
		Example: `  flightrec erase --value alice@example.com
  flightrec erase --value alice@example.com --confirm --note "request 4711"`,
		Args: cobra.NoArgs,
	}
	request := &pb.ErasePayloadsRequest{Filter: addFilterFlags(cmd)}
	cmd.Flags().BoolVarP(&request.Confirm, "confirm", "y", false, "erase, rather than say what would be erased")
	cmd.Flags().Bool("dry-run", false, "only say what would be erased, which is the default")
	cmd.Flags().Uint64Var(&request.AsOf, "as-of", 0, "leave alone the calls after this `position`, which a dry run prints")
	cmd.Flags().StringVar(&request.Note, "note", "", "why, such as a ticket; it is kept for ever")
	cmd.Flags().BoolVar(&request.WithinNames, "within-names", false, "also erase payloads that hold a value only within a longer name")
	cmd.MarkFlagsMutuallyExclusive("confirm", "dry-run")
	return askRecorder(cmd, func(ctx context.Context, r *remote, _ []string) error {
		result, err := r.ErasePayloads(ctx, request)
		if err != nil {
			return err
		}
		defer r.noteUnsearched(result.GetUnsearched())
		if r.json {
			return r.printJSON(result)
		}
		what := fmt.Sprintf("%d payloads from %s to %s, including %d in approval requests and earlier queries",
			result.GetPayloads(), formatTime(result.GetFirstTime()), formatTime(result.GetLastTime()), result.GetCopies())
		switch {
		case result.GetPayloads() == 0:
			_, err = fmt.Fprintln(r.out, "No payloads match. These filters select events: to erase a whole call, find it with flightrec calls and give its --call-id.")
		case result.GetErased():
			_, err = fmt.Fprintf(r.out, "Erased %s.\nThe stream's copies leave with the replay window, by %s. Backups keep theirs.\n",
				what, formatTime(result.GetStreamClearTime()))
		case len(result.GetHolds()) > 0:
			fmt.Fprintf(r.out, "Dry run: %s, match. These legal holds block the erasure:\n", what)
			err = r.printHolds(result.GetHolds())
		default:
			_, err = fmt.Fprintf(r.out, "Dry run: this would erase %s.\nSee all but those copies with flightrec search and the same filters. To erase them, add: --confirm --as-of %d\n",
				what, result.GetAsOf())
		}
		if left := result.GetLeftPayloads(); err == nil && left > 0 {
			_, err = fmt.Fprintf(r.out, "Left alone: %d payloads that hold the value only within a longer name, such as:\n  %s\n"+
				"To erase those of one name, give it as --value. To erase them all, add --within-names.\n",
				left, terminal.Line(strings.Join(result.GetLongerNames(), "  ")))
		}
		if others := result.GetOtherAttempts(); err == nil && len(others) > 0 {
			_, err = fmt.Fprintf(r.out, "Other attempts under the same approval keep the same arguments. To erase those too, run:\n  flightrec erase --call-id %s\n",
				terminal.Line(strings.Join(others, " --call-id ")))
		}
		return err
	})
}
