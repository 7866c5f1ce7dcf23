package exchange

import (
	"time"

	"mcplimit/engine/observe"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// outcome keeps the record of an exchange, and tells the observer of it.
type outcome struct {
	observe.Record
	observer observe.Observer

	unsent   *refusal.Facts // a refusal for the next step to carry to the proxy's access log
	matched  []*rule.Limit  // until it is known whether the request gets in
	shrunk   bool
	answered bool // the server has answered this request
}

// count reports n of one of a rule's measures.
func (o *outcome) count(rule string, m observe.Measure, n int64) {
	o.observer.Add(o.Request.Policy, rule, m, n)
}

// planned records a request that the rules have been applied to.
func (o *outcome) planned(plan *rule.Plan) {
	o.matched = plan.Matched
	o.observer.Planned(&o.Record, plan)
}

// countMatched tells each rule that matched, once, whether the request was admitted or stopped.
func (o *outcome) countMatched(m observe.Measure) {
	for _, l := range o.matched {
		o.count(l.Rule, m, 1)
	}
	o.matched = nil
}

// note records a refusal, or one that shadow mode only pretends.
func (o *outcome) note(now time.Time, f *refusal.Facts) {
	if f.At.IsZero() {
		f.At = now
	}
	if f.Tool == "" {
		f.Tool = o.Request.Request.Tool()
	}
	if o.Decision == observe.Cancelled {
		return
	}
	if f.Shadow && o.wouldHaveEnded() {
		return
	}
	if !f.Shadow || o.Decision != observe.Refused {
		o.Rule, o.unsent = f.Rule, f
	}
	if !f.Shadow {
		o.Decision = observe.Refused
	}
	o.observer.Refused(now, &o.Record, f)
}

// wouldHaveEnded reports whether a policy in shadow has noted a refusal of the call. Enforcing would have gone no further.
func (o *outcome) wouldHaveEnded() bool {
	return o.Request.Policy.Shadow && o.Rule != "" && o.Request.Request.ID != ""
}

// takeNote returns the refusal that no step has carried yet, if there is one.
func (o *outcome) takeNote() *refusal.Facts {
	f := o.unsent
	o.unsent = nil
	return f
}

func (o *outcome) waited(rule string, d time.Duration) {
	o.count(rule, observe.Waited, int64(d))
	if o.Span != nil {
		o.Span.Waited(rule, d)
	}
}

// measure reports what a budget has done with a result.
func (o *outcome) measure(now time.Time, result observe.Result) {
	if !o.wouldHaveEnded() {
		o.observer.Measured(now, &o.Record, result)
	}
}

// deliver notes the message that answers the client.
func (o *outcome) deliver(now time.Time, message string) {
	if o.Request.Policy.Capture.Max > 0 {
		o.Sent, o.SentAt = message, now
	}
}

// end completes the record. hungUp is set if the client is known to have left before any response.
func (o *outcome) end(now time.Time, hungUp bool) {
	forwarded := !o.Forwarded.IsZero()
	switch {
	case o.Decision != "":
	case o.shrunk:
		o.Decision = observe.Shrunk
	case !forwarded || hungUp:
		o.Decision = observe.Cancelled
	default:
		o.Decision = observe.Allowed
	}
	if forwarded { // A policy in shadow may have let it pass unjudged.
		o.countMatched(observe.Admitted)
	} else {
		o.countMatched(observe.Stopped)
	}
	o.Captured = captured(o.Request)
	o.observer.Ended(now, &o.Record)
}

// captured reports whether the policy captures a request.
func captured(q *policy.Request) bool {
	c := &q.Policy.Capture
	return c.Max > 0 && q.Request.Tool() != "" && c.When.Holds(q.Caller, 0) == identity.Yes
}
