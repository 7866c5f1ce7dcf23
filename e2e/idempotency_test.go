package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const once = byUser + `
rules:
  - {name: once, per: user, idempotency: {argument: key}, overrides: [{tools: header, idempotency: {header: Idempotency-Key}}, {tools: brief, keep: 300ms}]}
  - {name: slots, tools: slot, concurrency: 1}
  - {name: calls, tools: counted, rate: 2/hour}
  - {name: results, tools: small, result: 200}
  - {name: time, tools: slow, timeout: 3s}`

func TestARetryIsReplayedAndAChangedOneRefused(t *testing.T) {
	r := start(t, setup{policy: once})
	const result = `{"content":[{"type":"text","text":"sent \u00e9"}],"n":1.10}`
	r.post(toolCall("1", "send", `{"key":"k","sse":true,"n":100,"result":`+result+`}`), ann).ok()
	again := `{"result":` + result + `, "n":1e2, "sse":true, "key":"\u006b"}`
	r.post(toolCall(`"two"`, "send", again), ann).has("id", `"two"`).has("result", result)
	r.restart(syscall.SIGKILL)
	r.call("send", again, ann).has("result", result)
	r.call("send", again, ann, "Mcp-Protocol-Version: 2026-07-28").has("result.resultType", `"complete"`)
	r.call("send", strings.Replace(again, "1e2", "100.00000000000000001", 1), ann).refused("different arguments")
	r.call("send", again).refused("has no user")
	r.seen.wantCalls(1)

	r.call("send", again, bob).ok()
	r.call("other", again, ann).ok()
	r.send("POST", "/elsewhere", toolCall("1", "send", again), ann).ok()
	times(2, func() { r.call("send", `{}`, ann).ok() })
	times(2, func() { r.call("header", `{}`, ann, "Idempotency-Key: h").ok() })
	r.seen.wantCalls(7)
	r.eventually("the key to expire", func() bool { r.call("brief", `{"key":"k"}`, ann).ok(); return len(r.seen.all()) == 9 })
}

func TestAReplayPassesEveryRuleButTakesNoSlot(t *testing.T) {
	r := start(t, setup{policy: once})
	r.call("slot", `{"key":"done"}`, ann).ok()
	await := r.begin(t.Context(), toolCall("1", "slot", `{"key":"running","hold":true}`), ann)
	held := r.seen.next()
	r.call("slot", `{"key":"done"}`, ann).ok()
	r.call("slot", `{"key":"running","hold":true}`, ann).refused("still running")
	r.call("slot", `{"key":"refused"}`, ann).refused("Concurrency")
	held.release()
	await().ok()
	r.call("slot", `{"key":"refused"}`, ann).ok()
	times(2, func() { r.call("counted", `{"key":"k"}`, ann).ok() })
	r.call("counted", `{"key":"k"}`, ann).refused("Rate limit")
	times(2, func() { r.call("small", `{"key":"k","size":900000}`, ann).refused("The call ran") })
	r.seen.wantCalls(5)
}

func TestOnlyASureFailureFreesAKey(t *testing.T) {
	r := start(t, setup{policy: once, flags: []string{"--max-result", "1MiB"}})
	for i, failure := range []string{`"error":1`, `"result":{"isError":true}`, `"result":{"resultType":"input_required"}`, `"status":429`, `"status":307`} {
		times(2, func() { r.call("a", fmt.Sprintf(`{"key":%d,%s}`, i, failure), ann) })
	}
	r.seen.wantCalls(10)

	r.call("a", `{"key":"5xx","status":502}`, ann).is(502, "")
	r.call("a", `{"key":"5xx","status":502}`, ann).refused("is unknown")
	r.call("a", `{"key":"huge","size":2000000}`, ann).ok()
	r.call("a", `{"key":"huge","size":2000000}`, ann).refused("too large to keep")
	r.call("slow", `{"key":"k","hold":true}`, ann).refused("Time limit")
	r.seen.next()
	r.call("slow", `{"key":"k","hold":true}`, ann).refused("is unknown")
	for _, end := range []string{"disconnect", "crash"} {
		ctx, disconnect := context.WithCancel(t.Context())
		arguments := `{"key":"` + end + `","hold":true}`
		r.begin(ctx, toolCall("1", "a", arguments), ann)
		if r.seen.next(); end == "crash" {
			r.restart(syscall.SIGKILL)
		}
		disconnect()
		r.eventually("the outcome to be unknown", func() bool { return strings.Contains(r.call("a", arguments, ann).text(), "is unknown") })
	}
	r.seen.wantCalls(15)
}

func TestNoKeyRunsTwiceWheneverTheFilterIsKilled(t *testing.T) {
	r := start(t, setup{policy: once, server: func(c *call) { c.result(text(c.args.Get("key").Raw)) }})
	ctx, stop := context.WithCancel(t.Context())
	var answered atomic.Int64
	var newest atomic.Int64
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			for ctx.Err() == nil && newest.Load() < 20_000 {
				// Each key is sent until it has an outcome, and once more.
				key := fmt.Sprint(newest.Add(1))
				for outcomes := 0; outcomes < 2 && ctx.Err() == nil; {
					switch said := r.call("a", `{"key":`+key+`}`, ann).text(); {
					case said == key || strings.Contains(said, "is unknown"):
						outcomes++
						answered.Add(1)
					default:
						time.Sleep(5 * time.Millisecond)
					}
				}
			}
		})
	}
	for round := range int64(8) {
		goal := answered.Load() + 5 + 3*round
		r.eventually("more answers", func() bool { return answered.Load() >= goal })
		r.restart(syscall.SIGKILL)
	}
	stop()
	callers.Wait()
	ran := map[string]bool{}
	for _, c := range r.seen.all() {
		if ran[c.args.Raw] {
			t.Errorf("%s ran twice", c.args.Raw)
		}
		ran[c.args.Raw] = true
	}
	if len(ran) < 20 {
		t.Errorf("only %d keys ran", len(ran))
	}
}

func TestNewKeysAreRefusedWhenTheStoreIsFull(t *testing.T) {
	r := start(t, setup{policy: once, flags: []string{"--max-records", "200KiB"}})
	r.call("a", `{"key":1,"size":300000}`, ann).ok()
	r.eventually("the store to fill", func() bool { return r.call("a", `{"key":`+newID()+`}`, ann).get("result.isError").Bool() })
	r.call("counted", `{"key":2}`, ann).refused("no room")
	r.call("a", `{"key":1,"size":300000}`, ann).ok()
	times(2, func() { r.call("counted", `{}`, ann).ok() })
}
