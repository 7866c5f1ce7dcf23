package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
)

func TestHintsPickToolsByWhatWasListed(t *testing.T) {
	p := mustParse(t, `
endpoints: [/mcp, /other]
identity: {plan: {claim: plan}}
rules:
- {name: reads, hints: readOnly, rate: 9/s}
- {name: some, tools: [get, put], hints: [idempotentHint, readOnly], rate: 9/s}
- {name: writes, except: {hints: readOnly}, rate: 9/s}
- {name: lifted, rate: 9/s, overrides: [{hints: readOnly, rate: unlimited}]}
- {name: staff, hints: destructive, require: {plan: staff}}`)
	list := func(path, tools string) string {
		q := beginAt(p, path, token{"plan": "free"})
		edited, err := q.EditList(time.Now(), new(mcp.ParseReply(`{"id":1,"result":{"tools":`+tools+`}}`)), nil)
		if err != nil {
			t.Fatal(err)
		}
		return gjson.Get(edited, "result.tools.#.name").Raw
	}
	const tools = `[{"name":"get","annotations":{"readOnlyHint":true}},{"name":"drop"},` +
		`{"name":"put","annotations":{"idempotentHint":true,"destructiveHint":false}}]`
	if got := list("/mcp", tools); got != `["get","put"]` {
		t.Errorf("the first list has %s", got)
	}
	list("/other", `[{"name":"drop","annotations":{"readOnlyHint":true}},{"name":"new","annotations":{"readOnlyHint":true}}]`)
	for tool, want := range map[string]string{
		"get": "reads some", "put": "some writes lifted", "drop": "writes lifted forbidden", "new": "reads writes lifted forbidden",
	} {
		var got []string
		plan := planCall(t, p, token{"plan": "free"}, tool, "{}")
		for _, l := range plan.Counters {
			got = append(got, l.Rule)
		}
		if len(plan.Refusals) > 0 {
			got = append(got, "forbidden")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s meets %v, want %s", tool, got, want)
		}
	}
}

func TestOverridesByHintsAndInAreCheckedForReach(t *testing.T) {
	const among = "{when: {tool: {in: route}}, timeout: 2s}"
	for overrides, want := range map[string]string{
		"{hints: readOnly, timeout: 2s}, {hints: idempotent, timeout: 3s}, {tools: a, timeout: 4s}": "<nil>",
		"{hints: [readOnly, idempotent], timeout: 2s}, {hints: idempotent, timeout: 3s}":            "can never match",
		"{hints: readonlly, timeout: 2s}":            "readOnly",
		among + ", {when: {tool: a}, timeout: 3s}":   "<nil>",
		"{when: {tool: a}, timeout: 3s}, " + among:   "<nil>",
		among + ", " + among:                         "can never match",
		"{when: {tool: {in: nothing}}, timeout: 2s}": "is not defined",
	} {
		_, problems := Parse("p.yaml", []byte("rules: [{name: a, timeout: 1s, overrides: ["+overrides+"]}]"))
		if got := fmt.Sprint(problems.Err()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", overrides, got)
		}
	}
}
