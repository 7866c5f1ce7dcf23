package main

import (
	"context"
	"fmt"
	"slices"
)

// row is a set-up's runs.
type row struct {
	job     string
	setup   setup
	samples []sample
	// inB is the added cost in B, from the least of the rounds to the most. Each round has its own B.
	inB  []float64
	goal float64
}

func median(sorted []float64) float64 { return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2 }

func medianOf(samples []sample, figure func(sample) float64) float64 {
	figures := make([]float64, len(samples))
	for i, s := range samples {
		figures[i] = figure(s)
	}
	slices.Sort(figures)
	return median(figures)
}

func (r *row) added() cost {
	return cost{
		proxy:  medianOf(r.samples, func(s sample) float64 { return s.added.proxy }),
		filter: medianOf(r.samples, func(s sample) float64 { return s.added.filter }),
		store:  medianOf(r.samples, func(s sample) float64 { return s.added.store }),
	}
}

func verdict(figure, goal float64) string {
	switch {
	case goal == 0:
		return ""
	case figure < goal+0.005:
		return fmt.Sprintf("%.2f, met ", goal)
	default:
		return fmt.Sprintf("%.2f, **missed** ", goal)
	}
}

func (r *row) heading() string {
	return fmt.Sprintf("%s; Envoy alone takes %.0f µs ", r.job, medianOf(r.samples, func(s sample) float64 { return s.bare }))
}

func (r *row) markdown(first bool) string {
	var job string
	if first {
		job = r.heading()
	}
	added, inB := r.added(), median(r.inB)
	return fmt.Sprintf("| %s| %s | %.0f | %.0f | %.0f | %.2f | %.2f–%.2f | %s| %.0f |",
		job, r.setup.name, added.proxy, added.filter, added.store, inB, r.inB[0], r.inB[len(r.inB)-1], verdict(inB, r.goal),
		medianOf(r.samples, func(s sample) float64 { return s.rate }))
}

// table prints the rows that are wanted, and returns them.
func (b *bench) table(ctx context.Context) (all []row, err error) {
	fmt.Println("| Job | Set-up | Envoy +µs | Filter µs | Store µs | In B | Range | Goal | Calls/s |")
	fmt.Println("|---|---|--:|--:|--:|--:|---|---|--:|")
	for _, j := range b.jobs() {
		j.setups = slices.DeleteFunc(j.setups, func(s setup) bool { return !b.wants(j.name+": "+s.name, s.goal != 0 || s.main) })
		if len(j.setups) == 0 {
			continue
		}
		rows, err := b.compare(ctx, &j)
		if err != nil {
			return nil, err
		}
		for i, r := range rows {
			fmt.Println(r.markdown(i == 0))
		}
		all = append(all, rows...)
	}
	return all, nil
}

func (b *bench) compare(ctx context.Context, j *job) (rows []row, err error) {
	setups := append([]setup{{name: stockName, want: "result"}}, j.setups...)
	samples, err := b.interleave(ctx, j, setups, 0)
	if err != nil {
		return nil, err
	}
	for i, s := range setups {
		r := row{job: j.name, setup: s, samples: samples[i], goal: s.goal}
		for round, one := range samples[i] {
			r.inB = append(r.inB, one.added.total()/samples[0][round].added.total())
		}
		slices.Sort(r.inB)
		if s.times != 0 {
			like := slices.IndexFunc(rows, func(other row) bool { return other.setup.name == s.like })
			if like >= 0 {
				r.goal = s.times * median(rows[like].inB)
			}
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// delay is the milliseconds that a set-up adds to the 99th percentile, at so many calls a second.
type delay struct {
	setup       setup
	rate, added float64
}

// latency makes calls at half the rate that the stock filter can carry.
func (b *bench) latency(ctx context.Context) (delays []delay, err error) {
	const goal = 0.25 // of what the stock filter adds, for the module
	j, once := b.jobs()[0], *b
	all := setup{name: "every kind", rules: everyKind}
	setups := []setup{{name: stockName}, all.inModule(0), all}
	once.rounds = 1
	samples, err := once.interleave(ctx, &j, setups[:1], 0)
	if err != nil {
		return nil, err
	}
	rate := samples[0][0].rate / 2
	samples, err = b.interleave(ctx, &j, setups, rate)
	if err != nil {
		return nil, err
	}
	added := func(s sample) float64 { return s.p99 - s.bareP99 }
	fmt.Printf("\n| At %.0f calls/s | p50 ms | p99 ms | Added p99 ms | Goal |\n|---|--:|--:|--:|---|\n", rate)
	for i, s := range setups {
		var outcome string
		if s.module {
			outcome = verdict(medianOf(samples[i], added), goal*medianOf(samples[0], added))
		}
		fmt.Printf("| %s | %.2f | %.2f | %.2f | %s|\n", s.name, medianOf(samples[i], func(s sample) float64 { return s.p50 }),
			medianOf(samples[i], func(s sample) float64 { return s.p99 }), medianOf(samples[i], added), outcome)
		delays = append(delays, delay{s, rate, medianOf(samples[i], added)})
	}
	return delays, nil
}
