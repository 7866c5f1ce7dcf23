package exchange

import (
	"bytes"
	"compress/gzip"
	"strconv"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
)

// upload posts a body to /x in chunks. It returns what the server got, and the status of our own reply or 0.
func (w *world) upload(link Link, body string, chunk int, headers ...mcp.Header) (got string, status int) {
	headers = append(headers, mcp.Header{Name: ":method", Value: "POST"}, mcp.Header{Name: ":path", Value: "/x"},
		mcp.Header{Name: "content-length", Value: strconv.Itoa(len(body))})
	x := w.engine.Begin(w.now, w.policy, headers, ann, link)
	defer x.Close(w.now)
	if !link.StreamsRequest {
		chunk = len(body)
	}
	for step := x.RequestHeaders(w.now, false); ; {
		if step.Do == Answer {
			return got, step.Status
		}
		got += step.Body
		if (step.Do == Forward || step.Do == Pass) && !step.More {
			return got + body, 0
		}
		if body == "" {
			w.Fatalf("the body has ended, and the step is %+v", step)
		}
		next := body[:min(chunk, len(body))]
		body = body[len(next):]
		step = x.RequestBody(w.now, next, body == "")
	}
}

var (
	asJSON    = mcp.Header{Name: "content-type", Value: mcp.JSON}
	gzipped   = mcp.Header{Name: "content-encoding", Value: "gzip"}
	streaming = Link{StreamsRequest: true}
)

func compress(tb testing.TB, text string) string {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.NoCompression) // The level is valid.
	if _, err := writer.Write([]byte(text)); err != nil || writer.Close() != nil {
		tb.Fatal("compressing failed")
	}
	return out.String()
}

func TestNoRuleLetsACallThroughOffTheEndpoints(t *testing.T) {
	padding := `{"pad":"` + strings.Repeat("x", 3*maxHeldStray) + `",`
	for _, rest := range []string{
		"",
		"rules: [{name: a, paths: /x, rate: 99/s}]",
		"rules: [{name: a, paths: /x, body: 1MB}]",
		"rules: [{name: a, paths: /x, body: 10, shadow: true}]",
		"rules: [{name: a, paths: /x, concurrency: 1}]",
		"shadow: true\nrules: [{name: a, paths: /x, body: 10}]",
	} {
		w := newWorld(t, "endpoints: /mcp\n"+rest)
		for _, link := range []Link{{AlwaysGuard: true}, {AlwaysGuard: true, StreamsRequest: true}} {
			for _, start := range []string{"{", padding} {
				call, other := start+aCall[1:], start+`"method":"eth_call"}`
				if got, status := w.upload(link, call, 1000, asJSON); status != 404 || strings.Contains(got, `"tools/call"`) {
					t.Errorf("%s, %+v: a call of %d bytes got %d, and %d bytes passed", rest, link, len(call), status, len(got))
				}
				if got, status := w.upload(link, compress(t, call), 1000, asJSON, gzipped); status != 404 || got != "" {
					t.Errorf("%s, %+v: a compressed call got %d, and %d bytes passed", rest, link, status, len(got))
				}
				if got, status := w.upload(link, other, 1000, asJSON); got != other {
					t.Errorf("%s, %+v: other JSON of %d bytes got %d, and %d bytes passed", rest, link, len(other), status, len(got))
				}
			}
		}
	}
}

func TestAnUploadOffTheEndpointsIsNeverHeldWhole(t *testing.T) {
	w := newWorld(t, "endpoints: /mcp")
	w.engine.Limits.MaxBody = 2 * maxHeldStray
	rows := "[" + strings.Repeat(`{"a":1},`, maxHeldStray) + "{}]"
	if got, status := w.upload(streaming, rows, 1000, asJSON); got != rows {
		t.Errorf("JSON got %d after %d bytes", status, len(got))
	}
	if _, status := w.upload(streaming, compress(t, rows), 1000, asJSON, gzipped); status != 413 {
		t.Errorf("compressed JSON that is too large to examine got %d", status)
	}
	headers := mcp.Headers{{Name: ":method", Value: "POST"}, {Name: ":path", Value: "/x"}, {Name: "content-type", Value: "video/mp4"}}
	x := w.engine.Begin(w.now, w.policy, headers, ann, Link{})
	defer x.Close(w.now)
	if step := x.RequestHeaders(w.now, false); step.Do != Forward {
		t.Errorf("a proxy is asked to buffer a video: %+v", step)
	}
}

func TestWhatCannotBeExaminedIsRefusedOnlyIfItCouldBeMCP(t *testing.T) {
	brotli, session := mcp.Header{Name: "content-encoding", Value: "br"}, mcp.Header{Name: "mcp-session-id", Value: "1"}
	for _, c := range []struct {
		policy  string
		link    Link
		headers []mcp.Header
		want    int
	}{
		{"", streaming, []mcp.Header{asJSON, brotli}, 415},
		{"", streaming, []mcp.Header{brotli}, 0},
		{"", Link{NoBody: "set it"}, []mcp.Header{asJSON}, 500},
		{"", Link{NoBody: "set it"}, nil, 0},
		{"", Link{NoBody: "set it"}, []mcp.Header{session}, 404},
		{"rules: [{name: api, paths: /x, rate: 9/s}]", Link{NoBody: "set it"}, []mcp.Header{asJSON}, 0},
		{"rules: [{name: api, paths: /y, rate: 9/s}]", Link{NoBody: "set it"}, []mcp.Header{asJSON}, 500},
		{"exempt: /x", Link{NoBody: "set it"}, []mcp.Header{asJSON, session}, 0},
		{"shadow: true", streaming, []mcp.Header{asJSON}, 0},
		{"shadow: true", streaming, []mcp.Header{session}, 0},
	} {
		got, status := newWorld(t, "endpoints: /mcp\n"+c.policy).upload(c.link, aCall, 10, c.headers...)
		if status != c.want || (got == aCall) != (c.want == 0) {
			t.Errorf("%+v: got %d, and the server %q", c, status, got)
		}
	}
}
