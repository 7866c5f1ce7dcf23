package inspect

import (
	"strings"
	"testing"

	"mcplimit/policy"
	"mcplimit/policy/conf"
)

// proxy describes a listener with one route to an MCP server. Each field is YAML in flow style.
type proxy struct {
	filter      string // the name and the cluster of the ext_proc filter; by default mcplimit
	before      string // filters before it, each followed by a comma
	route, host string // further fields, each followed by a comma
	filterChain string // the same
}

func (p proxy) String() string {
	if p.filter == "" {
		p.filter = "mcplimit"
	}
	return `filter_chains: [{` + p.filterChain + ` filters: [{typed_config: {
  use_remote_address: true, stream_idle_timeout: 0s,
  route_config: {virtual_hosts: [{` + p.host + ` routes: [
    {` + p.route + ` match: {path: /mcp}, route: {cluster: tools, timeout: 0s}, request_body_buffer_limit: 20000000},
    {match: {path: /page}, route: {cluster: web}}]}]},
  http_filters: [` + p.before + `
    {name: ` + p.filter + `, typed_config: {"@type": v3.ExternalProcessor, message_timeout: 5s,
      grpc_service: {envoy_grpc: {cluster_name: ` + p.filter + `}},
      request_attributes: [source.address, connection.uri_san_peer_certificate],
      metadata_options: {forwarding_namespaces: {untyped: [envoy.filters.http.ext_authz, envoy.filters.http.jwt_authn, keys]}},
      processing_mode: {request_body_mode: BUFFERED, response_body_mode: FULL_DUPLEX_STREAMED, response_trailer_mode: SEND}}}]}}]}]`
}

// wantProblem fails unless there is just one problem, which has these words, or none if there are no words.
func wantProblem(t *testing.T, problems conf.Problems, words string) {
	t.Helper()
	if words == "" && problems == nil {
		return
	}
	if words == "" || len(problems) != 1 || !strings.Contains(problems[0].String(), ": "+words) ||
		problems[0].Warning != strings.HasPrefix(words, "warning") {
		t.Errorf("want %q, got:\n%v", words, problems)
	}
}

func TestEveryIdentityNeedsASource(t *testing.T) {
	const (
		fromAuthz = "{metadata: {namespace: envoy.filters.http.ext_authz, path: key_id}}"
		fromKeys  = "{metadata: {namespace: keys, path: id}}"
		grpcAuthz = `{name: authz, typed_config: {"@type": v3.ExtAuthz, grpc_service: {}}},`
		jwt       = `{name: jwt, typed_config: {"@type": v3.JwtAuthentication}},`
		missing   = `nothing gives the identity "key" of the policy "tools" a value`
	)
	for name, c := range map[string]struct {
		sources string
		proxy   proxy
		want    string
	}{
		"no ext_authz":              {fromAuthz, proxy{}, missing},
		"only jwt_authn":            {fromAuthz, proxy{before: jwt}, missing},
		"ext_authz":                 {fromAuthz, proxy{before: grpcAuthz}, ""},
		"ext_authz without headers": {fromAuthz, proxy{before: `{name: authz, typed_config: {"@type": v3.ExtAuthz, http_service: {}}},`}, missing},
		"ext_authz with headers": {fromAuthz, proxy{before: `{name: authz, typed_config: {"@type": v3.ExtAuthz,
			http_service: {authorization_response: {dynamic_metadata_from_headers: {}}}}},`}, ""},
		"ext_authz off for the host": {fromAuthz, proxy{before: grpcAuthz, host: "typed_per_filter_config: {authz: {disabled: true}},"}, missing},
		"ext_authz off for the route": {fromAuthz, proxy{before: grpcAuthz, route: "typed_per_filter_config: {authz: {disabled: true}},"},
			`warning: on this route nothing gives the identity "key"`},
		"no jwt_authn":            {"{claim: sub}", proxy{}, missing},
		"a default alone":         {"{claim: sub, default: all}", proxy{}, missing},
		"one of two sources":      {"[" + fromAuthz + ", {claim: sub}]", proxy{before: jwt}, ""},
		"a source in the request": {"[" + fromAuthz + ", {header: x-key}]", proxy{}, ""},
		"through another":         {"{identity: other}, other: {claim: sub}", proxy{}, missing},
		"beside another":          {"[{identity: other}, {identity: address}], other: {claim: sub}", proxy{}, ""},
		"an unused one":           {"{header: x-key}, other: {claim: sub}", proxy{}, ""},
		"no writer":               {fromKeys, proxy{before: jwt + grpcAuthz}, missing},
		"only a reader":           {fromKeys, proxy{before: `{name: rbac, typed_config: {"@type": v3.RBAC, metadata: {filter: keys}}},`}, missing},
		"a script":                {fromKeys, proxy{before: `{name: lua, typed_config: {"@type": v3.Lua, inline_code: "m:set('keys', 'id', 1)"}},`}, ""},
		"a program":               {fromKeys, proxy{before: `{name: wasm, typed_config: {"@type": v3.Wasm}},`}, ""},
		"no TLS":                  {"{identity: peer}", proxy{}, missing},
		"no client certificates":  {"{identity: peer}", proxy{filterChain: "transport_socket: {common_tls_context: {}},"}, missing},
		"client certificates":     {"{identity: peer}", proxy{filterChain: "transport_socket: {commonTlsContext: {combinedValidationContext: {}}},"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := parse(t, "{endpoints: /mcp, identity: {key: "+c.sources+"}, rules: [{name: calls, per: key, rate: 1/s}]}")
			problems, _ := check(t, []*policy.Policy{p}, c.proxy.String())
			wantProblem(t, problems, c.want)
		})
	}
}

func TestSomebodyElsesProcessorIsNotTakenForOurs(t *testing.T) {
	problems, routes := check(t, nil, proxy{filter: "scanner"}.String())
	wantProblem(t, problems, `no filter calls mcplimit: nothing marks the filter "scanner" or its cluster "scanner"`)
	if routes != 0 {
		t.Errorf("%d routes are said to pass mcplimit", routes)
	}
}

func TestBrowsersNeedCORSThatExposesTheirHeaders(t *testing.T) {
	const (
		filter = `{name: cors, typed_config: {"@type": v3.Cors}},`
		absent = "warning: without CORS in Envoy"
	)
	policyOf := func(fields string) string { return "typed_per_filter_config: {cors: {" + fields + "}}," }
	for name, c := range map[string]struct {
		proxy proxy
		want  string
	}{
		"no filter":    {proxy{host: policyOf(`expose_headers: "*"`)}, absent},
		"no policy":    {proxy{before: filter}, absent},
		"some headers": {proxy{before: filter, host: policyOf("expose_headers: Mcp-Session-Id")}, "warning: a client in a browser cannot read www-authenticate, retry-after"},
		"all headers":  {proxy{before: filter, route: policyOf(`expose_headers: "Mcp-Session-Id, WWW-Authenticate,Retry-After"`)}, ""},
		"any header":   {proxy{before: filter, host: `cors: {expose_headers: "*"},`}, ""},
		"credentials":  {proxy{before: filter, host: policyOf(`expose_headers: "*", allow_credentials: true`)}, "warning: a client in a browser cannot read mcp-session-id"},
	} {
		t.Run(name, func(t *testing.T) {
			problems, _ := checkWith(t, Options{}, []*policy.Policy{parse(t, "endpoints: /mcp")}, c.proxy.String())
			wantProblem(t, problems, c.want)
		})
	}
}
