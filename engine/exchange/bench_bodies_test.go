package exchange

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/seeded"
)

// style is a kind of data: hits whose summaries are drawn from some words.
type style struct {
	name  string
	words []string
	count int  // of words in a summary, on average
	ascii bool // the server escapes all else, and spaces its text copy, as Python does
}

func styles() []style {
	prose := strings.Split("the quarterly figures were better than anybody in the office had expected them to be at the café's end.\n", " ")
	return []style{
		{"prose", prose, 100, false},
		{"long strings", prose, 5000, false},
		{"code", strings.Split("if err := open(\"a\\b\"); err != nil {\n\t return fmt.Errorf(\"%w\", err)\n }\n\n for i := range items {\n\t\t", " "), 100, false},
		{"Japanese", strings.Fields("四半期の 数字は 予想 よりも 良かった。 😀"), 50, false},
		{"Python", strings.Fields("die Zahlen für das Quartal waren größer als im Büro erwartet"), 100, true},
		{"small objects", prose, 3, false},
	}
}

// hits returns data of about this size.
func (s style) hits(size int) string {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the same data on every run
	var hits []string
	for id := 0; size > 0; id++ {
		words := make([]string, 1+random.IntN(2*s.count))
		for i := range words {
			words[i] = s.words[random.IntN(len(s.words))]
		}
		summary := rawjson.Quote(strings.Join(words, " "))
		if s.ascii {
			summary = seeded.Spell(strings.Join(words, " "), true)
		}
		hits = append(hits, fmt.Sprintf(`{"id":%d,"title":"Report %[1]d","summary":%s}`, random.IntN(1<<random.IntN(20)), summary))
		size -= len(hits[id])
	}
	return `{"hits":` + rawjson.Array(hits) + `}`
}

// reply returns a result of about this size, with the data in both copies.
func (s style) reply(size int) string {
	data := s.hits(size / 2)
	text := data
	if s.ascii {
		text = strings.NewReplacer(`":`, `": `, `,"`, `, "`).Replace(data)
	}
	return mcp.ResultMessage("1", `{"content":[{"type":"text","text":`+rawjson.Quote(text)+`}],"structuredContent":`+data+`}`)
}

func (s style) list(size int) string {
	var tools []string
	hits := rawjson.Elements(rawjson.Open(s.hits(size / 2)).Get("hits"))
	for i, hit := range hits {
		schema := `{"type":"object","additionalProperties":false,"properties":{"limit":{"type":"integer"},"a":{"description":` + rawjson.Open(hit).Get("summary") + `}}}`
		tools = append(tools, fmt.Sprintf(`{"name":"tool%d_%d","inputSchema":%s,"outputSchema":%[3]s}`, i, i%2, schema))
	}
	return mcp.ResultMessage("1", `{"tools":`+rawjson.Array(tools)+`}`)
}

// job is one exchange, and words that show in its reply that the work was done.
type job struct {
	name, policy, request, media, reply, want string
	chunk                                     int // bytes; JSON that comes by the byte comes in lockstep
}

func (j job) prepare(tb testing.TB) (run func()) {
	w := newWorld(tb, j.policy)
	return func() {
		x, step := w.send("/mcp", j.request)
		defer x.Close(w.now)
		if step.Do != Forward {
			tb.Fatalf("%s: %.300s", j.name, step.Body)
		}
		if j.chunk == 1 && j.media == mcp.JSON {
			x.link.Delivery = Lockstep
		}
		x.ResponseHeaders(w.now, head(j.media), false)
		for rest := j.reply; rest != ""; {
			chunk := rest[:min(len(rest), j.chunk)]
			rest = rest[len(chunk):]
			step = x.ResponseBody(w.now, chunk, rest == "")
		}
		if ends := step.Body[:min(len(step.Body), 200)] + step.Body[max(len(step.Body)-200, 0):]; !strings.Contains(ends, j.want) {
			tb.Fatalf("%s: %s", j.name, ends)
		}
	}
}

// bench reports processor time, the collector's included, which other programs disturb less than they do the clock.
func (j job) bench(b *testing.B) {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for other arguments
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	run := j.prepare(b)
	b.ReportAllocs()
	before := used()
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(used()-before)/float64(b.N*(len(j.request)+len(j.reply))), "cpu-ns/byte")
}

const (
	checked = `rules: [{name: q, quota: 1e9/day, refund: true, cost: {argument: limit}}, {name: a, arguments: 16MB}, {name: r, result: 16MB}]`
	aList   = `{"id":1,"method":"tools/list"}`
	aReply  = `{"id":1,"result":{"content":[]}}`
	chunked = 64 << 10
)

func callWith(arguments string) string {
	return `{"method":"tools/call","params":{"name":"search","arguments":` + arguments + `},"jsonrpc":"2.0","id":1}`
}

func (s style) jobs(size int) []job {
	reply := s.reply(size)
	budget := func(share int, options string) string {
		return fmt.Sprintf(`rules: [{name: r, result: %d, %s}]`, len(reply)*share/100, options)
	}
	const hiding = `{name: h, tools: "*_1", require: {tool: a}}`
	return []job{
		{"within", checked, aCall, mcp.JSON, reply, "Report", chunked},
		{"within SSE", checked, aCall, mcp.EventStream, mcp.Event{Data: reply}.String(), "Report", chunked},
		{"within by copy", budget(90, "measure: copy"), aCall, mcp.JSON, reply, "Report", chunked},
		{"request", checked, callWith(s.hits(size)), mcp.JSON, aReply, "content", chunked},
		{"drop", budget(75, "shrink: {drop: hits.#.summary}"), aCall, mcp.JSON, reply, "Left out", chunked},
		{"shorten strings", budget(max(50, 270/s.count), "shrink: {shorten: hits.#.summary}"), aCall, mcp.JSON, reply, "Shortened", chunked},
		{"shorten list", budget(50, "shrink: {shorten: hits}"), aCall, mcp.JSON, reply, "Shortened", chunked},
		{"auto", budget(50, "shrink: auto"), aCall, mcp.JSON, reply, "Shortened", chunked},
		{"auto in tokens", `rules: [{name: r, result: 2000 tokens, shrink: auto}]`, aCall, mcp.JSON, reply, "Shortened", chunked},
		{"report", `{report: {result: [_meta.left, left]}, rules: [{name: r, rate: 1e9/m}]}`, aCall, mcp.JSON, reply, "remaining", chunked},
		{"hide tools", `rules: [` + hiding + `]`, aList, mcp.JSON, s.list(size), "private", chunked},
		{"edit tools", `rules: [` + hiding + `, {name: b, bounds: {limit: {max: 5}}}, {name: r, result: 1MB, shrink: {drop: a}}]`, aList, mcp.JSON, s.list(size), "private", chunked},
		{"trim tools", `catalog: {hide: "*_1", max_description: 50, drop: outputSchema}`, aList, mcp.JSON, s.list(size), "tool0", chunked},
	}
}

// BenchmarkBodies times the work on large bodies of several kinds.
func BenchmarkBodies(b *testing.B) {
	for _, size := range []int{64 << 10, 1 << 20, 5 << 20} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			for _, s := range styles() {
				for _, j := range s.jobs(size) {
					b.Run(j.name+"/"+s.name, j.bench)
				}
			}
		})
	}
}

// awkwardJobs have shapes that would show work which grows faster than n or the depth.
func awkwardJobs(n, depth int) []job {
	members := func(format string) string {
		all := make([]string, n)
		for i := range all {
			all[i] = fmt.Sprintf(format, n-i)
		}
		return strings.Join(all, ",")
	}
	nest := func(before, inner, after string) string {
		return strings.Repeat(before, depth) + inner + strings.Repeat(after, depth)
	}
	result := func(result string) string { return mcp.ResultMessage("1", result) }
	tool := func(schema string) string { return result(`{"tools":[{"name":"a","outputSchema":` + schema + `}]}`) }
	const (
		digested = `rules: [{name: r, per: address, repeats: 1e6/m}, {name: b, bounds: {limit: {max: 5, default: 1}}}]`
		widening = `{catalog: {ttl: 1m}, refusals: {own: {tool_error: {structured: {code: 1}}}}, rules: [{name: r, result: 1MB, shrink: {drop: a}, refusal: own}]}`
	)
	shrinking := func(path string) string {
		return fmt.Sprintf(`rules: [{name: r, result: %d, shrink: {shorten: %q}}]`, 6*n, path)
	}
	long, objects := `"`+strings.Repeat("x", 10*n)+`"`, result(`{"structuredContent":[`+members(`{"a":%d}`)+`]}`)
	return []job{
		{"keys in the arguments", digested, callWith(`{` + members(`"k%d":1`) + `}`), mcp.JSON, aReply, "content", chunked},
		{"keys in a result", checked, aCall, mcp.JSON, result(`{` + members(`"k%d":1`) + `}`), "k1", chunked},
		{"keys in a schema", widening, aList, mcp.JSON, tool(`{"$ref":"#/$defs/a","$defs":{"a":{"required":["a"],` + members(`"k%d":1`) + `}}}`), `"code"`, chunked},
		{"deep arguments", digested, callWith(nest(`{"b":`, long, `,"a":1}`)), mcp.JSON, aReply, "content", chunked},
		{"deep schema", widening, aList, mcp.JSON, tool(nest(`{"not":`, `{"$ref":"#","title":`+long+`}`, `}`)), "anyOf", chunked},
		{"deep branches", widening, aList, mcp.JSON, tool(nest(`{"anyOf":[`, `{"required":["a"],"title":`+long+`}`, `]}`)), "anyOf", chunked},
		{"backslashes", shrinking("a"), aCall, mcp.JSON, result(`{"structuredContent":{"a":"` + strings.Repeat(`\\`, 5*n) + `"}}`), "Shortened", chunked},
		{"text blocks", shrinking("."), aCall, mcp.JSON, result(`{"content":[` + members(`{"type":"text","text":"[%d]"}`) + `],"structuredContent":{"result":[` + members(`{"a":%d}`) + `]}}`), "Shortened", chunked},
		{"an event by the byte", checked, aCall, mcp.EventStream, "data: " + objects, `"a"`, 1},
		{"lines by the byte", checked, aCall, mcp.EventStream, "data: " + strings.ReplaceAll(objects, ",", "\r\ndata: ,"), `"a"`, 1},
		{"JSON by the byte in lockstep", checked, aCall, mcp.JSON, objects, `"a"`, 1},
	}
}

// BenchmarkGrowth shows the cost of a byte at one size and at ten times that.
func BenchmarkGrowth(b *testing.B) {
	small, large := awkwardJobs(30_000, 24), awkwardJobs(300_000, 240)
	for i, j := range small {
		b.Run(j.name+"/30,000", j.bench)
		b.Run(j.name+"/300,000", large[i].bench)
	}
}
