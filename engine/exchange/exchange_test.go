package exchange

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

// world is an engine and a clock that the test sets.
type world struct {
	testing.TB
	engine *Engine
	policy *policy.Policy
	now    time.Time
	woken  int
	// caller, who is ann if nil, sends these headers too.
	caller  claims
	headers mcp.Headers
}

// claims is a proxy that has verified a token.
type claims map[string]string

func (c claims) Attribute(string) []string        { return []string{cmp.Or(c["address"], "127.0.0.1:1")} }
func (claims) Metadata(string, []string) []string { return nil }
func (c claims) Claim(name string) []string       { return strings.Fields(c[name]) }

func newWorld(tb testing.TB, text string) *world {
	tb.Helper()
	p, problems, err := policy.ReadFile(text)
	if strings.Contains(text, ":") {
		err = nil
		p, problems = policy.Parse("test.yaml", []byte(text))
	}
	s, storeErr := embedded.Open(embedded.Options{})
	if err = errors.Join(err, problems.Err(), storeErr); err != nil {
		tb.Fatal(err)
	}
	engine := &Engine{Store: s, Limits: DefaultLimits(), Observer: observe.Nobody{}, Log: slog.New(slog.DiscardHandler)}
	return (&world{TB: tb, engine: engine, policy: p}).at("2028-01-10T12:00:00Z")
}

func (w *world) at(moment string) *world {
	now, err := time.Parse(time.RFC3339Nano, moment)
	if w.now = now; err != nil {
		w.Fatal(err)
	}
	return w
}

func (w *world) after(d time.Duration) *world {
	w.now = w.now.Add(d)
	return w
}

const aCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":{"limit":4,"key":"k"}}}`

var ann = claims{"sub": "ann", "org": "acme", "client_id": "app", "key_id": "k", "plan": "business"}

func (w *world) send(path, body string) (*Exchange, Step) {
	x := w.begin(path)
	return x, x.RequestBody(w.now, body, true)
}

func (w *world) begin(path string) *Exchange {
	headers, caller := append(mcp.Headers{{Name: ":method", Value: "POST"}, {Name: ":path", Value: path}}, w.headers...), w.caller
	if caller == nil {
		caller = ann
	}
	x := w.engine.Begin(w.now, w.policy, headers, caller, Link{Wake: func() { w.woken++ }})
	x.RequestHeaders(w.now, false)
	return x
}

func head(media string) mcp.Headers {
	return mcp.Headers{{Name: ":status", Value: "200"}, {Name: "content-type", Value: media}}
}

// exchange runs a request to its end, and returns the body that the client gets.
func (w *world) exchange(path, body, media string, chunks ...string) (_ string, forwarded bool) {
	x, step := w.send(path, body)
	defer x.Close(w.now)
	if step.Do != Forward || step.Detach {
		return step.Body, step.Do == Forward
	}
	var out strings.Builder
	step = x.ResponseHeaders(w.now, head(media), false)
	for i := 0; i < len(chunks) && !step.End; i++ {
		step = x.ResponseBody(w.now, chunks[i], i == len(chunks)-1)
		out.WriteString(step.Body)
	}
	return out.String(), true
}

func (w *world) allowed(n int) *world {
	w.Helper()
	for i := range n {
		if body, forwarded := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{}}`); !forwarded {
			w.Fatalf("at %v, call %d of %d: %s", w.now, i+1, n, body)
		}
	}
	return w
}

// denied wants a refusal with these facts: its rule, retry_after and resets_at, as far as given.
func (w *world) denied(facts string) *world {
	w.Helper()
	body, _ := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{}}`)
	if got := gjson.Get(body, "result._meta.mcplimit/refusal.[rule,retry_after,resets_at]").Raw; !strings.HasPrefix(got, "["+facts) {
		w.Fatalf("at %v, want a refusal with %s, got %s", w.now, facts, body)
	}
	return w
}

func TestARateHoldsAcrossTheTurnOfAMinute(t *testing.T) {
	w := newWorld(t, `rules: [{name: calls, rate: 30/minute}]`).at("2028-01-10T12:00:59.9Z").allowed(30).at("2028-01-10T12:01:00.1Z")
	for range 30 {
		w.denied(`"calls",60,"2028-01-10T12:02:00Z"`)
	}
	w.at("2028-01-10T12:01:59.899Z").denied(`"calls",1,`).after(time.Millisecond).allowed(30).denied(`"calls",60,`)
}

func TestAnAddressIsFoundInItsNetwork(t *testing.T) {
	w := newWorld(t, `
identity: {caller: {identity: address}}
rules:
  - {name: closed, rate: 0, when: {caller: [10.0.0.0/8, 192.0.2.7, "2001:db8::/48"]}, overrides: {when: {caller: 10.1.0.0/16}, rate: unlimited}}`)
	for _, address := range []string{"10.2.3.4:1", "[::ffff:10.0.0.1]:1", "192.0.2.7:1", "[2001:db8:0:9::1]:1"} {
		w.as(claims{"address": address}).denied(`"closed"`)
	}
	for _, address := range []string{"10.1.3.4:1", "11.0.0.1:1", "192.0.2.8:1", "[2001:db8:1::1]:1", "@socket"} {
		w.as(claims{"address": address}).allowed(1)
	}
}

func TestTheLongestWaitAnswersRoundedUp(t *testing.T) {
	w := newWorld(t, `rules: [{name: second, rate: 1/s}, {name: minute, quota: 1/minute}, {name: blink, rate: 1/100ms}]`)
	w.at("2028-01-10T12:00:58.1Z").allowed(1).denied(`"minute",2,"2028-01-10T12:01:00Z"`).after(2 * time.Second).allowed(1)
}

func TestQuotasFollowTheUTCCalendar(t *testing.T) {
	for _, c := range [][3]string{
		{"month", "2027-01-31T23:59:59Z", "2027-02-01T00:00:00Z"},
		{"month", "2028-02-29T00:00:00Z", "2028-03-01T00:00:00Z"},
		{"month", "2028-02-28T12:00:00Z", "2028-03-01T00:00:00Z"},
		{"month", "2028-01-01T01:00:00+02:00", "2028-01-01T00:00:00Z"},
		{"week", "2027-01-03T23:00:00Z", "2027-01-04T00:00:00Z"},
		{"week", "2027-01-04T00:00:00Z", "2027-01-11T00:00:00Z"},
		{"day", "2027-03-27T22:30:00-05:30", "2027-03-29T00:00:00Z"},
		{"hour", "2027-01-04T10:59:00+05:45", "2027-01-04T06:00:00Z"},
	} {
		w := newWorld(t, `rules: [{name: q, quota: 1/`+c[0]+`}]`).at(c[1]).allowed(1)
		began := w.now
		wait := w.at(c[2]).now.Sub(began)
		w.at(c[1]).denied(fmt.Sprintf(`"q",%d,%q`, wait/time.Second, c[2])).at(c[2]).after(-1).denied(`"q",1,`).after(1).allowed(1)
	}
}

func TestPromptsAtThePublishedNumbers(t *testing.T) {
	w := newWorld(t, "../../examples/prompts-and-plans/policy.yaml")
	w.policy.Rules = w.policy.Rules[:2] // the two quotas; ann's plan has none of its own, so 10 a day
	const gap = 2 * time.Minute
	for range 9 {
		w.after(gap + 1).allowed(1)
	}
	w.at("2028-01-10T23:30:00Z").allowed(1)
	for range 10 {
		w.after(gap).allowed(1) // the tenth prompt goes on
	}
	w.after(gap + 1).denied(`"mcp-prompts-day"`)

	// A prompt belongs to the day on which it began.
	w.at("2028-01-11T23:59:00Z").allowed(1).after(gap).allowed(24).allowed(10 * 25).denied(`"mcp-prompts-day"`)
	for range 7 {
		w.after(24 * time.Hour).allowed(10 * 25)
	}
	w.after(24 * time.Hour).allowed(9 * 25).denied(`"mcp-prompts-month"`).at("2028-02-01T00:00:00Z").allowed(1)
}

func TestAListIsRereadAtThePublishedIntervals(t *testing.T) {
	for ttl, want := range map[string]time.Duration{"null": 15 * time.Minute, "1000": 15 * time.Minute, "3600000": time.Hour, "1e300": 6 * time.Hour} {
		w := newWorld(t, "../../examples/gateway/policy.yaml")
		fetched := func(w *world) bool {
			_, forwarded := w.exchange("/gateway/crm/mcp", `{"id":1,"method":"tools/list"}`, mcp.JSON, `{"id":1,"result":{"tools":[],"ttlMs":`+ttl+`}}`)
			return forwarded
		}
		if !fetched(w) || fetched(w.after(want-1)) || !fetched(w.after(1)) {
			t.Errorf("with ttlMs %s the list is not read again after exactly %v", ttl, want)
		}
	}
}

func TestAListFetchedAcrossASyncIsNotKept(t *testing.T) {
	w := newWorld(t, `catalog: {reread: {every: 1h}}`)
	x, _ := w.send("/mcp", `{"id":1,"method":"tools/list"}`)
	w.engine.Sync("")
	x.ResponseHeaders(w.now, head(mcp.JSON), false)
	x.ResponseBody(w.now, `{"id":1,"result":{"tools":[]}}`, true)
	if _, step := w.send("/mcp", `{"id":1,"method":"tools/list"}`); step.Do != Forward {
		t.Errorf("got %+v", step)
	}
}

func TestAStreamsHeadIsHeldAsLongAsClientsWait(t *testing.T) {
	for limit, want := range map[string]Action{"60s": Answer, "61s": Relay} {
		w := newWorld(t, `rules: [{name: time, timeout: `+limit+`}]`)
		x, _ := w.send("/mcp", aCall)
		x.ResponseHeaders(w.now, head(mcp.EventStream), false)
		due := map[Action]time.Duration{Answer: time.Minute, Relay: 30 * time.Second}[want]
		if early := x.Wake(w.now.Add(due - 1)); early.Do != Wait || x.Deadline().Sub(w.now) != due || x.Wake(x.Deadline()).Do != want {
			t.Errorf("under a limit of %s, nothing or the wrong thing happens after %v", limit, due)
		}
	}
}

func TestWaitersForARateGoInOrder(t *testing.T) {
	w := newWorld(t, `rules: [{name: calls, rate: 1/10s, wait: 25s}]`).allowed(1)
	first, _ := w.send("/mcp", aCall)
	second, _ := w.send("/mcp", aCall)
	w.denied(`"calls",30,`) // its turn would be the third
	w.after(10 * time.Second)
	if first.Deadline() != w.now || second.Wake(w.now).Do != Wait {
		t.Fatal("the second waiter did not let the first go")
	}
	if first.Wake(w.now).Do != Forward || second.Wake(w.after(10*time.Second).now).Do != Forward {
		t.Error("a waiter missed its turn")
	}
}

func TestAWaiterDoesNotBlockAHigherLimit(t *testing.T) {
	w := newWorld(t, `{identity: {plan: {argument: key}}, rules: [{name: slots, concurrency: 1, wait: 1m, overrides: [{when: {plan: pro}, concurrency: 2}]}]}`)
	pro := strings.Replace(aCall, `"k"`, `"pro"`, 1)
	w.send("/mcp", aCall)
	free, _ := w.send("/mcp", aCall)
	running, admitted := w.send("/mcp", pro)
	waiting, _ := w.send("/mcp", pro)
	if running.Close(w.now); admitted.Do != Forward || w.woken != 2 || free.Wake(w.now).Do != Wait || waiting.Wake(w.now).Do != Forward {
		t.Errorf("the first call got %+v, and %d waiters were woken", admitted, w.woken)
	}
}

func TestABudgetThatShrinksSparesTheOthersARefusal(t *testing.T) {
	w := newWorld(t, `rules: [{name: rigid, result: 300}, {name: flexible, result: 400, shrink: {drop: a}}]`)
	reply := func(a, b int) string {
		got, _ := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{"structuredContent":{"a":"`+strings.Repeat("x", a)+`","b":"`+strings.Repeat("x", b)+`"}}}`)
		return got
	}
	if shrunk, refused := reply(500, 1), reply(500, 250); !strings.Contains(shrunk, "Left out a") || !strings.Contains(refused, `"rule":"rigid"`) {
		t.Errorf("got %s and %s", shrunk, refused)
	}
}

func TestOddRepliesGetPastNothing(t *testing.T) {
	w := newWorld(t, `rules: [{name: r, result: 1MB, overrides: [{tools: search, result: 60}]}, {name: q, tools: hidden, require: {tool: a}}, {name: c, rate: 1/s, refund: true}]`)
	long := strings.Repeat("x", earlyFrom)
	for _, c := range [][]string{
		{`{"id":1,"method":"tools/list"}`, mcp.JSON, `{"id":1,"result":{"tools":[{"name":"hidden"}]}} {}`},
		{aCall, mcp.JSON, `{"id":1,"error":{"message":"` + long, `"}}`}, // is refunded, or the next would not pass
		{aCall, mcp.EventStream, `data: {"id":"1","result":{"hidden":"` + long[:100] + `"}}`},
	} {
		if got, forwarded := w.exchange("/mcp", c[0], c[1], c[2:]...); !forwarded || !strings.Contains(got, "The call ran") {
			t.Errorf("%.60s became %.200s", c[2], got)
		}
	}
}

func TestEventsSplitAnywhereGiveTheSameStream(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 60}]`)
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		for _, result := range []string{`{}`, `{"a":"` + strings.Repeat("é", 30) + `"}`} {
			stream := strings.ReplaceAll("\uFEFFid: 1|data:||: ping||data: {\"method\":\"m\"}||id: 2|data: {\"id\":1,|data: \"result\":"+result+"}||", "|", ending)
			want, _ := w.exchange("/mcp", aCall, mcp.EventStream, stream)
			if fits := len(result) == 2; fits != (want == stream) || fits == strings.Contains(want, "event: message\nid: 2\n") {
				t.Fatalf("%q became %q", stream, want)
			}
			for i := range stream {
				if got, _ := w.exchange("/mcp", aCall, mcp.EventStream, stream[:i], stream[i:]); got != want {
					t.Fatalf("split at %d, %q became %q", i, stream, got)
				}
			}
		}
	}
}

func TestAResultIsFoundInEveryPlaceThatClientsLook(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 60}]`)
	result := `{"id":1,"result":{"a":"` + strings.Repeat("x", 60) + `"}}`
	for _, stream := range []string{
		"data: " + result, // no blank line
		"\uFEFFdata:" + result + "\n\n",
		`data: [{"method":"m"},` + result + "]\n\n",
		`data: {"method":"m",` + result[1:] + "\n\n",
		`data: {"id":1,"result":{}}` + "\n\ndata: " + result + "\n\n",
		"data: " + strings.Replace(result, "1", "2", 1) + "\n\n",
		"data: " + strings.Replace(result, "result", "error", 1) + "\n\n",
	} {
		if got, _ := w.exchange("/mcp", aCall, mcp.EventStream, stream); strings.Contains(got, "xxx") || !strings.Contains(got, "The call ran") {
			t.Errorf("%q became %q", stream, got)
		}
	}
}

func TestAnEventTooLargeToHoldIsNeverDeliveredUnchecked(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 60}]`)
	w.engine.Limits.MaxResult = 1000
	for _, beginning := range []string{`"params":`, `"id":1,"result":`, `"id":1,"Result":`} {
		got, _ := w.exchange("/mcp", aCall, mcp.EventStream, `data: {"method":"m",`+beginning+`{"a":"`+strings.Repeat("x", 2000), "\"}}\n\n")
		if strings.Contains(got, "xxx") || !strings.Contains(got, "The call ran") {
			t.Errorf("with %s the client got %.200s", beginning, got)
		}
	}
}

func TestAnAnswerThatBreaksOffIsNotKept(t *testing.T) {
	w := newWorld(t, `rules: [{name: once, per: address, idempotency: {argument: key}}]`)
	w.exchange("/mcp", aCall, mcp.EventStream, `data: {"id":1,"result":{"content":[`)
	if got, forwarded := w.exchange("/mcp", aCall, mcp.JSON, ""); forwarded || !strings.Contains(got, "is unknown") {
		t.Errorf("got %s", got)
	}
}

// The files in testdata were written by this policy at the clock's start, after
// two calls. They must never be written again: every release must read them.
const storedPolicy = `
name: stored
identity: {user: {claim: sub}}
prompts: {per: user, calls: 3, gap: 2m}
rules:
  - {name: calls, tools: rate, per: [user, tool], rate: 2/minute}
  - {name: daily, tools: prompts, quota: 1/day, count: prompts}
  - {name: loops, tools: repeats, per: address, repeats: 2/minute}
  - {name: once, tools: once, per: user, idempotency: {argument: key}, keep: forever}`

func TestStoredFormat1StillOpensWhole(t *testing.T) {
	dir, w := t.TempDir(), newWorld(t, storedPolicy)
	err := os.CopyFS(dir, os.DirFS("testdata/format-1"))
	if err == nil {
		w.engine.Store, err = embedded.Open(embedded.Options{Dir: dir})
	}
	if err != nil {
		t.Fatal(err)
	}
	defer w.engine.Store.Close()
	for _, c := range [][2]string{{"rate", "Rate limit"}, {"prompts", "new"}, {"prompts", "used up"}, {"repeats", "Loop guard"}, {"once", "stored"}} {
		if got, forwarded := w.exchange("/mcp", strings.Replace(aCall, "search", c[0], 1), mcp.JSON, `{"id":1,"result":{}}`); forwarded != (c[1] == "new") || !forwarded && !strings.Contains(got, c[1]) {
			t.Errorf("%s: got %s, want %s", c[0], got, c[1])
		}
	}
}

// brokenStore fails every admission.
type brokenStore struct{ store.Store }

func (brokenStore) MayBlock(*store.Admission) bool { return false }

func (brokenStore) Admit(time.Time, *store.Admission) error { return errors.New("broken") }

func TestAKeyedCallIsNeverMadeWithoutTheStore(t *testing.T) {
	for text, want := range map[string]Action{
		`{on_store_error: refuse, rules: [{name: r, rate: 1/s}]}`:                                 Answer,
		`{on_store_error: allow, rules: [{name: r, rate: 1/s}]}`:                                  Forward,
		`{on_store_error: allow, rules: [{name: r, per: address, idempotency: {argument: key}}]}`: Answer,
	} {
		w := newWorld(t, text)
		w.engine.Store = brokenStore{}
		if _, step := w.send("/mcp", aCall); step.Do != want {
			t.Errorf("%s: got %+v", text, step)
		}
	}
}

func TestOnlyCallsThatNeedTheResponseAreWatched(t *testing.T) {
	for rule, detach := range map[string]bool{
		"rate: 1/s": true, "body: 1MB": true, "arguments: 1MB": true, "bounds: {limit: {max: 5}}": true, "require: {tool: search}": true,
		"quota: 1/day": false, "rate: 1/s, refund: true": false, "concurrency: 1": false, "timeout: 1s": false, "result: 1MB": false, "result: 1MB, shadow: true": false,
	} {
		if _, step := newWorld(t, `rules: [{name: r, `+rule+`}]`).send("/mcp", aCall); step.Do != Forward || step.Detach != detach {
			t.Errorf("%s: got %+v", rule, step)
		}
	}
}
