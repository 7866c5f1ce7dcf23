package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/e2e/launch"
	"mcplimit/store/valkey/valkeytest"
)

// kubelet runs the chart's containers as processes, with directories for their volumes.
type kubelet struct {
	manifests
	claims  string                       // a directory that outlives the pods
	secrets map[string]map[string]string // by name and key
}

func newKubelet(m manifests) *kubelet { return &kubelet{manifests: m, claims: m.t.TempDir()} }

func (k *kubelet) mount(volume gjson.Result) string {
	if claim := volume.Get("persistentVolumeClaim.claimName").Str; k.objects["PersistentVolumeClaim/"+claim].Exists() {
		return k.claims
	}
	dir := k.t.TempDir()
	for name, text := range k.objects["ConfigMap/"+volume.Get("configMap.name").Str].Get("data").Map() {
		must(k.t, writeFile(filepath.Join(dir, name), text.Str))
	}
	for name, text := range k.secrets[volume.Get("secret.secretName").Str] {
		must(k.t, writeFile(filepath.Join(dir, name), text))
	}
	return dir
}

// command returns what a pod runs. moves are pairs of old and new text in its arguments and variables.
func (k *kubelet) command(pod gjson.Result, moves ...string) *exec.Cmd {
	c := pod.Get("containers.0")
	for _, mount := range c.Get("volumeMounts").Array() {
		moves = append(moves, mount.Get("mountPath").Str, k.mount(pod.Get("volumes.#(name=="+mount.Get("name").Raw+")")))
	}
	cmd, local := away(k.t, ""), strings.NewReplacer(moves...).Replace
	for _, arg := range c.Get("args").Array() {
		cmd.Args = append(cmd.Args, local(arg.Str))
	}
	for _, variable := range c.Get("env").Array() {
		from := variable.Get("valueFrom.secretKeyRef")
		cmd.Env = append(cmd.Env, variable.Get("name").Str+"="+local(variable.Get("value").Str)+k.secrets[from.Get("name").Str][from.Get("key").Str])
	}
	return cmd
}

// pod returns what a pod of the Deployment runs, with the gRPC port at this address and no delay at its end.
func (k *kubelet) pod(grpc string) *exec.Cmd {
	port := func(name string) string {
		return "=:" + k.get("Deployment", container+`ports.#(name=="`+name+`").containerPort`).Raw
	}
	return k.command(k.get("Deployment", "spec.template.spec"), port("grpc"), "="+grpc, port("http-admin"), "=127.0.0.1:0", "delay=5s", "delay=0s")
}

// replace ends the rig's filter, puts a new pod of the Deployment in its place, and probes it.
func (k *kubelet) replace(r *rig) {
	r.Helper()
	r.stopFilter(syscall.SIGTERM)
	pod, err := launch.Start(k.pod("unix:"+r.socket()), r.dir, launch.Serving)
	must(r, err)
	r.filter = pod
	for _, probe := range []string{"startupProbe", "readinessProbe", "livenessProbe"} {
		k.has("Deployment", container+probe+".httpGet.port", `"http-admin"`)
		r.admin(k.get("Deployment", container+probe+".httpGet.path").Str).is(200, "ok")
	}
	r.eventually("Envoy to reconnect", func() bool { return r.send("OPTIONS", "/", "").status != 500 })
}

// chartPolicy is saved with a byte order mark and CRLF, and has what Helm would misread as values.
const chartPolicy = "\ufeff# {{ no template }}\r\n---\r\n" + `
identity: {user: {header: x-user}}
rules:
  - {name: calls, tools: a, when: {user: 0123}, rate: 1/hour}
  - {name: once, tools: send, per: user, idempotency: {argument: n}}`

// holdsAcrossPods wants counts and idempotency records to outlive the pod that made them.
func holdsAcrossPods(r *rig, values string, secrets map[string]map[string]string) {
	k := newKubelet(renderChart(r.T, values, "--set-file", "policies.policy="+filepath.Join(r.dir, "policy.yaml")))
	k.secrets = secrets
	const user = "X-User: 0123"
	k.replace(r)
	r.call("a", `{}`, user).ok()
	r.call("send", `{"n":"k"}`, user).ok()
	k.replace(r)
	r.call("a", `{}`, user).refused("Rate limit")
	r.call("send", `{"n":"k"}`, user).ok()
	r.seen.wantCalls(2)
}

func TestTheChartsLonePodKeepsItsStore(t *testing.T) {
	holdsAcrossPods(start(t, setup{policy: chartPolicy}), "", nil)
}

func TestTheChartsPodsShareAStoreAndReadTheirSecrets(t *testing.T) {
	const password = "p@ss/w:rd%" //nolint:gosec // of this test's own server
	r := start(t, setup{policy: chartPolicy})
	server := valkeytest.Start(t, "valkey-server", "--requirepass", password)
	holdsAcrossPods(r, `
replicas: 2
store: {url: "`+server.URL()+`", passwordSecret: {name: valkey}}
adminTokenSecret: {name: admin}
env: [{name: MCPLIMIT_STORE_TIMEOUT, value: 20s}]`,
		map[string]map[string]string{"valkey": {"password": password}, "admin": {"token": "sesame"}})
	page := "http://" + r.filter.Ready[1] + "/"
	r.send("GET", page, "", fromElsewhere).is(401, "")
	r.send("GET", page, "", fromElsewhere, "Authorization: Bearer sesame").is(200, "<title>")
}

// fromElsewhere makes the admin port treat a request as another machine's.
const fromElsewhere = "X-Forwarded-For: 192.0.2.1"

func TestTheChartsPodTakesTheCertificatesOfASecret(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	k := newKubelet(renderChart(t, "tls: {secretName: tls, requireClientCertificate: true}"))
	cert, key := certificate(t, "spiffe://example/limits")
	k.secrets = map[string]map[string]string{"tls": {"tls.crt": cert, "tls.key": key}}
	if _, err := launch.Start(k.pod("127.0.0.1:0"), dir, launch.Serving); err == nil || !strings.Contains(err.Error(), "ca.crt") {
		t.Fatal("a Secret without ca.crt must not do:", err)
	}
	k.secrets["tls"]["ca.crt"] = cert
	pod, err := launch.Start(k.pod("127.0.0.1:0"), dir, launch.Serving)
	must(t, err)
	pod.Stop(syscall.SIGTERM)
}

func TestTheChartChecksPoliciesBeforeAnUpgrade(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]string{"rate: 1/s": "ok, policy", "rat: 1/s": `tools.yaml:1:19: unknown field "rat"`} {
		k := newKubelet(renderChart(t, `policies: {tools: "rules: [{name: a, `+rule+`}]"}`))
		pod := k.objects["Pod/limits-check"]
		out, err := k.command(pod.Get("spec")).CombinedOutput()
		if (err == nil) != (rule == "rate: 1/s") || !strings.Contains(string(out), want) || pod.Get(`metadata.annotations.helm\.sh/hook`).Str != "pre-upgrade" {
			t.Errorf("%s: got %v:\n%s", rule, err, out)
		}
	}
}
