package exchange

import (
	"strings"
	"testing"
	"time"

	"mcplimit/internal/mcp"
)

// These tests follow the charges of calls that end in unusual ways.

func TestACallThatNeverReachedTheServerIsGivenBackWhateverElseFollowsIt(t *testing.T) {
	for _, other := range []string{"timeout: 1m", "result: 1MB", "concurrency: 1", "rate: 9/s"} {
		w := newWorld(t, "rules: [{name: a, quota: 2/day}, {name: b, "+other+"}]").inSession().allowed(1)
		x, _ := w.send("/mcp", aCall)
		x.ResponseHeaders(w.now, mcp.Headers{{Name: ":status", Value: "503"}, {Name: "content-type", Value: "text/plain"}}, false)
		x.ResponseBody(w.now, "no healthy upstream", true)
		x.Close(w.now)
		w.allowed(1).denied(`"a"`)
	}
}

func (w *world) inSession() *world {
	w.headers = mcp.Headers{{Name: "mcp-session-id", Value: "s"}}
	return w
}

// withCredit returns a world in a session, whose calls reserve 10 of 100 credits.
func withCredit(t *testing.T, trueCost string, options ...string) *world {
	rule := strings.Join(append(options, "name: a, balance: 100, cost: {reserve: 10, "+trueCost+"}"), ", ")
	return newWorld(t, "{name: a, report: {tool: usage}, rules: [{"+rule+"}]}").inSession()
}

// ask runs a request that the server answers with a result, and returns what the client gets.
func (w *world) ask(id mcp.ID, method, params, result string) string {
	request := `{"jsonrpc":"2.0","id":` + string(id) + `,"method":"` + method + `","params":` + params + `}`
	got, _ := w.exchange("/mcp", request, mcp.JSON, mcp.ResultMessage(id, result))
	return got
}

func (w *world) wantCredit(left string) {
	w.Helper()
	if got := w.ask("99", "tools/call", `{"name":"usage"}`, ""); !strings.Contains(got, " "+left+" credits are left") {
		w.Errorf("want %s credits, got %s", left, got)
	}
}

func TestACostInAHeaderIsChargedOnceWhenCallsShareAnID(t *testing.T) {
	w := withCredit(t, "response_header: x-cost")
	first, _ := w.send("/mcp", aCall)
	second, _ := w.send("/mcp", aCall)
	for _, x := range []*Exchange{second, first} {
		x.ResponseHeaders(w.now, append(head(mcp.JSON), mcp.Header{Name: "x-cost", Value: "25"}), false)
		x.ResponseBody(w.now, mcp.ResultMessage("1", `{"content":[]}`), true)
		x.Close(w.now)
	}
	w.wantCredit("50")
}

const (
	aTask      = `{"taskId":"t"}`
	failedTask = `{"taskId":"t","status":"failed"}`
)

func (w *world) startTask() {
	w.ask("1", "tools/call", `{"name":"a","task":{}}`, `{"task":{"taskId":"t","status":"working"}}`)
}

func TestTheResultOfARefundedTaskGivesNothingBackAgain(t *testing.T) {
	for _, refund := range []string{"refund: true", "refund: [rpc_error]"} {
		w := withCredit(t, "result: _meta.credits", refund)
		w.ask("9", "tools/call", `{"name":"a"}`, `{"content":[],"_meta":{"credits":30}}`)
		w.startTask()
		w.ask("2", "tasks/get", aTask, failedTask)
		w.ask("3", "tasks/result", aTask, `{"content":[],"_meta":{"credits":0}}`)
		w.wantCredit("70")
	}
}

func TestTheErrorResultOfACancelledTaskIsNotRefunded(t *testing.T) {
	w := withCredit(t, "result: _meta.credits", "refund: true")
	w.startTask()
	w.ask("2", "tasks/cancel", aTask, `{"taskId":"t","status":"working"}`)
	w.ask("3", "tasks/result", aTask, `{"content":[],"isError":true}`)
	w.ask("4", "tasks/get", aTask, `{"taskId":"t","status":"cancelled"}`)
	w.wantCredit("90")
}

func TestAFailedTaskIsRefundedForTheFailuresThatItMayHaveHad(t *testing.T) {
	const withError = `{"taskId":"t","status":"failed","error":{"code":-32603,"message":"no"}}`
	for _, c := range []struct{ refund, state, left string }{
		{"tool_error", failedTask, "100"}, {"rpc_error", failedTask, "100"}, {"5xx", failedTask, "90"},
		{"tool_error", withError, "90"}, {"rpc_error", withError, "100"},
	} {
		w := withCredit(t, "result: _meta.credits", "refund: ["+c.refund+"]")
		w.startTask()
		w.ask("2", "tasks/get", aTask, c.state)
		w.wantCredit(c.left)
	}
}

// resume opens a stream again after an event. The server's head has passed, unless the step is an answer.
func (w *world) resume(event string) (*Exchange, Step) {
	headers := append(mcp.Headers{
		{Name: ":method", Value: "GET"}, {Name: ":path", Value: "/mcp"}, {Name: "last-event-id", Value: event},
	}, w.headers...)
	x := w.engine.Begin(w.now, w.policy, headers, ann, Link{Wake: func() {}})
	w.Cleanup(func() { x.Close(w.now) })
	step := x.RequestHeaders(w.now, true)
	if step.Do == Forward {
		step = x.ResponseHeaders(w.now, head(mcp.EventStream), false)
	}
	return x, step
}

// resumed returns what the client gets of a result on a stream that it has resumed.
func (w *world) resumed(event string, id mcp.ID, result string) string {
	x, step := w.resume(event)
	if step.Do == Answer {
		return step.Body
	}
	return x.ResponseBody(w.now, "data: "+mcp.ResultMessage(id, result)+"\n\n", false).Body
}

// abandon sends a request, whose stream closes after an event.
func (w *world) abandon(request, event string) {
	w.exchange("/mcp", request, mcp.EventStream, "id: "+event+"\ndata: \n\n")
}

func TestAReplayedResultGivesNothingBackToALaterCallWithItsID(t *testing.T) {
	const cheap = `{"content":[],"_meta":{"credits":1}}`
	w := withCredit(t, "result: _meta.credits")
	w.ask("1", "tools/call", `{"name":"a"}`, cheap)
	later, _ := w.send("/mcp", aCall)
	w.resumed("of-the-first", "1", cheap)
	later.ResponseHeaders(w.now, head(mcp.JSON), false)
	later.ResponseBody(w.now, mcp.ResultMessage("1", cheap), true)
	later.Close(w.now)
	w.wantCredit("98")

	w.abandon(aCall, "own")
	w.resumed("own", "1", cheap)
	w.wantCredit("97")
}

const awaitTask = `{"jsonrpc":"2.0","id":2,"method":"tasks/result","params":{"taskId":"t"}}`

func TestAResumedStreamOfATasksResultIsThatTasks(t *testing.T) {
	const costly = `{"content":[],"_meta":{"credits":35}}`
	w := withCredit(t, "result: _meta.credits")
	w.startTask()
	w.abandon(awaitTask, "e")
	w.resumed("e", "2", costly)
	w.ask("3", "tasks/result", aTask, costly)
	w.wantCredit("65")

	w = newWorld(t, "rules: [{name: slots, concurrency: 1}, {name: time, timeout: 1h}]").inSession()
	w.startTask()
	w.abandon(awaitTask, "e")
	w.denied(`"slots"`).resumed("e", "2", costly)
	w.allowed(1).startTask()
	w.abandon(awaitTask, "f")
	if got := w.after(2*time.Hour).resumed("f", "2", costly); !strings.Contains(got, `"id":2,"result"`) || !strings.Contains(got, "Time limit") {
		t.Errorf("after its time limit: %s", got)
	}
}

func TestAClientThatGivesEveryCallOneIDCanCloseABreaker(t *testing.T) {
	w := newWorld(t, "rules: [{name: time, timeout: 1s}, {name: fuse, breaker: 2}]").inSession()
	for range 3 {
		x, _ := w.send("/mcp", aCall)
		x.Wake(w.after(time.Second).now)
		x.Close(w.now)
		w.allowed(1) // The failures are not in a row.
	}
}

func TestAFinalStatusInAListOfTasksFreesTheSlot(t *testing.T) {
	w := newWorld(t, "rules: [{name: slots, concurrency: 1}]").inSession()
	w.startTask()
	w.ask("2", "tasks/list", `{}`, `{"tasks":[{"taskId":"t","status":"working"},{"taskId":"u","status":"failed"}]}`)
	w.denied(`"slots"`).ask("3", "tasks/list", `{}`, `{"tasks":[{"taskId":"t","status":"completed"}]}`)
	w.allowed(1)
}

func TestTheResultOfATaskThatCrossesAThresholdHasTheWarning(t *testing.T) {
	for _, c := range []struct {
		refund string
		polled bool
	}{{"true", true}, {"true", false}, {"false", false}} {
		w := newWorld(t, "rules: [{name: a, quota: 1/day, warn: 100%, refund: "+c.refund+"}]")
		w.startTask()
		if c.polled {
			w.ask("2", "tasks/get", aTask, `{"taskId":"t","status":"completed"}`)
		}
		if got := w.ask("3", "tasks/result", aTask, `{"content":[]}`); strings.Count(got, "Warning") != 1 {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAResultOnAResumedStreamHasTheWarning(t *testing.T) {
	w := newWorld(t, "rules: [{name: a, quota: 1/day, refund: true, warn: 100%}]").inSession()
	w.abandon(aCall, "e")
	if got := w.resumed("e", "1", `{"content":[]}`); strings.Count(got, "Warning") != 1 {
		t.Error(got)
	}
}

func TestACallWhoseResultIsNotReadPutsNoDoubtOnALaterOneWithItsID(t *testing.T) {
	for _, limit := range []string{"rate: 9/s", "quota: 9/day"} {
		w := newWorld(t, `{name: a, identity: {user: {claim: sub}}, rules: [{name: a, tools: other, wait: 1s, `+limit+`},
			{name: once, tools: search, per: user, idempotency: {argument: key}}]}`).inSession()
		w.ask("1", "tools/call", `{"name":"other"}`, `{"content":[]}`)
		w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{"content":[],"n":1}}`)
		if got, _ := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{}}`); !strings.Contains(got, `"n":1`) {
			t.Errorf("%s: a retry gets %s", limit, got)
		}
	}
}

func TestOnlyANotificationCancelsACall(t *testing.T) {
	const cancellation = `"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	w := newWorld(t, "rules: [{name: slots, concurrency: 1}]").inSession()
	w.abandon(aCall, "e")
	w.exchange("/mcp", `{"id":2,`+cancellation, mcp.JSON) // Servers answer that they have no such method.
	w.denied(`"slots"`).exchange("/mcp", `{`+cancellation, mcp.JSON)
	w.allowed(1)
}

func TestAThresholdWarnsOnceWhileRefundsTakeACounterBackAndForth(t *testing.T) {
	w := newWorld(t, "rules: [{name: a, quota: 4/day, refund: true, warn: 50%}]")
	answer := func(x *Exchange, result string) (warnings int) {
		defer x.Close(w.now)
		x.ResponseHeaders(w.now, head(mcp.JSON), false)
		return strings.Count(x.ResponseBody(w.now, mcp.ResultMessage("1", result), true).Body, "Warning")
	}
	for range 2 {
		failing, _ := w.send("/mcp", aCall)
		first, _ := w.send("/mcp", aCall)
		answer(failing, `{"content":[],"isError":true}`)
		second, _ := w.send("/mcp", aCall)
		if warnings := answer(second, `{"content":[]}`) + answer(first, `{"content":[]}`); warnings != 1 {
			t.Errorf("on %v there are %d warnings", w.now, warnings)
		}
		w.after(24 * time.Hour)
	}
}

func TestARefusalDoesNotQuoteACostThatHadToBeCapped(t *testing.T) {
	for _, limit := range []string{"quota: 5/day", "balance: 5"} {
		w := newWorld(t, "{name: a, rules: [{name: a, cost: {argument: n}, "+limit+"}]}")
		got := w.ask("1", "tools/call", `{"name":"a","arguments":{"n":1e300}}`, "{}")
		if !strings.Contains(got, " more than 1000000000000000") {
			t.Errorf("%s: got %s", limit, got)
		}
	}
}
