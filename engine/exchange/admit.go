package exchange

import (
	"math"
	"net/http"
	"slices"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// admit asks the store for everything that the call needs, and acts on the answer.
func (x *Exchange) admit(now time.Time) Step {
	a := &x.plan.Admission
	for len(a.Counters)+len(a.Claims) > 0 {
		x.engine.queues.CountAhead(a.Counters, x.waiter.place())
		if err := x.engine.Store.Admit(now, a); err != nil {
			x.engine.Observer.StoreFailed(now, err)
			if enforced := slices.ContainsFunc(a.Counters, func(c store.Counter) bool { return !c.Shadow }); len(a.Claims) > 0 || enforced && x.request.Policy.OnStoreError != policy.Allow {
				return x.reject(now, storeFailed(err))
			}
			break
		}
		x.terms.allowance = leastAllowance(now, &x.request.Policy.Report, &x.plan)
		if a.Admitted {
			x.noteCounters(now)
			x.shares.countKeys(now, &x.plan)
			break
		}
		if slices.ContainsFunc(a.Claims, func(c store.Claim) bool { return c.State != store.Fresh && c.State != store.Done }) {
			return x.refuse(now, x.claimRefusal())
		}
		worst, patient := x.worstCounter(now)
		heads := false
		if patient {
			heads, patient = x.joinQueue(now, worst)
		}
		if !patient {
			x.noteCounters(now)
			return x.refuse(now, x.plan.Explain(worst, now))
		}
		// A turn that came just before we joined the line woke nobody, so its new head looks once more.
		if !heads {
			return Step{}
		}
	}
	x.leaveQueue(now)
	x.phase = running
	if !x.ticket.take(a, x.needs.settles) {
		return x.cancelled(now)
	}
	x.outcome.countMatched(observe.Admitted)
	x.ticket.slots = x.needs.settles && x.countSlots(1)
	x.remember()
	if step, answered := x.answerFromMemory(now); answered {
		return step
	}
	return x.forward(now)
}

func (x *Exchange) claimRefusal() *refusal.Facts {
	for i := range x.plan.Claims {
		if f := x.plan.ExplainClaim(i); f != nil {
			return f
		}
	}
	return nil
}

// worstCounter returns the refusing counter with the longest wait. patient is
// set if every refusing counter may still let the call in within its rule's
// wait; until is then set to when to look again.
func (x *Exchange) worstCounter(now time.Time) (worst int, patient bool) {
	longest, since := time.Duration(-1), now
	if x.waiter != nil {
		since = x.waiter.since
	}
	patient, x.until = true, time.Time{}
	for i, l := range x.plan.Counters {
		c := &x.plan.Admission.Counters[i]
		if !c.Refused || c.Shadow {
			continue
		}
		wait, last := c.Wait, since.Add(l.Wait)
		switch {
		case c.Cost > c.Limit:
			wait, patient = math.MaxInt64, false
		case c.Kind == store.Slot:
			wait = 0 // any running call may end at any moment
		}
		patient = patient && now.Before(last) && wait <= last.Sub(now)
		if next := now.Add(c.Wait); c.Wait > 0 && next.Before(last) {
			last = next
		}
		if x.until.IsZero() || last.Before(x.until) {
			x.until = last
		}
		// Among slots, a waiter stays in its line, and a newcomer is refused by one that it could not wait for.
		tie := wait == longest && (x.waiter.place().StandsIn(c.Key) || l.Wait == 0)
		if wait > longest || tie {
			worst, longest = i, wait
		}
	}
	return worst, patient
}

// noteCounters records what the store's final answer shows besides its decision.
func (x *Exchange) noteCounters(now time.Time) {
	for i, l := range x.plan.Counters {
		c := &x.plan.Admission.Counters[i]
		if c.Refused && c.Shadow {
			x.outcome.note(now, x.plan.Explain(i, now))
		}
		if c.Overflow {
			x.outcome.count(l.Rule, observe.Overflows, 1)
		}
	}
}

// answerFromMemory answers an admitted call from its stored answer or from a kept list,
// or because its tool is one of mcplimit's own.
func (x *Exchange) answerFromMemory(now time.Time) (_ Step, answered bool) {
	var result string
	if claim := x.plan.Admission.Replay(); claim != nil {
		if result, x.outcome.Decision = claim.Answer, observe.Replayed; result == "" {
			return x.refuse(now, x.claimRefusal()), true
		}
		if stored := mcp.ParseReply(mcp.ResultMessage("0", result)); stored.Task() != "" && !x.request.Request.MayBecomeTask() {
			return x.refuse(now, x.plan.ExplainTask(stored.Task())), true
		}
	} else if x.request.OwnTool != nil {
		own, f := x.answerOwnTool(now)
		if f != nil {
			return x.refuse(now, f), true
		}
		result = own
	} else if result = x.list().kept(now); result != "" {
		x.outcome.Decision = observe.Cached
	} else {
		return Step{}, false
	}
	if x.request.Request.Modern(x.request.Headers) {
		result = mcp.Complete(result)
	}
	body, f := x.check().message(now, mcp.ResultMessage(x.request.Request.ID, result), true)
	if f != nil {
		return x.refuse(now, f), true
	}
	x.phase = done
	headers := x.terms.allowance.headers(now, &x.request.Policy.Report, nil)
	headers = append(headers, mcp.Header{Name: "content-type", Value: mcp.JSON})
	return Step{Do: Answer, Status: http.StatusOK, Headers: headers, Body: body, Refusal: x.outcome.takeNote()}, true
}

// countSlots changes the count of each slot that the call took, and reports whether there is any.
func (x *Exchange) countSlots(change int64) (took bool) {
	for i, l := range x.plan.Counters {
		if c := &x.plan.Admission.Counters[i]; c.Kind == store.Slot && c.Charged {
			x.outcome.count(l.Rule, observe.Slots, change)
			took = true
		}
	}
	return took
}
