package main

import (
	"fmt"
	"strings"
)

// job is one kind of traffic. Each is run against bare Envoy, the stock filter, and its own set-ups.
type job struct {
	name   string
	method string
	// arguments are further members of each call's, and result is the server's answer.
	arguments, result string
	sse, jwt, session bool
	connections       int
	setups            []setup
}

// setup is a policy and a store.
type setup struct {
	name, rules string
	// want shows in every reply, if the set-up did its work. By default it is a part of the result.
	want  string
	store storeKind
	// goal is the most that it should cost, in B; or below zero, as a multiple of the job's first set-up.
	goal float64
	// callers is how many there are, if not the usual. The store begins with a call from each.
	callers int
	inline  bool // the policy is in Envoy's configuration
}

type storeKind int

const (
	onDisk storeKind = iota
	shared
	cluster
)

const (
	byHeader = "identity: {user: {header: x-user}, org: {header: x-org}}\n"
	byClaim  = "identity: {user: {claim: sub}, org: {claim: org}}\n"

	threeRates = `rules:
  - {name: user, per: [user], rate: 1000000/minute}
  - {name: tool, per: [user, tool], rate: 1000000/minute}
  - {name: org, per: [org], rate: 10000000/minute}
`
	everyKind = "prompts: {per: [user], calls: 25, gap: 2m}\n" + threeRates + `  - {name: prompts, per: [org], quota: 1000000000/month, count: prompts}
  - {name: slots, per: [user], concurrency: 32, wait: 3s}
  - {name: arguments, arguments: 2MiB}
  - {name: time, timeout: 55s}
  - {name: results, result: 6MB}
`
	passed = "Report 0"
)

// thousandRules is threeRates among rules for other tools, by name and by glob.
func thousandRules() string {
	var rules strings.Builder
	for i := range 997 {
		tools := []string{"tool_%[1]d", "service%[1]d_*", `"*_export%[1]d"`, "[list_%[1]d, get_*_%[1]d]"}[i%4]
		fmt.Fprintf(&rules, "  - {name: r%d, per: [user], rate: 100/minute, tools: "+tools+"}\n", i)
	}
	return threeRates + rules.String()
}

func smallSetups() []setup {
	const once = "rules: [{name: r, per: [user], idempotency: {argument: key}}]"
	refusal := func(shape, want string) setup {
		return setup{name: "refused as " + shape, rules: "rules: [{name: r, rate: 1/day, refusal: " + shape + "}]", want: want}
	}
	return []setup{
		{name: "three rates", rules: threeRates, goal: 0.57},
		{name: "three rates, Valkey", rules: threeRates, store: shared, goal: 0.8},
		{name: "every kind", rules: everyKind, goal: 0.95},
		{name: "every kind, Valkey", rules: everyKind, store: shared, goal: 1.25},
		{name: "1,000 rules", rules: thousandRules(), goal: -1.2},
		{name: "1,000,000 callers", rules: threeRates, callers: 1_000_000, goal: -1.2},
		{name: "a report in the data", rules: reported, want: "remaining", goal: 2},
		{name: floorName},
		{name: "no rule matches", rules: "rules: [{name: r, tools: other, rate: 1/day}]"},
		{name: "three rates, Cluster with shard", rules: "shard: org\n" + strings.ReplaceAll(threeRates, "[user", "[org, user"), store: cluster},
		{name: "three rates, inline policy", rules: threeRates, inline: true},
		{name: "every kind, in shadow", rules: "shadow: true\n" + everyKind},
		refusal("tool_error", "mcplimit/refusal"), refusal("rpc_error", `"code":429`), refusal("http", `"code":429`),
		{name: "every call queued", rules: "rules: [{name: r, concurrency: 4, wait: 10s}]"},
		{name: "every call queued, Valkey", rules: "rules: [{name: r, concurrency: 4, wait: 10s}]", store: shared},
		{name: "bounds, require and repeats", rules: `rules:
  - {name: b, bounds: {limit: {max: 50}, sort: {default: new}}}
  - {name: q, require: {tool: search}}
  - {name: r, per: [user], repeats: 5/minute}`},
		{name: "capture", rules: "capture: {keep: 1m}"},
		{name: "idempotency, every key new", rules: once},
		{name: "idempotency, every key new, Valkey", rules: once, store: shared},
	}
}

const reported = "report: {result: [meta.left, _meta.left]}\nrules: [{name: r, per: [user], rate: 1000000/minute}]"

func jobs() []job {
	small, rates, all := page(4, 100), setup{name: "three rates", rules: threeRates}, setup{name: "every kind", rules: everyKind}
	within := func(goal float64) []setup { return []setup{{name: all.name, rules: all.rules, goal: goal}} }
	edited := func(size int) []setup {
		return append(within(1),
			setup{name: "drop", rules: fmt.Sprintf("rules: [{name: r, result: %d, shrink: {drop: hits.#.summary}}]", size/2), want: "Left out", goal: 2},
			setup{name: "shorten to half", rules: fmt.Sprintf("rules: [{name: r, result: %d, shrink: {shorten: hits.#.summary}}]", size/2), want: "Shortened", goal: 2},
			setup{name: "a report in the data", rules: reported, want: "remaining", goal: 2},
		)
	}
	return []job{
		{name: "1.3 KB result", result: small, connections: 32, setups: smallSetups()},
		{name: "1.3 KB result as SSE", result: small, sse: true, connections: 32, setups: []setup{rates, all}},
		{name: "1.3 KB result, JWT claims", result: small, jwt: true, connections: 32, setups: []setup{rates, all}},
		{name: "1.3 KB result, in sessions", result: small, session: true, connections: 32, setups: []setup{all, {name: "every kind, Valkey", rules: everyKind, store: shared}}},
		{name: "64 KiB result", result: page(54, 550), connections: 4, setups: edited(64 << 10)},
		{name: "64 KiB result as SSE", result: page(54, 550), sse: true, connections: 4, setups: within(1)},
		{name: "1 MB result", result: page(820, 550), connections: 4, setups: edited(1_000_000)},
		{name: "5 MB result", result: page(4100, 550), connections: 4, setups: within(1)},
		{name: "5 MB result as SSE", result: page(4100, 550), sse: true, connections: 4, setups: within(1)},
		{name: "256 KiB request", arguments: rows(256 << 10), result: small, connections: 4, setups: within(1.5)},
		{name: "2 MiB request", arguments: rows(2 << 20), result: small, connections: 4, setups: within(1.5)},
		{name: "1 MB document", result: document(500_000), connections: 4, setups: []setup{
			{name: "first fragment", rules: "rules: [{name: r, result: 64KiB, fragments: {field: content, argument: cursor, next: nextCursor}}]", want: "nextCursor"},
		}},
		{name: "1 MB tool list", method: "tools/list", result: toolList(170), connections: 4, setups: []setup{
			{name: "half hidden", rules: `rules: [{name: r, tools: "*_admin", require: {user: root}}]`, want: "private", goal: 2},
			{name: "half hidden, the rest bounded and widened", want: "anyOf", rules: `refusals: {own: {tool_error: {structured: {code: limited}}}}
report: {result: meta.left}
rules:
  - {name: r, tools: "*_admin", require: {user: root}}
  - {name: b, bounds: {limit: {max: 50}}}
  - {name: c, rate: 1/day, refusal: own}`},
		}},
	}
}
