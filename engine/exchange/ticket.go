package exchange

import (
	"sync"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/store"
)

// ticket is an admission that is settled exactly once, by its own exchange or
// by the one that carries its cancellation or its resumed result.
type ticket struct {
	key       store.Digest // in the ledger, if entered
	entered   bool
	unsettled bool
	entry     store.Entry        // with the fleet
	known     *terms             // that the fleet had under its id
	records   *fairshare.Records // its caller's share, if it has claims
	slots     bool               // it is counted as holding its plan's slots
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
	// These are set once its result can come only on a resumed stream. parkedAt is of its last event's id.
	parkedAt    store.Digest
	parkedUntil time.Time
}

// take records an admission, and reports whether the call may go on.
func (t *ticket) take(a *store.Admission, settles bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if settles && a.Admitted {
		t.admission, t.unsettled = a, true
	}
	return !t.cancelled
}

func (t *ticket) holdsAnything() bool { return t.entry != nil || t.entered || t.unsettled }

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
	if t.records != nil {
		t.records.Charge(now, a, &s)
	}
	if err := e.Store.Settle(now, a, s); err != nil {
		e.Observer.StoreFailed(now, err)
	}
	for i := range a.Counters {
		e.queues.Nudge(a.Counters[i].Key)
	}
}

// settle ends the call: after it, the call has no slot, no time limit and no claim on its id.
func (x *Exchange) settle(now time.Time, s store.Settlement) {
	unanswered := !x.outcome.Forwarded.IsZero() && !x.outcome.answered
	if entry := x.ticket.entry; entry != nil {
		x.ticket.entry = nil
		defer entry(x.sharedTerms(!x.outcome.Forwarded.IsZero()), unanswered)() // it travels with the settlement
	}
	x.engine.settle(now, &x.ticket, s, false)
	if x.ticket.slots {
		x.ticket.slots = false
		x.countSlots(-1)
	}
	x.plan.Timeouts, x.ticket.unsettled = nil, false
	if x.ticket.entered {
		x.ticket.entered = false
		x.engine.ledger.leave(x.shares.caller(), &x.ticket, unanswered)
	}
}

// cancel acts on the id, if any, of a notifications/cancelled. The slot is free
// before the notification is forwarded, so the caller's next call finds it so.
func (x *Exchange) cancel(now time.Time, id mcp.ID) {
	key, ok := x.callKey(id)
	if !ok {
		return
	}
	if who := x.request.Who(); !x.engine.cancel(now, key, who) && x.engine.Fleet != nil {
		if err := x.engine.Fleet.Cancel(key, who); err != nil {
			x.engine.Observer.StoreFailed(now, err)
		}
	}
}

// cancel ends a call of this replica if it is that caller's, and reports whether it has the call.
func (e *Engine) cancel(now time.Time, call, who store.Digest) bool {
	t := e.ledger.find(call)
	if t != nil && t.cancelable && t.who == who {
		e.settle(now, t, store.Settlement{Outcome: store.Abandoned}, true)
		t.wake()
	}
	return t != nil
}

// cancelled ends a call that its caller has cancelled.
func (x *Exchange) cancelled(now time.Time) Step {
	if x.outcome.Forwarded.IsZero() { // it never reached the server
		x.settle(now, store.Settlement{Outcome: store.Failed})
	}
	x.outcome.Decision = observe.Cancelled
	return x.cut(now, callCancelled())
}
