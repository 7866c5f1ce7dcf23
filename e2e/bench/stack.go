package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
)

const (
	// stockName is the set-up that every job is compared with.
	stockName = "stock ext_proc that does nothing"
	floorName = "floor: a tuned ext_proc that reads nothing and leaves"
)

// stack is Envoy and, as the set-up needs them, a filter's process on one thread and a store.
type stack struct {
	dir   string
	envoy *envoy.Process
	// barePort is that of the listener without a filter.
	barePort  string
	filter    *launch.Process
	admin     string // mcplimit's admin port
	store     *launch.Process
	storeAddr string
	// startUp is how long the filter took to be ready.
	startUp time.Duration
}

func (b *bench) start(ctx context.Context, j *job, s *setup, upstream string) (_ *stack, err error) {
	st := &stack{}
	st.dir, err = os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			st.stop()
		}
	}()
	text := byHeader + s.rules
	args := []string{"envoy", "bench.yaml", "--listen", "127.0.0.1:0", "--upstream", upstream, "--max-memory", "4GiB"}
	if j.jwt {
		text = byClaim + s.rules
		args = append(args, "--issuer", issuer, "--jwks", "jwks.json", "--any-audience")
	}
	keys := `{"keys":[{"kty":"oct","alg":"HS256","k":"` + b64([]byte(hmacKey)) + `"}]}`
	st.barePort, err = launch.FreePort()
	err = errors.Join(err, os.WriteFile(filepath.Join(st.dir, "bench.yaml"), []byte(text), 0o600),
		os.WriteFile(filepath.Join(st.dir, "jwks.json"), []byte(keys), 0o600))
	if err != nil {
		return nil, err
	}
	flags, err := b.startFilter(ctx, st, s)
	if err != nil {
		return nil, err
	}
	config, err := b.envoyConfig(ctx, st, s, append(args, flags...))
	if err != nil {
		return nil, err
	}
	st.envoy, err = envoy.Command{Binary: b.envoy, Dir: st.dir, Workers: s.workers}.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	if addresses := launch.Serving.FindStringSubmatch(st.log()); addresses != nil {
		st.admin = addresses[2]
	}
	return st, nil
}

// startFilter starts what the set-up has beside Envoy, and returns the flags that tell `mcplimit envoy` of it.
func (b *bench) startFilter(ctx context.Context, st *stack, s *setup) (flags []string, err error) {
	store, err := b.prepareStore(ctx, st, s)
	if err != nil {
		return nil, err
	}
	service := []string{"--policy", "bench.yaml", "--store", store, "--admin", "127.0.0.1:0"}
	run := func(ready *regexp.Regexp, program string, args ...string) (*launch.Process, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Env = st.dir, append(os.Environ(), "GOMAXPROCS=1")
		return launch.Start(cmd, st.dir, ready)
	}
	began := time.Now()
	switch {
	case s.module:
		return append(service, "--module", b.library), nil
	case s.peer != nil && s.peer.start == nil:
		return nil, nil
	case s.peer != nil:
		var port string
		port, err = launch.FreePort()
		if err == nil {
			st.filter, err = s.peer.start(ctx, st, port, s.limit())
		}
	case s.name == stockName || s.name == floorName:
		st.filter, err = run(regexp.MustCompile(`listening on (\S+)\n`), b.self, "-be", s.name)
	default:
		serve := []string{"serve", "--listen", "127.0.0.1:0", "--drain-delay", "0s"}
		st.filter, err = run(launch.Serving, b.filter, append(serve, service...)...)
	}
	if err != nil {
		return nil, err
	}
	st.startUp = time.Since(began)
	return []string{"--filter", st.filter.Ready[0]}, nil
}

// log returns the output of the process that has the filter.
func (st *stack) log() string {
	if st.filter != nil {
		return st.filter.Output()
	}
	return st.envoy.Output()
}

func (st *stack) stop() {
	if st.envoy != nil {
		st.envoy.StopWith(os.Kill)
	}
	for _, p := range []*launch.Process{st.filter, st.store} {
		if p != nil {
			p.Stop(os.Kill)
		}
	}
	_ = os.RemoveAll(st.dir) // or else with its parent
}

// cpu returns the user and system time that has been used so far. Envoy's main thread only keeps timers, and is left
// out. Its threads other than the workers count as the filter's, since the module's goroutines run there.
func (st *stack) cpu() (used cost) {
	workers := map[string]bool{}
	for _, thread := range threadsOf(st.envoy.Pid()) {
		// A thread inherits the name of the one that starts it, so only the oldest of a worker's name is the worker.
		isWorker := thread.isWorker() && !workers[thread.name]
		workers[thread.name] = true
		switch {
		case isWorker:
			used.proxy += thread.microseconds
		case thread.id != st.envoy.Pid():
			used.filter += thread.microseconds
		}
	}
	used.filter += cpuOf(st.filter)
	used.store = cpuOf(st.store)
	return used
}
