package e2e

import (
	"context"
	"fmt"
	"testing"
)

const session, otherSession = "Mcp-Session-Id: one", "Mcp-Session-Id: two"

func cancellation(id string) string {
	return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
}

func TestACallRefusedForItsSlotCostsNothing(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 2/hour}, {name: slots, concurrency: 1}]`})
	a, await := r.holding("a")
	r.call("b", `{}`).refused(`Concurrency limit "slots"`)
	a.release()
	await().ok()
	r.call("c", `{}`).ok()
}

func TestASlotComesBackHoweverTheCallEnds(t *testing.T) {
	r := start(t, setup{policy: byUser + `rules: [{name: slots, concurrency: 1}, {name: time, tools: slow, timeout: ` + timeToArrive + `}]`})
	free := func() { t.Helper(); r.call("probe", `{}`).ok() }
	for _, arguments := range []string{`{}`, `{"sse":true}`, `{"error":1}`, `{"status":503}`, `{"status":202}`} {
		r.call("a", arguments)
		free()
	}
	r.call("slow", `{"hold":true}`).refused("Time limit")
	r.seen.next().awaitReset()
	free()

	for _, arguments := range []string{`{"hold":true}`, `{"sse":true,"hold":true}`, `{"sse":true,"progress":true,"hold":true}`} {
		await := r.begin(t.Context(), toolCall("7", "a", arguments), session, ann)
		held := r.seen.next()
		r.post(cancellation("7"), otherSession, ann).is(202, "")
		r.post(cancellation("7"), session, bob).is(202, "")
		r.post(cancellation(`"7"`), session, ann).is(202, "")
		r.call("probe", `{}`).refused("Concurrency")
		r.post(cancellation("7.0"), session, ann).is(202, "")
		free()
		await().refused("cancelled").has("id", "7")
		held.awaitReset()

		ctx, disconnect := context.WithCancel(t.Context())
		r.begin(ctx, toolCall("8", "a", arguments))
		held = r.seen.next()
		disconnect()
		held.awaitReset()
		r.eventually("the slot", func() bool { return r.call("probe", `{}`).text() == "ok" })
	}
	r.holding("a") // freed once each time, and so still only one
	r.call("probe", `{}`).refused("Concurrency")
}

func TestASlotIsFreeBeforeTheResultArrives(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: slots, concurrency: 1}]`, server: func(c *call) {
		c.stream()
		c.result(text("ok"))
		<-c.gone // the stream outlives the result
	}})
	times(20, func() {
		got := r.open(t.Context(), "POST", "/mcp", toolCall("1", "a", `{}`))
		got.event()
		got.ok()
	})
}

func TestWaitersGoInOrderAndBlockNobodyElse(t *testing.T) {
	r := start(t, setup{
		policy: byUser + `rules: [{name: user, per: user, concurrency: 1, wait: 1m}, {name: all, concurrency: 2, wait: 1m}]`,
		flags:  []string{"--max-waiters", "4"},
	})
	running, _ := r.holding("first", ann)
	ctx, disconnect := context.WithCancel(t.Context())
	defer disconnect()
	var awaits []func() *response
	for i, ctx := range []context.Context{t.Context(), ctx, t.Context(), t.Context()} {
		awaits = append(awaits, r.begin(ctx, toolCall(fmt.Sprint(i), "a", `{"hold":true}`), ann, session))
		r.awaitMetric(float64(i+1), "waiters")
	}
	r.call("a", `{}`, ann).refused("Concurrency") // the line is full
	r.call("a", `{}`, bob).ok()
	disconnect()
	r.post(cancellation("2"), ann, session)
	awaits[2]().refused("cancelled")
	r.awaitMetric(2, "waiters")
	for _, want := range []string{"0", "3"} {
		running.release()
		if running = r.seen.next(); running.id != want {
			t.Fatalf("call %s ran, want %s", running.id, want)
		}
	}
	running.release()
	awaits[0]().ok()
	awaits[3]().ok()
}

func TestAWaiterIsCheckedAgainAndGivesUp(t *testing.T) {
	r := start(t, setup{policy: byUser + `
rules:
  - {name: slots, per: user, concurrency: 1, wait: 1m, overrides: [{tools: hasty, wait: 200ms}]}
  - {name: calls, rate: 2/hour}`})
	first, _ := r.holding("a", ann)
	r.call("hasty", `{}`, ann).refused("Concurrency")
	await := r.begin(t.Context(), toolCall("1", "a", `{}`), ann)
	r.awaitMetric(1, "waiters")
	r.call("a", `{}`, bob).ok()
	first.release()
	await().refused("Rate limit")
}

func TestARateHoldsACallOnlyIfThatHelps(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: quick, tools: a, rate: 1/300ms, wait: 30s}, {name: slow, tools: b, rate: 1/day, wait: 1h}]`})
	times(3, func() { r.call("a", `{"size":300}`).ok() })
	r.call("b", `{}`).ok()
	r.call("b", `{}`).refused("Rate limit")
}

func TestASlotLingersOnlyAfterAnAbandonedCall(t *testing.T) {
	r := start(t, setup{policy: `
rules:
  - {name: long, tools: long, concurrency: 1, linger: 1h}
  - {name: short, tools: short, concurrency: 1, linger: 300ms, wait: 1m}
  - {name: time, timeout: 3s}`})
	times(2, func() { r.call("long", `{}`).ok() })
	r.call("long", `{"hold":true}`).refused("Time limit")
	r.call("long", `{}`).refused("Concurrency")
	r.call("short", `{"hold":true}`).refused("Time limit")
	r.call("short", `{}`).ok()
}

func TestASubscriptionTakesNoSlotAndHasNoTimeLimit(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: slots, methods: "*", concurrency: 1}, {name: time, methods: "*", timeout: 1s}]`})
	await := r.begin(t.Context(), rpc("1", "subscriptions/listen", `{"arguments":{"sse":true,"hold":true}}`))
	listen := r.seen.next()
	r.call("a", `{"hold":true}`).refused("Time limit")
	listen.release()
	await().ok()
}
