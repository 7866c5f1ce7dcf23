package exchange

import (
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/store"
)

// This file follows a call whose server has closed its stream in order to answer on a
// resumed one. It keeps its slots and its keys until the result passes, at any replica.

// parkedFor is the longest that such a call is taken to run on. The server may have gone, or the session ended.
const parkedFor = time.Minute

// park reports whether the call, whose response has ended without a result, goes on.
func (x *Exchange) park(now time.Time) bool {
	t, event := &x.ticket, x.response.lastEvent
	if event == "" || x.outcome.answered || !t.entered || !x.needs.slots && len(x.plan.Claims) == 0 {
		return false
	}
	// It has no connection that would bound how many there are, so it counts as a large request.
	if x.shares.holdBody(len(x.request.Body)+smallBody, true) != nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parkedAt, t.parkedUntil = identity.Sum(event), now.Add(parkedFor)
	if due := x.outcome.Forwarded.Add(x.timeLimit()); x.timeLimit() > 0 && due.Before(t.parkedUntil) {
		t.parkedUntil = due
	}
	return true
}

// Outlives reports whether the call is still running although its request is over, and
// until when at most. Close should then wait for that time, or for Link.Wake, and ask again.
func (x *Exchange) Outlives(now time.Time) (until time.Time, ok bool) {
	t := &x.ticket
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.parkedUntil, !t.over && now.Before(t.parkedUntil)
}

// resumes reports whether the request may bring the result of such a call.
func (x *Exchange) resumes() bool {
	return x.request.Policy.FollowsCalls && x.request.Request.ID == "" && x.request.Headers.Get("last-event-id") != ""
}

// resumed settles the call that a result on a resumed stream answers.
func (x *Exchange) resumed(now time.Time, m *mcp.Reply) {
	key, ok := x.callKey(m.ID)
	if !ok || !m.IsResponse() || !x.resumes() {
		return
	}
	from, s := identity.Sum(x.request.Headers.Get("last-event-id")), classify(m, true, true)
	if !x.engine.unpark(now, key, from, s) && x.engine.Fleet != nil {
		if err := x.engine.Fleet.Answer(key, from, s); err != nil {
			x.engine.Observer.StoreFailed(now, err)
		}
	}
}

// unpark settles a call of this replica if it is parked, and reports whether it has the call.
func (e *Engine) unpark(now time.Time, call, from store.Digest, s store.Settlement) bool {
	t := e.ledger.find(call)
	if t == nil {
		return false
	}
	t.mu.Lock()
	parked, own := !t.parkedUntil.IsZero(), from == t.parkedAt
	t.mu.Unlock()
	// A stream that was resumed from another event may replay an earlier call
	// that had this id, whose failure must bring no refund and free no key.
	if !own && s.Outcome != store.Succeeded {
		s = store.Settlement{Outcome: store.Abandoned}
	}
	if parked {
		e.settle(now, t, s, false)
		t.wake()
	}
	return true
}
