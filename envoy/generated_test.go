package envoy

import (
	"flag"
	"os"
	"testing"

	"mcplimit/policy"
)

var update = flag.Bool("update", false, "write the generated configurations")

func standaloneOptions() Options {
	return Options{
		Listen: "127.0.0.1:8080", Upstream: "127.0.0.1:3000", Filter: "127.0.0.1:9002",
		Issuer: "https://auth.example.com", JWKS: "jwks.json", Resource: "https://mcp.example.com/mcp",
	}
}

// referenceOptions are those of the examples in `mcplimit envoy --help`.
func referenceOptions() map[string]Options {
	const service = "mcplimit.mcp:9002"
	replicas, hosts := standaloneOptions(), []string{"mcp.example.com"}
	replicas.Filter += ",127.0.0.1:9012"
	return map[string]Options{
		"standalone":     replicas,
		"filter":         {Filter: "127.0.0.1:9002"},
		"istio-sidecar":  {Filter: service, Namespace: "tools", Selector: map[string]string{"app": "mcp-server"}, Upstream: ":3000"},
		"istio-gateway":  {Filter: service, Namespace: "ingress", Gateway: "public", Hosts: hosts},
		"istio-waypoint": {Filter: service, Namespace: "tools", Gateway: "waypoint", Upstream: "mcp-server:3000"},
		"envoy-gateway":  {Filter: service, Namespace: "tools", Gateway: "ingress/public", Routes: []string{"mcp"}, Hosts: hosts},
	}
}

func wantFresh(t *testing.T, file, target, policyFile string, o Options) {
	t.Helper()
	p, problems, err := policy.ReadFile(policyFile)
	if p == nil {
		t.Fatal(problems, err)
	}
	want, err := Generate(target, p, o)
	if err == nil && *update {
		err = os.WriteFile(file, []byte(want), 0o600)
	}
	if got, _ := os.ReadFile(file); err != nil || string(got) != want {
		t.Errorf("%s is stale; run make generate (%v)", file, err)
	}
}

func TestExamplesAreWhatTheCommandWrites(t *testing.T) {
	for _, name := range []string{"budgets-and-429", "prompts-and-plans", "shared-quota"} {
		wantFresh(t, "../examples/"+name+"/envoy.yaml", "standalone", "../examples/"+name+"/policy.yaml", standaloneOptions())
	}
	byKey := standaloneOptions()
	byKey.Issuer, byKey.JWKS, byKey.Resource, byKey.Authz = "", "", "", "http://127.0.0.1:4000/check"
	wantFresh(t, "../examples/paid-plans/envoy.yaml", "standalone", "../examples/paid-plans/policy.yaml", byKey)
}

func TestReferencesAreWhatTheCommandWrites(t *testing.T) {
	for target := range targets() {
		wantFresh(t, "reference/"+target+".yaml", target, "reference/policy.yaml", referenceOptions()[target])
	}
	module := &Module{
		Library: "/usr/local/lib/libmcplimit.so",
		Flags:   []string{"--policy=/etc/mcplimit/policy.yaml", "--store=redis://valkey.mcp:6379"},
	}
	for _, target := range []string{"standalone", "filter", "envoy-gateway"} {
		options := referenceOptions()[target]
		options.Module = module
		if target == "envoy-gateway" {
			options.Listener = "ingress/public/https"
		}
		wantFresh(t, "reference/"+target+"-module.yaml", target, "reference/policy.yaml", options)
	}
}
