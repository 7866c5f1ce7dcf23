package catalog

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"pgregory.net/rapid"

	"mcplimit/internal/rawjson"
	"mcplimit/internal/seeded"
)

var everyEdit = Edits{
	Dropped: []rawjson.Path{path("a.#.b"), path("b")}, Shortened: []rawjson.Path{path("a"), path("c.b")},
	Members:  []Member{{path("notice"), `{"type":"string"}`}, {path("c.left"), `{"type":"integer"}`}},
	Refusals: [][]string{{"code"}},
	Bounds:   []Bound{{Path: path("a.#.b"), Keywords: rawjson.Open(`{"maxLength":2}`), Required: true}}, Arguments: []Member{{path("c.cursor"), `{}`}},
}

// FuzzSchemaText wants any JSON in a schema's place to stay JSON, and a schema whose references resolve to stay one.
func FuzzSchemaText(f *testing.F) {
	f.Add(withDefs)
	f.Add(`{"$ref":"#/$defs/A","$defs":{"A":{"oneOf":[{"required":["b"],"properties":{"a":{"items":{"$ref":"#"},"minItems":1}}},` + closedHit + `]}}}`)
	f.Fuzz(func(t *testing.T, schema string) {
		if rawjson.Check(schema, 20) != nil {
			return
		}
		for _, member := range []string{"inputSchema", "outputSchema"} {
			if got := listed(t, everyEdit, member, schema); !json.Valid([]byte(got)) {
				t.Fatalf("the %s became %s", member, got)
			}
		}
	})
}

// FuzzWidening draws a schema together with data that it admits. The widened
// schema must admit that data, all that the edits can make of it, and a refusal.
func FuzzWidening(f *testing.F) {
	seeded.Fuzz(f, func(t *rapid.T) {
		var d drawer
		schema, data := d.object(t, 3)
		schema, _ = rawjson.Set(schema, path("$defs"), d.defs.String())
		if !admitted(t, schema, data) {
			t.Skip("the branches of a oneOf overlap")
		}
		widened := everyEdit.outputSchema(schema)
		for _, edit := range rapid.Permutation([]func(string) string{
			func(data string) string { return data },
			func(data string) string { return rawjson.Drop(data, everyEdit.Dropped[0]) },
			func(data string) string { return rawjson.Drop(data, everyEdit.Dropped[1]) },
			func(data string) string { return emptied(data, everyEdit.Shortened[0]) },
			func(data string) string { return emptied(data, everyEdit.Shortened[1]) },
			func(data string) string { data, _ = rawjson.Set(data, path("notice"), `"n"`); return data },
			func(data string) string { data, _ = rawjson.Set(data, path("c.left"), "1"); return data },
		}).Draw(t, "edits") {
			if data = edit(data); !admitted(t, widened, data) || !admitted(t, widened, refusal) {
				t.Fatalf("%s became %s, which rejects %s or a refusal", schema, widened, data)
			}
		}
	})
}

func emptied(data string, at rawjson.Path) string {
	if raw := rawjson.Get(data, at).Raw; raw != "" && (raw[0] == '"' || raw[0] == '[') {
		data, _ = rawjson.Set(data, at, raw[:1]+raw[len(raw)-1:])
	}
	return data
}

func admitted(t rapid.TB, schema, instance string) bool {
	t.Helper()
	var s jsonschema.Schema
	var value any // the validator takes only this
	if json.Unmarshal([]byte(schema), &s) != nil || json.Unmarshal([]byte(instance), &value) != nil {
		t.Fatalf("%s or %s is not JSON", schema, instance)
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return resolved.Validate(value) == nil
}

// drawer draws schemas as generators write them, each with a value that it admits.
type drawer struct{ defs rawjson.Object }

func (d *drawer) value(t *rapid.T, depth int) (schema, data string) {
	switch kind := rapid.IntRange(0, min(1+4*depth, 5)).Draw(t, "kind"); kind {
	case 0:
		return `{"type":"integer"}`, "7"
	case 1:
		return rapid.SampledFrom([]string{`{"type":"string","minLength":2}`, `{"enum":["abc"]}`, `{"pattern":"^a"}`, `{}`}).Draw(t, "string"), `"abc"`
	case 2, 3:
		schema, data = d.value(t, depth-1)
		keyword := []string{`"items":` + schema, `"prefixItems":[` + schema + `]`}[kind-2]
		return d.wrap(t, `{"type":"array","minItems":1,`+keyword+`}`), "[" + data + "]"
	}
	return d.object(t, depth)
}

func (d *drawer) object(t *rapid.T, depth int) (schema, data string) {
	var properties, members rawjson.Object
	var required []string
	for _, name := range []string{"a", "b", "c"} {
		presence := rapid.SampledFrom([]string{"unknown", "absent", "optional", "required"}).Draw(t, name)
		if presence == "unknown" {
			continue
		}
		schema, data := d.value(t, depth-1)
		if properties.Set(name, schema); presence != "absent" {
			members.Set(name, data)
		}
		if presence == "required" {
			required = append(required, rawjson.Quote(name))
		}
	}
	rest := rapid.SampledFrom([]string{``, `,"additionalProperties":false`, `,"unevaluatedProperties":false`, `,"additionalProperties":{"type":"null"}`, `,"maxProperties":3`}).Draw(t, "rest")
	return d.wrap(t, `{"type":"object","properties":`+properties.String()+`,"required":`+rawjson.Array(required)+rest+`}`), members.String()
}

func (d *drawer) wrap(t *rapid.T, schema string) string {
	switch way := rapid.SampledFrom([]string{"", "", "$ref", "anyOf", "oneOf", "allOf"}).Draw(t, "wrapped"); way {
	case "":
		return schema
	case "$ref":
		name := "é" + strconv.Itoa(len(d.defs))
		d.defs.Set(name, schema)
		return d.wrap(t, `{"$ref":"#/$defs/`+name+`"}`)
	case "allOf":
		return `{"allOf":[` + schema + `,{"title":"T"}]}`
	default:
		return `{"` + way + `":[` + schema + `,{"type":"null"}]}`
	}
}
