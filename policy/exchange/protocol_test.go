package exchange

import (
	"fmt"
	"strings"
	"testing"
	"time"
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
	newWorld(t, policy).gets(plain, resultOf(1, "sent"), "sent").gets(asTask, "", `"code":409`).gets(plain, "", "sent")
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
