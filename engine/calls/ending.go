package calls

import (
	"slices"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/rule"
	"mcplimit/store"
	"mcplimit/store/meter"
)

// This file has the ways in which a call ends. All its methods need Call.mu.

// OutcomeOf says how a response ends its call. keyed is set if the call may have an idempotency key.
func OutcomeOf(m *mcp.Reply, keyed bool) store.Outcome {
	switch {
	case keyed && rawjson.Check(m.Raw, mcp.ReplyDepth) != nil:
		return store.Abandoned // It broke off, so it is neither a failure nor an answer to keep.
	case m.Failed():
		return store.Failed
	case keyed && m.NeedsInput():
		return store.Deferred
	}
	return store.Succeeded
}

// resultNews describes the server's answer to a call.
func resultNews(r *rule.Result, outcome store.Outcome) *news {
	n := &news{Kind: resultPassed, Settlement: store.Settlement{Outcome: outcome}, result: r}
	if outcome == store.Succeeded && r.Message != nil && !r.Unread {
		n.Settlement.Answer = r.Message.Result.Raw
		if task := r.Message.Task(); task != "" && len(task) <= maxHandle {
			n.Task = r.Message.TaskState()
		}
	}
	return n
}

// finish acts on the server's answer. If doubtful is set, the answer may be another call's:
// it then frees the slots, but is not stored, brings no refund and frees no key.
func (c *Call) finish(now time.Time, n *news, doubtful bool) {
	s := n.Settlement
	switch {
	case n.Task.ID != "" && c.spec.Rules.ToolResult && c.spec.Plan.Admission.Replay() == nil:
		c.becomeTask(now, n.Task, s.Answer, doubtful)
		return
	case doubtful:
		c.spec.Plan = lingering(c.spec.Plan, func(*rule.Limit) time.Duration { return 0 })
		if n.result != nil && !n.result.Elsewhere {
			c.chargeAside(now, c.unpaidCosts(n.result, s.Outcome).Increases().ForEach(n.result))
		}
		s = store.Settlement{Outcome: store.Abandoned, Health: store.Healthy} // Whichever call it is for, the server answers.
	case n.result != nil:
		c.spec.Plan.Settle(n.result, &s)
		if !n.result.Elsewhere {
			c.spec.Rules.Tab = c.spec.Rules.Tab.Paid()
		}
	}
	c.end(now, s, answered)
}

// farewell says what the last note of a call says.
type farewell uint8

const (
	answered   farewell = iota // The result has passed, or none can come.
	unanswered                 // A result may still come, and may be delivered.
	overdue                    // A result may still come, and the deadline still holds for it.
)

// end settles the call, if that is still to do, and forgets it. It does nothing to a call that has ended.
func (c *Call) end(now time.Time, s store.Settlement, f farewell) {
	n := c.note()
	if f != overdue {
		n.deadline = deadline{}
	}
	n.unanswered = n.unanswered || f != answered && c.state != Waiting
	c.endWith(now, s, n)
}

func (c *Call) endWith(now time.Time, s store.Settlement, last Note) {
	if c.state == Ended {
		return
	}
	last.running = false
	if last.unanswered && c.state == Attached || last.deadline.expired {
		c.noteEvents(now, last)
	}
	if c.state == Task && (s.Outcome.IsFailure() || last.deadline.expired) {
		c.meterFailure(now)
	}
	wait, keep := c.leaveKey(now, last), c.keepFor()
	c.state = Ended
	c.publishDue()
	c.registry.unregister(c)
	if c.away != nil {
		c.away.free()
	}
	c.settle(now, s)
	wait() // The fleet hears of the id in the same round trip as of the settlement.
	// The settlement has crossed a threshold, and the result passes on another request.
	if c.away != nil && len(c.warnings) > 0 {
		last.Warnings = slices.Concat(last.Warnings, c.warnings)
		c.registry.save(now, &c.spec.Scope, c.key, last, keep)
	}
}

// meterFailure counts a task among its caller's failures. Its exchange, which counts those of other calls, is over.
func (c *Call) meterFailure(now time.Time) {
	a := &c.spec.Plan.Admission
	if usage, ok := c.registry.Store.(store.Meter); ok && a.Meter != nil {
		usage.Record(now, a.Meter, a.Shard, &meter.Totals{Failures: 1})
	}
}

// leaveKey writes the last note under the call's key, and gives up its hold in the fleet.
// The fleet knows once wait has returned.
func (c *Call) leaveKey(now time.Time, last Note) (wait func()) {
	h, s := &c.history, &c.spec.Scope
	terms := ""
	switch {
	case c.key == (store.Digest{}) || c.state == Waiting:
	case h.saved || last.deadline.expired:
		c.save(now, last)
		terms = last.encode(s.Policy)
	case last.matters(s.Policy) || last.unanswered || c.hasLimits() || len(c.trail.events) > 0:
		last = c.registry.keep(s, c.key, last)
		if h.leave != nil {
			terms = last.encode(s.Policy)
		}
	}
	leave := h.leave
	if leave == nil {
		return func() {}
	}
	h.leave = nil
	return leave(terms, last.unanswered)
}

func (c *Call) hasLimits() bool { return len(c.watch.limits) > 0 }

// save writes a note of the call where every replica, and a later process, finds it.
func (c *Call) save(now time.Time, n Note) {
	c.history.saved = true
	c.registry.save(now, &c.spec.Scope, c.key, n, c.keepFor())
}

// keepFor returns how long the call's note is kept.
func (c *Call) keepFor() time.Duration {
	if c.state == Task {
		return keepTask
	}
	return keepCall
}

func (c *Call) saveIfItMatters(now time.Time) {
	if n := c.note(); c.key != (store.Digest{}) && n.matters(c.spec.Policy) {
		n.running = c.state != Attached || c.registry.Fleet == nil // Otherwise the fleet's own lease says it.
		c.save(now, n)
	}
}

// noteEvents lets a stream that is resumed from one of the call's events find the call.
func (c *Call) noteEvents(now time.Time, n Note) {
	n.id, n.serial = c.spec.ID, c.serial
	c.registry.noteEvents(now, &c.spec.Scope, &c.trail, n)
}

// settle tells the store how the call has ended, unless it has been told or need not be.
func (c *Call) settle(now time.Time, s store.Settlement) {
	if !c.unsettled {
		return
	}
	c.countSlots(-1)
	c.unsettled = false
	a := &c.spec.Plan.Admission
	if c.spec.Records != nil {
		c.spec.Records.Charge(now, a, &s)
	}
	c.prepareSettlement(&s)
	c.registry.Settle(now, a, s)
	c.raiseSettled(now, s.Readings)
	c.forgetHandle(now)
}

// Settle tells the store how a call has ended, and lets those who wait for its counters look again.
// It is for a call that has no Call.
func (r *Registry) Settle(now time.Time, a *store.Admission, s store.Settlement) {
	if err := r.Store.Settle(now, a, s); err != nil {
		r.Observer.StoreFailed(now, err)
	}
	for i := range a.Counters {
		r.Freed(a.Counters[i].Key)
	}
}

// countSlots changes the count of each slot that the call holds.
func (c *Call) countSlots(change int64) {
	if !c.unsettled {
		return
	}
	plan := c.spec.Plan
	for i, l := range plan.Counters {
		if counter := &plan.Admission.Counters[i]; counter.Kind == store.Slot && counter.Charged {
			c.registry.Observer.Add(c.spec.Policy, l.Rule, observe.Slots, change)
		}
	}
}

// expire cancels a call whose time is up.
func (c *Call) expire(now time.Time, limit rule.Timeout) {
	c.registry.Observer.Add(c.spec.Policy, limit.Rule, observe.TimedOut, 1)
	c.sendCancellation("Its time limit has passed.", nil)
	s := store.Settlement{Outcome: store.Abandoned}
	c.spec.Plan.Settle(&rule.Result{At: now, TimedOut: true}, &s)
	n := c.note()
	n.deadline, n.unanswered = deadline{Timeout: limit, due: now, expired: true}, true
	c.endWith(now, s, n)
}

// interrupt ends a call without a result, and has its exchange, if it still has one, act on the ending.
func (c *Call) interrupt(now time.Time, e Ending) {
	if c.state == Waiting || c.state == Attached {
		c.ending.Refusal, c.ending.Cancelled = e.Refusal, e.Cancelled
		defer c.spec.Wake()
	}
	c.end(now, store.Settlement{Outcome: store.Abandoned}, unanswered)
}

// cancelForDisconnect keeps the call's slots until the server has been told, so that the caller's next call
// does not run beside this one.
func (c *Call) cancelForDisconnect(now time.Time) {
	abandon := func(now time.Time) { c.end(now, store.Settlement{Outcome: store.Abandoned}, unanswered) }
	if !c.moveAway() || !c.sendCancellation("The client has disconnected.", abandon) {
		abandon(now)
		return
	}
	c.state = Cancelling
	c.away.stopTimer()
}
