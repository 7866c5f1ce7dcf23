package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
)

// listening matches what `mcplimit run` logs once clients can connect.
var listening = regexp.MustCompile(`"msg":"(?:serving|taking calls)","listen":"(127[^"]+)"`)

// runCommand returns `mcplimit run` in the rig's directory, with the tests' Envoy on its PATH.
func (r *rig) runCommand(flags ...string) *exec.Cmd {
	args := append([]string{"run", "policy.yaml", "--admin", "127.0.0.1:0", "--store", "state"}, flags...)
	if inModule {
		args = append(args, "--module", r.library())
	}
	cmd := exec.Command(binary, args...) //nolint:noctx // the test ends it
	cmd.Dir = r.dir
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(envoyBinary), quickExit)
	return cmd
}

// underRun starts `mcplimit run` before a server that obeys, and that leaves a GET stream open until it is released.
func underRun(t *testing.T, policy string, flags ...string) *rig {
	t.Parallel()
	r := workbench(t, policy)
	r.write("jwks.json", keySet())
	r.seen = newUpstream(t, func(c *call) {
		if c.Method != http.MethodGet {
			obey(c)
			return
		}
		c.stream()
		c.event(progress)
		if c.hold() {
			c.event(progress)
		}
	})
	r.flags = append([]string{"--listen", "127.0.0.1:0", "--upstream", "http://" + r.seen.addr}, flags...)
	r.startRun()
	return r
}

func (r *rig) startRun() {
	process, err := launch.Start(r.runCommand(r.flags...), r.dir, listening)
	must(r, err)
	r.filter, r.envoy = process, &envoy.Process{Addr: process.Ready[0]}
	r.Cleanup(func() {
		process.Stop(os.Kill)
		if log := process.Output(); r.Failed() || strings.Contains(log, "DATA RACE") {
			r.Error("the log:\n", tail(log))
		}
	})
}

// childOfRun returns the process id of the Envoy that the rig's `mcplimit run` has started.
func (r *rig) childOfRun() int {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", r.filter.Process.Pid))
	var children string
	for _, file := range threads {
		children += readFile(r, file)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(children))
	must(r, err)
	return pid
}

func hasEnded(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err != nil || strings.Contains(string(status), "(zombie)")
}

// withEndpoint returns a policy for which Envoy needs a configuration of its own, since it has to demand a token there.
func withEndpoint(n int) string {
	return fmt.Sprintf(`{name: v%[1]d, endpoints: [/mcp, /v%[1]d], identity: {user: {claim: sub}}, rules: [
  {name: slots, per: user, concurrency: 100}, {name: results, result: 1MiB}, {name: closed, tools: closed, rate: 0}]}`, n)
}

func TestRunFollowsThePolicyWithoutDroppingACall(t *testing.T) {
	r := underRun(t, withEndpoint(0), tokenFlags("--audience", resource)...)
	token := bearer(`"sub":"ann"`)
	quiet, awaitQuiet := r.holding("a", token)
	awaitStreamed := r.begin(t.Context(), toolCall("1", "a", `{"sse":true,"progress":true,"hold":true}`), token)
	streamed := r.seen.next()
	stream := r.open(t.Context(), "GET", "/mcp", "", token)
	stream.event()
	listener := r.seen.next()

	var calls atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithTimeout(t.Context(), 2*patience)
	defer callers.Wait()
	defer stop()
	http2 := *r
	http2.client = &http.Client{Transport: &http.Transport{Protocols: onlyHTTP2()}}
	for _, caller := range []*rig{r, r, &http2} {
		callers.Go(func() {
			for ctx.Err() == nil && calls.Add(1) < 20_000 {
				if got := caller.call("a", `{"sse":true,"progress":true}`, token); got.text() != "ok" {
					t.Errorf("a call got %d %s (%v)", got.status, got.body, got.err)
					stop()
				}
			}
		})
	}
	fresh := *r
	fresh.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for n := 1; n <= 3; n++ {
		path := fmt.Sprint("/v", n)
		r.write("policy.yaml", withEndpoint(n))
		r.eventually("Envoy to demand a token at "+path, func() bool {
			status := fresh.send("POST", path, toolCall("1", "closed", `{}`)).status
			if status != 401 && status != 404 {
				t.Errorf("a call without a token got %d", status)
			}
			return status == 401
		})
		fresh.send("POST", path, toolCall("1", "closed", `{}`), token).refused("closed")
	}
	stop()
	callers.Wait()

	for _, held := range []*call{quiet, streamed, listener} {
		held.release()
	}
	awaitQuiet().ok()
	awaitStreamed().ok()
	stream.event()
}

func onlyHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func TestRunKeepsThePolicyIfItsFlagsCannotServeTheNewOne(t *testing.T) {
	r := underRun(t, "endpoints: /mcp\nrules: [{name: closed, tools: closed, rate: 0}]")
	r.write("policy.yaml", "endpoints: /mcp\nidentity: {user: {claim: sub}}\nrules: [{name: each, per: user, rate: 1/hour}]")
	r.awaitLog("add --issuer")
	r.call("closed", `{}`).refused("closed")
	times(2, func() { r.call("a", `{}`).ok() })
}

func TestRunCancelsWorkAtTheServer(t *testing.T) {
	r := underRun(t, "endpoints: /mcp\nrules: [{name: time, timeout: "+timeToArrive+"}]", tokenFlags("--audience", resource)...)
	_, await := r.holding("a", session, bearer(`"sub":"ann"`))
	await().refused("Time limit")
	r.eventually("a cancellation", func() bool {
		return slices.ContainsFunc(r.seen.all(), func(c *call) bool { return c.method == "notifications/cancelled" })
	})
}

func TestRunStopsBothOnceItsCallsHaveEnded(t *testing.T) {
	// Under a rate alone the filter leaves a call after admitting it, so only Envoy knows that it runs.
	r := underRun(t, "endpoints: /mcp\nrules: [{name: calls, tools: counted, rate: 2/hour}]", "--drain", "10m")
	proxy := r.childOfRun()
	stream := r.open(t.Context(), "GET", "/mcp", "")
	stream.event()
	r.seen.next()
	held, await := r.holding("counted")
	must(t, r.filter.Process.Signal(syscall.SIGTERM))
	r.awaitLog("shutting down")
	r.call("counted", `{}`).ok()
	held.release()
	await().ok()
	receive(r, r.filter.Exited(), "run to end")
	if status := r.filter.ProcessState.ExitCode(); status != 0 || !hasEnded(proxy) {
		t.Errorf("run ended with status %d, and Envoy has ended: %v", status, hasEnded(proxy))
	}
	_, _ = io.Copy(io.Discard, stream.reader)

	r.startRun()
	r.call("counted", `{}`).refused("Rate limit")
}

func TestRunAndItsEnvoyEndTogether(t *testing.T) {
	r := underRun(t, anyCalls)
	must(t, syscall.Kill(r.childOfRun(), syscall.SIGKILL))
	receive(r, r.filter.Exited(), "run to end")
	if status := r.filter.ProcessState.ExitCode(); status != 1 {
		t.Errorf("run ended with status %d", status)
	}
	r.awaitLog("Envoy has ended")

	r.startRun()
	proxy := r.childOfRun()
	r.filter.Stop(os.Kill)
	r.eventually("Envoy to end", func() bool { return hasEnded(proxy) })
}

func TestRunSaysWhyItCannotStart(t *testing.T) {
	r := underRun(t, anyCalls)
	other := workbench(t, anyCalls)
	for want, flags := range map[string][]string{
		"address already in use": {"--listen", r.envoy.Addr},
		"missing.json":           {"--listen", "127.0.0.1:0", "--issuer", issuer, "--jwks", "missing.json", "--any-audience"},
		"both --issuer and":      {"--listen", "127.0.0.1:0", "--issuer", issuer},
		"on PATH":                {"--listen", "127.0.0.1:0"},
	} {
		cmd := other.runCommand(append(flags, "--upstream", r.seen.addr)...)
		if want == "on PATH" {
			cmd.Env = append(cmd.Env, "PATH=")
		}
		started, err := launch.Start(cmd, other.dir, listening)
		if err == nil {
			started.Stop(os.Kill)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", flags, err, want)
		}
	}
}
