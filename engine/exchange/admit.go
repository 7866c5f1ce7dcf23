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
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// admit asks the store for everything that the call needs, and acts on the answer.
func (x *Exchange) admit(now time.Time) Step {
	a := &x.plan.Admission
	for !a.IsEmpty() {
		x.engine.queues.CountAhead(a.Counters, x.waiter.place())
		if err := x.askStore(now); err != nil {
			x.engine.Observer.StoreFailed(now, err)
			if x.needsDecision(a) {
				return x.reject(now, storeFailed(err))
			}
			break
		}
		x.rules.Allowance = leastAllowance(now, &x.request.Policy.Report, &x.plan)
		if a.Admitted {
			x.countOverflows()
			x.shares.countKeys(now, &x.plan)
			x.openTab(now)
			break
		}
		if slices.ContainsFunc(a.Claims, func(c store.Claim) bool { return c.State != store.Fresh && c.State != store.Done }) {
			return x.refuseClaim(now)
		}
		if x.request.Policy.Shadow {
			x.passUnadmitted(now)
			continue
		}
		var worst int
		worst, x.until = worstCounter(now, &x.plan, x.waiter)
		heads, patient := false, !x.until.IsZero()
		if patient {
			heads, patient = x.joinQueue(now, worst)
		}
		if !patient {
			x.countOverflows()
			return x.refuseAttempt(now, x.plan.Explain(worst, now))
		}
		// A turn that came just before we joined the line woke nobody, so its new head looks once more.
		if !heads {
			return Step{}
		}
	}
	x.leaveQueue(now)
	x.phase = running
	x.meterAdmitted(now)
	if !x.carrier.start(now) {
		return x.Wake(now)
	}
	x.outcome.countMatched(observe.Admitted)
	x.noteShadowedRules(now)
	if f := x.carrier.listen(now); f != nil {
		return x.refuse(now, f)
	}
	if step, answered := x.answerFromMemory(now); answered {
		return step
	}
	return x.forward(now)
}

// needsDecision reports whether a request must be refused when the store gives no answer.
func (x *Exchange) needsDecision(a *store.Admission) bool {
	enforced := slices.ContainsFunc(a.Counters, func(c store.Counter) bool { return !c.Shadow })
	return a.NeedsStore() || enforced && x.request.Policy.OnStoreError != policy.Allow
}

// refuseClaim answers a call whose idempotency key is taken. If it is taken by a task, the call gets that task.
func (x *Exchange) refuseClaim(now time.Time) Step {
	claims := x.plan.Admission.Claims
	conflicts := slices.ContainsFunc(claims, func(c store.Claim) bool { return c.State == store.Conflict })
	for i := 0; i < len(claims) && !conflicts; i++ {
		handle := x.engine.calls().Handle(now, x.carrier.scope(), &claims[i])
		if handle != "" {
			x.leaveQueue(now)
			x.carrier.leave(now, false)
			claims[i].State = store.Done
			return x.acceptance.then(now, func(now time.Time) Step { return x.replay(now, handle) })
		}
	}
	return x.refuseAttempt(now, x.claimRefusal())
}

func (x *Exchange) claimRefusal() *refusal.Facts {
	for i := range x.plan.Claims {
		if f := x.plan.ExplainClaim(i); f != nil {
			return f
		}
	}
	return nil
}

// worstCounter returns the refusing counter with the longest wait. If every refusing counter may still let the call
// in within its rule's wait, until is when to look again, and otherwise it is zero. w is nil if the call has not waited.
func worstCounter(now time.Time, plan *rule.Plan, w *waiter) (worst int, until time.Time) {
	longest, since := time.Duration(-1), now
	if w != nil {
		since = w.since
	}
	patient := true
	for i, l := range plan.Counters {
		c := &plan.Admission.Counters[i]
		if !c.Refused || c.Shadow {
			continue
		}
		wait, last := c.Wait, since.Add(l.Wait)
		switch {
		case c.Hopeless():
			wait, patient = math.MaxInt64, false
		case c.Kind == store.Slot:
			wait = 0 // any running call may end at any moment
		}
		patient = patient && now.Before(last) && wait <= last.Sub(now)
		if next := now.Add(c.Wait); c.Wait > 0 && next.Before(last) {
			last = next
		}
		if until.IsZero() || last.Before(until) {
			until = last
		}
		// Among slots, a waiter stays in its line, and a newcomer is refused by one that it could not wait for.
		tie := wait == longest && (w.place().StandsIn(c.Key) || l.Wait == 0)
		if wait > longest || tie {
			worst, longest = i, wait
		}
	}
	if !patient {
		return worst, time.Time{}
	}
	return worst, until
}

// countOverflows counts the counters that the call has had to share for lack of room.
func (x *Exchange) countOverflows() {
	for i, l := range x.plan.Counters {
		if x.plan.Admission.Counters[i].Overflow {
			x.outcome.count(l.Rule, observe.Overflows, 1)
		}
	}
}

// answerFromMemory answers an admitted call from its stored answer, a kept result or a kept list,
// or because its tool is one of mcplimit's own.
func (x *Exchange) answerFromMemory(now time.Time) (_ Step, answered bool) {
	if claim := x.plan.Admission.Replay(); claim != nil {
		return x.acceptance.then(now, func(now time.Time) Step { return x.replay(now, claim.Answer) }), true
	}
	if x.request.OwnTool != nil {
		return x.acceptance.then(now, x.answerOwnTool), true
	}
	if b := x.keptFragments(); b != nil {
		return x.acceptance.then(now, func(now time.Time) Step { return x.answerFragment(now, b) }), true
	}
	kept := x.list().kept(now)
	if kept == "" || x.acceptance.inDoubt(now) {
		return Step{}, false
	}
	x.outcome.Decision = observe.Cached
	return x.answerWith(now, kept), true
}

// replay answers with the result that is stored under the call's idempotency key, which is "" if it was too large.
func (x *Exchange) replay(now time.Time, result string) Step {
	x.outcome.Decision = observe.Replayed
	if result == "" {
		return x.refuse(now, x.claimRefusal())
	}
	stored := mcp.ParseReply(mcp.ResultMessage("0", result))
	if stored.Task() != "" && !x.request.Request.MayBecomeTask() {
		return x.refuse(now, x.plan.ExplainTask(stored.Task()))
	}
	return x.answerWith(now, result)
}

// responseWith returns the message that answers this request with a result.
func (x *Exchange) responseWith(result string) string {
	if x.request.Request.Modern(x.request.Headers) {
		result = mcp.Complete(result)
	}
	return mcp.ResultMessage(x.request.Request.ID, result)
}

// answerWith answers in the server's place, with a result that passes every check that the server's would.
func (x *Exchange) answerWith(now time.Time, result string) Step {
	body, f := x.check().message(now, x.responseWith(result), true)
	if f != nil {
		return x.refuse(now, f)
	}
	x.phase = done
	headers := allowance(x.rules.Allowance).headers(now, &x.request.Policy.Report, nil)
	headers = append(headers, mcp.Header{Name: "content-type", Value: mcp.JSON})
	x.metering.bytes += len(body)
	return Step{Do: Answer, Status: http.StatusOK, Headers: headers, Body: body, Refusal: x.outcome.takeNote()}
}
