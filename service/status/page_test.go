package status

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcplimit/policy"
	"mcplimit/service/metrics"
)

func newPage(tb testing.TB, text string) (*Page, *metrics.Policy) {
	tb.Helper()
	p, problems := policy.Parse("p.yaml", []byte(text))
	if err := problems.Err(); err != nil {
		tb.Fatal(err)
	}
	page := &Page{Metrics: metrics.New(10), Policies: policy.NewSet(10), Store: "memory", Started: time.Now()}
	page.Policies.Replace([]*policy.Policy{p})
	return page, page.Metrics.Of(p)
}

func get(tb testing.TB, handler http.Handler, target string) string {
	tb.Helper()
	got := httptest.NewRecorder()
	if handler.ServeHTTP(got, httptest.NewRequestWithContext(tb.Context(), http.MethodGet, target, nil)); got.Code != http.StatusOK {
		tb.Fatal(got.Code, got.Body)
	}
	return got.Body.String()
}

// shows wants the page's text to hold each of the phrases, and none of those that begin with "!".
func shows(t *testing.T, page *Page, target string, phrases ...string) {
	t.Helper()
	bare := regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`).ReplaceAllString(get(t, page, target), " ")
	text := html.UnescapeString(strings.Join(strings.Fields(bare), " "))
	for _, phrase := range phrases {
		if words, absent := strings.CutPrefix(phrase, "!"); strings.Contains(text, words) == absent {
			t.Errorf("%q does not hold of: %.3000s", phrase, text)
		}
	}
}

func TestEachKindOfRuleIsDescribed(t *testing.T) {
	page, _ := newPage(t, `{identity: {user: {claim: sub}, most: {claim: most}}, rules: [
		{name: a, per: [user, tool], rate: 30/minute, overrides: [{when: {user: ann}, rate: 60/minute}]}, {name: b, quota: 5/day, from: most}, {name: c, rate: 9/90m},
		{name: d, concurrency: 4}, {name: e, timeout: 90s}, {name: f, body: 128KB}, {name: g, arguments: 1.5MiB}, {name: h, require: {user: ann}, shadow: true},
		{name: i, result: unlimited, overrides: [{tools: x, result: 64KiB, measure: copy}]}, {name: j, per: user, repeats: 3/24h}, {name: k, result: 0}]}`)
	shows(t, page, "/", "a rate 30/minute per tool, user · 1 override", "b quota 5/day · from most", "c rate 9/1h30m", "d concurrency 4", "e timeout 1m30s",
		"f body 128 KB", "g arguments 1.5 MiB", "h shadow require", "i result unlimited", "budget 64 KiB no results yet · the budget is per copy", "j repeats 3/24h per user", "k result 0 B")
}

func TestResultsAreDrawnAgainstTheirBudget(t *testing.T) {
	page, counts := newPage(t, `rules: [{name: a, result: 1KiB}]`)
	for _, size := range []int{1000, 1024, 600, 1025, 1 << 30} {
		counts.Rule("a").Result(size)
	}
	shows(t, page, "/", "results: 5 · median ≤ 1 KiB · largest > 16 MiB")
	// 1 KiB is where the fifth of twenty bars ends.
	for _, want := range []string{`class="admitted" d="M4.5 0v-30"`, `class="over" d="M5.5 0v-10M19.5 0v-10"`, `class="budget" style="left: 25%; --row: 0"`} {
		if got := get(t, page, "/"); !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}

func TestTheStateOfReloadsAndOfTheStore(t *testing.T) {
	page, _ := newPage(t, `rules: [{name: a, rate: 1/m}]`)
	m := page.Metrics
	m.Reloaded(nil)
	shows(t, page, "/", "Policies Loaded 1 from files, 0 inline", "Store Working memory errors: 0", "!last error", "Latest refusals None.")
	m.Reloaded(errors.New("p.yaml:1:2: <wrong>"))
	m.StoreFailed(time.Now(), errors.New("disk full"))
	m.StoreCall(300 * time.Microsecond)
	shows(t, page, "/", "Reload failed", "stay in force p.yaml:1:2: <wrong>", "Store Failing memory errors: 1 · 300µs a call", "disk full")
	m.Reloaded(nil)
	m.StoreFailed(time.Now().Add(-time.Hour), errors.New("long ago"))
	shows(t, page, "/", "!Reload failed", "Store Working", "long ago")
	m.StoreUp.Set(0)
	shows(t, page, "/", "Store Unreachable")
}

func TestInlinePoliciesAndThoseThatAreGone(t *testing.T) {
	page, counts := newPage(t, `rules: [{name: a, rate: 1/m}]`)
	counts.Rule("a").Admitted.Add(1234567)
	counts.Rule("old").Refused.Add(2)
	counts.Rule("(malformed)").Refused.Add(3)
	for _, rate := range []string{"1/m", "2/m"} {
		p, err := page.Policies.Pick(`{"name": "route", "rules": [{"name": "b", "rate": "`+rate+`"}]}`, nil)
		if err != nil {
			t.Fatal(err)
		}
		page.Metrics.Of(p).Rule("b").Shadowed.Add(1)
		page.Metrics.Keep(metrics.Refusal{Policy: p.Name, Rule: "b", Reason: "over " + rate})
	}
	shows(t, page, "/", "1 from files, 1 inline", "5 refused 2 would be", "route inline", "b rate 2/minute 0 0 2", "(malformed) built in 0 3 0", "old no longer in the policy 0 2 0", "over 1/m")
	shows(t, page, "/?policy=p", "a rate 1/minute 1,234,567 0 0", "!route", "!over 1/m")
	shows(t, page, "/?policy=<b>", "No policy is named <b>")
	page.Policies.Replace(nil)
	shows(t, page, "/", "p no longer loaded", "0 from files")
}

// manyRules returns a page whose rules have all counted; every fifth is a budget.
func manyRules(tb testing.TB, n int) (*Page, *metrics.Policy) {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "- {name: r%d, %s}\n", i, []string{"rate: 5/m", "quota: 5/day", "concurrency: 5", "timeout: 5s", "result: 5KB"}[i%5])
	}
	page, counts := newPage(tb, "rules:\n"+text.String())
	for i := range n {
		r := counts.Rule(fmt.Sprint("r", i))
		if r.Admitted.Add(1); i%5 == 4 {
			r.Result(i)
		}
	}
	return page, counts
}

func TestTheOverviewOfALargePolicyShowsItsBusiestRules(t *testing.T) {
	page, counts := manyRules(t, 1000)
	counts.Rule("r999").Refused.Add(1)
	counts.Rule("r500").Admitted.Add(1)
	shows(t, page, "/", "r0 rate", "r500 rate", "r999 result", "!r998", "Quieter rules left out: 900.")
	shows(t, page, "/?policy=p", "r998 timeout", "!left out")
}

// BenchmarkAdmin times the page and /metrics when every rule has been busy in every minute.
func BenchmarkAdmin(b *testing.B) {
	for _, rules := range []int{5, 1000} {
		page, counts := manyRules(b, rules)
		for range metrics.Minutes {
			for i := range rules {
				counts.Rule(fmt.Sprint("r", i)).Admitted.Add(100)
				counts.Rule(fmt.Sprint("r", i)).Refused.Add(10)
			}
			page.Metrics.Keep(metrics.Refusal{Policy: "p", Rule: "r0", Reason: strings.Repeat("Words. ", 20)})
			page.Metrics.EndMinute(page.Policies.Loaded())
		}
		mux := http.NewServeMux()
		mux.Handle("/", page)
		mux.Handle("/metrics", promhttp.HandlerFor(page.Metrics.Registry, promhttp.HandlerOpts{}))
		for _, target := range []string{"/", "/?policy=p", "/metrics"} {
			b.Run(fmt.Sprint(rules, " rules ", target), func(b *testing.B) {
				for b.Loop() {
					b.ReportMetric(float64(len(get(b, mux, target)))/1000, "kB")
				}
			})
		}
	}
}
