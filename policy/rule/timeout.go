package rule

import (
	"net/http"
	"strconv"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
)

func timeoutKind() *Kind {
	return &Kind{
		Name: "timeout", Traits: Plain | LimitsTime | NeedsResult,
		unit: seconds, value: schema.Duration, read: func(*settings) behaviour { return timeout{} },
		doc:   "Ends a call that has no result this long after it was admitted.",
		Topic: "Time", About: "A call that has no result in this time is ended. The server may still finish its work.",
	}
}

type timeout struct{}

// Timeout ends a call that has no result this long after admission.
type Timeout struct {
	*Limit
	After time.Duration
}

func (timeout) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	if t := (Timeout{l, time.Duration(n)}); n == 0 {
		p.refuse(t.Expired())
	} else if c.Request.Method != mcp.Listen { // a subscription is meant to stay open
		p.Timeouts = append(p.Timeouts, t)
	}
}

// Expired returns the refusal of a call whose time is up.
func (t Timeout) Expired() *refusal.Facts {
	after := strconv.FormatFloat(t.After.Seconds(), 'f', -1, 64) + " seconds"
	if t.After == time.Second {
		after = "1 second"
	}
	return t.refuse(http.StatusGatewayTimeout, int64(t.After),
		"Time limit %q reached: no result within %s. The server may still finish the work, so check before you repeat a change.", t.Rule, after)
}

func (timeout) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: DurationWords(time.Duration(n))}
	d.refuses("The time is up", Timeout{l, time.Duration(n)}.Expired())
	return d
}
