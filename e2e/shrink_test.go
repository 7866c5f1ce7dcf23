package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// hits returns a page of n items, each with a title and a summary of the given sizes.
func hits(n, title, summary int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"id":%d,"title":"%s","summary":"%s"}`, 10+i, pad(title), pad(summary))
	}
	return `{"hits":` + rawjson.Array(items) + `,"total":12345678901234567890.10,"next":"abc"}`
}

// agree wants the text to be the same JSON as structuredContent.
func (got *response) agree() *response {
	got.t.Helper()
	return got.check(gjson.Valid(got.text()) && rawjson.Equal(got.text(), got.get("result.structuredContent").Raw), "equal copies")
}

func (got *response) fills(budget, slack int) *response {
	got.t.Helper()
	size := len(got.message())
	return got.check(size <= budget && size > budget-slack, fmt.Sprint("nearly ", budget, " bytes, not ", size))
}

func TestShrinkingKeepsCopiesEqualAndTheRestUntouched(t *testing.T) {
	r := start(t, setup{policy: `
rules:
  - name: results
    result: 2000
    shrink: [{drop: hits.#.summary, say: No summaries.}, {drop: absent}, {shorten: [hits.#.title, .]}]
    overrides: [{tools: text, shrink: {shorten: .}}]`})
	send := func(tool, result string) *response { return r.call(tool, `{"sse":true,"result":`+result+`}`) }
	const image = `{"type":"image","data":"AAAA","mimeType":"image/png"}`
	indented := gjson.Get(hits(3, 10, 1000), "@pretty").Raw
	send("a", `{"content":[{"type":"text","text":`+rawjson.Quote(indented)+`},`+image+`],"structuredContent":`+hits(3, 10, 1000)+`,"_meta":{"n":1e3}}`).ok().agree().
		has("result.structuredContent.notice", `"No summaries."`).has("result.structuredContent.total", "12345678901234567890.10").
		has("result.structuredContent.hits.2", `{"id":12,"title":"xxxxxxxxxx"}`).has("result.content.1", image).has("result._meta", `{"n":1e3}`)
	send("text", text(pad(5000))).ok().fills(2000, 1).has("result.content.1.text", `"Shortened the text to fit the size limit."`)
	send("text", `{"content":[{"type":"text","text":"`+pad(5000)+`"}],"structuredContent":{"result":"`+pad(5000)+`"}}`).ok().fills(2000, 2).
		has("result.content.1.text", `"Shortened the text to fit the size limit."`)
	send("a", `{"content":[{"type":"image","data":"`+pad(5000)+`"}]}`).refused("The call ran")
	r.awaitMetric(3, "results_shrunk_total", `rule="results"`)
}

func TestAPageIsRefusedWithTheLimitThatFits(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 2000, shrink: {drop: hits.#.summary}, page: {items: hits, argument: limit}}]`, server: func(c *call) {
		c.result(both(hits(int(c.args.Get("limit").Int()), int(c.args.Get("title").Int()), 500)))
	}})
	r.call("a", `{"limit":20,"title":80}`).refused("Call again with limit 7 or lower")
	r.call("a", `{"limit":8,"title":80}`).refused("Call again with limit 7 or lower")
	r.call("a", `{"limit":7,"title":80}`).ok().agree().has("result.structuredContent.hits.#.id", "[10,11,12,13,14,15,16]")
	r.call("a", `{"limit":20,"title":1000}`).refused("too large even with no results")
}

// readParts follows a tool's cursors, and joins the parts of its content.
func (r *rig) readParts(tool string, budget int, headers ...string) (joined string, parts int) {
	r.Helper()
	for arguments := `{"id":1}`; ; parts++ {
		got := r.call(tool, arguments, headers...).ok().agree()
		joined += got.get("result.structuredContent.content").Str
		next := got.get("result.structuredContent.nextCursor")
		if got.check(r.seen.last().args.Raw == `{"id":1}` && len(next.Str) <= 256, "a short cursor that the server never sees"); !next.Exists() {
			return joined, parts + 1
		}
		got.fills(budget, 16)
		arguments = `{"id":1,"cursor":` + next.Raw + `}`
	}
}

func TestFragmentsJoinToTheValue(t *testing.T) {
	var value atomic.Value
	value.Store(strings.Repeat("é\"\n😀<a>\\", 600))
	r := start(t, setup{policy: `rules: [{name: results, tools: read, result: 2000, fragments: {field: content}}]`, server: func(c *call) {
		c.result(both(`{"title":"t","content":` + string(gjson.AppendJSONString(nil, fmt.Sprint(value.Load()))) + `}`))
	}})
	if joined, parts := r.readParts("read", 2000); joined != value.Load() || parts < 5 {
		t.Errorf("%d parts join to %q", parts, joined)
	}
	var cursor string
	for _, theirs := range []string{`{"cursor":"a.\"b"}`, `{"cursor":2}`} {
		cursor = r.call("read", theirs).get("result.structuredContent.nextCursor").Raw
		r.call("read", `{"cursor":`+cursor+`}`).ok().check(r.seen.last().args.Raw == theirs, "the server's own cursor at the server")
	}
	r.call("read", `{"cursor":`+strings.TrimSuffix(cursor, `"`)+`,\"more\":1"}`).refused("not valid")
	value.Store("short")
	r.call("read", `{"cursor":`+cursor+`}`).refused("The value changed")
	r.call("read", `{"cursor":"mcplimit1.zz"}`).refused("not valid")
	r.call("read", `{}`).ok().has("result.structuredContent", `{"title":"t","content":"short"}`)
}

func TestInterimResultsAreNeverTrimmed(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 100, shrink: {shorten: [., requestState]}}]`, server: func(c *call) {
		c.stream()
		c.result(c.args.Get("r").Raw)
	}})
	for _, result := range []string{
		`{"resultType":"input_required","requestState":"` + pad(400_000) + `","content":[]}`,
		`{"task":{"taskId":"t","status":"working","statusMessage":"` + pad(500) + `"}}`,
		`{"resultType":"task","taskId":"t","statusMessage":"` + pad(500) + `"}`,
	} {
		r.call("a", `{"r":`+result+`}`).has("result", result)
	}
	r.call("a", `{"r":{"resultType":"input_required",`+text(pad(500))[1:]+`}`).refused("The call ran")
}

const budgetsByTool = `
rules:
  - name: results
    result: 1000
    overrides: [{tools: small, result: 200}, {tools: shrinks, result: 400, shrink: {shorten: .}}, {tools: free, result: unlimited}]`

// replays answers a GET, or a method that is not a tool call, with the message in its X-Replay header.
func replays(c *call) {
	m := regexp.MustCompile(`^(.*)PAD(\d+)(.*)$`).FindStringSubmatch(c.Header.Get("X-Replay"))
	if m == nil {
		obey(c)
		return
	}
	c.stream()
	c.flush("id: 2\ndata: " + m[1] + pad(int(gjson.Parse(m[2]).Int())) + m[3] + "\n\n")
	if c.id == "" {
		c.flush(": still open\n\n")
	}
}

func replay(id string, size int) string {
	return "X-Replay: " + answer(id, text(fmt.Sprint("PAD", size)))
}

func (r *rig) resume(headers ...string) *response {
	r.Helper()
	got := r.send("GET", "/mcp", "", append(headers, "Last-Event-ID: 1")...).is(200, "id: 2\n").is(200, ": still open")
	got.body = strings.TrimSuffix(got.body, ": still open\n\n")
	return got
}

func TestAResumedStreamIsHeldToTheCallsBudget(t *testing.T) {
	r := start(t, setup{policy: budgetsByTool, server: replays, flags: []string{"--max-result", "1MiB"}})
	r.post(toolCall("1", "small", `{"size":500}`), session).refused("200 bytes")
	r.resume(session, replay("1", 500)).refused("200 bytes").has("id", "1")
	r.post(toolCall("1", "free", `{}`), session).ok()
	r.resume(session, replay("1.0", 500)).refused("200 bytes")

	r.post(toolCall("2", "shrinks", `{}`), session).ok()
	r.resume(session, replay("2", 5000)).ok().fills(400, 1)
	r.post(toolCall("3", "free", `{}`), session).ok()
	r.resume(session, replay("3", 5000)).ok()

	// Where the call is not known, the largest budget applies.
	r.resume(otherSession, replay("1", 500)).ok()
	r.resume(otherSession, replay("3", 5000)).refused("1000 bytes")
	r.post(rpc("4", "ping", `{}`), session).ok()
	r.resume(session, replay("4", 5000)).refused("1000 bytes")
	r.resume(session, replay(`"huge"`, 3_000_000)).is(200, "1048576 bytes").has("id", `"huge"`)
}

func TestAReusedIDCannotTakeAnotherCallsResult(t *testing.T) {
	r := start(t, setup{policy: budgetsByTool + "\n  - {name: time, tools: small, timeout: 5s}", server: replays})
	await := r.begin(t.Context(), toolCall("1", "small", `{"hold":true}`), session)
	r.seen.next()
	r.post(rpc("1e0", "ping", `{}`), session, replay("1", 500)).is(200, "200 bytes")
	r.post(toolCall("1", "free", `{}`), session, replay("1", 500)).refused("200 bytes")
	r.post(toolCall("1", "free", `{}`), session).ok()
	r.post("["+rpc("1", "ping", `{}`)+"]", session).is(400, "batch")
	r.post(rpc("1", "ping", `{}`), otherSession).ok()
	await().refused("Time limit")
	// The server may still be working, and would send that result here.
	r.post(rpc("1", "ping", `{}`), session, replay("1", 500)).is(200, "200 bytes")
	r.post(rpc("1", "ping", `{}`), session).ok()
}

func TestATasksResultIsHeldToItsCallsBudget(t *testing.T) {
	r := start(t, setup{policy: budgetsByTool, server: replays})
	r.call("small", `{"result":{"task":{"taskId":"old","status":"working"}}}`).ok()
	r.call("shrinks", `{"result":{"resultType":"task","taskId":"new","status":"working"}}`).ok()
	ask := func(method, task, message string) *response {
		return r.post(rpc("9", method, `{"taskId":"`+task+`"}`), "X-Replay: "+message)
	}
	state := func(task string, size int) string {
		return `{"taskId":"` + task + `","status":"completed","result":` + text(fmt.Sprint("PAD", size)) + `}`
	}
	ask("tasks/result", "old", answer("9", text("PAD500"))).refused("200 bytes")
	ask("tasks/result", "forgotten", answer("9", text("PAD500"))).ok()
	ask("tasks/result", "forgotten", answer("9", text("PAD5000"))).refused("1000 bytes")
	ask("tasks/get", "new", answer("9", state("new", 5000))).ok().fills(400, 1).has("result.status", `"completed"`)
	ask("tasks/get", "old", answer("9", state("old", 500))).is(200, "200 bytes").has("result.result.isError", "true").has("result.taskId", `"old"`)
	ask("tasks/get", "old", answer("9", `{"taskId":"old","status":"working","statusMessage":"PAD500"}`)).ok()
	ask("subscriptions/listen", "", `{"method":"notifications/tasks","params":`+state("old", 500)+`}`).has("params.result.isError", "true")
	r.post(rpc("8", "tools/call", `{"name":"free","task":{},"arguments":{"result":{"task":{"taskId":"free"}}}}`)).ok()
	ask("tasks/result", "free", answer("9", text("PAD5000"))).ok()
	r.post("["+rpc("9", "tasks/result", `{"taskId":"old"}`)+"]").is(400, "batch")
}

func TestTextIsNeverThrownAwayForTheDataBesideIt(t *testing.T) {
	r := start(t, setup{policy: `
rules:
  - name: results
    result: 2KiB
    overrides:
      - {tools: drops, shrink: {drop: absent}}
      - {tools: shortens, shrink: {shorten: file}}
      - {tools: pages, page: {items: hits}}
      - {tools: parts, fragments: {field: file}}`})
	document := `{"type":"text","text":"` + pad(5000) + `"}`
	for _, tool := range []string{"drops", "shortens", "pages", "parts"} {
		for _, data := range []string{`{"file":"a.md"}`, `{"result":"ok"}`, `{"result":["ok"]}`} {
			r.call(tool, `{"result":{"content":[`+document+`],"structuredContent":`+data+`}}`).refused("The call ran")
		}
	}
	// A summary stays when the data beside it is made smaller.
	r.call("shortens", `{"result":{"content":[{"type":"text","text":"One file."}],"structuredContent":{"file":"`+pad(5000)+`"}}}`).
		ok().has("result.content.0.text", `"One file."`)
}
