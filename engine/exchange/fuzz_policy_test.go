package exchange

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
)

// FuzzPolicy wants any text to give either errors that have a place, or a
// policy under which a call and a list are answered with valid JSON. Neither
// may depend on the run, or on the line endings that the file was saved with.
func FuzzPolicy(f *testing.F) {
	files, _ := filepath.Glob("../../examples/*/policy.yaml")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	for _, rule := range []string{
		`rate: 2/3m, cost: {argument: limit}, from: tool, tiers: [1, 2], wait: 1s`, `quota: 1/day, overrides: [{when: {tool: "s*"}, quota: unlimited}]`,
		`result: 300, measure: copy, shrink: [{drop: a.#.b}, {shorten: c, say: S}], notice: n.m`, `result: 700, page: {items: a}`, `result: 600, fragments: {field: c}`,
		`bounds: {limit: {max: 3}, x.y: {default: [1]}}`, `per: address, idempotency: {argument: key}, keep: 1d`, `require: {tool: a}, refusal: own`,
	} {
		f.Add([]byte("report: {result: [_meta.r, r]}\nrefusals: {own: {tool_error: {text: \"{rule}\", structured: {a: \"{limit}\"}}}}\nrules:\n- &r {name: r, " + rule + "}\n"))
	}
	var (
		result = `{"id":1,"result":{"content":[{"type":"text","text":"A summary of some length."}],"structuredContent":{"a":[{"b":"one"},{"b":"two"}],"c":"` + strings.Repeat("Words. ", 99) + `"}}}`
		list   = `{"id":1,"result":{"tools":[{"name":"search","inputSchema":{"properties":{"limit":{}}},"outputSchema":{"additionalProperties":false}}]}}`
	)
	f.Fuzz(func(t *testing.T, text []byte) {
		p, problems := policy.Parse("test.yaml", text)
		if _, again := policy.Parse("test.yaml", text); !slices.Equal(problems, again) || (p == nil) != (problems.Err() != nil) {
			t.Fatalf("first %v, then %v; a policy: %v", problems, again, p != nil)
		}
		for _, problem := range problems {
			if problem.Line < 1 || problem.Column < 1 || problem.Message == "" {
				t.Fatalf("%+v has no place or no words", problem)
			}
		}
		if p == nil {
			return
		}
		if utf8.Valid(text) && !bytes.ContainsRune(text, '\r') {
			if other, problems := policy.Parse("test.yaml", bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))); other == nil {
				t.Fatalf("with CRLF: %v", problems)
			}
		}
		w := newWorld(t, `rules: [{name: r, rate: 1/s}]`)
		defer w.engine.Store.Close()
		if w.policy = p; p.Capture.Max > 0 {
			p.Capture = policy.Capture{} // it would write files
		}
		for _, c := range [][2]string{{aCall, result}, {aCall, result}, {`{"id":1,"method":"tools/list"}`, list}} {
			// A refusal in the http shape may have any body.
			if got, _ := w.exchange("/mcp", c[0], mcp.JSON, c[1]); strings.HasPrefix(got, `{"`) && !json.Valid([]byte(got)) && !bytes.Contains(text, []byte("body")) {
				t.Fatalf("%s was answered with %s", c[0], got)
			}
		}
	})
}
