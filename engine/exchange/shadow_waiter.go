package exchange

import (
	"sync"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/engine/queue"
	"mcplimit/internal/rescue"
	"mcplimit/policy"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// maxShadowWaiters bounds them all, since no connection does. A call that finds no room counts as refused.
const maxShadowWaiters = 10_000

// shadowWaiter stands in the queue for a call that shadow has let pass, and that would have had to wait. If its turn
// comes in time, it is charged then, and keeps its slots for as long as the call took. If not, it reports the refusal.
//
// It outlives the exchange, and does all its work on the engine's clock, so that no call waits for it.
type shadowWaiter struct {
	engine *Engine
	record observe.Record

	// mu is held across calls of the store. It comes before the lock of the queues.
	mu     sync.Mutex
	waiter waiter
	plan   *rule.Plan
	state  shadowState
	// admitted is when its turn came, and took is how long the call ran, once that has ended.
	admitted time.Time
	took     *time.Duration
	stop     func()
}

type shadowState uint8

const (
	inQueue shadowState = iota
	holdingSlots
	finished
)

func newShadowWaiter(now time.Time, e *Engine, q *policy.Request, plan *rule.Plan) *shadowWaiter {
	caller, _ := q.Snapshot()
	w := &shadowWaiter{engine: e, plan: plan, stop: func() {}}
	w.record = observe.Record{Request: &policy.Request{Caller: caller, Policy: q.Policy}, Began: now, Sampled: true}
	w.waiter.since = now
	return w
}

// join takes a place in the queue of the plan's counter i. That is done at once, so that later calls come after it.
func (w *shadowWaiter) join(now time.Time, caller store.Digest, i int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.engine
	e.shadowWaiters.Add(1)
	w.waiter.Waiter = queue.Waiter{Caller: caller, Wake: func() { w.after(0, w.advance) }}
	e.queues.Arrive(w.waiter.place(), now)
	// If the queue is full, the first look finds that out.
	e.queues.Join(w.waiter.place(), &w.plan.Admission.Counters[i], e.Limits.MaxWaiters)
	w.waiter.Wake()
}

// callEnded says that the real call is over.
func (w *shadowWaiter) callEnded(ended time.Time) {
	w.after(0, func(now time.Time) {
		w.took = new(ended.Sub(w.waiter.since))
		if w.state == holdingSlots {
			w.advance(now)
		}
	})
}

// after does something under the lock, when d has passed.
func (w *shadowWaiter) after(d time.Duration, do func(now time.Time)) (stop func()) {
	clock := w.engine.calls().Clock
	return clock.After(d, func() {
		defer rescue.Recover()
		w.mu.Lock()
		defer w.mu.Unlock()
		do(clock.Now())
	})
}

func (w *shadowWaiter) advance(now time.Time) {
	w.stop()
	if w.state == inQueue {
		w.askForTurn(now)
	}
	if w.state != holdingSlots || w.took == nil {
		return
	}
	if left := w.admitted.Add(*w.took).Sub(now); left > 0 {
		w.stop = w.after(left, w.advance)
		return
	}
	w.engine.calls().Settle(now, &w.plan.Admission, store.Settlement{Outcome: store.Succeeded})
	w.finish()
}

func (w *shadowWaiter) askForTurn(now time.Time) {
	e, a, place := w.engine, &w.plan.Admission, w.waiter.place()
	e.queues.CountAhead(a.Counters, place)
	if err := e.Store.Admit(now, a); err != nil {
		w.finish() // Nothing can be said of this call. Those that reach the store report its failure.
		return
	}
	if a.Admitted {
		e.queues.Leave(place)
		w.state, w.admitted = holdingSlots, now
		if !w.plan.Counts(rule.NeedsResult) {
			w.finish()
		}
		return
	}
	worst, until := worstCounter(now, w.plan, &w.waiter)
	if !until.IsZero() {
		first, hasPlace := e.queues.Join(place, &a.Counters[worst], e.Limits.MaxWaiters)
		if first { // A turn that came just before it joined woke nobody.
			until = now
		}
		if hasPlace {
			w.stop = w.after(until.Sub(now), w.advance)
			return
		}
	}
	f := w.plan.Explain(worst, now)
	f.Tool = w.record.Request.Request.Tool()
	e.Observer.Refused(now, &w.record, f)
	w.finish()
}

func (w *shadowWaiter) finish() {
	w.state = finished
	w.engine.queues.Leave(w.waiter.place())
	w.engine.shadowWaiters.Add(-1)
}
