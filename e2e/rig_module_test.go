package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v4"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
	"mcplimit/envoy/module/settings"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/provision"
)

// With FRONT=module, every rig runs mcplimit inside Envoy, on two workers. The rig's filter is then Envoy's own
// process: restarting it restarts Envoy on the same port.
var inModule = os.Getenv("FRONT") == "module"

// With CLIENT=http2, a rig's client speaks HTTP/2 to Envoy, and ends each request body with trailers.
var overHTTP2 = os.Getenv("CLIENT") == "http2"

// onlyExtProc skips a test that is about gRPC or the serve command, while the suite runs on the module.
func onlyExtProc(t testing.TB) {
	t.Helper()
	if inModule {
		t.Skip("it is about the ext_proc front end")
	}
}

// library builds the module once, and returns its path. It never has the race detector, which cannot start in Envoy.
var library = sync.OnceValues(func() (string, error) {
	if built := os.Getenv("MCPLIMIT_LIBRARY"); built != "" {
		return filepath.Abs(built)
	}
	path := filepath.Join(buildDir, "libmcplimit.so")
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-buildmode=c-shared",
		"-o", path, "../cmd/libmcplimit")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the module: %w\n%s", err, out)
	}
	return path, nil
})

func (r *rig) library() string {
	r.Helper()
	path, err := library()
	must(r, err)
	return path
}

// startModule starts Envoy with the module, as the rig's filter. The rig keeps its first Envoy, for the address.
func (r *rig) startModule() {
	r.Helper()
	if r.envoy == nil || !slices.Equal(r.flags, r.configFlags) {
		r.moduleConfig, r.configFlags = r.configWithModule(), r.flags
	}
	logs := r.splitLogs()
	command := envoy.Command{Binary: envoyBinary, Dir: r.dir, Workers: 2, Args: r.envoyArgs, Output: logs}
	command.Env = append(r.secrets(), "XDG_STATE_HOME="+r.dir, quickExit)
	process, err := command.Start(r.Context(), r.moduleConfig)
	if err != nil {
		r.Fatal(err, r.read("envoy.log"))
	}
	r.envoys = append(r.envoys, process)
	if r.envoy == nil {
		r.envoy = process
	}
	r.eventually("the module's log", func() bool { return launch.Serving.MatchString(r.read("module.log")) })
	r.filter = launch.Adopt(process.Program(), logs.module.Name(), launch.Serving)
}

// splitLog sorts Envoy's output into its own log and the module's, as they are apart under ext_proc.
type splitLog struct {
	envoy, module *os.File
	unfinished    []byte
}

func (r *rig) splitLogs() *splitLog {
	open := func(name string, flag int) *os.File {
		file, err := os.OpenFile(filepath.Join(r.dir, name), os.O_WRONLY|os.O_CREATE|flag, 0o600)
		must(r, err)
		return file
	}
	// The collector closes the files.
	return &splitLog{envoy: open("envoy.log", os.O_APPEND), module: open("module.log", os.O_TRUNC)}
}

var moduleLine = regexp.MustCompile(`^\{"time":"[^"]*","level":`)

// Write implements io.Writer.
func (l *splitLog) Write(output []byte) (int, error) {
	l.unfinished = append(l.unfinished, output...)
	whole := bytes.LastIndexByte(l.unfinished, '\n') + 1
	for line := range bytes.Lines(l.unfinished[:whole]) {
		file := l.envoy
		if moduleLine.Match(line) {
			file = l.module
		}
		if _, err := file.Write(line); err != nil {
			return 0, err
		}
	}
	l.unfinished = l.unfinished[whole:]
	return len(output), nil
}

// moduleFlags returns the rig's flags for the module, as --name=value. If secret, it returns those that hold a secret.
func (r *rig) moduleFlags(secret bool) (flags []string) {
	args := r.serviceFlags()
	for len(args) > 0 {
		flag := args[0]
		args = args[1:]
		if !strings.Contains(flag, "=") && len(args) > 0 && !strings.HasPrefix(args[0], "--") {
			flag, args = flag+"="+args[0], args[1:]
		}
		name, value, _ := strings.Cut(flag[len("--"):], "=")
		if strings.HasPrefix(name, "drain") || strings.HasPrefix(name, "tls-") {
			onlyExtProc(r)
		}
		if name != "policy" { // A later flag replaces an earlier one.
			flags = slices.DeleteFunc(flags, func(earlier string) bool { return strings.HasPrefix(earlier, "--"+name+"=") })
		}
		if settings.IsSecret(name, value) == secret {
			flags = append(flags, flag)
		}
	}
	return flags
}

func (r *rig) secrets() (variables []string) {
	for _, flag := range r.moduleFlags(true) {
		name, value, _ := strings.Cut(flag[len("--"):], "=")
		variables = append(variables, "MCPLIMIT_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+value)
	}
	return variables
}

// configWithModule returns what `mcplimit envoy --module` writes. If the test brings or edits an ext_proc filter, it
// returns that configuration with the module in the filter's place.
func (r *rig) configWithModule() string {
	r.Helper()
	listen, err := launch.FreePort()
	must(r, err)
	if r.envoy != nil {
		listen = port(r.envoy.Addr)
	}
	flags := r.moduleFlags(false)
	if r.config == "" && !slices.Contains(r.envoyFlags, "--filter") {
		config, missing := edit(r.generate(append(flags, "--module", r.library())...), r.edits)
		if missing == "" {
			return r.withPorts(config, listen)
		}
	}
	var document yaml.Node
	must(r, yaml.Unmarshal([]byte(r.withPorts(r.editedConfig(), listen)), &document))
	r.replaceExtProc(&document, flags)
	config, err := yaml.Marshal(&document)
	must(r, err)
	return string(config)
}

// extProcFilter is what the module has to be told of an ext_proc filter.
type extProcFilter struct {
	Name   string
	Config struct {
		Type    string `yaml:"@type"`
		Service struct {
			Entries []struct{ Key, Value string } `yaml:"initial_metadata"`
		} `yaml:"grpc_service"`
		Attributes []string `yaml:"request_attributes"`
		Metadata   struct {
			Forwarded struct{ Untyped []string } `yaml:"forwarding_namespaces"`
		} `yaml:"metadata_options"`
	} `yaml:"typed_config"`
}

func (r *rig) replaceExtProc(n *yaml.Node, flags []string) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", "" // some would be written in the wrong place
	var kept []*yaml.Node
	for _, child := range n.Content {
		var filter extProcFilter
		var perRoute struct {
			Type string `yaml:"@type"`
		}
		switch {
		case child.Decode(&filter) == nil && filter.Name == "mcplimit" && strings.HasSuffix(filter.Config.Type, ".ExternalProcessor"):
			var filters yaml.Node
			must(r, yaml.Unmarshal([]byte(r.filtersFor(&filter, flags)), &filters))
			kept = append(kept, filters.Content[0].Content...)
		case child.Decode(&perRoute) == nil && strings.HasSuffix(perRoute.Type, ".ExtProcPerRoute"):
			kept = kept[:len(kept)-1] // its key
		default:
			r.replaceExtProc(child, flags)
			kept = append(kept, child)
		}
	}
	n.Content = kept
}

// filtersFor returns the YAML of the filters that stand in for an ext_proc filter.
func (r *rig) filtersFor(filter *extProcFilter, flags []string) string {
	given := settings.Settings{Flags: flags}
	state := settings.StateFor(identity.Needs{Attributes: filter.Config.Attributes, Namespaces: filter.Config.Metadata.Forwarded.Untyped})
	for _, entry := range filter.Config.Service.Entries {
		switch entry.Key {
		case policy.MetadataKey:
			state = append(state, settings.StateEntry{Key: settings.PolicyKey, Format: entry.Value})
		case policy.GuardKey:
			given.Guard = true
		case provision.Key:
			given.Provides = strings.ReplaceAll(entry.Value, "%%", "%")
		case policy.ServerKey:
			given.Server = entry.Value
		}
	}
	var entries []string
	for _, entry := range state {
		entries = append(entries, fmt.Sprintf(`{object_key: %q, factory_key: envoy.string, skip_if_empty: true,
  format_string: {omit_empty_values: true, text_format_source: {inline_string: %q}}}`, entry.Key, entry.Format))
	}
	text, err := json.Marshal(given)
	must(r, err)
	const extensions = "type.googleapis.com/envoy.extensions.filters.http."
	return fmt.Sprintf(`
- {name: mcplimit-state, typed_config: {"@type": %sset_filter_state.v3.Config, on_request_headers: [%s]}}
- name: mcplimit
  typed_config:
    "@type": %[1]sdynamic_modules.v3.DynamicModuleFilter
    dynamic_module_config: {module: {local: {filename: %[3]q}}, do_not_close: true}
    filter_name: mcplimit
    filter_config: {"@type": type.googleapis.com/google.protobuf.StringValue, value: %[4]q}`,
		extensions, strings.Join(entries, ", "), r.library(), text)
}

// inTurn is a load balancer before replicas. It takes the requests for the first address.
type inTurn struct {
	replicas []*rig
	clients  []*http.Client
	sent     atomic.Int64
}

// spreadOver has the rig's calls go to it and to the others in turn.
func (r *rig) spreadOver(others ...*rig) *rig {
	balancer := &inTurn{replicas: append([]*rig{r}, others...)}
	for _, replica := range balancer.replicas {
		balancer.clients = append(balancer.clients, replica.client)
	}
	r.client = &http.Client{Transport: balancer}
	return r
}

// RoundTrip implements http.RoundTripper.
func (b *inTurn) RoundTrip(request *http.Request) (*http.Response, error) {
	turn := 0
	if request.URL.Host == b.replicas[0].envoy.Addr {
		turn = int(b.sent.Add(1)) % len(b.replicas)
		request = request.Clone(request.Context())
		request.URL.Host = b.replicas[turn].envoy.Addr
	}
	return b.clients[turn].Transport.RoundTrip(request)
}

// toEnvoyOverHTTP2 is the transport of CLIENT=http2. Other hosts, such as the admin port, get HTTP/1.1.
type toEnvoyOverHTTP2 struct {
	addr  string
	http2 *http.Transport
}

func (r *rig) speakHTTP2() {
	transport := &http.Transport{DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	r.Cleanup(transport.CloseIdleConnections)
	r.client = &http.Client{Transport: toEnvoyOverHTTP2{r.envoy.Addr, transport}, CheckRedirect: plainClient.CheckRedirect}
}

// RoundTrip implements http.RoundTripper.
func (t toEnvoyOverHTTP2) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host != t.addr {
		return plainClient.Transport.RoundTrip(request)
	}
	if request.ContentLength != 0 {
		request = request.Clone(request.Context())
		request.Trailer = http.Header{"X-Sent": {"yes"}}
	}
	return t.http2.RoundTrip(request)
}
