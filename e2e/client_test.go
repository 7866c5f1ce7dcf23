package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

var (
	plainClient = &http.Client{
		Transport:     &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	lastID atomic.Int64
)

// response is what a client got. Its checks return it, so that they can be chained.
type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
	err    error
	reader *bufio.Reader
	close  func()
}

// open sends a request and returns once the head has come. Headers are "Name: value".
func (r *rig) open(ctx context.Context, method, target, body string, headers ...string) *response {
	if strings.HasPrefix(target, "/") {
		target = "http://" + r.envoy.Addr + target
	}
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	got := &response{t: r.T, close: cancel, reader: bufio.NewReader(strings.NewReader(""))}
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if got.err = err; err != nil {
		return got
	}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		if request.Header.Add(name, value); name == "Transfer-Encoding" {
			request.ContentLength = -1
		}
	}
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/json")
	}
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Trailer = r.trailer
	reply, err := r.client.Do(request) //nolint:bodyclose // close cancels the request, which closes it
	if got.err = err; err == nil {
		got.status, got.header, got.reader = reply.StatusCode, reply.Header, bufio.NewReader(reply.Body)
	}
	return got
}

// rest reads the response to its end.
func (got *response) rest() *response {
	defer got.close()
	body, err := io.ReadAll(got.reader)
	if got.body += string(body); got.err == nil {
		got.err = err
	}
	return got
}

// event reads the next event of a stream whose lines end in LF.
func (got *response) event() (event string) {
	got.t.Helper()
	for !strings.HasSuffix(event, "\n\n") {
		line, err := got.reader.ReadString('\n')
		if event += line; err != nil {
			got.t.Fatalf("the stream ended after %q: %v %v", got.body+event, got.err, err)
		}
	}
	got.body += event
	return event
}

func (r *rig) send(method, target, body string, headers ...string) *response {
	return r.open(r.Context(), method, target, body, headers...).rest()
}

func (r *rig) post(body string, headers ...string) *response {
	return r.send("POST", "/mcp", body, headers...)
}

func (r *rig) call(tool, arguments string, headers ...string) *response {
	return r.post(toolCall(newID(), tool, arguments), headers...)
}

// begin posts in the background. Ending ctx disconnects.
func (r *rig) begin(ctx context.Context, body string, headers ...string) (await func() *response) {
	done := make(chan *response, 1)
	go func() { done <- r.open(ctx, "POST", "/mcp", body, headers...).rest() }()
	return func() *response {
		r.Helper()
		return receive(r, done, "a response")
	}
}

// holding starts a call that the server holds, and returns once it has arrived there.
func (r *rig) holding(tool string, headers ...string) (*call, func() *response) {
	r.Helper()
	await := r.begin(r.Context(), toolCall(newID(), tool, `{"hold":true}`), headers...)
	return r.seen.next(), await
}

func newID() string { return fmt.Sprint(100_000 + lastID.Add(1)) }

func rpc(id, method, params string) string {
	return `{"method":"` + method + `","params":` + params + `,"jsonrpc":"2.0","id":` + id + `}`
}

func toolCall(id, tool, arguments string) string {
	return rpc(id, "tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`)
}

// message returns the JSON body, or the data of a stream's last event.
func (got *response) message() string {
	if !strings.Contains(got.header.Get("Content-Type"), "event-stream") {
		return got.body
	}
	return strings.TrimSpace(got.body[strings.LastIndex(got.body, "data:")+len("data:"):])
}

func (got *response) get(path string) gjson.Result { return gjson.Get(got.message(), path) }

func (got *response) text() string { return got.get("result.content.0.text").Str }

func (got *response) check(holds bool, want string) *response {
	got.t.Helper()
	if !holds || got.err != nil {
		got.t.Fatalf("want %s, got %d %v %.1500s (%v)", want, got.status, got.header, got.body, got.err)
	}
	return got
}

func (got *response) ok() *response {
	got.t.Helper()
	return got.check(got.status == 200 && gjson.Valid(got.message()) && got.get("result").Exists() && !got.get("result.isError").Bool(), "a result")
}

// refused wants a tool error of ours whose text holds the words.
func (got *response) refused(words string) *response {
	got.t.Helper()
	return got.check(got.status == 200 && gjson.Valid(got.message()) && got.get("result.isError").Bool() &&
		got.get("result._meta.mcplimit/refusal.rule").Exists() && strings.Contains(got.text(), words), "a refusal that says "+words)
}

func (got *response) is(status int, words string) *response {
	got.t.Helper()
	return got.check(got.status == status && strings.Contains(got.body, words), fmt.Sprint(status, " with ", words))
}

// has wants this JSON at a path of the message; "" wants nothing there.
func (got *response) has(path, json string) *response {
	got.t.Helper()
	return got.check(got.get(path).Raw == json, path+" to be "+json)
}

// countdown returns the number at a path, which must be so many seconds less those that have passed.
func (got *response) countdown(path string, from int64, began time.Time) string {
	got.t.Helper()
	left := got.get(path)
	got.check(left.Int() <= from && left.Int() >= from-int64(time.Since(began).Seconds()), fmt.Sprint(path, " to be ", from))
	return left.Raw
}

func (got *response) hasHeader(name, value string) *response {
	got.t.Helper()
	return got.check(strings.Join(got.header.Values(name), ", ") == value, name+": "+value)
}

func times(n int, do func()) {
	for range n {
		do()
	}
}
