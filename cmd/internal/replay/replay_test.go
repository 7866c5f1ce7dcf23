package replay

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcplimit/engine/observe"
	"mcplimit/engine/simulate"
	"mcplimit/policy"
	"mcplimit/service/capture"
	"mcplimit/service/metrics"
	"mcplimit/service/telemetry"
)

const identities = `
name: live
endpoints: /mcp
identity:
  user: {claim: sub}
  api_key: {header: x-api-key}
  key_rpm: {claim: rpm}
  plan: {claim: plan, default: free}
  scopes: {claim: scope, split: " "}
`

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, problems := policy.Parse("draft.yaml", []byte(text))
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

// traffic is a seeded stream of calls that overlap, fail, repeat and hang up.
type traffic struct {
	calls, callers int
	gap            time.Duration // the mean time between calls
	replicas       int           // each has its own counters, so more than one suits only a policy without any
	// outcomes counts what became of the calls, as "decision rule".
	outcomes map[string]int
}

type script struct {
	reply    simulate.Reply
	outcomes map[string]int
}

func (s script) Answer(*simulate.Run) simulate.Reply { return s.reply }

func (s script) Ended(r *simulate.Run) {
	rule := ""
	if r.Refusal != nil {
		rule = r.Refusal.Rule
	}
	s.outcomes[r.Decision()+" "+rule]++
}

func (tr *traffic) next(random *rand.Rand) (simulate.Call, *simulate.Run) {
	n := int(float64(tr.callers) * random.Float64() * random.Float64())
	call := simulate.Call{
		Identities: simulate.Values{"address": {fmt.Sprintf("10.0.%d.%d", n/256%256, n%256)}},
		Claims:     simulate.Values{"sub": {fmt.Sprint("user ", n)}, "rpm": {fmt.Sprint(5 + n)}},
		Headers:    simulate.Values{"x-api-key": {fmt.Sprint("hunter", n)}},
		Tool:       []string{"search", "search", "read", "send"}[random.IntN(4)],
		Arguments:  fmt.Sprintf(`{"limit": %d, "key": "k%d"}`, 1+random.IntN(12)/10*30, random.IntN(40)),
	}
	if n%3 == 1 {
		call.Claims["plan"], call.Claims["scope"] = []string{"pro"}, []string{strings.Repeat("other:scope ", 12) + "send"}
	}
	if call.Tool == "read" {
		call.Arguments = `{}`
	}
	s := script{simulate.Success(simulate.TextResult(`{"a":"b"}`, `,"structuredContent":{"a":"b"}`)), tr.outcomes}
	run := &simulate.Run{Takes: time.Duration(random.ExpFloat64()*8e5) * time.Microsecond}
	switch random.IntN(20) {
	case 0:
		s.reply = simulate.Sized(0, simulate.Failed)
	case 1:
		s.reply = simulate.Reply{Status: 503}
	case 2:
		s.reply = simulate.Success(simulate.TextResult("", `,"structuredContent":{"a":"`+strings.Repeat("x", random.IntN(1500))+`"}`))
	case 3:
		s.reply.Status = 0
	}
	run.Script = s
	return call, run
}

// serve runs the traffic under a policy, and returns a directory of captures for each replica.
func (tr *traffic) serve(t testing.TB, text string) (dirs []string) {
	t.Helper()
	p, random, now := parse(t, identities+text), rand.New(rand.NewPCG(1, 2)), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC) //nolint:gosec // seeded
	tr.outcomes = map[string]int{}
	var worlds []*simulate.World
	var writers []*capture.Writer
	for i := range max(tr.replicas, 1) {
		dirs = append(dirs, t.TempDir())
		worlds, writers = append(worlds, simulate.NewWorld(now, simulate.NewStore())), append(writers, capture.NewWriter(dirs[i], func(err error) { t.Error(err) }))
		worlds[i].Observe(&telemetry.Observer{Metrics: metrics.New(1), Log: slog.New(slog.DiscardHandler), Captures: writers[i]})
	}
	ended, end := context.WithCancel(t.Context())
	end()
	for i := range tr.calls {
		now = now.Add(time.Microsecond + time.Duration(random.ExpFloat64()*float64(tr.gap)).Truncate(time.Microsecond))
		call, run := tr.next(random)
		request, err := call.Under(p)
		if err != nil {
			t.Fatal(err)
		}
		worlds[i%len(worlds)].Advance(now)
		if worlds[i%len(worlds)].Start(request, run); i/len(worlds)%1000 == 0 {
			writers[i%len(worlds)].Run(ended)
		}
	}
	for i := range worlds {
		worlds[i].Finish()
		writers[i].Run(ended)
	}
	return dirs
}

func replay(t testing.TB, dirs []string, draft string) *Report {
	t.Helper()
	report, err := Run(t.Context(), Options{Paths: dirs, Draft: parse(t, draft)})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

const everyKind = `
prompts: {per: user, calls: 3, gap: 2s}
rules:
  - {name: calls, per: user, rate: 12/minute, refund: true, wait: 1s, tools: [read, search], overrides: [{when: {plan: pro}, rate: 50/minute}]}
  - {name: own, tools: search, per: api_key, rate: 9/20s, from: key_rpm, overrides: [{when: {api_key: hunter2}, rate: 0}]}
  - {name: rows, tools: search, per: address, quota: 90/minute, cost: {argument: limit}}
  - {name: prompts, per: user, quota: 35/hour, count: prompts}
  - {name: slots, per: user, concurrency: 2, wait: 200ms, linger: 1s}
  - {name: loops, tools: read, per: user, repeats: 2/m}
  - {name: scope, tools: send, require: {scopes: send}}
  - {name: once, tools: send, per: user, idempotency: {argument: key}}
  - {name: pages, tools: send, bounds: {limit: {max: 25}}}
  - {name: size, tools: search, arguments: 26}
  - {name: body, tools: send, when: {user: user 1}, body: 109}
  - {name: time, timeout: 3s}
  - {name: results, result: 600, overrides: [{tools: search, shrink: {shorten: a}}]}
`

func smallTraffic() *traffic { return &traffic{calls: 1500, callers: 8, gap: 200 * time.Millisecond} }

func TestADraftDecidesAsItWouldHaveInService(t *testing.T) {
	t.Parallel()
	tr := smallTraffic()
	tr.replicas = 3
	dirs := tr.serve(t, `capture: {keep: 1h}`)
	report := replay(t, dirs, identities+everyKind)
	tr.replicas = 1
	tr.serve(t, everyKind)
	got := map[string]int{}
	for _, d := range report.Decisions {
		got[d.Draft+" "+d.Rule] += d.Calls
	}
	if diff := cmp.Diff(tr.outcomes, got); diff != "" {
		t.Error(diff)
	}
	for _, r := range report.Rules {
		if r.Override == 0 && tr.outcomes["refused "+r.Name] == 0 {
			t.Errorf("the traffic never meets the rule %s", r.Name)
		}
	}
	if text := fmt.Sprint(report); strings.Contains(text, "hunter") {
		t.Errorf("the report shows a key: %s", text)
	}
}

func TestThePolicyThatCapturedChangesNothing(t *testing.T) {
	t.Parallel()
	rules := strings.Replace(everyKind, ", overrides: [{tools: search, shrink: {shorten: a}}]", "", 1)
	rules = strings.Replace(rules, "{name: loops, tools: read,", "{name: loops, tools: none,", 1) // a refused result is not captured
	report := replay(t, smallTraffic().serve(t, rules+`capture: {keep: 1h}`), identities+rules)
	for _, d := range report.Decisions {
		if d.Draft != d.Recorded {
			t.Errorf("%+v", d)
		}
	}
	if report.Calls != 1500 || len(report.Decisions) < 12 {
		t.Errorf("%d calls, %v", report.Calls, report.Decisions)
	}
}

func TestWhatWasCutOffGivesOnlyALowerBound(t *testing.T) {
	t.Parallel()
	const line = `{"time":"2100-01-01T00:00:0%d.000000Z","duration_ms":%d,"wait_ms":0,"policy":"live","tool":"a","identities":{},"sources":{},"decision":"refused",%s}` + "\n"
	dir := t.TempDir()
	text := fmt.Sprintf(line, 0, 1000, `"rule":"time"`) + fmt.Sprintf(line, 5, 1, `"rule":"results","result_size":300000,"result_unfinished":true`)
	if err := os.WriteFile(filepath.Join(dir, "live.jsonl"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	report := replay(t, []string{dir}, "rules: [{name: time, timeout: 2s}, {name: results, result: 2MB}]")
	if got := fmt.Sprint(report.Decisions, report.Rules[0].Smallest.For100, report.Rules[1].Smallest.For99); got !=
		"[{{refused undecided } 2}] {1.001 1.001s or more true} {300000 300000 bytes or more true}" {
		t.Error(got)
	}
}

func TestTheSmallestLimitsAreTheSmallest(t *testing.T) {
	t.Parallel()
	dirs := (&traffic{calls: 400, callers: 150, gap: 10 * time.Millisecond}).serve(t, `capture: {keep: 1h}`)
	spread := 0
	for _, rule := range []string{
		"per: user, rate: %v/10s, refund: true", "per: user, quota: %v/minute, cost: {argument: limit}", "per: user, concurrency: %v, linger: 1s",
		"per: user, repeats: %v/m", "rate: %v/s", "result: %v", "result: %v, measure: copy", "timeout: %vms", "arguments: %v", "body: %v",
	} {
		with := func(n float64) Rule {
			return replay(t, dirs, identities+"rules: [{name: a, "+fmt.Sprintf(rule, n)+"}]").Rules[0]
		}
		s := with(3).Smallest
		most, all := s.For99.Value, s.For100.Value
		if strings.HasPrefix(rule, "timeout") {
			most, all = float64(int(most*1000+0.5)), float64(int(all*1000+0.5))
		}
		if at, below := with(all), with(all-1); at.Refusals > 0 || below.Refusals == 0 {
			t.Errorf("%s: %v refuses %d calls, and one less %d", rule, all, at.Refusals, below.Refusals)
		}
		if most == all {
			continue
		}
		spread++
		if at, below := len(with(most).Refused), len(with(most-1).Refused); at > s.Callers/100 || below <= s.Callers/100 {
			t.Errorf("%s: %v refuses %d of %d callers, and one less %d", rule, most, at, s.Callers, below)
		}
	}
	if spread < 3 {
		t.Errorf("only %d rules have a caller in the last percent", spread)
	}
}

func TestWhatWasNotCapturedIsNotJudged(t *testing.T) {
	t.Parallel()
	dirs := (&traffic{calls: 300, callers: 8, gap: time.Second}).serve(t, `capture: {max: 8}`)
	report := replay(t, dirs, `
endpoints: /mcp
identity:
  person: {claim: sub}
  org: {claim: org}
  plan: {claim: tier}
  prefix: {header: x-api-key, pattern: "^(...)"}
  channel: {argument: channel}
  verb: {identity: tool, pattern: "^(s)"}
rules:
  - {name: renamed, per: person, rate: 1000/h}
  - {name: derived, per: verb, rate: 1000/h}
  - {name: new, per: org, rate: 0}
  - {name: token, per: token, rate: 0}
  - {name: redefined, when: {plan: free}, rate: 0}
  - {name: secret, per: prefix, rate: 0}
  - {name: argument, tools: search, per: channel, rate: 0}
  - {name: bounds, tools: search, bounds: {a: {required: true}}}
  - {name: header, per: person, idempotency: {header: idempotency-key}}
  - {name: copy, result: 200, measure: copy}`)
	got := map[string]string{}
	for _, r := range report.Rules {
		if got[r.Name] = fmt.Sprint(r.Refusals); r.Unjudged != nil {
			got[r.Name] += ", " + r.Unjudged[0].Why
		}
	}
	if diff := cmp.Diff(map[string]string{
		"renamed": "0", "derived": "0", "new": `0, the identity "org" was not captured`, "token": `0, the identity "token" was not captured`,
		"redefined": `0, the identity "plan" had another definition when it was captured`, "secret": `0, the identity "prefix" was not captured`,
		"argument": "0, the arguments were cut short in the capture", "bounds": "0, the arguments were cut short in the capture",
		"header": "0, headers are not captured", "copy": "0, " + noResult,
	}, got); diff != "" {
		t.Error(diff)
	}
	for _, d := range report.Decisions {
		if d.Draft != Undecided {
			t.Errorf("%+v", d)
		}
	}
}

func TestARuleIsJudgedForJustTheCallsWhoseArgumentsAreWhole(t *testing.T) {
	t.Parallel()
	dirs := (&traffic{calls: 300, callers: 8, gap: time.Second}).serve(t, `capture: {max: 50}`) // cuts some of one tool's arguments
	rules := replay(t, dirs, identities+`rules:
  - {name: all, tools: search, rate: 1000/h}
  - {name: rows, tools: search, rate: 100000/h, cost: {argument: limit}}`).Rules
	all, rows := rules[0], rules[1]
	if rows.Calls == 0 || len(rows.Unjudged) != 1 || rows.Calls+rows.Unjudged[0].Calls != all.Calls {
		t.Errorf("of %d calls, %d were judged, and these not: %v", all.Calls, rows.Calls, rows.Unjudged)
	}
}

func TestACallThatNeverRanIsOnlyAdmitted(t *testing.T) {
	t.Parallel()
	dirs := (&traffic{calls: 50, callers: 1, gap: time.Second}).serve(t, "capture: {keep: 1h}\nrules: [{name: closed, rate: 0}]")
	want := []Count{{Change{Recorded: observe.Refused, Draft: Admitted}, 50}}
	if diff := cmp.Diff(want, replay(t, dirs, identities+"rules: [{name: results, result: 1KB}]").Decisions); diff != "" {
		t.Error(diff)
	}
}

func TestTheOrderOfLinesMakesNoDifference(t *testing.T) {
	t.Parallel()
	dirs := smallTraffic().serve(t, `capture: {keep: 1h}`)
	files, _ := filepath.Glob(filepath.Join(dirs[0], "*"))
	lines := map[string]bool{}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			lines[strings.TrimSpace(line)+"\r\n"] = true
		}
	}
	var shuffled strings.Builder
	for line := range maps.Keys(lines) {
		shuffled.WriteString(line)
	}
	file := filepath.Join(t.TempDir(), "all.txt")
	if err := os.WriteFile(file, []byte("\ufeff"+strings.TrimSpace(shuffled.String())), 0o600); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(replay(t, append(dirs, files[0]), identities+everyKind), replay(t, []string{file}, identities+everyKind)); diff != "" {
		t.Error(diff)
	}
}

const fiveRules = `
rules:
  - {name: calls, per: user, rate: 30/minute, overrides: [{when: {plan: pro}, rate: 60/minute}]}
  - {name: day, per: user, quota: 10000/day}
  - {name: at-once, per: user, concurrency: 4, wait: 3s}
  - {name: time, timeout: 55s}
  - {name: results, result: 64KiB}
`

// BenchmarkReplay times a call of 1,000 callers under five rules, and gives the
// largest live heap. Run it with -benchtime 1000000x for a million.
func BenchmarkReplay(b *testing.B) {
	dirs := (&traffic{calls: b.N, callers: 1000, gap: 10 * time.Millisecond, replicas: 3}).serve(b, `capture: {keep: 1d}`)
	var heap uint64
	next := 0.0
	options := Options{Paths: dirs, Draft: parse(b, identities+fiveRules), Progress: func(share float64) {
		if share > next {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap, next = max(heap, stats.HeapAlloc), share+0.1
		}
	}}
	b.ReportAllocs()
	b.ResetTimer()
	if report, err := Run(b.Context(), options); err != nil || report.Calls != b.N {
		b.Fatal(report, err)
	}
	b.ReportMetric(float64(heap)/(1<<20), "live-MiB")
}
