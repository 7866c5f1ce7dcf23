package exchange

import (
	"slices"
	"strings"
	"sync"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/policy/store"
)

// terms are what applies to a call's result, by whichever way that comes.
type terms struct {
	tool       string
	toolResult bool
	budgets    []rule.Budget
	gauge      gauge
	// unanswered is set while the server may still send the result.
	unanswered bool
}

func (t *terms) enforced() bool {
	return slices.ContainsFunc(t.budgets, func(b rule.Budget) bool { return !b.Shadow })
}

// with adds the budgets of an earlier call whose result could be taken for this one's.
func (t terms) with(earlier terms) terms {
	if t.toolResult = t.toolResult || earlier.toolResult; t.tool == "" {
		t.tool = earlier.tool
	}
	for _, b := range earlier.budgets {
		// A budget that is no larger, of the same rule and kind, already says as much.
		if !slices.ContainsFunc(t.budgets, func(own rule.Budget) bool {
			return own.Rule == b.Rule && own.Bytes <= b.Bytes && own.PerCopy == b.PerCopy && (!own.Shadow || b.Shadow)
		}) {
			t.budgets = append(slices.Clip(t.budgets), b)
		}
	}
	return t
}

// ledgerSize is how many calls and tasks are surely remembered; up to twice as many are.
const ledgerSize = 50_000

// ledger knows the calls that are running in sessions, and the terms of recent
// calls and tasks. It may forget: the policy's largest budget then applies.
type ledger struct {
	mu            sync.Mutex
	running       map[store.Digest]*ticket
	recent, older map[store.Digest]*terms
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

// pending reports whether a result that we must check may still come under this id.
func (l *ledger) pending(key store.Digest) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, known := l.running[key], l.recallLocked(key)
	return t != nil && t.guarded || known != nil && known.unanswered && known.enforced()
}

// remember keeps terms together with any that the key had: reusing an id must
// not lift the budget on the earlier call's result.
func (l *ledger) remember(key store.Digest, t terms) {
	t.tool = strings.Clone(rawjson.Clip(t.tool))
	l.mu.Lock()
	defer l.mu.Unlock()
	if earlier := l.recallLocked(key); earlier != nil {
		t = t.with(*earlier)
		t.unanswered = earlier.unanswered
	}
	if l.recent == nil || len(l.recent) >= ledgerSize {
		l.recent, l.older = map[store.Digest]*terms{}, l.recent
	}
	l.recent[key] = &t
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
	if t := l.recent[key]; t != nil {
		return t
	}
	return l.older[key]
}

// callKey names a request of this session. Without a session an id means
// nothing beyond its own HTTP request. The path is no part of it, since a
// server may take one session at several.
func (x *Exchange) callKey(id mcp.ID) (key store.Digest, ok bool) {
	session := x.request.Headers.Session()
	if session == "" || id == "" {
		return key, false
	}
	return identity.Sum("call", x.request.Policy.Name, session, id.Value()), true
}

func (x *Exchange) taskKey(task string) store.Digest {
	return identity.Sum("task", x.request.Policy.Name, x.request.Endpoint, task)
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
	if t.entered = ok && keep; earlier.enforced() {
		x.terms = x.terms.with(earlier)
		x.needs.checks, x.needs.holds, x.needs.reads, x.needs.watches = true, true, true, true
	}
	return ok
}

// remember keeps the call's terms, in case its result comes on a resumed stream.
func (x *Exchange) remember() {
	if x.request.Policy.Ceiling != nil && x.ticket.key != (store.Digest{}) {
		x.engine.ledger.remember(x.ticket.key, x.terms)
	}
}

// callTerms returns the terms for a response that is not this request's own.
func (x *Exchange) callTerms(m *mcp.Reply) terms {
	ceiling := terms{toolResult: m.IsToolResult(), budgets: x.request.Policy.Ceiling}
	if key, ok := x.callKey(m.ID); ok {
		// A ping that reused the id of a forgotten call must not exempt that call's result.
		if t, known := x.engine.ledger.recall(key); known && (t.toolResult || !ceiling.toolResult) {
			return t
		}
	}
	return ceiling
}

func (x *Exchange) taskTerms(task string) terms {
	if t, known := x.engine.ledger.recall(x.taskKey(task)); known {
		return t
	}
	return terms{toolResult: true, budgets: x.request.Policy.Ceiling}
}
