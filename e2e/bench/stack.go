package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
)

// The two set-ups that every job is compared with.
const (
	bareName  = "bare Envoy"
	stockName = "stock filter that does nothing"
)

const floorName = "floor: a tuned filter that reads nothing and leaves"

// stack is Envoy and, unless it is bare, a filter on one thread and perhaps its store.
type stack struct {
	dir       string
	envoy     *envoy.Process
	filter    *launch.Process
	store     *launch.Process
	storeAddr string
	// startUp is how long the filter took to be ready.
	startUp time.Duration
}

func (b *bench) start(ctx context.Context, j *job, s setup, upstream string) (_ *stack, err error) {
	st := &stack{}
	if st.dir, err = os.MkdirTemp(b.dir, ""); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			st.stop()
		}
	}()
	text, args := byHeader+s.rules, []string{"envoy", "bench.yaml", "--listen", "127.0.0.1:0", "--upstream", upstream, "--max-memory", "4GiB"}
	if j.jwt {
		text, args = byClaim+s.rules, append(args, "--issuer", issuer, "--jwks", "jwks.json", "--any-audience")
	}
	if err := errors.Join(os.WriteFile(filepath.Join(st.dir, "bench.yaml"), []byte(text), 0o600),
		os.WriteFile(filepath.Join(st.dir, "jwks.json"), []byte(`{"keys":[{"kty":"oct","alg":"HS256","k":"`+b64([]byte(hmacKey))+`"}]}`), 0o600)); err != nil {
		return nil, err
	}
	if s.name != bareName {
		if err := b.startFilter(ctx, st, s); err != nil {
			return nil, err
		}
		args = append(args, "--filter", st.filter.Ready[0])
	}
	cmd := exec.CommandContext(ctx, b.filter, args...)
	cmd.Dir = st.dir
	config, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	st.envoy, err = envoy.Start(ctx, b.envoy, st.dir, s.adapt(string(config), text))
	return st, err
}

var filterEntry = regexp.MustCompile(`(?s) +- name: mcplimit\n +typed_config:.*?receiving_namespaces[^\n]*\n`)

// adapt takes the filter out of bare Envoy's configuration, and puts an inline policy into its route.
func (s *setup) adapt(config, policy string) string {
	switch {
	case s.name == bareName:
		return filterEntry.ReplaceAllString(config, "")
	case s.inline:
		const route, indent = "request_body_buffer_limit:", "\n                "
		policy = strings.ReplaceAll("\nname: inline\n"+policy, "\n", indent+"      ")
		return strings.NewReplacer(
			`value: "bench"`, `value: "%METADATA(ROUTE:mcplimit)%"`,
			route, "metadata:"+indent+"  filter_metadata:"+indent+"    mcplimit:"+policy+indent+route,
		).Replace(config)
	}
	return config
}

func (b *bench) startFilter(ctx context.Context, st *stack, s setup) error {
	store, err := b.prepareStore(ctx, st, s)
	if err != nil {
		return err
	}
	args, ready := []string{b.filter, "serve", "--policy", "bench.yaml", "--store", store, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--drain-delay", "0s"}, launch.Serving
	if s.name == stockName || s.name == floorName {
		args, ready = []string{b.self, "-be", s.name}, regexp.MustCompile(`listening on (\S+)\n`)
	}
	cmd, began := exec.CommandContext(ctx, args[0], args[1:]...), time.Now()
	cmd.Dir, cmd.Env = st.dir, append(os.Environ(), "GOMAXPROCS=1")
	st.filter, err = launch.Start(cmd, st.dir, ready)
	st.startUp = time.Since(began)
	return err
}

func (st *stack) stop() {
	if st.envoy != nil {
		st.envoy.Stop()
	}
	for _, p := range []*launch.Process{st.filter, st.store} {
		if p != nil {
			p.Stop(os.Kill)
		}
	}
	_ = os.RemoveAll(st.dir) // or else with its parent
}

// cpu returns the microseconds of user and system time that each process has used.
func (st *stack) cpu() (used cost) {
	of := func(p *launch.Process) float64 {
		if p == nil {
			return 0
		}
		return float64(cpuOf(p.Process.Pid).Microseconds())
	}
	return cost{float64(cpuOf(st.envoy.Pid()).Microseconds()), of(st.filter), of(st.store)}
}
