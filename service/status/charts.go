package status

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"strconv"

	"mcplimit/policy/rule"
	"mcplimit/service/metrics"
)

// chartHeight is the height of a full bar, in the units of a chart's viewBox. A bar is 1 wide.
const chartHeight = 30

// chart is a total, and its parts as bars.
type chart struct {
	Total uint64
	Bars  template.HTML
}

// bars draws values as one SVG path of vertical strokes, on a scale that ends at
// top. The smallest value still shows.
func bars(class string, values []uint64, top uint64) (c chart) {
	var path []byte
	for i, n := range values {
		if c.Total += n; n > 0 {
			path = strconv.AppendInt(append(path, 'M'), int64(i), 10)
			path = strconv.AppendUint(append(path, ".5 0v-"...), max(n*chartHeight/top, 2), 10)
		}
	}
	if path != nil {
		c.Bars = template.HTML(`<path class="` + class + `" d="` + string(path) + `"/>`) //nolint:gosec // numbers and our own words
	}
	return c
}

// callCharts draws a rule's admitted, refused and shadowed calls on one scale.
func callCharts(minutes []metrics.Calls) [3]chart {
	var admitted, refused, shadowed [metrics.Minutes]uint64
	var top uint64
	for i, c := range minutes {
		admitted[i], refused[i], shadowed[i] = c.Admitted, c.Refused, c.Shadowed
		top = max(top, c.Admitted, c.Refused, c.Shadowed)
	}
	return [...]chart{bars("admitted", admitted[:], top), bars("refused", refused[:], top), bars("shadowed", shadowed[:], top)}
}

// sizesView is a histogram of a rule's results, with its budgets marked.
type sizesView struct {
	Policy string
	*ruleView
	Within, Over chart // by whether a bucket begins at or past the rule's own budget
	Budgets      []mark
	Ticks        []mark
	PerCopy      bool
	// Median and Largest are the ends of the buckets that hold those results.
	Median, Largest string
}

// mark is a size on the histogram's axis.
type mark struct {
	Percent float64
	Label   string
}

// markAt places a size: bucket i ends at i+1 on an axis that is SizeBuckets long.
func markAt(bytes int64) mark {
	at := math.Log2(float64(max(bytes, 1))/metrics.SmallestSize) + 1
	return mark{math.Round(min(max(at, 0), metrics.SizeBuckets)/metrics.SizeBuckets*1000) / 10, size(bytes)}
}

func sizesOf(policy string, r *ruleView) sizesView {
	v := sizesView{Policy: policy, ruleView: r}
	for bytes := int64(256); bytes <= 16<<20; bytes *= 16 {
		v.Ticks = append(v.Ticks, markAt(bytes))
	}
	for _, l := range r.limits {
		if m := markAt(l.Written()); l.Written() != rule.Unlimited && !slices.Contains(v.Budgets, m) {
			v.Budgets = append(v.Budgets, m)
		}
		ceiling, ok := l.Ceiling()
		v.PerCopy = v.PerCopy || ok && ceiling.PerCopy
	}
	within, over := r.Sizes, metrics.Sizes{}
	for i := 1; i < len(over); i++ {
		if bucketEnd(i-1) >= r.limits[0].Written() {
			within[i], over[i] = 0, within[i]
		}
	}
	top := slices.Max(r.Sizes[:])
	v.Within, v.Over = bars("admitted", within[:], top), bars("over", over[:], top)
	v.Median, v.Largest = nth(&r.Sizes, (v.Results()+1)/2), nth(&r.Sizes, v.Results())
	return v
}

// Results returns how many results the histogram holds.
func (v sizesView) Results() uint64 { return v.Within.Total + v.Over.Total }

func bucketEnd(i int) int64 { return metrics.SmallestSize << i }

// nth says how large the nth smallest result is, as well as its bucket tells.
func nth(sizes *metrics.Sizes, n uint64) string {
	var seen uint64
	for i, count := range sizes[:len(sizes)-1] {
		if seen += count; seen >= n {
			return fmt.Sprint("≤ ", size(bucketEnd(i)))
		}
	}
	return fmt.Sprint("> ", size(bucketEnd(len(sizes)-2)))
}
