package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// Each tool has a limit of its own, by another kind of identity.
const describedCallers = `
endpoints: ["/{server}/mcp"]
identity:
  user: {claim: org.user, lower: true}
  groups: {claim: groups}
  team: {header: x-team}
rules:
  - {name: claim, tools: claim, per: user, rate: 2/hour}
  - {name: list, tools: list, per: [groups, server, tool], rate: 2/hour}
  - {name: header, tools: header, per: team, rate: 2/hour}
  - {name: address, tools: address, per: address, rate: 2/hour}
  - {name: token, tools: token, per: token, rate: 2/hour}
  - {name: stand-in, tools: stand-in, per: team, rate: 2/hour}`

// counters runs usage or reset against the rig's filter, and returns the counters as JSON.
func (r *rig) counters(args ...string) gjson.Result {
	r.Helper()
	return gjson.Get(r.command(append(args, "--json", "--admin", r.filter.Ready[1])...), "counters")
}

func TestADescribedCallerHasTheCountersOfALiveOne(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		r := start(t, setup{jwt: true, policy: describedCallers})
		useAndReset(r, r)
	})
	t.Run("through another replica", func(t *testing.T) { useAndReset(pair(t, setup{jwt: true, policy: describedCallers})) })
}

// useAndReset calls through one rig, and looks and resets through the admin port of the other.
func useAndReset(r, operator *rig) {
	token := bearer(`"org":{"user":"Ann"},"groups":["b","a"]`)
	const secret = "Authorization: Bearer "
	for _, c := range []struct {
		rule, header string
		caller       []string
	}{
		{"claim", "X-Team: red", []string{"user=ANN"}},
		{"claim", "X-Team: red", []string{"--claim", "org.user=Ann"}},
		{"list", "X-Team: red", []string{"groups=a", "groups=b", "server=CRM", "--tool", "list"}},
		{"header", `X-Team: r=é "d"`, []string{`team=r=é "d"`}},
		{"address", "X-Team: red", []string{"address=127.0.0.1"}},
		{"token", "X-Team: red", []string{"token=" + strings.TrimPrefix(token, secret)}},
		{"stand-in", "X-Other: red", []string{"address=127.0.0.1"}},
	} {
		call := func() *response { return r.send("POST", "/crm/mcp", toolCall(newID(), c.rule, `{}`), token, c.header) }
		used := func(command string) int64 {
			return operator.counters(append([]string{command, "--rule", c.rule}, c.caller...)...).Get("0.used").Int()
		}
		call().ok()
		first := used("usage")
		call().ok()
		call().refused("Rate limit")
		if before := used("reset"); first != 1 || before != 2 {
			r.Errorf("%v has used %d after one call, and %d after two", c.caller, first, before)
		}
		call().ok()
		used("reset")
		operator.awaitLog(`"msg":"reset","policy":"policy","rule":"` + c.rule + `"`)
	}
	if strings.Contains(operator.filter.Output(), strings.TrimPrefix(token, secret)) {
		r.Error("the log holds a token")
	}
}

func TestUsageAndResetFindACallersShard(t *testing.T) {
	a, b := pair(t, setup{policy: byUser + `
shard: user
rules: [{name: calls, per: user, rate: 1/hour}]`})
	a.call("a", `{}`, ann).ok()
	a.call("a", `{}`, bob).ok()
	if used := b.counters("reset", "user=ann").Get("0.used").Int(); used != 1 {
		t.Errorf("she had used %d", used)
	}
	a.call("a", `{}`, ann).ok()
	a.call("a", `{}`, bob).refused("Rate limit")
}

func TestCountersNeedTheTokenFromElsewhere(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, per: address, rate: 1/hour}]`, flags: []string{"--admin-token", "open-sesame"}})
	ask := func(route, query string, headers ...string) *response {
		return r.send("POST", "http://"+r.filter.Ready[1]+route, query, headers...)
	}
	const caller, proxied = `{"identities":{"address":["127.0.0.1"]}}`, "X-Forwarded-For: 192.0.2.1"
	r.call("a", `{}`).ok()
	ask("/usage", caller, proxied).is(401, "--admin-token")
	ask("/reset", caller, proxied, "Authorization: Bearer wrong").is(401, "--admin-token")
	ask("/reset", `{"rule":["other"],"identities":{"address":["127.0.0.1"]}}`).is(400, `unknown field "rule"`)
	r.call("a", `{}`).refused("Rate limit")
	ask("/reset", caller, proxied, "Authorization: Bearer open-sesame").is(200, `"used":1`)
	r.call("a", `{}`).ok()
}

func TestUsageFindsAPolicyThatARouteHolds(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: other, rate: 0}]`, edits: []string{`value: "policy"`,
		`value: '{"name":"inline","rules":[{"name":"calls","per":"address","rate":"5/hour"}]}'`}})
	r.call("a", `{}`).ok()
	if got := r.counters("usage", "--policy", "inline", "address=127.0.0.1").Get("0.[rule,used]").Raw; got != `["calls",1]` {
		t.Errorf("got %s", got)
	}
}

func TestAReplayOfShadowTrafficForetellsEnforcement(t *testing.T) {
	const rules = `
endpoints: /mcp
identity: {key: {header: x-key}, scopes: {claim: scope, split: " "}}
capture: {keep: 1d}
rules:
  - {name: calls, per: key, rate: 3/hour, overrides: [{when: {key: hunter2}, rate: 5/hour}]}
  - {name: at-once, per: key, concurrency: 1}
  - {name: writers, tools: send, require: {scopes: write}}
  - {name: results, result: 2KB}`
	traffic := func(r *rig) (refusals map[string]int64) {
		refusals = map[string]int64{}
		writer := bearer(`"scope":"` + strings.Repeat("read:something ", 20) + `write"`)
		for i := range 14 {
			tool, token, arguments := "read", writer, `{}`
			switch i {
			case 1:
				tool = "send"
			case 2:
				tool, token = "send", bearer(`"scope":"read"`)
			case 3:
				arguments = `{"size":5000}`
			}
			if rule := r.call(tool, arguments, token, fmt.Sprint("X-Key: hunter", 1+i%2)).get("result._meta.mcplimit/refusal.rule").Str; rule != "" {
				refusals[rule]++
			}
		}
		if r.call("read", `{}`, writer, "Mcp-Name: other").status == 400 {
			refusals["(malformed)"]++
		}
		return refusals
	}
	shadow := start(t, setup{jwt: true, policy: rules + "\nshadow: true"})
	traffic(shadow)
	shadow.captures(15)
	report := shadow.command("replay", filepath.Join("mcplimit", "captures"), "--policy", "policy.yaml", "--json")
	foretold := map[string]int64{}
	for _, d := range gjson.Get(report, `decisions.#(draft=="refused")#`).Array() {
		foretold[d.Get("rule").Str] += d.Get("calls").Int()
	}
	if enforced := traffic(startNow(t, setup{jwt: true, policy: rules})); fmt.Sprint(foretold) != fmt.Sprint(enforced) || len(enforced) != 4 || strings.Contains(report, "hunter") {
		t.Errorf("enforcing refuses %v, and the replay says %s", enforced, report)
	}
}
