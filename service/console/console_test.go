package console

import (
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/service/metrics"
	"mcplimit/service/telemetry"
	"mcplimit/service/usage"
)

// replica is a console over the real engine, whose calls are simulated. They are made at the present time.
type replica struct {
	testing.TB
	*Console
	policy *policy.Policy
	world  *simulate.World
	routes *http.ServeMux
}

func parse(tb testing.TB, text string) *policy.Policy {
	tb.Helper()
	p, problems := policy.Parse("shop.yaml", []byte(text))
	if p == nil {
		tb.Fatal(problems)
	}
	return p
}

const identities = `
endpoints: /mcp
identity: {user: {claim: sub}, plan: {claim: plan, default: free}, api_key: {claim: key}}
`

func newReplica(tb testing.TB, rules string) *replica {
	tb.Helper()
	store, log := simulate.NewStore(), slog.New(slog.DiscardHandler)
	observer := &telemetry.Observer{Metrics: metrics.New(10), Log: log}
	r := &replica{TB: tb, policy: parse(tb, identities+rules), world: simulate.NewWorld(time.Now(), store)}
	r.world.Observe(observer)
	policies := policy.NewSet(10)
	policies.Replace([]*policy.Policy{r.policy})
	api := usage.Server{Policies: policies, Store: store, Blocks: &blocks.List{}, Observer: observer, Log: log}
	r.Console = &Console{
		Metrics: observer.Metrics, Policies: policies, Refusals: &observer.Refusals, Oversized: &observer.Oversized,
		API: muxOf(api.Routes()), Ready: func() bool { return true }, Store: "memory", Started: time.Now(),
		StoreWarning: func() string { return "" },
	}
	r.routes = muxOf(r.Routes())
	return r
}

func muxOf(routes map[string]http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	return mux
}

type answer simulate.Reply

func (a answer) Answer(*simulate.Run) simulate.Reply { return simulate.Reply(a) }
func (answer) Ended(*simulate.Run)                   {}

// call makes calls of a tool. The caller's identities are as in "user=ann&plan=pro".
func (r *replica) call(times int, caller, tool string, reply simulate.Reply) {
	r.Helper()
	values, _ := url.ParseQuery(caller)
	call := simulate.Call{Identities: simulate.Values(values), Tool: tool}
	for range times {
		request, err := call.Under(r.policy)
		if err != nil {
			r.Fatal(err)
		}
		r.world.Advance(time.Now())
		r.world.Start(request, &simulate.Run{Script: answer(reply)})
	}
	r.world.Advance(time.Now())
}

var small = simulate.Sized(200, "")

// page is what a browser has after it has followed any redirect.
type page struct {
	*replica
	url, html string
	status    int
}

func (r *replica) request(method, target, form string) page {
	request := httptest.NewRequestWithContext(r.Context(), method, "/"+target, strings.NewReader(form))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	got := httptest.NewRecorder()
	r.routes.ServeHTTP(got, request)
	if got.Code == http.StatusSeeOther {
		return r.open(got.Header().Get("Location"))
	}
	return page{r, target, got.Body.String(), got.Code}
}

func (r *replica) open(target string) page { return r.request(http.MethodGet, target, "") }

func (r *replica) find(identity, value string) page {
	return r.request(http.MethodPost, "find", url.Values{"identity": {identity}, "value": {value}}.Encode())
}

func (p page) submit(form string) page { return p.request(http.MethodPost, p.url, form) }

func textOf(markup string) string {
	bare := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(markup, " ")
	return html.UnescapeString(strings.Join(regexp.MustCompile(`[^ \n]+`).FindAllString(bare, -1), " "))
}

// follow opens the first link whose text has these words.
func (p page) follow(words string) page {
	p.Helper()
	for _, link := range regexp.MustCompile(`(?s)<a [^>]*?href="([^"#]*)[^>]*>(.*?)</a>`).FindAllStringSubmatch(p.html, -1) {
		if strings.Contains(textOf(link[2]), words) {
			return p.open(html.UnescapeString(link[1]))
		}
	}
	p.Fatalf("there is no link %q in: %.3000s", words, textOf(p.html))
	return p
}

// shows wants the page's text to hold each of the phrases, and none of those that begin with "!".
func (p page) shows(phrases ...string) page {
	p.Helper()
	text := textOf(p.html)
	for _, phrase := range phrases {
		words, absent := strings.CutPrefix(phrase, "!")
		if strings.Contains(text, words) == absent {
			p.Errorf("%q does not hold of: %.3000s", phrase, text)
		}
	}
	return p
}

func TestTheLibraryIsTheOneThatIsPinned(t *testing.T) {
	embedded, _ := files.ReadFile("assets/idiomorph.min.js")
	pinned, err := os.ReadFile("../../e2e/clients/node_modules/idiomorph/dist/idiomorph.min.js")
	if err != nil || string(pinned) != string(embedded) {
		t.Errorf("assets/idiomorph.min.js differs from the package that make tools installs (%v)", err)
	}
}

// manyRules returns rules of every common kind.
func manyRules(n int) string {
	kinds := []string{"per: user, rate: 5/h", "per: user, quota: 5/day", "per: user, concurrency: 5", "timeout: 5s", "result: 5KB"}
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "- {name: r%d, tools: t%d, %s}\n", i, i, kinds[i%len(kinds)])
	}
	return "rules:\n" + text.String()
}

// BenchmarkPages times each page with 1,000 rules that were busy in every minute, after 100,000 callers were refused.
func BenchmarkPages(b *testing.B) {
	const rules, callers = 1000, 100_000
	r := newReplica(b, manyRules(rules)+"- {name: first, per: user, rate: 1/h}")
	for i := range callers {
		r.call(2, fmt.Sprintf("user=u%d&api_key=k%d&address=10.%d.%d.1", i, i, i/256%256, i%256), fmt.Sprint("t", i%rules), small)
	}
	for range metrics.Minutes {
		for i := range rules {
			r.Metrics.Of(r.policy).Rule(fmt.Sprint("r", i)).Admitted.Add(100)
			r.Metrics.Of(r.policy).Rule(fmt.Sprint("r", i)).Refused.Add(10)
		}
		r.Metrics.EndMinute(r.Policies.Loaded())
	}
	for name, target := range map[string]string{"overview": "", "caller": "caller?is.user=u99999"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(r.open(target).html))/1000, "kB")
			}
		})
	}
}
