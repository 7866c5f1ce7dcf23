package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/e2e/launch"
	"mcplimit/internal/mcp"
)

// worker is a session with a real server whose work runs until the test lets it finish.
type worker struct {
	*rig
	// other is a second replica if the store is shared, and otherwise the same.
	other   *rig
	headers []string
}

// onEachWorker runs a test before the server on the TypeScript SDK and the one on the Python SDK.
func onEachWorker(t *testing.T, policy string, test func(w *worker)) {
	t.Parallel()
	ctx := context.WithoutCancel(t.Context())
	for name, cmd := range map[string]*exec.Cmd{"ts": node(ctx, "clients/worker.ts"), "py": python(ctx, "1", "clients/worker.py")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, err := launch.Start(cmd, t.TempDir(), regexp.MustCompile(`running on http://(\S+)`))
			must(t, err)
			t.Cleanup(func() {
				server.Stop(os.Kill)
				if t.Failed() {
					t.Logf("server:\n%s", tail(server.Output()))
				}
			})
			r := startNow(t, setup{policy: byUser + policy, upstream: server.Ready[0]})
			w := &worker{rig: r, other: r}
			if r.store != "" {
				w.other = r.sibling()
			}
			w.openSession()
			test(w)
		})
	}
}

func (w *worker) openSession() {
	w.Helper()
	const hello = `{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"name":"e2e","version":"1"}}`
	got := w.post(rpc("1", "initialize", hello), ann).ok()
	w.headers = []string{ann, "Mcp-Protocol-Version: 2025-11-25", "Mcp-Session-Id: " + got.header.Get("Mcp-Session-Id")}
	w.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, w.headers...).is(202, "")
}

// awaitReport waits until the server itself says how much work runs, has run at once, and was cancelled.
func (w *worker) awaitReport(running, peak, cancelled int) {
	w.Helper()
	want, got := fmt.Sprintf("[%d,%d,%d]", running, peak, cancelled), ""
	defer func() {
		if got != want {
			w.Log("the server reports", got)
		}
	}()
	w.eventually("the server to report "+want, func() bool {
		got = gjson.Get(w.send("GET", "http://"+w.upstream+"/report", "").body, "[running,peak,cancelled]").Raw
		return got == want
	})
}

func (w *worker) finishWork() { w.send("GET", "http://"+w.upstream+"/finish", "") }

// abandon starts a call, and disconnects after its first event. It returns that event's id.
func (w *worker) abandon(body string) (event string) {
	w.Helper()
	got := w.open(w.Context(), "POST", "/mcp", body, w.headers...)
	defer got.close()
	return mcp.ParseEvent(got.upTo("id: ").body).ID
}

// resume opens the stream again at the other replica, and returns its result. Like a client, it tries again if the
// stream ends cleanly without one. The Python SDK ends it at once if it has not yet noticed the disconnect.
func (w *worker) resume(event string) (got *response) {
	w.Helper()
	w.eventually("a result on the resumed stream", func() bool {
		got = w.other.open(w.Context(), "GET", "/mcp", "", append(w.headers, "Last-Event-ID: "+event)...)
		defer got.close()
		err := got.is(200, "").seek(`"result"`)
		if !errors.Is(err, io.EOF) {
			must(w, err)
		}
		return err == nil
	})
	return got
}

// ask sends a request to the other replica.
func (w *worker) ask(method, params string) *response {
	w.Helper()
	return w.other.post(rpc(newID(), method, params), w.headers...)
}

func (w *worker) wantNoSlot() {
	w.Helper()
	w.ask("tools/call", `{"name":"work"}`).refused("Concurrency")
}

// startTask starts a task, and returns the params that name it.
func (w *worker) startTask(tool, arguments string) (task string) {
	w.Helper()
	got := w.post(rpc(newID(), "tools/call", `{"name":"`+tool+`","task":{},"arguments":`+arguments+`}`), w.headers...)
	got.has("result.task.status", `"working"`)
	return `{"taskId":` + got.get("result.task.taskId").Raw + `}`
}

// upTo reads a stream until an event has these words, and keeps only that event.
func (got *response) upTo(words string) *response {
	got.t.Helper()
	must(got.t, got.seek(words))
	return got
}

// seek is upTo for a stream that may end first.
func (got *response) seek(words string) error {
	var event strings.Builder
	for {
		line, err := got.reader.ReadString('\n')
		if err != nil {
			return fmt.Errorf("the stream ended without %q, after %q: %w", words, &event, errors.Join(got.err, err))
		}
		line = strings.TrimRight(line, "\r\n")
		event.WriteString(line + "\n")
		if line != "" {
			continue
		}
		if strings.Contains(event.String(), words) {
			got.body = event.String()
			return nil
		}
		event.Reset()
	}
}

// result reads a stream up to its first result, and closes it.
func (got *response) result() *response {
	got.t.Helper()
	defer got.close()
	return got.upTo(`"result"`)
}
