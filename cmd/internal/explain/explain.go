// Package explain says what a policy does to one described call, and why.
package explain

import (
	"cmp"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/simulate"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/rule"
)

// Explanation is what a policy does to a call.
type Explanation struct {
	Policy string `json:"policy"`
	// Shadow is set if the policy has some shadow, which the explanation leaves out.
	Shadow bool `json:"shadow,omitempty"`
	// Identities holds the caller's values, with secrets as digests.
	Identities map[string]string `json:"identities"`
	Call       *Call             `json:"call,omitempty"`
	List       *List             `json:"list,omitempty"`
}

// Call is what happens to a call while nothing has been spent.
type Call struct {
	Request  string `json:"request"`
	Decision string `json:"decision"`
	// RefusedBy and Reply are set if it is refused.
	RefusedBy string `json:"refused_by,omitempty"`
	Reply     *Reply `json:"reply,omitempty"`
	// Arguments are those that the server gets, if the policy changes them.
	Arguments string `json:"arguments,omitempty"`
	// Metered names the row of the usage that counts the call, if one does.
	Metered string `json:"metered,omitempty"`
	Rules   []Rule `json:"rules"`
}

// Rule says whether a rule applies, and how.
type Rule struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Applies bool   `json:"applies"`
	// Why is what the rule picks or, if it does not apply, why not.
	Why   string `json:"why"`
	Limit string `json:"limit,omitempty"`
	// From is the caller's value that the limit may be taken from.
	From string `json:"from,omitempty"`
	// Overrides are those that were tried, in order.
	Overrides []Override `json:"overrides,omitempty"`
	Counter   *Counter   `json:"counter,omitempty"`
	// Refusal is what the client gets from this rule, now or just past the limit.
	Refusal *Reply `json:"refusal,omitempty"`
}

// Override says whether an override applies, and why.
type Override struct {
	Applies bool   `json:"applies"`
	Why     string `json:"why"`
}

// Counter is a counter, or the record of an idempotency key.
type Counter struct {
	Of      string        `json:"of"`
	Key     string        `json:"key"`
	Cost    int64         `json:"cost,omitempty"`
	Details []rule.Detail `json:"details,omitempty"`
}

// Reply is an HTTP response.
type Reply struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// List compares the tool list that a caller gets with the server's.
type List struct {
	Tools       int      `json:"tools"`
	Bytes       int      `json:"bytes"`
	ServerTools int      `json:"server_tools"`
	ServerBytes int      `json:"server_bytes"`
	Hidden      []string `json:"hidden"`
	RefusedBy   string   `json:"refused_by,omitempty"`
	Reply       *Reply   `json:"reply,omitempty"`
}

// Explain runs a call at now. tools, unless "", is the server's tools/list
// result; the call then need not name anything to call.
func Explain(p *policy.Policy, call simulate.Call, tools string, now time.Time) (*Explanation, error) {
	e := &Explanation{Policy: p.Name, Identities: map[string]string{}}
	var r *simulate.Run
	request, err := call.Under(p)
	if err == nil {
		r = run(request, simulate.Sized(0, ""), now)
		e.Call = describe(r, now)
	} else if !errors.Is(err, simulate.ErrNoTool) || tools == "" {
		return nil, err
	}
	if tools != "" {
		call.Tool, call.Method, call.Arguments = "", mcp.ToolsList, ""
		if request, err = call.Under(p); err != nil {
			return nil, err
		}
		server := simulate.Success(tools)
		listing := run(request, server, now)
		r, e.List = cmp.Or(r, listing), compare(server, listing)
	}
	for _, shown := range r.Exchange.Request().Show() {
		e.Identities[shown.Name] = shown.Value
	}
	return e, nil
}

// answer is a server that always gives one reply.
type answer simulate.Reply

func (a answer) Answer(*simulate.Run) simulate.Reply { return simulate.Reply(a) }
func (answer) Ended(*simulate.Run)                   {}

func run(request *simulate.Request, reply simulate.Reply, now time.Time) *simulate.Run {
	world, r := simulate.NewWorld(now, simulate.NewStore()), &simulate.Run{Script: answer(reply)}
	world.Start(request, r)
	world.Finish()
	return r
}

func newReply(status int, headers mcp.Headers, body string) *Reply {
	r := &Reply{status, map[string]string{}, body}
	for _, h := range headers {
		r.Headers[h.Name] = h.Value
	}
	return r
}

func refusalOf(r *simulate.Run) (rule string, reply *Reply) {
	if r.Refusal == nil {
		return "", nil
	}
	return r.Refusal.Rule, newReply(r.Reply.Status, r.Reply.Headers, r.Reply.Body)
}

func describe(r *simulate.Run, now time.Time) *Call {
	q := r.Exchange.Request()
	c := &Call{Request: q.Headers.Get(":method") + " " + q.Headers.Get(":path"), Decision: r.Decision(), Arguments: r.Exchange.Plan().Arguments}
	if q.Request.ID != "" || q.Body != "" && q.Request.Method != "" {
		c.Request += ", " + q.Request.Method
	}
	if tool := q.Request.Tool(); tool != "" {
		c.Request += " " + tool
	}
	if q.Meters(r.Exchange.Plan()) {
		c.Metered = cmp.Or(q.Label(q.Policy.Meter.Per...), "everybody")
	}
	c.RefusedBy, c.Reply = refusalOf(r)
	for _, t := range q.Trace() {
		own := t.Rule.Limits()[0]
		out := Rule{Name: own.Rule, Kind: own.Kind.Name, Applies: t.Limit != nil, Why: t.Why}
		if l := t.Limit; l != nil {
			out.describe(q, &t)
			out.Counter = counterOf(q, r.Exchange.Plan(), l, now)
			if reply, ok := r.Exchange.Preview(now, l); ok {
				out.Refusal = newReply(reply.Status, reply.Headers, reply.Body)
			}
		}
		c.Rules = append(c.Rules, out)
	}
	return c
}

func (out *Rule) describe(q *policy.Request, t *policy.Trace) {
	l := t.Limit
	if out.Limit = l.Spell(l.Number(q.Caller)); q.Table().Name(l.From()) != "" {
		out.From = q.Label(l.From())
	}
	for _, why := range t.Passed {
		out.Overrides = append(out.Overrides, Override{Why: why})
	}
	if place, picks := t.Rule.OverrideOf(l, q.Table()); place > 0 {
		out.Overrides = append(out.Overrides, Override{true, picks})
	}
}

func counterOf(q *policy.Request, plan *rule.Plan, l *rule.Limit, now time.Time) *Counter {
	if i := slices.Index(plan.Counters, l); i >= 0 {
		c := &plan.Admission.Counters[i]
		return &Counter{q.KeyLabel(l.Per), c.Key.Scope + "/" + hex.EncodeToString(c.Key.ID[:]), c.Cost, l.Details(now, c)}
	}
	if i := slices.Index(plan.Claims, l); i >= 0 {
		key := plan.Admission.Claims[i].Key
		return &Counter{Of: q.KeyLabel(l.Per), Key: key.Scope + "/" + hex.EncodeToString(key.ID[:])}
	}
	return nil
}

func compare(server simulate.Reply, r *simulate.Run) *List {
	all, shown := server.Tools(), map[string]bool{}
	l := &List{ServerTools: len(all), ServerBytes: len(server.Body), Tools: len(r.Reply.Tools()), Bytes: len(r.Reply.Body)}
	for _, name := range r.Reply.Tools() {
		shown[name] = true
	}
	l.Hidden = slices.DeleteFunc(all, func(name string) bool { return shown[name] })
	l.RefusedBy, l.Reply = refusalOf(r)
	return l
}

// ReadTools returns the tools/list result in a saved reply: the whole message,
// as JSON or as an event stream, its result, or the array of tools.
func ReadTools(text string) (string, error) {
	if text = strings.TrimPrefix(text, "\ufeff"); !gjson.Valid(text) {
		text = mcp.ParseEvent(text).Data
	}
	if rawjson.Check(text, mcp.ReplyDepth) == nil {
		text = rawjson.Compact(text)
		for _, result := range []string{gjson.Get(text, "result").Raw, text, `{"tools":` + text + `}`} {
			if gjson.Get(result, "tools").IsArray() {
				return result, nil
			}
		}
	}
	return "", errors.New(`it holds no tool list; save a server's reply to tools/list, or write {"tools": […]}`)
}
