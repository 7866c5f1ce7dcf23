package e2e

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const shop = "name: shop\n" + byUser + "report: {tool: get_usage}\n"

// costing returns the arguments of a call whose result has a text of this size, followed by its cost.
func costing(credits string, size int) string {
	return `{"result":{"content":[{"type":"text","text":"` + pad(size) + `"}],"_meta":{"credits":` + credits + `}}}`
}

// wantLeft checks what get_usage says that a caller has left under a rule.
func (r *rig) wantLeft(rule string, left int, headers ...string) {
	r.Helper()
	path := `result.structuredContent.allowances.#(rule=="` + rule + `").remaining`
	r.call("get_usage", `{}`, headers...).ok().has(path, fmt.Sprint(left))
}

// onOneAndTwo runs a test on one replica, and on two that share a store.
func onOneAndTwo(t *testing.T, s setup, run func(a, b *rig)) {
	t.Helper()
	t.Parallel()
	t.Run("one replica", func(t *testing.T) {
		r := start(t, s)
		run(r, r)
	})
	t.Run("two", func(t *testing.T) { run(pair(t, s)) })
}

func TestABalanceIsChargedWhatCallsReallyCost(t *testing.T) {
	onOneAndTwo(t, setup{policy: shop + `rules:
  - {name: credits, per: user, balance: 100, cost: {reserve: 10, result: _meta.credits}, refund: [5xx], warn: 50%}
  - {name: sizes, result: 1000}`}, func(a, b *rig) {
		a.call("a", `{}`).refused("kept for each user")
		a.call("a", costing("3", 1), ann).ok().has("result.content.#", "1")
		b.call("a", costing("-3", 1), ann).ok()
		a.call("a", `{"status":503}`, ann).is(503, "")
		b.call("a", `{"status":400}`, ann).is(400, "")
		a.call("a", costing("7", 600_000), ann).refused("1000 bytes")
		b.wantLeft("credits", 70, ann)
		const warning = `"Warning: you have used 50% of the balance \"credits\". 40 credits are left. Credit does not reset."`
		a.call("a", costing("30", 1), ann).ok().has("result.content.1.text", warning)
		a.call("a", costing("45", 1), ann).ok().has("result.content.#", "1")
		b.call("a", `{}`, ann).refused("overdrawn by 5 credits").has("result._meta.mcplimit/refusal.retry_after", "")
		a.awaitMetric(1, "events_total", "threshold.crossed")
		a.awaitMetric(1, "events_total", "balance.empty")
		a.restart(syscall.SIGKILL)
		a.call("a", `{}`, ann).refused("overdrawn by 5 credits")
		a.wantLeft("credits", 100, bob)
	})
}

func TestAResultThatPassesOnAnotherStreamIsChargedOnce(t *testing.T) {
	onOneAndTwo(t, setup{server: polls, policy: shop + `rules:
  - {name: credits, per: user, balance: 100, cost: {reserve: 10, result: _meta.credits}}
  - {name: bytes, per: user, quota: 1MB/day}`}, func(a, b *rig) {
		delivered := 0
		resume := func(id, credits string) {
			b.Helper()
			result := answer(id, `{"content":[{"type":"text","text":"PAD1"}],"_meta":{"credits":`+credits+`}}`)
			delivered += len(b.resume(session, ann, "X-Replay: "+result).ok().message())
		}
		a.post(toolCall("1", "later", `{}`), session, ann).is(200, "retry")
		a.wantLeft("credits", 90, ann)
		times(2, func() { resume("1", "25") })
		a.wantLeft("credits", 75, ann)

		// This call has ended before its result passes.
		a.post(toolCall("2", "later", `{}`), session, ann).is(200, "retry")
		a.post(cancellation("2"), session, ann).is(202, "")
		times(2, func() { resume("2", "4") })
		a.wantLeft("credits", 71, ann)

		// This one has been paid for on its own stream.
		delivered += len(a.post(toolCall("3", "a", costing("20", 1)), session, ann).ok().message())
		resume("3", "20")
		a.wantLeft("credits", 51, ann)
		a.wantLeft("bytes", 1_000_000-delivered, ann)
	})
}

func TestACostInAHeaderIsChargedThoughTheClientLeaves(t *testing.T) {
	r := start(t, setup{policy: shop + `rules: [{name: units, quota: 100/day, cost: {response_header: x-cost}}]`, server: func(c *call) {
		c.w.Header().Set("X-Cost", "40")
		obey(c)
	}})
	got := r.open(r.Context(), "POST", "/mcp", toolCall("1", "a", `{"sse":true,"progress":true,"hold":true}`))
	got.event()
	got.close()
	r.eventually("the charge", func() bool { return strings.Contains(r.call("get_usage", `{}`).text(), "60 of 100") })
}

func TestExactlyOneOfManyCallsIsWarned(t *testing.T) {
	onOneAndTwo(t, setup{policy: shop + `rules: [{name: month, quota: 40/month, starts: 2020-01-31, zone: Asia/Tokyo, warn: [50%]}]`}, func(a, b *rig) {
		replies := make([]*response, 50)
		var calls sync.WaitGroup
		for i := range replies {
			calls.Go(func() { replies[i] = []*rig{a, b}[i%2].call("a", `{"sse":true}`) })
		}
		calls.Wait()
		warned, refused := 0, 0
		for _, got := range replies {
			warned += strings.Count(got.body, "20 of 40 calls are left")
			refused += strings.Count(got.body, "is used up")
		}
		if warned != 1 || refused != 10 {
			a.Errorf("%d calls were warned and %d refused", warned, refused)
		}
		b.call("a", `{}`).refused("at 00:00 JST, in ")
	})
}

func TestBurstsAttemptsAndTokensAreCounted(t *testing.T) {
	onOneAndTwo(t, setup{policy: byUser + `report: {tool: get_usage, extra_headers: {RateLimit-Scope: shop}}
rules:
  - {name: bursts, tools: a, rate: 1/hour, burst: 3}
  - {name: tries, tools: a, quota: 10/day, count: attempts}
  - {name: words, tools: b, rate: 6 tokens/hour}`}, func(a, b *rig) {
		times(3, func() { a.call("a", `{}`).ok().hasHeader("RateLimit-Scope", "shop") })
		b.call("a", `{}`).refused("in bursts of up to 3").hasHeader("RateLimit-Scope", "shop")
		a.wantLeft("tries", 6)
		times(2, func() { b.call("b", `{"result":`+text("one two three four")+`}`).ok() })
		a.call("b", `{}`).refused("6 tokens per hour")
		a.call("free", `{}`).ok().hasHeader("RateLimit-Scope", "")
	})
}

func TestABreakerSparesAServerThatFailsOrIsBusy(t *testing.T) {
	server := func(c *call) {
		c.w.Header().Set("Retry-After", "120")
		obey(c)
	}
	onOneAndTwo(t, setup{server: server, policy: byUser + `rules: [{name: server, per: tool, breaker: 2, pause: 1h}]`}, func(a, b *rig) {
		times(2, func() { a.call("a", `{"status":500}`, ann).is(500, "") })
		b.call("a", `{}`, ann).refused("your recent calls")
		b.call("a", `{"status":502}`, bob).is(502, "")
		a.call("a", `{}`, "X-User: cy").refused("The server is failing")

		a.call("b", `{"status":429}`, ann).refused("The server is busy").has("result._meta.mcplimit/refusal.retry_after", "120")
		b.call("b", `{}`, ann).refused("Try again in 1")
		b.call("b", `{}`, bob).ok()
		a.awaitLog(`"type":"breaker.opened","policy":"policy","rule":"server","caller":"address=127.0.0.1, tool=b, user=ann"`)
	})
}

func TestABreakerOpensForAllWhenEnvoyCannotConnect(t *testing.T) {
	r := start(t, setup{upstream: "127.0.0.1:" + reservedPort(t), policy: byUser + `rules: [{name: server, breaker: 2, pause: 1h}]`})
	times(2, func() { r.call("a", `{}`, ann).is(503, "") })
	r.call("a", `{}`, bob).refused("The server is failing")
}

func TestOfficialClientsReadTheirUsageAndTheirWarning(t *testing.T) {
	r := start(t, setup{upstream: goServer(t, "go", nil), policy: `
report: {tool: get_usage}
rules: [{name: day, per: session, quota: 2/day, warn: 50%}]`})
	for _, s := range []sdk{{"ts", "1", "legacy"}, {"py", "2", "legacy"}, {"go", "1", "legacy"}} {
		s.run(r,
			expected{"search", `{"size":1}`, "content.1.text", "1 of 2 calls is left"},
			expected{"get_usage", `{}`, "structuredContent.allowances.0.[rule,remaining]", `["day",1]`})
	}
}

func TestAReloadMayNotStrandCredit(t *testing.T) {
	const policy = shop + "rules: [{name: credits, per: user, balance: 0}]"
	r := start(t, setup{policy: policy})
	r.command("grant", "user=ann", "--rule", "credits", "--amount", "5", "--admin", r.filter.Ready[1])
	for change, cause := range map[[2]string]string{
		{"credits", "points"}: "the rule is renamed", {"shop", "store"}: "the policy is renamed", {"per: user", "per: tool"}: "its per has changed",
	} {
		r.write("policy.yaml", strings.Replace(policy, change[0], change[1], 1))
		r.awaitLog("would be stranded, because " + cause)
		r.wantLeft("credits", 5, ann)
	}
	r.write("policy.yaml", strings.Replace(policy, "balance: 0", "balance: 1", 1))
	r.eventually("the reload", func() bool { return strings.Contains(r.call("get_usage", `{}`, ann).text(), "6 credits") })
}

func TestAThresholdThatIsCrossedAgainAfterARefundWarnsOnce(t *testing.T) {
	const policy = `rules: [{name: year, quota: 4/year, refund: true, warn: 50%}]`
	fail, finish := make(chan struct{}), make(chan struct{})
	a, b := pair(t, setup{policy: policy, server: func(c *call) {
		switch {
		case c.args.Get("fails").Bool():
			<-fail
			c.result(`{"content":[],"isError":true}`)
			return
		case c.args.Get("slow").Bool():
			<-finish
		}
		c.result(text("ok"))
	}})
	failing := a.begin(t.Context(), toolCall("1", "a", `{"fails":true}`))
	a.eventually("the first call", func() bool { return len(a.seen.all()) == 1 })
	slow := a.begin(t.Context(), toolCall("2", "a", `{"slow":true}`))
	a.eventually("the call that crosses", func() bool { return len(a.seen.all()) == 2 })
	close(fail)
	failing()
	b.call("a", `{}`).is(200, "2 of 4 calls are left")
	close(finish)
	if got := slow().ok(); strings.Contains(got.body, "Warning") {
		t.Errorf("it is warned too: %s", got.body)
	}
}

func TestAGrantOrAResetLetsInACallThatWaits(t *testing.T) {
	starts := time.Now().UTC().Add(-time.Minute).Format(time.RFC3339) // The period outlasts the test.
	r := start(t, setup{policy: byUser + `rules: [{name: hour, per: user, quota: 1/hour, starts: "` + starts + `", wait: 1h}]`})
	r.call("search", `{}`, ann).ok()
	for _, command := range []string{"grant user=ann --rule hour --amount 1", "reset user=ann"} {
		await := r.begin(r.Context(), toolCall(newID(), "search", `{}`), ann)
		r.awaitMetric(1, "waiters")
		time.Sleep(3 * time.Second) // A waiter looks again by itself once, when the time for its body is over.
		r.operate(strings.Fields(command)...)
		r.awaitMetric(0, "waiters")
		await().ok()
	}
}
