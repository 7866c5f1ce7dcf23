package provision

import (
	"strings"
	"testing"

	"mcplimit/policy"
)

func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, problems := policy.Parse("tools.yaml", []byte(text))
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

func TestEachConfigurationGetsTheNewestPolicyThatItCanServe(t *testing.T) {
	var proxies Proxies
	before := proxies.Lookup(`{"policy":"tools"}`)
	after := proxies.Lookup(`{"policy":"tools","namespaces":["envoy.filters.http.jwt_authn"]}`)
	plain, claims := parse(t, "endpoints: /mcp"), parse(t, "identity: {user: {claim: sub}}")
	serves := func(proxy *Proxy, asked, want *policy.Policy) {
		t.Helper()
		if got, err := proxy.Serve(asked); got != want || (err == nil) != (want != nil) {
			t.Fatalf("got the policy %p and %v, want %p", got, err, want)
		}
	}
	serves(before, claims, nil)
	serves(before, plain, plain)
	if proxies.Accept(claims) == nil {
		t.Error("a policy was accepted that no configuration in use can serve")
	}
	serves(after, plain, plain)
	if err := proxies.Accept(claims); err != nil {
		t.Error(err)
	}
	serves(after, claims, claims)
	serves(before, claims, plain)
	serves(proxies.Lookup(""), claims, claims)
	serves(proxies.Lookup("{"), plain, nil)
}

func TestWhatAPolicyOutgrowsIsNamed(t *testing.T) {
	provided := Provision{Policy: "tools", Authz: true, Endpoints: []string{"/mcp"}, IdleSeconds: 3600}
	for text, want := range map[string]string{
		"endpoints: [/mcp, /new]": "the endpoint /new",
		"name: tools":             "every path is an endpoint",
		"endpoints: /mcp\nrules: [{name: a, timeout: 2h}]":           "idle time-out",
		"endpoints: /mcp\nrules: [{name: a, per: route, rate: 1/s}]": "xds.route_name",
		"endpoints: /mcp\nidentity: {plan: {header: x-plan}}":        "could forge",
	} {
		if err := provided.Check(parse(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
