package exchange

import (
	"strings"
	"time"

	"mcplimit/store"
)

// This file holds what replicas that share a store tell each other. Each also
// has its own ledger, which is all that it goes by while the store is down.

// How long the fleet keeps the terms of a call whose end we will not see, and of a task.
const (
	keepUnwatched = 10 * time.Minute
	keepTask      = 24 * time.Hour
)

// Nudge implements store.Listener.
func (e *Engine) Nudge(key store.Key) { e.queues.Nudge(key) }

// Cancelled implements store.Listener.
func (e *Engine) Cancelled(call, who store.Digest) { e.cancel(time.Now(), call, who) }

// Answered implements store.Listener.
func (e *Engine) Answered(call, from store.Digest, s store.Settlement) {
	e.unpark(time.Now(), call, from, s)
}

// Synced implements store.Listener.
func (e *Engine) Synced(scope string) {
	policy, caller, isOne := strings.Cut(scope, callerSeparator)
	if !isOne {
		e.lists.Drop(policy)
	} else if len(caller) == len(store.Digest{}) {
		e.lists.DropCaller(policy, store.Digest([]byte(caller)))
	}
}

// enterFleet is ledger.enter for the calls of other replicas.
func (x *Exchange) enterFleet(hold bool) (earlier terms, ok bool) {
	t := &x.ticket
	note, entry, err := x.engine.Fleet.Enter(t.key, hold, t.guarded, x.sharedTerms(hold))
	if t.entry = entry; err != nil {
		x.engine.StoreFailed(err)
	}
	if note.Terms != "" {
		known := decodeTerms(x.request.Policy, note.Terms)
		if t.known = &known; note.Unanswered {
			earlier = known
		}
	}
	return earlier, !note.Taken
}

// sharedTerms returns the terms for the fleet to keep under the call's id, if they are wanted and can matter.
func (x *Exchange) sharedTerms(wanted bool) string {
	if !wanted || x.request.Policy.Ceiling == nil {
		return ""
	}
	t := x.terms
	if x.ticket.known != nil { // reusing an id must not lift the budget on the earlier call's result
		t = t.with(*x.ticket.known)
	}
	return t.encode(x.request.Policy)
}

// recall returns all that is known of a call or a task, here and at other replicas.
func (x *Exchange) recall(key store.Digest) (t terms, known, taken bool) {
	if t, known = x.engine.ledger.recall(key); x.engine.Fleet == nil {
		return t, known, false
	}
	note, err := x.engine.Fleet.Recall(key)
	if err != nil {
		x.engine.StoreFailed(err)
	}
	if note.Terms == "" {
		return t, known, note.Taken
	}
	shared := decodeTerms(x.request.Policy, note.Terms)
	shared.unanswered = note.Unanswered || t.unanswered
	return shared.with(t), true, note.Taken
}
