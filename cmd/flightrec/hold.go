package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
)

func newHoldCommand() *cobra.Command {
	cmd := newHoldListCommand()
	cmd.Use, cmd.Short = "hold", "List, place and release legal holds, which block erasure and retention"
	cmd.Example = `  flightrec hold place --agent billing --since 2027-01-01 --note "matter 12"
  flightrec hold list
  flightrec hold release ID`
	cmd.AddCommand(newHoldListCommand(), newHoldPlaceCommand(), newHoldReleaseCommand())
	return cmd
}

func newHoldListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the holds in force", Example: "  flightrec hold list", Args: cobra.NoArgs}
	return askRecorder(cmd, func(ctx context.Context, r *remote, _ []string) error {
		list, err := r.ListHolds(ctx, &pb.ListHoldsRequest{})
		switch {
		case err != nil:
			return err
		case r.json:
			return r.printJSON(list)
		case len(list.GetHolds()) == 0:
			r.note("No hold is in force.")
			return nil
		}
		return r.printHolds(list.GetHolds())
	})
}

func (r *remote) printHolds(holds []*pb.Hold) error {
	table := r.table("ID", "PLACED", "BY", "NOTE", "FILTER")
	for _, h := range holds {
		filter, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(h.GetFilter())
		if err != nil {
			return err
		}
		if h.GetFilter() == nil {
			filter = []byte("(not shown)")
		} else if proto.Size(h.GetFilter()) == 0 {
			filter = []byte("every event")
		}
		table.Row(h.GetId(), formatTime(h.GetTime()), h.GetUser(), h.GetNote(), string(filter))
	}
	return table.Flush()
}

func newHoldPlaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "place",
		Aliases: []string{"add", "create"},
		Short:   "Hold the events and the whole calls that match, past and future; with no filter, all of them",
		Example: `  flightrec hold place --agent billing --since 2027-01-01 --note "matter 12"`,
		Args:    cobra.NoArgs,
	}
	request := &pb.PlaceHoldRequest{Filter: addFilterFlags(cmd)}
	cmd.Flags().StringVar(&request.Note, "note", "", "the matter that the hold is for; it is kept for ever")
	return askRecorder(cmd, func(ctx context.Context, r *remote, _ []string) error {
		placed, err := r.PlaceHold(ctx, request)
		if err != nil {
			return err
		}
		matches := "so far matches " + countOf(int(placed.GetCalls()), "call") + " and " + countOf(int(placed.GetEvents()), "event")
		if placed.GetUncounted() {
			matches = "is in force, though its matches cannot be counted just now"
		} else if placed.GetEvents()+placed.GetCalls() == 0 {
			defer r.note("The hold protects nothing that is recorded. If it should, check its filters with flightrec search and place another.")
		}
		if r.json {
			return r.printJSON(placed)
		}
		_, err = fmt.Fprintf(r.out, "Placed the hold %s, which %s. It keeps all of each call.\n", placed.GetHold().GetId(), matches)
		return err
	})
}

func newHoldReleaseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "release ID", Short: "End a hold", Example: `  flightrec hold release ID --note "matter closed"`, Args: cobra.ExactArgs(1)}
	request := &pb.ReleaseHoldRequest{}
	cmd.Flags().StringVar(&request.Note, "note", "", "why; it is kept for ever")
	return askRecorder(cmd, func(ctx context.Context, r *remote, args []string) error {
		request.Id = args[0]
		released, err := r.ReleaseHold(ctx, request)
		if err != nil {
			return err
		}
		if r.json {
			return r.printJSON(released)
		}
		_, err = fmt.Fprintln(r.out, "Released the hold.")
		return err
	})
}
