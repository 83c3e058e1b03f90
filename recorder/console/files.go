package console

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"

	"google.golang.org/grpc"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
)

// filePiece is a message of a file's stream. The first has the type and the name.
type filePiece interface {
	GetData() []byte
	GetContentType() string
	GetFileName() string
}

// download passes a file on as it arrives. If it fails part way the connection is
// broken, so that it cannot pass for whole.
func download[P filePiece](w http.ResponseWriter, receive func() (P, error)) error {
	piece, err := receive()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	w.Header().Set("Content-Type", piece.GetContentType())
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": piece.GetFileName()}))
	for err == nil {
		if _, err = w.Write(piece.GetData()); err == nil {
			piece, err = receive()
		}
	}
	if !errors.Is(err, io.EOF) {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// export takes a form, not a link: an export is recorded under the user's
// name, so another site must not be able to start one.
func (c *Console) export(w http.ResponseWriter, r *http.Request) error {
	s, err := c.readSearch(r.Context(), r.Form)
	if err != nil {
		return err
	}
	filter, err := s.filter()
	if err != nil {
		return err
	}
	request := &pb.ExportEventsRequest{Filter: filter, AsOf: s.AsOf, Format: r.Form.Get("format"), OmitPayloads: !r.Form.Has("payloads")}
	switch request.Format {
	case "complete":
		request.Format, request.Complete, request.AsOf = "pack", true, 0 // It answers for the whole period.
	case "sample":
		size, err := strconv.ParseUint(r.Form.Get("sample"), 10, 32)
		if err != nil || size == 0 {
			return invalid(errors.New("say how many calls to draw"))
		}
		request.Format, request.Sample = "pack", uint32(size)
	}
	export := c.Client.ExportCalls
	if s.Events() {
		export = c.Client.ExportEvents
	}
	stream, err := export(r.Context(), request)
	if err != nil {
		return err
	}
	return download(w, stream.Recv)
}

func (c *Console) openReport(r *http.Request, format string) (grpc.ServerStreamingClient[pb.ExportRecertificationResponse], error) {
	when := periodOf(r.Form, "")
	return c.Client.ExportRecertification(r.Context(), &pb.ExportRecertificationRequest{
		Review: event.Text(r.Form.Get("review")), Since: when.Since, Until: when.Until, Agent: nonEmpty(event.Text(r.Form.Get("agent"))), Format: format,
	})
}

func (c *Console) exportReport(w http.ResponseWriter, r *http.Request) error {
	stream, err := c.openReport(r, r.Form.Get("format"))
	if err != nil {
		return err
	}
	return download(w, stream.Recv)
}

// printReport shows the service's printable report. That is one file with its style
// sheet inside, so its content policy allows that sheet, by digest, and nothing else.
func (c *Console) printReport(w http.ResponseWriter, r *http.Request) error {
	stream, err := c.openReport(r, "html")
	var report []byte
	for err == nil {
		var piece *pb.ExportRecertificationResponse
		piece, err = stream.Recv()
		report = append(report, piece.GetData()...)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	_, sheet, _ := bytes.Cut(report, []byte("<style>"))
	sheet, _, _ = bytes.Cut(sheet, []byte("</style>"))
	digest := sha256.Sum256(sheet)
	w.Header().Set("Content-Security-Policy", "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "+
		"style-src 'sha256-"+base64.StdEncoding.EncodeToString(digest[:])+"'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	// A failed write means that the browser has gone.
	_, _ = w.Write(report) //nolint:gosec // html/template made it
	return nil
}
