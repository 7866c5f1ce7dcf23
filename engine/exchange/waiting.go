package exchange

import (
	"time"

	"mcplimit/engine/observe"
	"mcplimit/engine/queue"
	"mcplimit/store"
)

// waiter is a call's place in the queues.
type waiter struct {
	queue.Waiter
	since time.Time
	rule  string // that keeps it waiting
}

// place returns the waiter as the queues know it, or nil for a call that has not waited.
func (w *waiter) place() *queue.Waiter {
	if w == nil {
		return nil
	}
	return &w.Waiter
}

// joinQueue makes the call wait for the plan's counter i. first is set if it has
// just become the first of that queue, and ok is false if there is no room for it.
func (x *Exchange) joinQueue(now time.Time, i int) (first, ok bool) {
	e, a := x.engine, &x.plan.Admission
	isNew := x.waiter == nil
	if isNew {
		x.waiter = &waiter{Waiter: queue.Waiter{Caller: x.shares.caller(), Wake: x.link.Wake}, since: now}
		arrival := now
		if fleet, shard := e.Fleet, a.Shard; fleet != nil {
			arrival = fleet.Time(now)
			x.waiter.Show = func(key store.Key, waiters []store.Waiter) { fleet.SetQueue(shard, key, waiters) }
		}
		a.Arrival = e.queues.Arrive(x.waiter.place(), arrival)
		e.Observer.Add(nil, "", observe.Waiters, 1)
	}
	x.phase, x.waiter.rule = waiting, x.plan.Counters[i].Rule
	if isNew && x.shares.holdBody(len(x.request.Body), true) != nil {
		return false, false
	}
	return e.queues.Join(x.waiter.place(), &a.Counters[i], e.Limits.MaxWaiters)
}

func (x *Exchange) leaveQueue(now time.Time) {
	w := x.waiter
	if w == nil {
		return
	}
	x.waiter = nil
	x.engine.queues.Leave(w.place())
	x.engine.Observer.Add(nil, "", observe.Waiters, -1)
	x.outcome.waited(w.rule, now.Sub(w.since))
}
