package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func TestAReloadKeepsCountsAndABadFileKeepsThePolicy(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: calls, rate: 1/hour}]`})
	r.call("a", `{}`).ok()
	r.write("policy.yaml", `rules: [{name: calls, rate: 2/hour}]`)
	r.eventually("the new limit", func() bool { return r.call("a", `{}`).text() == "ok" })
	r.call("a", `{}`).refused("2 calls per hour")

	r.write("policy.yaml", `rules: [{name: calls, rat: 9/hour}]`)
	r.awaitMetric(0, "reload_successful")
	r.awaitLog(`policy.yaml:1:23: unknown field \"rat\"; did you mean \"rate\"?`)
	r.call("a", `{}`).refused("2 calls per hour")
	must(t, os.Remove(filepath.Join(r.dir, "policy.yaml")))
	r.awaitLog("no such file")
	r.call("a", `{}`).refused("2 calls per hour")

	tries := strings.Count(r.filter.Output(), "no such file")
	r.hangUp()
	r.eventually("another try on SIGHUP", func() bool { return r.module || strings.Count(r.filter.Output(), "no such file") > tries })
	r.write("policy.yaml", `rules: [{name: calls, rate: 3/hour}]`)
	r.awaitMetric(1, "reload_successful")
	r.call("a", `{}`).ok()
}

func TestCountsSurviveARestartAndAKill(t *testing.T) {
	r := start(t, setup{store: "embedded", policy: `rules:
  - {name: calls, tools: a, rate: 2/hour}
  - {name: daily, tools: b, quota: 2/day}
  - {name: slots, concurrency: 1}
  - {name: first-mark, tools: first-mark, rate: 1/hour}
  - {name: second-mark, tools: second-mark, rate: 1/hour}`})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		r.call("a", `{}`).ok()
		r.call("b", `{}`).ok()
		if signal == syscall.SIGKILL {
			// Rates are written within a second. Once a write has begun, the one before it is complete.
			for _, mark := range []string{"first-mark", "second-mark"} {
				r.call(mark, `{}`).ok()
				r.eventually(mark+" to be on the disk", func() bool { return strings.Contains(r.read("mcplimit/counters.db"), mark) })
			}
		}
		r.holding("c")
		r.restart(signal)
	}
	r.call("a", `{}`).refused("Rate limit")
	r.call("b", `{}`).refused("Quota")
	r.call("c", `{}`).ok()
}

func TestAShutdownLetsRunningCallsFinish(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: slots, concurrency: 1}, {name: results, result: 1KB}]`, flags: []string{"--drain", "1h"}})
	r.begin(t.Context(), rpc("1", "subscriptions/listen", `{"arguments":{"sse":true,"hold":true}}`)) // which must not be waited for
	r.seen.next()
	held, await := r.holding("a")
	must(t, r.filter.Process.Signal(syscall.SIGTERM))
	r.eventually("readiness to end", func() bool { return r.admin("/readyz").status == 503 })
	r.admin("/healthz").is(200, "ok")
	time.Sleep(2 * time.Second) // longer than it would have waited without a call
	held.release()
	await().ok()
	r.filter.Stop(syscall.Signal(0))
	r.call("a", `{}`).is(500, "") // Envoy fails closed
}

func TestHealthMetricsAndTheAccessLog(t *testing.T) {
	r := start(t, setup{flags: []string{"--max-tool-labels", "1"}, policy: `
name: tools
rules:
  - {name: calls, tools: a, rate: 1/hour}
  - {name: results, tools: b, result: 100}
  - {name: trial, tools: c, rate: 0, shadow: true}`})
	r.admin("/readyz").is(200, "ok")
	if !r.module {
		r.wantGRPCHealth()
	}
	r.call("a", `{}`).ok()
	r.awaitMetric(1, "requests_total", `policy="tools"`, `tool="a"`, `decision="allowed"`)
	r.call("a", `{}`).refused("")
	r.call("b", `{"size":500,"sse":true,"progress":true}`).refused("")
	r.call("c", `{}`).ok()
	r.awaitMetric(1, "requests_total", `tool="other"`, `decision="refused"`)
	r.awaitMetric(1, "refusals_total", `policy="tools"`, `rule="calls"`)
	r.awaitMetric(2, "matches_total", `rule="calls"`)
	r.awaitMetric(500, "result_bytes_sum", `rule="results"`)
	r.admin("/metrics").is(200, "go_goroutines")
	r.eventually("three lines in Envoy's access log", func() bool {
		return gjson.Get(linesWith(r.read("envoy.log"), `{`), `..#.mcplimit.[policy,rule,shadow]`).Raw ==
			`[["tools","calls",false],["tools","results",false],["tools","trial",true]]`
	})
}

func (r *rig) wantGRPCHealth() {
	conn, err := grpc.NewClient("unix:"+r.socket(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(r, err)
	defer conn.Close()
	health, err := grpc_health_v1.NewHealthClient(conn).Check(r.Context(), &grpc_health_v1.HealthCheckRequest{})
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		r.Errorf("gRPC health is %v, %v", health, err)
	}
}

func linesWith(log, prefix string) string {
	var kept strings.Builder
	for line := range strings.Lines(log) {
		if strings.HasPrefix(line, prefix) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestNewcomersShareACounterPastTheCapOnKeys(t *testing.T) {
	r := start(t, setup{policy: byUser + `rules: [{name: calls, per: user, rate: 1/hour}]`, flags: []string{"--max-keys", "1", "--store", "memory"}})
	r.call("a", `{}`, ann).ok()
	r.call("a", `{}`, bob).ok()
	r.call("a", `{}`, "X-User: cy").refused("")
	r.call("a", `{}`, ann).refused("")
	r.awaitMetric(2, "overflow_calls_total")
}

func TestEnvoysConfigPicksOrHoldsThePolicy(t *testing.T) {
	dir := t.TempDir()
	must(t, writeFile(dir+"/routed.json", `{"routes": "httproute/*", "rules": [{"name": "by-route", "rate": 0}]}`))
	must(t, writeFile(dir+"/default.yml", `rules: [{name: by-default, rate: 0}]`))
	route := func(name, metadata string) string {
		return `              - {name: "` + name + `", match: {prefix: "/` + name + `"}, route: {cluster: upstream}, metadata: {filter_metadata: {` + metadata + "}}}\n"
	}
	const inline = `mcplimit: {name: inline, rules: [{name: calls, rate: 1/hour}, {name: results, result: 1000000}, {name: time, timeout: 0.5m}]}`
	r := start(t, setup{policy: `rules: [{name: by-name, rate: 0}]`, flags: []string{"--policy", dir}, edits: []string{
		`value: "policy"`, `value: "%METADATA(ROUTE:mcplimit)%"`, `["source.address"]`, `[source.address, xds.route_name]`,
		"              routes:\n", "              routes:\n" + route("one", inline) + route("two", inline) + route("named", `mcplimit: {name: policy}`) +
			route("typo", `mcplimit: {name: polcy}`) + route("bad", `mcplimit: {name: bad, rules: [{name: a, rat: 1/s}]}`) + route("httproute/a", ""),
	}})
	call := func(path string) *response {
		return r.send("POST", path, toolCall("1", "a", `{}`), "Mcplimit-Policy: policy")
	}
	call("/one").ok()
	call("/two").refused("Rate limit")
	call("/named").refused("by-name")
	call("/httproute/a").refused("by-route")
	call("/mcp").refused("by-default")
	call("/typo").is(500, "no valid policy")
	r.awaitLog(`\"polcy\", which is not loaded; did you mean \"policy\"?`)
	call("/bad").is(500, "no valid policy")
	r.awaitLog(`unknown field \"rat\"`)
}

// captures waits for n captured lines, and returns them.
func (r *rig) captures(n int) (lines []string) {
	r.Helper()
	r.eventually("the captures", func() bool {
		files, _ := filepath.Glob(filepath.Join(r.dir, "mcplimit", "captures", "*"))
		lines = nil
		for _, file := range files {
			text, _ := os.ReadFile(file) // it may just have expired
			lines = append(lines, strings.SplitAfter(string(text), "\n")[:strings.Count(string(text), "\n")]...)
		}
		return len(lines) == n
	})
	return lines
}

func TestCapturesAreCappedPrivateAndExpire(t *testing.T) {
	r := start(t, setup{policy: byUser + `
capture: {max: 1000, keep: 8s, when: {user: ann}}
rules: [{name: closed, tools: closed, rate: 0}]`})
	r.call("unseen", `{}`, bob).ok()
	r.call("small", "{\"a\":\n1}", ann).ok()
	r.captures(1)
	r.call("large", `{"size":50000,"sse":true,"pad":"`+strings.Repeat(`\"é`, 1000)+`"}`, ann).ok()
	r.captures(2)
	r.call("closed", `{}`, ann).refused("")
	lines := r.captures(3)
	for i, want := range []string{
		`["small","allowed","ann",8,{"a":1},"ok"]`,
		`["large","allowed","ann",4034,true,true,50000]`,
		`["closed","refused","ann",2,"closed",true,0]`,
	} {
		rest := []string{"arguments,result.result.content.0.text", "arguments_truncated,result_truncated,result_size", "rule,result.result.isError,result_size"}[i]
		line := gjson.Parse(lines[i])
		if got := line.Get("[tool,decision,identities.user,arguments_size," + rest + "]").Raw; got != want || !gjson.Valid(lines[i]) ||
			len(line.Get("arguments").Raw+line.Get("result").Raw) > 1000 || line.Get("time").Time().IsZero() || line.Get("duration_ms").Num <= 0 {
			t.Errorf("line %d has %s, want %s: %s", i, got, want, lines[i])
		}
	}
	must(t, filepath.Walk(filepath.Join(r.dir, "mcplimit"), func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
	r.captures(0)
}

func TestACaptureThatFailsDoesNotFailTheCall(t *testing.T) {
	r := start(t, setup{policy: `capture: {keep: 1d}`, flags: []string{"--capture-dir", "policy.yaml/captures"}})
	r.call("a", `{}`).ok()
	r.awaitLog("writing a capture")
}
