package inspect

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"mcplimit/envoy"
	"mcplimit/policy"
	"mcplimit/policy/conf"
)

func check(t *testing.T, policies []*policy.Policy, texts ...string) (problems conf.Problems, routes int) {
	t.Helper()
	return checkWith(t, Options{NoBrowsers: true}, policies, texts...)
}

func checkWith(t *testing.T, options Options, policies []*policy.Policy, texts ...string) (problems conf.Problems, routes int) {
	t.Helper()
	var docs []*conf.Document
	var roots []conf.Node
	for _, text := range texts {
		doc, root := conf.Read("envoy.yaml", []byte(text))
		if !IsEnvoy(root) {
			t.Fatalf("not taken for Envoy's: %v\n%s", doc.Problems(), text)
		}
		docs, roots = append(docs, doc), append(roots, root)
	}
	summaries := Check(roots, policies, options)
	for i, doc := range docs {
		problems, routes = append(problems, doc.Problems()...), routes+summaries[roots[i]].Routes
	}
	return problems, routes
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, problems := policy.Parse("tools.yaml", []byte(text))
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

func TestWhatIsGeneratedOrGivenAsAnExampleHasNoProblem(t *testing.T) {
	files, _ := filepath.Glob("../../examples/*/envoy.yaml")
	for _, file := range append(files, "../reference/standalone.yaml", "../reference/filter.yaml") {
		p, _, _ := policy.ReadFile(filepath.Join(filepath.Dir(file), "policy.yaml"))
		for _, policies := range [][]*policy.Policy{{p}, nil} {
			if problems, routes := check(t, policies, read(t, file)); problems != nil || routes == 0 {
				t.Errorf("%s has %d limited routes, and:\n%v", file, routes, problems)
			}
		}
	}
	for _, text := range []string{
		`rules: [{name: a, rate: 1/s, per: [route]}]`, `rules: [{name: a, body: 1}]`, `rules: [{name: a, body: 1GiB}]`, `endpoints: /sse`,
		`{endpoints: ["/a/{b}/mcp", /c/*], rules: [{name: a, concurrency: 1, wait: 1h}, {name: b, timeout: 9h}]}`,
	} {
		p := parse(t, text)
		config, err := envoy.Standalone(p, envoy.Options{Listen: ":1", Upstream: ":2", Filter: "replicas:3", FilterCA: "ca.pem"})
		if problems, _ := check(t, []*policy.Policy{p}, config); problems != nil || err != nil {
			t.Errorf("%s: %v %v", text, problems, err)
		}
	}
}

const (
	named     = `value: "tools"`
	inline    = `value: "%METADATA(ROUTE:mcplimit)%"`
	mcpRoute  = "- name: mcp\n                match:"
	router    = "          - name: envoy.filters.http.router\n"
	noTimeout = "timeout: 0s}\n                request_body"
)

// onRoute returns an edit that gives the MCP route a field.
func onRoute(field string) []string {
	return []string{mcpRoute, "- name: mcp\n                " + field + "\n                match:"}
}

func holding(text string) []string {
	return append(onRoute("metadata: {filter_metadata: {mcplimit: "+text+"}}"), named, inline)
}

func after(message string) []string {
	return []string{router, `          - {name: later, typed_config: {"@type": type.googleapis.com/` + message + "}}\n" + router}
}

func before(message string) []string {
	const ours = "          - name: mcplimit\n"
	return []string{ours, `          - {name: earlier, typed_config: {"@type": type.googleapis.com/` + message + "}}\n" + ours}
}

// inAction returns an edit that gives the MCP route's action a field.
func inAction(field string) []string { return []string{noTimeout, field + ", " + noTimeout} }

// inUpstream returns an edit that gives the server's cluster an HTTP option.
func inUpstream(field string) []string {
	const cluster = "  - name: upstream\n"
	return []string{cluster, cluster + "    typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {" + field + "}}\n"}
}

func inFilter(field string) []string {
	return []string{"message_timeout: 13s", field + "\n              message_timeout: 13s"}
}

// Each case edits a sound configuration, and must give exactly one problem, at the text in at.
func TestEachBadSettingIsReportedWhereItIs(t *testing.T) {
	reference, tools := read(t, "testdata/envoy.yaml"), read(t, "testdata/policy.yaml")
	const sound = "{name: own, endpoints: /mcp, rules: [{name: a, rate: 1/s"
	for _, c := range []struct {
		edits    []string
		at, want string
		rules    string // more for the policy
	}{
		{edits: []string{"message_timeout: 13s", "message_timeout: 2s"}, at: "2s", want: "message_timeout is 2s, so a call that waits up to 3s"},
		{edits: []string{"message_timeout: 13s", "message_timeout: {seconds: 3}"}, at: "{seconds", want: "message_timeout is 3s"},
		{edits: []string{"message_timeout: 13s", "#"}, at: `"@type"`, want: "message_timeout is 200ms"},
		{edits: []string{noTimeout, "}\n                request_body"}, at: "{cluster", want: "the route's timeout is 15s, so Envoy ends a call before"},
		{edits: []string{noTimeout, "timeout: 60s}\n                request_body"}, at: "60s", want: "warning: the route's timeout is 1m0s"},
		{edits: []string{"stream_idle_timeout: 3600s", "stream_idle_timeout: 30s"}, at: "30s", want: "the idle time-out is 30s"},
		{edits: []string{"stream_idle_timeout: 3600s", "#"}, at: `"@type"`, want: "warning: the default stream_idle_timeout"},
		{edits: []string{"stat_prefix: mcp", "proxy_100_continue: true"}, at: "true", want: "warning: a POST with Expect: 100-continue stalls"},
		{edits: []string{"stat_prefix: mcp", "proxy100Continue: true"}, at: "true", want: "warning: a POST with Expect: 100-continue stalls"},
		{edits: []string{"stat_prefix: mcp", "request_timeout: 1s"}, at: "1s", want: "a call that waits up to 3s for its turn gets 408"},
		{edits: []string{"stat_prefix: mcp", "common_http_protocol_options: {max_stream_duration: 5s}"}, at: "5s", want: "max_stream_duration is 5s"},
		{edits: []string{noTimeout, "timeout: 0s, retry_policy: {retry_on: \"connect-failure, 5xx\"}}\n                request_body"}, at: `"connect`, want: "a retry on 5xx would run"},
		{edits: []string{`domains: ["*"]`, "retry_policy: {retry_on: reset}"}, at: "reset", want: "a retry on reset"},
		{edits: []string{"refused-stream", "unavailable"}, at: "connect-failure", want: "a retry on unavailable would count"},
		{edits: []string{"request_body_buffer_limit: 3145728", "#"}, at: "name: mcp", want: "a body over 1048576 bytes"},
		{edits: []string{"limit: 3145728", "limit: 2097152"}, at: "2097152", want: "warning: a body over 2097152 bytes"},
		{edits: []string{"request_body_mode: BUFFERED", "request_body_mode: streamed"}, at: "streamed", want: "in mode STREAMED mcplimit cannot read"},
		{edits: []string{"BUFFERED\n                response_body_mode: FULL_DUPLEX_STREAMED", "BUFFERED"}, at: "request_body_mode", want: `in mode NONE the policy "tools"`},
		{edits: []string{"BUFFERED\n                response_body_mode: FULL_DUPLEX_STREAMED", "BUFFERED\n                response_body_mode: STREAMED"}, at: "STREAMED", want: "in mode STREAMED the policy"},
		{edits: []string{"BUFFERED\n                response_body_mode: FULL_DUPLEX_STREAMED", "BUFFERED\n                response_body_mode: BUFFERED"}, at: "BUFFERED", want: "warning: Envoy holds whole streams"},
		{edits: []string{"- name: plain\n", "- name: plain\n                metadata: {filter_metadata: {mcplimit: " + sound + "}]}}}\n", named, inline}, at: "{prefix: /}", want: `no route that passes mcplimit with the policy "own"`},
		{edits: inFilter("allow_content_length_header: true"), at: "true", want: "a client would wait for ever"},
		{edits: []string{"stat_prefix: mcp", `local_reply_config: {body_format: {json_format: {error: "%LOCAL_REPLY_BODY%"}}}`}, at: "{json_format", want: "Envoy wraps mcplimit's replies"},
		{edits: []string{"request_trailer_mode: SEND", "#"}, at: "FULL", want: "this mode needs request_trailer_mode"},
		{edits: []string{"request_trailer_mode: SEND", "request_trailer_mode: SEND\n                        response_header_mode: SKIP"}, at: "SKIP", want: "mcplimit needs the response's headers"},
		{edits: inFilter("failure_mode_allow: true"), at: "true", want: "warning: calls pass without limits"},
		{edits: inFilter("observability_mode: true"), at: "true", want: "no limit can be enforced"},
		{edits: inFilter("disable_immediate_response: true"), at: "true", want: "with this, mcplimit cannot refuse"},
		{edits: inFilter("mutation_rules: {disallow_all: true}"), at: "true", want: "mcplimit must change headers"},
		{edits: inFilter("forward_rules: {allowed_headers: {}}"), at: "{allowed", want: "warning: mcplimit reads headers"},
		{edits: after("v3.JwtAuthentication"), at: "{name: later", want: `this filter comes after mcplimit, so the policy "tools" never`},
		{edits: after("v3.Decompressor"), at: "{name: later", want: "warning: this filter comes after mcplimit, which refuses a compressed"},
		{edits: after("v3.TransformConfig, request_transformation: {body_transformation: {}}"), at: "{name: later", want: "this filter can change a call"},
		{edits: after("v3.ExternalProcessor, processing_mode: {request_body_mode: BUFFERED}"), at: "{name: later", want: "warning: this filter can change a call"},
		{edits: after(`v3.Lua, inline_code: "function envoy_on_request(h) h:body():setBytes('') end"`), at: "{name: later", want: "warning: this filter can change a call"},
		{edits: after("v3.CustomResponse, action: RedirectPolicy"), at: "{name: later", want: "this filter's redirect would"},
		{edits: before("v3.CustomResponse, action: LocalResponsePolicy"), at: "{name: earlier", want: "warning: this filter can replace a refusal"},
		{edits: before("v3.McpJsonRestBridge"), at: "{name: earlier", want: "this filter comes before mcplimit, which then sees no MCP"},
		{edits: before("v3.TransformConfig, response_transformation: {body_transformation: {}}"), at: "{name: earlier", want: "this filter can change a result"},
		{edits: inAction("request_mirror_policies: [{cluster: copy}]"), at: "{cluster: copy", want: "a mirror would run"},
		{edits: []string{`domains: ["*"]`, "request_mirror_policies: [{cluster: copy}]"}, at: "{cluster: copy", want: "a mirror would run"},
		{edits: []string{"virtual_hosts:", "request_mirror_policies: [{cluster: copy}]\n            virtual_hosts:"}, at: "{cluster: copy", want: "a mirror would run"},
		{edits: inUpstream("request_mirror_policies: [{cluster: copy}]"), at: "{cluster: copy", want: "a mirror would run"},
		{edits: inUpstream("retry_policy: {retry_on: 5xx}"), at: "5xx", want: "a retry on 5xx would run"},
		{edits: inAction("internal_redirect_policy: {}"), at: "{}", want: "Envoy would send a redirected call"},
		{edits: inAction("internal_redirect_action: HANDLE_INTERNAL_REDIRECT"), at: "HANDLE", want: "Envoy would send a redirected call"},
		{edits: inAction("hedge_policy: {hedge_on_per_try_timeout: true}"), at: "true", want: "a hedged request would run"},
		{edits: inAction("retry_policy: {per_try_timeout: 2s}"), at: "2s", want: "per_try_timeout is 2s"},
		{edits: inAction("retry_policy: {per_try_idle_timeout: 2s}"), at: "2s", want: "per_try_idle_timeout is 2s"},
		{edits: onRoute("request_headers_to_add: [{header: {key: X-Envoy-Retry-On, value: reset}}]"), at: "reset", want: "a retry on reset would run"},
		{edits: []string{"{cluster: upstream, " + noTimeout, "{weighted_clusters: {clusters: [{name: upstream, typed_per_filter_config: {mcplimit: {disabled: true}}}]}, " + noTimeout},
			at: "{disabled", want: "this share of the calls"},
		{edits: []string{"- name: plain\n", "- {match: {prefix: /old/}, route: {cluster: upstream, prefix_rewrite: /}, typed_per_filter_config: {mcplimit: {disabled: true}}}\n              - name: plain\n"},
			at: "{match: {prefix: /old", want: "warning: this route reaches the MCP server without passing mcplimit, and its rewrite"},
		{edits: []string{"stat_prefix: mcp", "upgrade_configs: [{upgrade_type: websocket, filters: [{name: router}]}]"}, at: "[{name: router", want: "a request that asks for this upgrade"},
		{edits: []string{`domains: ["*"]`, "matcher: {on_no_match: {}}"}, at: "{on_no", want: "warning: the routes in a matcher"},
		{edits: inFilter("processing_request_modifier: {name: map}"), at: "{name: map", want: "warning: this changes the attributes"},
		{edits: []string{"message_timeout: 13s", "message_timeout: 2s\n              max_message_timeout: 3s"}, at: "2s", want: "message_timeout is 2s"},
		{edits: after("v3.RBAC"), at: "{name: later", want: "warning: this filter comes after mcplimit, so calls that it denies"},
		{edits: after("v3.Cors"), at: "{name: later", want: "warning: this filter comes after mcplimit, so browsers"},
		{edits: []string{`["source.address"]`, "[]"}, at: "[]", want: "warning: callers who are counted by address"},
		{edits: []string{"use_remote_address: true", "use_remote_address: false"}, rules: "{name: x, per: address, rate: 1/s}", at: "false", want: "callers can choose their own address"},
		{rules: "{name: x, per: route, rate: 1/s}", at: `["source`, want: `the policy "tools" reads xds.route_name`},
		{edits: []string{"forwarding_namespaces", "#"}, at: "receiving", want: `the policy "tools" reads envoy.filters.http.jwt_authn`},
		{edits: []string{"payload_in_metadata", "#"}, at: "issuer:", want: `the policy "tools" reads claims, which`},
		{edits: []string{"forward: true", "#"}, rules: "{name: x, per: token, rate: 1/s}", at: "issuer:", want: `the policy "tools" reads the token`},
		{edits: []string{"max_requests: 100000, max_pending_requests: 100000, max_retries", "max_retries"}, at: "{max_conn", want: "warning: once 1024 calls"},
		{edits: []string{"http2_protocol_options", "http_protocol_options"}, at: "name: mcplimit", want: "gRPC needs HTTP/2"},
		{edits: []string{"connection_keepalive", "other"}, at: "{other", want: "warning: if mcplimit freezes"},
		{edits: []string{"{cluster_name: mcplimit}", "{cluster_name: limits}"}, at: "limits", want: "none of the files has this cluster"},
		{edits: []string{"v3.ExternalProcessor\n              grpc", "v3.Other\n              grpc"}, at: "- name: envoy.filters.http.jwt", want: "no filter calls mcplimit"},
		{edits: []string{"{cluster_name: mcplimit}", "{cluster_name: limits}", "static_resources:", "dynamic_resources: {cds_config: {}}\nstatic_resources:"}, at: "limits", want: "warning: none of the files"},
		{edits: []string{"- name: mcplimit\n", "- name: limits\n            disabled: true\n"}, at: "name: limits", want: "no route to a server passes this filter"},
		{edits: []string{"overrides:", "disabled: true\n                    overrides:"}, at: "name: plain", want: "warning: this route reaches the MCP server without"},
		{edits: []string{"(s|%[57]3)(s|%[57]3)(e|%[46]5)|", ""}, at: "name: plain", want: "warning: this route leads to the server's /sse"},
		{edits: []string{named, `value: "tool"`}, at: `"tool"`, want: `every request gets 500: the route names the policy "tool", which is not loaded; did you mean "tools"?`},
		{edits: []string{named, `value: "100%"`}, at: `"100%"`, want: "with a lone %"},
		{edits: []string{named, `value: "%REQ(x-policy)%"`}, at: `"%REQ`, want: "warning: callers choose their own policy"},
		{edits: []string{named, `value: '{"rule": 1}'`}, at: `'{`, want: "every request gets 500"},
		{edits: holding("{name: tool}"), at: "tool}", want: "every request gets 500"},
		{edits: holding(sound + ", wiat: 1s}]}"), at: "wiat", want: `unknown field "wiat"; did you mean "wait"?`},
		{edits: holding(sound + ", wait: 20s}]}"), at: "13s", want: "message_timeout is 13s, so a call that waits up to 20s"},
		{edits: holding(sound + ", when: {tool: on}}]}"), at: "on}", want: "Envoy reads on as true or false"},
		{edits: holding(sound + ", when: {tool: 0123}}]}"), at: "0123", want: "Envoy reads 0123 as a number"},
		{edits: holding(sound + ", <<: {shadow: yes}}]}"), at: "<<", want: "Envoy does not merge maps"},
		{edits: holding(sound + "}, {name: b, bounds: {x: {default: 0.5}, z: {default: 0.25, max: 1}}}]}"), at: "0.5", want: "warning: from YAML, Envoy sends 0.5 as text"},
		{edits: holding("{endpoints: /mcp, rules: [{name: a, rate: 1/s}]}"), at: "{endpoints", want: "warning: a policy without a name"},
		{edits: holding(`"a\nb"`), at: `"a`, want: "Envoy cannot send this"},
		{edits: holding(sound + "}]}")[:2], at: "{name: own", want: "this policy is not sent"},
		{edits: append(holding(sound+"}]}"), "ROUTE:mcplimit", "ROUTE:mcplimit:name", "name: own", "name: tools"), at: "{name: tools", want: "the filter sends only a part"},
		{edits: append(holding(sound+"}]}"), "{mcplimit: {name", "{mcplimt: {name"), at: "mcplimt", want: `the filter reads policies from "mcplimit"`},
		{edits: []string{`domains: ["*"]`, "metadata: {filter_metadata: {mcplimit: {name: tools}}}"}, at: "{name: tools", want: "only a route's own metadata"},
		{edits: holding("{name: tools}}}\n                typed_per_filter_config: {mcplimit: {disabled: true"), at: "{name: tools", want: "this policy is not enforced"},
	} {
		text, policyText := reference, tools
		for edit := range slices.Chunk(c.edits, 2) {
			if !strings.Contains(text, edit[0]) {
				t.Fatalf("the reference has no %q", edit[0])
			}
			text = strings.Replace(text, edit[0], edit[1], 1)
		}
		if c.rules != "" {
			policyText += "  - " + c.rules
		}
		problems, _ := check(t, []*policy.Policy{parse(t, policyText)}, text)
		if len(problems) != 1 || !strings.Contains(problems[0].String(), ": "+c.want) || problems[0].Warning != strings.HasPrefix(c.want, "warning") ||
			!strings.HasPrefix(strings.Split(text, "\n")[problems[0].Line-1][problems[0].Column-1:], c.at) {
			t.Errorf("%q: want %q at %q, got:\n%v", c.edits, c.want, c.at, problems)
		}
	}
}

const (
	listeners = `resources:
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  per_connection_buffer_limit_bytes: 4000000
  filter_chains:
  - filters:
    - typed_config:
        use_remote_address: true
        stream_idle_timeout: 0s
        rds: {route_config_name: main}
        http_filters:
        - name: mcplimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
            message_timeout: 5s
            request_attributes: [source.address, xds.route_name]
            processing_mode: {request_body_mode: BUFFERED, response_body_mode: FULL_DUPLEX_STREAMED, response_trailer_mode: SEND}
`
	routes = `resources:
- name: main
  virtual_hosts:
  - routes:
    - {name: slow, match: {path: /mcp}, route: {cluster: a, timeout: 0s}}
    - {name: other, match: {prefix: /web}, route: {cluster: b}}
`
)

// camelJSON returns a configuration as Envoy's control planes write it.
func camelJSON(t *testing.T, text string) string {
	t.Helper()
	var tree any
	if err := yaml.Load([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	out, err := json.MarshalIndent(tree, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`"\w+":`).ReplaceAllStringFunc(string(out), func(key string) string {
		return regexp.MustCompile(`_.`).ReplaceAllStringFunc(key, func(s string) string { return strings.ToUpper(s[1:]) })
	})
}

func TestTheManualsRouteHasNoProblem(t *testing.T) {
	_, block, _ := strings.Cut(read(t, "../../docs/envoy.md"), "# Envoy: a route configuration\n")
	block, _, _ = strings.Cut(block, "```")
	if problems, routes := check(t, nil, block); problems != nil || routes != 1 {
		t.Errorf("it has %d limited routes, and:\n%v", routes, problems)
	}
}

func TestDiscoveryFilesAreCheckedTogetherInEitherForm(t *testing.T) {
	policies := []*policy.Policy{
		parse(t, "{name: default, endpoints: /mcp}"),
		parse(t, "{endpoints: /mcp, routes: slow, rules: [{name: a, concurrency: 1, wait: 9s}, {name: b, body: 2MB}]}"),
	}
	for _, c := range []struct {
		texts []string
		want  string
	}{
		{[]string{listeners, routes}, "waits up to 9s"},
		{[]string{camelJSON(t, routes), camelJSON(t, listeners)}, "waits up to 9s"},
		{[]string{strings.Replace(listeners, ", xds.route_name", "", 1), routes}, "no policy's routes can match"},
		{[]string{routes}, "nothing shows that calls pass"},
		{[]string{strings.Replace(listeners, "5s", "19s", 1), strings.Replace(routes, "{path: /mcp}", "{prefix: /tools}", 1)}, "leads to its endpoints, /mcp"},
		{[]string{listeners}, "these routes were not checked"},
		{[]string{strings.Replace(routes, "name: slow,", "metadata: {filter_metadata: {mcplimit: {name: a, endpoints: /mcp, rules: [{name: a, rate: 6/M}]}}},", 1)}, "a capital M"},
	} {
		if problems, _ := check(t, policies, c.texts...); len(problems) != 1 || !strings.Contains(problems[0].Message, c.want) {
			t.Errorf("want %q, got:\n%v", c.want, problems)
		}
	}
}
