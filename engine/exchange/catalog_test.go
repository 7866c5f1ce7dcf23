package exchange

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
)

const listTools = `{"id":1,"method":"tools/list"}`

// lists has the server send a page, and wants the client to get the tools with these names.
func (w *world) lists(page, names string) *world {
	w.Helper()
	got, _ := w.exchange("/mcp", listTools, mcp.JSON, `{"id":1,"result":`+page+`}`)
	if gjson.Get(got, "result.tools.#.name").Raw != names {
		w.Fatalf("got %s, want the tools %s", got, names)
	}
	return w
}

func TestAHiddenToolIsNeitherListedNorCallable(t *testing.T) {
	w := newWorld(t, "catalog: {hide: ['*_v1']}\nrules: [{name: calls, rate: 1/hour}]")
	w.lists(`{"tools":[{"name":"find_v1"},{"name":"find"}]}`, `["find"]`)
	w.gets(callOf(1, "find_v1", `{}`), resultOf(1, "ran"), `There is no tool \"find_v1\" here.`)
	w.gets(callOf(1, "find", `{}`), resultOf(1, "ran"), "") // The refusal has cost nothing.
	w.denied(`"calls"`)
	newWorld(t, "catalog: {hide: find_v1}").gets("["+callOf(1, "find_v1", `{}`)+"]", "", "a batch holds")
}

func TestAToolThatIsHiddenInShadowStillWorks(t *testing.T) {
	w := newWorld(t, "shadow: true\ncatalog: {hide: old}")
	x, step := w.send("/mcp", callOf(1, "old", `{}`))
	x.Close(w.now)
	if step.Do != Forward || step.Refusal == nil || !step.Refusal.Shadow {
		t.Errorf("got %+v", step)
	}
	if _, step = w.send("/mcp", listTools); !step.Detach {
		t.Error("the list is read")
	}
}

func TestAListLosesWhatThePolicyDrops(t *testing.T) {
	w := newWorld(t, "catalog: {max_description: 20, drop: [outputSchema, annotations.title]}")
	const tool = `{"name":"a","description":"Finds it. Then it goes on.","outputSchema":{},"annotations":{"title":"A"}}`
	w.gets(listTools, `{"id":1,"result":{"tools":[`+tool+`]}}`, `[{"name":"a","description":"Finds it.","annotations":{}}]`)
}

func init() {
	answerers["test"] = func(*Exchange, time.Time) (string, *refusal.Facts) {
		return `{"content":[{"type":"text","text":"ours"}]}`, nil
	}
}

// withOwnTool gives the policy a tool of mcplimit's own, named help.
func (w *world) withOwnTool() *world {
	w.policy.OwnTools = []policy.OwnTool{{Name: "help", Purpose: "test", Definition: `{"inputSchema":{"type":"object"}}`}}
	w.policy.EditsList, w.policy.AnswersItself = true, true
	return w
}

func TestAnOwnToolIsListedOnTheLastPageAndAnswered(t *testing.T) {
	w := newWorld(t, `rules: [{name: closed, tools: "*", rate: 0}, {name: named, tools: help, rate: 2/hour}]`).withOwnTool()
	w.lists(`{"tools":[{"name":"a"}],"nextCursor":"2"}`, `["a"]`)
	w.lists(`{"tools":[{"name":"b"}],"nextCursor":null}`, `["b","help"]`)
	call := callOf(1, "help", `{}`)
	w.gets("["+call+"]", "", "a batch holds").gets(call, "", "ours")
	w.as(ann, "mcp-protocol-version: 2026-07-28").gets(call, "", `"resultType":"complete"`)
	w.gets(call, "", `"rule":"named"`)
}

func TestAnOwnToolYieldsToTheServers(t *testing.T) {
	w := newWorld(t, `rules: [{name: calls, rate: 1/day}]`).withOwnTool()
	var log bytes.Buffer
	w.engine.Log = slog.New(slog.NewTextHandler(&log, nil))
	w.lists(`{"tools":[{"name":"help"}],"nextCursor":"2"}`, `["help"]`).lists(`{"tools":[]}`, `[]`)
	if !strings.Contains(log.String(), "yields to the server's") {
		t.Errorf("the log has %q", &log)
	}
	call := callOf(1, "help", `{}`)
	w.start(call, Forward).Close(w.now)
	w.gets(call, "", `"rule":"calls"`)
	w.after(2*time.Hour).lists(`{"tools":[]}`, `["help"]`).gets(call, "", "ours")
}

func TestAnOwnToolTakesThePlaceOfAHiddenOne(t *testing.T) {
	w := newWorld(t, `catalog: {hide: "h*"}`).withOwnTool()
	w.lists(`{"tools":[{"name":"help"}]}`, `["help"]`).gets(callOf(1, "help", `{}`), "", "ours")
}

func TestOnlyARequireThatNamesAnOwnToolHidesIt(t *testing.T) {
	const paid = "identity: {plan: {claim: plan}}\nrules: [{name: paid, require: {plan: gold}, tools: "
	newWorld(t, paid+`"*"}]`).withOwnTool().lists(`{"tools":[{"name":"a"}]}`, `["help"]`)
	newWorld(t, paid+`help}]`).withOwnTool().lists(`{"tools":[{"name":"a"}]}`, `["a"]`)
}
