package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestBudgetsExampleReviewsInBrowsers(t *testing.T) {
	r := start(t, example(t, "budgets-and-429", nil))
	times(30, func() { r.send("GET", "/reviews/1", "", "Cookie: a=b; session=ann").is(202, "") })
	r.send("GET", "/reviews/1", "", "Cookie: session=ann").rateLimited("30;w=60")
	times(15, func() {
		r.send("GET", "/reviews/1", "", "Cookie: session="+newID()).is(202, "")
		r.send("GET", "/reviews/1", "").is(202, "")
	})
	r.send("GET", "/reviews/1", "", "Cookie: session=bob").rateLimited("60;w=60")
}

func TestBudgetsExampleRecipeHoldsTokensToTenMinutes(t *testing.T) {
	recipe := regexp.MustCompile("(?s)provider\n(.*?)\n```").FindStringSubmatch(readFile(t, "../examples/budgets-and-429/README.md"))
	const line, indent = "forward: true", "\n                  "
	s := example(t, "budgets-and-429", nil)
	s.edits = []string{line, line + indent + strings.ReplaceAll(recipe[1], "\n", indent)}
	r := start(t, s)
	ending := func(in time.Duration) string {
		return bearer(fmt.Sprint(`"sid":"a","client_id":"app","exp":`, time.Now().Add(in).Unix()))
	}
	r.call("a", `{}`, ending(10*time.Minute)).ok()
	r.call("a", `{}`, ending(-5*time.Second)).is(401, "")
	r.call("a", `{}`, ending(15*time.Minute)).is(401, "")
	r.call("a", `{}`, connection("a")).is(401, "")
}

func TestGatewayExampleLetsInOnlyItsPlansAndAudience(t *testing.T) {
	r := scriptedGateway(t, nil)
	free := bearer(`"key_id":"z","plan":"free"`)
	for _, path := range []string{docs, allServers} {
		for _, method := range []string{"initialize", "tools/list", "resources/read"} {
			r.send("POST", path, rpc("1", method, `{}`), free).is(200, "your plan").has("error.code", "403")
		}
		r.send("POST", path, `{"jsonrpc":"2.0","method":"notifications/initialized"}`, free).is(403, "your plan")
		r.send("GET", path, "", free).is(403, "your plan")
	}
	r.callAt(docs, "a", `{}`, bearerFor("another-application", `"key_id":"a","plan":"business"`)).is(401, "")
	r.seen.wantCalls(0)
	r.callAt(docs, "a", `{}`, strings.Replace(apiKey("a", ""), "Bearer", "bearer", 1)).ok()
}

func TestGatewayExampleCancelsACallInASessionOnDisconnect(t *testing.T) {
	r := scriptedGateway(t, nil)
	key := apiKey("a", "")
	got := r.open(t.Context(), "POST", docs, toolCall("41", "a", `{"sse":true,"progress":true,"hold":true}`), key, session)
	got.event()
	got.close()
	r.eventually("the cancellation", func() bool { return r.seen.last().method == "notifications/cancelled" })
	sent := r.seen.last()
	if !strings.Contains(sent.body, `"requestId":41`) || sent.URL.Path != "/mcp" || "Authorization: "+sent.Header.Get("Authorization") != key {
		t.Errorf("the server got %s at %s, with %v", sent.body, sent.URL, sent.Header)
	}
}

func TestGatewayExampleSaysWhyASilentStreamEndsAfterAMinute(t *testing.T) {
	s := example(t, "gateway", nil)
	s.policy = strings.Replace(s.policy, "timeout: 60s", "timeout: 62s", 1)
	s.edits = []string{"port_value: 3002}", "port_value: 3000}"}
	start(t, s).callAt(docs, "a", `{"sse":true,"hold":true}`, apiKey("a", "")).refused("upstream_timeout: ").refused("62 seconds")
}
