package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests follow calls beyond their HTTP requests, before servers on the official SDKs.

const oneAtATime = "rules:\n  - {name: slots, per: user, concurrency: 1}\n"

func TestADisconnectDoesNotFreeTheSlotOfWorkThatRunsOn(t *testing.T) {
	onEachWorker(t, oneAtATime, func(w *worker) {
		event := w.abandon(toolCall("2", "work", `{}`))
		w.awaitReport(1, 1, 0)
		times(19, w.wantNoSlot)
		w.finishWork()
		w.awaitReport(0, 1, 0)
		w.endCall(func() { w.resume(event).ok().has("id", "2") })

		w.abandon(toolCall("3", "work", `{}`))
		w.awaitReport(1, 1, 0)
		w.wantNoSlot()
		w.endCall(func() { w.other.post(cancellation("3"), w.headers...).is(202, "") })
		w.awaitReport(0, 1, 1)

		w.abandon(toolCall("4", "work", `{}`))
		w.awaitReport(1, 1, 1)
		w.other.send("DELETE", "/mcp", "", w.headers...).is(200, "")
		w.awaitMetric(0, "slots_in_use")
	})
}

func TestATaskKeepsItsSlotAndItsKeyUntilItsWorkEnds(t *testing.T) {
	const policy = oneAtATime + `
  - {name: once, per: user, idempotency: {argument: key}}
  - {name: paid, per: user, tools: fail, quota: 1/day, refund: true}`
	onEachWorker(t, policy, func(w *worker) {
		task := w.startTask("work", `{"key":"a"}`)
		w.awaitReport(1, 1, 0)
		times(19, func() { w.ask("tools/call", `{"name":"work","task":{}}`).is(200, "Concurrency") })
		if retried := w.startTask("work", `{"key":"a"}`); retried != task {
			w.Errorf("a retry got %s, want %s", retried, task)
		}
		w.ask("tasks/get", task).has("result.status", `"working"`)
		w.wantNoSlot()
		w.finishWork()
		w.endCall(func() { w.ask("tasks/result", task).ok() })
		if retried := w.startTask("work", `{"key":"a"}`); retried != task {
			w.Errorf("a later retry got %s, want %s", retried, task)
		}

		times(2, func() { // A failed task is refunded, and frees its key.
			task = w.startTask("fail", `{"key":"b"}`)
			w.awaitReport(1, 1, 0)
			w.finishWork()
			w.endCall(func() { w.ask("tasks/result", task).has("result.isError", "true") })
		})

		task = w.startTask("fail", `{"key":"c"}`)
		w.awaitReport(1, 1, 0)
		w.endCall(func() { w.ask("tasks/cancel", task).has("result.status", `"cancelled"`) })
		w.awaitReport(0, 1, 1)
		w.ask("tools/call", `{"name":"fail","arguments":{"key":"c"}}`).refused("is unknown")
		w.ask("tools/call", `{"name":"fail"}`).refused("Quota")
	})
}

func TestATimeLimitCancelsTheWorkAndRefusesItsResultEverywhere(t *testing.T) {
	onEachWorker(t, oneAtATime+"  - {name: time, timeout: "+timeToArrive+"}", func(w *worker) {
		w.post(toolCall("2", "work", `{}`), w.headers...).refused("Time limit")
		w.awaitReport(0, 1, 1)

		event := w.abandon(toolCall("3", "work", `{}`))
		w.resume(event).refused("Time limit").has("id", "3")
		w.awaitReport(0, 1, 2)
		w.awaitFreeSlot()
		w.resume(event).refused("Time limit").has("id", "3")

		w.abandon(toolCall("4", "work", `{}`)) // Nobody listens.
		w.awaitReport(0, 1, 3)
		w.awaitFreeSlot()

		task := w.startTask("work", `{}`)
		w.ask("tasks/result", task).refused("Time limit")
		w.awaitReport(0, 1, 4)
		w.ask("tasks/get", task).has("result.status", `"completed"`).is(200, "Time limit")
		w.ask("tasks/result", task).refused("Time limit").is(200, "related-task")
		w.awaitMetric(4, "timeouts_total")
	})
}

func TestTheClockStopsWhileTheServerWaitsForTheUser(t *testing.T) {
	const limit = 3 * time.Second
	onEachWorker(t, fmt.Sprintf("rules: [{name: time, timeout: %v}]", limit), func(w *worker) {
		aside := w.other.open(w.Context(), "GET", "/mcp", "", w.headers...)
		defer aside.close()
		own := w.open(w.Context(), "POST", "/mcp", toolCall("2", "ask", `{}`), w.headers...)
		questions := []string{own.upTo("elicitation/create").get("id").Raw}
		await := w.begin(w.Context(), toolCall("3", "ask_aside", `{}`), w.headers...)
		questions = append(questions, aside.upTo("elicitation/create").get("id").Raw)

		// A call that began after the questions shows when the limit has passed.
		w.post(toolCall("4", "work", `{}`), w.headers...).refused("Time limit")
		for _, id := range questions {
			w.other.post(answer(id, `{"action":"accept","content":{}}`), w.headers...).is(202, "")
		}
		own.result().ok().is(200, "accept")
		await().ok().is(200, "accept")
	})
}

func TestADisconnectCancelsTheWorkIfThePolicySaysSo(t *testing.T) {
	onEachWorker(t, "on_disconnect: cancel\n"+oneAtATime, func(w *worker) {
		for i := range 3 {
			got := w.open(w.Context(), "POST", "/mcp", toolCall(newID(), "work", `{}`), w.headers...)
			w.awaitReport(1, 1, i)
			got.close()
			w.awaitReport(0, 1, i+1)
			w.awaitMetric(0, "slots_in_use")
			w.awaitFreeSlot()
		}
	})
}

func TestACallKeepsItsOwnBudgetThroughARestart(t *testing.T) {
	const policy = `rules: [{name: results, result: 1MB, overrides: {tools: small, result: 1000}}]`
	onEachWorker(t, policy, func(w *worker) {
		event := w.abandon(toolCall("2", "small", `{"size":5000}`))
		task := w.startTask("small", `{"size":5000}`)
		w.awaitReport(2, 2, 0)
		w.restart(syscall.SIGKILL)
		w.finishWork()
		w.awaitReport(0, 2, 0)
		w.resume(event).refused("1000 bytes").has("id", "2")
		w.ask("tasks/result", task).refused("1000 bytes")
	})
}

func TestAShutdownDoesNotWaitForCallsThatHaveNoRequest(t *testing.T) {
	r := start(t, setup{policy: byUser + oneAtATime, flags: []string{"--drain", "1h"}, server: func(c *call) {
		c.stream()
		c.flush("id: 1\ndata: \n\n")
		if c.Method == http.MethodGet {
			<-c.gone
		}
	}})
	r.post(toolCall("1", "work", `{}`), session, ann).is(200, "id: 1")
	listener := r.open(t.Context(), "GET", "/mcp", "", session, ann, "Last-Event-ID: 1")
	defer listener.close()
	listener.event()
	r.call("work", `{}`, ann).refused("Concurrency")
	r.stopFilter(syscall.SIGTERM)
}

func TestAModernTaskIsPolledCancelledAndRefusedInItsOwnEra(t *testing.T) {
	const modern = "Mcp-Protocol-Version: 2026-07-28"
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","progressToken":1}`
	r := start(t, setup{policy: byUser + oneAtATime + `  - {name: time, timeout: 1h, task: 5s}`, server: func(c *call) {
		switch {
		case strings.Contains(c.body, "tools/call"):
			c.result(`{"resultType":"task","taskId":"é 1","status":"working","ttlMs":null}`)
		case strings.Contains(c.body, "tasks/get"):
			c.result(`{"resultType":"complete","taskId":"é 1","status":"working","ttlMs":null}`)
		default:
			c.result(`{"resultType":"complete"}`)
		}
	}})
	r.post(rpc("1", "tools/call", `{"name":"work",`+meta+`}`), modern, ann, "Authorization: Bearer secret").has("result.status", `"working"`)
	r.post(rpc("2", "tasks/get", `{"taskId":"é 1"}`), modern, ann, "Authorization: Bearer renewed").has("result.status", `"working"`)
	r.call("work", `{}`, modern, ann).refused("Concurrency")
	r.eventually("a poll and a cancellation", func() bool { return len(r.seen.all()) == 4 })
	for i, method := range []string{"tasks/get", "tasks/cancel"} {
		c := r.seen.all()[i+2]
		got := fmt.Sprint(c.URL.Path, c.Header["Mcp-Method"], c.Header["Mcp-Name"], c.Header["Authorization"], c.Header["X-User"])
		if want := "/mcp[" + method + "] [=?base64?w6kgMQ==?=] [Bearer renewed] [ann]"; got != want ||
			!strings.Contains(c.body, `"taskId":"é 1","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`) {
			t.Errorf("the server got %s %s", got, c.body)
		}
	}
	r.post(rpc("2", "tasks/get", `{"taskId":"é 1"}`), modern, ann).has("result.status", `"completed"`).
		has("result.result.isError", "true").has("result.result.resultType", `"complete"`).is(200, "within 5 seconds")
}

func TestAnIdleLimitEndsOnlyACallThatHasGoneQuiet(t *testing.T) {
	const idle = 3 * time.Second
	r := start(t, setup{policy: fmt.Sprintf("rules: [{name: time, timeout: unlimited, idle: %v}]", idle), server: func(c *call) {
		c.stream()
		c.flush(": hello\n\n")
		if c.args.Get("quiet").Bool() {
			<-c.gone
			return
		}
		for range 20 {
			time.Sleep(idle / 15) // The work takes longer than the limit.
			c.flush(": working\n\n")
		}
		c.event(answer(c.id, text("ok")))
	}})
	await := r.begin(t.Context(), toolCall("1", "a", `{"quiet":true}`))
	r.call("a", `{}`).ok()
	await().refused("sent nothing for 3 seconds")
}

func TestACallThatNeverReachedTheServerIsGivenBack(t *testing.T) {
	r := start(t, setup{upstream: "127.0.0.1:" + reservedPort(t), policy: byUser + `rules:
  - {name: once, per: user, tools: keyed, idempotency: {argument: key}}
  - {name: month, per: user, quota: 1/month}
  - {name: refunded, tools: keyed, rate: 1/hour, refund: true}
  - {name: plain, tools: rated, rate: 1/hour}`})
	times(3, func() {
		r.call("keyed", `{"key":"k"}`, ann).is(503, "upstream connect error")
		r.call("other", `{}`, ann).is(503, "upstream connect error")
	})
	r.call("rated", `{}`, ann).is(503, "upstream connect error")
	r.call("rated", `{}`, ann).refused("Rate limit")
}

func TestAServersOwn503IsNotTakenForEnvoys(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: month, quota: 1/month}]`, server: func(c *call) {
		c.w.Header().Set("Content-Type", "text/plain")
		c.w.WriteHeader(503)
		c.flush("no healthy upstream")
	}})
	r.call("a", `{}`).is(503, "no healthy upstream")
	r.call("a", `{}`).refused("Quota")
}

// reservedPort returns a port on loopback that refuses connections, and that nobody else can take during the test.
func reservedPort(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	t.Cleanup(func() { must(t, syscall.Close(socket)) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	name, err := syscall.Getsockname(socket)
	must(t, err)
	bound, _ := name.(*syscall.SockaddrInet4)
	return fmt.Sprint(bound.Port)
}
