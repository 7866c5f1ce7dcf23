package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"mcplimit/envoy"
	"mcplimit/store/valkey/valkeytest"
)

// aboutTheModule spares a test of the module alone from running again with FRONT=extproc.
func aboutTheModule(t *testing.T) {
	t.Helper()
	if os.Getenv("FRONT") == "extproc" {
		t.Skip("it is about the module")
	}
	t.Parallel()
}

// discoverListeners restarts a module's Envoy with its listener in a file. Each call of update replaces that
// listener, with these edits.
func (r *rig) discoverListeners() (update func(edits ...string)) {
	r.Helper()
	head, rest, _ := strings.Cut(r.moduleConfig, "  listeners:\n  - ")
	listener, clusters, _ := strings.Cut(rest, "  clusters:\n")
	file := filepath.Join(r.dir, "listeners.yaml")
	update = func(edits ...string) {
		// Envoy replaces only a listener that differs, and notices only a move.
		text, missing := edit(listener, append(edits, "stat_prefix: mcp", "stat_prefix: mcp"+newID()))
		if missing != "" {
			r.Fatalf("the listener has no %q", missing)
		}
		r.write("next.yaml", "resources:\n  - \"@type\": type.googleapis.com/envoy.config.listener.v3.Listener\n    "+text)
		must(r, os.Rename(filepath.Join(r.dir, "next.yaml"), file))
	}
	update()
	r.moduleConfig = head + "  clusters:\n" + clusters +
		"node: {id: a, cluster: a}\ndynamic_resources: {lds_config: {path_config_source: {path: " + file + "}}}\n"
	r.restart(syscall.SIGTERM)
	return update
}

func TestAListenerUpdateKeepsTheModulesCountsAndRunningCalls(t *testing.T) {
	aboutTheModule(t)
	r := startNow(t, setup{module: true, store: "embedded", flags: []string{"--store", "memory"}, policy: `
endpoints: /mcp
rules: [{name: calls, tools: counted, rate: 2/hour}, {name: slots, tools: slow, concurrency: 1}]`})
	update := r.discoverListeners()
	r.call("counted", `{}`).ok()
	held, await := r.holding("slow")

	update("ignore_port_in_host_matching: true", "response_headers_to_add: [{header: {key: x-listener, value: new}}]")
	r.eventually("the new listener", func() bool {
		return r.call("a", `{}`, "Connection: close").header.Get("X-Listener") == "new"
	})
	r.call("slow", `{}`).refused("Concurrency")
	r.call("counted", `{}`).ok()
	held.release()
	await().ok()

	update("--store=memory", "--store=elsewhere")
	r.eventually("the rejection", func() bool { return strings.Contains(r.read("envoy.log"), "to change the flags, restart Envoy") })
	r.call("counted", `{}`).refused("Rate limit")
	r.call("slow", `{}`).ok()
}

func TestEnvoyDoesNotStartWithAModuleThatCannotEnforce(t *testing.T) {
	aboutTheModule(t)
	r := startNow(t, setup{module: true, store: "embedded", policy: anyCalls})
	r.validate("envoy.yaml") // while the store and the port are in use
	r.write("typo.yaml", "name: policy\nrules: [{name: calls, rat: 1/s}]")
	r.write("claims.yaml", "name: policy\nidentity: {user: {claim: sub}}")
	for want, edits := range map[string][]string{
		"no-such-library.so":                       {r.library(), "/no-such-library.so"},
		`typo.yaml:2:23: unknown field "rat"`:      {"/policy.yaml", "/typo.yaml"},
		"none.yaml: no such file":                  {"/policy.yaml", "/none.yaml"},
		`the identity "user" reads a claim`:        {"/policy.yaml", "/claims.yaml"},
		`names the policy "other"`:                 {`policy: "policy"`, `policy: "other"`},
		"unknown flag --listen":                    {"--admin=", "--listen="},
		"set filter_name to mcplimit":              {"filter_name: mcplimit", "filter_name: limits"},
		"--admin: listen tcp " + r.filter.Ready[1]: {`--admin=127.0.0.1:0"`, `--admin=` + r.filter.Ready[1] + `", "--store=memory"`},
	} {
		config, missing := edit(r.moduleConfig, edits)
		process, err := envoy.Start(t.Context(), envoyBinary, t.TempDir(), config)
		if err == nil {
			process.Stop()
		}
		if missing != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v %s", want, err, missing)
		}
	}
}

func TestAFrozenStoreHoldsUpNoWorker(t *testing.T) {
	aboutTheModule(t)
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := startNow(t, setup{module: true, store: server.URL(), policy: `rules: [{name: slots, tools: counted, concurrency: 100}]`})
	r.call("counted", `{}`).ok()
	thaw := server.Freeze()
	var waiting []func() *response
	times(16, func() { waiting = append(waiting, r.begin(t.Context(), toolCall(newID(), "counted", `{}`))) })
	times(50, func() { r.send("GET", "/page", "", "Connection: close").is(202, "") }) // on any worker
	r.seen.wantCalls(51)
	thaw()
	for _, await := range waiting {
		await().ok()
	}
}

func TestModulesAndExtProcReplicasShareOneStore(t *testing.T) {
	aboutTheModule(t)
	module := startNow(t, setup{module: true, store: valkeytest.Start(t, valkeytest.Valkey).URL(), policy: `
rules: [{name: calls, tools: counted, rate: 50/hour}, {name: slots, tools: slow, concurrency: 1, wait: 1m}]`})
	replicas := []*rig{module, module.sibling(), module.sibling(func(s *setup) { s.module, s.extProc = false, true })}
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 24 {
		callers.Go(func() {
			times(5, func() {
				if replicas[i%3].call("counted", `{}`).text() == "ok" {
					admitted.Add(1)
				}
			})
		})
	}
	callers.Wait()
	if admitted.Load() != 50 {
		t.Errorf("%d calls were admitted", admitted.Load())
	}
	held, awaitHeld := replicas[2].holding("slow")
	awaitTurn := module.begin(t.Context(), toolCall(newID(), "slow", `{}`))
	module.awaitMetric(1, "waiters")
	held.release()
	awaitHeld().ok()
	awaitTurn().ok()
}

// The limit is beyond what clients wait for headers, so those are let go after 30 s.
func TestTheModuleEndsASilentStreamWithItsRefusal(t *testing.T) {
	aboutTheModule(t)
	r := startNow(t, setup{module: true, policy: `rules: [{name: time, timeout: 61s, refusal: tool_error}]`})
	r.call("a", `{"sse":true,"hold":true}`).refused("Time limit").hasHeader("Content-Type", "text/event-stream")
}

const (
	bufferRequests = `          - name: buffer
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer, max_request_bytes: 8000000}
`
	bufferResponses = `          - name: lua
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
              default_source_code: {inline_string: "function envoy_on_response(h) h:body() end"}
`
	routerFilter = "          - name: envoy.filters.http.router\n"
)

// A shared store sends every chunk to a goroutine, so that the next ones have to wait in Envoy.
func TestBodiesStayWholeAndInOrderWhileTheModuleIsBehind(t *testing.T) {
	aboutTheModule(t)
	var events strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&events, "data: {\"method\":\"notifications/progress\",\"params\":{\"progress\":%d,\"a\":%q}}\n\n", i, pad(i))
	}
	events.WriteString("data: " + answer("7", text("ok")) + "\n\n")
	stream := func(c *call) {
		c.w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.CopyBuffer(c.w, struct{ io.Reader }{strings.NewReader(events.String())}, make([]byte, 5000))
	}
	roomy := []string{"per_connection_buffer_limit_bytes: 262144", "per_connection_buffer_limit_bytes: 8000000"}
	store := valkeytest.Start(t, valkeytest.Valkey).URL()
	for name, edits := range map[string][]string{
		"alone":                      nil,
		"after filters that buffer":  append([]string{beforeFilter, bufferRequests + bufferResponses}, roomy...),
		"before filters that buffer": append([]string{routerFilter, bufferRequests + bufferResponses + routerFilter}, roomy...),
	} {
		t.Run(name, func(t *testing.T) {
			r := startNow(t, setup{module: true, store: store, server: stream, edits: edits, policy: `
endpoints: /mcp
rules: [{name: results, result: 10KB}, {name: slots, concurrency: 100}, {name: uploads, paths: /upload, concurrency: 100}]`})
			for path, body := range map[string]string{
				"/mcp":    toolCall("7", "a", `{"a":`+fmt.Sprintf("%q", events.String())+`}`),
				"/upload": events.String(),
			} {
				got := r.send("POST", path, body)
				got.check(got.body == events.String(), "the stream as it was sent")
				got.check(r.seen.last().body == body, "the body as it was sent")
			}
		})
	}
}

// The router keeps its copy for a retry in the buffer that a stopped filter sends on when it continues.
func TestAnUploadArrivesOnceOnARouteWithRetries(t *testing.T) {
	aboutTheModule(t)
	pieces := []string{`{"a":"` + pad(100_000), pad(1000), pad(1000), `"}`}
	arrived := make(chan struct{}, len(pieces))
	r := startNow(t, setup{
		module: true, store: valkeytest.Start(t, valkeytest.Valkey).URL(),
		policy: "endpoints: /mcp\nrules: [{name: uploads, paths: /upload, concurrency: 1}]",
		edits:  []string{"route: {cluster", "route: {retry_policy: {retry_on: connect-failure}, cluster"},
		upstream: serve(t, http.HandlerFunc(func(w http.ResponseWriter, upload *http.Request) {
			var got bytes.Buffer
			for _, piece := range pieces {
				_, _ = io.CopyN(&got, upload.Body, int64(len(piece)))
				arrived <- struct{}{}
			}
			_, _ = got.ReadFrom(upload.Body)
			_, _ = got.WriteTo(w)
		})),
	})
	body, send := io.Pipe()
	go func() {
		for _, piece := range pieces {
			_, _ = io.WriteString(send, piece)
			select {
			case <-arrived:
			case <-t.Context().Done():
			}
		}
		_ = send.Close()
	}()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+r.envoy.Addr+"/upload", body)
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Trailer = http.Header{"X-Sum": {"1"}}
	reply, err := r.client.Do(request)
	must(t, err)
	defer reply.Body.Close()
	got, err := io.ReadAll(reply.Body)
	if want := strings.Join(pieces, ""); err != nil || string(got) != want {
		t.Errorf("the server got %d bytes of %d (%v)", len(got), len(want), err)
	}
}

// Envoy gives such a reply before it returns from continuing the request.
func TestEnvoysOwnReplyFollowsAnAdmissionByASharedStore(t *testing.T) {
	aboutTheModule(t)
	const routes = "              routes:\n"
	r := startNow(t, setup{
		module: true, store: valkeytest.Start(t, valkeytest.Valkey).URL(),
		policy: `rules: [{name: slots, concurrency: 1, wait: 1m}, {name: results, result: 1KB}]`,
		edits:  []string{routes, routes + "              - {match: {prefix: /}, direct_response: {status: 503, body: {inline_string: closed}}}\n"},
	})
	times(3, func() { r.call("a", `{}`).is(503, "closed") })
}

func TestEnvoyOutlivesTheReaderOfTheModulesLog(t *testing.T) {
	aboutTheModule(t)
	r := startNow(t, setup{module: true, store: "embedded", policy: `rules: [{name: closed, tools: a, rate: 0}]`})
	r.stopFilter(syscall.SIGTERM)
	log, writeEnd, err := os.Pipe()
	must(t, err)
	r.write("piped.yaml", r.moduleConfig)
	piped := exec.CommandContext(t.Context(), envoyBinary, "-c", "piped.yaml", "--disable-hot-restart", "--concurrency", "1")
	piped.Dir, piped.Stderr, piped.Env = r.dir, writeEnd, append(os.Environ(), "XDG_STATE_HOME="+r.dir)
	must(t, piped.Start())
	t.Cleanup(func() { _ = piped.Wait() }) // the test's context kills it
	must(t, writeEnd.Close())
	r.awaitServing(log)
	r.closeLog(log, piped)
	r.eventually("Envoy to serve", func() bool { return r.call("b", `{}`).status == 200 })
	times(3, func() { r.call("a", `{}`).refused("") })
	r.awaitMetric(3, "log_lines_lost_total")
	r.call("b", `{}`).ok()
}
