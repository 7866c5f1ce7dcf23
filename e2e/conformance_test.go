package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/e2e/launch"
	"mcplimit/store/valkey/valkeytest"
)

// inspectsEverything gives every kind of rule a part in every message, at numbers that are never reached.
const inspectsEverything = `
identity: {user: {header: x-user, default: anyone}}
prompts: {calls: 25, gap: 2m}
refusals: {facts: {tool_error: {structured: {rule: "{rule}"}}}}
report: {result: _meta.rateLimit, headers: draft-06}
catalog: {max_name: 128, ttl: 60s}
capture: {max: 1KiB}
rules:
  - {name: calls, methods: "*", per: user, rate: 100000/minute, refund: true, refusal: facts}
  - {name: prompts, quota: 100000/day, count: prompts}
  - {name: slots, methods: "*", concurrency: 1000, wait: 1s}
  - {name: loops, per: user, repeats: 1000/minute}
  - {name: body, body: 2MiB}
  - {name: arguments, arguments: 1MiB}
  - {name: bounds, bounds: {limit: {max: 100}}}
  - {name: anyone, require: {user: anyone}}
  - {name: once, per: user, idempotency: {argument: idempotencyKey}}
  - {name: time, methods: "*", timeout: 50s}
  - {name: results, methods: "*", result: 1MiB, shrink: {shorten: .}}`

// It runs beside no other test, since the suite waits less than a second for some answers.
func TestConformanceIsTheSameThroughTheFilter(t *testing.T) {
	server := filepath.Join(t.TempDir(), "everything-server")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for revision, stateless := range map[string]string{"2025-11-25": "false", "2026-07-28": "true"} {
		t.Run(revision, func(t *testing.T) {
			err := compareConformance(t, server, revision, stateless)
			if err != nil { // A stall of the machine fails a check once, and a fault of the filter every time.
				t.Log("trying again after:", err)
				err = compareConformance(t, server, revision, stateless)
			}
			must(t, err)
		})
	}
}

// compareConformance runs the suite without the filter and with it.
// The suite changes the server's lists, so each run has a server of its own.
func compareConformance(t *testing.T, server, revision, stateless string) error {
	direct, directErr := passedChecks(t, revision, everythingServer(t, server, stateless))
	r := startNow(t, setup{policy: inspectsEverything, upstream: everythingServer(t, server, stateless)})
	filtered, filteredErr := passedChecks(t, revision, r.envoy.Addr)
	failures, total := []error{directErr, filteredErr}, 0
	for check, n := range direct {
		total += n
		if filtered[check] < n {
			failures = append(failures, fmt.Errorf("%s passes only without the filter", check))
		}
	}
	t.Logf("%d checks pass", total)
	if total < 70 || r.metric("matches_total", `"results"`) < 50 {
		failures = append(failures, fmt.Errorf("too few checks ran: %d", total))
	}
	return errors.Join(failures...)
}

func everythingServer(t *testing.T, program, stateless string) (addr string) {
	addr = "127.0.0.1:" + valkeytest.Port(t) // the server cannot be asked which port it chose
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), program, "-http", addr, "-stateless="+stateless)
	server, err := launch.Start(cmd, t.TempDir(), regexp.MustCompile(`listening`))
	must(t, err)
	t.Cleanup(func() { server.Stop(os.Kill) })
	return addr
}

// passedChecks runs the official suite, and counts its successes by scenario and id.
func passedChecks(t *testing.T, revision, addr string) (map[string]int, error) {
	dir := t.TempDir()
	out, err := node(t.Context(), "clients/node_modules/@modelcontextprotocol/conformance/dist/index.js", "server",
		"--url", "http://"+addr+"/mcp", "--requirements", revision, "-o", dir).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("the suite failed (has make tools run?): %w\n%s", err, tail(string(out)))
	}
	files, _ := filepath.Glob(dir + "/*/checks.json")
	passed, stamp := map[string]int{}, regexp.MustCompile(`-\d{4}-\d\d-\d\dT.*`)
	for _, file := range files {
		for _, check := range gjson.Parse(readFile(t, file)).Array() {
			if name := stamp.ReplaceAllString(filepath.Base(filepath.Dir(file)), "") + " " + check.Get("id").Str; check.Get("status").Str == "SUCCESS" {
				passed[name]++
			}
		}
	}
	return passed, err
}
