package reports

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"mcplimit/service/admin"
	"mcplimit/store/meter"
)

// The formats of an export.
const (
	CSV         = "csv"
	CloudEvents = "cloudevents"
)

// rowWriter writes an export in one format.
type rowWriter interface {
	write(hour meter.Hour, row *meter.Row) error
	flush() error
}

// response sends its head with the first bytes. Until then an error can still have a status of its own.
type response struct {
	http.ResponseWriter
	media string
	begun bool
}

func (r *response) Write(p []byte) (int, error) {
	if !r.begun {
		r.Header().Set("Content-Type", r.media)
		r.Header().Set("X-Content-Type-Options", "nosniff")
		r.begun = true
	}
	return r.ResponseWriter.Write(p)
}

func (s *Server) serveExport(w http.ResponseWriter, r *http.Request) {
	values, err := parameters(r, "policy", "since", "until", "format", "source")
	if err != nil {
		admin.Fail(w, err)
		return
	}
	format := cmp.Or(values.Get("format"), CSV)
	out := &response{ResponseWriter: w, media: "text/csv; charset=utf-8"}
	if format == CloudEvents {
		out.media = "application/x-ndjson"
	}
	err = s.Export(r.Context(), out, periodOf(values), format, values.Get("source"))
	switch {
	case err == nil:
		_, _ = out.Write(nil) // An empty export has its type too.
	case !out.begun:
		admin.Fail(w, err)
	default:
		// The response is broken off, so that no client can take a part of the usage for the whole.
		panic(http.ErrAbortHandler)
	}
}

// Export writes one row for each hour and combination, in that order. It holds one hour in memory at a time.
// source is that of the CloudEvents, or "" for one that names the policy.
func (s *Server) Export(ctx context.Context, w io.Writer, period Period, format, source string) error {
	if format != CSV && format != CloudEvents {
		return admin.Reject(fmt.Errorf("format: %q is neither %s nor %s", format, CSV, CloudEvents))
	}
	if err := checkSource(source); err != nil {
		return admin.Reject(err)
	}
	chosen, err := s.choose(period, time.Now())
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	source = cmp.Or(source, "/mcplimit/"+url.PathEscape(chosen.policy.Name))
	var rows rowWriter = &eventWriter{selection: chosen, source: source, out: buffered}
	if format == CSV {
		rows, err = newCSVWriter(ctx, chosen, buffered)
	}
	if err == nil {
		err = chosen.hours(ctx, func(hour meter.Hour, chunks []meter.Chunk) error { return writeHour(rows, hour, chunks) })
	}
	if err != nil {
		return fmt.Errorf("exporting the usage: %w", err)
	}
	return rows.flush()
}

func writeHour(to rowWriter, hour meter.Hour, chunks []meter.Chunk) error {
	sheet, err := meter.Sum(chunks)
	if err != nil {
		return err
	}
	for _, row := range sheet.Sorted() {
		if err := to.write(hour, row); err != nil {
			return err
		}
	}
	return nil
}
