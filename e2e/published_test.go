package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tiktoken-go/tokenizer/codec"

	"mcplimit/e2e/launch"
	"mcplimit/internal/rawjson"
)

// This file puts the policy that init writes, and nothing else, before servers from npm and PyPI.

// initsBudget is the number of tokens in the policy that init writes.
const initsBudget = 10_000

// publish runs clients/published.py, and returns its address and the policy that init writes for it.
func publish(t *testing.T, args ...string) (addr, policy string) {
	t.Helper()
	cmd := python(context.WithoutCancel(t.Context()), "servers", append([]string{"clients/published.py"}, args...)...)
	cmd.Env = append(cmd.Env, "FASTMCP_HOME="+t.TempDir(), "FASTMCP_CHECK_FOR_UPDATES=off")
	server, err := launch.Start(cmd, t.TempDir(), regexp.MustCompile(`running on http://(\S+)`))
	must(t, err)
	t.Cleanup(func() { server.Stop(syscall.SIGKILL) }) // A server on stdio ends with its input.
	written, err := away(t, "", "init", "--timeout", "2m", "http://"+server.Ready[0]+"/mcp").Output()
	must(t, err)
	return server.Ready[0], string(written)
}

func enforced(policy string) string { return strings.Replace(policy, "\nshadow: true\n", "\n", 1) }

// calling returns a job that lists the tools and then calls one.
func (r *rig) calling(tool, arguments string) job {
	return job{
		URL: "http://" + r.envoy.Addr + "/mcp", ListFirst: true, Tool: tool, Arguments: json.RawMessage(arguments),
		Seconds: 4 * patience.Seconds(),
	}
}

// partsOf wants that a client got only successes within the budget, and returns the first block of each.
func partsOf(t *testing.T, results gjson.Result) (parts []string) {
	t.Helper()
	o200k := codec.NewO200kBase()
	for _, result := range results.Array() {
		if result.Get("thrown").Exists() || result.Get("isError").Bool() {
			t.Fatalf("after %d parts came %.600s", len(parts), result.Raw)
		}
		var texts []string
		for _, text := range result.Get("[content.#.text,contents.#.text]|@flatten").Array() {
			texts = append(texts, text.Str)
		}
		for _, read := range []string{strings.Join(texts, ""), result.Get("structuredContent|@ugly").Raw} {
			tokens, err := o200k.Count(read)
			if err != nil || tokens > initsBudget {
				t.Errorf("part %d has %d tokens: %v", len(parts), tokens, err)
			}
		}
		parts = append(parts, texts[0])
	}
	return parts
}

var rowMark = regexp.MustCompile(`row-(\d+)`)

// wantRows wants that a result came in several parts, which have the rows from 1 to count once each, in order.
func wantRows(t *testing.T, results gjson.Result, count int) {
	t.Helper()
	parts := partsOf(t, results)
	marks := rowMark.FindAllStringSubmatch(strings.Join(parts, ""), -1)
	if len(parts) < 2 || len(marks) != count {
		t.Fatalf("%d parts have %d rows, want %d in several", len(parts), len(marks), count)
	}
	for i, mark := range marks {
		if mark[1] != strconv.Itoa(i+1) {
			t.Fatalf("%s stands in place of row %d", mark[0], i+1)
		}
	}
}

// lines returns count lines, with their numbers in place of each %[1]d of format.
func lines(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format+"\n", i+1)
	}
	return text.String()
}

func TestInitsPolicyMakesTheFilesystemServersResultsFit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := map[string]string{
		"small.txt":  "A small file.\n",
		"prices.csv": "id,price,code\n" + lines("row-%[1]d,%[1]d.75,9%[1]d4-X%[1]d", 1800), // Few bytes, and many tokens.
		"guide.md":   lines("## Part %[1]d\n\nThe \"café\" opens at row-%[1]d, and closes when the last guest has left.\n", 4000),
		"data.json":  `{"total":900,"rows":[` + lines(`{"id":"row-%[1]d","note":"one of many rows in a file"},`, 899) + `{"id":"row-900"}]}`,
		"photo.png":  "\x89PNG\r\n\x1a\n" + pad(52_000),
	}
	for name, content := range files {
		must(t, writeFile(filepath.Join(dir, name), content))
	}
	const filesystem = "clients/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
	// Behind this proxy the server lists its tools only in the older era.
	addr, policy := publish(t, "mirrored", "", toolsDir+"/node/bin/node", filesystem, dir)
	if !strings.Contains(policy, "read_text_file") {
		t.Fatalf("init has not found the tools:\n%s", policy)
	}
	read := func(r *rig) []gjson.Result {
		of := func(name string) string { return `{"path":` + rawjson.Quote(filepath.Join(dir, name)) + `}` }
		return sdk{"ts", "1", "legacy"}.do(t,
			r.calling("read_text_file", of("small.txt")), r.calling("read_text_file", of("prices.csv")),
			r.calling("read_text_file", of("guide.md")), r.calling("read_text_file", of("data.json")),
			r.calling("read_media_file", of("photo.png")), r.calling("directory_tree", of("")))
	}

	enforcing := startNow(t, setup{policy: enforced(policy), upstream: addr})
	got := read(enforcing)
	for i, name := range []string{"small.txt", "prices.csv", "guide.md"} {
		if strings.Join(partsOf(t, got[i]), "") != files[name] {
			t.Errorf("the parts of %s do not join to the file: %.600s", name, got[i].Raw)
		}
	}
	wantRows(t, got[3], 900)
	if got[4].Get("#.content.0.type").Raw != `["image"]` || !strings.Contains(partsOf(t, got[5])[0], "guide.md") {
		t.Errorf("got %.300s and %.300s", got[4].Raw, got[5].Raw)
	}

	shadow := startNow(t, setup{policy: policy, upstream: addr})
	read(shadow)
	shadow.captures(len(got))
	report := shadow.command("replay", filepath.Join("mcplimit", "captures"), "--policy", "policy.yaml", "--json")
	foretold := map[string]int{}
	for _, d := range gjson.Get(report, "decisions").Array() {
		foretold[d.Get("draft").Str] += int(d.Get("calls").Int())
	}
	shrunk := int(enforcing.metric("requests_total", `decision="shrunk"`, `_file"`))
	if shrunk < 3 || foretold["shrunk"] != shrunk || foretold["allowed"] != len(got)-shrunk {
		t.Errorf("enforcing shrinks %d results, and the replay says %s", shrunk, report)
	}
}

func TestInitsPolicyLetsAClientReadALargeQueryAndALargeResource(t *testing.T) {
	t.Parallel()
	addr, policy := publish(t, "legacy", toolsDir+"/python-1",
		"python3", "-s", "-c", "from mcp_server_sqlite import main; main()", "--db-path", filepath.Join(t.TempDir(), "shop.db"))
	r := startNow(t, setup{policy: enforced(policy), upstream: addr})
	client := sdk{"py", "2", "modern"}
	const query = `SELECT * FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 2000) ` +
		`SELECT 'row-' || i AS id, i * 1.25 AS total, 'Zürich' AS city FROM n)`
	insight := rawjson.Quote(lines("Sales in row-%[1]d rose by %[1]d per cent.", 3000))
	got := client.do(t, r.calling("read_query", `{"query":"`+query+`"}`), r.calling("append_insight", `{"insight":`+insight+`}`))
	wantRows(t, got[0], 2000)

	memo := r.calling("", "{}")
	memo.Resource = "memo://insights"
	wantRows(t, client.do(t, memo)[0], 3000)
}

const orderCount = 1200

// shopAPI is a REST API with its OpenAPI description, whose schemas are closed.
func shopAPI(w http.ResponseWriter, r *http.Request) {
	const operation = `"/orders/v%[1]d":{"get":{"operationId":"list_orders_v%[1]d","summary":"Lists orders.",` +
		`"parameters":[{"name":"limit","in":"query","schema":{"type":"integer"}}],` +
		`"responses":{"200":{"description":"Orders.","content":{"application/json":{"schema":{"$ref":"#/components/schemas/Page"}}}}}}},`
	const schemas = `{"Page":{"type":"object","additionalProperties":false,"required":["total","orders"],"properties":{` +
		`"total":{"type":"integer"},"orders":{"type":"array","minItems":1200,"items":{"$ref":"#/components/schemas/Order"}}}},` +
		`"Order":{"type":"object","additionalProperties":false,"required":["id","status"],"properties":{` +
		`"id":{"type":"string","pattern":"^row-[0-9]+$"},"status":{"type":"string","enum":["open","paid"]}}}}`
	joined := func(format string, count int) string { return strings.TrimSuffix(lines(format, count), ",\n") }
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Path == "/openapi.json" {
		_, _ = io.WriteString(w, `{"openapi":"3.1.0","info":{"title":"Shop","version":"1"},`+
			`"paths":{`+joined(operation, 45)+`},"components":{"schemas":`+schemas+`}}`)
		return
	}
	_, _ = fmt.Fprintf(w, `{"total":%d,"orders":[%s]}`, orderCount, joined(`{"id":"row-%[1]d","status":"paid"},`, orderCount))
}

func TestEveryOfficialClientReadsAGeneratedServersResultToItsEnd(t *testing.T) {
	t.Parallel()
	addr, policy := publish(t, "openapi", "http://"+serve(t, http.HandlerFunc(shopAPI)))
	if !strings.Contains(policy, "#   drop: [outputSchema]") {
		t.Errorf("init does not suggest dropping the schemas:\n%s", policy)
	}
	r := startNow(t, setup{policy: enforced(policy), upstream: addr})
	for _, s := range sdks {
		t.Run(s.String(), func(t *testing.T) {
			got := s.do(t, r.calling("list_orders_v1", `{}`), r.calling("list_orders_v2", `{"limit":-1}`))
			wantRows(t, got[0], orderCount)
			first := got[0].Get("0.structuredContent")
			if first.Get("total").Int() != orderCount || !strings.Contains(first.Raw, "read_more") {
				t.Errorf("a host that shows only structuredContent gets no total or no notice: %s", tail(first.Raw))
			}
			if !strings.Contains(got[1].Get("0.content.0.text").Str, "limit") || !got[1].Get("0.isError").Bool() {
				t.Errorf("a page of -1 gave %.300s", got[1].Raw)
			}
		})
	}
}
