package decisions

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/rawjson"
	"github.com/flightrec/flightrec/internal/redact"
	"github.com/flightrec/flightrec/internal/seal"
	"github.com/flightrec/flightrec/recorder/log/store"
)

// maxRedactions bounds the list. The marks in the arguments show any others.
const maxRedactions = 100

// Pending returns a view and the event of a request in it, if that still waits for a decision
// and the asking user is among its approvers.
func (d *Service) Pending(ctx context.Context, id string) (*store.View, *pb.Event, error) {
	view, generation, err := d.present(ctx)
	if err != nil {
		return nil, nil, err
	}
	entry, _, err := d.find(ctx, view, id, generation)
	if err != nil {
		return nil, nil, err
	}
	if state := entry.State(time.Now(), generation); state != event.StatePending {
		return nil, nil, notPending(ctx, view, entry.Requested, state)
	}
	return view, entry.Requested, checkVote(entry, voteOf(ctx, entry, event.StateRejected, ""))
}

// notPending says who can still see a request's secrets. It asks the log, since the state
// of a request that was used, rejected or expired does not show a later erasure.
func notPending(ctx context.Context, view *store.View, request *pb.Event, state string) error {
	for entry, err := range view.Read(ctx, []uint64{request.GetPosition()}, store.WithPayloads) {
		if err != nil {
			return err
		}
		if entry.Removed != nil {
			return status.Error(codes.Aborted, "the request's arguments were erased or have expired, and their sealed text with them")
		}
	}
	return status.Errorf(codes.Aborted, "the request is %s, so only a user with the scope reveal can now see its secrets: flightrec reveal %s",
		state, request.GetApproval().GetCallId())
}

// describeRedactions says where an approval's arguments hide something, and how much.
func describeRedactions(a *pb.Approval, arguments []byte, places []seal.Place) {
	for _, place := range places {
		a.SealedBytes += uint32(place.Size)
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(arguments), rawjson.Lenient())
	for len(a.Redactions) < maxRedactions {
		token, err := decoder.ReadToken()
		if err != nil {
			return
		}
		if token.Kind() != '"' || !strings.Contains(token.String(), redact.Marker) {
			continue
		}
		// A key and its value share a path.
		if path := string(decoder.StackPointer()); len(a.Redactions) == 0 || a.Redactions[len(a.Redactions)-1].Path != path {
			a.Redactions, a.RedactedPaths = append(a.Redactions, &pb.Redaction{Path: path}), append(a.RedactedPaths, path)
		}
		for ; len(places) > 0 && int64(places[0].End) <= decoder.InputOffset(); places = places[1:] {
			a.Redactions[len(a.Redactions)-1].SealedBytes += uint32(places[0].Size)
		}
	}
}
