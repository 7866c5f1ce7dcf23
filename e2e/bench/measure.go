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

// slice is about how long the calls go to one listener before they go to the other.
const slice = 80 * time.Millisecond

// cost is microseconds of CPU: of Envoy's workers, of the filter's process or the module's own threads, and of the store.
type cost struct{ proxy, filter, store float64 }

func (c cost) total() float64 { return c.proxy + c.filter + c.store }

// sample is one run of one set-up.
type sample struct {
	// added is what a call costs beyond bare, which is what it costs on the same Envoy's listener without the filter.
	added cost
	bare  float64
	// rate is calls a second. The percentiles are milliseconds.
	rate              float64
	p50, p99, bareP99 float64
}

// interleave runs the set-ups in turn, round after round, so that a drifting machine affects them alike.
func (b *bench) interleave(ctx context.Context, j *job, setups []setup, rate float64) ([][]sample, error) {
	server := httptest.NewServer(j)
	defer server.Close()
	upstream := server.Listener.Addr().String()
	for _, s := range setups {
		if s.peer != nil && rate == 0 {
			if err := b.checkCounts(ctx, j, s, upstream); err != nil {
				return nil, err
			}
		}
	}
	samples := make([][]sample, len(setups))
	for range b.roundsOf(j) {
		for i, s := range setups {
			one, err := b.measure(ctx, j, &s, upstream, rate)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", j.name, s.name, err)
			}
			samples[i] = append(samples[i], one)
		}
	}
	return samples, nil
}

// roundsOf gives large bodies fewer rounds. What they add is large, and so is steady.
func (b *bench) roundsOf(j *job) int {
	if len(j.result)+len(j.arguments) > 10_000 {
		return (b.rounds + 1) / 2
	}
	return b.rounds
}

// side is the calls to one of a stack's two listeners.
type side struct {
	load      load
	workers   float64
	elapsed   time.Duration
	latencies []time.Duration
}

func (s *side) call(ctx context.Context, st *stack) error {
	before := st.cpu().proxy
	latencies, err := s.load.run(ctx)
	s.elapsed += time.Since(s.load.began)
	s.workers += st.cpu().proxy - before
	s.latencies = append(s.latencies, latencies...)
	return err
}

func (s *side) percentile(p int) float64 {
	slices.Sort(s.latencies)
	return s.latencies[len(s.latencies)*p/100].Seconds() * 1000
}

// measure starts new processes, and sends equal slices of calls to the set-up's listener and to the bare one in turn.
// One Envoy can differ by a tenth from the next, and a busy machine from one second to the next. Both then cancel out.
func (b *bench) measure(ctx context.Context, j *job, s *setup, upstream string, rate float64) (sample, error) {
	st, err := b.start(ctx, j, s, upstream)
	if err != nil {
		return sample{}, err
	}
	defer st.stop()
	bareAddr := "127.0.0.1:" + st.barePort
	warm, err := (&load{job: j, addr: st.envoy.Addr, callers: s.callers, duration: b.warmUp}).run(ctx)
	_, bareErr := (&load{job: j, addr: bareAddr, calls: j.connections}).run(ctx)
	if err = errors.Join(err, bareErr); err != nil {
		return sample{}, fmt.Errorf("warming up: %w", err)
	}
	calls := int(cmp.Or(rate, float64(len(warm))/b.warmUp.Seconds()) * slice.Seconds())
	calls = max(calls, 2*j.connections)
	filtered := side{load: load{job: j, addr: st.envoy.Addr, want: cmp.Or(s.want, passed), callers: s.callers, calls: calls, rate: rate}}
	bare := side{load: load{job: j, addr: bareAddr, want: "result", callers: s.callers, calls: calls, rate: rate}}
	duration := b.duration
	if s.callers > 0 {
		duration *= 15 // A large heap is collected that seldom.
	}
	profiled := make(chan error, 1)
	go func() { profiled <- b.profile(ctx, st, j.name+" "+s.name, duration) }()
	before := st.cpu()
	for began := time.Now(); err == nil && time.Since(began) < duration; {
		err = errors.Join(filtered.call(ctx, st), bare.call(ctx, st))
	}
	after := st.cpu()
	if err = errors.Join(err, <-profiled); err != nil || after.proxy == 0 {
		return sample{}, cmp.Or(err, errors.New("CPU time is read from /proc, which this system lacks"))
	}
	if st.store != nil && strings.Contains(st.log(), "cannot be reached") {
		return sample{}, errors.New("the store had an outage, so some calls did not use it")
	}
	n := float64(len(filtered.latencies))
	return sample{
		added: cost{(filtered.workers - bare.workers) / n, (after.filter - before.filter) / n, (after.store - before.store) / n},
		bare:  bare.workers / n, rate: n / filtered.elapsed.Seconds(),
		p50: filtered.percentile(50), p99: filtered.percentile(99), bareP99: bare.percentile(99),
	}, nil
}

// profile saves a CPU profile of mcplimit, if that was asked for.
func (b *bench) profile(ctx context.Context, st *stack, name string, duration time.Duration) error {
	if b.profiles == "" || st.admin == "" {
		return nil
	}
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", st.admin, duration.Seconds())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	file := strings.NewReplacer(" ", "-", ",", "").Replace(name) + ".pprof"
	return errors.Join(err, os.WriteFile(filepath.Join(b.profiles, file), profile, 0o600))
}
