package exchange

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"mcplimit/internal/mcp"
)

// BenchmarkExchange times the work on a call without Envoy and gRPC.
func BenchmarkExchange(b *testing.B) {
	page := func(hits int) string {
		hit := `{"id":1,"title":"Report","summary":"` + strings.Repeat(`The café did better than expected this year.\n`, 12) + `"}`
		data := `{"hits":[` + strings.Repeat(hit+",", hits-1) + hit + `]}`
		return fmt.Sprintf(`{"content":[{"type":"text","text":%q}],"structuredContent":%s}`, data, data)
	}
	schema := `{"type":"object","additionalProperties":false,"properties":{"limit":{"type":"integer"},"a":{"description":"` + strings.Repeat("Words. ", 400) + `"}}}`
	tool := `{"name":"a","inputSchema":` + schema + `,"outputSchema":` + schema + `}`
	const rates = `{name: a, per: user, rate: 1e9/m}, {name: b, per: [user, tool], rate: 1e9/m}, {name: c, per: org, rate: 1e9/m}`
	const others = `, {name: d, quota: 1e9/day, refund: true}, {name: e, concurrency: 4}, {name: f, timeout: 1m}, {name: g, result: 2MB}, {name: h, body: 1MB}`
	for _, c := range []struct{ name, rules, result, request string }{
		{"rates", rates, page(1), ""},
		{"all", rates + others, page(1), ""},
		{"all 1.2MB", rates + others, page(1000), ""},
		{"drop 64KiB", `{name: a, result: 32KiB, shrink: {drop: hits.#.summary}}`, page(54), ""},
		{"drop 5MB", `{name: a, result: 2.5MB, shrink: {drop: hits.#.summary}}`, page(4200), ""},
		{"shorten 64KiB", `{name: a, result: 32KiB, shrink: {shorten: hits.#.summary}}`, page(54), ""},
		{"shorten 5MB", `{name: a, result: 2.5MB, shrink: {shorten: hits.#.summary}}`, page(4200), ""},
		{"a block for each of 20,000 items", `{name: a, result: 64KiB, shrink: {shorten: .}}`, `{"content":[` + strings.Repeat(`{"type":"text","text":"{\n  \"a\": 1\n}"},`, 19999) +
			`{"type":"text","text":"1"}],"structuredContent":{"result":[` + strings.Repeat(`{"a":1},`, 19999) + `1]}}`, ""},
		{"list", `{name: a, bounds: {limit: {max: 5}}}, {name: b, result: 1MB, shrink: {drop: a}}`, `{"tools":[` + strings.Repeat(tool+",", 169) + tool + `]}`, `{"id":1,"method":"tools/list"}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := newWorld(b, `{identity: {user: {claim: sub}, org: {claim: org}}, rules: [`+c.rules+`]}`)
			var chunks []string
			for rest := mcp.ResultMessage("1", c.result); rest != ""; rest = rest[len(chunks[len(chunks)-1]):] {
				chunks = append(chunks, rest[:min(len(rest), 128<<10)])
			}
			b.SetBytes(int64(len(c.result)))
			b.ReportAllocs()
			for b.Loop() {
				if got, _ := w.exchange("/mcp", cmp.Or(c.request, aCall), mcp.JSON, chunks...); strings.HasSuffix(got, "}}}}") {
					b.Fatal(got)
				}
			}
		})
	}
}
