package e2e

import (
	"strings"
	"testing"
)

func TestIdentitiesComeFromMetaAndFromClaimsByTool(t *testing.T) {
	r := start(t, setup{jwt: true, policy: `
endpoints: /mcp
identity:
  user: [{meta: openai/subject}, {claim: sub}]
  own: {claim: "limits.{tool}"}
  channel: {argument: channel, map: {"#general": C1}}
  channels: {claim: channels}
rules:
  - {name: own, per: [user, tool], rate: 100/hour, from: own}
  - {name: channels, tools: post, require: {channel: {in: channels}}}`})
	token := bearer(`"sub":"host","limits":{"a.b":1,"a":{"b":50},"off":0},"channels":["C1","C2"]`)
	as := func(user string) *response {
		return r.post(rpc(newID(), "tools/call", `{"name":"a.b","_meta":{"openai/subject":"`+user+`"}}`), token)
	}
	as("ann").ok()
	as("ann").refused("1 call per hour")
	as("bob").ok()
	r.call("off", `{}`, token).refused("does not allow")
	r.call("post", `{"channel":"#general"}`, token).ok()
	r.call("post", `{"channel":["C2","C3"]}`, token).refused("channel")
	r.call("post", `{}`, token).refused("channel")
}

func TestLongNumericIDsNeverShareAnAnswer(t *testing.T) {
	r := start(t, setup{jwt: true, policy: `
identity: {user: {claim: uid}}
rules: [{name: once, per: user, idempotency: {argument: key}}]`})
	r.call("a", `{"key":"k"}`, bearer(`"uid":1234567890123456789`)).is(400, "cannot carry exactly")
	for _, uid := range []string{`"1234567890123456789"`, `"1234567890123456790"`, `9007199254740990`, `9007199254740991`} {
		r.call("a", `{"key":"k"}`, bearer(`"uid":`+uid)).ok()
	}
	if got := len(r.seen.all()); got != 4 {
		t.Errorf("the server got %d calls of 4 callers", got)
	}
}

// listing answers tools/list with these tools, and obeys any other request.
func listing(tools string) func(*call) {
	return func(c *call) {
		if c.method == "tools/list" {
			c.result(`{"tools":` + tools + `}`)
		} else {
			obey(c)
		}
	}
}

func TestAServersDefaultStaysWithinTheBounds(t *testing.T) {
	r := start(t, setup{
		policy: `rules: [{name: pages, bounds: {limit: {max: 25}}}]`,
		server: listing(`[{"name":"a","inputSchema":{"type":"object","properties":{"limit":{"default":100}}}}]`),
	})
	r.post(rpc("1", "tools/list", `{}`)).has("result.tools.0.inputSchema.properties.limit.default", "25")
	r.call("a", `{}`).ok()
	if got := r.seen.all()[1].args.Raw; got != `{"limit":25}` {
		t.Errorf("the server got %s", got)
	}
}

func TestOurCursorLeavesTheHeaderThatMirrorsIt(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: parts, tools: note, result: 1000, fragments: {field: content}}]`})
	arguments := `"result":{"content":[],"structuredContent":{"content":"` + strings.Repeat("x", 3000) + `"}}}`
	cursor := r.call("note", `{`+arguments).ok().get("result.structuredContent.nextCursor")
	r.call("note", `{"cursor":`+cursor.Raw+`,`+arguments, "Mcp-Param-Cursor: "+cursor.Str, "Mcp-Param-Region: eu").ok()
	if second := r.seen.all()[1]; second.Header.Get("Mcp-Param-Cursor") != "" || second.Header.Get("Mcp-Param-Region") != "eu" {
		t.Errorf("the server got %v", second.Header)
	}
}

func TestALackingScopeIsNamedInAChallenge(t *testing.T) {
	r := start(t, setup{jwt: true, policy: `
identity: {scopes: {claim: scope}}
rules: [{name: write, tools: put, require: {scopes: write}, refusal: insufficient_scope}]`})
	got := r.call("put", `{}`, bearer(`"sub":"ann","scope":"read"`)).is(403, "scope")
	got.check(strings.Contains(got.header.Get("WWW-Authenticate"), `error="insufficient_scope", scope="write"`), "a challenge")
	r.call("put", `{}`, bearer(`"sub":"ann","scope":"read write"`)).ok()
}
