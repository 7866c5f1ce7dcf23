package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// collector shows Prometheus the counts of policies and rules.
type collector struct {
	metrics *Metrics

	all                                               []*prometheus.Desc
	requests, matches, admitted, refused, shadowed    *prometheus.Desc
	timedOut, shrunk, overflows, fallbacks, slotsUsed *prometheus.Desc
	wouldShrink, sizes, waits                         *prometheus.Desc
}

func newCollector(m *Metrics) *collector {
	c := &collector{metrics: m}
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		c.all = append(c.all, prometheus.NewDesc(prefix+name, help, append([]string{"policy"}, labels...), nil))
		return c.all[len(c.all)-1]
	}
	c.requests = describe("requests_total", "Requests, by what became of them.", "tool", "decision")
	c.matches = describe("matches_total", "Requests that a rule applied to.", "rule")
	c.admitted = describe("admitted_total", "Requests that a rule applied to and that were let through.", "rule")
	c.refused = describe("refusals_total", "Requests and results that a rule or a built-in limit refused.", "rule")
	c.shadowed = describe("shadow_refusals_total", "Refusals that shadow mode only recorded.", "rule")
	c.timedOut = describe("timeouts_total", "Calls that a time limit ended.", "rule")
	c.shrunk = describe("results_shrunk_total", "Results that were shrunk or sent as a fragment.", "rule")
	c.wouldShrink = describe("shadow_results_shrunk_total", "Results that shadow mode would have shrunk.", "rule")
	c.overflows = describe("overflow_calls_total", "Calls counted on a rule's shared overflow counter.", "rule")
	c.fallbacks = describe("identity_fallbacks_total", "Calls counted by address for lack of an identity.", "rule", "identity")
	c.slotsUsed = describe("slots_in_use", "Running calls that hold a slot of a concurrency rule.", "rule")
	c.sizes = describe("result_bytes", "Sizes of result messages under a budget, as servers sent them.", "rule")
	c.waits = describe("wait_seconds", "Time that calls spent waiting for their turn.", "rule")
	return c
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	for name, p := range c.metrics.policies.all() {
		for tool, counts := range p.tools.all() {
			for i, decision := range decisions {
				if n := counts[i].Load(); n > 0 {
					out <- count(c.requests, n, name, tool, decision)
				}
			}
		}
		kinds := kindsOf(p.latest.Load())
		for rule, r := range p.rules.all() {
			c.collectRule(out, r, kinds[rule], name, rule)
		}
	}
}

// kind says which counts a rule is expected to have.
type kind struct{ shadow, waits, timeout, result, concurrency bool }

// kindsOf returns the kinds of the rules of p, which may be nil, by name.
func kindsOf(p *policy.Policy) map[string]kind {
	if p == nil {
		return nil
	}
	kinds := make(map[string]kind, len(p.Rules))
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			k := kinds[l.Rule]
			kinds[l.Rule] = kind{
				shadow:      k.shadow || l.Shadow,
				waits:       k.waits || l.Wait > 0,
				timeout:     l.Has(rule.LimitsTime),
				result:      l.Has(rule.LimitsResult),
				concurrency: l.Has(rule.HoldsSlot),
			}
		}
	}
	return kinds
}

func count(desc *prometheus.Desc, n uint64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
}

// collectRule shows the counts that the rule is expected to have even while they
// are 0, since rate() misses what a series had counted when it first appeared.
func (c *collector) collectRule(out chan<- prometheus.Metric, r *Rule, is kind, policy, rule string) {
	show := func(desc *prometheus.Desc, n uint64, expected bool) {
		if n > 0 || expected {
			out <- count(desc, n, policy, rule)
		}
	}
	admitted := r.Admitted.Load()
	matches := admitted + r.Stopped.Load()
	show(c.matches, matches, false)
	show(c.admitted, admitted, matches > 0)
	show(c.refused, r.Refused.Load(), matches > 0)
	show(c.shadowed, r.Shadowed.Load(), is.shadow)
	show(c.timedOut, r.TimedOut.Load(), is.timeout)
	show(c.shrunk, r.Shrunk.Load(), is.result)
	show(c.wouldShrink, r.WouldShrink.Load(), is.result && is.shadow)
	show(c.overflows, r.Overflows.Load(), false)
	for identity, n := range r.fallbacks.all() {
		out <- count(c.fallbacks, n.Load(), policy, rule, identity)
	}
	if n := r.Slots.Load(); n > 0 || is.concurrency {
		out <- prometheus.MustNewConstMetric(c.slotsUsed, prometheus.GaugeValue, float64(n), policy, rule)
	}
	if sum := r.sizeSum.Load(); sum > 0 {
		// Every other bucket, from 256 bytes to 16 MiB, is fine enough here.
		var classes [][]atomic.Uint64
		for class := range r.sizes {
			classes = append(classes, r.sizes[class][:])
		}
		n, buckets := cumulate(sums(classes...), func(i int) (float64, bool) { return float64(int(SmallestSize) << i), i > 0 && i%2 == 0 })
		out <- prometheus.MustNewConstHistogram(c.sizes, n, float64(sum), buckets, policy, rule)
	}
	if sum := r.waitSum.Load(); sum > 0 || is.waits {
		n, buckets := cumulate(sums(r.waits[:]), func(i int) (float64, bool) { return waitBounds[i], true })
		out <- prometheus.MustNewConstHistogram(c.waits, n, float64(sum)/1e6, buckets, policy, rule)
	}
}

// sums adds up histograms that have the same buckets.
func sums(histograms ...[]atomic.Uint64) []uint64 {
	counts := make([]uint64, len(histograms[0]))
	for _, histogram := range histograms {
		for i := range histogram {
			counts[i] += histogram[i].Load()
		}
	}
	return counts
}

// cumulate returns the sum of all buckets, and the sums up to each end that is shown. The last bucket has no end.
func cumulate(counts []uint64, end func(i int) (_ float64, shown bool)) (total uint64, buckets map[float64]uint64) {
	buckets = map[float64]uint64{}
	for i := range len(counts) - 1 {
		total += counts[i]
		if bound, shown := end(i); shown {
			buckets[bound] = total
		}
	}
	return total + counts[len(counts)-1], buckets
}
