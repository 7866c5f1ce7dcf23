package exchange

import (
	"slices"
	"strings"
	"sync"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// ledger knows the calls that are running in sessions, and the terms of recent
// calls and tasks. It may forget: the policy's largest budget then applies.
type ledger struct {
	mu      sync.Mutex
	running map[store.Digest]*ticket
	recent  fairshare.Recent[terms]
}

// enter registers a call if keep is set, and returns the terms of an earlier one
// with its id that was never answered. ok is false if the id must not be used now.
func (l *ledger) enter(t *ticket, keep bool) (earlier terms, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.running[t.key]; other != nil && (other.guarded || t.guarded) {
		return terms{}, false
	}
	if keep {
		if l.running == nil {
			l.running = map[store.Digest]*ticket{}
		}
		l.running[t.key] = t
	}
	if known, _ := l.recall(t.key); known.unanswered {
		return known, true
	}
	return terms{}, true
}

func (l *ledger) leave(caller store.Digest, t *ticket, unanswered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running[t.key] == t {
		delete(l.running, t.key)
	}
	if _, known := l.recall(t.key); known && unanswered {
		l.recent.Update(caller, t.key, func(kept *terms) { kept.unanswered = true })
	}
}

func (l *ledger) find(key store.Digest) *ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.running[key]
}

// remember keeps terms together with any that the key had: reusing an id must
// not lift the budget on the earlier call's result.
func (l *ledger) remember(caller, key store.Digest, t terms) {
	t.tool = strings.Clone(rawjson.Clip(t.tool))
	l.recent.Update(caller, key, func(kept *terms) {
		t.unanswered = kept.unanswered
		*kept = t.with(*kept)
	})
}

func (l *ledger) recall(key store.Digest) (t terms, ok bool) { return l.recent.Get(key) }

// callKey names a request of this caller in this session, so that knowing the id
// of another's session gives no hold on its calls. Without a session an id means
// nothing beyond its own HTTP request. The path is no part of it, since a
// server may take one session at several.
func (x *Exchange) callKey(id mcp.ID) (key store.Digest, ok bool) {
	session := x.request.Headers.Session()
	if session == "" || id == "" {
		return key, false
	}
	return identity.Sum("call", x.request.Policy.Name, x.shares.owner(), session, id.Value()), true
}

func (x *Exchange) taskKey(task string) store.Digest {
	return identity.Sum("task", x.request.Policy.Name, x.shares.owner(), x.request.Endpoint, task)
}

// enter puts the call in the ledger. It fails if the id is in use, for some
// servers then send the first call's result in answer to the second.
func (x *Exchange) enter() bool {
	p, t := x.request.Policy, &x.ticket
	if !x.needs.reads && p.Ceiling == nil && !p.EditsList {
		return true
	}
	var ok bool
	if t.key, ok = x.callKey(x.request.Request.ID); !ok {
		return true
	}
	t.guarded, t.wake = x.needs.checks || len(x.plan.Claims) > 0, x.link.Wake
	// A slot in shadow is freed only where that cannot affect a rule that is enforced.
	t.ends = x.needs.slots || slices.ContainsFunc(x.plan.Counters, func(l *rule.Limit) bool { return l.Wait > 0 && !l.Shadow })
	if t.cancelable = t.ends || x.needs.settles && !x.needs.holds; t.cancelable {
		t.who = x.request.Who()
	}
	keep := t.guarded || t.cancelable
	earlier, ok := x.engine.ledger.enter(t, keep)
	if t.entered = ok && keep; ok && x.engine.Fleet != nil {
		var elsewhere terms
		elsewhere, ok = x.enterFleet(keep)
		earlier = earlier.with(elsewhere)
	}
	if earlier.enforced() {
		x.terms = x.terms.with(earlier)
		x.needs.checks, x.needs.holds, x.needs.reads, x.needs.watches = true, true, true, true
	}
	return ok
}

// remember keeps the call's terms, in case its result comes on a resumed stream.
func (x *Exchange) remember() {
	t := &x.ticket
	if x.request.Policy.Ceiling == nil || t.key == (store.Digest{}) {
		return
	}
	// Pings and the like are seldom limited, and a flood of them must not fill a shared store.
	if x.engine.ledger.remember(x.shares.caller(), t.key, x.terms); !x.terms.toolResult && len(x.terms.budgets) == 0 {
		return
	}
	// The terms of a call that holds a new id went to the fleet with its entry.
	if x.engine.Fleet != nil && (t.entry == nil || t.known != nil) {
		x.engine.Fleet.Remember(t.key, x.sharedTerms(true), keepUnwatched)
	}
}

func (x *Exchange) rememberTask(task string, t *terms) {
	key := x.taskKey(task)
	if x.engine.ledger.remember(x.shares.caller(), key, *t); x.engine.Fleet != nil {
		all, _, _ := x.recall(key)
		x.engine.Fleet.Remember(key, all.encode(x.request.Policy), keepTask)
	}
}

// pending reports whether a result that we must check may still come under this id.
func (x *Exchange) pending(key store.Digest) bool {
	t, _, taken := x.recall(key)
	running := x.engine.ledger.find(key)
	return taken || running != nil && running.guarded || t.unanswered && t.enforced()
}

// callTerms returns the terms for a response that is not this request's own.
func (x *Exchange) callTerms(m *mcp.Reply) terms {
	ceiling := terms{toolResult: m.IsToolResult(), budgets: x.request.Policy.Ceiling}
	if key, ok := x.callKey(m.ID); ok {
		// A ping that reused the id of a forgotten call must not exempt that call's result.
		if t, known, _ := x.recall(key); known && (t.toolResult || !ceiling.toolResult) {
			return t
		}
	}
	return ceiling
}

func (x *Exchange) taskTerms(task string) terms {
	if t, known, _ := x.recall(x.taskKey(task)); known {
		return t
	}
	return terms{toolResult: true, budgets: x.request.Policy.Ceiling}
}
