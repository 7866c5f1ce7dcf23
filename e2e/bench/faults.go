package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"mcplimit/e2e/launch"
)

// faults times what callers feel of a store that freezes or restarts, with default flags.
func (b *bench) faults(ctx context.Context) error {
	fmt.Println("\n| Faults of the shared store | Measured | Goal |\n|---|---|---|")
	j := &job{result: page(4, 100), connections: 8}
	return b.with(ctx, j, setup{rules: everyKind, store: shared}, func(st *stack) error {
		calls := func(duration time.Duration) ([]time.Duration, error) {
			return (&load{job: j, addr: st.envoy.Addr, want: passed, duration: duration}).run(ctx)
		}
		_, warmErr := calls(b.warmUp)
		freezeErr := st.store.Process.Signal(syscall.SIGSTOP)
		latencies, err := calls(3 * time.Second)
		if err = errors.Join(warmErr, freezeErr, err, st.store.Process.Signal(syscall.SIGCONT)); err != nil {
			return err
		}
		last := len(latencies) - 1
		fmt.Printf("| Frozen: the slowest call, and the slowest after the first of each connection | %d ms; %d ms | 250 ms; no delay |\n",
			latencies[last].Milliseconds(), latencies[last-j.connections].Milliseconds())
		fmt.Printf("| An idle replica is connected again after the thaw | %.1f s | 5 s |\n", st.awaitConnection(2).Seconds())
		st.store.Stop(os.Kill)
		time.Sleep(2 * time.Second)
		if st.store, err = launch.Valkey(b.valkey, st.dir, "--port", strings.TrimPrefix(st.storeAddr, "127.0.0.1:")); err == nil {
			fmt.Printf("| The same after a restart | %.1f s | 5 s |\n", st.awaitConnection(3).Seconds())
		}
		return err
	})
}

// awaitConnection returns the time until the filter has connected for the nth time, or a minute.
func (st *stack) awaitConnection(n int) time.Duration {
	began := time.Now()
	for strings.Count(st.filter.Output(), "the store is connected") < n && time.Since(began) < time.Minute {
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(began)
}
