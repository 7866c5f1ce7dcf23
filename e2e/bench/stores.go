package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	valkey "github.com/valkey-io/valkey-go"

	"mcplimit/e2e/launch"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store/embedded"
)

// prepareStore returns what the filter's --store is to be.
func (b *bench) prepareStore(ctx context.Context, st *stack, s *setup) (string, error) {
	if s.store != onDisk {
		err := b.startServer(ctx, st, s.store == cluster)
		return "redis://" + st.storeAddr, err
	}
	dir := filepath.Join(st.dir, "store")
	if s.callers == 0 {
		return dir, nil
	}
	filled := filepath.Join(b.dir, fmt.Sprintf("filled-%d-%x", s.callers, identity.Sum(s.rules)))
	if _, err := os.Stat(filled); err != nil {
		if err := fill(filled, s); err != nil {
			return "", err
		}
	}
	return dir, os.CopyFS(dir, os.DirFS(filled))
}

// fill writes a store that has a call from every caller. They are dated ahead, so that they outlast the benchmark.
func fill(dir string, s *setup) error {
	p, problems := policy.Parse("bench.yaml", []byte(byHeader+s.rules))
	store, err := embedded.Open(embedded.Options{Dir: dir})
	if err = errors.Join(err, problems.Err()); err != nil {
		return err
	}
	for i, at := 0, time.Now().Add(24*time.Hour); i < s.callers && err == nil; i++ {
		q := p.Begin(mcp.Headers{{Name: ":path", Value: "/mcp"}, {Name: "x-user", Value: fmt.Sprint("user", i)}, {Name: "x-org", Value: fmt.Sprint("org", i/perOrg)}}, nil)
		q.Request = mcp.Request{Method: mcp.ToolsCall, Name: "search"}
		var plan rule.Plan
		err = errors.Join(q.Plan(&plan), store.Admit(at, &plan.Admission))
	}
	return errors.Join(err, store.Close())
}

// startServer runs Valkey, as one server or as a Cluster of one primary.
func (b *bench) startServer(ctx context.Context, st *stack, isCluster bool) error {
	port, err := launch.FreePort()
	bus, busErr := launch.FreePort()
	if err = errors.Join(err, busErr); err != nil {
		return err
	}
	args := []string{"--port", port}
	if st.storeAddr = "127.0.0.1:" + port; isCluster {
		args = append(args, "--cluster-enabled", "yes", "--cluster-port", bus)
	}
	if st.store, err = launch.Valkey(b.valkey, st.dir, args...); err != nil || !isCluster {
		return err
	}
	_, err = st.ask(ctx, "CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	for state := ""; err == nil && !strings.Contains(state, "cluster_state:ok"); time.Sleep(50 * time.Millisecond) {
		state, err = st.ask(ctx, "CLUSTER", "INFO")
	}
	return err
}

func (st *stack) ask(ctx context.Context, command ...string) (string, error) {
	c, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{st.storeAddr}, ForceSingleClient: true, DisableCache: true})
	if err != nil {
		return "", err
	}
	defer c.Close()
	return c.Do(ctx, c.B().Arbitrary(command...).Build()).ToString()
}
