package calls

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file has a call's life while its own exchange carries it.

// State is where a call is in its life. The package's documentation has the transitions.
type State uint8

// The states.
const (
	Waiting State = iota
	Attached
	Detached
	Task
	Cancelling
	Ended
)

// Spec describes a call to the Registry.
type Spec struct {
	// The Scope of a call without a session may lack its Caller, which the call then works out if it needs it.
	Scope
	ID mcp.ID
	// Request and Plan are the exchange's own, until the call outlives it and takes copies.
	Request *policy.Request
	Plan    *rule.Plan
	// Rules are those of the call's own result.
	Rules Rules
	// Settles is set if the store must be told how the call ends.
	Settles bool
	// Records is the caller's share of idempotency records, if the plan has claims.
	Records *fairshare.Records
	// Who, unless it is zero, may end the call by a notifications/cancelled.
	// That also ends the call's stream if Interrupts is set.
	Who        store.Digest
	Interrupts bool
	// Server is where the call can be cancelled or polled, or "". Only the operator may have chosen it.
	Server string
	// CancelOnDisconnect is set if the client's disconnect cancels the call.
	CancelOnDisconnect bool
	// Wake asks the exchange to call Tick soon. It must not wait for that.
	Wake func()
}

// Call is one request to a server, from before its admission until its work ends.
// Its methods are safe for concurrent use.
type Call struct {
	registry *Registry
	// serial tells the call from others that had the same id.
	serial uint64
	// superseded is set when a later request in the session has used the call's id.
	superseded atomic.Bool
	// due is when Tick is next needed, as an offset from entered, or 0. It is read without waiting for mu.
	entered time.Time
	due     atomic.Int64
	// The Registry's mu guards these.
	byKey, bySession entry
	byQuestion       map[question]*entry

	mu    sync.Mutex
	spec  Spec
	state State
	// key is that of the call's id or, later, of its task. It is zero if the call has neither.
	key     store.Digest
	history history
	// unsettled is set while the store is still to be told how the call ends.
	unsettled bool
	// ending says why somebody else has ended the call, until its exchange has been told.
	ending Ending
	// review is a judge that waits for the exchange's next turn, in which it can read the request.
	review Judge
	watch  stopwatch
	trail  trail
	// headCosts are the true costs that the head of the response has given.
	headCosts []store.Cost
	// warnings are for the caller, from the charges that the call has made.
	warnings []string
	// away is nil while an exchange carries the call.
	away *away
}

// history is what is known of a call's id.
type history struct {
	// used is set if any earlier request is known to have had the id, and
	// shared if the result of one might still come under it.
	used, shared bool
	// unanswered is set if one of them has ended without a result. detached is set if one
	// was running at another replica, with no lease to show when it ends.
	unanswered, detached bool
	// earlier holds the rules of those requests.
	earlier Rules
	// leave ends the call's hold on the id in the fleet. It is nil if there is none.
	leave store.Entry
	// saved is set once the Notebook has been given a note of the call.
	saved bool
}

// Ending is what an exchange must do because of something that happened to its call.
type Ending struct {
	// Refusal, if not nil, ends the request.
	Refusal *refusal.Facts
	// Cancelled is set if the request is to end because its caller has cancelled it.
	Cancelled bool
	// Shadowed are the refusals that time limits in shadow would have given.
	Shadowed []*refusal.Facts
}

// Enter registers a call that is about to be admitted, so that a cancellation can reach it while it waits.
// It must be followed by Start or by Drop.
func (r *Registry) Enter(now time.Time, spec *Spec) *Call {
	c := &Call{registry: r, spec: *spec, entered: now, serial: rand.Uint64() | 1} //nolint:gosec // It is no secret.
	c.watch = stopwatch{limits: spec.Plan.Timeouts, began: now, lastByte: now}
	var session store.Digest
	if key, ok := spec.callKey(spec.ID); ok {
		c.key, session = key, spec.sessionKey()
		first := c.note()
		first.running = false // The fleet's own lease says that.
		c.history = r.learnHistory(now, &spec.Scope, key, &first)
	}
	r.register(c, session)
	return c
}

// Pass stands for Enter and Start, for an admitted request that needs no following. It returns
// the rules of earlier calls whose result could come in answer to this one.
func (r *Registry) Pass(now time.Time, s *Scope, id mcp.ID, rules Rules) (earlier Rules) {
	key, ok := s.callKey(id)
	if !ok {
		return Rules{}
	}
	h := r.learnHistory(now, s, key, nil)
	if h.shared { // The note stays the earlier call's.
		r.supersede(now, key, nil)
		return h.earlier
	}
	n := Note{Rules: rules.With(h.earlier)}
	switch {
	case s.Policy.Ceiling == nil:
	case rules.ToolResult:
		r.save(now, s, key, n, keepUnwatched)
	default: // Pings and the like are seldom limited, and a flood of them must not fill a store.
		r.keep(s, key, n)
	}
	return Rules{}
}

// learnHistory finds out what an id has been used for. If first is not nil it
// also holds the id in the fleet, with that note unless the id has one.
func (r *Registry) learnHistory(now time.Time, s *Scope, key store.Digest, first *Note) (h history) {
	n, home := r.recallHere(s, key)
	if r.Fleet != nil {
		terms := ""
		if first != nil && first.matters(s.Policy) {
			terms = first.encode(s.Policy)
		}
		shared, leave, err := r.Fleet.Enter(key, first != nil, terms)
		if err != nil {
			r.Observer.StoreFailed(now, err)
		}
		n, h.leave = merge(s, n, home, shared), leave
		h.detached = n.running && !home && !shared.Taken
	}
	h.used, h.shared, h.unanswered, h.earlier = n.Known || n.running, n.pending(), n.unanswered, n.Rules
	return h
}

// supersede tells all calls with a key, but for the latest, that their id is in use again.
func (r *Registry) supersede(now time.Time, key store.Digest, latest *Call) {
	r.markSuperseded(key, latest)
	r.tell(now, &news{Kind: idReused, Key: key}, 0)
}

// matters reports whether another request could have any use for the note.
func (n *Note) matters(p *policy.Policy) bool {
	return p.Ceiling != nil || n.List || n.deadline.Limit != nil || n.deadline.idle > 0 || n.Tab != nil
}

// note returns the call's note as things stand.
func (c *Call) note() Note {
	clock := rule.CallClock
	if c.state == Task {
		clock = rule.TaskClock
	}
	n := Note{
		Rules:   c.spec.Rules.With(c.history.earlier),
		running: true, unanswered: c.history.unanswered, deadline: c.watch.deadline(clock),
	}
	if c.history.used {
		n.serial = c.serial
	}
	return n
}

// Start takes over the call's admission and what that has added to its rules, and starts its clocks.
// It returns the rules of earlier calls whose result could come in answer to this one.
// If ok is false, the call has ended meanwhile, and Tick says why.
func (c *Call) Start(now time.Time, admitted *Rules) (earlier Rules, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, h, s := c.registry, &c.history, &c.spec.Scope
	c.spec.Rules.Allowance, c.spec.Rules.Tab, c.spec.Rules.Warnings = admitted.Allowance, admitted.Tab, admitted.Warnings
	c.unsettled = c.spec.Settles && c.spec.Plan.Admission.Admitted
	c.countSlots(1)
	if c.state == Ended {
		c.settle(now, store.Settlement{Outcome: store.NotRun})
		return Rules{}, false
	}
	c.state, c.watch.began, c.watch.lastByte = Attached, now, now
	c.publishDue()
	if c.superseded.Swap(false) { // A later request has overtaken this one while it waited.
		h.used, h.shared, h.earlier = true, true, r.recall(now, s, c.key).Rules
		r.register(c, s.sessionKey())
	}
	if h.shared {
		r.supersede(now, c.key, c)
	}
	if n := c.note(); c.key != (store.Digest{}) && n.matters(s.Policy) {
		// The fleet has the note from Enter, unless the id had one, the call has waited, or it has a tab now.
		if r.Fleet != nil && (h.used || n.Tab != nil || !now.Equal(c.entered)) {
			c.save(now, n)
		} else {
			r.keep(s, c.key, n)
		}
	}
	if !h.shared {
		return Rules{}, true
	}
	return h.earlier, true
}

// Drop ends a call that was never sent to the server or whose result is not looked for, with
// the outcome for its admission, if it has one.
func (c *Call) Drop(now time.Time, outcome store.Outcome) {
	c.locked(func() { c.end(now, store.Settlement{Outcome: outcome}, answered) })
}

// Due returns when Tick is next needed, or the zero time. It never waits.
func (c *Call) Due() time.Time {
	if offset := c.due.Load(); offset != 0 {
		return c.entered.Add(time.Duration(offset))
	}
	return time.Time{}
}

func (c *Call) publishDue() {
	var offset time.Duration
	if limit, due := c.watch.first(rule.CallClock, rule.IdleClock); limit.Limit != nil && c.state == Attached {
		offset = max(due.Sub(c.entered), 1)
	}
	c.due.Store(int64(offset))
}

// Tick ends an attached call whose time is up, and returns what has happened to the call since the last Tick.
func (c *Call) Tick(now time.Time) Ending {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.applyReview(now)
	for c.state == Attached {
		limit, due := c.watch.first(rule.CallClock, rule.IdleClock)
		if limit.Limit == nil || now.Before(due) {
			break
		}
		if limit.Shadow {
			c.watch.drop(func(t rule.Timeout) bool { return t.Limit == limit.Limit })
			c.ending.Shadowed = append(c.ending.Shadowed, limit.Expired())
			continue
		}
		c.ending.Refusal = limit.Expired()
		c.expire(now, limit)
	}
	c.publishDue()
	ending := c.ending
	c.ending = Ending{}
	return ending
}

// Heard notes that the call's stream has sent something.
func (c *Call) Heard(now time.Time) {
	c.locked(func() { c.watch.heard(now) })
}

// StopClocks lifts the time limits of a request whose response has begun and has no result to wait for.
func (c *Call) StopClocks() {
	c.locked(func() {
		c.watch.limits = nil
		c.publishDue()
	})
}

// Event notes the id of an event on the call's stream, from which the client could resume it.
func (c *Call) Event(now time.Time, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != Attached || c.key == (store.Digest{}) {
		return
	}
	c.trail.add(id)
	// Now the result can come after a restart. A fleet has had the note from the start.
	if !c.history.saved && c.registry.Fleet == nil {
		c.saveIfItMatters(now)
	}
}

// Finish ends the call with the answer on its own stream, unless that announces a task. It reports whether the
// answer could be that of an earlier call with the same id, which some servers send to the latest request.
// warnings are what the caller is to be told with the answer.
func (c *Call) Finish(now time.Time, r *rule.Result, outcome store.Outcome) (ambiguous bool, warnings []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ambiguous = c.history.shared && r.Message != nil && c.earlierIsPending()
	switch c.state {
	case Attached:
		c.finish(now, resultNews(r, outcome), ambiguous)
	case Ended:
		c.chargeAside(now, c.unpaidCosts(r, outcome).ForEach(r))
	default:
	}
	return ambiguous, c.warnings
}

// earlierIsPending reports whether another call with this id is still without its result.
func (c *Call) earlierIsPending() bool {
	r := c.registry
	kept, _ := r.notes.Get(c.key)
	if c.history.unanswered || c.history.detached || kept.unanswered || r.hasOlder(c) {
		return true
	}
	if r.Fleet == nil {
		return false
	}
	shared, err := r.Fleet.Recall(c.key)
	return err != nil || shared.Taken || shared.Unanswered
}

// Leave says that the call's stream has closed without a result. disconnected is set if the client closed it.
// If mayRunOn is false, the response has shown that no result will come.
func (c *Call) Leave(now time.Time, mayRunOn, disconnected bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.applyReview(now)
	switch {
	case c.state != Attached:
	case !mayRunOn || c.key == (store.Digest{}):
		c.end(now, store.Settlement{Outcome: store.Abandoned}, unanswered)
	case disconnected && c.spec.CancelOnDisconnect:
		c.cancelForDisconnect(now)
	default:
		c.detach(now)
	}
}

// identify completes the call's scope. It needs Call.mu, and the exchange's turn if the scope is not complete.
func (c *Call) identify() {
	if c.spec.Caller == (store.Digest{}) {
		c.spec.Caller, c.spec.Named = c.spec.Request.CallerKey()
	}
}

func (c *Call) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}
