package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/internal/catalog"
	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// token is a proxy that has verified these claims.
type token map[string]string

func (token) Attribute(string) []string          { return nil }
func (token) Metadata(string, []string) []string { return nil }
func (t token) Claim(name string) []string {
	if value, ok := t[name]; ok {
		return []string{value}
	}
	return nil
}

func beginAt(p *Policy, target string, claims token, headers ...mcp.Header) Request {
	return p.Begin(append(headers, mcp.Header{Name: ":method", Value: "POST"}, mcp.Header{Name: ":path", Value: target}), claims)
}

func planCall(t testing.TB, p *Policy, claims token, tool, arguments string, headers ...mcp.Header) *rule.Plan {
	t.Helper()
	q := beginAt(p, "/mcp", claims, headers...)
	var err error
	q.Request, err = mcp.ParseRequest(gjson.Parse(`{"id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	plan := &rule.Plan{}
	if err := q.Plan(plan); err != nil {
		t.Fatal(err)
	}
	return plan
}

func listTools(t *testing.T, p *Policy, claims token, tools string) gjson.Result {
	t.Helper()
	q := beginAt(p, "/mcp", claims)
	list, err := catalog.Rewrite(new(mcp.ParseReply(`{"id":1,"result":{"tools":`+tools+`}}`)), catalog.Options{}, q.Lister())
	if err != nil {
		t.Fatal(err)
	}
	return gjson.Get(list, "result.tools")
}

func TestOnlyTheWrittenSpellingOfAPathIsExempt(t *testing.T) {
	const endpoint, exempt, guarded = "an endpoint", "exempt", "guarded"
	for text, paths := range map[string]map[string]string{
		"{endpoints: /mcp, exempt: [/Other/mcp, /free/*, /mcp/*]}": {
			"/Other/mcp": exempt, "/Other/mcp?a=..": exempt, "/free/a%20b": exempt, "/mcp/free": exempt,
			"/other/mcp": guarded, "/Other/mcp/": guarded, "/Other/mcp;": guarded, "//Other/mcp": guarded, "/Other/%6dcp": guarded,
			"/x/../Other/mcp": guarded, "/free/../x": guarded, "/free/%2e%2E%2fx": guarded, "/free/..;/x": guarded,
			"/mcp/": endpoint, "/mcp/;a": endpoint, "/free/../mcp": endpoint,
		},
		"{endpoints: /mcp, exempt: /*}":                 {"/mcp": endpoint, "/MCP/": endpoint, "/x": exempt},
		"{endpoints: /*, exempt: /other/mcp}":           {"/other/mcp": exempt, "/other/mcp/": endpoint, "/x": endpoint},
		"{exempt: /other/mcp}":                          {"/other/mcp": exempt, "/OTHER/mcp": endpoint},
		"{endpoints: '/{server}/mcp', exempt: /free/*}": {"/free/mcp": exempt, "/paid/mcp": endpoint, "/paid": guarded},
	} {
		p := mustParse(t, text)
		for path, want := range paths {
			q := beginAt(p, path, nil)
			got := map[bool]string{true: exempt, false: endpoint}[p.Exempts(path)]
			if q.MustNotBeMCP() {
				got = guarded
			}
			if got != want || (q.Endpoint != "") != (want == endpoint) {
				t.Errorf("%s: %s is %s, want %s", text, path, got, want)
			}
		}
	}
}

func TestMistakesInExemptionsAndStepUpAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{endpoints: /mcp, exempt: /MCP/}":                                    "also an endpoint",
		"{exempt: other}":                                                     "not a path",
		"{exempt: '/{server}/mcp'}":                                           "only endpoints take",
		"rules: [{name: a, rate: 1/s, refusal: insufficient_scope}]":          "only a require rule",
		"rules: [{name: a, require: {peer: a}, refusal: insufficient_scope}]": "this one needs none",
	} {
		if _, problems := Parse("p.yaml", []byte(text)); !strings.Contains(fmt.Sprint(problems.Err()), want) {
			t.Errorf("%s: got %v, want %q", text, problems.Err(), want)
		}
	}
}

const scopedPolicy = `
identity: {scopes: {claim: scope, split: " "}, plan: {claim: plan}}
rules:
- {name: read, tools: [get, move], require: {scopes: [read, admin]}, refusal: insufficient_scope, challenge: 'Bearer realm="a", scope="all"'}
- {name: write, tools: [put, move, ban], require: {scopes: write}, refusal: insufficient_scope}
- {name: paid, tools: export, require: {scopes: export, plan: pro}, refusal: insufficient_scope}
- {name: staff, tools: ban, require: {plan: staff}}
`

func TestAClientIsFirstAskedOnlyForTheScopesThatItCannotStepUpTo(t *testing.T) {
	p := mustParse(t, scopedPolicy+"- {name: list, tools: list, require: {scopes: [read, browse]}}")
	if want := []string{"browse", "read"}; !slices.Equal(p.Scopes(), want) {
		t.Errorf("the policy's scopes are %v", p.Scopes())
	}
}

func TestACallerWhoLacksOnlyAScopeIsToldToAskForIt(t *testing.T) {
	p := mustParse(t, scopedPolicy)
	const modern, legacy = "2026-07-28", "2025-11-25"
	for _, c := range []struct {
		tool, version string
		claims        token
		status        int
		challenge     string
	}{
		{"put", modern, token{"scope": "read openid"}, 403, `Bearer error="insufficient_scope", scope="write"`},
		{"put", legacy, token{"scope": `read openid a"b`}, 403, `Bearer error="insufficient_scope", scope="write read"`},
		{"move", modern, token{"scope": "openid"}, 403, `Bearer error="insufficient_scope", scope="read write", realm="a"`},
		{"export", modern, token{"plan": "pro"}, 403, `Bearer error="insufficient_scope", scope="export"`},
		{"export", modern, token{"plan": "free"}, 200, ""},
		{"ban", modern, token{"plan": "free"}, 200, ""},
		{"put", modern, nil, 401, `Bearer scope="write"`},
		{"get", modern, nil, 401, `Bearer realm="a", scope="all"`},
	} {
		plan := planCall(t, p, c.claims, c.tool, "{}", mcp.Header{Name: "mcp-protocol-version", Value: c.version})
		reply := plan.Refusals[0].Render(refusal.Target{Endpoint: true, ID: "1", Tool: true})
		if got := reply.Headers.Get("www-authenticate"); reply.Status != c.status || got != c.challenge {
			t.Errorf("%+v: got %d with %s", c, reply.Status, got)
		}
	}
	tools := listTools(t, p, token{"plan": "free"}, `[{"name":"get"},{"name":"put"},{"name":"export"},{"name":"ban"}]`)
	if got := tools.Get("#.name").Raw; got != `["get","put"]` {
		t.Errorf("the list has %s", got)
	}
}

func TestACallersZeroIsACountButNoSizeOrTime(t *testing.T) {
	for limit, numbers := range map[string]map[string]int64{
		"rate: 5/minute":                   {"0": 0, "0.5": 0, "-0": 0, "2": 2, "-1": 5, "none": 5, "": 5},
		"quota: 5/day":                     {"0": 0},
		"concurrency: 5":                   {"0": 0},
		"rate: 5/minute, range: [2, 1000]": {"0": 2},
		"result: 5":                        {"0": 5, "7": 7},
		"timeout: 1s":                      {"0": 1e9, "0.5": 5e8},
	} {
		p := mustParse(t, "{identity: {own: {claim: own}}, rules: [{name: a, from: own, "+limit+"}]}")
		for claim, want := range numbers {
			if got := p.Rules[0].limit.Number(beginAt(p, "/mcp", token{"own": claim}).Caller); got != want {
				t.Errorf("%s with %q: got %d, want %d", limit, claim, got, want)
			}
		}
	}
}

func TestAServersDefaultIsHeldToTheBounds(t *testing.T) {
	const text = `
rules:
- {name: wide, bounds: {limit: {max: 25.5}, page.size: {min: 5}, sort: {max_length: 3}}}
- {name: narrow, tools: narrow, bounds: {limit: {max: 10}}}
- {name: own, tools: own, bounds: {limit: {default: 7}}}
`
	tool := func(name, properties string) string {
		return `{"name":"` + name + `","inputSchema":{"$defs":{"N":{"default":100}},"properties":{` + properties + `}}}`
	}
	const high = `"limit":{"default":100}`
	listed := mustParse(t, text)
	tools := listTools(t, listed, nil, "["+strings.Join([]string{
		tool("high", high), tool("narrow", high), tool("own", high), tool("ref", `"limit":{"$ref":"#/$defs/N"}`),
		tool("low", `"limit":{"default":3}`), tool("null", `"limit":{"default":null}`),
		tool("nested", `"page":{"properties":{"size":{"default":1}}}`), tool("text", `"sort":{"default":"relevance"}`),
	}, ",")+"]")
	if got := tools.Get("#.inputSchema.properties.limit.default").Raw; got != "[25,10,7,25,3,null]" {
		t.Errorf("the listed defaults are %s", got)
	}
	if got := tools.Get("#(inputSchema.required)#.name").Raw; got != `["high","narrow","own","ref","text"]` {
		t.Errorf("an argument is required in %s", got)
	}

	// What was learnt outlasts a reload.
	set, p := NewSet(1), mustParse(t, text)
	set.Replace([]*Policy{listed})
	set.Replace([]*Policy{p})
	for _, c := range []struct{ tool, sent, forwarded string }{
		{"high", `{}`, `{"limit":25}`}, {"high", `null`, `{"limit":25}`}, {"high", `{"limit":null}`, `{"limit":25}`}, {"high", `{"limit":2}`, ""},
		{"narrow", `{}`, `{"limit":10}`}, {"own", `{}`, `{"limit":7}`}, {"ref", `{}`, `{"limit":25}`},
		{"low", `{}`, ""}, {"null", `{}`, ""}, {"unlisted", `{}`, ""},
		{"nested", `{}`, ""}, {"nested", `{"page":{}}`, `{"page":{"size":5}}`},
	} {
		if plan := planCall(t, p, nil, c.tool, c.sent); plan.Arguments != c.forwarded || plan.Refusals != nil {
			t.Errorf("%+v: got %q and %d refusals", c, plan.Arguments, len(plan.Refusals))
		}
	}
	if plan := planCall(t, p, nil, "text", `{}`); len(plan.Refusals) != 1 {
		t.Error("a call passes that would get a default which is too long")
	}
}

func BenchmarkBoundsOnAnObjectOfManyKeys(b *testing.B) {
	var arguments strings.Builder
	for i := range 400_000 {
		fmt.Fprintf(&arguments, `"%x":0,`, i)
	}
	text := "{" + arguments.String() + `"limit":5}`
	p, _ := Parse("p.yaml", []byte("rules: [{name: a, bounds: {limit: {max: 25}}}]"))
	b.ReportAllocs()
	for b.Loop() {
		planCall(b, p, nil, "a", text)
	}
}
