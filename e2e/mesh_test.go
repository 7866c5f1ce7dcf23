//go:build mesh

package e2e

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"mcplimit/internal/rawjson"
)

const meshPolicy = `
name: tools
endpoints: /mcp
routes: httproute/tools/mcp/*
identity: {user: {claim: sub}}
rules:
  - {name: calls, tools: once, per: user, rate: 1/hour}
  - {name: addresses, tools: near, per: address, rate: 1/hour}
  - {name: body, body: 2MiB, refusal: tool_error}
  - {name: results, result: 1KiB}`

// platform is a way to deploy, and where in the translated configuration its calls go.
type platform struct {
	flags   string   // of mcplimit envoy
	objects []string // in testdata/mesh
	// proxy are the flags of the Istio translator, and target is what Istio's authentication attaches to.
	proxy, namespace, target string
	// chain and neighbour name the filter chains of the server and of something else. Without them, the host tells.
	chain, neighbour string
	sse              int // the status that /sse gets
	module           bool
}

func platforms() map[string]platform {
	const gateway, label = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: ", "gateway.networking.k8s.io/gateway-name="
	return map[string]platform{
		"istio-sidecar": {
			flags: "--for istio-sidecar --selector app=mcp-server --upstream :3000", objects: []string{"istio-auth", "istio-sidecar"},
			proxy: "-type sidecar -labels app=mcp-server", namespace: "tools", target: "selector: {matchLabels: {app: mcp-server}}",
			chain: "0.0.0.0_3000", neighbour: "0.0.0.0_3001", sse: 404,
		},
		"istio-gateway": {
			flags: "--for istio-gateway --gateway public --host mcp.example.com", objects: []string{"istio-auth", "istio-gateway", "routes"},
			proxy: "-type router -labels " + label + "public", namespace: "ingress", target: gateway + "public}]", sse: 404,
		},
		"istio-virtual-service": {
			flags: "--for istio-gateway --selector istio=ingressgateway --host mcp.example.com --route mcp", objects: []string{"istio-auth", "istio-virtual-service"},
			proxy: "-type router -labels istio=ingressgateway", namespace: "ingress", target: "selector: {matchLabels: {istio: ingressgateway}}", sse: 404,
		},
		"istio-waypoint": {
			flags: "--for istio-waypoint --gateway waypoint --upstream mcp-server:3000", objects: []string{"istio-auth", "istio-waypoint"},
			proxy: "-type waypoint -labels gateway.istio.io/managed=istio.io-mesh-controller," + label + "waypoint", namespace: "tools", target: gateway + "waypoint}]",
			chain: "inbound-vip|3000|http|mcp-server.tools.svc.cluster.local", neighbour: "inbound-vip|80|http|web.tools.svc.cluster.local", sse: 403,
		},
		"envoy-gateway": {
			flags:   "--for envoy-gateway --gateway ingress/public --route mcp --host mcp.example.com",
			objects: []string{"envoy-gateway", "routes"}, namespace: "tools", sse: 404,
		},
		"envoy-gateway-module": {
			flags: "--for envoy-gateway --gateway ingress/public --route mcp --host mcp.example.com" +
				" --store memory --admin 127.0.0.1:0 --listener ingress/public/http",
			objects: []string{"envoy-gateway", "routes"}, namespace: "tools", sse: 404, module: true,
		},
	}
}

func TestMeshesEnforceTheGeneratedManifests(t *testing.T) {
	for name, p := range platforms() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := workbench(t, meshPolicy)
			xds := p.translate(b)
			if out, err := b.program(binary, "", "check", "--no-browsers", "xds.json", "policy.yaml"); err != nil || strings.Contains(out, "warning") {
				t.Errorf("check finds fault with the translation (%v):\n%s", err, out)
			}
			user := func(name string) string { return bearer(`"role":"user","sub":"` + name + `"`) }
			r := behind(t, xds, p.chain, "mcp.example.com")
			r.call("once", `{}`, "Authorization: Bearer forged").is(401, "")
			r.call("once", `{}`, bearer(`"role":"guest","sub":"ann"`)).is(403, "")
			r.call("once", `{}`, user("ann")).ok() // the denied call cost her nothing
			r.call("once", `{}`, user("ann")).refused("Rate limit")
			r.call("once", `{}`, user("bob")).ok()
			r.call("near", `{}`, user("ann")).ok()
			r.call("near", `{}`, user("ann"), "X-Forwarded-For: 192.0.2.1").refused("Rate limit")
			r.call("a", `{"a":"`+pad(1_900_000)+`"}`, user("ann")).ok()
			r.call("a", `{"a":"`+pad(2_200_000)+`"}`, user("ann")).refused("")
			r.call("a", `{"sse":true,"progress":true,"size":2000}`, user("ann")).refused("")
			r.call("a", `{"status":503}`, user("ann")).is(503, "")
			r.send("GET", "/sse", "", user("ann")).is(p.sse, "")
			for _, path := range []string{"/x", "/x;", "/mcp/x"} {
				r.send("POST", path, toolCall("1", "once", `{}`), user("ann")).is(404, "")
			}
			r.seen.wantCalls(6) // none was retried
			held, await := r.holding("a", user("ann"))
			time.Sleep(16 * time.Second) // past Envoy's default time-out, and the one that Envoy Gateway gives the filter
			held.release()
			await().ok()

			other := behind(t, xds, p.neighbour, "www.example.com")
			times(2, func() { other.call("once", `{}`, user("ann")).ok() })
			other.send("GET", "/sse", "", user("ann")).is(202, "")
		})
	}
}

// program runs something in the rig's directory, and returns all that it printed.
func (r *rig) program(path, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(r.Context(), path, args...)
	cmd.Dir, cmd.Stdin, cmd.Env = r.dir, strings.NewReader(input), append(os.Environ(), quickExit)
	if slices.Contains(args, "waypoint") {
		cmd.Env = append(cmd.Env, "PILOT_ENABLE_AMBIENT=true")
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// translate has the control plane's own code turn the manifests into xds.json, which it returns.
func (p *platform) translate(b *rig) gjson.Result {
	front := []string{"--filter", "mcplimit.mcp:9002"}
	if p.module {
		front = []string{"--module", b.library()}
	}
	objects := b.command(slices.Concat([]string{"envoy", "policy.yaml", "--namespace", p.namespace}, front, strings.Fields(p.flags))...)
	for _, name := range append(p.objects, "services") {
		objects += "\n---\n" + strings.NewReplacer("NAMESPACE", p.namespace, "TARGET", p.target, "KEYS", keySet()).Replace(readFile(b, "testdata/mesh/"+name+".yaml"))
	}
	program, args := "mesh-istio", append(strings.Fields(p.proxy), "-namespace", p.namespace, "-ip", "10.0.0.1", "-out", "xds.json")
	if p.proxy == "" {
		program, args = "egctl", strings.Fields("x translate --from gateway-api --to gateway-api,xds -o json -f -")
	}
	out, err := b.program(filepath.Join(toolsDir, "bin", program), objects, args...)
	if err != nil {
		b.Fatalf("%s: %v\n%s", program, err, out)
	}
	if p.proxy == "" {
		all := gjson.Parse(out)
		for _, condition := range members(all, "conditions") { // egctl exits with 0 when it rejects an object
			if rejected := condition.Get(`#(status=="False")`); rejected.Exists() {
				b.Errorf("Envoy Gateway says: %s", rejected)
			}
		}
		b.write("xds.json", all.Get("xds.ingress/public").Raw)
	}
	return gjson.Parse(b.read("xds.json"))
}

// members returns every value, at any depth, of the members of that name.
func members(value gjson.Result, name string) (found []gjson.Result) {
	for _, holder := range holders(value, name) {
		found = append(found, holder.Get(name))
	}
	return found
}

// holders returns the objects, at any depth, that have a member of that name.
func holders(value gjson.Result, name string) (found []gjson.Result) {
	if value.IsObject() && value.Get(name).Exists() {
		found = append(found, value)
	}
	if value.Type == gjson.JSON {
		for _, child := range value.ForEach {
			found = append(found, holders(child, name)...)
		}
	}
	return found
}

func named(resources []gjson.Result, name string) gjson.Result {
	for _, r := range resources {
		if r.Get("name").Str == name {
			return r
		}
	}
	return gjson.Result{}
}

// editor changes a JSON text. An empty value deletes.
type editor struct {
	*testing.T
	json string
}

func (e *editor) set(path, value string) {
	var err error
	if value == "" {
		e.json, err = sjson.Delete(e.json, path)
	} else {
		e.json, err = sjson.SetRaw(e.json, path, value)
	}
	must(e, err)
}

// behind runs one translated filter chain in a stock Envoy, for a client that
// asks for host. What needs a cluster is replaced: the listener is plain TCP,
// routes are inlined, clusters are static, and Istio's own filters are left out.
func behind(t *testing.T, xds gjson.Result, chainName, host string) *rig {
	t.Helper()
	var listener, manager gjson.Result
	for _, l := range append(holders(xds, "filterChains"), holders(xds, "defaultFilterChain")...) {
		for _, chain := range append(l.Get("filterChains").Array(), l.Get("defaultFilterChain")) {
			found := holders(chain, "httpFilters")
			if found != nil && (chain.Get("name").Str == chainName || chainName == "" && found[0].Get("rds").Exists()) {
				listener, manager = l, found[0]
			}
		}
	}
	if !manager.Exists() {
		t.Fatalf("the translation has no filter chain %q", chainName)
	}
	e := editor{t, manager.Raw}
	if rds := manager.Get("rds.routeConfigName"); rds.Exists() {
		e.set("routeConfig", named(holders(xds, "virtualHosts"), rds.Str).Raw)
		e.set(`routeConfig.\@type`, "")
		e.set("rds", "")
	}
	var filters []string
	for _, filter := range manager.Get("httpFilters").Array() {
		if !strings.Contains(filter.Get(`typedConfig.\@type`).Str, "TypedStruct") && !strings.HasPrefix(filter.Get("name").Str, "istio.") {
			filters = append(filters, filter.Raw)
		}
	}
	e.set("httpFilters", rawjson.Array(filters))
	r := startNow(t, setup{policy: meshPolicy, config: `{"layered_runtime": {"layers": [{"name": "static", "static_layer": {"re2.max_program_size.error_level": 32768}}]},
"static_resources": {"clusters": ` + staticClusters(t, xds, gjson.Parse(e.json)) + `, "listeners": [{"name": "mcp",
  "address": {socket_address: {address: 127.0.0.1, port_value: 8080}},
  "per_connection_buffer_limit_bytes": ` + cmp.Or(listener.Get("perConnectionBufferLimitBytes").Raw, "1048576") + `,
  "filter_chains": [{"filters": [{"name": "http", "typed_config": ` + e.json + `}]}]}]}}`})
	r.client = &http.Client{Transport: askingFor(host)}
	return r
}

// staticClusters returns the clusters that a connection manager uses, at the rig's addresses.
func staticClusters(t *testing.T, xds, manager gjson.Result) string {
	var clusters []string
	add := func(name gjson.Result, port string) {
		e := editor{t, `{"name": ` + name.Raw + `, "load_assignment": {"cluster_name": "any", "endpoints": "ENDPOINTS"}}`}
		if port == "9002" { // mcplimit's keeps its protocol and its circuit breakers
			translated := named(holders(xds, "connectTimeout"), name.Str)
			if !translated.Exists() {
				t.Fatal("the translation has no cluster", name)
			}
			e.set("typedExtensionProtocolOptions", translated.Get("typedExtensionProtocolOptions").Raw)
			e.set("circuitBreakers", translated.Get("circuitBreakers").Raw)
		}
		clusters = append(clusters, strings.Replace(e.json, `"ENDPOINTS"`, `[{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: `+port+`}}}}]}]`, 1))
	}
	for _, name := range members(manager, "clusterName") {
		add(name, "9002")
	}
	for _, name := range members(manager, "cluster") {
		add(name, "3000")
	}
	slices.Sort(clusters)
	return rawjson.Array(slices.Compact(clusters))
}
