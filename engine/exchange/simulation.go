package exchange

import (
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// What a simulation sees of an exchange.

// Renew is Begin in the memory of an exchange that is closed and no longer looked at, or in new memory if x is nil.
func (e *Engine) Renew(x *Exchange, now time.Time, p *policy.Policy, headers mcp.Headers, proxy identity.Proxy, link Link) *Exchange {
	if x == nil {
		return e.Begin(now, p, headers, proxy, link)
	}
	limits, counters := x.plan.Counters[:0], x.plan.Admission.Counters[:0]
	*x = Exchange{engine: e, link: link, request: p.Begin(headers, proxy), began: now}
	x.plan.Counters, x.plan.Admission.Counters = limits, counters
	return x
}

// Request returns the request that the exchange judges.
func (x *Exchange) Request() *policy.Request { return &x.request }

// Plan returns what the rules have asked of the request. It must not be changed.
func (x *Exchange) Plan() *rule.Plan { return &x.plan }

// Decision returns what became of a closed exchange, as metrics and captures name it.
func (x *Exchange) Decision() string { return x.outcome.decision }
