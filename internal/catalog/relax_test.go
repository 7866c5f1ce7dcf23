package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/seeded"
)

var forAuto = Edits{AnyShortened: true, Notice: path("notice"), Members: []Member{{path("notice"), `{"type":"string"}`}}}

// drawTight draws a value, and a schema that admits little else.
func drawTight(t *rapid.T, depth int) (value, schema string) {
	n := rapid.SampledFrom([]int{40, 3, 50, 20}).Draw(t, "size")
	switch rapid.IntRange(0, min(2+4*depth, 6)).Draw(t, "kind") + 3*(depth/2) {
	case 0:
		return "7", `{"type":"integer","enum":[7]}`
	case 1:
		value = rawjson.Quote(strings.Repeat("a line\n", 4*n) + "end")
		return value, fmt.Sprintf(`{"type":"string","minLength":%d,"pattern":"end$","not":{"maxLength":9}}`, 28*n)
	case 2:
		value = rawjson.Quote(strings.Repeat("word ", 5*n))
		return value, `{"const":` + value + `}`
	}
	value, schema = drawTight(t, depth-1)
	switch rapid.IntRange(0, 3).Draw(t, "holder") {
	case 0:
		return "[" + strings.Repeat(value+",", n) + "0]",
			fmt.Sprintf(`{"type":"array","minItems":%d,"contains":{"const":0},"items":{"oneOf":[%s,{"const":0}]}}`, n, schema)
	case 1:
		var members rawjson.Object
		for i := range n {
			members.Set(fmt.Sprint("key", i), value)
		}
		return members.String(),
			fmt.Sprintf(`{"type":"object","minProperties":%d,"required":["key%d"],"additionalProperties":%s}`, n, n-1, schema)
	case 2:
		return value, `{"allOf":[` + schema + `]}`
	}
	return `{"a":` + value + `,"total":1}`,
		`{"type":"object","required":["a","total"],"additionalProperties":false,"properties":{"total":{"const":1},"a":` + schema + `}}`
}

// shrunkByAuto returns the data that auto sends in place of some data, or "" if it shrinks nothing.
func shrunkByAuto(data string) string {
	method := fit.Method{Steps: []fit.Step{{Action: fit.Auto}}, Notice: path("notice")}
	in := mcp.ResultMessage("1", `{"content":[],"structuredContent":`+data+`}`)
	outcome := method.Fit(fit.Request{Message: in, At: path("result"), Most: 1500})
	if outcome.Message == in || outcome.Verdict != fit.Fits {
		return ""
	}
	return gjson.Get(outcome.Message, "result.structuredContent").Raw
}

func TestWhatAutoSendsIsValidUnderTheListedSchema(t *testing.T) {
	shrunk := 0
	seeded.Check(t, func(r *rapid.T) {
		value, inner := drawTight(r, 2)
		name := rapid.SampledFrom([]string{"data", "result", "notice"}).Draw(r, "name")
		schema := `{"type":"object","additionalProperties":false,"required":["` + name + `"],` +
			`"properties":{"` + name + `":{"$ref":"#/$defs/Data"}},"$defs":{"Data":` + inner + `}}`
		data := `{"` + name + `":` + value + `}`
		sent := shrunkByAuto(data)
		if sent == "" {
			return
		}
		shrunk++
		widened := listed(t, forAuto, "outputSchema", schema)
		if !admitted(t, schema, data) || !admitted(t, widened, sent) || admitted(t, widened, `{"stray":1}`) {
			r.Fatalf("%s is not valid under %s", sent, widened)
		}
	})
	if shrunk < 20 {
		t.Errorf("only %d results were shrunk", shrunk)
	}
}

func TestAnObjectThatLosesRequiredMembersIsValidUnderTheListedSchema(t *testing.T) {
	tree := "null"
	for range 10 {
		tree = `{"left":` + tree + `,"right":` + tree + `}`
	}
	var wide rawjson.Object
	for i := range 500 {
		wide.Set(fmt.Sprint("key", i), "1")
	}
	branch := `{"anyOf":[{"type":"null"},{"$ref":"#"}]}`
	for name, c := range map[string]struct{ data, schema string }{
		"a tree of records": {tree, `{"type":"object","required":["left","right"],"additionalProperties":false,` +
			`"properties":{"left":` + branch + `,"right":` + branch + `}}`},
		"members that the schema does not name": {wide.String(), `{"type":"object","required":["key499"]}`},
		"a member that another depends on":      {wide.String(), `{"type":"object","dependentRequired":{"key0":["key499"]}}`},
		"the same in draft 7": {wide.String(),
			`{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","dependencies":{"key0":["key499"]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			sent := shrunkByAuto(c.data)
			if !admitted(t, c.schema, c.data) || sent == "" || admitted(t, c.schema, sent) {
				t.Fatalf("auto took no member that the server's schema needs, and sent %q", sent)
			}
			widened := listed(t, forAuto, "outputSchema", c.schema)
			if !admitted(t, widened, sent) {
				t.Errorf("%s is not valid under %s", sent, widened)
			}
		})
	}
}

func TestAutoLeavesASchemaItsShape(t *testing.T) {
	schema := `{"type":"object","properties":{"at":{"type":"string","format":"date-time"},` +
		`"pattern":{"enum":["a"]},"rows":{"type":"array","maxItems":9,"items":{"type":"object"}}}}`
	got := listed(t, forAuto, "outputSchema", schema)
	if got != schema {
		t.Errorf("got %s", got)
	}
}
