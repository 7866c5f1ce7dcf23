// Command bench measures what mcplimit adds to calls through Envoy, beside bare
// Envoy and a stock ext_proc that does nothing. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

type bench struct {
	envoy, filter, valkey, self, dir string
	rounds                           int
	warmUp, duration                 time.Duration
	profiles                         string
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
	flag.StringVar(&b.valkey, "valkey", "", "the Valkey or Redis binary")
	flag.StringVar(&b.filter, "filter", "bin/mcplimit", "the mcplimit binary")
	flag.IntVar(&b.rounds, "rounds", 7, "runs of each set-up")
	flag.DurationVar(&b.duration, "duration", time.Second, "the length of a run")
	flag.DurationVar(&b.warmUp, "warm-up", 700*time.Millisecond, "load before each run, long enough for the filter's heap to reach its size")
	flag.StringVar(&b.profiles, "profiles", "", "a directory for a CPU profile of each set-up, which adds to its cost; -duration must be whole seconds")
	only := flag.String("only", "", `a regular expression for the "job: set-up" rows to measure, or for "latency", "faults" or "memory"`)
	chartFile := flag.String("chart", "", "an SVG file to draw the main rows in")
	idle := flag.String("be", "", "be the filter of the set-up with this name, which does nothing")
	if flag.Parse(); *idle != "" {
		return serveIdle(context.Background(), *idle)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var errs [6]error
	var wanted *regexp.Regexp
	wanted, errs[0] = regexp.Compile(*only)
	b.self, errs[1] = os.Executable()
	b.filter, errs[2] = filepath.Abs(b.filter)
	b.envoy, errs[3] = filepath.Abs(b.envoy)
	b.valkey, errs[4] = filepath.Abs(b.valkey)
	// Not the temporary directory, which may be in memory, where a sync is free.
	if b.dir, errs[5] = os.MkdirTemp(filepath.Dir(b.filter), "bench-"); errs[5] == nil {
		defer os.RemoveAll(b.dir)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	rows, err := b.table(ctx, wanted)
	if err == nil && *chartFile != "" {
		err = os.WriteFile(*chartFile, []byte(chart(rows)), 0o600)
	}
	if err == nil && wanted.MatchString("latency") {
		err = b.latency(ctx)
	}
	if err == nil && wanted.MatchString("faults") {
		err = b.faults(ctx)
	}
	if err == nil && wanted.MatchString("memory") {
		err = b.memory(ctx)
	}
	return err
}

func (b *bench) table(ctx context.Context, wanted *regexp.Regexp) (all []row, err error) {
	fmt.Println("| Job | Set-up | Envoy µs | Filter µs | Store µs | In B | Range | Goal | Calls/s |\n|---|---|--:|--:|--:|--:|---|---|--:|")
	for _, j := range jobs() {
		if j.setups = slices.DeleteFunc(j.setups, func(s setup) bool { return !wanted.MatchString(j.name + ": " + s.name) }); len(j.setups) == 0 {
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
