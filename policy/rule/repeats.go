package rule

import (
	"fmt"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func repeatsKind() *Kind {
	return &Kind{
		Name: "repeats", Counts: true, needsPer: true, needsResult: true, unit: calls, window: parseSpan, value: schema.Like(schema.Rate, "5/2m"),
		doc:   "Stops a loop: after this many calls in a row with the same tool, arguments and result, the next is refused.",
		Topic: "Repeated calls", About: "Calls are the same if their tool, arguments and result are. Any other call starts the count again.",
		read: func(*settings) behaviour { return repeats{} },
	}
}

type repeats struct{}

func (repeats) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	// _meta holds a progress token or a trace id, which differ on every call, and the others differ between the rounds of one.
	params := c.Request.Params.Raw
	if members := rawjson.Open(params); members.Delete("_meta", "inputResponses", "requestState") {
		params = members.String()
	}
	params = rawjson.Canonical(params)
	p.count(l, c, store.Counter{Kind: store.Repeat, Window: l.Window, Limit: n, Call: identity.Sum(c.Endpoint, c.Request.Method, params)})
}

func (repeats) sees() Sight { return SeesArguments | SeesResult }

func (repeats) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	return fmt.Sprintf("Loop guard %q stopped this call: it was made %s in a row with the same arguments and the same result. "+
		"Use the result you have, change the arguments, or try again in %s.", l.Rule, plural(c.Used, "time"), plural(refusal.Seconds(f.Wait), "second"))
}

func (repeats) terms(l *Limit, n int64, _ Audience) Terms {
	t := Terms{Limit: fmt.Sprintf("The same call %s in a row within %s", many(n, "time"), DurationWords(l.Window.Span))}
	t.counts("The same call is repeated", l, store.Counter{Kind: store.Repeat, Limit: n})
	return t
}
