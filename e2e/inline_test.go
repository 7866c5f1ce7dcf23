package e2e

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
)

// discovering returns a rig whose filter has no policy file, and whose Envoy reads these routes from a file.
func discovering(t *testing.T, routes ...string) (r *rig, publish func(routes ...string)) {
	t.Parallel()
	b := workbench(t, "identity: {org: {claim: org}}")
	file := filepath.Join(b.dir, "routes.yaml")
	publish = func(routes ...string) { // Envoy notices only a move
		b.write("next.yaml", `resources:
- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: main
  virtual_hosts: [{name: all, domains: ["*"], routes: [`+strings.Join(routes, ",\n    ")+"]}]")
		must(t, os.Rename(filepath.Join(b.dir, "next.yaml"), file))
	}
	publish(routes...)
	config := b.standalone("--issuer", issuer, "--jwks", "jwks.json", "--audience", resource)
	config = "node: {id: a, cluster: a}\n" + regexp.MustCompile(`(?s)route_config:.*?( +http_filters:)`).ReplaceAllString(config,
		"rds: {route_config_name: main, config_source: {path_config_source: {path: "+file+"}}}\n$1")
	r = startNow(t, setup{noPolicyFile: true, config: config, edits: []string{`value: "policy"`, `value: "%METADATA(ROUTE:mcplimit)%"`}})
	r.write("routes.yaml", b.read("routes.yaml"))
	return r, publish
}

func routeWith(path, policy string) string {
	return `{match: {path: ` + path + `}, route: {cluster: upstream, timeout: 0s}, request_body_buffer_limit: 17825792, metadata: {filter_metadata: {` + policy + `}}}`
}

func (r *rig) callAsOrg(path, tool, arguments string) *response {
	return r.send("POST", path, toolCall(newID(), tool, arguments), bearer(`"org":1000000`))
}

func TestRoutesHoldTheirOwnPoliciesAndAnEditKeepsTheCounts(t *testing.T) {
	rated := func(name string, calls int) string {
		return routeWith("/"+name, fmt.Sprintf("mcplimit: {name: %s, endpoints: /%[1]s, rules: [{name: calls, rate: %d/hour}]}", name, calls))
	}
	r, publish := discovering(t, rated("crm", 2), rated("docs", 1))
	if out := r.command("check", "envoy.yaml", "routes.yaml"); !strings.Contains(out, "routes through mcplimit: 2, 2 policies") {
		t.Error("check says:", out)
	}
	r.callAsOrg("/docs", "a", `{}`).ok()
	r.callAsOrg("/docs", "a", `{}`).refused("1 call")
	times(2, func() { r.callAsOrg("/crm", "a", `{}`).ok() })
	r.callAsOrg("/crm", "a", `{}`).refused("2 calls")

	publish(rated("crm", 3), rated("docs", 1))
	r.eventually("the new limit", func() bool { return r.callAsOrg("/crm", "a", `{}`).text() == "ok" })
	r.callAsOrg("/crm", "a", `{}`).refused("3 calls")
	r.callAsOrg("/docs", "a", `{}`).refused("1 call")

	publish(strings.Replace(rated("crm", 100), "rate:", "rat:", 1), routeWith("/docs", "mcplimt: {name: docs}"))
	r.eventually("the typo", func() bool { return r.callAsOrg("/crm", "a", `{}`).status == 500 })
	r.awaitLog(`unknown field \"rat\"; did you mean \"rate\"?`)
	r.callAsOrg("/docs", "a", `{}`).is(500, "no valid policy")
	r.awaitLog("no policy is loaded")
	r.seen.wantCalls(4)
}

func TestAnInlinePolicysNumbersAndTextMeanWhatTheyDoInAFile(t *testing.T) {
	r, _ := discovering(t, routeWith("/mcp", `mcplimit: {name: numbers, identity: {org: {claim: org}},
      refusals: {own: {rpc_error: {code: 100000, message: "é 100% <b>\n{rule}", data: {most: 2000000}}}},
      rules: [
        {name: blocked, tools: blocked, when: {org: 1000000}, rate: 0, refusal: own},
        {name: bounds, bounds: {limit: {default: 100000, max: 3000000000}, share: {default: 0.5, max: 0.75}}},
        {name: costly, rate: 3000000000/hour, cost: 1000000000}, {name: results, result: 1000000}]}`))
	r.callAsOrg("/mcp", "blocked", `{}`).has("error.code", "100000").has("error.data.most", "2000000").has("error.message", `"é 100% <b>\nblocked"`)
	r.callAsOrg("/mcp", "a", `{"share":0.8}`).refused("0.75")
	r.callAsOrg("/mcp", "a", `{"limit":3000000001}`).refused("3000000000")
	r.callAsOrg("/mcp", "a", `{"size":1000000}`).ok()
	if got := r.seen.last().args; got.Get("limit").Raw != "100000" || got.Get("share").Raw != "0.5" {
		t.Error("the server got", got)
	}
	r.callAsOrg("/mcp", "a", `{"size":1000001}`).refused("")
	r.callAsOrg("/mcp", "a", `{}`).ok()
	r.callAsOrg("/mcp", "a", `{}`).refused("Rate limit")
}

// keyChecker is an authorization service that knows the keys that begin with "key-".
type keyChecker struct {
	authv3.UnimplementedAuthorizationServer
}

func (keyChecker) Check(_ context.Context, request *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	id, known := strings.CutPrefix(request.GetAttributes().GetRequest().GetHttp().GetHeaders()["x-key"], "key-")
	if !known {
		return &authv3.CheckResponse{Status: status.New(codes.PermissionDenied, "").Proto()}, nil
	}
	found := map[string]*structpb.Value{"id": structpb.NewStringValue(id), "calls": structpb.NewNumberValue(float64(len(id)))}
	return &authv3.CheckResponse{DynamicMetadata: &structpb.Struct{Fields: found}}, nil
}

func TestExtAuthzNamesTheCallerAndTheirLimit(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	authv3.RegisterAuthorizationServer(server, keyChecker{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	r := start(t, setup{envoyFlags: []string{"--supplied", "key", "--supplied", "calls"}, policy: `
identity:
  key: {metadata: {namespace: envoy.filters.http.ext_authz, path: id}}
  calls: {metadata: {namespace: envoy.filters.http.ext_authz, path: calls}}
rules: [{name: each, per: key, rate: 100/hour, from: calls}, {name: all, rate: 4/hour}]`, edits: []string{
		beforeFilter, `          - name: envoy.filters.http.ext_authz
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              grpc_service: {envoy_grpc: {cluster_name: keys}, timeout: 30s}
`, "  clusters:\n", `  clusters:
  - name: keys
    http2_protocol_options: {}
    load_assignment:
      cluster_name: keys
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: ` + port(listener.Addr().String()) + `}}}}]}]
`}})
	times(4, func() { r.call("a", `{}`, "X-Key: wrong").is(403, "") })
	r.call("a", `{}`, "X-Key: key-a").ok()
	r.call("a", `{}`, "X-Key: key-a").refused("1 call")
	times(2, func() { r.call("a", `{}`, "X-Key: key-bb").ok() })
	r.call("a", `{}`, "X-Key: key-bb").refused("2 calls")
}

const corsAndCompressor = `          - name: cors
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}
          - name: compressor
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor
              compressor_library: {name: gzip, typed_config: {"@type": type.googleapis.com/envoy.extensions.compression.gzip.compressor.v3.Gzip}}
`

func TestCORSAndTheCompressorServeWhatTheFilterSends(t *testing.T) {
	const origin = "https://app.example.com"
	r := start(t, setup{jwt: true, policy: `
endpoints: /mcp
rules:
  - {name: calls, methods: "*", rate: 3/hour, refusal: http}
  - {name: results, result: 2KiB, overrides: [{tools: short, shrink: [{shorten: .}]}]}`, edits: []string{
		beforeFilter, corsAndCompressor, `domains: ["*"]`, `domains: ["*"]
              typed_per_filter_config:
                cors: {"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy, allow_origin_string_match: [{exact: "` + origin + `"}]}`,
	}})
	call := func(tool, arguments string) *response {
		t.Helper()
		got := r.call(tool, arguments, "Origin: "+origin, "Accept-Encoding: gzip", bearer(`"sub":"ann"`)).
			hasHeader("Access-Control-Allow-Origin", origin).hasHeader("Content-Encoding", "gzip")
		unzipped, err := gzip.NewReader(strings.NewReader(got.body))
		must(t, err)
		body, err := io.ReadAll(unzipped)
		got.body, got.err = string(body), err
		return got
	}
	r.send("OPTIONS", "/mcp", "", "Origin: "+origin, "Access-Control-Request-Method: POST").is(200, "").hasHeader("Access-Control-Allow-Origin", origin)
	if whole := call("a", `{"size":2048}`).ok(); len(whole.body) != 2048 {
		t.Errorf("a result of 2,048 bytes came with %d", len(whole.body))
	}
	if shrunk := call("short", `{"size":9000}`).ok(); len(shrunk.body) > 2048 {
		t.Errorf("a shrunk result came with %d bytes", len(shrunk.body))
	}
	call("a", `{"size":2049}`).refused("")
	call("a", `{}`).is(429, "Rate limit")
}

// The pieces are pasted where their comments say, into a configuration that knew nothing of mcplimit.
func TestThePiecesFitIntoAnExistingConfiguration(t *testing.T) {
	const policy = "endpoints: /mcp\nrules: [{name: calls, per: address, rate: 1/hour}, {name: body, body: 2MiB}]"
	pieces := workbench(t, policy).command("envoy", "policy.yaml", "--for", "filter")
	piece := func(after, before string, indent int) string {
		_, text, _ := strings.Cut(pieces, after)
		text, _, _ = strings.Cut(text, before)
		return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", indent))
	}
	r := start(t, setup{policy: policy, config: `static_resources:
  listeners:
  - name: mcp
    address: {socket_address: {address: 127.0.0.1, port_value: 8080}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: own` + piece("http_connection_manager.", "\n# 2.", 10) + `
          route_config:
            virtual_hosts:
            - name: own
              domains: ["*"]
              routes:
              - match: {prefix: /mcp} #` + piece("    - #", "\n# 4.", 10) + `
          http_filters:` + piece("\nhttp_filters:", "\n# 3.", 10) + `
          - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
  clusters:` + piece("\nclusters:", "\n\n", 2) + `
  - name: upstream
    load_assignment:
      cluster_name: upstream
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}}]}]
`})
	r.command("check", "envoy.yaml", "policy.yaml")
	r.call("a", `{"a":"`+pad(1_500_000)+`"}`).ok()
	r.call("a", `{}`, "X-Forwarded-For: 192.0.2.1").refused("Rate limit")
}
