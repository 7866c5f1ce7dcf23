package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

func TestAResultAtItsBudgetPassesByteForByte(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 1000, overrides: [{tools: big, result: 1MB}]}]`})
	for tool, budget := range map[string]int{"small": 1000, "big": 1_000_000} {
		for _, sse := range []bool{false, true} {
			send := func(size int) *response {
				return r.post(toolCall("7", tool, fmt.Sprintf(`{"sse":%v,"size":%d}`, sse, size)), "Accept-Encoding: gzip")
			}
			want := answer("7", sized("7", budget))
			if sse {
				want = "event: message\ndata: " + want + "\n\n"
			}
			got := send(budget)
			got.check(got.body == want && r.seen.last().Header.Get("Accept-Encoding") == "identity", "the server's bytes, uncompressed")
			send(budget+1).refused(fmt.Sprint(budget+1, " bytes")).has("id", "7")
		}
	}
	r.call("small", `{"status":503}`).is(503, "<html>no</html>")
	r.awaitMetric(0, "held_bytes")
}

func TestEachCopyIsMeasuredOnItsOwn(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 100, measure: copy}]`})
	data := func(n int) string { return `{"a":"` + pad(n-8) + `"}` }
	escaped := func(n int) string {
		return `{"content":[{"type":"text","text":"` + strings.Repeat(`\u00e9`, n) + `"}]}`
	}
	r.call("a", `{"result":`+both(data(100))+`}`).ok()
	r.call("a", `{"result":`+both(data(101))+`}`).refused("101 bytes")
	r.call("a", `{"result":{"content":[],"structuredContent":`+data(101)+`}}`).refused("101 bytes")
	r.call("a", `{"result":`+escaped(50)+`}`).ok()
	r.call("a", `{"result":`+escaped(51)+`}`).refused("102 bytes")
}

func TestProgressIsNeverHeld(t *testing.T) {
	request := `{"jsonrpc":"2.0","id":7,"method":"sampling/createMessage","params":{"text":"` + pad(500_000) + `"}}`
	events := []string{"id: 1\ndata: \n\n", "data: " + progress + "\n\n", ": keepalive\n\n", "data: " + request + "\n\n", "data: " + progress + "\n\n"}
	r := start(t, setup{policy: `rules: [{name: results, result: 200}, {name: time, timeout: 1m}]`, server: func(c *call) {
		c.stream()
		for _, event := range events {
			c.flush(event)
			c.hold() // until the client has it
		}
		c.flush("id: 9\nevent: other\ndata: " + answer(c.id, sized(c.id, 201)) + "\n\n")
	}})
	got := r.open(t.Context(), "POST", "/mcp", toolCall("7", "a", `{}`))
	for _, want := range events {
		got.check(got.event() == want, "the event unchanged")
		r.seen.next().release()
	}
	got.check(strings.HasPrefix(got.event(), "event: message\nid: 9\ndata: {"), "our event in the place of the server's").rest().refused("201 bytes")
}

func TestEveryWayToFrameEventsGivesTheSameResult(t *testing.T) {
	frame := func(ending, result string) string {
		lines := []string{": hello", "", "data:" + progress, "", "id: 5", ": inside", `data: {"result":`, "data: " + result + `,"id":7}`, "", ""}
		return strings.Join(lines, ending)
	}
	r := start(t, setup{policy: `rules: [{name: results, result: 100}]`, server: func(c *call) {
		c.stream()
		for _, b := range []byte(frame(c.args.Get("ending").Str, c.args.Get("r").Raw)) {
			c.flush(string([]byte{b}))
			time.Sleep(time.Millisecond) // so that Envoy reads it alone
		}
	}})
	for escaped, ending := range map[string]string{`\n`: "\n", `\r\n`: "\r\n", `\r`: "\r"} {
		got := r.post(toolCall("7", "a", `{"ending":"`+escaped+`","r":`+text("ok")+`}`))
		got.check(got.body == frame(ending, text("ok")), "the same bytes")
		got = r.post(toolCall("7", "a", `{"ending":"`+escaped+`","r":`+text(pad(100))+`}`)).refused("The call ran")
		got.check(strings.Contains(got.body, progress+ending+ending+"event: message\nid: 5\n"), "progress, then our event")
	}
}

type flushCloser interface {
	io.WriteCloser
	Flush() error
}

func TestACompressedReplyIsStillMeasured(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 1000}]`, server: func(c *call) {
		c.w.Header().Set("Content-Encoding", strings.TrimPrefix(c.tool, "bad-"))
		c.w.Header().Set("Content-Type", "application/json")
		message := answer(c.id, sized(c.id, int(c.args.Get("size").Int())))
		var w flushCloser
		switch c.tool {
		case "gzip":
			w = gzip.NewWriter(c.w)
		case "deflate":
			w = zlib.NewWriter(c.w)
		case "zstd":
			w, _ = zstd.NewWriter(c.w)
		default:
			c.flush(message)
			return
		}
		if c.args.Get("sse").Bool() {
			c.stream()
			_, _ = io.WriteString(w, "data: "+progress+"\n\n")
			_ = w.Flush()
			c.flush("")
			c.hold()
			message = "data: " + message + "\n\n"
		}
		_, _ = io.WriteString(w, message)
		_ = w.Close()
	}})
	for _, encoding := range []string{"gzip", "deflate", "zstd"} {
		got := r.post(toolCall("7", encoding, `{"size":1000}`)).hasHeader("Content-Encoding", "")
		got.check(got.body == answer("7", sized("7", 1000)), "the decoded result")
		r.call(encoding, `{"size":1001}`).refused("1001 bytes").hasHeader("Content-Encoding", "")
		r.call(encoding, `{"size":5000000}`).refused("at least")
		got = r.open(t.Context(), "POST", "/mcp", toolCall("7", encoding, `{"size":1000,"sse":true}`))
		got.event()
		r.seen.next().release()
		got.rest().ok()
	}
	r.call("br", `{"size":100}`).refused(`Content-Encoding is "br"`).hasHeader("Content-Encoding", "")
	r.call("bad-gzip", `{"size":100}`).refused("damaged")
}

func TestAHugeResultIsRefusedBeforeItEnds(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 64KiB, overrides: [{tools: copy, measure: copy}]}]`, server: func(c *call) {
		if c.w.Header().Set("Content-Type", "application/json"); c.args.Get("sse").Bool() {
			c.stream()
			c.flush("data: ")
		}
		c.server.held <- c
		c.flush(`{"result":{"content":[{"type":"text","text":"` + pad(12_000_000))
		<-c.gone
	}})
	for _, tool := range []string{"message", "copy"} {
		for _, arguments := range []string{`{}`, `{"sse":true}`} {
			got := r.post(toolCall("7", tool, arguments)).refused("at least").has("id", "7")
			got.check(len(got.body) < 1000 && got.get("result._meta.mcplimit/refusal.size").Int() < 3_000_000, "a short, early refusal")
			r.seen.next().awaitReset()
		}
	}
	r.awaitMetric(0, "held_bytes")
}

func TestAResultTooLargeToHold(t *testing.T) {
	r := start(t, setup{flags: []string{"--max-result", "1MiB", "--max-held", "1500KiB"}, policy: `
rules:
  - {name: slots, concurrency: 2}
  - {name: results, tools: [checked, half], result: 5MiB}`, server: func(c *call) {
		if c.tool != "half" {
			obey(c)
			return
		}
		c.stream()
		c.flush(`data: {"result":{"a":"` + pad(1_000_000))
		c.hold()
	}})
	for _, arguments := range []string{`{"size":3000000}`, `{"size":3000000,"sse":true}`} {
		got := r.post(toolCall("7", "unchecked", arguments))
		got.check(got.message() == answer("7", sized("7", 3_000_000)), "the whole result")
		r.call("checked", arguments).refused("1048576 bytes that can be checked")
	}
	r.begin(t.Context(), toolCall("1", "half", `{}`))
	r.eventually("a held result", func() bool { return r.metric("held_bytes") > 1_000_000 })
	r.call("checked", `{"size":1000000}`).refused("too many large results")
	r.call("checked", `{"size":1000}`).ok()
}

func TestATimeLimitEndsACallInEveryState(t *testing.T) {
	r := start(t, setup{policy: `
rules:
  - {name: time, timeout: 7500ms, overrides: [{tools: http, refusal: http}]}
  - {name: calls, tools: counted, rate: 1/hour, refund: true}`, server: func(c *call) {
		c.w.Header().Set("Content-Type", c.args.Get("type").Str)
		if length := c.args.Get("length"); length.Exists() {
			c.w.Header().Set("Content-Length", length.Raw)
		}
		if sent := c.args.Get("sent"); sent.Exists() {
			c.flush(sent.Str)
		}
		c.hold()
	}})
	const json, sse, begun = `"type":"application/json"`, `"type":"text/event-stream"`, `,"sent":"id: 1\ndata: \n\ndata: {\"res"`
	states := []string{
		json, json + `,"sent":""`, json + `,"sent":"{\"result\":"`, json + `,"length":100000,"sent":"{\"result\":"`,
		sse + `,"sent":""`, sse + `,"sent":"data: {"`, sse + begun,
	}
	// The calls wait out their limits side by side. Each is begun once the one before it has reached the server.
	var held []*call
	begin := func(id, tool, state string) func() *response {
		await := r.begin(t.Context(), toolCall(id, tool, "{"+state+"}"))
		held = append(held, r.seen.next())
		return await
	}
	var asToolError, asHTTP []func() *response
	for i, state := range states {
		asToolError = append(asToolError, begin(strconv.Itoa(i), "a", state))
		asHTTP = append(asHTTP, begin(newID(), "http", state))
	}
	counted := begin(newID(), "counted", "")
	for i, state := range states {
		asToolError[i]().refused("within 7.5 seconds").has("id", strconv.Itoa(i))
		if got := asHTTP[i](); state == sse+begun {
			got.refused("Time limit")
		} else {
			got.is(504, "Time limit").has("error.code", "504")
		}
	}
	counted().refused("Time limit")
	for _, c := range held {
		c.awaitReset()
	}
	r.call("counted", `{}`).refused("Rate limit")
}

func TestSlowCallsAndQuietStreamsSurvive(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 1KiB}, {name: time, timeout: 2m}]`, server: func(c *call) {
		if c.id != "" {
			obey(c)
			return
		}
		c.stream()
		c.hold()
		c.event(progress)
	}})
	stream := r.open(t.Context(), "GET", "/mcp", "", session)
	quiet := r.seen.next()
	slow, await := r.holding("a")
	// A stream's head is held for 30 s at most, since clients give up on it after 60.
	silent := r.open(t.Context(), "POST", "/mcp", toolCall("7", "a", `{"sse":true,"hold":true}`))
	for _, c := range []*call{quiet, slow, r.seen.next()} {
		c.release()
	}
	await().ok()
	silent.rest().ok()
	stream.rest().is(200, progress)
}

func TestAReportIsInEveryResult(t *testing.T) {
	r := start(t, setup{policy: `
report: {result: [meta.left, _meta.left], headers: draft-06}
refusals: {facts: {tool_error: {text: '{"n": 1}', structured: {n: 1}}}}
rules:
  - {name: wide, rate: 100/hour, refund: true}
  - {name: narrow, tools: narrow, rate: 1/minute, refusal: facts}
  - {name: bounds, bounds: {n: {max: 1}}}
  - {name: results, tools: tight, result: 200}`})
	began := time.Now()
	got := r.call("a", `{"result":{"_meta":{"mine":1},`+both(`{"n":1.50}`)[1:]+`}`).ok()
	left := `{"limit":100,"remaining":99,"reset":` + got.countdown("result._meta.left.reset", 3600, began) + `}`
	got.has("result._meta", `{"mine":1,"left":`+left+`}`).
		has("result.structuredContent", `{"n":1.50,"meta":{"left":`+left+`}}`).hasHeader("RateLimit-Remaining", "99").hasHeader("RateLimit-Policy", "100;w=3600")
	length := got.header.Get("Content-Length")
	got.check(got.text() == got.get("result.structuredContent").Raw && (length == "" || length == fmt.Sprint(len(got.body))), "equal copies, and a true length or none")
	r.call("a", `{"sse":true,"result":`+text(`{"n": 1}`)+`}`).has("result.content.0.text|@fromstr|meta.left.remaining", "98").hasHeader("RateLimit-Remaining", "98")
	r.call("a", `{"result":`+both(`[1]`)+`}`).has("result.structuredContent", `[1]`).has("result._meta.left.remaining", "97")
	r.call("a", `{}`).has("result.content.0.text", `"ok"`).has("result._meta.left.remaining", "96")
	r.call("a", `{"result":{"content":[],"isError":true}}`).has("result._meta.left.remaining", "96").hasHeader("RateLimit-Remaining", "96")
	r.call("a", `{"status":500}`).hasHeader("RateLimit-Remaining", "96")
	r.call("a", `{"n":2}`).refused("at most").has("result._meta.left.remaining", "96").has("result.structuredContent", "")
	r.call("narrow", `{}`).has("result._meta.left.limit", "1")
	r.call("narrow", `{}`).refused(`{"n": 1}`).has("result.structuredContent.meta.left.remaining", "0").hasHeader("RateLimit-Limit", "1")
	r.call("tight", `{"size":200}`).refused("The call ran").has("result._meta.left.remaining", "94")
	r.post(rpc("1", "ping", `{}`)).ok().has("result._meta", "").hasHeader("RateLimit-Limit", "")
}

func TestReportHeadersInTheStructuredForm(t *testing.T) {
	r := start(t, setup{policy: "endpoints: /mcp\nreport: {headers: draft-10}\nrules: [{name: calls, tools: a, paths: /v1/*, rate: 2/minute}]"})
	got := r.post(toolCall("7", "a", `{"size":200000}`)).hasHeader("RateLimit-Policy", `"calls";q=2;w=60`)
	got.check(got.body == answer("7", sized("7", 200_000)) && strings.HasPrefix(got.header.Get("RateLimit"), `"calls";r=1;t=`), "the result, and one call left")
	got = r.send("POST", "/v1/a", "body").is(202, "")
	got.check(strings.HasPrefix(got.header.Get("RateLimit"), `"calls";r=0;t=`), "nothing left")
	r.send("GET", "/v1/a", "").is(429, "").hasHeader("RateLimit-Policy", `"calls";q=2;w=60`)
}
