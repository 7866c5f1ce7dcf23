package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"mcplimit/e2e/launch"
)

// peer is another way to put the three rates on tool calls. Each is set up as cheaply as was found possible.
type peer struct {
	// filters returns its entries of http_filters, for this many calls a minute.
	filters func(limit int) string
	// start runs its service, if it has one, on a port of loopback.
	start func(ctx context.Context, st *stack, port string, limit int) (*launch.Process, error)
}

// peers returns the set-ups of Envoy's own limiter, and of those whose programs were given.
func (b *bench) peers() []setup {
	setups := []setup{{name: "Envoy's local_ratelimit", main: true, peer: &peer{filters: localRateLimit}}}
	if b.limitador != "" {
		filters := func(int) string { return rateLimitFilter("[{actions: [" + user + ", " + tool + ", " + org + "]}]") }
		setups = append(setups, setup{name: "Limitador, in memory", main: true, peer: &peer{filters, b.startLimitador}})
	}
	if b.ratelimit != "" {
		filters := func(int) string { return rateLimitFilter(threeDescriptors) }
		setups = append(setups, setup{name: "envoyproxy/ratelimit, Valkey", main: true, store: shared, peer: &peer{filters, b.startRatelimit}})
	}
	return setups
}

const (
	extensions = "type.googleapis.com/envoy.extensions.filters.http."
	// mcpFilter leaves the tool's name in the metadata.
	mcpFilter = `
- {name: envoy.filters.http.mcp, typed_config: {"@type": ` + extensions + `mcp.v3.Mcp}}`

	user = "{request_headers: {header_name: x-user, descriptor_key: user}}"
	org  = "{request_headers: {header_name: x-org, descriptor_key: org}}"
	tool = "{metadata: {descriptor_key: tool, metadata_key: {key: envoy.filters.http.mcp, path: [{key: params}, {key: name}]}}}"

	threeDescriptors = "[{actions: [" + user + "]}, {actions: [" + user + ", " + tool + "]}, {actions: [" + org + "]}]"
)

func localRateLimit(limit int) string {
	bucket := func(size int) string {
		return fmt.Sprintf("token_bucket: {max_tokens: %d, tokens_per_fill: %[1]d, fill_interval: 60s}", size)
	}
	return mcpFilter + `
- name: envoy.filters.http.local_ratelimit
  typed_config:
    "@type": ` + extensions + `local_ratelimit.v3.LocalRateLimit
    stat_prefix: local
    filter_enabled: {default_value: {numerator: 100}}
    filter_enforced: {default_value: {numerator: 100}}
    ` + bucket(plenty) + `
    always_consume_default_token_bucket: false
    max_dynamic_descriptors: 100000
    rate_limits: ` + threeDescriptors + `
    descriptors:
    - {entries: [{key: user}], ` + bucket(plenty) + `}
    - {entries: [{key: user}, {key: tool}], ` + bucket(limit) + `}
    - {entries: [{key: org}], ` + bucket(10*plenty) + `}`
}

// rateLimitFilter calls the service through the cluster that was written for mcplimit.
func rateLimitFilter(descriptors string) string {
	return mcpFilter + `
- name: envoy.filters.http.ratelimit
  typed_config:
    "@type": ` + extensions + `ratelimit.v3.RateLimit
    domain: mcp
    timeout: 10s
    failure_mode_deny: true
    rate_limit_service: {transport_api_version: V3, grpc_service: {envoy_grpc: {cluster_name: mcplimit}}}
    rate_limits: ` + descriptors
}

func (b *bench) startRatelimit(ctx context.Context, st *stack, port string, limit int) (*launch.Process, error) {
	config := fmt.Sprintf(`domain: mcp
descriptors:
- key: user
  rate_limit: {unit: minute, requests_per_unit: %d}
  descriptors: [{key: tool, rate_limit: {unit: minute, requests_per_unit: %d}}]
- {key: org, rate_limit: {unit: minute, requests_per_unit: %d}}`, plenty, limit, 10*plenty)
	dir := filepath.Join(st.dir, "ratelimit", "config")
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "mcp.yaml"), []byte(config), 0o600))
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, b.ratelimit)
	cmd.Env = []string{
		"HOST=127.0.0.1", "PORT=0", "DEBUG_HOST=127.0.0.1", "DEBUG_PORT=0", "GRPC_HOST=127.0.0.1", "GRPC_PORT=" + port,
		"RUNTIME_ROOT=" + st.dir, "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + st.storeAddr, "REDIS_PIPELINE_WINDOW=150us", "REDIS_POOL_SIZE=4",
		"LOCAL_CACHE_SIZE_IN_BYTES=16777216", "USE_STATSD=false", "DISABLE_STATS=true", "GOGC=800", "GOMAXPROCS=1",
	}
	return startListening(ctx, st, cmd, port)
}

func (b *bench) startLimitador(ctx context.Context, st *stack, port string, limit int) (*launch.Process, error) {
	config := fmt.Sprintf(`- {namespace: mcp, seconds: 60, conditions: [], max_value: %d, variables: ["descriptors[0].user"]}
- {namespace: mcp, seconds: 60, conditions: [], max_value: %d, variables: ["descriptors[0].user", "descriptors[0].tool"]}
- {namespace: mcp, seconds: 60, conditions: [], max_value: %d, variables: ["descriptors[0].org"]}`, plenty, limit, 10*plenty)
	file := filepath.Join(st.dir, "limits.yaml")
	web, err := launch.FreePort()
	if err = errors.Join(err, os.WriteFile(file, []byte(config), 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, b.limitador, "-b", "127.0.0.1", "-p", port, "-B", "127.0.0.1", "-P", web,
		file, "memory", "--cache", "100000")
	cmd.Env = []string{"TOKIO_WORKER_THREADS=1"}
	return startListening(ctx, st, cmd, port)
}

// startListening runs a program until it listens on a port.
func startListening(ctx context.Context, st *stack, cmd *exec.Cmd, port string) (*launch.Process, error) {
	p, err := launch.Start(cmd, st.dir, regexp.MustCompile(""))
	if err != nil {
		return nil, err
	}
	p.Ready = []string{"127.0.0.1:" + port}
	err = p.Await(ctx, func(ctx context.Context) (bool, error) {
		conn, refused := new(net.Dialer).DialContext(ctx, "tcp", p.Ready[0])
		return refused == nil && conn.Close() == nil, nil
	})
	if err != nil {
		p.Stop(os.Kill)
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, p.Output())
	}
	return p, nil
}

// checkCounts makes sure that a peer is not fast because it limits nothing.
func (b *bench) checkCounts(ctx context.Context, j *job, s setup, upstream string) error {
	s.trial = true
	st, err := b.start(ctx, j, &s, upstream)
	if err != nil {
		return err
	}
	defer st.stop()
	one := *j
	one.connections = 1
	var admitted []bool
	for range 2 * trialLimit {
		_, refused := (&load{job: &one, addr: st.envoy.Addr, want: passed, callers: 1, calls: 1}).run(ctx)
		admitted = append(admitted, refused == nil)
	}
	// A fixed window may begin anew at any moment, so only the first refusal is looked at.
	if first := slices.Index(admitted, false); first < trialLimit {
		return fmt.Errorf("%s, with a limit of %d, admitted %v\n%s", s.name, trialLimit, admitted, st.envoy.Output())
	}
	return nil
}
