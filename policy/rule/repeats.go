package rule

import (
	"fmt"
	"net/http"
	"strconv"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func repeatsKind() *Kind {
	return &Kind{
		Name: "repeats", Traits: Counts | NeedsPer | NeedsResult | ReadsArguments | ReadsResult,
		unit: calls, window: parseSpan, value: schema.Like(schema.Rate, "5/2m"),
		doc:   "Stops a loop: after this many calls in a row with the same tool, arguments and result, the next is refused.",
		Topic: "Repeated calls", About: "Calls are the same if their tool, arguments and result are. Any other call starts the count again.",
		read: func(*settings) behaviour { return repeats{} },
	}
}

type repeats struct{}

func (repeats) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	// _meta holds a progress token or a trace id, which differ on every call.
	// The other two members differ between the rounds of one call.
	params := c.Request.Params.Raw
	members := rawjson.Open(params)
	if members.Delete("_meta", "inputResponses", "requestState") {
		params = members.String()
	}
	params = rawjson.Canonical(params)
	p.count(l, c, store.Counter{Kind: store.Repeat, Window: l.Window, Limit: n, Call: identity.Sum(c.Endpoint, c.Request.Method, params)})
}

// settle notes which result the call had, so that the store can tell whether it repeats the last.
// A call that ended in no known way, or that asks for more input, leaves the count as it is.
func (repeats) settle(_ *Limit, r *Result, s *store.Settlement) {
	switch {
	case s.Result != store.Digest{}: // Another rule of this kind has done the work.
	case r.TimedOut:
		s.Result = identity.Sum("timeout")
	case r.Unread:
		s.Result = identity.Sum("unread")
	case r.Message != nil:
		if !r.Message.NeedsInput() {
			s.Result = identity.Sum(r.Message.Substance()...)
		}
	case r.Status >= http.StatusMultipleChoices:
		s.Result = identity.Sum(strconv.Itoa(r.Status))
	}
}

func (repeats) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	return fmt.Sprintf("Loop guard %q stopped this call: it was made %s in a row with the same arguments and the same result. "+
		"Use the result you have, change the arguments, or try again %s.", l.Rule, plural(c.Used, "time"), RetryWords(f.At, f.Wait))
}

func (repeats) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: fmt.Sprintf("The same call %s in a row within %s", many(n, "time"), DurationWords(l.Window.Span))}
	d.counts("The same call is repeated", l, store.Counter{Kind: store.Repeat, Limit: n})
	return d
}
