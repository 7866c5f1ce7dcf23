package exchange

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcplimit/internal/mcp"
)

const (
	asTask     = `{"id":1,"method":"tools/call","params":{"name":"send","task":{},"arguments":{"key":"k"}}}`
	taskHandle = `{"id":1,"result":{"task":{"taskId":"t1","status":"working"}}}`
)

func TestACallThatNeedsATaskIsRefusedWithAnError(t *testing.T) {
	w := newWorld(t, `rules: [{name: calls, rate: 1/hour}]`).allowed(1)
	w.gets(asTask, "", `"error":{"code":429,"message":"Rate limit`)
	w.as(ann, "mcp-protocol-version: 2026-07-28").gets(asTask, "", `"isError":true`)
}

func TestARefusedResultNamesItsTask(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 100}]`).gets(asTask, taskHandle, "working")
	w.gets(`{"id":2,"method":"tasks/result","params":{"taskId":"t1"}}`, resultOf(2, fmt.Sprintf("%200s", "")), `"io.modelcontextprotocol/related-task":{"taskId":"t1"}`)
}

func TestAStoredAnswerGoesOnlyToAClientThatCanReadIt(t *testing.T) {
	const policy = bySubject + `rules: [{name: once, per: user, idempotency: {argument: key}}]`
	plain := callOf(1, "send", `{"key":"k"}`)
	newWorld(t, policy).gets(asTask, taskHandle, "working").gets(asTask, "", "working").gets(plain, "", `as the task \"t1\"`)
	newWorld(t, policy).gets(plain, resultOf(1, "sent"), "sent").gets(asTask, "", "sent")
}

func TestALoopThatAsksForInputIsStopped(t *testing.T) {
	w := newWorld(t, bySubject+`rules: [{name: loops, per: user, repeats: 2/2m}]`)
	const question = `{"id":1,"result":{"resultType":"input_required","requestState":"%d"}}`
	for round := range 2 {
		w.gets(callOf(1, "ask", `{}`), fmt.Sprintf(question, round), "input_required")
		w.gets(fmt.Sprintf(`{"id":1,"method":"tools/call","params":{"name":"ask","arguments":{},"requestState":"%d","inputResponses":{}}}`, round), resultOf(1, "same"), "same")
	}
	w.gets(callOf(1, "ask", `{}`), fmt.Sprintf(question, 2), "Loop guard")
}

func TestAResultThatIsRefusedBeforeItsEndIsNotedAsUnfinished(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 100}]`)
	if x, held := w.holding(`{"id":1,"result":{"a":"` + strings.Repeat("x", earlyFrom)); held || !x.outcome.unfinished {
		t.Errorf("held is %v, and the outcome %+v", held, x.outcome)
	}
}

func TestAKeptListAgesAndServesOnlyTheSameToolsets(t *testing.T) {
	const list = `{"id":1,"method":"tools/list"}`
	w := newWorld(t, `catalog: {reread: {every: 2h}}`).as(ann, "x-mcp-toolsets: repos")
	w.gets(list, `{"id":1,"result":{"tools":[{"name":"repos"}],"ttlMs":3600000}}`, `"ttlMs":3600000`)
	w.after(59*time.Minute).gets(list, "", `"ttlMs":60000`).after(2*time.Minute).gets(list, "", `"ttlMs":0`)
	w.as(ann, "x-mcp-toolsets: issues").gets(list, `{"id":1,"result":{"tools":[{"name":"issues"}]}}`, "issues")
}

func TestANoticeNamesOnlyWhatWasCut(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 300, shrink: [{drop: [absent, notes]}, {shorten: [sources, links, awards]}]}]`)
	reply := `{"id":1,"result":{"structuredContent":{"notes":1,"sources":[1,2,3],"links":"` + strings.Repeat("x", 500) + `"}}}`
	got, _ := w.exchange("/mcp", aCall, mcp.JSON, reply)
	if !strings.Contains(got, `"Left out notes to fit the size limit. Shortened links to fit the size limit."`) || !strings.Contains(got, "[1,2,3]") || len(got) != 300 {
		t.Errorf("%d bytes: %s", len(got), got)
	}
}

func TestAReportIsNotWrittenIntoOneItemOfAList(t *testing.T) {
	w := newWorld(t, "report: {result: [left, _meta.left]}\nrules: [{name: calls, rate: 9/hour}]")
	const items = `"content":[{"type":"text","text":"{\"id\":1}"},{"type":"text","text":"{\"id\":22}"}]`
	w.gets(aCall, `{"id":1,"result":{`+items+`}}`, items+`,"_meta":{"left":`)
	w.gets(aCall, `{"id":1,"result":{"content":[{"type":"text","text":"Found:"},{"type":"text","text":"{\"id\":22}"}]}}`, `22,\"left\"`)
}

func TestACallThatIsToBeResumedRunsUntilItsTimeIsUp(t *testing.T) {
	for rules, want := range map[string]time.Duration{"": parkedFor, ", {name: time, timeout: 1h}": time.Hour} {
		w := newWorld(t, `rules: [{name: slots, concurrency: 1}`+rules+`]`).as(ann, inSession)
		end := func(event string) *Exchange {
			x := w.start(aCall, Forward)
			x.ResponseHeaders(w.now, head(mcp.EventStream), false)
			x.ResponseBody(w.now, event, true)
			return x
		}
		if _, ok := end("data: \n\n").Outlives(w.now); ok {
			t.Error("a stream that cannot be resumed is waited for")
		}
		x := end("id: 1\ndata: \n\n")
		until, ok := x.Outlives(w.now)
		if _, later := x.Outlives(until); !ok || later || until.Sub(w.now) != want {
			t.Errorf("it runs for %v: %v, and then %v", until.Sub(w.now), ok, later)
		}
	}
}
