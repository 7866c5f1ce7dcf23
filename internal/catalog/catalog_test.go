package catalog

import (
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

func path(text string) rawjson.Path { return strings.Split(text, ".") }

func listed(t *testing.T, e Edits, member, schema string) string {
	t.Helper()
	list := mcp.ParseReply(`{"result":{"tools":[{"name":"a","` + member + `":` + schema + `}]}}`)
	out, err := Rewrite(&list, Options{}, func(string) Edits { return e })
	if err != nil {
		t.Fatal(err)
	}
	return gjson.Get(out, "result.tools.0."+member).Raw
}

const (
	closedHit = `{"type":"object","additionalProperties":false,"required":["id","text"],"properties":{"id":{"type":"integer"},"text":{"type":"string","minLength":3}}}`
	withDefs  = `{"type":"object","additionalProperties":false,"required":["hits"],"$defs":{"Hit":` + closedHit + `},"properties":{` +
		`"hits":{"type":"array","minItems":1,"items":{"$ref":"#/$defs/Hit"}},"best":{"anyOf":[{"$ref":"#/$defs/Hit"},{"type":"null"}]},` +
		`"child":{"$ref":"#"},"default":{"$ref":"#/properties/hits"}}}`
	hit, refusal = `{"id":1,"text":"abc"}`, `{"code":1}`
)

func TestSchemasWidenAsFarAsNeededAndNoFurther(t *testing.T) {
	notice, report := Member{path("notice"), `{"type":"string"}`}, Member{path("meta.left"), `{"type":"integer"}`}
	for name, c := range map[string]struct {
		schema        string
		edits         Edits
		valid, forbid []string
	}{
		"refusal": {withDefs, Edits{Refusals: [][]string{{"code"}}},
			[]string{refusal, `{"hits":[` + hit + `],"child":{"hits":[` + hit + `]},"default":[` + hit + `]}`},
			[]string{`{}`, `{"code":1,"more":2}`, `{"hits":[{}]}`, `{"hits":[` + hit + `],"child":` + refusal + `}`, `{"hits":[` + hit + `],"default":[]}`}},
		"drop through a $ref": {withDefs, Edits{Dropped: []rawjson.Path{path("hits.#.text")}, Members: []Member{notice}},
			[]string{`{"hits":[{"id":1}],"notice":"n"}`},
			[]string{`{"hits":[{"text":"abc"}]}`, `{"hits":[` + hit + `],"best":{"id":1}}`, `{"hits":[` + hit + `],"notice":1}`, `{"hits":[` + hit + `],"other":1}`}},
		"shorten in a branch": {withDefs, Edits{Shortened: []rawjson.Path{path("best.text"), path("default")}},
			[]string{`{"hits":[` + hit + `],"best":{"id":1,"text":""},"default":[]}`}, []string{`{"hits":[]}`, `{"hits":[{"id":1,"text":""}]}`}},
		"report, also in refusals": {closedHit, Edits{Members: []Member{report}, Refusals: [][]string{{"code"}}},
			[]string{`{"id":1,"text":"abc","meta":{"left":1}}`, `{"code":1,"meta":{"left":1}}`}, []string{`{"meta":{"left":1}}`}},
		"report in the server's object": {`{"properties":{"meta":` + closedHit + `}}`, Edits{Members: []Member{report}},
			[]string{`{"meta":{"left":1}}`, `{"meta":{"id":1,"text":"abc","left":1}}`}, []string{`{"meta":1}`}},
		"notice in a map": {`{"additionalProperties":{"type":"integer"}}`, Edits{Members: []Member{notice}}, []string{`{"notice":"n"}`, `{"notice":1}`}, []string{`{"a":"n"}`}},
		"notice in two branches": {`{"anyOf":[{"required":["a"],"additionalProperties":{"type":"integer"}},{"additionalProperties":false}]}`, Edits{Members: []Member{notice}},
			[]string{`{"notice":"n"}`, `{"a":1,"notice":1}`}, []string{`{"notice":1}`}},
		"wrapper": {`{"type":"object","x-fastmcp-wrap-result":true,"required":["result"],"properties":{"result":{"type":"array","items":` + closedHit + `}}}`,
			Edits{Dropped: []rawjson.Path{path("#.text")}, Refusals: [][]string{{"code"}}}, []string{`{"result":[{"id":1}]}`, refusal}, []string{`{"result":[{}]}`}},
		"oneOf": {`{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, Edits{Dropped: []rawjson.Path{path("a")}}, []string{`{"b":1}`, `{}`}, nil},
		"root $ref": {`{"$ref":"#/$defs/A","$defs":{"A":{"$ref":"#/$defs/B"},"B":` + closedHit + `}}`, Edits{Members: []Member{notice}, Refusals: [][]string{{"code"}}},
			[]string{`{"id":1,"text":"abc","notice":"n"}`, refusal}, []string{`{}`}},
		"no object": {`{"type":"array"}`, Edits{Refusals: [][]string{{"code"}}}, []string{`[]`, refusal}, []string{`1`}},
	} {
		schema := listed(t, c.edits, "outputSchema", c.schema)
		for i, instance := range append(c.valid, c.forbid...) {
			if want := i < len(c.valid); admitted(t, schema, instance) != want {
				t.Errorf("%s: valid is not %v for %s under %s", name, want, instance, schema)
			}
		}
		if name == "wrapper" && gjson.Get(schema, "[x-fastmcp-wrap-result,properties.result]").Raw != `[true,{"$ref":"#/anyOf/0/properties/result"}]` {
			t.Errorf("FastMCP would not find the wrapped type in %s", schema)
		}
	}
}

func TestASchemaThatForbidsNothingIsLeftAlone(t *testing.T) {
	e := Edits{Members: []Member{{path("notice"), `{"type":"string"}`}}, Dropped: []rawjson.Path{path("a.b")}, Refusals: [][]string{{"code"}}}
	for _, schema := range []string{`{"type": "object"}`, `{"type":"object","properties":{"a":{"$ref":"#/properties/a"},"notice":{"type":"string","title":"N"}}}`, `true`} {
		if got := listed(t, e, "outputSchema", schema); got != schema {
			t.Errorf("%s became %s", schema, got)
		}
	}
}

func TestBoundsAreShownOnlyOnDeclaredArguments(t *testing.T) {
	most := rawjson.Open(`{"maxLength":2,"minLength":1}`)
	e := Edits{
		Bounds:    []Bound{{Path: path("best.text"), Keywords: most}, {Path: path("absent"), Keywords: most, Required: true}, {Path: path("child"), Required: true}, {Path: path("hits"), Required: true}, {Path: path("cursor"), Keywords: most}},
		Arguments: []Member{{path("cursor"), `{"maxLength":256}`}, {path("hits"), `{}`}},
	}
	got := gjson.Get(listed(t, e, "inputSchema", withDefs), "[required,properties.best.anyOf.0.properties.text,properties.cursor,properties.absent,properties.hits.type,$defs.Hit.properties.text]").Raw
	if want := `[["hits","child"],{"type":"string","minLength":3,"maxLength":2},{"maxLength":2,"minLength":1},"array",{"type":"string","minLength":3}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestKeptCopiesAreBounded(t *testing.T) {
	var c Copies
	now, list := time.Now(), strings.Repeat("x", 1<<20)
	for i := range byte(100) {
		c.Put(CopyKey{Caller: [16]byte{i}}, 0, list, now, time.Hour)
	}
	if newest, _, _ := c.Get(now, CopyKey{Caller: [16]byte{99}}); newest != list || c.Drop("") != 63 || c.bytes != 0 {
		t.Errorf("%d bytes are counted after all copies were dropped, or the wrong ones were kept", c.bytes)
	}
}

func TestAnArgumentThatIsMirroredInAHeaderIsNotLeftToItsDefault(t *testing.T) {
	fill := rawjson.Open(`{"default":"eu"}`)
	edits := Edits{Bounds: []Bound{{Path: path("region"), Keywords: fill}, {Path: path("sort"), Keywords: fill}, {Path: path("zone"), Keywords: rawjson.Open(`{"maxLength":9}`)}}}
	schema := listed(t, edits, "inputSchema", `{"properties":{"region":{"x-mcp-header":"Region"},"sort":{},"zone":{"x-mcp-header":"Zone"}}}`)
	if got := gjson.Get(schema, "required").Raw; got != `["region"]` {
		t.Errorf("required are %s", got)
	}
}
