package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/e2e/launch"
	"mcplimit/store/valkey/valkeytest"
)

// startPrometheus has a real Prometheus scrape the filter and another, with the alert rules loaded, and returns its API.
func (r *rig) startPrometheus(other *rig) (api func(path string) gjson.Result) {
	rules, err := filepath.Abs("../monitoring/alerts.yaml")
	must(r, err)
	r.write("prometheus.yaml", fmt.Sprintf(`{global: {scrape_interval: 500ms, evaluation_interval: 500ms}, rule_files: [%q],
  scrape_configs: [{job_name: mcplimit, static_configs: [{targets: [%q, %q]}]}]}`, rules, r.filter.Ready[1], other.filter.Ready[1]))
	addr := "127.0.0.1:" + valkeytest.Port(r)
	cmd := exec.Command(valkeytest.Tool(r, "prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb", "--web.listen-address="+addr) //nolint:noctx // Stop ends it
	cmd.Dir = r.dir
	prometheus, err := launch.Start(cmd, r.dir, regexp.MustCompile("Server is ready"))
	must(r, err)
	r.Cleanup(func() { prometheus.Stop(os.Kill) })
	return func(path string) gjson.Result {
		r.Helper()
		return r.send("GET", "http://"+addr+"/api/v1/"+path, "").is(200, `"success"`).get("data")
	}
}

func TestEveryQueryOfTheDashboardHasData(t *testing.T) {
	r := start(t, setup{store: "embedded", flags: []string{"--max-keys", "1"}, policy: byUser + `
rules:
  - {name: calls, per: user, rate: 1000/second}
  - {name: none, tools: refused, rate: 0}
  - {name: trial, rate: 0, shadow: true}
  - {name: slots, tools: queued, concurrency: 1, wait: 10ms}
  - {name: time, tools: slow, timeout: 10ms}
  - {name: results, result: 1KB, shrink: {shorten: .}}`})
	shared := startNow(t, setup{store: valkeytest.Start(t, valkeytest.Valkey).URL(), policy: `rules: [{name: calls, rate: 1000/second}]`})
	api := r.startPrometheus(shared)
	r.holding("queued")
	traffic := func() {
		shared.call("a", `{}`).ok()
		r.call("a", `{"size":2000}`, ann).ok()
		r.call("a", `{}`).ok()
		r.call("refused", `{}`).refused("")
		r.call("queued", `{}`).refused("")
		r.call("slow", `{"hold":true}`).refused("")
	}

	dashboard := readFile(t, "../monitoring/dashboard.json")
	queries := gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	if !gjson.Valid(dashboard) || len(queries) != strings.Count(dashboard, `"expr"`) || len(queries) == 0 {
		t.Fatalf("found %d queries", len(queries))
	}
	variables := strings.NewReplacer("$instance", ".+", "$policy", ".*", "$__rate_interval", "1m")
	for _, query := range queries {
		r.eventually("data for "+query.Str, func() bool {
			values := api("query?query=" + url.QueryEscape(variables.Replace(query.Str))).Get(`result.#(value.1!="NaN")#`)
			if len(values.Array()) == 0 {
				traffic()
			}
			return len(values.Array()) > 0
		})
	}
	for _, variable := range gjson.Get(dashboard, `templating.list.#(type=="query")#.query`).Array() {
		m := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Str)
		if m == nil || len(api("label/"+m[2]+"/values?match[]="+m[1]).Array()) == 0 {
			t.Errorf("%s has no values", variable)
		}
	}

	// promtool tests the alerts on made-up series, which cannot show that their names are real.
	for _, name := range regexp.MustCompile(`mcplimit_\w+`).FindAllString(readFile(t, "../monitoring/alerts.yaml"), -1) {
		r.eventually("a series of "+name+", which an alert reads", func() bool { return api("query?query=" + name).Get("result.0").Exists() })
	}
	r.eventually("the alert on refusals to be pending", func() bool {
		traffic()
		return api("alerts").Get(`alerts.#(labels.rule=="none").labels.alertname`).Str == "McplimitRuleRefusesMany"
	})
}
