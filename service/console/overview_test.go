package console

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/service/metrics"
)

func TestRulesAreSpeltAsTheyAreWritten(t *testing.T) {
	r := newReplica(t, `
prompts: {per: user, calls: 25, gap: 2m}
rules:
  - {name: a, per: [user, tool], rate: 30/minute, overrides: [{when: {user: ann}, rate: 60/minute}]}
  - {name: b, quota: 5/day, from: plan}
  - {name: c, quota: 100/day, count: prompts}
  - {name: d, result: 1.5MB}
  - {name: e, timeout: 90s}
  - {name: f, require: {user: ann}, shadow: true}
  - {name: g, rate: 90/minute, tiers: [60, 100]}`)
	r.open("").shows("a rate 30/minute per tool, user · 1 override", "b quota 5/day · from plan", "c quota 100 prompts/day",
		"d result 1.5MB", "e timeout 90s", "f shadow require", "g rate 60/minute")
}

func TestTheRuleThatRefusesMostComesFirstOnOneScale(t *testing.T) {
	r := newReplica(t, manyRules(250))
	counts := r.Metrics.Of(r.policy)
	counts.Rule("r249").Refused.Add(400)
	counts.Rule("r7").Refused.Add(100)
	counts.Rule("r200").Admitted.Add(1)
	first := r.open("").shows("By minute r249 result 5KB 400 0 r7 concurrency 5 per user 100 0 r200", "Rules 1 to 100 of 250", "!r199")
	for _, want := range []string{`width="100.0%"`, `width="25.0%"`, `v-40"`, `v-10"`} {
		if !strings.Contains(first.html, want) {
			t.Errorf("no chart has %s", want)
		}
	}
	first.follow("Next rules").follow("Next rules").shows("Rules 201 to 250", "r248", "!Next rules")
}

func TestAPolicysPageHasOnlyItsOwnFigures(t *testing.T) {
	r := newReplica(t, `rules: [{name: calls, per: user, rate: 1/hour}]`)
	r.call(3, "user=ann", "search", small)
	r.Metrics.Of(r.policy).Rule("old").Refused.Add(4)
	r.Metrics.Of(r.policy).Rule("(malformed)").Refused.Add(3)
	var err error
	r.policy, err = r.Policies.Pick(`{"name": "route", "rules": [{"name": "closed", "rate": 0}]}`, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.call(20, "address=192.0.2.1", "fetch", small)

	const total = "Refused in 1 min this replica "
	r.open("").shows(total+"29", "shop file route inline", "(malformed) shop: built in 3", "old shop: no longer in the policy 4")
	r.open("?policy=shop").shows(total+"9", "user ann", "!route", "!192.0.2.1")
	r.open("?policy=route").shows(total+"20", "192.0.2.1", "!ann")
	r.open("?policy=<b>").shows("No policy is named <b>")
}

func TestTheTopLineSaysWhatIsWrongUntilItIsMended(t *testing.T) {
	r := newReplica(t, `rules: [{name: calls, per: user, rate: 9/hour}]`)
	m, now := r.Metrics, time.Now
	m.Reloaded(nil)
	r.open("").shows("Ready. No request has come")
	r.call(1, "user=ann", "search", small)
	r.open("").shows("Working.")

	r.Policies.Replace([]*policy.Policy{parse(t, "{name: renamed, rules: [{name: a, rate: 1/s}]}")})
	r.open("").shows(`The policy "shop" had calls a moment ago`, "!Working.")
	m.Unjudged(now(), `the route names the policy "shop"`)
	r.open("").shows("Every request gets status 500", `the route names the policy "shop"`, "mcplimit check")
	r.Policies.Replace([]*policy.Policy{r.policy})
	m.Reloaded(nil)
	r.open("").shows("Working.")

	m.Unjudged(now(), "a wrong mode")
	r.call(1, "user=ann", "search", small)
	r.open("").shows("Some requests get status 500")
	m.Unjudged(now().Add(-time.Hour), "long ago")
	m.Judged()

	m.Reloaded(errors.New("shop.yaml:1:2: <wrong>"))
	r.open("").shows("A policy file is invalid", "shop.yaml:1:2: <wrong>", "!500")
	m.Reloaded(nil)

	m.StoreFailed(now(), errors.New("disk full"))
	r.open("").shows("The store has failed", "disk full")
	m.StoreFailed(now().Add(-time.Hour), errors.New("refused"))
	r.open("").shows("Working.")
	m.StoreUp.Set(0)
	r.open("").shows("The store is unreachable, so each replica counts alone", "refused")
	m.StoreUp.Set(1)

	r.StoreWarning = func() string { return "set appendonly yes" }
	r.open("").shows("Data is at risk: set appendonly yes.")
	r.StoreWarning = func() string { return "" }

	r.call(3, "address=192.0.2.1", "search", small)
	r.open("").shows(`Most calls lack an identity that the rule "calls" counts per`)
	m.EndMinute(r.Policies.Loaded())
	m.EndMinute(r.Policies.Loaded())
	r.open("").shows("Working.")
}

func TestSizesAreOnlyAsExactAsIsKnown(t *testing.T) {
	for want, unfinished := range map[string][]int{
		"Median up to 1 KiB · largest up to 4 MiB": nil,
		"Median up to 1 KiB · largest over 2 MiB":  {300_000},
		"Median over 256 KiB · largest over 2 MiB": {300_000, 300_000, 300_000, 300_000},
	} {
		r := newReplica(t, `rules: [{name: results, result: 64KiB}]`)
		counts := r.Metrics.Of(r.policy).Rule("results")
		for _, size := range []int{1000, 1024, 600, 4_100_000} {
			counts.Result(observe.FatePassed, size)
		}
		for _, size := range unfinished {
			counts.Result(metrics.Unfinished, size)
		}
		r.open("").shows(want)
	}
}

func TestNoCallerPushesOthersOut(t *testing.T) {
	r := newReplica(t, `rules: [{name: calls, per: user, rate: 1/hour}]`)
	r.call(2, "user=ann", "search", small)
	r.call(204, "user=bot", "search", small)
	r.open("").shows("user bot plan free calls search 203 times", "user ann plan free calls search once", "!left out")
	for i := range 5000 {
		r.call(1, "user=bot", fmt.Sprint("tool", i), small)
	}
	r.open("").shows("user ann", "tool4999", "!tool4997", "Rows left out: 6.")

	for i := range 5000 { // One address invents callers.
		r.call(2, fmt.Sprint("address=192.0.2.9&user=u", i), "search", small)
	}
	r.open("").shows("Rows left out: 1,970.", "For lack of room")
	r.find("user", "ann").shows("search once")
	r.find("user", "u0").shows("0 left of 1/hour", "!once")
}

func TestResultsAreShownByWhatBecameOfThem(t *testing.T) {
	const rules = `rules:
  - {name: results, result: 45KB, overrides: [{tools: list, result: 2KiB, shrink: {drop: hits.#.summary}}]}`
	hits := `{"hits":[{"id":1,"summary":"` + strings.Repeat("x", 3000) + `"}]}`
	for prefix, would := range map[string]string{"": "", "shadow: true\n": "would be "} {
		r := newReplica(t, prefix+rules)
		// Both sizes are in the bucket that the budget is in.
		r.call(3, "user=ann", "read", simulate.Sized(40_000, ""))
		r.call(10, "user=ann", "read", simulate.Sized(60_000, ""))
		r.call(2, "user=ann", "list", simulate.Success(simulate.TextResult("", `,"structuredContent":`+hits)))
		overview := r.open("").shows(
			"3 within 2 "+would+"shrunk 10 "+would+"refused",
			"1 budget 45KB, the rule's own 2 budget 2KiB, for tools list",
			"60 KB budget 45KB 10 "+would+"refused", "3.1 KB budget 2KiB 2 "+would+"shrunk", "hits.#.summary 3 KB",
		)
		for _, bar := range []string{`class="passed" d="M10.5 -0v-9"`, `class="refused" d="M10.5 -9v-30"`, `class="shrunk" d="M6.5`} {
			if !strings.Contains(overview.html, bar) {
				t.Errorf("there is no bar %s", bar)
			}
		}
	}
}
