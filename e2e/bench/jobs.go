package main

import (
	"fmt"
	"slices"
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
	// goal is the most that it should cost, in B. Or else that is so many times the cost of the set-up named like.
	goal, times float64
	like        string
	// main puts it in the chart.
	main bool
	// callers is how many there are, if not the usual. The store begins with a call from each.
	callers int
	inline  bool // the policy is in Envoy's configuration
	module  bool
	workers int // of Envoy, if more than one
	peer    *peer
	trial   bool // a peer's limit is trialLimit
}

// The calls a minute that a peer allows a user: while it is timed, and while it shows that it counts.
const plenty, trialLimit = 1_000_000, 5

func (s *setup) limit() int {
	if s.trial {
		return trialLimit
	}
	return plenty
}

// inModule returns the same set-up inside Envoy.
func (s setup) inModule(goal float64) setup {
	s.name, s.module, s.goal = "module, "+s.name, true, goal
	return s
}

// onTwoWorkers returns the same set-up with the goal of costing little more.
func (s setup) onTwoWorkers() setup {
	s.like, s.name = s.name, s.name+", two workers"
	s.workers, s.times, s.main = 2, 1.15, false
	return s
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
	metered = "meter: {per: [user, tool]}\n" + threeRates
	passed  = "Report 0"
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

func (b *bench) smallSetups() []setup {
	const once = "rules: [{name: r, per: [user], idempotency: {argument: key}}]"
	refusal := func(shape, want string) setup {
		return setup{name: "refused as " + shape, rules: "rules: [{name: r, rate: 1/day, refusal: " + shape + "}]", want: want}
	}
	rates := setup{name: "three rates", rules: threeRates, main: true}
	all := setup{name: "every kind", rules: everyKind, main: true}
	sharedRates := setup{name: "three rates, Valkey", rules: threeRates, store: shared, goal: 1, main: true}
	sharedAll := setup{name: "every kind, Valkey", rules: everyKind, store: shared, goal: 1.5, main: true}
	return slices.Concat([]setup{
		rates.inModule(0.07), all.inModule(0.27), all.inModule(0.27).onTwoWorkers(), sharedRates.inModule(0.6), sharedAll.inModule(1),
		rates, all, sharedRates, sharedAll,
	}, b.peers(), []setup{
		{name: "three rates and a meter", rules: metered, times: 1.2, like: rates.name},
		{name: "three rates and a meter, Valkey", rules: metered, store: shared, times: 1.2, like: sharedRates.name},
		{name: "module, three rates and a meter", rules: metered, module: true, times: 1.2, like: "module, " + rates.name},
		{name: "1,000 rules", rules: thousandRules(), times: 1.2, like: rates.name},
		{name: "1,000,000 callers", rules: threeRates, callers: 1_000_000, times: 1.2, like: rates.name},
		{name: "a report in the data", rules: reported, want: "remaining"},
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
	})
}

const reported = "report: {result: [meta.left, _meta.left]}\nrules: [{name: r, per: [user], rate: 1000000/minute}]"

func (b *bench) jobs() []job {
	small := page(4, 100)
	rates, all := setup{name: "three rates", rules: threeRates}, setup{name: "every kind", rules: everyKind}
	sharedAll := setup{name: "every kind, Valkey", rules: everyKind, store: shared}
	frontEnds := []setup{rates.inModule(0), all.inModule(0), rates, all}
	// checked returns every kind in the module and as an ext_proc, with their goals.
	checked := func(module, extProc float64) []setup {
		return []setup{all.inModule(module), {name: all.name, rules: all.rules, goal: extProc}}
	}
	// The two budgets hold about as much, so the difference is the cost of counting tokens.
	fitting := []setup{
		{name: "auto to 90 KB", rules: brieflyKept + "rules: [{name: r, result: 90KB, measure: copy, shrink: auto}]", want: "Shortened"},
		{name: "auto to 20,000 tokens", rules: brieflyKept + fitted, want: "Shortened"},
	}
	edited := func(size int) []setup {
		return []setup{
			{name: "drop", rules: fmt.Sprintf("rules: [{name: r, result: %d, shrink: {drop: hits.#.summary}}]", size/2), want: "Left out"},
			{name: "shorten to half", rules: fmt.Sprintf("rules: [{name: r, result: %d, shrink: {shorten: hits.#.summary}}]", size/2), want: "Shortened"},
			{
				name: "auto to half", rules: fmt.Sprintf(brieflyKept+"rules: [{name: r, result: %d, shrink: auto}]", size/2),
				want: "Shortened", like: "shorten to half", times: 1,
			},
			{name: "a report in the data", rules: reported, want: "remaining"},
		}
	}
	return []job{
		{name: "1.3 KB result", result: small, connections: 32, setups: b.smallSetups()},
		{name: "1.3 KB result as SSE", result: small, sse: true, connections: 32, setups: slices.Clone(frontEnds)},
		{name: "1.3 KB result, JWT claims", result: small, jwt: true, connections: 32, setups: slices.Clone(frontEnds)},
		{name: "1.3 KB result, in sessions", result: small, session: true, connections: 32, setups: []setup{all.inModule(0), sharedAll.inModule(0), all, sharedAll}},
		{name: "64 KiB result", result: page(54, 550), connections: 4, setups: append(checked(0.35, 0), edited(64<<10)...)},
		{name: "64 KiB result as SSE", result: page(54, 550), sse: true, connections: 4, setups: checked(0, 0)},
		{name: "1.2 MB result", result: page(984, 550), connections: 4, setups: append(checked(0.35, 1), edited(1_200_000)...)},
		{name: "5 MB result", result: page(4100, 550), connections: 4, setups: checked(0.35, 0)},
		{name: "5 MB result as SSE", result: page(4100, 550), sse: true, connections: 4, setups: checked(0, 0)},
		{name: "256 KiB request", arguments: rows(256 << 10), result: small, connections: 4, setups: checked(0.75, 0)},
		{name: "2 MiB request", arguments: rows(2 << 20), result: small, connections: 4, setups: checked(0.75, 0)},
		{name: "18 KB result", result: page(15, 550), connections: 4, setups: []setup{
			{name: "within 20,000 bytes", rules: "rules: [{name: r, result: 20000}]"},
			{name: "within 20,000 tokens", rules: fitted, like: "within 20,000 bytes", times: 1.05},
		}},
		{name: "250 KB result", result: page(205, 550), connections: 4, setups: fitting},
		{name: "10 MB result", result: page(8200, 550), connections: 2, setups: fitting},
		{name: "1 MB document", result: document(500_000), connections: 4, setups: []setup{
			{name: "first fragment", rules: "rules: [{name: r, result: 64KiB, fragments: {field: content, argument: cursor, next: nextCursor}}]", want: "nextCursor"},
		}},
		{name: "1 MB tool list", method: "tools/list", result: toolList(170), connections: 4, setups: []setup{
			{name: "half hidden", rules: `rules: [{name: r, tools: "*_admin", require: {user: root}}]`, want: "private"},
			{name: "half hidden, the rest bounded and widened", want: "anyOf", rules: `refusals: {own: {tool_error: {structured: {code: limited}}}}
report: {result: meta.left}
rules:
  - {name: r, tools: "*_admin", require: {user: root}}
  - {name: b, bounds: {limit: {max: 50}}}
  - {name: c, rate: 1/day, refusal: own}`},
		}},
	}
}
