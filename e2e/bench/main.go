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
	duration                 time.Duration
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
	flag.DurationVar(&b.duration, "duration", 1500*time.Millisecond, "the length of a run")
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
type sample struct{ proxy, filter, added, inB, rate, p50, p99 float64 }

// compare runs the set-ups in turn, round after round, and relates each run to
// the bare and stock runs of its own round, so that a drifting machine cancels out.
func (b *bench) compare(ctx context.Context, j *job) error {
	upstream := httptest.NewServer(j)
	defer upstream.Close()
	var stacks []*stack
	for _, s := range append([]setup{{name: bareName}, {name: stockName}}, j.setups...) {
		st, err := b.start(ctx, j, s, upstream.Listener.Addr().String())
		if err != nil {
			return err
		}
		defer st.stop()
		if _, err := j.load(ctx, st.envoy.Addr, "", b.duration/3); err != nil {
			return fmt.Errorf("warming up %s: %w", s.name, err)
		}
		stacks = append(stacks, st)
	}
	samples := make([][]sample, len(stacks))
	for round := range b.rounds {
		for i, st := range stacks {
			s, err := b.measure(ctx, j, st)
			if err != nil {
				return fmt.Errorf("%s: %w", st.name, err)
			}
			samples[i] = append(samples[i], s)
		}
		total := func(i int) float64 { return samples[i][round].proxy + samples[i][round].filter }
		for i := range stacks {
			samples[i][round].added = total(i) - total(0)
			samples[i][round].inB = (total(i) - total(0)) / (total(1) - total(0))
		}
	}
	for i, st := range stacks {
		slices.SortFunc(samples[i], func(x, y sample) int {
			return cmp.Or(cmp.Compare(x.inB, y.inB), cmp.Compare(x.proxy+x.filter, y.proxy+y.filter))
		})
		s := samples[i][b.rounds/2]
		fmt.Printf("| %s | %s | %.0f | %.0f | %.0f | %.2f | %.0f | %.1f | %.1f |\n", j.name, st.name, s.proxy, s.filter, s.added, s.inB, s.rate, s.p50, s.p99)
	}
	return nil
}

func (b *bench) measure(ctx context.Context, j *job, st *stack) (sample, error) {
	proxyBefore, filterBefore := st.cpu()
	began := time.Now()
	latencies, err := j.load(ctx, st.envoy.Addr, st.want, b.duration)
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
