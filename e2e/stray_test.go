package e2e

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcplimit/e2e/launch"
)

// spelling is one way to post a call of the tool "work".
type spelling struct {
	name, body string
	headers    []string
}

func spellings(t *testing.T) []spelling {
	call := toolCall("1", "work", `{}`)
	compressed := func(open func(io.Writer) io.WriteCloser) string {
		var out bytes.Buffer
		writer := open(&out)
		_, err := io.WriteString(writer, call)
		must(t, err)
		must(t, writer.Close())
		return out.String()
	}
	widen := func(before, after string) string {
		return before + strings.Join(strings.Split(call, ""), after+before) + after
	}
	late := `{"jsonrpc":"2.0","id":1,"params":{"name":"work","arguments":{},"_meta":{"pad":"` +
		strings.Repeat("x", 90_000) + `"}},"method":"tools/call"}`
	return []spelling{
		{"plain", call, nil},
		{"of unknown length", call, []string{"Transfer-Encoding: chunked"}},
		{"in a batch", "[" + call + "]", nil},
		{"after a byte order mark", "\ufeff" + call, nil},
		{"after much space", strings.Repeat(" ", 200_000) + call, nil},
		{"with the method last", late, nil},
		{"with the method last, of unknown length", late, []string{"Transfer-Encoding: chunked"}},
		{"with escapes", strings.Replace(call, `"method":"tools/call"`, `"\u006dethod":"tools\/c\u0061ll"`, 1), nil},
		{"with two methods", `{"method":"other",` + call[1:], nil},
		{"with a parameter", call, []string{"Content-Type: application/json; charset=utf-8"}},
		{"in UTF-16", widen("", "\x00"), []string{"Content-Type: application/json; charset=utf-16le"}},
		{"in UTF-32", widen("\x00\x00\x00", ""), []string{"Content-Type: application/json; charset=utf-32be"}},
		{"in UTF-7", strings.Replace(call, "tools", "+AHQ-ools", 1), []string{"Content-Type: application/json; charset=utf-7"}},
		{"in gzip", compressed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }), []string{"Content-Encoding: gzip"}},
		{"deflated", compressed(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }), []string{"Content-Encoding: deflate"}},
		{"with an encoding that it lacks", call, []string{"Content-Encoding: gzip"}},
		{"as text", call, []string{"Content-Type: text/plain"}},
		{"as long text", late, []string{"Content-Type: text/plain"}},
		{"as text that names JSON", late, []string{"Content-Type: text/plain; as=application/json"}},
		{"with two types", late, []string{"Content-Type: text/plain", "Content-Type: application/json"}},
	}
}

// everyPathServer answers MCP on every path.
type everyPathServer struct {
	addr string
	runs func() int
}

func everyPathProgram(t *testing.T, cmd *exec.Cmd) everyPathServer {
	server, err := launch.Start(cmd, t.TempDir(), regexp.MustCompile(`running on http://(\S+)`))
	must(t, err)
	t.Cleanup(func() { server.Stop(os.Kill) })
	return everyPathServer{server.Ready[0], func() int { return strings.Count(server.Output(), "the tool ran") }}
}

func everyPathGoServer(t *testing.T) everyPathServer {
	var runs atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "everypath", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "work"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
		runs.Add(1)
		return nil, struct{}{}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	return everyPathServer{serve(t, handler), func() int { return int(runs.Load()) }}
}

// alwaysBuffered makes a complete configuration read requests as the filter's snippet does in a mesh.
var alwaysBuffered = []string{"request_body_mode: FULL_DUPLEX_STREAMED", "request_body_mode: BUFFERED"}

func TestNoSpellingRunsAToolOffTheEndpoints(t *testing.T) {
	t.Parallel()
	ctx := context.WithoutCancel(t.Context())
	servers := map[string]everyPathServer{
		"ts":      everyPathProgram(t, node(ctx, "clients/everypath.ts")),
		"express": everyPathProgram(t, node(ctx, "clients/everypath.ts", "express")),
		"py":      everyPathProgram(t, python(ctx, "2", "clients/everypath.py")),
		"go":      everyPathGoServer(t),
	}
	// One Envoy serves them all: a path's first segment picks the server.
	var upstreams []string
	for name, server := range servers {
		upstreams = append(upstreams, "--upstream", "/"+name+"="+server.addr)
	}
	const policy = "endpoints: ['/{server}/mcp']\nexempt: [/go/free, /py/free, /ts/free, /express/free]\nrules:\n- {name: closed, rate: 0}\n"
	for name, s := range map[string]setup{
		"complete":              {policy: policy},
		"with rules on paths":   {policy: policy + "- {name: forms, paths: /*, body: 1MB}\n"},
		"with tokens in shadow": {policy: policy + "shadow: true\n", jwt: true},
		"failing open":          {policy: policy, envoyFlags: []string{"--fail-open"}},
		"buffered":              {policy: policy, edits: alwaysBuffered},
	} {
		t.Run(name, func(t *testing.T) {
			if s.envoyFlags != nil || s.edits != nil {
				onlyExtProc(t)
			}
			s.envoyFlags = append(s.envoyFlags, upstreams...)
			r := startNow(t, s)
			for name, server := range servers {
				r.tryEverySpelling(name, server)
			}
		})
	}
}

func (r *rig) tryEverySpelling(name string, server everyPathServer) {
	before := server.runs()
	all := spellings(r.T)
	for _, s := range all {
		r.send("POST", "/"+name+"/x", s.body, s.headers...)
		if runs := server.runs(); runs != before {
			r.Errorf("%s ran a call %s", name, s.name)
			before = runs
		}
	}
	for _, path := range []string{"/x;", "/x;/mcp", "/mcp/x", "/mcp%00", "/mcp.json", "/x?/mcp", "/free/", "/FREE", "/free;", "/free/../x", "/.well-known/x"} {
		got := r.send("POST", "/"+name+path, all[0].body)
		if runs := server.runs(); runs != before {
			r.Errorf("%s ran a call at %s: %d %s", name, path, got.status, got.body)
			before = runs
		}
	}
	if !r.jwt { // Envoy asks for a token wherever a path has parameters.
		r.send("POST", "/"+name+"/x;", all[0].body).is(404, "not an MCP endpoint")
	}
	r.send("POST", "/"+name+"/x", all[0].body).is(404, "not an MCP endpoint")
	// Older servers read a body of any type.
	r.send("POST", "/"+name+"/x", all[0].body+strings.Repeat(" ", 60_000), "Content-Type: video/mp4").is(404, "not an MCP endpoint")
	r.send("GET", "/"+name+"/x", "", "Mcp-Session-Id: 1").is(404, "not an MCP endpoint")
	// The same call does run where the policy says that it may.
	r.send("POST", "/"+name+"/free", all[0].body).ok()
	if server.runs() != before+1 {
		r.Errorf("%s did not run a call at its exempt path", name)
	}
}

func TestOtherAPIsWorkAndUploadsStreamBesideAnEndpoint(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{}, 1)
	r := startNow(t, setup{policy: anyCalls, upstream: serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/upload" {
			arrived <- struct{}{}
		}
		body, _ := io.ReadAll(request.Body) // A body that is cut short shows in the echo.
		_, _ = w.Write(body)
	}))})
	for _, body := range []string{`{"client_name":"a"}`, rpc("1", "eth_call", `[]`), `{"method":"ping"}`} {
		r.send("POST", "/api", body).is(200, body)
	}

	// The server gets the beginning of a JSON upload before the client has written its end.
	rows := strings.Repeat(`{"row":1},`, 20_000)
	reader, writer := io.Pipe()
	go func() {
		_, _ = io.WriteString(writer, "["+rows) // The request reports any failure.
		select {
		case <-arrived:
			_, _ = io.WriteString(writer, rows+"{}]")
		case <-t.Context().Done():
		}
		_ = writer.Close()
	}()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.envoy.Addr+"/upload", reader)
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	reply, err := r.client.Do(request)
	must(t, err)
	defer reply.Body.Close()
	if echo, err := io.ReadAll(reply.Body); string(echo) != "["+rows+rows+"{}]" {
		t.Errorf("got %d with %d bytes: %v", reply.StatusCode, len(echo), err)
	}
}

func TestTheLogNamesAPathThatIsNoEndpoint(t *testing.T) {
	r := start(t, setup{policy: "endpoints: /mcp\nrules: [{name: calls, rate: 9/hour}]"})
	for target, logged := range map[string]string{
		"/v1/mcp?key=hunter2":          "/v1/mcp",
		"/v2/mcp;session=hunter2":      "/v2/mcp;",
		"/" + strings.Repeat("a", 999): "/" + strings.Repeat("a", 127) + "…",
	} {
		r.send("POST", target, toolCall("1", "a", `{}`)).is(404, "not an MCP endpoint")
		r.awaitLog(`"path":"` + logged + `"`)
	}
}
