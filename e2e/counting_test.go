package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const byUser = "identity: {user: {header: x-user}}\n"

const ann, bob = "X-User: ann", "X-User: bob"

func TestARefusalCarriesTheIDAndTheWait(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 1/minute}]`})
	r.call("a", `{}`).ok()
	for _, id := range []string{`7`, `"a"`, `7e0`, `"\u0061\"<"`, `0`} {
		got := r.post(toolCall(id, "a", `{}`)).refused("Try again in ").has("id", id).has("result.resultType", "")
		wait := got.get("result._meta.mcplimit/refusal.retry_after").Int()
		got.check(wait > 0 && wait <= 60 && strings.Contains(got.text(), fmt.Sprint(wait, " second")), "the wait in the text")
	}
	r.call("a", `{}`, "Mcp-Protocol-Version: 2026-07-28").refused("").has("result.resultType", `"complete"`)
	r.seen.wantCalls(1)
}

func TestOnlyCallsAreCounted(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 1/minute}]`})
	connect := func() {
		r.post(rpc("1", "initialize", `{}`)).ok()
		r.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).is(202, "")
		r.post(rpc("2", "tools/list", `{}`)).ok()
		r.post(`{"jsonrpc":"2.0","id":1,"result":{}}`).is(200, "")
		r.send("GET", "/mcp", "").is(202, "")
		r.send("DELETE", "/mcp", "").is(202, "")
	}
	connect()
	r.call("a", `{}`).ok()
	times(30, connect)
	r.call("a", `{}`).refused("")
}

func TestNamedMethodsAreCounted(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: reads, methods: [resources/*, GET], rate: 2/minute}]`})
	r.post(rpc("1", "resources/list", `{}`)).ok()
	r.send("GET", "/mcp", "").is(202, "")
	r.post(rpc(`"x"`, "resources/read", `{"uri":"a:b"}`)).is(200, "Rate limit").has("error.code", "429").has("id", `"x"`).has("error.data.rule", `"reads"`)
	r.send("GET", "/mcp", "").is(429, "Rate limit").hasHeader("RateLimit-Policy", "2;w=60")
	r.call("a", `{}`).ok()
}

func TestACallIsChargedToAllCountersOrNone(t *testing.T) {
	r := start(t, setup{policy: byUser + `rules: [{name: user, per: user, rate: 2/minute}, {name: org, rate: 10/minute}]`})
	times(2, func() { r.call("a", `{}`, ann).ok() })
	times(18, func() { r.call("a", `{}`, ann).refused(`"user"`) })
	for i := range 8 {
		r.call("a", `{}`, fmt.Sprint("X-User: ", i)).ok()
	}
	r.call("a", `{}`, bob).refused(`"org"`)
}

func TestARaceAdmitsExactlyTheLimit(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 30/hour}]`})
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for range 40 {
		callers.Go(func() {
			times(5, func() {
				if r.call("a", `{}`).text() == "ok" {
					admitted.Add(1)
				}
			})
		})
	}
	if callers.Wait(); admitted.Load() != 30 {
		t.Errorf("%d calls were admitted", admitted.Load())
	}
	r.seen.wantCalls(30)
}

func TestWaitingTheStatedTimeGetsIn(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: short, rate: 1/s, refusal: http}, {name: long, rate: 1/3s, refusal: http}]`})
	var got *response
	r.eventually("a refusal", func() bool { got = r.call("a", `{}`); return got.status != 200 })
	wait := got.header.Get("Retry-After")
	got.is(429, `\"long\"`).has("error.code", "429").hasHeader("RateLimit-Policy", "1;w=3").
		hasHeader("RateLimit-Limit", "1").hasHeader("RateLimit-Remaining", "0").hasHeader("RateLimit-Reset", wait)
	seconds, err := strconv.Atoi(wait)
	must(t, err)
	time.Sleep(time.Duration(seconds) * time.Second)
	r.call("a", `{}`).ok()
}

func TestCostAndRefund(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: rows, quota: 10/day, cost: {argument: rows}, refund: true}]`})
	r.call("a", `{"rows":11}`).refused("more than the limit").has("result._meta.mcplimit/refusal.retry_after", "")
	r.call("a", `{"rows":1e999}`).refused("more than the limit")
	r.call("a", `{"rows":10,"status":500}`).is(500, "<html>")
	r.call("a", `{"rows":10,"status":403}`).is(403, "<html>")
	r.call("a", `{"rows":10,"error":1}`).has("error.code", "-32603")
	r.call("a", `{"rows":10,"sse":true,"result":{"content":[],"isError":true}}`).has("result.isError", "true")
	r.call("a", `{"rows":[1,2,3]}`).ok()
	r.call("a", `{"rows":"4.5"}`).ok()
	r.call("a", `{"rows":-7}`).ok()
	r.call("a", `{"rows":2}`).refused("at 00:00 UTC").has("result._meta.mcplimit/refusal.used", "9")
	r.call("a", `{}`).ok()
	r.call("a", `{}`).refused("used up")
}

func TestOverridesFromAndTiers(t *testing.T) {
	r := start(t, setup{policy: `
identity: {user: {header: x-user}, plan: {header: x-plan, default: free}, rpm: {header: x-rpm}}
rules:
  - name: calls
    per: user
    rate: 1/hour
    from: rpm
    except: {tools: whoami}
    overrides:
      - {when: {plan: pro}, rate: 3/hour}
      - {when: {plan: staff}, rate: unlimited}
      - {when: {plan: banned}, rate: 0, refusal: http}
  - {name: tiered, tools: tiered, rate: 2/hour, from: rpm, tiers: [2, 4]}`})
	r.call("a", `{}`, ann).ok()
	r.call("a", `{}`, ann, "X-Rpm: nonsense").refused("1 call per hour")
	r.call("whoami", `{}`, ann).ok()
	times(2, func() { r.call("a", `{}`, ann, "X-Plan: pro").ok() })
	r.call("a", `{}`, ann, "X-Plan: pro").refused("3 calls per hour")
	r.call("a", `{}`, ann, "X-Rpm: 4").ok()
	r.call("a", `{}`, ann, "X-Plan: staff", "X-Rpm: 1").ok()
	r.call("a", `{}`, bob, "X-Plan: banned", "X-Rpm: 9").is(403, "does not allow").hasHeader("Retry-After", "")
	times(2, func() { r.call("tiered", `{}`, "X-Plan: staff", "X-Rpm: 3").ok() })
	r.call("tiered", `{}`, "X-Plan: staff", "X-Rpm: 3").refused("2 calls per hour")
	times(2, func() { r.call("tiered", `{}`, "X-Plan: staff", "X-Rpm: 99").ok() })
	r.call("tiered", `{}`, "X-Plan: staff", "X-Rpm: 99").refused("4 calls per hour")
}

func TestALoopIsStoppedAndProgressIsNot(t *testing.T) {
	var polls atomic.Int64
	r := start(t, setup{policy: byUser + `rules: [{name: loops, per: user, repeats: 5/2m}]`, server: func(c *call) {
		if c.tool == "broken" {
			c.w.WriteHeader(http.StatusInternalServerError)
			return
		}
		if c.tool == "poll" {
			c.result(text(fmt.Sprint(polls.Add(1))))
			return
		}
		c.result(`{"content":[],"_meta":{"request":` + c.id + `}}`)
	}})
	times(5, func() { r.call("same", `{"a":1,"b":2}`, ann).ok() })
	times(5, func() { r.call("same", `{"b":2.0, "a":1}`, ann).refused("change the arguments") })
	r.call("same", `{"a":1,"b":2}`, bob).ok()
	times(5, func() { r.call("broken", `{}`, bob).is(500, "") })
	r.call("broken", `{}`, bob).refused("Loop guard")
	times(10, func() { r.call("poll", `{}`, ann).ok() })
	r.call("same", `{"a":1,"b":2}`, ann).ok()
}

func TestShadowChangesNothing(t *testing.T) {
	r := start(t, setup{policy: byUser + `
shadow: true
report: {result: _meta.left, headers: draft-06}
catalog: {ttl: 1s}
rules:
  - {name: calls, tools: calls, rate: 1/hour}
  - {name: queue, tools: queue, rate: 1/hour, wait: 1h}
  - {name: slots, tools: slots, concurrency: 0}
  - {name: body, tools: body, body: 10}
  - {name: bounds, tools: bounds, bounds: {limit: {default: 5}, size: {max: 1}}}
  - {name: admins, tools: admins, require: {user: admin}}
  - {name: time, tools: time, timeout: 1ms}
  - {name: once, tools: once, per: user, idempotency: {argument: key}}
  - {name: results, tools: results, result: 100}`})
	// A call counts as refused by one rule at most, so each rule has a tool of its own.
	wouldRefuse := map[string]float64{"calls": 1, "queue": 0, "slots": 2, "body": 2, "bounds": 2, "admins": 2, "once": 0, "results": 2}
	for tool := range wouldRefuse {
		times(2, func() {
			body := toolCall("1", tool, `{"size":5000,"key":"k"}`)
			got := r.post(body, ann, "Accept-Encoding: br", "Mcp-Session-Id: s").hasHeader("RateLimit-Limit", "")
			got.check(got.body == answer("1", sized("1", 5000)), "the server's bytes")
			got.check(r.seen.last().body == body && r.seen.last().Header.Get("Accept-Encoding") == "br", "the request unchanged")
		})
	}
	held, await := r.holding("time")
	r.eventually("the time limit", func() bool { return r.metric("shadow_refusals_total", `"time"`) > 0 })
	held.release()
	await().ok()
	r.post(rpc("1", "tools/list", `{}`)).ok().has("result.ttlMs", "")
	r.post(`{"id":1,"method":"ping","method":"tools/call"}`).ok()
	wouldRefuse["(malformed)"] = 1
	for rule, want := range wouldRefuse {
		r.awaitMetric(want, "shadow_refusals_total", `"`+rule+`"`)
	}
	r.awaitMetric(0, "refusals_total")
	r.awaitLog(`"msg":"would be refused","policy":"policy","rule":"calls"`)
}

func TestAShadowRuleLeavesOthersAlone(t *testing.T) {
	r := start(t, setup{policy: `
report: {result: _meta.left}
rules:
  - {name: trial, rate: 1/hour, shadow: true}
  - {name: tried, bounds: {limit: {max: 1}}, shadow: true}
  - {name: real, rate: 3/hour}`})
	r.call("a", `{"LIMIT":5}`).ok()
	r.call("a", `{}`).ok().has("result._meta.left.remaining", "1")
	r.call("a", `{}`).ok()
	r.call("a", `{}`).refused(`"real"`)
}
