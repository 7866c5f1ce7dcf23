package exchange

import (
	"slices"
	"strings"
	"sync"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

const (
	// ledgerSize is how many calls and tasks a memory surely has; it has up to twice as many.
	ledgerSize = 50_000
	// ledgerShare is how many of them one caller may put among those of the others.
	ledgerShare = ledgerSize / 4
)

// ledger knows the calls that are running in sessions, and the terms of recent
// calls and tasks. It may forget: the policy's largest budget then applies.
type ledger struct {
	mu      sync.Mutex
	running map[store.Digest]*ticket
	// What callers add past their share is kept apart, so that it pushes out nothing of the rest.
	usual, excess memory
	added         map[store.Digest]int // to usual.recent, by caller
}

// memory holds terms, and forgets the older half when it is full.
type memory struct{ recent, older map[store.Digest]*terms }

func (m *memory) put(key store.Digest, t *terms) (turned bool) {
	if turned = m.recent == nil || len(m.recent) >= ledgerSize; turned {
		m.recent, m.older = map[store.Digest]*terms{}, m.recent
	}
	m.recent[key] = t
	return turned
}

func (m *memory) get(key store.Digest) *terms {
	if t := m.recent[key]; t != nil {
		return t
	}
	return m.older[key]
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
	if known := l.recallLocked(t.key); known != nil && known.unanswered {
		return *known, true
	}
	return terms{}, true
}

func (l *ledger) leave(t *ticket, unanswered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running[t.key] == t {
		delete(l.running, t.key)
	}
	if known := l.recallLocked(t.key); known != nil && unanswered {
		known.unanswered = true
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
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := l.recallLocked(key)
	if kept == nil {
		kept = new(terms)
	} else {
		t = t.with(*kept)
		t.unanswered = kept.unanswered
	}
	*kept = t // in place, since both memories may have it
	if l.added[caller] >= ledgerShare {
		l.excess.put(key, kept)
		return
	}
	_, again := l.usual.recent[key]
	if l.usual.put(key, kept) {
		l.added = map[store.Digest]int{}
	}
	if !again {
		l.added[caller]++
	}
}

func (l *ledger) recall(key store.Digest) (t terms, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.recallLocked(key); known != nil {
		return *known, true
	}
	return terms{}, false
}

func (l *ledger) recallLocked(key store.Digest) *terms {
	if t := l.usual.get(key); t != nil {
		return t
	}
	return l.excess.get(key)
}

// callKey names a request of this caller in this session, so that knowing the id
// of another's session gives no hold on its calls. Without a session an id means
// nothing beyond its own HTTP request. The path is no part of it, since a
// server may take one session at several.
func (x *Exchange) callKey(id mcp.ID) (key store.Digest, ok bool) {
	session := x.request.Headers.Session()
	if session == "" || id == "" {
		return key, false
	}
	return identity.Sum("call", x.request.Policy.Name, x.owner(), session, id.Value()), true
}

func (x *Exchange) taskKey(task string) store.Digest {
	return identity.Sum("task", x.request.Policy.Name, x.owner(), x.request.Endpoint, task)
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
	if x.engine.ledger.remember(x.caller(), t.key, x.terms); !x.terms.toolResult && len(x.terms.budgets) == 0 {
		return
	}
	// The terms of a call that holds a new id went to the fleet with its entry.
	if x.engine.Fleet != nil && (t.entry == nil || t.known != nil) {
		x.engine.Fleet.Remember(t.key, x.sharedTerms(true), keepUnwatched)
	}
}

func (x *Exchange) rememberTask(task string, t *terms) {
	key := x.taskKey(task)
	if x.engine.ledger.remember(x.caller(), key, *t); x.engine.Fleet != nil {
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
