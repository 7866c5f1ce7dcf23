package metrics

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"mcplimit/engine/observe"
	"mcplimit/policy"
)

func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, problems := policy.Parse("p.yaml", []byte(text))
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	return p
}

// gather returns the series of one metric by their label values, in the order of the labels' names.
func gather(t *testing.T, m *Metrics, name string) map[string]*dto.Metric {
	t.Helper()
	families, err := m.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]*dto.Metric{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == prefix+name {
				var values []string
				for _, label := range metric.GetLabel() {
					values = append(values, label.GetValue())
				}
				series[strings.Join(values, " ")] = metric
			}
		}
	}
	return series
}

func pass(m *Metrics, minutes int, loaded ...*policy.Policy) {
	for range minutes {
		m.EndMinute(loaded)
	}
}

func TestTheManualListsEveryMetricWithItsLabels(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "| `mcplimit_…` |")
	section, _, _ = strings.Cut(section, "\n\n")
	listed, registered := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|(.*?)\\|").FindAllStringSubmatch(section, -1) {
		for name := range strings.SplitSeq(row[1], ", ") {
			listed[strings.Trim(name, "`")] = strings.NewReplacer("`", "", " ", "").Replace(row[2])
		}
	}
	descs := make(chan *prometheus.Desc, 1000)
	New(1).Registry.Describe(descs)
	close(descs)
	for desc := range descs {
		if m := regexp.MustCompile(`fqName: "mcplimit_(\w+)".*variableLabels: \{(.*?)}`).FindStringSubmatch(desc.String()); m != nil {
			registered[m[1]] = m[2]
		}
	}
	if len(registered) == 0 || !maps.Equal(listed, registered) {
		t.Errorf("the manual has\n%v\nand the registry\n%v", listed, registered)
	}
}

func TestCountingAnAdmittedCallAllocatesNothing(t *testing.T) {
	m, p := New(1), parse(t, `rules: [{name: a, rate: 1/m}]`)
	if n := testing.AllocsPerRun(100, func() {
		counts := m.Of(p)
		counts.Rule("a").Admitted.Add(1)
		counts.Rule("a").Result(observe.FatePassed, 5000)
		counts.Fallback("a", "user")
		counts.Request("search", true, observe.Allowed)
		counts.Request("past the bound", true, observe.Allowed)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestHistogramsCountAValueInTheBucketThatEndsWithIt(t *testing.T) {
	m := New(1)
	r := m.named("p").Rule("a")
	for i, size := range []int{0, 256, 257, 1024, 16 << 20, 16<<20 + 1} {
		r.Result(observe.Fate(i)%SizeClasses, size)
	}
	for _, d := range []time.Duration{5 * time.Millisecond, 6 * time.Millisecond, time.Hour} {
		r.Waited(d)
	}
	for name, want := range map[string]string{
		"result_bytes": "256:2 1024:4 4096:4 16384:4 65536:4 262144:4 1.04858e+06:4 4.1943e+06:4 1.67772e+07:5 of 6, 33555970.000",
		"wait_seconds": "0.005:1 0.015:2 0.045:2 0.135:2 0.405:2 1.215:2 3.645:2 10.935:2 32.805:2 of 3, 3600.011",
	} {
		var got strings.Builder
		h := gather(t, m, name)["p a"].GetHistogram()
		for _, b := range h.GetBucket() {
			fmt.Fprintf(&got, "%.6g:%d ", b.GetUpperBound(), b.GetCumulativeCount())
		}
		if fmt.Fprintf(&got, "of %d, %.3f", h.GetSampleCount(), h.GetSampleSum()); got.String() != want {
			t.Errorf("%s is %s", name, &got)
		}
	}
}

func TestARuleShowsZerosForWhatItMayCount(t *testing.T) {
	m := New(1)
	counts := m.Of(parse(t, `rules: [{name: t, timeout: 1s}, {name: s, rate: 1/m, shadow: true}, {name: c, concurrency: 1, wait: 1s}, {name: r, result: 1KB}]`))
	for _, rule := range []string{"t", "s", "c", "r"} {
		counts.Rule(rule).Admitted.Add(1)
	}
	for name, want := range map[string]string{
		"refusals_total": "p c,p r,p s,p t", "timeouts_total": "p t", "shadow_refusals_total": "p s", "slots_in_use": "p c", "wait_seconds": "p c", "results_shrunk_total": "p r",
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(gather(t, m, name))), ","); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
}

func TestTheHistoryHoldsTheLastHourByMinute(t *testing.T) {
	m, p := New(1), parse(t, `rules: [{name: a, result: 1KB}]`)
	pass(m, 3, p)
	for minute := 1; minute <= 150; minute++ {
		r := m.Of(p).Rule("a")
		r.Admitted.Add(uint64(minute))
		r.Refused.Add(1)
		r.Result(observe.FateShrunk, 100)
		history, seen := m.History()
		want := Hour{}
		for i := range min(minute, Minutes) {
			want.ByMinute[Minutes-1-i] = Calls{Admitted: uint64(minute - i), Refused: 1} //nolint:gosec // i is less
			want.Admitted += want.ByMinute[Minutes-1-i].Admitted
			want.Refused++
			want.Sizes[observe.FateShrunk][1]++
		}
		if got := history["p"].Rules["a"]; *got != want || seen != min(minute+3, Minutes) {
			t.Fatalf("in minute %d, of %d seen:\n got %v\nwant %v", minute, seen, *got, want)
		}
		pass(m, 1, p)
	}
}

func TestLabelsAreBoundedAndLoseNoCount(t *testing.T) {
	const workers, policies, each = 4, 12, 12
	const mostPolicies, most = 10, 100
	m := New(each)
	r := &m.room
	r.policies.Store(mostPolicies)
	r.rules.Store(most)
	r.policyTools.Store(most)
	r.identities.Store(most)
	var work sync.WaitGroup
	for range workers {
		work.Go(func() {
			for i := range policies * each {
				counts, name := m.Of(&policy.Policy{Name: fmt.Sprint(i / each)}), fmt.Sprint(i%each)
				counts.Rule(name).Refused.Add(1)
				counts.Fallback(name, "user")
				counts.Request(name, true, observe.Allowed)
			}
		})
	}
	work.Wait()
	for _, name := range []string{"refusals_total", "identity_fallbacks_total", "requests_total"} {
		series, sum := gather(t, m, name), 0.0
		for _, s := range series {
			sum += s.GetCounter().GetValue()
		}
		if len(series) > most+mostPolicies+1 || sum != workers*policies*each {
			t.Errorf("%s has %d series that sum to %v", name, len(series), sum)
		}
	}
	if history, _ := m.History(); len(history) != mostPolicies+1 {
		t.Errorf("%d policies have labels", len(history))
	}
	pass(m, Minutes+1)
	if r.policies.Load() != mostPolicies || r.rules.Load() != most || r.policyTools.Load() != most || r.identities.Load() != most {
		t.Errorf("after an idle hour there is room for %d, %d, %d and %d", r.policies.Load(), r.rules.Load(), r.policyTools.Load(), r.identities.Load())
	}
}

func TestOnlyIdleLabelsThatAreNotInForceAreFreed(t *testing.T) {
	m := New(1)
	before, file := parse(t, `rules: [{name: kept, rate: 1/m}, {name: renamed, rate: 1/m}, {name: running, concurrency: 1}]`), parse(t, `rules: [{name: kept, rate: 1/m}]`)
	busy, idle := parse(t, `{name: busy, rules: [{name: rare, rate: 1/m}]}`), parse(t, `{name: idle, rules: [{name: a, rate: 1/m}]}`)
	for _, p := range []*policy.Policy{before, busy, idle} {
		for _, r := range p.Rules {
			m.Of(p).Rule(r.Limits()[0].Rule).Admitted.Add(1)
		}
		m.Of(p).Request("", true, observe.Allowed)
	}
	m.Of(before).Rule("running").Slots.Add(1)
	want := func(labels string) {
		t.Helper()
		if got := strings.Join(slices.Sorted(maps.Keys(gather(t, m, "matches_total"))), ","); got != labels {
			t.Errorf("got %s, want %s", got, labels)
		}
	}
	pass(m, Minutes-1, file)
	want("busy rare,idle a,p kept,p renamed,p running")
	m.Of(busy).Request("", true, observe.Allowed)
	pass(m, 2, file)
	want("busy rare,p kept,p running")
}
