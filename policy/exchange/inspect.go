package exchange

import (
	"slices"
	"time"

	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// What a simulation sees of an exchange.

// Request returns the request that the exchange judges.
func (x *Exchange) Request() *policy.Request { return &x.request }

// Plan returns what the rules have asked of the request. It must not be changed.
func (x *Exchange) Plan() *rule.Plan { return &x.plan }

// Decision returns what became of a closed exchange, as metrics and captures name it.
func (x *Exchange) Decision() string { return x.outcome.decision }

// Preview returns what the client would get if a limit that matched a closed
// exchange refused it. ok is false if the limit has no refusal to show.
func (x *Exchange) Preview(now time.Time, l *rule.Limit) (reply refusal.Reply, ok bool) {
	counters, gauge := x.plan.Admission.Counters, x.terms.gauge
	defer func() { x.plan.Admission.Counters, x.terms.gauge = counters, gauge }()
	x.plan.Admission.Counters = slices.Clone(counters)
	f := x.plan.Provoke(l, x.request.Caller, now)
	if f == nil {
		return reply, false
	}
	if l.Spends() {
		x.terms.gauge = x.readGauge(now)
	}
	outcome := x.outcome
	reply = x.render(now, f, false)
	x.outcome = outcome
	return reply, true
}
