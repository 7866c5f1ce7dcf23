package exchange

import (
	"slices"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// Sample returns the reply with which an exchange refuses a message, or a plain
// HTTP request if that is nil, for the cause that a sample describes.
func (e *Engine) Sample(p *policy.Policy, s rule.Sample, message *mcp.Request) refusal.Reply {
	now, facts := rule.SampleTime(), *s.Facts
	x := e.Begin(now, p, nil, identity.Silent{}, Link{})
	if x.plan, x.request.Endpoint = s.Plan, ""; message != nil {
		x.request.Endpoint, x.request.Request = "/", *message
	}
	x.rules.Allowance = leastAllowance(now, &x.request.Policy.Report, &x.plan)
	return x.render(now, &facts, false)
}

// Preview returns what the client would get if a limit refused the call of a
// closed exchange, which must be its engine's only one. ok is false if the limit has no refusal to show.
func (x *Exchange) Preview(now time.Time, l *rule.Limit) (reply refusal.Reply, ok bool) {
	counters, left := x.plan.Admission.Counters, x.rules.Allowance
	defer func() { x.plan.Admission.Counters, x.rules.Allowance = counters, left }()
	x.plan.Admission.Counters = slices.Clone(counters)
	// The counters were empty before this call, and a call that is refused before it runs leaves them so.
	ran := l.Has(rule.LimitsTime) || slices.ContainsFunc(x.plan.Budgets, func(b rule.Budget) bool { return b.Limit == l })
	for i := range counters {
		if !ran && !counters[i].Refused {
			x.plan.Admission.Counters[i].Reading = store.Reading{}
		}
	}
	f := x.plan.SampleRefusal(l, x.request.Caller, now)
	if f == nil {
		return reply, false
	}
	x.rules.Allowance = leastAllowance(now, &x.request.Policy.Report, &x.plan)
	if l.Has(rule.LimitsBody) { // it is refused before any counter is read
		x.rules.Allowance.Rule = ""
	}
	outcome := x.outcome
	reply = x.render(now, f, false)
	x.outcome = outcome
	return reply, true
}
