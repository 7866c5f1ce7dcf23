package exchange

import (
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/service/capture"
)

// deliver notes the message that answers the client.
func (x *Exchange) deliver(now time.Time, message string) {
	if x.request.Policy.Capture.Max > 0 {
		x.outcome.sent, x.outcome.sentAt = message, now
	}
}

// capture hands the finished exchange to the capture writer, if the policy says so.
func (x *Exchange) capture(now time.Time) {
	o, p, message := &x.outcome, x.request.Policy, &x.request.Request
	if !x.captured() {
		return
	}
	if o.sentAt.IsZero() {
		o.sentAt = now
	}
	call := capture.Call{
		Policy: p.Name, Max: p.Capture.Max, Keep: p.Capture.Keep, Time: x.began, Duration: o.sentAt.Sub(x.began),
		Method: message.Method, Tool: message.Tool(), Decision: o.decision, Rule: o.rule,
		Arguments: message.Arguments.Raw, Result: o.sent, ResultSize: o.size, Unfinished: o.unfinished, BodySize: len(x.request.Body),
		Admitted: x.admitted, Sources: p.Identities.Marks(), Selective: len(p.Capture.When) > 0,
	}
	for _, exact := range x.request.Exact() {
		call.SetValues(exact.Name, exact.Values)
	}
	for _, shown := range x.request.Show() {
		call.Identities.Set(shown.Name, rawjson.Quote(shown.Value))
	}
	x.engine.Captures.Add(call)
}

func (x *Exchange) captured() bool {
	c := &x.request.Policy.Capture
	return c.Max > 0 && x.request.Request.Tool() != "" && c.When.Holds(x.request.Caller, 0) == identity.Yes
}
