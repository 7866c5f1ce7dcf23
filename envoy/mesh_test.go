package envoy

import (
	"strings"
	"testing"

	"mcplimit/policy"
)

func TestOptionsThatWouldEnforceNothingAreRefused(t *testing.T) {
	for _, c := range []struct {
		target, policy string
		change         func(*Options)
		want           string
	}{
		{"istio-sidecar", "", func(o *Options) { o.Namespace = "" }, "--for istio-sidecar needs --namespace"},
		{"istio-sidecar", "", func(o *Options) { o.Selector = nil }, "needs --selector"},
		{"istio-sidecar", "", func(o *Options) { o.Upstream = ":0" }, "--upstream :0: give the port"},
		{"istio-sidecar", "", func(o *Options) { o.Issuer = "x" }, "--issuer does not apply"},
		{"istio-sidecar", "", func(o *Options) { o.Filter = "127.0.0.1:9002" }, "name one Kubernetes Service"},
		{"istio-sidecar", "", func(o *Options) { o.Filter = "limits.example.com:9002" }, "name one Kubernetes Service"},
		{"istio-sidecar", "", func(o *Options) { o.Namespace = "Tools\n" }, "write a Kubernetes name"},
		{"istio-gateway", "", func(o *Options) { o.Gateway = "" }, "either --gateway"},
		{"istio-gateway", "", func(o *Options) { o.Hosts = []string{"https://mcp.example.com"} }, "without scheme or port"},
		{"istio-waypoint", "", func(o *Options) { o.Upstream = ":3000" }, "--upstream :3000: name one"},
		{"istio-waypoint", "rules: [{name: a, per: peer, rate: 1/s}]", func(*Options) {}, "which a waypoint does not have"},
		{"envoy-gateway", "routes: httproute/default/mcp/*", func(*Options) {}, "add httproute/tools/mcp/* to them"},
		{"envoy-gateway", "", func(o *Options) { o.FailOpen = true }, "--fail-open does not apply"},
		{"envoy-gateway", "", func(o *Options) { o.AllowSSE = true }, "add exempt: [/sse, /messages]"},
		{"filter", "", func(o *Options) { o.FilterCert = "a.pem" }, "takes --filter-ca, --filter-cert and --filter-key"},
		{"filter", "", func(o *Options) { o.Filter = "unix:a,name:1" }, "cannot mix"},
		{"filter", "", func(o *Options) { o.Filter, o.FilterCA = "unix:a", "ca.pem" }, "cannot name unix:PATH"},
	} {
		o := referenceOptions()[c.target]
		c.change(&o)
		p, _ := policy.Parse("policy.yaml", []byte("endpoints: /mcp\n"+c.policy))
		if _, err := Generate(c.target, p, o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.target, err, c.want)
		}
	}
}

func TestAServicesNameIsCompleted(t *testing.T) {
	for text, want := range map[string]string{
		"limits:1": "limits.here.svc.cluster.local", "Limits.mcp:1": "limits.mcp.svc.cluster.local",
		"limits.mcp.svc:1": "limits.mcp.svc.cluster.local", "limits.mcp.svc.corp.example.:1": "limits.mcp.svc.corp.example",
	} {
		if s, err := parseService("--filter", text, "here"); err != nil || s.Host != want {
			t.Errorf("%s gave %v (%v), want %s", text, s, err, want)
		}
	}
}
