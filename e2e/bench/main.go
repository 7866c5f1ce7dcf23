// Command bench measures what mcplimit adds to calls through Envoy, beside bare
// Envoy and a stock ext_proc that does nothing. docs/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

type bench struct {
	envoy, filter, self, dir string
	rounds                   int
	warmUp, duration         time.Duration
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var b bench
	flag.StringVar(&b.envoy, "envoy", "", "the Envoy binary")
	flag.StringVar(&b.filter, "filter", "bin/mcplimit", "the mcplimit binary")
	flag.IntVar(&b.rounds, "rounds", 5, "runs of each set-up; the median is shown")
	flag.DurationVar(&b.duration, "duration", time.Second, "the length of a run")
	flag.DurationVar(&b.warmUp, "warm-up", time.Second, "load before each run, long enough for the filter's heap to reach its size")
	only := flag.String("only", "", `a regular expression for the "job: set-up" rows to measure`)
	isStock := flag.Bool("stock", false, "be the stock filter")
	if flag.Parse(); *isStock {
		return serveStock(context.Background())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var errs [5]error
	var wanted *regexp.Regexp
	wanted, errs[0] = regexp.Compile(*only)
	b.self, errs[1] = os.Executable()
	b.filter, errs[2] = filepath.Abs(b.filter)
	b.envoy, errs[3] = filepath.Abs(b.envoy)
	// Not the temporary directory, which may be in memory, where a sync is free.
	if b.dir, errs[4] = os.MkdirTemp(filepath.Dir(b.filter), "bench-"); errs[4] == nil {
		defer os.RemoveAll(b.dir)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	fmt.Println("| Job | Set-up | Envoy µs | Filter µs | Added µs | In B | Calls/s | p50 ms | p99 ms |\n|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, j := range jobs() {
		j.setups = slices.DeleteFunc(slices.Clone(j.setups), func(s setup) bool { return !wanted.MatchString(j.name + ": " + s.name) })
		if len(j.setups) > 0 && err == nil {
			err = b.compare(ctx, &j)
		}
	}
	if err != nil || !wanted.MatchString("memory") {
		return err
	}
	return b.memory(ctx)
}

// sample is one run of one set-up, in µs of CPU per call, calls per second and ms.
type sample struct{ proxy, filter, rate, p50, p99 float64 }

// median returns the median of each figure.
func median(samples []sample) sample {
	of := func(figure func(sample) float64) float64 {
		return figure(slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(figure(a), figure(b)) })[len(samples)/2])
	}
	return sample{
		of(func(s sample) float64 { return s.proxy }), of(func(s sample) float64 { return s.filter }), of(func(s sample) float64 { return s.rate }),
		of(func(s sample) float64 { return s.p50 }), of(func(s sample) float64 { return s.p99 }),
	}
}

// compare runs the set-ups in turn, round after round, so that a drifting machine affects them alike.
func (b *bench) compare(ctx context.Context, j *job) error {
	upstream := httptest.NewServer(j)
	defer upstream.Close()
	setups := append([]setup{{name: bareName}, {name: stockName}}, j.setups...)
	samples := make([][]sample, len(setups))
	for range b.rounds {
		for i, s := range setups {
			one, err := b.measure(ctx, j, s, upstream.Listener.Addr().String())
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			samples[i] = append(samples[i], one)
		}
	}
	added := func(s sample) float64 { return s.proxy + s.filter - median(samples[0]).proxy }
	for i := range setups {
		s := median(samples[i])
		fmt.Printf("| %s | %s | %.0f | %.0f | %.0f | %.2f | %.0f | %.1f | %.1f |\n",
			j.name, setups[i].name, s.proxy, s.filter, added(s), added(s)/added(median(samples[1])), s.rate, s.p50, s.p99)
	}
	return nil
}

// measure starts new processes for every run: the same program can differ by a
// tenth from one start to the next, and keeps that difference while it lives.
func (b *bench) measure(ctx context.Context, j *job, s setup, upstream string) (sample, error) {
	st, err := b.start(ctx, j, s, upstream)
	if err != nil {
		return sample{}, err
	}
	defer st.stop()
	if _, err := j.load(ctx, st.envoy.Addr, "", b.warmUp); err != nil {
		return sample{}, fmt.Errorf("warming up: %w", err)
	}
	proxyBefore, filterBefore := st.cpu()
	began := time.Now()
	latencies, err := j.load(ctx, st.envoy.Addr, s.want, b.duration)
	elapsed := time.Since(began)
	proxy, filter := st.cpu()
	if err != nil || proxy == 0 {
		return sample{}, cmp.Or(err, errors.New("CPU time is read from /proc, which this system lacks"))
	}
	calls := float64(len(latencies))
	percentile := func(p int) float64 { return latencies[len(latencies)*p/100].Seconds() * 1000 }
	return sample{
		proxy: float64((proxy - proxyBefore).Microseconds()) / calls, filter: float64((filter - filterBefore).Microseconds()) / calls,
		rate: calls / elapsed.Seconds(), p50: percentile(50), p99: percentile(99),
	}, nil
}

// memory has 40 MB results refused under a 64 KiB budget, four at a time.
func (b *bench) memory(ctx context.Context) error {
	fmt.Println("\n| Four 40 MB results at once, under 64 KiB | Refused | Peak resident MiB |\n|---|--:|--:|")
	result := page(33_000, 550)
	for _, measure := range []string{"message", "copy"} {
		for _, framing := range []string{"JSON", "SSE"} {
			j := &job{result: result, sse: framing == "SSE", connections: 4}
			upstream := httptest.NewServer(j)
			st, err := b.start(ctx, j, setup{rules: "rules: [{name: r, result: 64KiB, measure: " + measure + "}]"}, upstream.Listener.Addr().String())
			if err == nil {
				var refused []time.Duration
				refused, err = j.load(ctx, st.envoy.Addr, "mcplimit/refusal", b.duration)
				fmt.Printf("| %s, measure: %s | %d | %.0f |\n", framing, measure, len(refused), st.peakMiB())
				st.stop()
			}
			if upstream.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}
