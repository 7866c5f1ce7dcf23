package exchange

import (
	"fmt"
	"strconv"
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
	if x, held := w.holding(`{"id":1,"result":{"a":"` + strings.Repeat("x", earlyFrom)); held || !x.outcome.Unfinished {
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

// interrupt has the server end a call's stream after one event.
func (w *world) interrupt(call, event string) *Exchange {
	x := w.start(call, Forward)
	x.ResponseHeaders(w.now, head(mcp.EventStream), false)
	x.ResponseBody(w.now, event, true)
	return x
}

const priming = "id: e1\ndata: \n\n"

func TestOnlyAResultOnTheCallsOwnStreamEndsIt(t *testing.T) {
	for event, want := range map[string]string{"e1": "ran again", "another": "still running"} {
		w := newWorld(t, bySubject+`rules: [{name: once, per: user, idempotency: {argument: key}}]`).as(ann, inSession)
		w.interrupt(aCall, priming).Close(w.now)
		headers := mcp.Headers{{Name: ":method", Value: "GET"}, {Name: "mcp-session-id", Value: "s"}, {Name: "last-event-id", Value: event}}
		get := w.engine.Begin(w.now, w.policy, headers, ann, Link{})
		get.RequestHeaders(w.now, true)
		get.ResponseHeaders(w.now, head(mcp.EventStream), false)
		get.ResponseBody(w.now, `data: {"id":1,"result":{"isError":true}}`+"\n\n", true)
		w.gets(aCall, resultOf(1, "ran again"), want)
	}
}

func TestAReportIsWrittenIntoTheResultOfATask(t *testing.T) {
	w := newWorld(t, "report: {result: _meta.left}\nrules: [{name: calls, rate: 9/hour}]").gets(asTask, taskHandle, "working")
	w.gets(`{"id":2,"method":"tasks/result","params":{"taskId":"t1"}}`, resultOf(2, "done"), `"remaining":8`)
	w.gets(`{"id":3,"method":"tasks/get","params":{"taskId":"t1"}}`,
		`{"id":3,"result":{"taskId":"t1","status":"completed","result":{"content":[]}}}`, `"content":[],"_meta":{"left":{"limit":9`)
}

func TestOnlyEnvoysWordsForARequestThatWasNeverSentAreTakenForThem(t *testing.T) {
	const failure = "upstream connect error or disconnect/reset before headers. "
	for body, want := range map[string]bool{
		"no healthy upstream": true,
		failure + "reset reason: remote connection failure, transport failure reason: delayed connect error": true,
		failure + "reset reason: connection timeout":                                                         true,
		failure + "reset reason: connection termination":                                                     false,
		failure + "retried and the latest reset reason: remote connection failure":                           false,
	} {
		if saysUnreached(body) != want {
			t.Errorf("%s: want %v", body, want)
		}
	}
}

func TestABodyThatOnlyShadowReadsTakesNoShare(t *testing.T) {
	w := newWorld(t, "endpoints: /mcp\nrules: [{name: slots, paths: /upload, concurrency: 9}, {name: trial, paths: /upload, body: 1MB, shadow: true}]")
	w.engine.Limits.MaxHeld = 100_000
	if x, step := w.send("/upload", strings.Repeat("x", 200_000)); step.Do != Forward || len(step.Body) != 200_000 || x.request.Body != "" {
		t.Errorf("got action %d with %d bytes, and %d are kept", step.Do, len(step.Body), len(x.request.Body))
	}
}

func TestAStreamThatIsResumedBeforeItsDisconnectIsSeenGetsTheTimeOut(t *testing.T) {
	w := newWorld(t, `rules: [{name: time, timeout: 9s}]`).as(ann, inSession)
	call := w.start(aCall, Forward)
	call.ResponseHeaders(w.now, head(mcp.EventStream), false)
	call.ResponseBody(w.now, priming, false)
	headers := mcp.Headers{{Name: ":method", Value: "GET"}, {Name: "mcp-session-id", Value: "s"}, {Name: "last-event-id", Value: "e1"}}
	get := w.engine.Begin(w.now, w.policy, headers, ann, Link{})
	get.RequestHeaders(w.now, true)
	step := get.ResponseHeaders(w.now, head(mcp.EventStream), false)
	call.Close(w.now)
	for step.Do == Wait {
		step = get.Wake(get.Deadline())
	}
	if step.Do != Answer || !strings.Contains(step.Body, "Time limit") {
		t.Errorf("got %+v", step)
	}
}

func TestOnlyALargeResultThatIsNeededWholeIsGathered(t *testing.T) {
	for _, c := range []struct {
		rule, media  string
		length, want int
	}{
		{"result: 1MB", mcp.JSON, 900_000, 900_000},
		{"result: 1KB, shrink: auto", mcp.JSON, 900_000, 900_000},
		{"result: 1MB", mcp.JSON, 900, 0},
		{"result: 1KB", mcp.JSON, 900_000, 0}, // It can be refused by its beginning.
		{"result: 1MB", mcp.EventStream, 900_000, 0},
		{"timeout: 1m, idle: 5s", mcp.JSON, 900_000, 0},
		{"timeout: 1m", mcp.JSON, 1 << 30, 0},
	} {
		w := newWorld(t, "rules: [{name: r, "+c.rule+"}]")
		x, _ := w.send("/mcp", aCall)
		x.link.Gathers = true
		step := x.ResponseHeaders(w.now, append(head(c.media), mcp.Header{Name: "content-length", Value: strconv.Itoa(c.length)}), false)
		held, _ := w.engine.memory.results.Used()
		x.Close(w.now)
		if left, _ := w.engine.memory.results.Used(); step.Gather != c.want || held != int64(c.want) || left != 0 {
			t.Errorf("%+v: gathers %d, holds %d, and leaves %d", c, step.Gather, held, left)
		}
	}
}

func TestRequestsThatAreOnlyAnnouncedTakeLittleOfTheirPool(t *testing.T) {
	const length = 1 << 20
	w := newWorld(t, `rules: [{name: r, rate: 1/s}]`)
	w.engine.Limits.MaxHeld = 8 * length
	headers := mcp.Headers{{Name: ":method", Value: "POST"}, {Name: ":path", Value: "/mcp"}, {Name: "content-length", Value: strconv.Itoa(length)}}
	for i, want := range []int{length, length, 0} {
		x := w.engine.Begin(w.now, w.policy, headers, ann, Link{StreamsRequest: true, Gathers: true})
		if step := x.RequestHeaders(w.now, false); step.Do != ReadBody || step.Gather != want {
			t.Errorf("request %d got %+v", i, step)
		}
		x.Wake(w.now.Add(bodyPatience))
	}
	if held, _ := w.engine.memory.requests.Used(); held != 2*length+lateBody {
		t.Errorf("%d bytes are held", held)
	}
}
