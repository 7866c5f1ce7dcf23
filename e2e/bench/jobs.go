package main

import (
	"fmt"
	"strings"

	"mcplimit/internal/rawjson"
)

// job is one kind of traffic. Each is run against bare Envoy, the stock filter, and its own set-ups.
type job struct {
	name        string
	method      string
	result      string
	sse, jwt    bool
	connections int
	setups      []setup
}

// setup is a policy, and words that show in every reply that it did its work.
type setup struct{ name, rules, want string }

const (
	byHeader = "identity: {user: {header: x-user}, org: {header: x-org}}\n"
	byClaim  = "identity: {user: {claim: sub}, org: {claim: org}}\n"

	threeRates = `rules:
  - {name: user, per: [user], rate: 1000000/minute}
  - {name: tool, per: [user, tool], rate: 1000000/minute}
  - {name: org, per: [org], rate: 10000000/minute}
`
	everyKind = "prompts: {per: [user], calls: 25, gap: 2m}\n" + threeRates + `  - {name: daily, per: [org], quota: 1000000000/day, cost: {argument: limit}, refund: true}
  - {name: prompts, per: [org], quota: 1000000000/month, count: prompts}
  - {name: slots, per: [user], concurrency: 32, wait: 3s, linger: 1s}
  - {name: body, body: 2MiB}
  - {name: arguments, arguments: 256KiB}
  - {name: time, timeout: 55s}
  - {name: results, result: 2MiB}
`
	passed = "Report 0"
)

func jobs() []job {
	small := page(4, 100)
	common := []setup{{"three rates", threeRates, passed}, {"counting, size and time rules", everyKind, passed}}
	shrinking := func(size int) []setup {
		return []setup{
			{"drop", fmt.Sprintf("rules: [{name: r, result: %d, shrink: {drop: hits.#.summary}}]", size/2), "Left out"},
			{"shorten to half", fmt.Sprintf("rules: [{name: r, result: %d, shrink: {shorten: hits.#.summary}}]", size/2), "Shortened"},
		}
	}
	return []job{
		{name: "1.3 KB result", result: small, connections: 32, setups: append(common[:2:2],
			setup{"no rule matches", "rules: [{name: r, tools: other, rate: 1/day}]", passed},
			setup{"refused by a rate", "rules: [{name: r, rate: 1/day}]", "mcplimit/refusal"},
			setup{"a rate, reported in the data", "report: {result: [meta.left, _meta.left]}\nrules: [{name: r, per: [user], rate: 1000000/minute}]", "remaining"},
			setup{"bounds, require and repeats", `rules:
  - {name: b, bounds: {limit: {max: 50}, sort: {default: new}}}
  - {name: q, require: {tool: search}}
  - {name: r, per: [user], repeats: 5/minute}`, passed},
			setup{"capture", "capture: {keep: 1m}", passed},
			setup{"idempotency, every key new", "rules: [{name: r, per: [user], idempotency: {argument: key}}]", passed},
		)},
		{name: "1.3 KB result as SSE", result: small, sse: true, connections: 32, setups: common},
		{name: "1.3 KB result, with JWTs", result: small, jwt: true, connections: 32, setups: common},
		{name: "1.2 MB result", result: page(1000, 550), connections: 4, setups: common[1:]},
		{name: "64 KiB result", result: page(54, 550), connections: 4, setups: shrinking(64 << 10)},
		{name: "5 MB result", result: page(4100, 550), connections: 4, setups: shrinking(5_000_000)},
		{name: "1 MB tool list", method: "tools/list", result: toolList(170), connections: 4, setups: []setup{
			{"half hidden", `rules: [{name: r, tools: "*_admin", require: {user: root}}]`, "private"},
			{"half hidden, the rest bounded and widened", `refusals: {own: {tool_error: {structured: {code: limited}}}}
report: {result: meta.left}
rules:
  - {name: r, tools: "*_admin", require: {user: root}}
  - {name: b, bounds: {limit: {max: 50}}}
  - {name: c, rate: 1/day, refusal: own}`, "anyOf"},
		}},
	}
}

// page returns a tool result that has a page of hits in both copies.
func page(hits, summary int) string {
	items := make([]string, hits)
	for i := range items {
		items[i] = fmt.Sprintf(`{"id":%d,"title":"Report %[1]d","summary":%s}`, i, rawjson.Quote(prose(summary)))
	}
	data := `{"hits":` + rawjson.Array(items) + `}`
	return `{"content":[{"type":"text","text":` + rawjson.Quote(data) + `}],"structuredContent":` + data + `}`
}

func prose(size int) string {
	const sentence = "The café's quarterly figures were better than anybody in the office had expected them to be.\n"
	return strings.ToValidUTF8(strings.Repeat(sentence, size/len(sentence)+1)[:size], "")
}

func toolList(n int) string {
	properties := make([]string, 12)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"field%d":{"type":"string","description":%s}`, i, rawjson.Quote(prose(130)))
	}
	schema := `{"type":"object","additionalProperties":false,"properties":{"limit":{"type":"integer"},` + strings.Join(properties, ",") + `}}`
	tools := make([]string, n)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool%d_%s","description":%s,"inputSchema":%s,"outputSchema":%[4]s}`, i, []string{"admin", "list"}[i%2], rawjson.Quote(prose(1450)), schema)
	}
	return `{"tools":` + rawjson.Array(tools) + `}`
}
