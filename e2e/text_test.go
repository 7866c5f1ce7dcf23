package e2e

import (
	"encoding/json"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
	"mcplimit/store/valkey/valkeytest"
)

func TestNamesAndIdentitiesStayTextEverywhere(t *testing.T) {
	const odd = "\"} 1\r\n\ndata: evil\n\n{rule}{{.}}<b>|`\x1b[0m\\"
	tool, user := "tool"+odd, "user"+odd
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := start(t, setup{store: server.URL(), policy: `
identity: {user: {argument: user}}
capture: {keep: 1h}
refusals:
  soft: {tool_error: {text: "no {tool}", structured: {tool: "{tool}"}}}
  hard: {http: {status: 429, body: {tool: "{tool}"}, headers: {X-Tool: "{tool}"}}}
rules:
  - {name: calls, tools: ` + rawjson.Quote(tool) + `, per: [user, tool], rate: 2/hour, refusal: hard}
  - {name: once, per: user, idempotency: {argument: key}}
  - {name: results, result: 500, refusal: soft, overrides: [{when: {user: ` + rawjson.Quote(user) + `}, result: 400}]}`})
	call := func(more string) *response {
		return r.post(rpc(rawjson.Quote(odd), "tools/call", `{"name":`+rawjson.Quote(tool)+`,"arguments":{"user":`+rawjson.Quote(user)+more+`}}`), session)
	}
	// hasLine wants lines that are each JSON, and one with the tool and the user.
	hasLine := func(where, lines, userPath string) {
		t.Helper()
		found := false
		for line := range strings.Lines(lines) {
			if !json.Valid([]byte(line)) {
				t.Errorf("%s has the line %q", where, line)
			}
			found = found || gjson.Get(line, "tool").Str == tool && (userPath == "" || gjson.Get(line, userPath).Str == user)
		}
		if !found {
			t.Errorf("%s has no line with the names:\n%s", where, lines)
		}
	}

	got := call(`,"size":1000,"key":` + rawjson.Quote(odd))
	got.check(json.Valid([]byte(got.body)) && got.text() == "no "+tool && got.get("result.structuredContent.tool").Str == tool && got.get("id").Str == odd, "the name in a reply")
	got = call(`,"size":1000,"sse":true,"progress":true`)
	events := regexp.MustCompile(`^event: message\ndata: .*\n\nevent: message\ndata: ([^\r\n]*)\n\n$`).FindStringSubmatch(got.body)
	got.check(events != nil && gjson.Get(events[1], "result.content.0.text").Str == "no "+tool, "two events, and the name in the second")
	got = call("").hasHeader("Data", "")
	got.check(got.status == 429 && got.get("tool").Str == tool && strings.Join(strings.Fields(got.header.Get("X-Tool")), " ") == "tool\"} 1 data: evil {rule}{{.}}<b>|` [0m\\", "the name in a header")

	hasLine("the captures", strings.Join(r.captures(3), ""), "identities.user")
	hasLine("the log", r.filter.Output(), "identity.user")
	r.eventually("Envoy's access log", func() bool { return strings.Count(r.read("envoy.log"), `"rule":`) == 3 })
	hasLine("Envoy's access log", gjson.Get(linesWith(r.read("envoy.log"), "{"), "..2.mcplimit").Raw, "")

	label := `tool="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(tool) + `"`
	r.awaitMetric(3, "requests_total", label)
	if page := r.admin("/").body; strings.Contains(page, "<b>|") || !strings.Contains(html.UnescapeString(page), "{rule}{{.}}<b>|") {
		t.Errorf("the console shows %s", page)
	}
	keys := server.List("KEYS", "*")
	for _, key := range keys {
		if !regexp.MustCompile(`^mcplimit:1:(\{@policy}[\w()/.-]+|call):([\w-]{11}){1,2}$`).MatchString(key) {
			t.Errorf("the store has the key %q", key)
		}
	}
	if len(keys) < 3 {
		t.Errorf("the store has only %q", keys)
	}

	// In Markdown it is text inside a code span, in a table's row.
	page := r.command("docs", "policy.yaml", "--show", "user")
	prose := regexp.MustCompile("(?sm)^ *```.*?^ *```$|``[^\n]+?``").ReplaceAllString(page, "")
	if strings.Contains(prose, "<b>") || strings.ContainsAny(page, "\r\x1b") || strings.Contains(page, "\ndata: evil") || strings.Count(page, `<b>\x7c`) < 2 {
		t.Errorf("the generated page is\n%s", page)
	}
}
