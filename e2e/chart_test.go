package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"
)

const (
	chart = "../envoy/chart"
	// leastValues are those that the chart cannot choose.
	leastValues = `
image: {repository: registry.example/mcplimit}
networkPolicy: {proxies: [{podSelector: {matchLabels: {app: proxy}}}]}`
	allValues = `
image: {tag: "1.10", pullSecrets: [pull]}
replicas: 3
drainSeconds: 120
policies: {default: "rules: [{name: calls, rate: 1/hour}]"}
store: {url: "rediss://limits@valkey.example:26379?master_set=a&sentinel_password=$(SENTINEL)", passwordSecret: {name: valkey}}
adminTokenSecret: {name: admin}
tls: {secretName: certificates, requireClientCertificate: true}
networkPolicy: {monitors: [{namespaceSelector: {matchLabels: {team: watch}}}], ambient: true}
service: {headless: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
env: [{name: MCPLIMIT_MAX_BODY, value: 1MiB}]
volumes: [{name: captures, persistentVolumeClaim: {claimName: captures}}]
volumeMounts: [{name: captures, mountPath: /var/lib/mcplimit/captures}]
podLabels: {team: tools, app.kubernetes.io/name: other}
podAnnotations: {note: "1"}
priorityClassName: high
nodeSelector: {pool: a}
tolerations: [{operator: Exists}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]`
)

// helm runs with leastValues, then these values, in the namespace mcp.
func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, errors.Join(writeFile(dir+"/least.yaml", leastValues), writeFile(dir+"/values.yaml", values)))
	args = append(args, "--namespace", "mcp", "--values", dir+"/least.yaml", "--values", dir+"/values.yaml")
	cmd := exec.CommandContext(t.Context(), filepath.Join(toolsDir, "bin", "helm"), args...)
	cmd.Env = []string{"HOME=" + dir} // and so no cluster
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// manifests are Kubernetes objects, by KIND/NAME.
type manifests struct {
	t       *testing.T
	objects map[string]gjson.Result
}

func readManifests(t *testing.T, text string) manifests {
	t.Helper()
	m := manifests{t, map[string]gjson.Result{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return m
		} else if err != nil {
			t.Fatalf("%v:\n%s", err, text)
		}
		encoded, err := json.Marshal(document)
		must(t, err)
		if object := gjson.ParseBytes(encoded); object.IsObject() {
			m.objects[object.Get("kind").Str+"/"+object.Get("metadata.name").Str] = object
		}
	}
}

// renderChart returns the release named limits.
func renderChart(t *testing.T, values string, args ...string) manifests {
	t.Helper()
	out, err := helm(t, values, append([]string{"template", "limits", chart}, args...)...)
	if err != nil {
		t.Fatal(out)
	}
	return readManifests(t, out)
}

func (m manifests) get(kind, path string) gjson.Result { return m.objects[kind+"/limits"].Get(path) }

// has wants this JSON at a path of the release's object of a kind; "" wants nothing there.
func (m manifests) has(kind, path, want string) {
	m.t.Helper()
	if got := m.get(kind, path).Raw; got != want {
		m.t.Errorf("the %s's %s is %s, want %s", kind, path, got, want)
	}
}

const (
	podSpec   = "spec.template.spec."
	container = podSpec + "containers.0."
)

func TestTheChartPassesLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", allValues} {
		if out, err := helm(t, values, "lint", "--strict", chart); err != nil || strings.Contains(out, "fail\"") {
			t.Error(out)
		}
	}
}

func TestTheChartsDefaultsAreSafe(t *testing.T) {
	t.Parallel()
	m := renderChart(t, "")
	out, err := away(t, "", "--version").Output()
	must(t, err)
	m.has("Deployment", container+"image", `"registry.example/mcplimit:`+strings.Fields(string(out))[1]+`"`)
	m.has("Deployment", "spec.[replicas,strategy]", `[1,{"type":"Recreate"}]`)
	m.has("PersistentVolumeClaim", "[spec.accessModes,metadata.annotations]", `[["ReadWriteOnce"],{"helm.sh/resource-policy":"keep"}]`)
	m.has("Deployment", podSpec+"[terminationGracePeriodSeconds,automountServiceAccountToken,enableServiceLinks]", `[30,false,false]`)
	m.has("Deployment", podSpec+"securityContext.[runAsNonRoot,runAsUser,fsGroup,seccompProfile.type]", `[true,65532,65532,"RuntimeDefault"]`)
	m.has("Deployment", container+"securityContext", `{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}`)
	m.has("Service", `spec.ports.#(port==9002).[name,targetPort]`, `["grpc","grpc"]`)
	m.has("NetworkPolicy", "spec.ingress", `[{"from":[{"podSelector":{"matchLabels":{"app":"proxy"}}}],"ports":[{"port":9002}]}]`)
	m.has("PodDisruptionBudget", "spec.maxUnavailable", "1")
	m.has("ServiceMonitor", "kind", "")

	renderChart(t, "store: {url: 'redis://valkey'}").has("Deployment", container+`args.#(%"--drain=*")`, `"--drain=60s"`)
	renderChart(t, "drainSeconds: 0").has("Deployment", container+`args.#(%"--drain=*")`, `"--drain=0s"`)

	m = renderChart(t, "store: {volume: {existingClaim: old}}\nnetworkPolicy: {enabled: false, proxies: []}")
	m.has("Deployment", podSpec+`volumes.#(name=="state").persistentVolumeClaim.claimName`, `"old"`)
	m.has("PersistentVolumeClaim", "kind", "")
	m.has("NetworkPolicy", "kind", "")
}

func TestTheChartCanLeaveTheReplicasToAnAutoscaler(t *testing.T) {
	t.Parallel()
	m := renderChart(t, "replicas: null\nstore: {url: 'redis://valkey:6379'}")
	m.has("Deployment", "spec.[replicas,strategy.type]", `["RollingUpdate"]`)
}

func TestTheChartWithEveryOption(t *testing.T) {
	t.Parallel()
	m := renderChart(t, allValues)
	m.has("Deployment", "spec.[replicas,strategy.rollingUpdate.maxUnavailable]", `[3,0]`)
	m.has("Deployment", container+`args.#(%"--drain*")#`, `["--drain-delay=5s","--drain=120s"]`)
	m.has("Deployment", podSpec+"[terminationGracePeriodSeconds,priorityClassName,nodeSelector.pool,tolerations.#,topologySpreadConstraints.#,volumes.#]", `[145,"high","a",1,1,4]`)
	m.has("Deployment", container+"env.#.[name,valueFrom.secretKeyRef.name]", `[["MCPLIMIT_MAX_BODY"],["MCPLIMIT_ADMIN_TOKEN","admin"],["MCPLIMIT_STORE_PASSWORD","valkey"],["MCPLIMIT_STORE"]]`)
	m.has("PersistentVolumeClaim", "kind", "")
	m.has("Service", "spec.clusterIP", `"None"`)
	m.has("NetworkPolicy", "spec.ingress.#.[from.#,ports.#.port]", `[[1,[9002,15008]],[1,[9003]],[2,[9003]]]`)
	m.has("ServiceMonitor", "[metadata.labels.release,spec.endpoints.0.port]", `["prometheus",`+m.get("Service", "spec.ports.#(port==9003).name").Raw+`]`)

	selects := func(selector, labels gjson.Result) bool {
		all := len(selector.Map()) > 0
		for name, value := range selector.Map() {
			all = all && labels.Map()[name].Str == value.Str
		}
		return all
	}
	for kind, path := range map[string]string{
		"Deployment": "spec.selector.matchLabels", "Service": "spec.selector",
		"PodDisruptionBudget": "spec.selector.matchLabels", "NetworkPolicy": "spec.podSelector.matchLabels",
	} {
		if selector := m.get(kind, path); !selects(selector, m.get("Deployment", "spec.template.metadata.labels")) ||
			selects(selector, m.objects["Pod/limits-check"].Get("metadata.labels")) {
			t.Errorf("the %s must select the filter's pods, and not the check's", kind)
		}
	}
	if !selects(m.get("ServiceMonitor", "spec.selector.matchLabels"), m.get("Service", "metadata.labels")) {
		t.Error("the ServiceMonitor misses the Service")
	}
}

func TestTheChartRefusesWhatWouldNotHold(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ values, want string }{
		{"replicas: 2", "no shared store"},
		{"replicas: null", "left to an autoscaler"},
		{"replicas: 2\nstore: {url: memory}", "must begin with redis://"},
		{`attachment: '{name: "limits", namespace: "mcp", port: 9002}'` + "\npolicies: {default: 'name: a', b: 'rules: []'}", "cannot name a policy"},
		{"replicaCount: 2", "replicaCount"},
		{"store: {url: 'redis://:hunter2/@valkey'}", "store.passwordSecret"},
		{"store: {url: 'redis://valkey?sentinel_password=hunter2'}", "write $(NAME)"},
		{"env: [{name: MCPLIMIT_ADMIN_TOKEN, value: hunter2}]", "Use adminTokenSecret"},
		{"image: {repository: ''}", "no public image"},
		{"networkPolicy: {proxies: []}", "claim to be any caller"},
		{"networkPolicy: {proxies: [{podSelector: {app: proxy}}]}", "'app'"}, // a lax server would read "every pod"
		{"serviceMonitor: {enabled: true}", "networkPolicy.monitors"},
		{"tls: {requireClientCertificate: true}", "needs tls.secretName"},
		{"policies: {default: {rules: []}}", "Write `default: |`"},
		{"policies: {default: policy.yaml}", "--set-file"},
		{"name: 1st", "cannot name a Service"},
	} {
		wantChartRefusal(t, c.values, c.want)
	}
}

// wantChartRefusal wants the chart to fail with these words, and without the password hunter2.
func wantChartRefusal(t *testing.T, values, words string, args ...string) {
	t.Helper()
	out, err := helm(t, values, append([]string{"template", "limits", chart}, args...)...)
	if err == nil || !strings.Contains(out, words) || strings.Contains(out, "hunter2") {
		t.Errorf("%s %v: want a refusal that says %q, got %.500s", values, args, words, out)
	}
}

func TestTheValuesInTheDocsRender(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../docs/*.md")
	must(t, err)
	found := 0
	for _, file := range append(files, "../README.md") {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(# Helm.*?)```").FindAllStringSubmatch(readFile(t, file), -1) {
			renderChart(t, block[1])
			found++
		}
	}
	if found == 0 {
		t.Error("the docs show no values")
	}
}

func TestTheChartInstallsTheAttachmentThatFitsIt(t *testing.T) {
	t.Parallel()
	const tools = "policies.any=../envoy/reference/policy.yaml" // it is named tools
	for _, platform := range []string{"istio-sidecar", "istio-gateway", "istio-waypoint", "envoy-gateway"} {
		file := "../envoy/reference/" + platform + ".yaml" // for mcplimit.mcp:9002
		m := renderChart(t, "name: mcplimit", "--set-file", tools+",attachment="+file)
		for name, object := range readManifests(t, readFile(t, file)).objects {
			if m.objects[name].Raw != object.Raw {
				t.Errorf("%s: the chart's %s is %s", platform, name, m.objects[name].Raw)
			}
		}
	}
	for _, c := range []struct{ platform, values, want string }{
		{"istio-sidecar", "", "--filter limits.mcp:9002"},
		{"envoy-gateway", "", "--filter limits.mcp:9002"},
		{"standalone", "name: mcplimit", "does not point at this release"},
		{"istio-gateway", "name: mcplimit\npolicies: {default: 'rules: []'}", `names the policy "tools", but policies holds ["default"]`},
		{"envoy-gateway", "name: mcplimit", "policies is empty"},
		{"istio-waypoint", "name: mcplimit\nservice: {headless: true}", "headless"},
	} {
		wantChartRefusal(t, c.values, c.want, "--set-file", "attachment=../envoy/reference/"+c.platform+".yaml")
	}
}
