package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// cost is microseconds of CPU.
type cost struct{ proxy, filter, store float64 }

func (c cost) total() float64 { return c.proxy + c.filter + c.store }

// sample is one run of one set-up: the cost of a call, calls per second, and milliseconds.
type sample struct {
	cost
	rate, p50, p99 float64
}

// row is the medians of a set-up's runs.
type row struct {
	job, name string
	sample
	// inB is the added cost in B, from the least of the rounds to the most. Each round has its own B.
	inB  []float64
	goal float64
}

func median(sorted []float64) float64 { return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2 }

func medians(samples []sample) sample {
	of := func(figure func(sample) float64) float64 {
		var figures []float64
		for _, s := range samples {
			figures = append(figures, figure(s))
		}
		return median(slices.Sorted(slices.Values(figures)))
	}
	return sample{
		cost{of(func(s sample) float64 { return s.proxy }), of(func(s sample) float64 { return s.filter }), of(func(s sample) float64 { return s.store })},
		of(func(s sample) float64 { return s.rate }), of(func(s sample) float64 { return s.p50 }), of(func(s sample) float64 { return s.p99 }),
	}
}

func (r *row) markdown(first bool) string {
	job, goal, inB := "", "", median(r.inB)
	if first {
		job = r.job + " "
	}
	if r.goal > 0 {
		goal = fmt.Sprintf("%.2f, %s ", r.goal, map[bool]string{true: "met", false: "**missed**"}[inB < r.goal+0.005])
	}
	return fmt.Sprintf("| %s| %s | %.0f | %.0f | %.0f | %.2f | %.2f–%.2f | %s| %.0f |", job, r.name, r.proxy, r.filter, r.store, inB, r.inB[0], r.inB[len(r.inB)-1], goal, r.rate)
}

// interleave runs the set-ups in turn, round after round, so that a drifting machine affects them alike.
func (b *bench) interleave(ctx context.Context, j *job, setups []setup, rate float64) ([][]sample, error) {
	upstream := httptest.NewServer(j)
	defer upstream.Close()
	samples := make([][]sample, len(setups))
	for range b.rounds {
		for i, s := range setups {
			one, err := b.measure(ctx, j, s, upstream.Listener.Addr().String(), rate)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", j.name, s.name, err)
			}
			samples[i] = append(samples[i], one)
		}
	}
	return samples, nil
}

func (b *bench) compare(ctx context.Context, j *job) (rows []row, err error) {
	setups := append([]setup{{name: bareName, want: "result"}, {name: stockName, want: "result"}}, j.setups...)
	samples, err := b.interleave(ctx, j, setups, 0)
	if err != nil {
		return nil, err
	}
	for i, s := range setups {
		r := row{job: j.name, name: s.name, sample: medians(samples[i]), goal: s.goal}
		for round, one := range samples[i] {
			bare := samples[0][round].total()
			r.inB = append(r.inB, (one.total()-bare)/(samples[1][round].total()-bare))
		}
		slices.Sort(r.inB)
		if rows = append(rows, r); s.goal < 0 {
			rows[i].goal = -s.goal * median(rows[2].inB)
		}
	}
	return rows, nil
}

// measure starts new processes for every run: the same program can differ by a
// tenth from one start to the next, and keeps that difference while it lives.
func (b *bench) measure(ctx context.Context, j *job, s setup, upstream string, rate float64) (sample, error) {
	st, err := b.start(ctx, j, s, upstream)
	if err != nil {
		return sample{}, err
	}
	defer st.stop()
	if _, err := (&load{job: j, addr: st.envoy.Addr, callers: s.callers, duration: b.warmUp}).run(ctx); err != nil {
		return sample{}, fmt.Errorf("warming up: %w", err)
	}
	l := &load{job: j, addr: st.envoy.Addr, want: cmp.Or(s.want, passed), callers: s.callers, duration: b.duration, rate: rate}
	if s.callers > 0 {
		l.duration *= 15 // a large heap is collected that seldom
	}
	profiled := make(chan error, 1)
	go func() { profiled <- b.profile(ctx, st, j.name+" "+s.name, l.duration) }()
	before := st.cpu()
	latencies, err := l.run(ctx)
	elapsed, after := time.Since(l.began), st.cpu()
	if err = errors.Join(err, <-profiled); err != nil || after.proxy == 0 {
		return sample{}, cmp.Or(err, errors.New("CPU time is read from /proc, which this system lacks"))
	}
	if st.store != nil && strings.Contains(st.filter.Output(), "cannot be reached") {
		return sample{}, errors.New("the store had an outage, so some calls did not use it")
	}
	calls := float64(len(latencies))
	percentile := func(p int) float64 { return latencies[len(latencies)*p/100].Seconds() * 1000 }
	return sample{
		cost{(after.proxy - before.proxy) / calls, (after.filter - before.filter) / calls, (after.store - before.store) / calls},
		calls / elapsed.Seconds(), percentile(50), percentile(99),
	}, nil
}

// profile saves a CPU profile of mcplimit, if that was asked for.
func (b *bench) profile(ctx context.Context, st *stack, name string, duration time.Duration) error {
	if b.profiles == "" || st.filter == nil || len(st.filter.Ready) < 2 {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", st.filter.Ready[1], duration.Seconds()), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	return errors.Join(err, os.WriteFile(filepath.Join(b.profiles, strings.NewReplacer(" ", "-", ",", "").Replace(name)+".pprof"), profile, 0o600))
}

// latency makes calls at half the rate that the stock filter can carry.
func (b *bench) latency(ctx context.Context) error {
	j, longer := jobs()[0], *b
	longer.duration *= 2
	setups := append([]setup{{name: bareName}, {name: stockName}}, j.setups[:4]...)
	samples, err := b.interleave(ctx, &j, setups[1:2], 0)
	if err != nil {
		return err
	}
	rate := medians(samples[0]).rate / 2
	if samples, err = longer.interleave(ctx, &j, setups, rate); err != nil {
		return err
	}
	fmt.Printf("\n| At %.0f calls/s | p50 ms | p99 ms | Added p99 ms |\n|---|--:|--:|--:|\n", rate)
	for i, s := range setups {
		m := medians(samples[i])
		fmt.Printf("| %s | %.2f | %.2f | %.2f |\n", s.name, m.p50, m.p99, m.p99-medians(samples[0]).p99)
	}
	return nil
}
