package envoy

import (
	"strings"
	"testing"

	"mcplimit/policy"
)

func generate(t *testing.T, text string, o Options) (string, error) {
	t.Helper()
	p, problems := policy.Parse("100%.yaml", []byte(text))
	if p == nil {
		t.Fatal(problems)
	}
	return Standalone(p, o)
}

var addresses = Options{Listen: ":8080", Upstream: "tools.internal:3000", Filter: "unix:/run/mcplimit.sock"}

func TestLimitsFollowThePolicy(t *testing.T) {
	for text, wants := range map[string][]string{
		`rules: [{name: a, rate: 1/s}]`: {"request_body_buffer_limit: 17825792 ", "message_timeout: 10s", "stream_idle_timeout: 3600s",
			`value: "100%%"`, "STRICT_DNS", `{pipe: {path: "/run/mcplimit.sock"}}`, `address: "0.0.0.0"`, `request_attributes: ["source.address"]`},
		`rules: [{name: a, body: 1MiB}]`:                                            {"request_body_buffer_limit: 17825792 "},
		`rules: [{name: a, concurrency: 1, wait: 45s}, {name: b, timeout: 2h}]`:     {"message_timeout: 10s", "stream_idle_timeout: 7255s"},
		`rules: [{name: a, per: [route, peer], rate: 1/s}]`:                         {`"xds.route_name"`, `"connection.uri_san_peer_certificate"`},
		`identity: {k: {metadata: {namespace: n, path: p}}, r: {attribute: req.x}}`: {`jwt_authn", "n"]}`, `"req.x"`},
	} {
		o := addresses
		for _, name := range []string{"peer", "k"} {
			if strings.Contains(text, name) {
				o.Supplied = append(o.Supplied, name)
			}
		}
		config, err := generate(t, text, o)
		for _, want := range wants {
			if !strings.Contains(config, want) {
				t.Errorf("the configuration for %s lacks %s (%v)", text, want, err)
			}
		}
	}
}

func TestWrongOptionsNameTheFlag(t *testing.T) {
	const plain, claims = `rules: [{name: a, rate: 1/s}]`, `identity: {user: {claim: sub}}`
	for _, c := range []struct {
		policy string
		change func(*Options)
		want   string
	}{
		{claims, func(*Options) {}, "add --issuer"},
		{plain, func(o *Options) { o.Issuer = "x" }, "both --issuer and --jwks"},
		{plain, func(o *Options) { o.Issuer, o.JWKS = "x", "y" }, "add --audience or --resource, or --any-audience"},
		{plain, func(o *Options) { o.Issuer, o.JWKS, o.Audiences = "x", "y", []string{""} }, "--audience is empty"},
		{plain, func(o *Options) { o.Issuer, o.JWKS, o.Audiences, o.AnyAudience = "x", "y", []string{"a"}, true }, "contradict"},
		{plain, func(o *Options) { o.Upstream = "a/mcp" }, "--upstream a/mcp: write HOST:PORT, a URL"},
		{plain, func(o *Options) { o.Listen, o.Upstream = ":3000", "http://localhost:3000/mcp" }, "Envoy's own address"},
		{plain, func(o *Options) { o.Listen, o.Upstream = "127.0.0.1:3000", "/a=:1,:3000" }, "Envoy's own address"},
		{plain, func(o *Options) { o.Listen, o.Upstream = "unix:/a", "unix:/a" }, "Envoy's own address"},
		{plain, func(o *Options) { o.Upstream = "ftp://a" }, "--upstream: write an http or https URL"},
		{plain, func(o *Options) { o.Upstream = "http://ann:secret@a" }, "the URL of a cannot have a user"},
		{plain, func(o *Options) { o.Upstream = "/a=:1,/A/=:2" }, "given twice for the path /A"},
		{plain, func(o *Options) { o.Upstream = "/{a}=:1" }, "write a plain path"},
		{plain, func(o *Options) { o.Hosts = []string{"https://a.example"} }, "without scheme or path"},
		{plain, func(o *Options) { o.Origins = []string{"https://a.example/app"} }, "without a path"},
		{plain, func(o *Options) { o.Authz = "a:1" }, "--authz: write an http or https URL"},
		{plain, func(o *Options) { o.Supplied = []string{"nobody"} }, "--supplied nobody"},
		{plain, func(o *Options) { o.MaxMemory = 1 }, "at least 64MiB"},
		{plain, func(o *Options) { o.Listen = "example.com:80" }, "an IP address"},
		{claims, func(o *Options) { o.Issuer, o.JWKS, o.Resource = "x", "y", "mcp" }, "--resource mcp"},
	} {
		o := addresses
		c.change(&o)
		if _, err := generate(t, c.policy, o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
