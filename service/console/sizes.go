package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/fit"
	"mcplimit/policy/rule"
	"mcplimit/service/metrics"
	"mcplimit/service/recent"
)

const (
	shownHistograms = 12
	shownBudgets    = 6
	shownTools      = 20
)

// sizesView is a histogram of one rule's results, coloured by what became of them.
type sizesView struct {
	ID, Policy, Name string
	Shadow           bool
	Chart            drawing
	Ticks, Budgets   []mark
	// MoreBudgets counts those that are left out.
	MoreBudgets int

	Passed, Shrunk, Refused, Unfinished uint64
	Median, Largest                     string
}

// mark is a size on the histogram's axis.
type mark struct {
	// Place numbers a budget's mark from 1. It is 0 if the budget is not on the size of the whole message.
	Place        int
	Percent      float64
	Label, Whose string
}

// Results returns how many results the histogram holds.
func (v sizesView) Results() uint64 { return v.Passed + v.Shrunk + v.Refused + v.Unfinished }

// sizesOf returns the histograms of the rules that have had most results over their budgets.
func sizesOf(rules []ruleView) (views []sizesView) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r ruleView) bool {
		return r.rule == nil || r.Sizes == metrics.Sizes{}
	})
	over := func(r ruleView) uint64 { return r.Refused + r.Shadowed + r.Shrunk + r.WouldShrink }
	slices.SortStableFunc(rules, func(a, b ruleView) int { return cmp.Compare(over(b), over(a)) })
	for i := range min(len(rules), shownHistograms) {
		views = append(views, histogramOf(&rules[i]))
	}
	return views
}

func histogramOf(r *ruleView) sizesView {
	v := sizesView{
		ID: elementID("sizes", r.Policy, r.Name), Policy: r.Policy, Name: r.Name, Shadow: r.rule.Limits()[0].Shadow,
	}
	all := make([]uint64, metrics.SizeBuckets)
	take := func(class observe.Fate, colour string, total *uint64) layer {
		l := layer{colour, make([]uint64, metrics.SizeBuckets)}
		for i, n := range r.Sizes[class] {
			l.values[i] = uint64(n)
			all[i] += uint64(n)
			*total += uint64(n)
		}
		return l
	}
	unfinished := take(metrics.Unfinished, "unfinished", &v.Unfinished)
	layers := []layer{
		take(observe.FatePassed, "passed", &v.Passed), take(observe.FateShrunk, "shrunk", &v.Shrunk),
		take(observe.FateRefused, "refused", &v.Refused), unfinished,
	}
	v.Chart = stack(slices.Max(all), layers...)
	v.Median, v.Largest = nth(all, unfinished.values, (v.Results()+1)/2), nth(all, unfinished.values, v.Results())
	for bucket := 2; bucket < metrics.SizeBuckets-1; bucket += 4 {
		v.Ticks = append(v.Ticks, mark{Percent: percentAt(bucketEnd(bucket)), Label: binarySize(bucketEnd(bucket))})
	}
	v.addBudgets(r)
	return v
}

func (v *sizesView) addBudgets(r *ruleView) {
	limits := r.rule.Limits()
	v.MoreBudgets = max(len(limits)-shownBudgets, 0)
	places := map[int64]int{} // Budgets of one size share a mark.
	for _, l := range limits[:len(limits)-v.MoreBudgets] {
		m := mark{Label: l.AsWritten(l.Written()), Whose: "the rule's own"}
		if _, picks := r.rule.OverrideOf(l, r.policy.Identities); picks != "" {
			m.Whose = "for " + picks
		}
		budget, isBudget := l.Budget(0, "")
		switch {
		case !isBudget || l.Written() == rule.Unlimited:
		case budget.Measure == fit.Tokens:
		case budget.Measure != fit.Message:
			m.Whose += ", on each copy"
		default:
			places[l.Written()] = cmp.Or(places[l.Written()], len(places)+1)
			m.Place, m.Percent = places[l.Written()], percentAt(l.Written())
		}
		v.Budgets = append(v.Budgets, m)
	}
}

func bucketEnd(i int) int64 { return metrics.SmallestSize << i }

// percentAt places a size on the axis, on which bucket i ends at i+1.
func percentAt(bytes int64) float64 {
	at := math.Log2(float64(max(bytes, 1))/metrics.SmallestSize) + 1
	return math.Round(min(max(at, 0.2), metrics.SizeBuckets-0.2)/metrics.SizeBuckets*1000) / 10
}

// binarySize spells the end of a bucket.
func binarySize(bytes int64) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprint(bytes>>20, " MiB")
	case bytes >= 1<<10:
		return fmt.Sprint(bytes>>10, " KiB")
	}
	return fmt.Sprint(bytes, " B")
}

// nth says how large the nth smallest result is, as well as the buckets tell. A result that was not read to its end
// may belong in any later bucket, so from there on only a lower bound is known.
func nth(all, unfinished []uint64, n uint64) string {
	var seen, unknown uint64
	for i := range all {
		seen += all[i]
		unknown += unfinished[i]
		switch {
		case seen < n:
		case i > 0 && (seen-unknown < n || i == len(all)-1):
			return "over " + binarySize(bucketEnd(i-1))
		default:
			return "up to " + binarySize(bucketEnd(i))
		}
	}
	return ""
}

// toolList is the tools whose results were too large, the worst first.
type toolList struct {
	Rows []toolView
	More int
}

type toolView struct {
	recent.Tool
	ID, Allowed string
	Ago         time.Duration
}

func (c *Console) toolList(now time.Time, only string) (list toolList) {
	tools := slices.DeleteFunc(c.Oversized.Tools(), func(t recent.Tool) bool { return only != "" && t.Policy != only })
	slices.SortFunc(tools, func(a, b recent.Tool) int {
		return cmp.Or(b.Refused-a.Refused, b.Shrunk-a.Shrunk, b.Largest-a.Largest, cmp.Compare(a.Name, b.Name))
	})
	list.More = max(len(tools)-shownTools, 0)
	for _, t := range tools[:len(tools)-list.More] {
		list.Rows = append(list.Rows, toolView{
			Tool: t, ID: elementID("tool", t.Policy, t.Limit.Rule, t.Name),
			Allowed: t.Limit.AsWritten(int64(t.Budget)), Ago: now.Sub(t.Last),
		})
	}
	return list
}
