package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const crm, docs, allServers = "/gateway/crm/mcp", "/gateway/docs/mcp", "/gateway/mcp"

func apiKey(id, claims string) string {
	return bearer(`"key_id":"` + id + `","plan":"business"` + claims)
}

// scriptedGateway puts one scripted server behind every route.
func scriptedGateway(t *testing.T, server func(*call)) *rig {
	s := example(t, "gateway", server)
	s.edits = []string{"port_value: 3001}", "port_value: 3000}", "port_value: 3002}", "port_value: 3000}", "port_value: 3003}", "port_value: 3000}"}
	return start(t, s)
}

func (r *rig) callAt(path, tool, arguments string, headers ...string) *response {
	return r.send("POST", path, toolCall(newID(), tool, arguments), headers...)
}

func TestGatewayExample(t *testing.T) {
	r := scriptedGateway(t, func(c *call) {
		if c.method == "tools/list" {
			c.result(toolList("", pad(64), pad(65)))
			return
		}
		obey(c)
	})
	key := apiKey("a", "")
	r.row("plan", func(r *rig) {
		r.callAt(docs, "a", `{}`, bearer(`"key_id":"z","plan":"free"`)).refused("your plan")
		r.callAt(docs, "a", `{}`).is(401, "")
	})
	r.row("arguments", func(r *rig) {
		r.callAt(docs, "a", `{"a":"`+pad(256<<10-8)+`"}`, key).ok()
		r.callAt(docs, "a", `{"a":"`+pad(256<<10-7)+`"}`, key).refused("invalid_tool_arguments: ")
	})
	r.row("result", func(r *rig) {
		for path, budget := range map[string]int{docs: 1 << 20, crm: 4 << 10} {
			r.callAt(path, "a", fmt.Sprint(`{"size":`, budget, `}`), key).ok()
			r.callAt(path, "a", fmt.Sprint(`{"size":`, budget+1, `}`), key).refused("tool_result_too_large: ")
		}
	})
	r.row("time limit of a server", func(r *rig) {
		r.callAt(crm, "a", `{"hold":true}`, key).refused("upstream_timeout: ").refused("3 seconds")
		r.seen.next().awaitReset()
	})
	r.row("calls of a key", func(r *rig) {
		key := apiKey("b", `,"rpm":4`)
		times(2, func() { r.callAt(docs, "a", `{}`, key).ok(); r.send("POST", "/v1/chat", `{}`, key).is(202, "") })
		for _, got := range []*response{r.callAt(docs, "a", `{}`, key), r.send("POST", "/v1/chat", `{}`, key)} {
			got.is(429, `"code":"rate_limited"`).check(got.header.Get("Retry-After") != "", "Retry-After")
		}
	})
	r.row("calls of a server", func(r *rig) {
		// The rows above have spent 5 of the 300, and 3 of the 60 that a setting of 90 gives.
		for path, left := range map[string]int{docs: 295, crm: 57} {
			keys := []string{apiKey("c", ""), apiKey("d", "")}
			for i := range left {
				r.callAt(path, "a", `{}`, keys[i%2]).ok()
			}
			got := r.callAt(path, "a", `{}`, apiKey("e", "")).is(429, `"code":"mcp_server_rate_limited"`)
			got.check(got.header.Get("Retry-After") != "", "Retry-After")
		}
	})
	list := func(r *rig) *response { return r.send("POST", docs, rpc("1", "tools/list", `{}`), key).ok() }
	r.row("tool names and the list's lifetime", func(r *rig) {
		list(r).has(names, `["`+pad(64)+`"]`).has("result.ttlMs", "60000").has("result.cacheScope", `"private"`)
	})
	r.row("rereading the list", func(r *rig) {
		before := len(r.seen.all())
		list(r)
		r.seen.wantCalls(before)
		r.command("sync", "--admin", r.filter.Ready[1])
		list(r)
		r.seen.wantCalls(before + 1)
	})
}

func TestGatewayExampleStreamsAndCaptures(t *testing.T) {
	r := scriptedGateway(t, nil)
	key := apiKey("a", "")
	r.row("progress and disconnects", func(r *rig) {
		got := r.open(r.Context(), "POST", docs, toolCall("1", "a", `{"sse":true,"progress":true,"hold":true}`), key)
		got.check(strings.Contains(got.event(), progress), "progress before the result")
		got.close()
		r.seen.next().awaitReset()
	})
	r.row("captures", func(r *rig) {
		r.callAt(docs, "logged", `{"size":1000000}`, apiKey("b", `,"logging":"on"`)).ok()
		if line := r.captures(1)[0]; !strings.Contains(line, `"logged"`) || len(line) < 256<<10 || len(line) > 257<<10 {
			r.Errorf("the capture has %d bytes: %.400s", len(line), line)
		}
	})
	r.row("default time limit", func(r *rig) {
		r.callAt(docs, "a", `{"sse":true,"hold":true}`, key).refused("upstream_timeout: ").refused("60 seconds")
	})
}

func TestGatewayExampleWithRealServers(t *testing.T) {
	s := example(t, "gateway", nil)
	stateless := &mcp.StreamableHTTPOptions{Stateless: true}
	s.edits = []string{"port_value: 3001}", "port_value: " + port(goServer(t, "crm", stateless)) + "}", "port_value: 3002}", "port_value: " + port(goServer(t, "docs", stateless)) + "}"}
	r := start(t, s)
	const title = "result.structuredContent.hits.0.title"
	key := apiKey("a", "")
	r.row("one server, in both eras", func(r *rig) {
		r.callAt(crm, "search", `{"size":1}`, key).has(title, `"crm"`)
		r.send("POST", docs, modernCall("search"), key, "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: search").
			has(title, `"docs"`).has("result.resultType", `"complete"`)
	})
	r.row("all servers", func(r *rig) {
		headers := r.initialize(allServers, key)
		r.send("POST", allServers, rpc("2", "tools/list", `{}`), headers...).
			is(200, `"crm__search"`).is(200, `"docs__search"`).has("result.tools.#", "4").has("result.ttlMs", "60000")
		r.callAt(allServers, "docs__search", `{"size":5000}`, headers...).has(title, `"docs"`)
		r.callAt(allServers, "crm__search", `{"size":5000}`, headers...).refused("tool_result_too_large")
		r.callAt(allServers, "crm__stall", `{}`, headers...).refused("upstream_timeout")
		times(57, func() { r.callAt(allServers, "crm__search", `{"size":1}`, headers...).ok() })
		r.callAt(crm, "search", `{"size":1}`, key).is(429, "mcp_server_rate_limited")
	})
	r.row("all servers, for a modern client", func(r *rig) {
		// mcp_router knows only the initialize era. It refuses the probe, and clients fall back.
		r.send("POST", allServers, rpc("1", "server/discover", `{`+modernMeta+`}`), key, "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: server/discover").is(400, "")
		transport := &mcp.StreamableClientTransport{Endpoint: "http://" + r.envoy.Addr + allServers, HTTPClient: &http.Client{Transport: withHeader(key)}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).Connect(r.Context(), transport, nil)
		must(r, err)
		defer session.Close()
		result, err := session.CallTool(r.Context(), &mcp.CallToolParams{Name: "docs__search", Arguments: searchInput{Size: 1}})
		if err != nil || result.IsError || session.InitializeResult().ProtocolVersion >= "2026" {
			r.Errorf("got %+v, %v in %s", result, err, session.InitializeResult().ProtocolVersion)
		}
	})
}

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"e2e","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}`

func modernCall(tool string) string {
	return rpc("1", "tools/call", `{"name":"`+tool+`","arguments":{"size":1},`+modernMeta+`}`)
}

// withHeader is a transport that adds one header.
type withHeader string

func (h withHeader) RoundTrip(request *http.Request) (*http.Response, error) {
	name, value, _ := strings.Cut(string(h), ": ")
	request = request.Clone(request.Context())
	request.Header.Set(name, value)
	return http.DefaultTransport.RoundTrip(request)
}
