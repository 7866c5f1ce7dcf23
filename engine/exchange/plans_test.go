package exchange

import (
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/store"
)

// downStore is a shared store that cannot be reached.
type downStore struct{ store.Store }

func (downStore) Admit(time.Time, *store.Admission) error { return store.ErrDown }

func TestABalanceRefusesDuringAnOutageWhateverThePolicySays(t *testing.T) {
	for limit, passes := range map[string]bool{"quota: 5/day": true, "balance: 5": false, "balance: 5, shadow: true": true} {
		w := newWorld(t, "{name: a, on_store_error: allow, rules: [{name: a, "+limit+"}]}")
		w.engine.Store = downStore{w.engine.Store}
		if body, forwarded := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{}}`); forwarded != passes {
			t.Errorf("%s: got %s", limit, body)
		}
	}
}

func TestAWarningNeverCostsAResultOrBreaksItsBudget(t *testing.T) {
	for _, c := range []struct {
		budget string
		size   int
		warned bool
	}{{"result: 2000", 100, true}, {"result: 2000", 1900, false}, {"result: 2000, shrink: {shorten: .}", 9000, true}} {
		for _, allowance := range []string{"quota: 1/day", "quota: 100B/day"} {
			w := newWorld(t, "rules: [{name: a, "+allowance+", warn: 100%}, {name: b, "+c.budget+"}]")
			result := `{"content":[{"type":"text","text":"` + strings.Repeat("x", c.size) + `"}]}`
			got, _ := w.exchange("/mcp", aCall, mcp.JSON, mcp.ResultMessage("1", result))
			if len(got) > 2000 || gjson.Get(got, "result.isError").Bool() || strings.Contains(got, "Warning") != c.warned {
				t.Errorf("%s, %+v: got %d bytes that end in %s", allowance, c, len(got), got[len(got)-150:])
			}
		}
	}
}

func TestATasksResultIsChargedOnceByAnyWayToIt(t *testing.T) {
	w := newWorld(t, `{name: a, rules: [{name: a, balance: 100, cost: {reserve: 10, result: _meta.credits}}], report: {tool: usage}}`)
	ask := func(method, params, result string) string {
		request := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
		got, _ := w.exchange("/mcp", request, mcp.JSON, mcp.ResultMessage("1", result))
		return got
	}
	const finished = `{"content":[],"_meta":{"credits":35}}`
	ask("tools/call", `{"name":"a","task":{}}`, `{"task":{"taskId":"t","status":"working"}}`)
	ask("tasks/get", `{"taskId":"t"}`, `{"taskId":"t","status":"completed"}`)
	ask("tasks/result", `{"taskId":"t"}`, finished)
	ask("tasks/result", `{"taskId":"t"}`, finished)
	ask("tasks/get", `{"taskId":"t"}`, `{"taskId":"t","status":"completed","result":`+finished+`}`)
	if got := ask("tools/call", `{"name":"usage"}`, ""); !strings.Contains(got, "65 credits are left") {
		t.Error(got)
	}
}

func TestUsageShowsOnlyWhatAppliesToTheCaller(t *testing.T) {
	w := newWorld(t, `
identity: {user: {claim: sub}, plan: {claim: plan}, to: {argument: to}}
report: {tool: usage}
rules:
  - {name: all, per: user, quota: 5/day, overrides: [{tools: free, quota: unlimited}, {when: {plan: business}, quota: 50/day}]}
  - {name: each, tools: [search, send, secret], per: [user, tool], rate: 3/hour}
  - {name: targets, tools: send, per: to, rate: 1/hour}
  - {name: others, when: {plan: free}, rate: 1/hour}
  - {name: trial, rate: 1/hour, shadow: true}
  - {name: staff, tools: secret, require: {plan: staff}}`).allowed(2)
	for arguments, want := range map[string]string{
		`{}`:              `[["all",48],["each","search",1],["each","send",3],["targets"]]`,
		`{"tool":"free"}`: `[["all"]]`,
		`{"tool":"send"}`: `[["all",48],["each","send",3],["targets"]]`,
	} {
		request := `{"id":1,"method":"tools/call","params":{"name":"usage","arguments":` + arguments + `}}`
		got, forwarded := w.exchange("/mcp", request, "")
		if shown := gjson.Get(got, "result.structuredContent.allowances.#.[rule,tool,remaining]").Raw; forwarded || shown != want {
			t.Errorf("%s: got %s", arguments, got)
		}
	}
}

// BenchmarkAllowances compares the kinds of allowance, on the whole path of a call without Envoy and gRPC.
func BenchmarkAllowances(b *testing.B) {
	for _, c := range []struct{ name, limit string }{
		{"rate", "rate: 1e12/minute"},
		{"burst", "rate: 1e12/minute, burst: 1e12"},
		{"quota", "quota: 1e12/month"},
		{"billing quota", "quota: 1e12/month, starts: billing"},
		{"billing quota in a zone", "quota: 1e12/month, starts: billing, zone: Europe/Berlin"},
		{"balance", "balance: 1e12"},
		{"refund", "quota: 1e12/month, refund: true"},
		{"true cost", "balance: 1e12, cost: {reserve: 10, result: _meta.credits}"},
		{"bytes", "quota: 900TB/month"},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := newWorld(b, `{name: a, identity: {org: {claim: org}, billing: {claim: billing}}, rules: [{name: a, per: org, `+c.limit+`}]}`)
			w.caller = claims{"org": "acme", "billing": "2027-01-31T09:30:00Z"}
			b.ReportAllocs()
			for b.Loop() {
				if got, forwarded := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{"content":[],"_meta":{"credits":3}}}`); !forwarded {
					b.Fatal(got)
				}
			}
		})
	}
}
