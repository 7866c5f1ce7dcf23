package exchange

import (
	"sync"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/store"
)

// ticket is an admission that is settled exactly once, by its own exchange or
// by the one that carries its cancellation.
type ticket struct {
	key     store.Digest // in the ledger, if entered
	entered bool
	// The rest is for a cancellation to use, and is set before the ticket is entered.
	who        store.Digest
	cancelable bool
	ends       bool // a cancellation also ends the call's stream
	guarded    bool // its id must not be reused while it runs
	wake       func()

	mu        sync.Mutex
	admission *store.Admission // nil before admission and once settled
	cancelled bool
	over      bool
}

// take records an admission, and reports whether the call may go on.
func (t *ticket) take(a *store.Admission, settles bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if settles && a.Admitted {
		t.admission = a
	}
	return !t.cancelled
}

func (t *ticket) wasCancelled() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cancelled
}

// settle tells the store how the call ended, unless that has been done.
func (e *Engine) settle(now time.Time, t *ticket, s store.Settlement, cancel bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancelled = t.cancelled || cancel && t.ends && !t.over
	a := t.admission
	if t.admission, t.over = nil, true; a == nil {
		return
	}
	if err := e.Store.Settle(now, a, s); err != nil {
		e.storeError(now, err)
	}
	e.lines.nudge(a.Counters)
}

// settle ends the call: after it, the call has no slot, no time limit and no claim on its id.
func (x *Exchange) settle(now time.Time, s store.Settlement) {
	x.engine.settle(now, &x.ticket, s, false)
	x.countSettled()
	x.plan.Timeouts = nil
	if x.ticket.entered {
		x.ticket.entered = false
		x.engine.ledger.leave(&x.ticket, !x.admitted.IsZero() && !x.outcome.answered)
	}
}

// cancel acts on the id, if any, of a notifications/cancelled. The slot is free
// before the notification is forwarded, so the caller's next call finds it so.
func (x *Exchange) cancel(now time.Time, id mcp.ID) {
	key, ok := x.callKey(id)
	if !ok {
		return
	}
	if t := x.engine.ledger.find(key); t != nil && t.cancelable && t.who == x.request.Who() {
		x.engine.settle(now, t, store.Settlement{Outcome: store.Abandoned}, true)
		t.wake()
	}
}

// cancelled ends a call that its caller has cancelled.
func (x *Exchange) cancelled(now time.Time) Step {
	if x.admitted.IsZero() { // it never reached the server
		x.settle(now, store.Settlement{Outcome: store.Failed})
	}
	x.outcome.decision = cancelled
	return x.cut(now, callCancelled())
}
