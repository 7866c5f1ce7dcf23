package exchange

import (
	"slices"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/policy/store"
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

// Preview returns what the client would get if a limit refused the call of a
// closed exchange, which must be its engine's only one. ok is false if the limit has no refusal to show.
func (x *Exchange) Preview(now time.Time, l *rule.Limit) (reply refusal.Reply, ok bool) {
	counters, gauge := x.plan.Admission.Counters, x.terms.gauge
	defer func() { x.plan.Admission.Counters, x.terms.gauge = counters, gauge }()
	x.plan.Admission.Counters = slices.Clone(counters)
	// The counters were empty before this call, and a call that is refused before it runs leaves them so.
	ran := l.Kind.Name == rule.TimeoutKind || slices.ContainsFunc(x.plan.Budgets, func(b rule.Budget) bool { return b.Limit == l })
	for i := range counters {
		if !ran && !counters[i].Refused {
			x.plan.Admission.Counters[i].Reading = store.Reading{}
		}
	}
	f := x.plan.Provoke(l, x.request.Caller, now)
	if f == nil {
		return reply, false
	}
	if x.terms.gauge = x.readGauge(now); l.Kind.Name == rule.BodyKind { // it is refused before any counter is read
		x.terms.gauge.rule = ""
	}
	outcome := x.outcome
	reply = x.render(now, f, false)
	x.outcome = outcome
	return reply, true
}
