package policy

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

func compiledSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	text, err := Schema()
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("policy.json", decoded(t, text)); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("policy.json")
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func asJSON(t *testing.T, text []byte) []byte {
	t.Helper()
	var value any
	if json.Valid(text) {
		return text
	}
	if err := yaml.Load(text, &value); err != nil {
		t.Fatal(err)
	}
	out, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// decoded returns YAML as the validator takes it.
func decoded(t *testing.T, text []byte) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON(t, text)))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestTheSchemaMarksCommonSlips(t *testing.T) {
	validator := compiledSchema(t)
	for _, text := range []string{
		"rule: []", "rules: [{name: a}]", "rules: [{name: a, rate: 30}]", "rules: [{name: a, result: 64K}]", "rules: [{name: a, timeout: 30}]",
		"rules: [{name: a, quota: 1/day, burst: 1}]", "rules: [{name: a, rate: 1/s, overrides: [{tools: a, per: tool}]}]", "identity: {a: {lower: true}}",
	} {
		if validator.Validate(decoded(t, []byte(text))) == nil {
			t.Errorf("%s passes", text)
		}
	}
}
