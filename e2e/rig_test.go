// Package e2e tests the built binary behind a real Envoy, on loopback.
package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
	"mcplimit/store/valkey/valkeytest"
)

// raceDetector is set if the tests have the race detector. The programs that they build then have it too.
var raceDetector = func() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

// Set by TestMain.
var binary, envoyBinary, toolsDir, buildDir string

func TestMain(m *testing.M) {
	code, err := withPrograms(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func withPrograms(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "mcplimit-e2e-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	buildDir = dir
	if toolsDir, err = filepath.Abs("../.tools"); err != nil {
		return 1, err
	}
	fetched, _ := filepath.Glob(toolsDir + "/envoy-*/envoy/_bin/envoy")
	fetched = append([]string{"envoy"}, fetched...)
	if envoyBinary, err = exec.LookPath(cmp.Or(os.Getenv("ENVOY"), fetched[len(fetched)-1])); err != nil {
		return 1, fmt.Errorf("these tests need Envoy; run make tools: %w", err)
	}
	if binary = os.Getenv("MCPLIMIT"); binary != "" { // another build, such as an earlier release
		return m.Run(), nil
	}
	binary = filepath.Join(dir, "mcplimit")
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-race="+strconv.FormatBool(raceDetector), "-o", binary, "../cmd/mcplimit").CombinedOutput(); err != nil {
		return 1, fmt.Errorf("building: %w\n%s", err, out)
	}
	return m.Run(), nil
}

// setup says what a test runs.
type setup struct {
	policy string
	// server answers the requests. By default every call is answered "ok".
	server func(*call)
	// upstream is the address of a server to use instead.
	upstream string
	flags    []string
	// store is the URL of a shared store, or "embedded". By default it is the kind that $STORE names.
	store string
	// storeIsDown is set if the filter is to start without its shared store.
	storeIsDown bool
	// jwt makes Envoy verify tokens, with the keys at a URL if that is given.
	jwt  bool
	keys string
	// envoyFlags are further flags of `mcplimit envoy`.
	envoyFlags []string
	// config replaces what `mcplimit envoy` writes; edits are pairs of old and new text in either.
	config string
	edits  []string
	// envoyArgs are further arguments of the module's Envoy.
	envoyArgs []string
	// module and extProc pick a front end, whatever $FRONT says.
	module, extProc bool
	// noPolicyFile leaves the policies to Envoy's routes.
	noPolicyFile bool
}

// rig is a server, the filter and Envoy.
type rig struct {
	*testing.T
	setup
	dir     string
	filter  *launch.Process
	envoy   *envoy.Process
	seen    *upstream
	client  *http.Client
	trailer http.Header // is sent with every request

	envoys []*envoy.Process // all that have run
	// With the module, this is Envoy's configuration, as it was written for these flags.
	moduleConfig string
	configFlags  []string
}

func start(t *testing.T, s setup) *rig {
	t.Helper()
	t.Parallel()
	return startNow(t, s)
}

// startNow is start for a test that is already parallel.
func startNow(t *testing.T, s setup) *rig {
	t.Helper()
	awayFromMidnight()
	dir, err := os.MkdirTemp("", "rig-") //nolint:usetesting // a socket's path must be short
	must(t, err)
	r := &rig{T: t, setup: s, dir: dir, client: plainClient}
	r.module = r.module || inModule && !r.extProc
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	if r.upstream == "" {
		r.seen = newUpstream(t, s.server)
		r.upstream = r.seen.addr
	}
	if r.store == "" && os.Getenv("STORE") == "shared" {
		r.store = valkeytest.Start(t, valkeytest.Valkey).URL()
	}
	r.write("policy.yaml", s.policy)
	r.write("jwks.json", keySet())
	r.startFilter()
	t.Cleanup(func() { r.stopFilter(syscall.SIGTERM) })
	if !r.module {
		r.envoy, err = envoy.Start(t.Context(), envoyBinary, dir, r.envoyConfig())
		must(t, err)
		r.envoys = []*envoy.Process{r.envoy}
	}
	if overHTTP2 {
		r.speakHTTP2()
	}
	t.Cleanup(func() {
		for _, process := range r.envoys {
			process.Stop()
		}
		log := r.read("envoy.log")
		if strings.Contains(log, "Spurious") || strings.Contains(log, "[critical]") || strings.Contains(log, "DATA RACE") {
			t.Error("Envoy complained")
		}
		if t.Failed() {
			t.Logf("filter:\n%s\nEnvoy:\n%s", tail(r.filter.Output()), tail(log))
		}
	})
	return r
}

func tail(s string) string { return s[max(0, len(s)-3000):] }

// socket is where the filter listens, so only a test of ext_proc asks for it.
func (r *rig) socket() string {
	if r.module {
		onlyExtProc(r)
	}
	return filepath.Join(r.dir, "filter.sock")
}

// generate returns what `mcplimit envoy` writes for the rig, with these further flags.
func (r *rig) generate(flags ...string) string {
	r.Helper()
	args := []string{"envoy", "policy.yaml", "--listen", "127.0.0.1:8080", "--upstream", "127.0.0.1:3000"}
	if r.jwt {
		args = append(args, "--issuer", issuer, "--jwks", cmp.Or(r.keys, "jwks.json"), "--audience", resource)
	}
	return r.command(slices.Concat(args, r.envoyFlags, flags)...)
}

// edit applies pairs of old and new text. It stops at the first old text that is missing.
func edit(config string, edits []string) (edited, missing string) {
	for pair := range slices.Chunk(edits, 2) {
		if !strings.Contains(config, pair[0]) {
			return "", pair[0]
		}
		config = strings.ReplaceAll(config, pair[0], pair[1])
	}
	return config, ""
}

// editedConfig returns the rig's configuration with an ext_proc filter.
func (r *rig) editedConfig() string {
	r.Helper()
	config := r.config
	if config == "" {
		config = r.generate()
	}
	config, missing := edit(config, r.edits)
	if missing != "" {
		r.Fatalf("the Envoy configuration has no %q", missing)
	}
	return config
}

func (r *rig) envoyConfig() string {
	config := regexp.MustCompile(`socket_address: \{[^{}]*port_value: 9002}`).ReplaceAllString(r.editedConfig(), "pipe: {path: "+r.socket()+"}")
	return r.withPorts(config, "0")
}

func (r *rig) withPorts(config, listen string) string {
	return strings.NewReplacer("port_value: 8080}", "port_value: "+listen+"}", ":8080?from=", ":"+listen+"?from=",
		"port_value: 3000}", "port_value: "+port(r.upstream)+"}").Replace(config)
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// command runs the binary in the rig's directory, and returns its standard output.
func (r *rig) command(args ...string) string {
	r.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(r.Context(), binary, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = r.dir, &stderr, append(os.Environ(), quickExit)
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("mcplimit %v: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// quickExit spares the second that the race detector waits at exit.
const quickExit = "GORACE=atexit_sleep_ms=0"

// serviceFlags returns the flags that both front ends take.
func (r *rig) serviceFlags() []string {
	flags := []string{"--admin", "127.0.0.1:0"}
	if !r.noPolicyFile {
		flags = append(flags, "--policy", "policy.yaml")
	}
	if strings.Contains(r.store, "://") { // with a time-out that a busy machine does not reach
		flags = append(flags, "--store", r.store, "--store-timeout", patience.String())
	}
	return append(flags, r.flags...)
}

// startFilter starts either front end, and waits until it has its shared store.
func (r *rig) startFilter() {
	r.Helper()
	if r.module {
		r.startModule()
	} else {
		r.startServe()
	}
	if strings.Contains(r.store, "://") && !r.storeIsDown {
		r.awaitMetric(1, "store_up")
	}
}

func (r *rig) startServe() {
	r.Helper()
	args := []string{"serve", "--listen", "unix:" + r.socket(), "--drain", "1s", "--drain-delay", "0s"}
	cmd := exec.Command(binary, append(args, r.serviceFlags()...)...) //nolint:noctx // stopFilter ends it
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "XDG_STATE_HOME="+r.dir, quickExit)
	var err error
	r.filter, err = launch.Start(cmd, r.dir, launch.Serving)
	must(r, err)
}

func (r *rig) stopFilter(signal syscall.Signal) {
	r.Helper()
	status := r.filter.Stop(signal)
	if log := r.filter.Output(); signal != syscall.SIGKILL && status != 0 || strings.Contains(log, "DATA RACE") || strings.Contains(log, "internal error") {
		r.Errorf("the filter ended with status %d:\n%s", status, log)
	}
}

// restart ends the filter with a signal, and waits until Envoy uses a new one.
func (r *rig) restart(signal syscall.Signal) {
	r.Helper()
	r.stopFilter(signal)
	r.startFilter()
	r.eventually("Envoy to reconnect", func() bool { return r.send("OPTIONS", "/", "").status != 500 })
}

// hangUp has serve read its policy at once. The module takes no signal, and notices a change within a second.
func (r *rig) hangUp() {
	r.Helper()
	if !r.module {
		must(r, r.filter.Process.Signal(syscall.SIGHUP))
	}
}

func (r *rig) write(name, text string) {
	r.Helper()
	must(r, writeFile(filepath.Join(r.dir, name), text))
}

func writeFile(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }

// validate has Envoy check a configuration in the rig's directory.
func (r *rig) validate(name string) {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), envoyBinary, "--mode", "validate", "--log-level", "error", "-c", name)
	cmd.Dir = r.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Errorf("Envoy rejects %s: %s", name, out)
	}
}

func (r *rig) read(name string) string { return readFile(r, filepath.Join(r.dir, name)) }

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patience is how long a test waits for what should come at once, on a busy machine.
const patience = 30 * time.Second

// timeToArrive is a time limit for a call that must be at work on the server when it is ended, on a busy machine too.
const timeToArrive = "5s"

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for limit := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			r.Fatal("gave up waiting for", what)
		}
	}
}

func (r *rig) admin(path string) *response {
	r.Helper()
	return r.send("GET", "http://"+r.filter.Ready[1]+path, "")
}

// metric returns the sum of the samples of mcplimit_NAME that have all these labels.
func (r *rig) metric(name string, labels ...string) (sum float64) {
	r.Helper()
	for line := range strings.Lines(r.admin("/metrics").body) {
		rest, ok := strings.CutPrefix(line, "mcplimit_"+name)
		for _, label := range labels {
			ok = ok && strings.Contains(rest, label)
		}
		if ok && (rest[0] == '{' || rest[0] == ' ') {
			value, err := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndex(rest, " "):]), 64)
			must(r, err)
			sum += value
		}
	}
	return sum
}

func (r *rig) awaitMetric(want float64, name string, labels ...string) {
	r.Helper()
	r.eventually(fmt.Sprint(name, labels, " to be ", want), func() bool { return r.metric(name, labels...) == want })
}

// awaitFreeSlot waits until the store has none of ann's calls under the rule "slots".
// The metric slots_in_use would not do, since it falls before the store is told.
func (r *rig) awaitFreeSlot() {
	r.Helper()
	r.eventually("the slot to be free", func() bool {
		usage := r.send("POST", "http://"+r.filter.Ready[1]+"/usage", `{"identities":{"user":["ann"]}}`)
		return usage.get(`counters.#(rule=="slots").used`).Raw == "0"
	})
}

// endCall makes a request that ends ann's call, which another replica may have. The answer waits for that replica, but
// only for a second. So endCall waits for the slot if the request took that long, and otherwise it must be free already.
func (r *rig) endCall(request func()) {
	r.Helper()
	began := time.Now()
	request()
	if time.Since(began) >= time.Second {
		r.awaitFreeSlot()
	}
}

func (r *rig) awaitLog(words string) {
	r.Helper()
	r.eventually("the log to say "+words, func() bool { return strings.Contains(r.filter.Output(), words) })
}

// awayFromMidnight keeps a test, which may be of a daily quota, within one day.
func awayFromMidnight() {
	const day = 24 * time.Hour
	if left := time.Until(time.Now().Truncate(day).Add(day)); left < 2*time.Minute {
		time.Sleep(left)
	}
}
