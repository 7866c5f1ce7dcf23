package telemetry

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/service/metrics"
)

type answer simulate.Reply

func (a answer) Answer(*simulate.Run) simulate.Reply { return simulate.Reply(a) }
func (answer) Ended(*simulate.Run)                   {}

// serve runs the same seeded calls under a policy, and returns what each rule has counted.
func serve(t *testing.T, text string) map[string]*metrics.Hour {
	t.Helper()
	p, problems := policy.Parse("p.yaml", []byte("endpoints: /mcp\nidentity: {user: {claim: sub}}\n"+text))
	if p == nil {
		t.Fatal(problems)
	}
	now, random := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded
	observer := &Observer{Metrics: metrics.New(10), Log: slog.New(slog.DiscardHandler)}
	world := simulate.NewWorld(now, simulate.NewStore())
	world.Observe(observer)
	for range 1000 {
		now = now.Add(time.Duration(random.ExpFloat64() * float64(150*time.Millisecond)))
		call := simulate.Call{
			Identities: simulate.Values{"user": {fmt.Sprint(random.IntN(3))}},
			Tool:       []string{"read", "list", "send"}[random.IntN(3)],
			Arguments:  fmt.Sprintf(`{"limit":%d,"key":"k%d"}`, 1+random.IntN(11)/10*30, random.IntN(60)),
		}
		request, err := call.Under(p)
		if err != nil {
			t.Fatal(err)
		}
		reply := simulate.Success(simulate.TextResult(strings.Repeat("x", random.IntN(1200)), ""))
		world.Advance(now)
		world.Start(request, &simulate.Run{Script: answer(reply), Takes: time.Duration(random.ExpFloat64() * float64(time.Second))})
	}
	world.Finish()
	history, _ := observer.Metrics.History()
	return history["p"].Rules
}

const (
	rateRule    = "{name: calls, per: user, rate: 20/10s"
	waitingRate = "{name: queue, per: user, rate: 2/s, wait: 3s"
	waitingSlot = "{name: at-once, per: user, concurrency: 2, wait: 1s"
	keyRule     = "{name: once, tools: send, per: user, idempotency: {argument: key}"
	resultRule  = "{name: results, result: 900, overrides: [{tools: list, shrink: {shorten: .}}]"
)

// predicts compares the refusals and shrinks of a policy with those that its form in shadow counts.
func predicts(t *testing.T, enforced, inShadow string) {
	t.Helper()
	type counts struct{ Refused, Shrunk uint64 }
	want, got := map[string]counts{}, map[string]counts{}
	for name, h := range serve(t, enforced) {
		want[name] = counts{h.Refused, h.Shrunk}
		if h.Refused+h.Shrunk == 0 {
			t.Errorf("the calls never meet the rule %s", name)
		}
	}
	for name, h := range serve(t, inShadow) {
		got[name] = counts{h.Shadowed, h.WouldShrink}
		if h.Refused+h.Shrunk > 0 {
			t.Errorf("the rule %s has acted in shadow", name)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n%s", inShadow, diff)
	}
}

func TestAPolicyInShadowPredictsEnforcing(t *testing.T) {
	const bounds, quota = "{name: pages, tools: read, bounds: {limit: {max: 25}}", "{name: minute, quota: 250/minute"
	for _, rules := range [][]string{
		{rateRule, quota, bounds, resultRule, "{name: time, timeout: 3s"},
		{rateRule, keyRule, "{name: at-once, per: user, concurrency: 3"},
		{waitingRate, bounds},
		{waitingSlot, quota, bounds},
		{"{name: small, result: 900, shrink: {shorten: .}", rateRule},
	} {
		text := "rules: [" + strings.Join(rules, "}, ") + "}]"
		predicts(t, text, "shadow: true\n"+text)
	}
}

func TestARuleInShadowPredictsEnforcing(t *testing.T) {
	for _, rule := range []string{rateRule, waitingRate, waitingSlot, resultRule} {
		predicts(t, "rules: ["+rule+"}]", "rules: ["+rule+", shadow: true}]")
	}
}

func TestARuleInShadowCountsOnlyCallsThatWereLetIn(t *testing.T) {
	counted := serve(t, "rules: ["+rateRule+"}, {name: closed, rate: 0, shadow: true}, "+
		"{name: staff, require: {user: root}, shadow: true}]")
	for _, name := range []string{"closed", "staff"} {
		if got, want := counted[name].Shadowed, 1000-counted["calls"].Refused; got != want {
			t.Errorf("%s would refuse %d calls, of %d that were let in", name, got, want)
		}
	}
}
