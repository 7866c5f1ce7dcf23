package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
	"mcplimit/policy"
)

// The two set-ups that every job is compared with.
const (
	bareName  = "bare Envoy"
	stockName = "stock filter that does nothing"
)

// stack is Envoy and, unless it is bare, a filter on one thread.
type stack struct {
	envoy  *envoy.Process
	filter *launch.Process
}

var filterEntry = regexp.MustCompile(`(?s) +- name: mcplimit\n +typed_config:.*?receiving_namespaces[^\n]*\n`)

func (b *bench) start(ctx context.Context, j *job, s setup, upstream string) (*stack, error) {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, err
	}
	text, o := byHeader+s.rules, envoy.Options{Listen: "127.0.0.1:0", Upstream: upstream, Filter: "127.0.0.1:1"}
	if j.jwt {
		text, o.Issuer, o.JWKS = byClaim+s.rules, issuer, "jwks.json"
	}
	p, problems := policy.Parse("bench.yaml", []byte(text))
	if err := errors.Join(problems.Err(), os.WriteFile(filepath.Join(dir, "bench.yaml"), []byte(text), 0o600),
		os.WriteFile(filepath.Join(dir, "jwks.json"), []byte(`{"keys":[{"kty":"oct","alg":"HS256","k":"`+b64([]byte(hmacKey))+`"}]}`), 0o600)); err != nil {
		return nil, err
	}
	st := &stack{}
	if s.name != bareName {
		args, ready := []string{b.filter, "serve", "--policy", "bench.yaml", "--store", "store", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}, launch.Serving
		if s.name == stockName {
			args, ready = []string{b.self, "-stock"}, regexp.MustCompile(`listening on (\S+)\n`)
		}
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOMAXPROCS=1")
		if st.filter, err = launch.Start(cmd, dir, ready); err != nil {
			return nil, err
		}
		o.Filter = st.filter.Ready[0]
	}
	config, err := envoy.Standalone(p, o)
	if s.name == bareName {
		config = filterEntry.ReplaceAllString(config, "")
	}
	if err == nil {
		st.envoy, err = envoy.Start(ctx, b.envoy, dir, config)
	}
	if err != nil {
		st.stop()
	}
	return st, err
}

func (st *stack) stop() {
	if st.envoy != nil {
		st.envoy.Stop()
	}
	if st.filter != nil {
		st.filter.Stop(os.Interrupt)
	}
}

// cpu returns the user and system time that Envoy and the filter have used.
func (st *stack) cpu() (proxy, filter time.Duration) {
	if st.filter != nil {
		filter = cpuOf(st.filter.Process.Pid)
	}
	return cpuOf(st.envoy.Pid()), filter
}

// cpuOf adds up the threads' run times, which unlike /proc/PID/stat are not sampled.
func cpuOf(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range threads {
		total += time.Duration(procNumber(file, ""))
	}
	return total
}

// peakMiB returns the most memory that the filter has had resident.
func (st *stack) peakMiB() float64 {
	return float64(procNumber(fmt.Sprintf("/proc/%d/status", st.filter.Process.Pid), "VmHWM:")) / 1024
}

// procNumber returns the first number after a label in a file, or 0.
func procNumber(file, label string) int64 {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), label)
	n, _ := strconv.ParseInt(append(strings.Fields(rest), "")[0], 10, 64)
	return n
}
