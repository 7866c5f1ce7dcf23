package e2e

import (
	"strings"
	"testing"

	"mcplimit/internal/rawjson"
)

func toolList(extra string, names ...string) string {
	tools := make([]string, len(names))
	for i, name := range names {
		tools[i] = `{"name":"` + name + `","inputSchema":{"type":"object","properties":{"limit":{"type":"integer","minimum":5}}}}`
	}
	return `{"tools":` + rawjson.Array(tools) + extra + `}`
}

func (r *rig) list(params string, headers ...string) *response {
	r.Helper()
	return r.post(rpc(newID(), "tools/list", params), headers...).ok()
}

const names = "result.tools.#.name"

func TestEveryPageOfAListIsFiltered(t *testing.T) {
	r := start(t, setup{policy: byUser + `
catalog: {max_name: 10}
rules:
  - {name: admins, tools: admin_*, require: {user: ann}}
  - {name: pages, tools: open, bounds: {limit: {min: 1, max: 9, default: 7}, absent: {max: 1}}}
  - {name: results, result: 100, overrides: [{tools: read, fragments: {field: content}}]}`, server: func(c *call) {
		switch {
		case c.id == "":
			c.stream()
			c.event(answer("1", toolList("", "admin_c", "open")))
		case strings.Contains(c.body, "second"):
			c.stream()
			c.result(toolList(`,"cacheScope":"public"`, "admin_b", "read"))
		default:
			c.result(toolList(`,"nextCursor":"second"`, "admin_a", "open", "elevenchars"))
		}
	}})
	r.list(`{}`, ann).has(names, `["admin_a","open"]`)
	r.list(`{}`).has(names, `["open"]`)
	r.list(`{}`, bob).has(names, `["open"]`).has("result.nextCursor", `"second"`).has("result.cacheScope", `"private"`).
		has("result.tools.0.inputSchema.properties", `{"limit":{"type":"integer","minimum":5,"maximum":9,"default":7}}`)
	r.list(`{"cursor":"second"}`, bob).has(names, `["read"]`).has("result.cacheScope", `"private"`).has("result.tools.0.inputSchema.properties.cursor.maxLength", "256")
	r.awaitLog(`"tool":"elevenchars"`)
	r.post(rpc("1", "tools/list", `{}`), bob, session).ok()
	r.send("GET", "/mcp", "", bob, session).has(names, `["open"]`)
	r.post("["+rpc("1", "tools/list", `{}`)+"]", bob).is(400, "batch")
}

func TestAListThatNeedsNoChangeKeepsItsBytes(t *testing.T) {
	const list = `{ "tools": [ {"name": "a", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}} ] }`
	r := start(t, setup{policy: `rules: [{name: pages, bounds: {limit: {max: 5}}}, {name: results, result: 1KiB, shrink: {drop: a}}]`, server: func(c *call) { c.result(list) }})
	r.list(`{}`).has("result", list)
}

func TestAKeptListServesOnlyWhoFetchedIt(t *testing.T) {
	r := start(t, setup{policy: byUser + `catalog: {ttl: 60s, reread: {every: 15m}}`, server: func(c *call) { c.result(toolList(`,"ttlMs":0`, "t"+c.id)) }})
	first := r.list(`{}`, ann).get(names).Raw
	r.post(rpc(`"mine"`, "tools/list", `{}`), ann, session).has("id", `"mine"`).has(names, first).has("result.ttlMs", "60000").has("result.cacheScope", `"private"`)
	r.seen.wantCalls(1)
	for i, header := range []string{"Authorization: Bearer other", "Mcp-Protocol-Version: 2025-06-18", "Cookie: a=b", "X-Api-Key: k"} {
		r.list(`{}`, ann, header)
		r.seen.wantCalls(2 + i)
	}
	r.list(`{}`, bob)
	r.list(`{"cursor":"2"}`, ann)
	r.send("POST", "/other", rpc("1", "tools/list", `{}`), ann).ok()
	r.seen.wantCalls(8)
	for _, c := range [][]string{{"another", "dropped: 0"}, {"policy", "dropped: 8"}} {
		if out := r.command("sync", c[0], "--admin", r.filter.Ready[1]); !strings.Contains(out, c[1]) {
			t.Errorf("sync %s printed %q", c[0], out)
		}
	}
	got := r.list(`{}`, ann)
	got.check(got.get(names).Raw != first, "a new list")
}
