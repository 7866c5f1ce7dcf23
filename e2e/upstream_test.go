package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// upstream is a server whose every byte the test decides.
type upstream struct {
	t    *testing.T
	addr string
	held chan *call

	mu    sync.Mutex
	calls []*call
}

// call is a request at the server.
type call struct {
	*http.Request
	w                http.ResponseWriter
	body             string
	id, method, tool string
	args             gjson.Result

	server   *upstream
	released chan struct{}
	gone     <-chan struct{}
}

func newUpstream(t *testing.T, handle func(*call)) *upstream {
	u := &upstream{t: t, held: make(chan *call, 1000)}
	if handle == nil {
		handle = obey
	}
	u.addr = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Method == http.MethodOptions {
			return
		}
		m := gjson.ParseBytes(body)
		c := &call{
			Request: r, w: w, body: string(body), server: u, released: make(chan struct{}), gone: r.Context().Done(),
			id: m.Get("id").Raw, method: m.Get("method").Str, tool: m.Get("params.name").Str, args: m.Get("params.arguments"),
		}
		u.mu.Lock()
		u.calls = append(u.calls, c)
		u.mu.Unlock()
		handle(c)
	}))
	return u
}

func serve(t *testing.T, handler http.Handler) (addr string) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// obey does what a call's arguments say, in this order: sse starts a stream,
// progress sends an event, hold waits for the test, and then status, error,
// result or size give the answer.
func obey(c *call) {
	if c.id == "" {
		c.w.WriteHeader(http.StatusAccepted)
		return
	}
	if c.args.Get("sse").Bool() {
		c.stream()
	}
	if c.args.Get("progress").Bool() {
		c.event(progress)
	}
	if c.args.Get("hold").Bool() && !c.hold() {
		return
	}
	switch {
	case c.args.Get("status").Exists():
		http.Error(c.w, "<html>no</html>", int(c.args.Get("status").Int()))
	case c.args.Get("error").Exists():
		c.message(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":-32603,"message":"broken"}}`)
	case c.args.Get("result").Exists():
		c.result(c.args.Get("result").Raw)
	case c.args.Get("size").Exists():
		c.result(sized(c.id, int(c.args.Get("size").Int())))
	default:
		c.result(text("ok"))
	}
}

const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}`

// answer puts the id last, as the TypeScript servers do.
func answer(id, result string) string {
	return `{"result":` + result + `,"jsonrpc":"2.0","id":` + id + `}`
}

func text(s string) string { return `{"content":[{"type":"text","text":` + rawjson.Quote(s) + `}]}` }

// both returns a result with data in both copies.
func both(data string) string {
	return `{"content":[{"type":"text","text":` + rawjson.Quote(data) + `}],"structuredContent":` + data + `}`
}

// sized returns a result whose whole message has n bytes.
func sized(id string, n int) string { return text(pad(n - len(answer(id, text(""))))) }

func pad(n int) string { return strings.Repeat("x", n) }

func (c *call) result(result string) { c.message(answer(c.id, result)) }

func (c *call) message(message string) {
	if c.w.Header().Get("Content-Type") == "text/event-stream" {
		c.event(message)
		return
	}
	c.w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(c.w, message)
}

func (c *call) stream() {
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.flush("")
}

func (c *call) event(data string) { c.flush("event: message\ndata: " + data + "\n\n") }

func (c *call) flush(bytes string) {
	_, _ = io.WriteString(c.w, bytes)
	_ = http.NewResponseController(c.w).Flush()
}

// hold waits until the test releases the call, and reports false if it was reset instead.
func (c *call) hold() bool {
	c.server.held <- c
	select {
	case <-c.released:
		return true
	case <-c.gone:
		return false
	}
}

func (c *call) release() {
	select {
	case c.released <- struct{}{}:
	case <-c.gone:
	}
}

// awaitReset waits until Envoy has cancelled the request.
func (c *call) awaitReset() {
	c.server.t.Helper()
	receive(c.server.t, c.gone, "the upstream request to be reset")
}

// next returns the next call that is held.
func (u *upstream) next() *call {
	u.t.Helper()
	return receive(u.t, u.held, "a call to reach the server")
}

func receive[T any](t testing.TB, from <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(3 * patience):
		t.Fatal("gave up waiting for", what)
	}
	return value
}

func (u *upstream) all() []*call {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.calls)
}

func (u *upstream) last() *call { return u.all()[len(u.all())-1] }

func (u *upstream) wantCalls(n int) {
	u.t.Helper()
	if got := len(u.all()); got != n {
		u.t.Errorf("the server got %d requests, want %d", got, n)
	}
}
