package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
	"mcplimit/store/valkey/valkeytest"
)

// ledger returns a CSV file of n rows.
func ledger(n int) string {
	var file strings.Builder
	for i := range n {
		fmt.Fprintf(&file, "%d,user%d@example.com,%d.%02d\n", i+1, i*7919%9973, i*31%997, i%100)
	}
	return file.String()
}

// files serves a ledger as a tool's text, as a resource and as a prompt, and lists its tools.
func files(c *call) {
	file := rawjson.Quote(ledger(3000))
	switch {
	case strings.Contains(c.body, "tools/list"):
		c.result(`{"tools":[{"name":"read","inputSchema":{}},{"name":"look","inputSchema":{},"annotations":{"readOnlyHint":true}}]}`)
	case strings.Contains(c.body, "resources/read"):
		c.result(`{"contents":[{"uri":"file:///a.csv","text":` + file + `}]}`)
	case strings.Contains(c.body, "prompts/get"):
		c.result(`{"messages":[{"role":"user","content":{"type":"text","text":` + file + `}}]}`)
	case c.args.Get("result").Exists() || c.Header.Get("X-Replay") != "":
		replays(c)
	default:
		c.result(`{"content":[{"type":"text","text":` + file + `}],"structuredContent":{"content":` + file + `}}`)
	}
}

func (got *response) cursor() string { return got.get("result._meta.mcplimit/more.cursor").Str }

func (r *rig) readMore(cursor string, headers ...string) *response {
	r.Helper()
	return r.call("read_more", `{"cursor":`+rawjson.Quote(cursor)+`}`, headers...)
}

// readOn joins the parts from a cursor on. Each must be within 5,000 tokens, and name the next cursor.
func (r *rig) readOn(cursor string, headers ...string) (joined string) {
	r.Helper()
	for cursor != "" {
		got := r.readMore(cursor, headers...).ok()
		notice := got.get("result.content.1.text").Str
		joined, cursor = joined+got.text(), got.cursor()
		got.check(tokens.Count(got.text())+tokens.Count(notice) <= 5000, "a part within the budget")
		got.check(len(cursor) <= 80 && strings.Contains(notice, cursor), "a short cursor in the notice")
	}
	return joined
}

const (
	autoRule = `{name: results, methods: [tools/call, resources/read, prompts/get], result: 5000 tokens, shrink: auto}`
	gone     = "call the tool again"
)

func TestAnyResultFitsAndCanBeReadToItsEnd(t *testing.T) {
	r := start(t, setup{server: files, policy: "rules: [" + autoRule + ", {name: calls, rate: 2/hour}]"})
	r.post(rpc("1", "tools/list", `{}`)).has("result.tools.#.name", `["read","look","read_more"]`)
	got := r.call("read", `{}`).ok()
	used := tokens.Count(got.get("result.structuredContent").Raw)
	got.check(used > 4500 && used <= 5000, fmt.Sprint("nearly 5000 tokens, not ", used))
	got.check(got.text() == got.get("result.structuredContent.content").Str, "text that stays text")
	shown := fmt.Sprintf("%d of 3000 lines", strings.Count(got.text(), "\n"))
	notice := got.get("result.structuredContent.notice").Str
	got.check(strings.Contains(notice, shown) && strings.Contains(notice, got.cursor()), "a notice in the data")
	got.check(got.text()+r.readOn(got.cursor()) == ledger(3000), "parts that join to the file")
	r.call("read_more", `{"cursor":"`+got.cursor()+`","find":"2999,USER"}`).ok().is(200, `2999: 2999,user`)

	for method, path := range map[string]string{"resources/read": "contents.0.text", "prompts/get": "messages.0.content.text"} {
		got = r.post(rpc("2", method, `{"name":"a","uri":"file:///a.csv"}`)).ok()
		got.check(got.get("result."+path).Str+r.readOn(got.cursor()) == ledger(3000), "parts that join to the file")
	}
	failure := `{"isError":true,"content":[{"type":"text","text":` + rawjson.Quote(ledger(3000)) + `}]}`
	r.call("read", `{"result":`+failure+`}`).has("result.isError", "true").is(200, "of 3000 lines")
	r.seen.wantCalls(5)
}

func TestOnlyItsHolderReadsAKeptResultAtAnyReplica(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey)
	a, b := pair(t, setup{server: files, store: server.URL(), policy: `
identity: {user: {header: x-user}, role: {header: x-role}}
rules:
  - ` + autoRule + `
  - {name: staff, tools: read, require: {role: staff}}`})
	const ann, staff = "X-User: ann", "X-Role: staff"
	got := a.call("read", `{}`, ann, staff).ok()
	cursor := got.cursor()
	got.check(got.text()+b.readOn(cursor, ann, staff) == ledger(3000), "parts that join to the file")
	b.readMore(cursor, ann, "X-Role: guest").refused(`The rule "staff"`)

	expired := b.readMore(cursor, "X-User: bob", staff).refused(gone).text()
	for _, bad := range []string{cursor[:len(cursor)-2], "a" + cursor, strings.Repeat("a", len(cursor)), "", pad(5000)} {
		b.readMore(bad, ann, staff).refused(expired)
	}
	b.call("read_more", `{"cursor":7}`, ann, staff).refused(expired)
	b.call("read_more", `{"cursor":"`+cursor+`","find":["a"]}`, ann, staff).refused("find must be")

	for _, key := range server.List("KEYS", "*kept*:*:*") {
		if strings.Contains(server.Do("GET", key), "example.com") {
			t.Errorf("%s is not encrypted", key)
		}
		server.Do("DEL", key)
	}
	b.readMore(cursor, ann, staff).refused(expired)
}

func TestOneCallerGetsAShareOfWhatIsKept(t *testing.T) {
	r := start(t, setup{server: files, flags: []string{"--max-kept", "500KB"}, policy: `
identity: {user: {header: x-user}}
more: {tool: next_part}
rules: [` + autoRule + `]`})
	times(2, func() { r.call("read", `{}`, "X-User: hog").ok().is(200, "call next_part") })
	got := r.call("read", `{}`, "X-User: hog").ok().is(200, "The rest is not available")
	got.check(got.cursor() == "" && len(got.text()) > 5000, "a shrunk result without a cursor")
	cursor := r.call("read", `{}`, "X-User: ann").cursor()
	r.call("next_part", `{"cursor":"`+cursor+`"}`, "X-User: ann").ok().is(200, "These are lines")
}

func TestAKeptResultExpiresOrIsNotKeptAtAll(t *testing.T) {
	r := start(t, setup{server: files, policy: "more: {keep: 50ms}\nrules: [" + autoRule + "]"})
	cursor := r.call("read", `{}`).cursor()
	r.eventually("the result to expire", func() bool { return strings.Contains(r.readMore(cursor).text(), gone) })

	r.write("policy.yaml", "more: false\nrules: ["+autoRule+"]")
	r.eventually("the tool to go", func() bool { return r.post(rpc("1", "tools/list", `{}`)).get("result.tools.#").Int() == 2 })
	r.call("read", `{}`).ok().is(200, "The rest is not available")
}

func TestPartsCountTowardsTheAllowancesOfTheirCall(t *testing.T) {
	awayFromMidnight()
	r := start(t, setup{server: files, policy: "rules: [" + autoRule + ", {name: egress, tools: read, quota: 12000 tokens/day}]"})
	cursor := r.call("read", `{}`).ok().cursor()
	times(2, func() { cursor = r.readMore(cursor).ok().cursor() })
	r.readMore(cursor).refused(`"egress"`)
	r.call("read", `{}`).refused(`"egress"`)
}

func TestAResultOnAnotherStreamIsKeptToo(t *testing.T) {
	r := start(t, setup{server: files, policy: "rules: [" + autoRule + "]"})
	r.post(toolCall("1", "read", `{"result":`+text("ok")+`}`), session).ok()
	got := r.resume(session, replay("1", 50000)).ok()
	got.check(got.text()+r.readOn(got.cursor()) == pad(50000), "parts that join to the result")

	r.call("read", `{"result":{"resultType":"task","taskId":"t","status":"working"}}`).ok()
	state := `{"taskId":"t","status":"completed","result":` + text("PAD50000") + `}`
	got = r.post(rpc("9", "tasks/get", `{"taskId":"t"}`), "X-Replay: "+answer("9", state)).ok()
	rest := r.readOn(got.get("result.result._meta.mcplimit/more.cursor").Str)
	got.check(got.get("result.result.content.0.text").Str+rest == pad(50000), "parts that join to the result")
}

func TestFragmentsNeverRunAToolTwiceThatMayWrite(t *testing.T) {
	r := start(t, setup{server: files, policy: `
identity: {user: {header: x-user}}
rules:
  - {name: results, methods: [tools/call, resources/read], result: 80KB, fragments: {field: .}}
  - {name: once, per: [user], idempotency: {argument: key}}`})
	const ann = "X-User: ann"
	r.post(rpc("1", "tools/list", `{}`)).ok()
	follow := func(tool, arguments string) (cursor string) {
		joined := ""
		for next := ""; joined == "" || next != ""; {
			got := r.call(tool, `{`+arguments+`,"cursor":"`+next+`"}`, ann).ok()
			joined, cursor, next = joined+got.text(), next, got.get("result.structuredContent.nextCursor").Str
		}
		if joined != ledger(3000) {
			t.Errorf("the parts of %s do not join", tool)
		}
		return cursor
	}
	kept := follow("read", `"key":"k"`)
	r.seen.wantCalls(2)
	stateless := follow("look", `"a":1`)
	r.seen.wantCalls(5)
	r.call("read", `{"cursor":"`+stateless+`"}`, ann).refused("not valid")
	r.call("read", `{"cursor":"`+kept+`"}`, "X-User: bob").refused("not valid")
	r.call("look", `{"cursor":"`+kept+`"}`, ann).refused("not valid")
	r.seen.wantCalls(5)

	got := r.post(rpc("2", "resources/read", `{"uri":"file:///a.csv"}`)).ok()
	got.check(got.get("result.contents.0.text").Str+r.readMore(got.cursor()).text() == ledger(3000), "a resource in two parts")
}

func TestABudgetInTokensOrForMedia(t *testing.T) {
	r := start(t, setup{policy: `
identity: {tokens: {header: x-tokens}}
rules:
  - name: results
    result: 45KB
    overrides:
      - {tools: counted, result: 20000 tokens, from: tokens}
      - {tools: pictures, media: 60KB}
      - {tools: copies, measure: copy}`})
	send := func(tool, result string, headers ...string) *response {
		return r.call(tool, `{"sse":true,"result":`+result+`}`, headers...)
	}
	table := text(ledger(1200))
	send("plain", table).ok()
	send("counted", table, "X-Tokens: 9000").refused(`allows (9000 tokens)`)
	send("counted", text(strings.Repeat("plain words ", 9000))).ok()
	send("counted", text(ledger(30000))).refused("at least")

	picture := func(bytes int) string {
		return `{"content":[{"type":"image","mimeType":"image/png","data":"` + pad(bytes/3*4) + `"}]}`
	}
	send("plain", picture(52_002)).refused("has an image (image/png, 52002 bytes)").is(200, "ask for a smaller one")
	send("pictures", picture(52_002)).ok().has("result", picture(52_002))
	send("counted", picture(600_000)).ok().has("result.content.0.type", `"image"`)
	send("pictures", picture(600_000)).ok().is(200, "Left out an image (image/png, 600000 bytes)")
	send("copies", `{"content":[{"type":"resource","resource":{"uri":"a","blob":"`+pad(80_000)+`"}}]}`).refused("a binary file")
}

func TestTheLogNamesWhatIsLargeInARefusedResult(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 2000}]`})
	got := r.call("search", `{"result":`+both(hits(9, 50, 500))+`}`).refused("The call ran")
	got.check(!strings.Contains(got.body, "summary"), "a refusal that shows nothing of the result")
	r.awaitLog(`"largest":"hits.#.summary (`)
	if !regexp.MustCompile(`summary \(\d+ bytes\), hits.#.title`).MatchString(r.filter.Output()) {
		t.Error("the second largest path is not named")
	}
}
