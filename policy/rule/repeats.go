package rule

import (
	"fmt"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

func repeatsKind() *Kind {
	return &Kind{
		Name: "repeats", Counts: true, needsPer: true, unit: calls, window: parseSpan,
		read: func(*settings) behaviour { return repeats{} },
	}
}

type repeats struct{}

func (repeats) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	// _meta holds a progress token or a trace id, which differ on every call.
	params := rawjson.Canonical(rawjson.Drop(c.Request.Params.Raw, rawjson.Path{"_meta"}))
	p.count(l, c, store.Counter{Kind: store.Repeat, Window: l.Window, Limit: n, Call: identity.Sum(c.Endpoint, c.Request.Method, params)})
}

func (repeats) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	return fmt.Sprintf("Loop guard %q stopped this call: it was made %s in a row with the same arguments and the same result. "+
		"Use the result you have, change the arguments, or try again in %s.", l.Rule, plural(c.Used, "time"), plural(refusal.Seconds(f.Wait), "second"))
}
