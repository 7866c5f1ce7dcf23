package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"mcplimit/e2e/launch"
	"mcplimit/internal/rawjson"
)

type (
	searchInput struct {
		Size int `json:"size"`
	}
	searchHit struct {
		Title   string `json:"title"`
		Summary string `json:"summary"`
	}
	searchPage struct {
		Hits []searchHit `json:"hits"`
	}
)

// goServer runs a server on the Go SDK. Its tool "search" has a closed outputSchema.
func goServer(t *testing.T, name string, options *mcp.StreamableHTTPOptions) (addr string) {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "search"}, func(_ context.Context, _ *mcp.CallToolRequest, in searchInput) (*mcp.CallToolResult, searchPage, error) {
		return nil, searchPage{Hits: []searchHit{{Title: name, Summary: strings.Repeat("<", in.Size)}}}, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "stall"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, searchPage, error) {
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		case <-time.After(patience): // In a session a reset is no cancellation, and closing waits for this.
		}
		return nil, searchPage{}, context.Canceled
	})
	return serve(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
}

func python(ctx context.Context, major string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "python3", append([]string{"-s"}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+toolsDir+"/python-"+major)
	return cmd
}

func node(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, toolsDir+"/node/bin/node", append([]string{"--no-warnings"}, args...)...)
}

// sdk is an official client, in one era.
type sdk struct{ language, major, era string }

func (s sdk) String() string { return s.language + s.major + "-" + s.era }

var sdks = []sdk{
	{"ts", "1", "legacy"}, {"ts", "2", "legacy"}, {"ts", "2", "modern"},
	{"py", "1", "legacy"}, {"py", "2", "legacy"}, {"py", "2", "modern"},
	{"go", "1", "legacy"}, {"go", "1", "modern"},
}

// expected is a call, and what a GJSON path must find in what the client hands over.
type expected struct{ tool, arguments, path, want string }

// run lists the tools, then makes the calls on one connection.
func (s sdk) run(r *rig, calls ...expected) {
	r.Helper()
	url := "http://" + r.envoy.Addr + "/mcp"
	var results []string
	if s.language == "go" {
		results = s.runGo(r, url, calls)
	} else {
		list := make([]string, len(calls))
		for i, c := range calls {
			list[i] = `{"name":"` + c.tool + `","arguments":` + c.arguments + `}`
		}
		ctx, cancel := context.WithTimeout(r.Context(), 4*patience)
		defer cancel()
		args := []string{"clients/client." + s.language, s.major, s.era, url, rawjson.Array(list)}
		cmd := node(ctx, args...)
		if s.language == "py" {
			cmd = python(ctx, s.major, args...)
		}
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if results = strings.Split(strings.TrimSpace(string(out)), "\n"); err != nil || len(results) != len(calls) {
			r.Fatalf("%s failed (has make tools run?): %v\n%s\n%s", s, err, tail(string(out)), tail(stderr.String()))
		}
	}
	for i, c := range calls {
		if got := gjson.Get(results[i], c.path).String(); !strings.Contains(got, c.want) {
			r.Errorf("%s, call %d: %s is %q, want %q in %.600s", s, i, c.path, got, c.want, results[i])
		}
	}
}

func (s sdk) runGo(r *rig, url string, calls []expected) (results []string) {
	options := &mcp.ClientSessionOptions{}
	if s.era == "legacy" {
		options.ProtocolVersion = "2025-11-25"
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).Connect(r.Context(), &mcp.StreamableClientTransport{Endpoint: url}, options)
	must(r, err)
	defer session.Close()
	_, err = session.ListTools(r.Context(), nil)
	must(r, err)
	for _, c := range calls {
		result, err := session.CallTool(r.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.arguments)})
		must(r, err)
		encoded, err := json.Marshal(result)
		must(r, err)
		results = append(results, string(encoded))
	}
	return results
}

const forClients = `
refusals: {facts: {tool_error: {text: "Refused by {rule}.", structured: {code: "{rule}", limit: "{limit}"}}}}
report: {result: [meta.rateLimit, _meta.rateLimit]}
rules:
  - {name: calls, rate: 100/hour}
  - {name: era, when: {version: [OTHER_ERA]}, rate: 0}
  - {name: once, tools: search, rate: 3/hour, refusal: facts}
  - {name: sizes, bounds: {size: {max: 100000}}, refusal: facts}
  - {name: time, tools: stall, timeout: 300ms}
  - name: results
    result: 3000
    overrides:
      - {tools: search, shrink: {drop: hits.#.summary}}
      - {tools: items, shrink: {drop: "#.summary"}}
      - {tools: story, shrink: {shorten: .}}
      - {tools: note, fragments: {field: content}}
identity: {version: {header: mcp-protocol-version}}`

// policy refuses every call if the client speaks the other era than the one under test.
func (s sdk) policy() string {
	return strings.Replace(forClients, "OTHER_ERA", map[string]string{"legacy": "2026-07-28", "modern": "2025-11-25"}[s.era], 1)
}

var onAClosedSchema = []expected{
	{"search", `{"size":1}`, "[structuredContent.meta.rateLimit.remaining,_meta.rateLimit.remaining]", "[2,2]"},
	{"search", `{"size":999999}`, "[isError,content.0.text,structuredContent.code]", `[true,"Refused by sizes.","sizes"]`},
	{"search", `{"size":5000}`, "[structuredContent.notice,structuredContent.hits.0.summary]", `["Left out hits.#.summary to fit the size limit."]`},
	{"search", `{"size":1}`, "structuredContent.meta.rateLimit.remaining", "0"},
	{"search", `{"size":1}`, "[isError,content.0.text,structuredContent.meta.rateLimit.limit]", `[true,"Refused by once.",3]`},
}

func TestOfficialClientsSurviveEveryChange(t *testing.T) {
	t.Parallel()
	for _, s := range sdks {
		t.Run(s.String(), func(t *testing.T) {
			options := &mcp.StreamableHTTPOptions{Stateless: s.era == "modern"}
			if s.era == "legacy" {
				options.EventStore = mcp.NewMemoryEventStore(nil)
			}
			r := start(t, setup{policy: s.policy(), upstream: goServer(t, "go", options)})
			timedOut := expected{"stall", `{}`, "content.0.text", "Time limit"}
			s.run(r, append([]expected{timedOut}, onAClosedSchema...)...)
		})
	}
}

func TestOfficialClientsAcceptAPythonServersShrunkResults(t *testing.T) {
	t.Parallel()
	server, err := launch.Start(python(context.WithoutCancel(t.Context()), "2", "clients/server.py"), t.TempDir(), regexp.MustCompile(`running on http://(\S+)`))
	must(t, err)
	t.Cleanup(func() { server.Stop(os.Kill) })
	for _, s := range sdks {
		t.Run(s.String(), func(t *testing.T) {
			s.run(start(t, setup{policy: s.policy(), upstream: server.Ready[0]}), append([]expected{
				{"items", `{}`, "[structuredContent.result.2.title,content.#]", `["é2",4]`},
				{"story", `{}`, "structuredContent.notice", "Shortened"},
				{"note", `{}`, "structuredContent.nextCursor", "mcplimit"},
			}, onAClosedSchema...)...)
		})
	}
}

func TestAResultThatCannotFitAClosedSchemaIsAnError(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 200}]`, upstream: goServer(t, "go", nil)})
	sdks[0].run(r, expected{"search", `{"size":5000}`, "[isError,content.0.text]", `[true,"The call ran`}, expected{"search", `{"size":0}`, "structuredContent.hits.0.title", "go"})
}

func TestARealServersReplayOfARefusedResultIsRefused(t *testing.T) {
	r := start(t, setup{
		policy:   `rules: [{name: results, result: 1MB, overrides: [{tools: search, result: 1000}]}]`,
		upstream: goServer(t, "go", &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}),
	})
	headers := r.initialize("/mcp")
	first := r.post(toolCall("2", "search", `{"size":5000}`), headers...).refused("1000 bytes")
	priming := regexp.MustCompile(`id: (\S+)`).FindStringSubmatch(first.body)[1]
	r.send("GET", "/mcp", "", append(headers, "Last-Event-ID: "+priming)...).refused("1000 bytes").has("id", "2")
}

// initialize opens a session, and returns the headers for using it.
func (r *rig) initialize(path string, headers ...string) []string {
	r.Helper()
	got := r.send("POST", path, rpc("1", "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"e2e","version":"1"}}`), headers...).ok()
	headers = append(headers, "Mcp-Protocol-Version: "+got.get("result.protocolVersion").Str, "Mcp-Session-Id: "+got.header.Get("Mcp-Session-Id"))
	r.send("POST", path, `{"jsonrpc":"2.0","method":"notifications/initialized"}`, headers...).is(202, "")
	return headers
}
