package exchange

import (
	"slices"
	"time"

	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file works out what enforcing would have done with a call that shadow lets pass.
//
// A policy in shadow is one trial. Its counters are asked as if they were enforced, so a call is charged to all of
// them or to none, and gets at most one refusal. A rule in shadow among enforced ones is a trial of its own, on the
// calls that those let in. In both, a repeat that would get its stored answer is no refusal, and a call that would
// wait gets a shadowWaiter, which finds out whether its turn comes in time.

// askStore has the store admit the call.
func (x *Exchange) askStore(now time.Time) error {
	a := &x.plan.Admission
	if x.request.Policy.Shadow {
		setShadow(a.Counters, false)
		defer setShadow(a.Counters, true)
	}
	return x.engine.Store.Admit(now, a)
}

func setShadow(counters []store.Counter, shadow bool) {
	for i := range counters {
		counters[i].Shadow = shadow
	}
}

// passUnadmitted deals with a call that a policy in shadow has not admitted. It takes
// at least one counter out of the plan, so that the store can be asked for the rest.
func (x *Exchange) passUnadmitted(now time.Time) {
	plan := &x.plan
	for _, l := range plan.Counters {
		f, replays := plan.ShadowClaim(l)
		if f != nil {
			x.wouldRefuse(now, f)
			return
		}
		if replays { // A replay passes every other rule, but takes no slot and no time.
			plan.Take(func(own *rule.Limit, _ *store.Counter) bool { return own == l || own.Has(rule.HoldsSlot) })
			plan.Timeouts = nil
			return
		}
	}
	// The waiter never sees a result, so the counters that settle by one stay with the call if they can.
	waiting := plan.Take(func(l *rule.Limit, c *store.Counter) bool {
		return c.Refused || l.Has(rule.HoldsSlot) || !l.Has(rule.NeedsResult)
	})
	if f := x.waitInShadow(now, waiting); f != nil {
		x.wouldRefuse(now, f)
	}
}

// wouldRefuse notes the refusal of a policy in shadow. Under enforcement
// the call would not run, so nothing else applies to it.
func (x *Exchange) wouldRefuse(now time.Time, f *refusal.Facts) {
	x.outcome.note(now, f)
	plan := &x.plan
	chargesAttempt := plan.ChargesAttempt(f)
	taken := plan.Take(func(*rule.Limit, *store.Counter) bool { return true })
	plan.Refusals, plan.Timeouts, plan.Budgets, x.rules.Budgets = nil, nil, nil, nil
	if !chargesAttempt {
		return
	}
	if err := store.ChargeAttempt(x.engine.Store, now, &taken.Admission); err != nil {
		x.engine.Observer.StoreFailed(now, err)
	}
}

// noteShadowedRules notes what each rule in shadow would have done with a call that the others have let in.
func (x *Exchange) noteShadowedRules(now time.Time) {
	plan := &x.plan
	for _, f := range plan.Refusals {
		x.outcome.note(now, f)
	}
	for i, l := range plan.Counters {
		c := &plan.Admission.Counters[i]
		if !c.Refused || !c.Shadow || slices.Index(plan.Counters, l) < i {
			continue
		}
		f, replays := plan.ShadowClaim(l)
		if f == nil && !replays {
			alone := &rule.Plan{Counters: []*rule.Limit{l}}
			alone.Admission = store.Admission{Counters: []store.Counter{*c}, Shard: plan.Admission.Shard}
			f = x.waitInShadow(now, alone)
		}
		if f != nil {
			x.outcome.note(now, f)
		}
	}
}

// waitInShadow returns the refusal that some counters of a call give at once. If the call would
// wait for them, it returns nil and leaves them to a shadowWaiter.
func (x *Exchange) waitInShadow(now time.Time, counters *rule.Plan) *refusal.Facts {
	setShadow(counters.Admission.Counters, false)
	worst, until := worstCounter(now, counters, nil)
	if until.IsZero() || x.engine.shadowWaiters.Load() >= maxShadowWaiters {
		return counters.Explain(worst, now)
	}
	w := newShadowWaiter(now, x.engine, &x.request, counters)
	x.shadowWaiters = append(x.shadowWaiters, w)
	w.join(now, x.shares.caller(), worst)
	return nil
}
