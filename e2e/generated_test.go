package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"mcplimit/e2e/launch"
	"mcplimit/store/valkey/valkeytest"
)

// workbench returns a directory with a policy in which commands run before there is an Envoy.
func workbench(t *testing.T, policy string) *rig {
	r := &rig{T: t, dir: t.TempDir(), client: plainClient}
	r.write("policy.yaml", policy)
	return r
}

// standalone returns what `mcplimit envoy` writes for the addresses that a rig replaces.
func (r *rig) standalone(flags ...string) string {
	r.Helper()
	return r.command(append([]string{"envoy", "policy.yaml", "--listen", "127.0.0.1:8080", "--upstream", "127.0.0.1:3000"}, flags...)...)
}

// serveAlone starts a filter that ends with the test. It has counts of its own, unless the rig names a store.
func (r *rig) serveAlone(listen string, flags ...string) *launch.Process {
	r.Helper()
	onlyExtProc(r)
	args := []string{"serve", "--listen", listen, "--admin", "127.0.0.1:0", "--store", "memory"}
	if strings.Contains(r.store, "://") {
		args = append(args, "--store", r.store, "--store-timeout", patience.String(), "--drain-delay", "0s")
	}
	cmd := exec.CommandContext(context.WithoutCancel(r.Context()), binary, append(args, flags...)...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), quickExit)
	p, err := launch.Start(cmd, r.dir, launch.Serving)
	must(r, err)
	r.Cleanup(func() { p.Stop(os.Kill) })
	return p
}

// behindTwoReplicas returns a rig whose Envoy uses them in place of its own filter.
func behindTwoReplicas(t *testing.T, s setup) (*rig, []*launch.Process) {
	t.Parallel()
	b := workbench(t, s.policy)
	// On addresses of their own, no other test can take their ports while they restart.
	s.store = valkeytest.Start(t, valkeytest.Valkey).URL()
	b.store = s.store
	replicas := []*launch.Process{b.serveAlone("127.0.6.1:0", "--policy", "policy.yaml"), b.serveAlone("127.0.6.2:0", "--policy", "policy.yaml")}
	s.config = b.standalone("--filter", replicas[0].Ready[0], "--filter", replicas[1].Ready[0])
	return startNow(t, s), replicas
}

func TestARollingRestartOfTwoReplicasFailsNoCall(t *testing.T) {
	r, replicas := behindTwoReplicas(t, setup{
		policy: "endpoints: /mcp\nexempt: /upload\nrules: [{name: slots, concurrency: 100, paths: /upload, methods: tools/call}]",
		server: func(c *call) { c.result(text(fmt.Sprintf("%x", sha256.Sum256([]byte(c.body))))) },
	})
	var calls atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithTimeout(t.Context(), 4*patience)
	// These replicas have no --drain-delay, so Envoy must retry, which it can for a body of up to 64 KiB.
	for path, padding := range map[string]int{"/mcp": 0, "/mcp/": 50_000, "/upload": 30_000} {
		callers.Go(func() {
			for ; ctx.Err() == nil; calls.Add(1) {
				body := toolCall(newID(), "a", `{"a":"`+pad(padding)+`"}`)
				if got := r.send("POST", path, body); got.text() != fmt.Sprintf("%x", sha256.Sum256([]byte(body))) {
					t.Errorf("%s got %d %s (%v)", path, got.status, got.body, got.err)
					stop()
				}
			}
		})
	}
	defer callers.Wait()
	defer stop()
	for i := range 4 {
		before := calls.Load()
		r.eventually("some calls", func() bool { return calls.Load() > before+5 })
		replicas[i%2].Stop(syscall.SIGTERM)
		replicas[i%2] = r.serveAlone(replicas[i%2].Ready[0], "--policy", "policy.yaml")
		r.eventually("Envoy to use the new replica", func() bool {
			return t.Failed() || strings.Contains(r.send("GET", "http://"+replicas[i%2].Ready[1]+"/metrics", "").body, "mcplimit_requests_total{")
		})
	}
	stop()
	callers.Wait()
	r.seen.wantCalls(int(calls.Load()))
}

func TestReplicasThatCountAloneServeNoCall(t *testing.T) {
	r := start(t, setup{policy: anyCalls, store: "embedded", envoyFlags: []string{"--filter", "127.0.0.1:9002", "--filter", "unix:other.sock"}})
	r.call("a", `{}`).is(500, "configuration does not fit")
	r.awaitLog("several replicas")
	r.seen.wantCalls(0)
}

func TestACallIsNotTriedAgainOnceAReplicaHasSeenIt(t *testing.T) {
	r, replicas := behindTwoReplicas(t, setup{policy: `rules: [{name: slots, concurrency: 2}]`})
	replicas[0].Stop(os.Kill)
	held, await := r.holding("a")
	r.serveAlone(replicas[0].Ready[0], "--policy", "policy.yaml")
	replicas[1].Stop(os.Kill)
	await().is(500, "")
	held.awaitReset()
	r.seen.wantCalls(1)
	times(4, func() { r.call("a", `{}`).ok() })
}

func TestAFrozenReplicaIsLeftOut(t *testing.T) {
	r, replicas := behindTwoReplicas(t, setup{policy: `rules: [{name: calls, rate: 10000/s}]`, edits: []string{"message_timeout: 10s", "message_timeout: 1s"}})
	must(t, replicas[0].Process.Signal(syscall.SIGSTOP))
	inARow := 0
	r.eventually("calls to reach only the other replica", func() bool {
		if inARow++; r.call("a", `{}`).status != 200 {
			inARow = 0
		}
		return inARow == 6
	})
}

func TestEnvoyReachesTheFilterOverTLS(t *testing.T) {
	t.Parallel()
	const policy = `rules: [{name: calls, rate: 0}]`
	b := workbench(t, policy)
	cert, key := certificate(t, "spiffe://cluster/mcplimit")
	b.write("both.pem", cert+key)
	pem := b.dir + "/both.pem"
	filter := b.serveAlone("127.0.0.1:0", "--policy", "policy.yaml", "--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", pem)
	for host, want := range map[string]int{"127.0.0.1": 200, "localhost": 500} { // the certificate names only the address
		config := b.standalone("--filter", host+":"+port(filter.Ready[0]), "--filter-ca", pem, "--filter-cert", pem, "--filter-key", pem)
		if got := startNow(t, setup{policy: policy, config: config}).call("a", `{}`).is(want, ""); want == 200 {
			got.refused("calls")
		}
	}
}

func TestTheOldTransportIsBlockedInEverySpelling(t *testing.T) {
	r := start(t, setup{policy: "endpoints: /mcp\nrules: [{name: calls, rate: 1/hour}]"})
	for _, path := range []string{"/sse", "/SSE/", "//sse", "/%73s%45", "/sse;a", "/a/../sse", "/a/%2E./sse?b", "/messages?session_id=1", "/messages/"} {
		r.send("GET", path, "").is(404, "Streamable HTTP")
	}
	r.seen.wantCalls(0)
	for _, path := range []string{"/v1/messages", "/messages/1", "/assets"} {
		r.send("GET", path, "").is(202, "")
	}
	for _, s := range []setup{
		{policy: r.policy, envoyFlags: []string{"--allow-sse"}},
		{policy: r.policy + "\nexempt: [/sse, /messages]"},
	} {
		startNow(t, s).send("POST", "/messages?sessionId=1", toolCall("1", "a", `{}`)).ok()
	}
}

func TestEachSpellingOfAnEndpointNeedsATokenAndIsLimited(t *testing.T) {
	r := start(t, setup{jwt: true, policy: "endpoints: [/mcp, /all/*, /a+é]\nrules: [{name: calls, rate: 1/hour, per: tool}]"})
	token := bearer(`"sub":"ann"`)
	for _, path := range []string{"//MCP//", "/all", "/all/x", "/a+%C3%A9", "/a%2b%c3%a9"} {
		r.send("POST", path, toolCall("1", path, `{}`)).is(401, "")
		r.send("POST", path, toolCall("1", path, `{}`), token).ok()
		r.send("POST", path, toolCall("1", path, `{}`), token).refused("calls")
	}
	r.send("POST", "/token", "a=1", "Content-Type: application/x-www-form-urlencoded").is(202, "")
	r.send("POST", "/register", `{}`).is(202, "")
}

func TestAnEndpointMayBeNamedSSE(t *testing.T) {
	r := start(t, setup{policy: "endpoints: /sse\nrules: [{name: calls, rate: 0}]"})
	r.send("POST", "/sse", toolCall("1", "a", `{}`)).refused("calls")
	r.send("POST", "/messages", toolCall("1", "a", `{}`)).is(404, "not an MCP endpoint")
	r.send("GET", "/messages", "").is(404, "Streamable HTTP")
}

func TestFailOpenAndTrustedHops(t *testing.T) {
	const policy = `rules: [{name: calls, per: address, rate: 1/hour}]`
	r := start(t, setup{policy: policy, config: workbench(t, policy).standalone("--fail-open", "--trusted-hops", "1")})
	r.call("a", `{}`, "X-Forwarded-For: 192.0.2.1").ok()
	r.call("a", `{}`, "X-Forwarded-For: 192.0.2.2").ok()
	r.call("a", `{}`, "X-Forwarded-For: 192.0.2.3, 192.0.2.1").refused("Rate limit")
	if r.module { // which is never down by itself
		return
	}
	r.stopFilter(syscall.SIGTERM)
	r.call("a", `{}`, "X-Forwarded-For: 192.0.2.1").ok()
}
