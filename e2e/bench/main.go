// Command bench measures what mcplimit adds to calls through Envoy, beside bare
// Envoy, a stock ext_proc that does nothing, and peers. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"time"
)

type bench struct {
	envoy, valkey, filter, library, ratelimit, limitador, self string

	dir, profiles    string
	only             *regexp.Regexp
	rounds           int
	warmUp, duration time.Duration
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
	flag.StringVar(&b.library, "module", "bin/libmcplimit.so", "the mcplimit module")
	flag.StringVar(&b.ratelimit, "ratelimit", "", "the binary of envoyproxy/ratelimit, for a row of its own")
	flag.StringVar(&b.limitador, "limitador", "", "the binary of limitador-server, for a row of its own")
	flag.IntVar(&b.rounds, "rounds", 7, "runs of each set-up; half as many with large bodies")
	flag.DurationVar(&b.duration, "duration", 2*time.Second, "the length of a run, of which bare Envoy gets a part")
	flag.DurationVar(&b.warmUp, "warm-up", 600*time.Millisecond, "load before each run, long enough for the filter's heap to reach its size")
	flag.StringVar(&b.profiles, "profiles", "", "a directory for a CPU profile of each set-up, which adds to its cost; -duration must be whole seconds")
	flag.Func("only", `a regular expression for the "job: set-up" rows to measure, or for "latency", "faults", "kept" or "memory"; `+
		`"." is all, and the default is those that have a goal`, func(text string) (err error) {
		b.only, err = regexp.Compile(text)
		return err
	})
	page := flag.String("page", "", "a page of the manual to put the figures in, with the chart beside it")
	idle := flag.String("be", "", "be the filter of the set-up with this name, which does nothing")
	flag.Parse()
	if *idle != "" {
		return serveIdle(context.Background(), *idle)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := b.prepare(); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	rows, err := b.table(ctx)
	var delays []delay
	if err == nil && b.wants("latency", true) {
		delays, err = b.latency(ctx)
	}
	if err == nil && *page != "" {
		err = writePage(*page, rows, delays)
	}
	if err == nil && b.wants("faults", false) {
		err = b.faults(ctx)
	}
	if err == nil && b.wants("kept", false) {
		err = b.kept(ctx)
	}
	if err == nil && b.wants("memory", false) {
		err = b.memory(ctx)
	}
	return err
}

// prepare makes the programs' paths absolute, and makes the directory in which they run.
func (b *bench) prepare() (err error) {
	b.self, err = os.Executable()
	for _, path := range []*string{&b.envoy, &b.valkey, &b.filter, &b.library, &b.ratelimit, &b.limitador} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	if err == nil {
		// Not the temporary directory, which may be in memory, where a sync is free.
		b.dir, err = os.MkdirTemp(filepath.Dir(b.filter), "bench-")
	}
	return err
}

// wants reports whether to measure a row or a section. main is set if the manual shows it.
func (b *bench) wants(name string, main bool) bool {
	if b.only == nil {
		return main
	}
	return b.only.MatchString(name)
}
