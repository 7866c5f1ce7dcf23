package e2e

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
)

func gzipped(s string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return out.String()
}

const costlyIsClosed = `
endpoints: /mcp
rules:
  - {name: closed, tools: costly, rate: 0}
  - {name: pages, tools: list, bounds: {filter.limit: {max: 5}}}`

func TestNoOtherReadingGetsPastARule(t *testing.T) {
	r := start(t, setup{policy: costlyIsClosed})
	call := toolCall("1", "costly", `{}`)
	for _, c := range [][]string{
		{"twice", `{"id":1,"method":"ping","method":"tools/call","params":{"name":"costly"}}`},
		{"twice", rpc("1", "tools/call", `{"name":"cheap","name":"costly"}`)},
		{"twice", rpc("1", "tools/call", `{"name":"cheap","n\u0061me":"costly"}`)},
		{"twice", `{"id":1,"method":"tools/call","params":{"name":"cheap"},"params":{"name":"costly"}}`},
		{"twice", toolCall("1", "list", `{"filter":{"limit":1,"limit":9}}`)},
		{"twice", toolCall("1", "list", `{"filter":{},"filter":{"limit":9}}`)},
		{"letter case", toolCall("1", "list", `{"filter":{"LIMIT":9}}`)},
		{"letter case", `{"id":1,"Method":"tools/call","params":{"name":"costly"}}`},
		{"letter case", rpc("1", "tools/call", `{"name":"cheap","Name":"costly"}`)},
		{"letter case", `{"id":1,"method":"tools/call","params":{"name":"cheap"},"paramſ":{"name":"costly"}}`},
		{"valid JSON", "\uFEFF" + call},
		{"valid JSON", toolCall("1", "cheap", `{}`) + call},
		{"valid JSON", ""},
		{"valid JSON", "a=b", "Content-Type: application/x-www-form-urlencoded"},
		{"Content-Encoding", gzipped(call), "Content-Encoding: gzip"},
		{"Content-Encoding", call, "Content-Encoding: identity", "Content-Encoding: br"},
		{"charset", strings.ReplaceAll(call, "/", "+AC8-"), "Content-Type: application/json; charset=utf-7"},
		{"charset", call, `Content-Type: application/json; CHARSET="utf-16le"`},
		{"Content-Type", call, "Content-Type: application/json; charset=utf-8; charset=utf-7"},
		{"batch", "[" + rpc("2", "ping", `{}`) + "," + call + "]"},
		{"object", "[[" + call + "]]"},
		{"UTF-8", toolCall("1", "costly\xff", `{}`)},
		{"valid text", toolCall("1", `costly\ud800`, `{}`)},
		{"valid text", rpc("1", "tools/call", `{"name":["costly"]}`)},
		{"valid text", `{"id":1,"method":["tools/call"]}`},
		{"id of a tools/call", toolCall("null", "cheap", `{}`)},
		{"id of a tools/call", toolCall("7.5", "cheap", `{}`)},
		{"id of a tools/call", toolCall("9007199254740993", "cheap", `{}`)},
		{"id of a tools/call", `{"method":"tools/call","params":{"name":"cheap"}}`},
		{"beside a result", `{"id":1,"result":{},"method":"tools/call","params":{"name":"costly"}}`},
		{"-32020", call, "Mcp-Name: cheap", "Mcp-Protocol-Version: 2026-07-28"},
		{"-32020", call, "Mcp-Method: ping"},
		{"-32020", call, "Mcp-Name: =?base64?Y2hlYXA=?="},
		{"nested more than 256", toolCall("1", "cheap", strings.Repeat("[", 1<<20))},
	} {
		got := r.post(c[1], c[2:]...).is(400, c[0])
		// An id that is null or made up hangs some clients unless the body is not called JSON.
		got.check(got.get("id").Exists() && (got.get("id").Str == "mcplimit") == strings.HasPrefix(got.header.Get("Content-Type"), "text/plain"), "a safe id")
	}
	for _, path := range []string{"/mcp/", "/MCP", "//mcp", "/%6Dcp", "/x/../mcp", "/./mcp?a=b", "/mcp;v=1", "/x/%2e%2e/mcp"} {
		r.send("POST", path, call).refused("does not allow")
	}
	r.send("PUT", "/mcp", call).refused("does not allow")
	r.send("GET", "/mcp", `{}`).is(400, "a GET has a body")
	r.send("DELETE", "/mcp", call).is(400, "a DELETE has a body")
	r.call("list", `{"filter":{"limit":"9"}}`).refused("filter.limit must be at most 5")
	r.call("list", `{"filter":"{\"limit\":9}"}`).refused("filter.limit must be at most 5")
	r.seen.wantCalls(0)
}

func TestOrdinaryVariantsAreAccepted(t *testing.T) {
	r := start(t, setup{policy: costlyIsClosed})
	for _, c := range [][]string{
		{" \r\n{ \"params\" : {\"arguments\":{ }, \"name\" : \"TOOL\"} ,\t\"id\" : 1 , \"method\" : \"tools/call\" }\n"},
		{`{"\u0069d":"1","m\u0065thod":"tools\/call","params":{"n\u0061me":"TOOL"}}`},
		{toolCall("1", "TOOL", `{"a":{"x":1,"x":2},"Name":"é😀"}`), "Content-Type: application/json; charset=UTF-8"},
		{toolCall("-3", "TOOL", `{}`), `Content-Type: Application/JSON;charset="utf-8"`, "Content-Encoding: identity"},
		{toolCall("1", "TOOL", `null`), "Transfer-Encoding: chunked", "Mcp-Method: tools/call"},
	} {
		body := strings.Replace(c[0], "TOOL", "cheap", 1)
		r.post(body, c[1:]...).is(200, "").check(r.seen.last().body == body, "the same bytes at the server")
		r.post(strings.Replace(c[0], "TOOL", `c\u006fstly`, 1), c[1:]...).refused("does not allow")
	}
	r.call("é", `{}`, "Mcp-Name: =?base64?w6k=?=").ok()
	r.post("["+rpc("1", "ping", `{}`)+","+toolCall("2", "cheap", `{}`)+"]").is(202, "")
	r.send("POST", "/form", "a=b", "Content-Type: application/x-www-form-urlencoded").is(202, "")
}

func TestNoCallOfABatchSlipsThrough(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 2/minute}, {name: body, body: 1KiB}]`})
	r.post("["+toolCall("1", "a", `{}`)+","+toolCall("2", "a", `{}`)+","+toolCall("3", "a", `{}`)+"]").is(400, "batch")
	r.seen.wantCalls(0)
	r.post("["+rpc("1", "ping", `{}`)+"]").is(202, "")
}

// callOfSize returns a call of exactly n bytes.
func callOfSize(tool string, n int) string {
	return toolCall("7", tool, `{"pad":"`+pad(n-len(toolCall("7", tool, `{"pad":""}`)))+`"}`)
}

func TestABodyAtItsLimitPassesAndOneByteMoreDoesNot(t *testing.T) {
	const limit = 2 << 20
	r := start(t, setup{policy: `rules: [{name: body, body: 2MiB}]`})
	for _, framing := range []string{"X-Framing: length", "Transfer-Encoding: chunked"} {
		body := callOfSize("a", limit)
		r.post(body, framing).ok().check(r.seen.last().body == body, "the body intact")
		r.post(callOfSize("a", limit+1), framing).is(413, "2097152 bytes").has("id", "7").has("error.code", "413")
		r.post("not JSON"+pad(limit), framing).is(413, "2097152 bytes")
		r.post(callOfSize("a", 2*limit), framing).is(413, "2097152 bytes").hasHeader("Content-Type", "text/plain; charset=utf-8")
	}
	r.seen.wantCalls(2)
}

// Envoy's own 413 races our replies here, and is empty if it wins.
func TestABodyFarPastASmallLimitIsToldTheLimit(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: body, body: 64KiB}]`})
	body := callOfSize("a", 3<<20)
	for _, framing := range []string{"X-Framing: length", "Transfer-Encoding: chunked"} {
		times(20, func() { r.post(body, framing).is(413, "65536 bytes") })
	}
}

func TestBodyAndArgumentLimitsByTool(t *testing.T) {
	r := start(t, setup{flags: []string{"--max-body", "4MiB"}, policy: `
rules:
  - {name: body, body: 1KiB, refusal: tool_error, overrides: [{tools: import, body: unlimited}]}
  - {name: arguments, tools: short, arguments: 12}`})
	r.post(callOfSize("import", 4<<20)).ok()
	r.post(callOfSize("import", 4<<20+1)).is(413, "4194304 bytes").has("id", "7")
	r.post(callOfSize("other", 1025)).refused("1024 bytes")
	r.call("short", `{"a":"1234"}`).ok()
	r.call("short", `{"a":"12345"}`).refused("13 bytes").has("result._meta.mcplimit/refusal.size", "13")
}

func TestBoundsNameEveryFaultAndFillInDefaults(t *testing.T) {
	r := start(t, setup{policy: `
rules:
  - name: bounds
    bounds:
      limit: {min: 1, max: 500, default: 50}
      name: {min_length: 2, max_length: 3}
      rows: {max_items: 2}
      rows.#.id: {required: true}
      page.sort: {default: [new]}
    overrides: [{tools: small, bounds: {limit: {max: 20}}}]
  - {name: more, tools: more, bounds: {other: {required: true}}}`})
	r.call("more", `{"limit":"501","name":"é","rows":[{"id":1},{},{"id":null}]}`).refused(
		"other must be given; limit must be at most 500; name must have at least 2 characters; rows must have at most 2 items; rows.1.id must be given; rows.2.id must be given.")
	r.call("a", `{"limit":"many"}`).refused("limit must be a number")
	r.call("a", `{"limit":501}`).has("result._meta.mcplimit/refusal.[argument,limit]", `["limit",500]`)
	r.call("small", `{"limit":21,"name":"long"}`).refused("at most 20; name must have at most 3")
	for sent, want := range map[string]string{
		`{"name":"a","arguments":{"limit":500,"name":"é😀\u00e9","page":{"sort":1}}}`: `{"limit":500,"name":"é😀\u00e9","page":{"sort":1}}`,
		`{"name":"a","arguments":{"n":1.10,"limit":null}}`:                           `{"n":1.10,"limit":50,"page":{"sort":["new"]}}`,
		`{"name":"a"}`:     `{"limit":50,"page":{"sort":["new"]}}`,
		`{"name":"small"}`: `{"limit":20,"page":{"sort":["new"]}}`,
	} {
		r.post(rpc("1", "tools/call", sent)).ok()
		if c := r.seen.last(); c.args.Raw != want || c.ContentLength != int64(len(c.body)) {
			t.Errorf("the server got %s with the length %d, want the arguments %s", c.body, c.ContentLength, want)
		}
	}
}

func TestEveryRuleSeesADefault(t *testing.T) {
	r := start(t, setup{policy: `
identity: {channel: {argument: channel}}
rules:
  - {name: rows, rate: 100/hour, cost: {argument: limit}}
  - {name: closed, when: {channel: all}, rate: 0}
  - {name: short, tools: list, arguments: 2}
  - {name: items, bounds: {rows.#.n: {max: 5}}}
  - {name: defaults, bounds: {limit: {default: 50}}, overrides: [{tools: send, bounds: {channel: {default: all}}}]}`})
	r.call("send", `{}`).refused(`"closed"`)
	r.call("a", `{"rows":{"n":6}}`).refused("rows.0.n must be at most 5")
	times(2, func() { r.call("list", `{}`).ok() })
	r.call("list", `{}`).refused(`"rows"`)
}

func TestPathsLimitPlainRequests(t *testing.T) {
	r := start(t, setup{policy: `
endpoints: [/mcp]
identity: {to: {body: email, lower: true}}
rules:
  - {name: mail, paths: POST /auth/email, per: to, rate: 1/hour, refusal: tool_error}
  - {name: api, paths: /v1/*, methods: tools/call, except: {paths: /v1/free}, rate: 5/hour}
  - {name: upload, paths: /upload, body: 10}
  - {name: trial, paths: /trial, body: 10, shadow: true}
  - {name: body, body: 1KiB}
  - {name: slow, paths: /slow, timeout: ` + timeToArrive + `}
  - {name: slots, paths: /slot, concurrency: 1}`, server: func(c *call) {
		if c.URL.Path == "/slow" || c.URL.RawQuery == "hold" {
			c.hold()
		}
		obey(c)
	}})
	const form = "Content-Type: application/x-www-form-urlencoded"
	r.send("POST", "/auth/email", `{"email":"A@x.io"}`).is(202, "")
	r.send("POST", "/Auth//email/", "a=1&email=a%40X.io", form).is(429, "Rate limit").has("error.code", "429").hasHeader("RateLimit-Limit", "1")
	r.send("POST", "/auth/email", "--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\na@x.io\r\n--b--\r\n", "Content-Type: multipart/form-data; boundary=b").is(429, "")
	r.send("POST", "/auth/email", `{"email":" a@x.io\n"}`).is(429, "")
	r.send("POST", "/auth/email", "email=c%40x.io&email=a%40x.io", form).is(400, "more than once")
	r.send("POST", "/auth/email", gzipped(`{"email":"a@x.io"}`), "Content-Encoding: gzip").is(400, "Content-Encoding")
	r.send("POST", "/auth/email", "email=b%40x.io", form).is(202, "")
	r.send("GET", "/auth/email", "").is(202, "")

	big := pad(20 << 20) // neither the endpoint's limit nor any buffer's applies
	for _, path := range []string{"/v1/chat", "/slot", "/trial", "/other"} {
		r.send("POST", path, big).is(202, "").check(r.seen.last().body == big, "the upload intact")
	}
	r.send("POST", "/trial", big, "Transfer-Encoding: chunked").is(202, "").check(r.seen.last().body == big, "the upload intact")
	r.send("GET", "/v1/..%2fmcp", "").is(400, "could be read as")
	for _, path := range []string{"/v1/", "/V1/a/b", "/v1/a/..%2F..%2Fother", "/v1/free", "/other"} {
		r.send("GET", path, "").is(202, "")
	}
	r.call("a", `{}`).ok()
	r.call("a", `{}`).refused(`"api"`)
	r.send("GET", "/v1/a", "").is(429, "")

	r.send("PUT", "/upload", pad(10)).is(202, "")
	r.send("PUT", "/upload", pad(11)).is(413, "10 bytes")
	r.send("GET", "/slow", "").is(504, "Time limit")
	r.seen.next().awaitReset()
	go r.send("GET", "/slot?hold", "")
	held := r.seen.next()
	r.send("GET", "/slot", "").is(429, "Concurrency").hasHeader("Retry-After", "")
	held.release()
	r.eventually("the slot", func() bool { return r.send("POST", "/slot", "a").status == 202 })
}

func TestWhatACallerSentStaysText(t *testing.T) {
	r := start(t, setup{policy: `
refusals:
  own: {http: {status: 418, body: {tool: "{tool}", n: "{limit}", s: "{limit} {x}", list: [1, true, null]}, headers: {X-Tool: "<{tool}>"}}}
  rpc: {rpc_error: {code: 7, message: "no {tool}", data: {rule: "{rule}"}, status: 429}}
rules:
  - {name: a, rate: 0, refusal: own, overrides: [{tools: rpc, refusal: rpc}]}`})
	const tool = `\"},\r\nX-Evil: {rule}\u0000`
	r.call(tool, `{}`).is(418, `{"tool":"`+tool+`","n":0,"s":"0 {x}","list":[1,true,null]}`).hasHeader("X-Evil", "").hasHeader("X-Tool", `<"},  X-Evil: {rule} >`)
	r.call("rpc", `{}`).is(429, `"error":{"code":7,"message":"no rpc","data":{"rule":"a"}}`)
	r.awaitLog(`"tool":"` + tool + `"`)
	r.awaitMetric(2, "requests_total", `tool="other"`)
}
