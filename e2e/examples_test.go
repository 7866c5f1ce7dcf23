package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// example sets up a folder of examples/ as it stands. The subtests of these
// files are named after the rows of the folders' tables.
func example(t *testing.T, name string, server func(*call)) setup {
	return setup{policy: readFile(t, "../examples/"+name+"/policy.yaml"), config: readFile(t, "../examples/"+name+"/envoy.yaml"), server: server}
}

// row runs the check of one row, on the same rig but with a T of its own.
func (r *rig) row(name string, check func(r *rig)) {
	r.Run(name, func(t *testing.T) {
		own := *r
		own.T = t
		check(&own)
	})
}

func (r *rig) checkDiscovery() {
	for _, got := range []*response{r.call("a", `{}`).is(401, ""), r.call("a", `{}`, bearer(`"exp":1`)).is(401, "expired")} {
		got.check(strings.Contains(got.header.Get("WWW-Authenticate"), metadataParameter), "a challenge that leads to the metadata")
	}
	r.send("GET", "/.well-known/oauth-protected-resource/mcp", "").is(200, "").hasHeader("Content-Type", "application/json").
		has("authorization_servers", `["`+issuer+`"]`).has("resource", `"https://mcp.example.com/mcp"`)
}

func TestSharedQuotaExample(t *testing.T) {
	all := []string{"filmo_ai_ask", "filmo_availability_get", "filmo_contacts_list", "filmo_contacts_create", "filmo_orders_get", "filmo_orders_cancel"}
	for len(all) < 170 {
		all = append(all, fmt.Sprint("filmo_admin_", len(all)))
	}
	catalogue := strings.ReplaceAll(toolList("", all...), `"inputSchema"`, `"description":"`+pad(5800)+`","inputSchema"`)
	r := start(t, example(t, "shared-quota", func(c *call) {
		if c.method == "tools/list" {
			c.result(catalogue)
			return
		}
		c.result(both(`{"data":[]}`))
	}))
	key := func(id, scopes string) string { return bearer(`"key_id":"` + id + `","scope":"` + scopes + `"`) }
	limited := func(got *response) {
		got.t.Helper()
		detail := "Rate limit exceeded: retry in " + got.get("result.structuredContent.retryAfter").Raw + " seconds"
		got.refused(detail).has("result.structuredContent.code", `"rate_limited"`).has("result.structuredContent.detail", `"`+detail+`"`).
			has("result.structuredContent.meta.rateLimit.remaining", "0")
	}
	r.row("calls of a key", func(r *rig) {
		token := key("a", "ai:ask orders:read")
		times(60, func() { r.call("filmo_ai_ask", `{}`, token).ok(); r.call("filmo_orders_get", `{}`, token).ok() })
		limited(r.call("filmo_ai_ask", `{}`, token))
	})
	r.row("availability calls", func(r *rig) {
		token := key("b", "availability:read ai:ask")
		times(15, func() {
			r.call("filmo_availability_get", `{}`, token).ok()
			r.call("filmo_availability_find", `{}`, token).ok()
		})
		limited(r.call("filmo_availability_get", `{}`, token))
		r.call("filmo_ai_ask", `{}`, token).ok().has("result.structuredContent.meta.rateLimit.remaining", "89")
	})
	r.row("quota in every result", func(r *rig) {
		began := time.Now()
		got := r.call("filmo_ai_ask", `{}`, key("c", "ai:ask")).agree()
		left := `{"limit":120,"remaining":119,"reset":` + got.countdown("result._meta.rateLimit.reset", 60, began) + `}`
		got.has("result.structuredContent.meta.rateLimit", left).has("result._meta.rateLimit", left)
	})
	r.row("public tool list", func(r *rig) {
		r.list(`{}`).has("result.tools.#", "170")
		r.checkDiscovery()
	})
	r.row("tools by scope", func(r *rig) {
		token := key("d", "contacts:read orders:write")
		r.list(`{}`, token).has(names, `["filmo_contacts_list","filmo_orders_cancel"]`).has("result.cacheScope", `"private"`)
		r.call("filmo_ai_ask", `{}`, token).refused("your scopes")
	})
	r.row("page size", func(r *rig) {
		token := key("e", "contacts:read")
		r.call("filmo_contacts_list", `{}`, token).ok().check(r.seen.last().args.Raw == `{"limit":50}`, "the default page")
		r.call("filmo_contacts_list", `{"limit":500}`, token).ok()
		r.call("filmo_contacts_list", `{"limit":501}`, token).refused("at most 500")
	})
}

func TestPromptsAndPlansExample(t *testing.T) {
	r := start(t, example(t, "prompts-and-plans", func(c *call) {
		if c.args.Get("data").Exists() {
			c.result(both(c.args.Get("data").Raw))
			return
		}
		obey(c)
	}))
	person := func(name, org, plan string) string {
		return bearer(`"sub":"` + name + `","client_id":"app","org":"` + org + `","plan":"` + plan + `"`)
	}
	// prompts starts n prompts, each by another person of one organization.
	prompts := func(n int, org, plan string) {
		times(n, func() { r.call("a", `{}`, person(newID(), org, plan)).ok() })
	}
	now := time.Now().UTC()
	tomorrow := now.AddDate(0, 0, 1).Format("2006-01-02") + "T00:00:00Z"
	r.row("calls in a prompt", func(r *rig) {
		prompts(9, "a", "free")
		token := person("ann", "a", "free")
		times(25, func() { r.call("a", `{}`, token).ok() })
		r.call("a", `{}`, token).refused("10 of 10 prompts used today")
	})
	r.row("prompts a day", func(r *rig) {
		prompts(100, "b", "small")
		r.call("a", `{}`, person("bob", "b", "small")).refused("").
			has("result.content.0.text", `"Prompt limit reached: 100 of 100 prompts used today for this organization. It resets at 00:00 UTC (`+tomorrow+`)."`).
			has("result.structuredContent", `{"limit":"mcp-prompts-day","remaining":0,"resetsAt":"`+tomorrow+`","used":100}`)
	})
	r.row("prompts a month", func(r *rig) {
		first := time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC).Format(time.RFC3339)
		got := r.call("a", `{}`, person("bob", "b", "free")).refused(first).has("result.structuredContent.used", "100")
		if first != tomorrow { // on a month's last day both quotas have the same wait
			got.refused("100 of 100 prompts used this month").has("result.structuredContent.limit", `"mcp-prompts-month"`)
		}
	})
	r.row("calls a minute", func(r *rig) {
		token := person("cy", "c", "large")
		times(30, func() { r.call("a", `{}`, token).ok() })
		r.call("a", `{}`, token).refused("30 calls per minute").has("result.structuredContent.[limit,remaining,used]", `["mcp-tool-calls-minute",0,30]`)
		r.call("a", `{}`, bearer(`"sub":"cy","client_id":"other","org":"c"`)).ok()
	})
	r.row("calls at once", func(r *rig) {
		token := person("di", "d", "large")
		times(4, func() { r.holding("a", token) })
		r.call("a", `{}`, token).refused("").has("result.content.0.text", `"Too many Fedwright requests at once; retry."`)
	})
	r.row("page size", func(r *rig) {
		token := person("ed", "e", "large")
		r.call("search", `{}`, token).ok().check(r.seen.last().args.Raw == `{"limit":10}`, "the default page")
		r.call("search", `{"limit":25}`, token).ok()
		r.call("search", `{"limit":26}`, token).refused("The arguments aren't valid for this tool: limit must be at most 25")
	})
	r.row("token", (*rig).checkDiscovery)
	r.checkResultsOfPromptsAndPlans(person("flo", "f", "large"))
}

func (r *rig) checkResultsOfPromptsAndPlans(token string) {
	const budget = 64 << 10
	send := func(r *rig, tool, data string) *response { return r.call(tool, `{"data":`+data+`}`, token) }
	shrunk := func(got *response) *response {
		got.t.Helper()
		return got.ok().agree().check(len(got.text()) <= budget && got.get("result.structuredContent.notice").Str != "", "a result that fits, and says why")
	}
	r.row("result size", func(r *rig) {
		send(r, "other", `{"a":"`+pad(budget-8)+`"}`).ok().has("result.structuredContent.notice", "")
		send(r, "other", `{"a":"`+pad(budget-7)+`"}`).refused("65537 bytes")
	})
	r.row("summaries", func(r *rig) {
		for _, tool := range []string{"search_opportunities", "list_new_since"} {
			shrunk(send(r, tool, hits(25, 10, 5000))).has("result.structuredContent.hits.#", "25").has("result.structuredContent.hits.#.summary", "[]")
			send(r, tool, hits(25, 9000, 5000)).refused("Call again with limit 7 or lower")
		}
	})
	r.row("other matches", func(r *rig) {
		shrunk(send(r, "search", `{"hits":[1],"otherMatches":["`+pad(budget)+`"]}`)).has("result.structuredContent.otherMatches", "")
		send(r, "search", hits(25, budget, 0)).refused("too large even with no results")
	})
	r.row("reference codes", func(r *rig) {
		send(r, "get_reference_codes", strings.Replace(hits(25, 9000, 0), "hits", "codes", 1)).refused("Call again with limit 7 or lower")
	})
	r.row("descriptions and lists", func(r *rig) {
		got := shrunk(send(r, "get_notice", `{"description":"`+pad(2*budget)+`"}`))
		got.check(len(got.text()) == budget, "all of the budget used")
		list := "[" + strings.Repeat(`"`+pad(997)+`",`, 99) + `"last"]`
		shrunk(send(r, "get_opportunity", `{"sources":`+list+`,"links":`+list+`,"awards":`+list+`}`)).
			has("result.structuredContent.[sources.#,links.#,awards.#]", "[22,22,21]")
	})
	r.row("details", func(r *rig) {
		shrunk(send(r, "get_details", `{"id":1,"detail":{"a":"`+pad(budget)+`"}}`)).has("result.structuredContent.[id,detail]", "[1]")
	})
	r.row("organizations", func(r *rig) {
		for _, tool := range []string{"get_organization", "list_my_organizations"} {
			send(r, tool, `{"a":"`+pad(budget)+`"}`).refused("").has("result.content.0.text", `"This result is too large to return."`)
		}
	})
}

// The two minutes themselves are tested on a simulated clock, in package exchange.
func TestPromptsAndPlansExampleStartsAPromptAfterTheGap(t *testing.T) {
	s := example(t, "prompts-and-plans", nil)
	s.policy = strings.NewReplacer("gap: 2m", "gap: 5s", "quota: 10/day", "quota: 1/day",
		"\nrules:\n", "\nrules:\n  - {name: probe, tools: probe, rate: 1/minute}\n").Replace(s.policy)
	r, token := start(t, s), bearer(`"sub":"ann","client_id":"app","org":"a"`)
	r.call("a", `{}`, token).ok()
	r.call("probe", `{}`, token).ok()
	// A call that is refused does not prolong the prompt. Once that is over, the quota's longer wait answers it.
	r.eventually("the prompt to end", func() bool {
		return strings.Contains(r.call("probe", `{}`, token).refused("").text(), "prompts used today")
	})
	r.call("a", `{}`, token).refused("1 of 1 prompts used today")
}
