package inspect

import (
	"strings"
	"testing"

	"mcplimit/policy"
)

func TestWhatBreaksOrBypassesTheModuleIsFound(t *testing.T) {
	p, _, _ := policy.ReadFile("../reference/policy.yaml")
	policies := []*policy.Policy{p}
	generated := read(t, "../reference/standalone-module.yaml")
	for _, config := range []string{generated, read(t, "../reference/filter-module.yaml")} {
		if problems, routes := check(t, policies, config); problems != nil || routes == 0 {
			t.Errorf("a generated configuration has %d limited routes, and:\n%v", routes, problems)
		}
	}
	const (
		library = `module: {local: {filename: "/usr/local/lib/libmcplimit.so"}}`
		store   = `"--store=redis://valkey.mcp:6379"`
		second  = `          - {name: second, disabled: true, typed_config: {"@type": a.DynamicModuleFilter, filter_name: mcplimit,
              dynamic_module_config: {do_not_close: true}, filter_config: {"@type": a.StringValue, value: '{"flags": []}'}}}` + "\n"
	)
	for want, edit := range map[string][]string{
		"if this fetch fails":                      {library, "module: {remote: {sha256: a}}"},
		"add do_not_close":                         {"do_not_close: true", ""},
		"unknown flag --listen":                    {store, `"--listen=:9002"`},
		`unknown field "polciy"`:                   {`policy: "tools"`, `polciy: "tools"`},
		"--store holds a secret":                   {store, `"--store", "redis://:hunter2@valkey:6379"`},
		"give them the same flags":                 {router, second + router},
		`names the policy "other"`:                 {`policy: "tools"`, `policy: "other"`},
		"have set_filter_state set mcplimit.meta":  {`object_key: "mcplimit.metadata.`, `object_key: "other.`},
		"set mcplimit.policy to %METADATA(ROUTE":   onRoute("metadata: {filter_metadata: {mcplimit: {name: own, rules: []}}}"),
		"the module takes no settings for a route": onRoute(`typed_per_filter_config: {mcplimit: {"@type": a.DynamicModuleFilterPerRoute}}`),
		"so calls that it denies are counted":      after("a.RBAC"),
		"no filter calls mcplimit":                 {"filter_name: mcplimit", "filter_name: other"},
	} {
		if !strings.Contains(generated, edit[0]) {
			t.Fatalf("the configuration has no %q", edit[0])
		}
		problems, _ := check(t, policies, strings.Replace(generated, edit[0], edit[1], 1))
		if len(problems) != 1 || !strings.Contains(problems[0].String(), want) {
			t.Errorf("want only %q, got:\n%v", want, problems)
		}
	}
}
