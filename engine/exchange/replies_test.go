package exchange

import (
	"strings"
	"testing"

	"mcplimit/internal/mcp"
)

func logOfSize(size int) string {
	return `{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"` + strings.Repeat("x", size) + `"}}`
}

func eventOf(message string) string { return "data: " + message + "\n\n" }

func TestANotificationThatIsOverTheBudgetIsDropped(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 1000}]`)
	small, result := logOfSize(10), resultOf(1, "done")
	question := `{"id":"q","method":"sampling/createMessage","params":{"a":"` + strings.Repeat("x", 2000) + `"}}`
	for sent, want := range map[string]string{
		eventOf(logOfSize(1000)) + eventOf(small) + eventOf(result): eventOf(small) + eventOf(result),
		eventOf("[" + logOfSize(1000) + "," + result + "]"):         "event: message\n" + eventOf("["+result+"]"),
		eventOf(question) + eventOf(result):                         eventOf(question) + eventOf(result),
	} {
		got, _ := w.exchange("/mcp", aCall, mcp.EventStream, sent)
		if got != want {
			t.Errorf("got %.300q, want %.300q", got, want)
		}
	}
	got, _ := w.exchange("/mcp", `{"id":1,"method":"subscriptions/listen"}`, mcp.EventStream, eventOf(logOfSize(1000)))
	if got != "" {
		t.Errorf("a stream of no call got %.100s", got)
	}
}

func TestAHugeNotificationIsNotHeld(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 1000, shrink: {shorten: .}}]`)
	x := w.start(aCall, Forward)
	defer x.Close(w.now)
	x.ResponseHeaders(w.now, head(mcp.EventStream), false)
	x.ResponseBody(w.now, `data: {"method":"notifications/message","params":{"data":"`, false)
	for range 300 {
		step := x.ResponseBody(w.now, strings.Repeat("x", 64<<10), false)
		if step.Do != Wait || x.response.framer.Len() > earlyFrom {
			t.Fatalf("got action %d, and %d bytes are held", step.Do, x.response.framer.Len())
		}
	}
	step := x.ResponseBody(w.now, "\"}}\n\n"+eventOf(resultOf(1, "done")), true)
	if step.Body != eventOf(resultOf(1, "done")) {
		t.Errorf("got %.200s", step.Body)
	}
}

func TestAChangeOfToolsDropsThatCallersCopies(t *testing.T) {
	onEachStore(t, `catalog: {reread: {every: 1000h}}`, func(_ *testing.T, a, b *world) {
		a.as(bob).lists(`{"tools":[{"name":"old"}]}`, `["old"]`)
		a.as(ann).lists(`{"tools":[{"name":"old"}]}`, `["old"]`)
		b.as(ann).exchange("/mcp", aCall, mcp.EventStream, eventOf(`{"method":"notifications/tools/list_changed"}`))
		a.soon(listTools, `{"id":1,"result":{"tools":[{"name":"new"}]}}`, "new")
		a.as(bob).lists(`{"tools":[]}`, `["old"]`)
	})
}

func TestARefusalHasTheHeadersOfThePolicysDraft(t *testing.T) {
	w := newWorld(t, "report: {headers: draft-10}\nrules: [{name: calls, rate: 1/minute, refusal: http}]").allowed(1)
	x, step := w.send("/mcp", aCall)
	x.Close(w.now)
	got := [...]string{step.Headers.Get("ratelimit-policy"), step.Headers.Get("ratelimit"), step.Headers.Get("ratelimit-limit")}
	if got != [...]string{`"calls";q=1;w=60`, `"calls";r=0;t=60`, ""} {
		t.Errorf("got %v", step.Headers)
	}
}
