package publish

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"mcplimit/engine/exchange"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/rule"
	"mcplimit/store/embedded"
)

// client sends real requests through an exchange, and keeps the refusals that it gets.
type client struct {
	*testing.T
	engine  *exchange.Engine
	policy  *policy.Policy
	claims  claims
	refused []Refusal
}

type claims map[string]string

func (claims) Attribute(string) []string          { return nil }
func (claims) Metadata(string, []string) []string { return nil }
func (c claims) Claim(name string) []string       { return strings.Fields(c[name]) }

var now = rule.SampleTime()

func (c *client) take(step exchange.Step) {
	if step.Refusal == nil {
		return
	}
	r := Refusal{Status: step.Status, Body: step.Body}
	for _, h := range step.Headers {
		if h.Value != "" { // else it removes one of the server's
			r.Headers = append(r.Headers, h.Name+": "+h.Value)
		}
	}
	c.refused = append(c.refused, r)
}

// running is a request that may have reached the server.
type running struct {
	*client
	*exchange.Exchange
	awaited bool
}

func (c *client) send(method, path, body string) running {
	x := c.engine.Begin(now, c.policy, mcp.Headers{{Name: ":method", Value: method}, {Name: ":path", Value: path}}, c.claims, exchange.Link{Wake: func() {}})
	c.Cleanup(func() { x.Close(now) })
	step := x.RequestHeaders(now, body == "")
	if step.Do == exchange.ReadBody {
		step = x.RequestBody(now, body, true)
	}
	c.take(step)
	return running{c, x, step.Do == exchange.Forward && !step.Detach}
}

func toolCall(arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"example","arguments":` + arguments + `}}`
}

func (c *client) call(arguments string) running { return c.send("POST", "/mcp", toolCall(arguments)) }

// answer returns what the client gets of the server's message.
func (r running) answer(message string) string {
	if !r.awaited {
		return ""
	}
	defer r.Close(now)
	r.ResponseHeaders(now, mcp.Headers{{Name: ":status", Value: "200"}, {Name: "content-type", Value: mcp.JSON}}, false)
	step := r.ResponseBody(now, message, true)
	if step.Status == 0 {
		step.Status = 200
	}
	r.take(step)
	return step.Body
}

func result(data string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"content":[],"structuredContent":` + data + `}}`
}

// padded fills the @ in text so that it has this size.
func padded(size int, text string) string {
	return strings.Replace(text, "@", strings.Repeat("x", size-len(text)+1), 1)
}

func calls(n int, arguments string) func(*client) {
	return func(c *client) {
		for range n {
			c.call(arguments).answer(result("{}"))
		}
	}
}

func tooLarge(c *client) { c.call("{}").answer(padded(1001, result(`{"a":"@"}`))) }

// provocations bring about each refusal of a rule, in the order of its page.
var provocations = map[string]func(*client){
	"rate: 2/minute":               calls(3, "{}"),
	"rate: 5/hour, cost: 2":        calls(3, "{}"),
	"rate: unlimited/m, from: rpm": calls(101, "{}"),
	"quota: 2/month":               calls(3, "{}"),
	"rate: 1/minute, burst: 3":     calls(4, "{}"),
	"quota: 2/3 months, zone: Asia/Tokyo, starts: 2026-01-31": calls(3, "{}"),
	"balance: 0, per: user":                                   func(c *client) { c.call("{}"); c.claims = nil; c.call("{}") },
	"balance: 5, cost: 2":                                     calls(3, "{}"),
	"quota: 1/day, count: prompts":                            calls(3, "{}"),
	"repeats: 2/2m, per: user":                                calls(3, "{}"),
	"arguments: 20":                                           calls(1, padded(21, `{"a":"@"}`)),
	"bounds: {n: {min: 1, max: 5}}":                           calls(1, `{"n":6}`),
	"bounds: {a.#.b: {max_length: 1}}":                        calls(1, `{"a":[{"b":"xx"}]}`),
	"bounds: {n: {required: true}}":                           calls(1, "{}"),
	"rate: 0":                                                 calls(1, "{}"),
	"quota: 0/day":                                            calls(1, "{}"),
	"concurrency: 0":                                          calls(1, "{}"),
	"timeout: 0":                                              calls(1, "{}"),
	"result: 0":                                               calls(1, "{}"),
	"arguments: 0":                                            calls(1, "{}"),
	"result: 1000":                                            tooLarge,
	"body: 200":                                               func(c *client) { c.send("POST", "/mcp", padded(201, toolCall(`{"a":"@"}`))) },
	"concurrency: 1":                                          func(c *client) { c.call("{}"); c.call("{}") },
	"timeout: 5s":                                             func(c *client) { c.take(c.call("{}").Wake(now.Add(5 * time.Second))) },
	"rate: 2/m, cost: {argument: n}, per: user":               func(c *client) { calls(3, "{}")(c); c.claims = nil; c.call(`{"n":3}`) },
	"rate: 1/m, paths: /v1/*":                                 func(c *client) { c.send("GET", "/v1/a", ""); c.send("GET", "/v1/a", "") },
	"rate: 1/m, methods: GET":                                 func(c *client) { c.send("GET", "/mcp", ""); c.send("GET", "/mcp", "") },
	"rate: 1/m, methods: resources/read": func(c *client) {
		for range 2 {
			c.send("POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"resources/read"}`)
		}
	},
	"require: {plan: pro}": func(c *client) {
		signedIn := c.claims
		for _, c.claims = range []claims{nil, signedIn} {
			c.call("{}")
		}
	},
	"result: 1000, page: {items: hits}": func(c *client) {
		tooLarge(c)
		c.call("{}").answer(padded(1001, result(`{"hits":[1,2,3,4,5,6,7,"@"]}`)))
		c.call("{}").answer(padded(1001, result(`{"hits":["@"]}`)))
	},
	"tools: example, result: 1000, fragments: {field: text}": func(c *client) {
		tooLarge(c)
		cursor := gjson.Get(c.call("{}").answer(padded(3000, result(`{"text":"@"}`))), "result.structuredContent.nextCursor").Str
		c.call(`{"cursor":"` + strings.Replace(cursor, ".", ".?", 1) + `"}`)
		c.call(`{"cursor":"` + cursor + `"}`).answer(padded(3001, result(`{"text":"@"}`)))
	},
	"idempotency: {argument: k}, per: user": func(c *client) {
		first := c.call(`{"k":1}`)
		c.call(`{"k":1,"other":1}`)
		c.call(`{"k":1}`)
		first.Close(now)
		c.call(`{"k":1}`)
		c.engine.Limits.MaxResult = 500
		c.call(`{"k":2}`).answer(padded(600, result(`{"a":"@"}`)))
		c.call(`{"k":2}`)
		c.claims = nil
		c.call(`{"k":3}`)
	},
}

const surroundings = `
name: p
endpoints: /mcp
identity: {user: {claim: sub}, plan: {claim: plan}, rpm: {claim: rpm}}
prompts: {calls: 2, gap: 1m}
refusals:
  soft: {tool_error: {text: "{message} {tool} {argument}", structured: {n: "{limit}", used: "{used} {remaining} {size}", wait: "{retry_after}"}}}
  rpc: {rpc_error: {code: -1, status: 429, headers: {x-rule: "{rule}"}}}
  plain: {http: {status: 503, body: "{rule}: {message}"}}
`

func TestThePageShowsTheRefusalsThatTheExchangeSends(t *testing.T) {
	const report = "\nreport: {result: [_meta.left, left], headers: draft-10}"
	for limit, provoke := range provocations {
		for _, rest := range []string{"}", "}" + report, ", refusal: rpc_error}", ", refusal: http}", ", refusal: soft}" + report, ", refusal: rpc}" + report, ", refusal: plain}"} {
			t.Run(limit+rest, func(t *testing.T) { compare(t, parse(t, surroundings+"rules: {name: a, "+limit+rest), provoke) })
		}
	}
}

func compare(t *testing.T, p *policy.Policy, provoke func(*client)) {
	t.Helper()
	s, err := embedded.Open(embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	c := &client{T: t, policy: p, claims: claims{"sub": "ann", "rpm": "100"}, engine: &exchange.Engine{
		Store: s, Limits: exchange.DefaultLimits(), Observer: observe.Nobody{}, Log: slog.New(slog.DiscardHandler),
	}}
	provoke(c)
	page := describe(t, p, Options{})
	var shown []Refusal
	for _, r := range page.Refusals {
		shown = append(shown, Refusal{Status: r.Status, Headers: r.Headers, Body: r.Body})
		if !strings.Contains(spaceless(page.Markdown()), spaceless(strings.Join(r.Headers, "")+r.Body)) {
			t.Errorf("the page lacks %+v", r)
		}
	}
	if diff := cmp.Diff(c.refused, shown); diff != "" || len(shown) == 0 {
		t.Errorf("-sent +shown:\n%s", diff)
	}
}

func spaceless(text string) string { return strings.Join(strings.Fields(text), "") }
