package exchange

import (
	"strings"
	"testing"
	"time"

	"mcplimit/internal/mcp"
)

const remembering = bySubject + `
catalog: {reread: {every: 1h}}
rules: [{name: once, tools: search, per: user, idempotency: {argument: key}}]`

// probes wants a request to be put to the server as a probe, which gets this status. It returns what the client gets.
func (w *world) probes(body, status string) Step {
	w.Helper()
	x, step := w.send("/mcp", body)
	defer x.Close(w.now)
	if step.Do != Forward || !step.Changed || strings.Contains(step.Body, "tools/") {
		w.Fatalf("got %+v", step)
	}
	return x.ResponseHeaders(w.now, mcp.Headers{{Name: ":status", Value: status}}, false)
}

func TestAnAnswerFromMemoryGoesOnlyToASiteThatTheServerAccepts(t *testing.T) {
	w := newWorld(t, remembering).withOwnTool().as(ann, "origin: https://app.example")
	w.gets(aCall, resultOf(1, "sent"), "sent").gets(aCall, "", "sent")
	w.lists(`{"tools":[{"name":"kept"}]}`, `["kept","help"]`).as(ann).gets(aCall, "", "sent")
	for _, site := range []string{"origin: https://evil.example", ":authority: evil.example"} {
		for _, call := range []string{aCall, callOf(1, "help", `{}`)} {
			step := w.as(ann, site).probes(call, "403")
			if step.Do != Relay || step.Status != 0 {
				t.Errorf("with %s the server's rejection became %+v", site, step)
			}
		}
		w.start(listTools, Forward).Close(w.now)
	}
	step := w.as(ann, "origin: https://other.example").probes(aCall, "200")
	if step.Do != Answer || !strings.Contains(step.Body, "sent") {
		t.Errorf("an origin that the server accepts got %+v", step)
	}
	w.gets(aCall, "", "sent").gets(listTools, "", "kept")
}

func TestAnAnswerFromMemoryDoesNotGoToASessionThatHasEnded(t *testing.T) {
	onEachStore(t, remembering, func(t *testing.T, a, b *world) {
		b.as(ann, inSession).gets(aCall, resultOf(1, "sent"), "sent").lists(`{"tools":[{"name":"kept"}]}`, `["kept"]`)
		headers := mcp.Headers{{Name: ":method", Value: "DELETE"}, {Name: ":path", Value: "/mcp"}, {Name: "mcp-session-id", Value: "s"}}
		x := a.engine.Begin(a.now, a.policy, headers, ann, Link{})
		if x.RequestHeaders(a.now, true).Detach {
			t.Fatal("the end of the session is not watched")
		}
		x.ResponseHeaders(a.now, mcp.Headers{{Name: ":status", Value: "204"}}, true)
		x.Close(a.now)
		b.soon(listTools, `{"id":1,"error":{"message":"no such session"}}`, "no such session")
		if step := b.probes(aCall, "404"); step.Do != Relay {
			t.Errorf("got %+v", step)
		}
		b.after(time.Second).as(ann, "mcp-session-id: next").gets(aCall, "", "sent").gets(listTools, "", "kept")
	})
}

func TestAResultIsHeldToTheBudgetOfTheCallThatClientsTakeItsIDFor(t *testing.T) {
	w := newWorld(t, bySubject+"rules:"+budgets).as(ann, inSession)
	w.gets(callOf(16, "small", `{}`), resultOf(16, "ok"), "ok")
	for _, id := range []string{`"16"`, `" 16\n"`, `"0x10"`, `"1.6e1"`, `"1_6"`, `"016"`} {
		w.resumes(`{"id":`+id+`,"result":{"content":[],"a":"`+strings.Repeat("x", 200)+`"}}`, `"rule":"small"`)
	}
}
