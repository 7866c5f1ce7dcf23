package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAHugeLogMessageDoesNotReachTheClient(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 64KiB}]`, server: func(c *call) {
		c.stream()
		c.event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"` + pad(20<<20) + `"}}`)
		c.event(progress)
		c.result(text("done"))
	}})
	got := r.call("work", `{}`).ok()
	if len(got.body) > 1000 || !strings.Contains(got.body, progress) || got.text() != "done" {
		t.Errorf("got %d bytes: %.300s", len(got.body), got.body)
	}
	r.awaitLog("a message of the server's is dropped")
}

func TestTheStricterRateLimitHeadersReachTheClient(t *testing.T) {
	const policy = "report: {headers: draft-10}\nrules: [{name: calls, rate: 2/hour, refusal: http}]"
	r := start(t, setup{policy: policy, server: func(c *call) {
		c.w.Header().Set("RateLimit", `"theirs";r=`+c.args.Get("left").Raw+`;t=9`)
		c.result(text("ok"))
	}})
	r.call("a", `{"left":0}`).ok().hasHeader("RateLimit", `"theirs";r=0;t=9`)
	const ours = `"calls";q=2;w=3600`
	r.call("a", `{"left":7}`).ok().hasHeader("RateLimit-Policy", ours)
	r.call("a", `{}`).is(http.StatusTooManyRequests, "calls").hasHeader("RateLimit-Policy", ours)
}

func TestAKeptListGoesWhenTheServerSaysThatItsToolsHaveChanged(t *testing.T) {
	var version atomic.Int64
	a, b := pair(t, setup{policy: `catalog: {reread: {every: 1h}}`, server: func(c *call) {
		if c.method == "tools/list" {
			c.result(fmt.Sprintf(`{"tools":[{"name":"v%d"}]}`, version.Load()))
			return
		}
		version.Add(1)
		c.stream()
		c.event(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
		c.result(text("ok"))
	}})
	listed := func(r *rig) string { return r.post(rpc(newID(), "tools/list", `{}`)).get("result.tools.0.name").Str }
	before := listed(a) + listed(b) + listed(a)
	a.seen.wantCalls(2)
	a.call("upgrade", `{}`).ok()
	if after := listed(a); before != "v0v0v0" || after != "v1" {
		t.Errorf("the lists were %s, and then %s", before, after)
	}
	b.eventually("the other replica to drop its copy", func() bool { return listed(b) == "v1" })
}

func TestWhatIsAnsweredFromMemoryIsRejectedWhereTheServerWouldRejectIt(t *testing.T) {
	var runs atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "guarded", Version: "1"}, nil)
	type order struct {
		Key string `json:"key"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "send"}, func(context.Context, *mcp.CallToolRequest, order) (*mcp.CallToolResult, struct{}, error) {
		runs.Add(1)
		return nil, struct{}{}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	a, b := pair(t, setup{
		policy: `
identity: {user: {header: x-user}}
catalog: {reread: {every: 1h}}
rules: [{name: once, per: [user], idempotency: {argument: key}}]`,
		upstream: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Origin"), "evil") {
				http.Error(w, "foreign origin", http.StatusForbidden)
				return
			}
			handler.ServeHTTP(w, r)
		})),
	})
	requests := func() []string {
		return []string{rpc(newID(), "tools/list", `{}`), toolCall(newID(), "send", `{"key":"k"}`)}
	}
	session := a.initialize("/mcp", "X-User: ann")
	for _, r := range []*rig{a, b} {
		for _, request := range requests() {
			r.post(request, session...).ok()
			r.post(request, append(session, "Origin: https://evil.example")...).is(http.StatusForbidden, "foreign origin")
			r.post(request, append(session, "Origin: https://app.example")...).ok()
		}
	}
	a.send("DELETE", "/mcp", "", session...).is(http.StatusNoContent, "")
	for _, request := range requests() {
		a.post(request, session...).is(http.StatusNotFound, "")
		b.eventually("the other replica to know", func() bool { return b.post(request, session...).status == http.StatusNotFound })
	}
	b.post(requests()[1], b.initialize("/mcp", "X-User: ann")...).ok()
	if runs.Load() != 1 {
		t.Errorf("the tool ran %d times", runs.Load())
	}
}

func TestAReplicaThatHasSeenNoListKnowsTheHints(t *testing.T) {
	a, b := pair(t, setup{policy: `rules: [{name: safe, hints: [destructive], rate: 0}]`, server: func(c *call) {
		c.result(`{"content":[],"tools":[{"name":"find","annotations":{"readOnlyHint":true}},{"name":"purge"}]}`)
	}})
	b.call("find", `{}`).refused("safe")
	a.post(rpc(newID(), "tools/list", `{}`)).ok()
	b.eventually("the hints to be shared", func() bool { return !b.call("find", `{}`).get("result.isError").Bool() })
	late := a.sibling()
	late.call("find", `{}`).ok()
	late.call("purge", `{}`).refused("safe")
}

func TestAHiddenToolIsNotThereForAnOfficialClient(t *testing.T) {
	r := start(t, setup{policy: `catalog: {hide: ["st*"], drop: [outputSchema]}`, upstream: goServer(t, "go", nil)})
	url := "http://" + r.envoy.Addr + "/mcp"
	got := sdks[0].do(t, job{URL: url, Seconds: patience.Seconds()}, job{URL: url, Tool: "stall", Seconds: patience.Seconds()})
	if got[0].Get("0.tools.#.name").Raw != `["search"]` || strings.Contains(got[0].Raw, "outputSchema") {
		t.Errorf("the list is %s", got[0].Raw)
	}
	if !strings.HasPrefix(got[1].Get("0.content.0.text").Str, `There is no tool "stall"`) {
		t.Errorf("the call gave %s", got[1].Raw)
	}
}

func TestAStoredAnswerReachesANewOriginInTheModernEra(t *testing.T) {
	r := start(t, setup{
		policy:   "identity: {user: {header: x-user}}\nrules: [{name: once, per: [user], idempotency: {header: idempotency-key}}]",
		upstream: goServer(t, "go", &mcp.StreamableHTTPOptions{Stateless: true}),
	})
	const params = `{"name":"search","arguments":{"size":3},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientInfo":{"name":"e2e","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}}`
	headers := []string{
		"Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: search", "X-User: ann", "Idempotency-Key: k",
	}
	r.post(rpc("1", "tools/call", params), headers...).ok()
	retry := r.post(rpc("2", "tools/call", params), append(headers, "Origin: http://"+r.envoy.Addr)...)
	retry.ok().has("id", "2").has("result.structuredContent.hits.0.title", `"go"`)
	r.awaitMetric(1, "requests_total", `decision="replayed"`)
}
