package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"mcplimit/store/valkey/valkeytest"
)

// pair starts two replicas on one store and one server. Each has its own Envoy, so that a test can choose between them.
func pair(t *testing.T, s setup) (a, b *rig) {
	t.Helper()
	t.Parallel()
	if s.store == "" {
		s.store = valkeytest.Start(t, valkeytest.Valkey).URL()
	}
	a = startNow(t, s)
	return a, a.sibling()
}

func (r *rig) sibling(edit ...func(*setup)) *rig {
	s := r.setup
	for _, change := range edit {
		change(&s)
	}
	other := startNow(r.T, s)
	other.seen = r.seen
	return other
}

// front starts one more replica, whose Envoy spreads its calls over that and the others.
func front(others ...*rig) *rig {
	if inModule { // which has an Envoy for each replica
		return others[0].sibling().spreadOver(others...)
	}
	args, first := []string{"envoy", "policy.yaml", "--listen", "127.0.0.1:8080", "--upstream", "127.0.0.1:3000", "--filter", "127.0.0.1:9002"}, others[0]
	return first.sibling(func(s *setup) {
		for i, other := range others {
			args = append(args, "--filter", fmt.Sprint("127.0.0.1:", i+1))
			s.edits = append(s.edits, fmt.Sprintf(`socket_address: {address: "127.0.0.1", port_value: %d}`, i+1), "pipe: {path: "+other.socket()+"}")
		}
		s.config = first.command(args...)
	})
}

func TestThreeReplicasAdmitExactlyTheLimit(t *testing.T) {
	for _, kind := range []string{"single", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			s := setup{policy: byUser + `rules: [{name: user, per: user, rate: 20/hour}, {name: tool, per: [user, tool], rate: 500/hour}, {name: all, rate: 150/hour}]`}
			if kind == "cluster" {
				s.store = valkeytest.Cluster(t, valkeytest.Valkey)[0].URL()
			}
			a, b := pair(t, s)
			r := front(a, b)
			var admitted [8]atomic.Int64
			var callers sync.WaitGroup
			for i := range 64 {
				callers.Go(func() {
					times(6, func() {
						if r.call("a", `{}`, fmt.Sprint("X-User: ", i%8)).text() == "ok" {
							admitted[i%8].Add(1)
						}
					})
				})
			}
			callers.Wait()
			r.seen.wantCalls(150)
			for i := range admitted {
				if n := admitted[i].Load(); n > 20 {
					t.Errorf("user %d got %d calls", i, n)
				}
			}
			for _, replica := range []*rig{a, b, r} {
				if replica.metric("requests_total", `decision="allowed"`) == 0 {
					t.Error("a replica took no part")
				}
			}
		})
	}
}

func TestReplicasShareQuotasPromptsRefundsRepeatsAndKeys(t *testing.T) {
	a, b := pair(t, setup{policy: byUser + `
prompts: {per: user, calls: 2, gap: 2m}
rules:
  - {name: prompts, tools: ask, per: user, quota: 1/day, count: prompts}
  - {name: refunds, tools: paid, rate: 1/hour, refund: true}
  - {name: loops, tools: poll, per: user, repeats: 2/2m}
  - {name: once, tools: send, per: user, idempotency: {argument: key}}`})
	a.call("ask", `{}`, ann).ok()
	b.call("ask", `{}`, ann).ok()
	a.call("ask", `{}`, ann).refused("prompts")

	a.call("paid", `{"error":1}`).has("error.code", "-32603")
	b.call("paid", `{}`).ok()
	a.call("paid", `{}`).refused("refunds")

	a.call("poll", `{}`, ann).ok()
	b.call("poll", `{}`, ann).ok()
	a.call("poll", `{}`, ann).refused("loops")

	await := a.begin(t.Context(), toolCall("1", "send", `{"key":"k","hold":true}`), ann)
	held := a.seen.next()
	b.call("send", `{"key":"k","hold":true}`, ann).refused("still running")
	held.release()
	await().ok()
	b.post(toolCall("2", "send", `{"hold":true,"key":"k"}`), ann).ok().has("id", "2")
	b.call("send", `{"key":"k"}`, ann).refused("conflict")
	a.seen.wantCalls(7)
}

func TestReplicasShareOneQueue(t *testing.T) {
	a, b := pair(t, setup{policy: `rules: [{name: slots, concurrency: 1, wait: 5m}]`})
	running, _ := a.holding("first")
	var awaits []func() *response
	waiting := map[*rig]float64{}
	for i, r := range []*rig{b, b, a, b, a} {
		awaits = append(awaits, r.begin(t.Context(), toolCall(fmt.Sprint(i), "a", `{"hold":true}`)))
		waiting[r]++
		r.awaitMetric(waiting[r], "waiters")
	}
	for i, await := range awaits {
		running.release()
		if running = a.seen.next(); running.id != fmt.Sprint(i) {
			t.Fatalf("call %s had turn %d", running.id, i)
		}
		defer func() { await().ok() }()
	}
	running.release()
}

func TestACancellationReachesTheReplicaThatHasTheCall(t *testing.T) {
	a, b := pair(t, setup{policy: byUser + `rules: [{name: slots, concurrency: 1}]`})
	times(3, func() {
		await := a.begin(t.Context(), toolCall("7", "a", `{"hold":true}`), session, ann)
		held := a.seen.next()
		b.post(cancellation("7"), session, bob).is(202, "")
		b.call("probe", `{}`).refused("Concurrency")
		b.endCall(func() { b.post(cancellation("7"), session, ann).is(202, "") })
		b.call("probe", `{}`).ok()
		await().refused("cancelled")
		held.awaitReset()
	})
}

func TestAResultKeepsItsTermsWhenItComesThroughAnotherReplica(t *testing.T) {
	big := both(`{"note":"` + pad(2000) + `"}`)
	a, b := pair(t, setup{policy: `
rules:
  - {name: small, tools: [short, strict], result: 400, overrides: [{tools: short, result: 600, shrink: {shorten: note}}]}
  - {name: large, tools: other, result: 1MiB}`, server: func(c *call) {
		switch id := c.Header.Get("Last-Event-Id"); {
		case id != "":
			c.stream()
			c.event(answer(id, big))
		case c.args.Get("hold").Bool():
			obey(c)
		case c.args.Get("task").Bool():
			c.result(`{"task":{"taskId":"t1","status":"working"}}`)
		case c.method == "tasks/result":
			c.result(big)
		default: // the result is for a resumed stream
			c.stream()
			c.event(progress)
		}
	}})
	resume := func(id string) *response { return b.send("GET", "/mcp", "", session, "Last-Event-Id: "+id) }
	a.post(toolCall("1", "strict", `{}`), session)
	resume("1").refused("400")
	a.post(toolCall("2", "short", `{}`), session)
	if got := resume("2").ok(); len(got.message()) > 600 || !strings.Contains(got.text(), "xxx") {
		t.Errorf("got %s", got.body)
	}
	resume("3").ok().has("result", big)

	// An id cannot be borrowed to get a result past its budget.
	b.post(toolCall("1", "other", `{"hold":false,"task":false}`), session)
	resume("1").refused("400")
	await := a.begin(t.Context(), toolCall("4", "strict", `{"hold":true}`), session)
	held := a.seen.next()
	b.post(rpc("4", "ping", `{}`), session, "Last-Event-ID: 4").is(200, "400 bytes")
	b.post("["+rpc("4", "ping", `{}`)+"]", session).is(400, "batch")
	held.release()
	await().ok()

	a.call("strict", `{"task":true}`).has("result.task.taskId", `"t1"`)
	a.eventually("the task to be known", func() bool { return b.post(rpc("9", "tasks/result", `{"taskId":"t1"}`)).get("result.isError").Bool() })
}

func TestSyncReachesEveryReplica(t *testing.T) {
	a, b := pair(t, setup{policy: `catalog: {reread: {every: 1h}}`, server: func(c *call) { c.result(`{"tools":[]}`) }})
	list := func() { b.post(rpc("1", "tools/list", `{}`)).ok() }
	times(2, list)
	b.seen.wantCalls(1)
	a.command("sync", "--admin", a.filter.Ready[1])
	b.eventually("the list to be fetched again", func() bool { list(); return len(b.seen.all()) == 2 })
}

func TestAKilledReplicasSlotComesBackAndALiveOnesStays(t *testing.T) {
	a, b := pair(t, setup{policy: byUser + `rules: [{name: slots, per: user, concurrency: 1, wait: 1m, overrides: [{tools: probe, wait: 0s}]}, {name: once, per: user, idempotency: {argument: key}}]`})
	live, awaitLive := b.holding("a", bob)
	a.begin(t.Context(), toolCall("1", "send", `{"key":"k","hold":true}`), ann)
	a.seen.next()
	a.stopFilter(syscall.SIGKILL)
	b.call("probe", `{}`, ann).refused("Concurrency")
	a.startFilter()
	b.call("a", `{}`, ann).ok() // waits for the lease to end
	b.call("send", `{"key":"k","hold":true}`, ann).refused("unknown")
	b.call("probe", `{}`, bob).refused("Concurrency") // it began first, so its first lease has ended too
	live.release()
	awaitLive().ok()
}

func TestARollingRestartFailsNoCallAndLosesNoCount(t *testing.T) {
	t.Parallel()
	a := startNow(t, setup{
		policy: "report: {headers: draft-06}\nrules: [{name: calls, rate: 1000000/hour}, {name: slots, concurrency: 100}]",
		store:  valkeytest.Start(t, valkeytest.Valkey).URL(), flags: []string{"--drain", "1m", "--drain-delay", "2s"},
	})
	r := front(a)
	var stop atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for !stop.Load() {
				if got := r.call("a", `{}`); got.text() != "ok" {
					t.Errorf("got %d %s %v", got.status, got.body, got.err)
					return
				}
			}
		})
	}
	for _, replica := range []*rig{a, r} {
		replica.stopFilter(syscall.SIGTERM)
		replica.startFilter()
		r.eventually("the new replica to get calls", func() bool { return t.Failed() || replica.metric("requests_total") > 0 })
	}
	stop.Store(true)
	callers.Wait()
	r.call("a", `{}`).ok().hasHeader("RateLimit-Remaining", fmt.Sprint(1000000-len(r.seen.all())))
}
