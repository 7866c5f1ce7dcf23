package e2e

import (
	"context"
	"encoding/json"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcplimit/store/valkey/valkeytest"
)

// visibleText returns the words of a document.
func visibleText(document string) string {
	bare := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(document, " ")
	return html.UnescapeString(strings.Join(strings.Fields(bare), " "))
}

// awaitConsole waits until a page of the console has these words.
func (r *rig) awaitConsole(path, words string) {
	r.Helper()
	r.eventually("the console to say "+words, func() bool { return strings.Contains(visibleText(r.admin(path).body), words) })
}

const consolePolicy = `
name: shop
endpoints: /mcp
identity:
  user: {claim: sub}
  plan: {claim: plan, default: free}
  api_key: {claim: key}
meter: {per: [user, tool]}
rules:
  - {name: credits, tools: paid, per: user, balance: 1}
  - {name: calls, tools: "search*", per: user, rate: 1/hour, overrides: [{when: {plan: pro}, rate: 2/hour}]}
  - {name: keys, tools: keyed, per: api_key, quota: 1/month}
  - {name: trial, tools: "search*", rate: 1/hour, shadow: true}
  - {name: at-once, per: user, concurrency: 2}
  - {name: results, result: 45KB, overrides: [{tools: list, result: 2KiB, shrink: {shorten: .}}]}
  - {name: arguments, arguments: 1.5MB}
  - {name: time, timeout: 10m}
  - {name: pages, bounds: {limit: {max: 25}}}
  - {name: quiet, tools: never, rate: 5/minute}`

// The browser's part is in clients/console.test.ts. It makes the calls that it needs with these tokens.
func TestTheConsoleInABrowser(t *testing.T) {
	const adminToken, secret = "open-sesame", "sk-live-0123456789"
	r := start(t, setup{policy: consolePolicy, jwt: true, flags: []string{"--admin-token", adminToken}})
	tokens := map[string]string{}
	for name, claims := range map[string]string{
		"ann": `"sub":"ann"`, "bob": `"sub":"bob"`, "cat": `"sub":"cat"`, "bot": `"sub":"bot","plan":"pro"`,
		"keyed":  `"sub":"dan","key":"` + secret + `"`,
		"markup": `"sub":"<img src=x onerror=alert(1)>\u202e{{.}}"`,
		"names":  `"sub":"山田\u3000太郎 علی\u200cرضا 👩\u200d🎨"`,
	} {
		tokens[name] = strings.TrimPrefix(bearer(claims), "Authorization: ")
	}
	setting, err := json.Marshal(struct {
		Chromium, Admin, AdminToken, Endpoint, CallersKey string
		Tokens                                            map[string]string
	}{filepath.Join(toolsDir, "bin", "chromium"), r.filter.Ready[1], adminToken, "http://" + r.envoy.Addr + "/mcp", secret, tokens})
	must(t, err)
	cmd := node(t.Context(), "--test-reporter=spec", "clients/console.test.ts")
	cmd.Env = append(os.Environ(), "SETTING="+string(setting))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestACallersPageIsTrueForTheFleet(t *testing.T) {
	a, b := pair(t, setup{policy: byUser + `rules:
  - {name: calls, per: user, rate: 5/hour}
  - {name: at-once, per: user, concurrency: 3}
  - {name: time, timeout: 10m}`})
	a.call("search", `{}`, ann).ok()
	a.holding("export", ann)
	b.holding("report", ann)
	b.holding("private", bob)
	const page = "/caller?is.user=ann"
	for r, tool := range map[*rig]string{a: "export", b: "report"} {
		r.awaitConsole(page, "2 left of 5/hour")
		r.awaitConsole(page, "1 left of 3 at once")
		shown := regexp.MustCompile(`Time limit (\w+) connected \d+ \w+ ago ends in \d+ min Recent`).FindStringSubmatch(visibleText(r.admin(page).body))
		if shown == nil || shown[1] != tool {
			t.Errorf("want only %s running, got %s", tool, visibleText(r.admin(page).body))
		}
	}
}

func TestTheConsoleSoundsTheAlarmWhenEveryCallFails(t *testing.T) {
	const rules = ", endpoints: /mcp, rules: [{name: calls, rate: 9/hour}]}"
	r := start(t, setup{policy: "{name: tools" + rules})
	r.call("a", `{}`).ok()
	r.awaitConsole("/", "Working.")
	r.write("policy.yaml", "{name: renamed"+rules)
	r.eventually("calls to fail", func() bool { return r.call("a", `{}`).status == 500 })
	r.awaitConsole("/", "Every request gets status 500")
	r.awaitConsole("/", `names the policy "tools", which is not loaded`)
	r.write("policy.yaml", "{name: tools"+rules)
	r.awaitConsole("/", "Working.")
}

func TestSlotsWaitsAndTimeOutsAreCounted(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: slots, tools: a, concurrency: 2, wait: 1m}, {name: time, tools: b, timeout: 50ms}, {name: never, tools: c, timeout: 0}]`})
	first, awaitFirst := r.holding("a")
	ctx, disconnect := context.WithCancel(t.Context())
	r.begin(ctx, toolCall(newID(), "a", `{"hold":true}`))
	r.seen.next()
	awaitThird := r.begin(t.Context(), toolCall(newID(), "a", `{}`))
	r.awaitMetric(1, "waiters")
	r.awaitMetric(2, "slots_in_use", `rule="slots"`)
	disconnect()
	awaitThird().ok()
	r.awaitMetric(1, "slots_in_use")
	r.awaitMetric(1, "wait_seconds_count", `rule="slots"`)
	first.release()
	awaitFirst().ok()
	r.awaitMetric(0, "slots_in_use")
	r.awaitMetric(3, "admitted_total", `rule="slots"`)

	r.call("b", `{"hold":true}`).refused("Time limit")
	r.call("c", `{}`).refused("does not allow")
	r.awaitMetric(1, "timeouts_total")
	r.awaitMetric(1, "matches_total", `rule="never"`)
	r.awaitMetric(0, "admitted_total", `rule="never"`)
}

func TestTheConsoleFollowsTheSharedStore(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey, "--requirepass", "hunter2")
	r := start(t, setup{store: "redis://:hunter2@" + server.Addr, policy: `{on_store_error: allow, rules: [{name: calls, rate: 100/hour}]}`})
	shows := func(words string) {
		t.Helper()
		r.eventually("the page to say "+words, func() bool {
			r.call("a", `{}`).ok()
			page := r.admin("/")
			page.check(strings.Contains(page.body, server.Addr) && !strings.Contains(page.body, "hunter2"), "the store's address and no password")
			return strings.Contains(visibleText(page.body), words)
		})
	}
	shows("Working.")
	server.Kill()
	shows("The store is unreachable, so calls pass uncounted")
}
