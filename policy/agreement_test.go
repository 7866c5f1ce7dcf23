//go:build !race

// The race detector has nothing to find in these thousands of policies, and would take a minute. make check runs them.

package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"mcplimit/policy/rule"
)

// probes are put in every field: each sort of value, as people type it, and some that are wrong anywhere.
var probes = []string{
	`"tool"`, `2`, `0`, `-1.5`, `"1_000"`, `"2 Kibibytes"`, `"1m 30 Sec"`, `"2 Per Min"`, `"Unlimited"`, `true`, `"Off"`,
	`["tool"]`, `[1,2]`, `{"tool":"a"}`, `[["a"]]`, `null`, `""`, `[]`, `{}`,
}

// seeds returns valid policies that have, between them, every sort of map in the language.
func seeds(t *testing.T) (policies []string) {
	t.Helper()
	texts := []string{
		"identity: {a: [{claim: a}], b: {metadata: {namespace: a, path: a}}}",
		"{prompts: {calls: 1, gap: 1s}, report: {headers: Draft-06}, capture: {keep: 1d}, catalog: {anonymous: ALL, reread: {every: 1s}}}",
		"refusals: {a: {tool_error: {text: a}}, b: {rpc_error: {code: 1}}, c: {http: {status: 400}}}",
		"rules: [{name: a, rate: 1/s, cost: {argument: a}, except: {tools: a, except: {tools: b}}}]",
		"rules: [{name: a, result: 1, shrink: [{drop: a}], page: {items: b}}, {name: b, result: 1, fragments: {field: a}}]",
		"rules: [{name: a, bounds: {a: {required: true}}}, {name: b, per: tool, idempotency: {argument: a}}]",
	}
	for _, k := range language.kinds {
		per := map[bool]string{true: "per: tool, "}[k.Has(rule.Counts)]
		texts = append(texts, fmt.Sprintf("{name: p, rules: [{name: a, %s%s: unlimited, overrides: [{tools: a}]}]}", per, k.Name))
	}
	for _, text := range texts {
		policies = append(policies, string(asJSON(t, []byte(text))))
	}
	return policies
}

// eachMap calls visit with the path of each map in a value.
func eachMap(v gjson.Result, at string, visit func(path string, m gjson.Result)) {
	if v.IsObject() {
		visit(at, v)
	}
	if v.Type == gjson.JSON {
		v.ForEach(func(key, child gjson.Result) bool {
			eachMap(child, at+key.String()+".", visit)
			return true
		})
	}
}

// fieldNames returns every name that the schema has, or that the parser offers in place of a wrong one.
func fieldNames(t *testing.T) []string {
	t.Helper()
	names := map[string]bool{"nonsense": true}
	text, _ := Schema()
	eachMap(gjson.ParseBytes(text), "", func(path string, m gjson.Result) {
		for name := range m.Map() {
			names[name] = names[name] || strings.HasSuffix(path, "properties.")
		}
	})
	for _, seed := range seeds(t) {
		eachMap(gjson.Parse(seed), "", func(path string, _ gjson.Result) {
			_, problems := Parse("p.json", []byte(with(t, seed, path+"qqqqqqqqqqqq", "1")))
			for _, offer := range regexp.MustCompile(`unknown field.*use one of: (.*)`).FindAllStringSubmatch(problems.Error(), -1) {
				for name := range strings.SplitSeq(offer[1], ", ") {
					names[name] = true
				}
			}
		})
	}
	maps.DeleteFunc(names, func(_ string, isField bool) bool { return !isField })
	return slices.Sorted(maps.Keys(names))
}

// with returns a policy with a value at a path or, given "", without one.
func with(t *testing.T, policy, path, value string) string {
	t.Helper()
	edited, err := sjson.SetRaw(policy, path, value)
	if value == "" {
		edited, err = sjson.Delete(policy, path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return edited
}

// worthProbing leaves out the fields that are probed just as well elsewhere.
func worthProbing(seed, path, name string) bool {
	if path == "identity." || path == "refusals." || strings.HasSuffix(path, "bounds.") { // any name goes
		return name == "nonsense"
	}
	common := slices.Contains(selectorNames, name) || name == "name" || name == "refusal" || name == "shadow" || name == "overrides"
	return !common || !strings.HasPrefix(path, "rules.") || strings.Contains(seed, `"rate"`)
}

// ofForm matches the errors that a schema can find as well. The others need meaning, such as an undefined name.
var ofForm = regexp.MustCompile(`expected (a single value|fields)|is not valid here|the value is empty; fill|is missing; add|cannot stand beside|needs per`)

// verdict is what each has against a policy.
type verdict struct{ parser, schema string }

// judge wants the schema to admit what the parser does, and to mark what it refuses for its form.
func judge(t *testing.T, validator *jsonschema.Schema, policy string) (v verdict) {
	t.Helper()
	if _, problems := Parse("p.json", []byte(policy)); problems.Err() != nil {
		v.parser = problems.Err().Error()
	}
	if err := validator.Validate(decoded(t, []byte(policy))); err != nil {
		v.schema = err.Error()
	}
	if v.parser == "" && v.schema != "" || v.schema == "" && ofForm.MatchString(v.parser) {
		t.Errorf("%s\n%+v", policy, v)
	}
	return v
}

// bar reports whether each objects to a field's name.
func (v verdict) bar(name string) (parser, schema bool) {
	has := func(text string, phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	return has(v.parser, `unknown field "`+name+`"`, `"`+name+`" is not an option`, `"`+name+`" cannot stand beside`, "cannot change per"),
		has(v.schema, "properties '"+name+"' not allowed", "propertyName '"+name+"'", "'oneOf' failed, subschemas")
}

// probe tries each name in the map at a path, and each sort of value in those that it takes.
func probe(t *testing.T, validator *jsonschema.Schema, seed, path string, names []string) {
	t.Helper()
	for _, name := range names {
		policy := with(t, seed, path+name, "1")
		v := judge(t, validator, policy)
		if parser, schema := v.bar(name); parser != schema {
			t.Errorf("%s\n%+v", policy, v)
		} else if !parser && worthProbing(seed, path, name) {
			for _, value := range append(slices.Clip(probes), "") {
				judge(t, validator, with(t, seed, path+name, value))
			}
		}
	}
}

func TestTheSchemaAndTheParserAgree(t *testing.T) {
	validator, names := compiledSchema(t), fieldNames(t)
	for i, seed := range seeds(t) {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			if v := judge(t, validator, seed); v.parser != "" {
				t.Fatalf("%s: %s", seed, v.parser)
			}
			eachMap(gjson.Parse(seed), "", func(path string, _ gjson.Result) {
				if path != "" || i == 0 { // the top level is the same in all
					probe(t, validator, seed, path, names)
				}
			})
		})
	}
}
