package embedded

import (
	"sync"
	"time"

	"mcplimit/policy/store"
)

// clockSlack is how far the clock may go back before counts are brought back with it.
const clockSlack = time.Minute

// counters holds every tally in memory. One lock makes admission atomic; it is
// held for well under a microsecond a counter, and never across I/O.
type counters struct {
	maxKeys int
	epoch   time.Time
	durable bool

	mu     sync.Mutex
	scopes map[string]map[store.Digest]*tally
	dirty  []store.Key
}

// overflowID is the key that a scope's newcomers share once it is full.
var overflowID = store.Digest{0: 0xff, 15: 0xff}

// steady counts on from the opening of the store by the monotonic clock, so a
// step of the wall clock moves no span. Calendar periods follow the wall clock.
func (cs *counters) steady(now time.Time) int64 {
	return cs.epoch.UnixNano() + int64(now.Sub(cs.epoch))
}

// clock returns now, and the expiry of what is spent now, on a window's clock.
func (cs *counters) clock(now time.Time, w store.Window) (at, expiry int64) {
	if w.Period == "" {
		at = cs.steady(now)
		return at, at + int64(w.Span)
	}
	_, end := w.Bounds(now)
	return now.UnixNano(), end.UnixNano()
}

func promptKey(c *store.Counter) store.Key {
	return store.Key{Scope: c.Key.Scope + "/prompts", ID: c.Prompt.ID}
}

// findLocked returns a key's tally, or nil. If the key is new to a full scope,
// it returns the overflow counter's instead.
func (cs *counters) findLocked(key store.Key) (t *tally, overflow bool) {
	scope := cs.scopes[key.Scope]
	if t = scope[key.ID]; t != nil || len(scope) < cs.maxKeys {
		return t, false
	}
	return scope[overflowID], true
}

// writeLocked returns a key's tally for changing, and makes it if need be.
func (cs *counters) writeLocked(key store.Key, overflow, persist bool) *tally {
	if overflow {
		key.ID = overflowID
	}
	scope := cs.scopes[key.Scope]
	if scope == nil {
		scope = map[store.Digest]*tally{}
		cs.scopes[key.Scope] = scope
	}
	t := scope[key.ID]
	if t == nil {
		t = &tally{}
		scope[key.ID] = t
	}
	if persist && cs.durable && !t.dirty {
		t.dirty, cs.dirty = true, append(cs.dirty, key)
	}
	return t
}

// admit reads every counter and, if take is set and none refuses, charges them.
func (cs *counters) admit(now time.Time, a *store.Admission, take bool) bool {
	replay := a.Replay() != nil
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i := range a.Counters {
		c := &a.Counters[i]
		if c.Reading = (store.Reading{}); !replay || c.Kind != store.Slot {
			cs.readLocked(now, c)
		}
		take = take && (!c.Refused || c.Shadow)
	}
	for i := range a.Counters {
		if c := &a.Counters[i]; take && !c.Refused && (!replay || c.Kind != store.Slot) {
			cs.chargeLocked(now, c)
		}
	}
	return take
}

func (cs *counters) readLocked(now time.Time, c *store.Counter) {
	t, overflow := cs.findLocked(c.Key)
	if t == nil || c.Kind == store.Repeat && (t.repeat == nil || t.repeat.call != c.Call) {
		t = &tally{}
	}
	at, expiry := cs.clock(now, c.Window)
	t.expire(at)
	if n := len(t.entries); c.Kind != store.Slot && n > 0 && t.entries[n-1].expiry > expiry {
		_, latest := cs.clock(now.Add(clockSlack), c.Window)
		t.clamp(latest)
	}
	c.Overflow, c.Used, c.Reset = overflow, t.total, t.until(at, 1)
	if c.Kind == store.Slot {
		c.Used = t.used()
	}
	wanted := c.Ahead + c.Cost
	c.Refused = c.Used+wanted > c.Limit && (c.Limit == 0 || !cs.inPromptLocked(now, c))
	switch {
	case !c.Refused || c.Cost > c.Limit:
	case c.Kind == store.Slot:
		c.Wait = c.Reset
	default:
		// Each full allowance that the waiters ahead will spend adds a span.
		rounds := (wanted - 1) / c.Limit
		c.Wait = t.until(at, c.Used+wanted-(rounds+1)*c.Limit) + time.Duration(rounds)*c.Window.Span
	}
}

// inPromptLocked reports whether the call continues a prompt. A caller for whom
// there is no room to record one starts a new prompt with every call.
func (cs *counters) inPromptLocked(now time.Time, c *store.Counter) bool {
	if c.Prompt.Calls == 0 {
		return false
	}
	t, overflow := cs.findLocked(promptKey(c))
	if t == nil || overflow {
		return false
	}
	at := cs.steady(now)
	t.expire(at)
	t.clamp(at + int64(c.Prompt.Gap+clockSlack))
	return t.total > 0 && t.total < c.Prompt.Calls
}

func (cs *counters) chargeLocked(now time.Time, c *store.Counter) {
	if c.Prompt.Calls > 0 && cs.countInPromptLocked(now, c) {
		return
	}
	t := cs.writeLocked(c.Key, c.Overflow, c.Kind != store.Slot)
	c.Charged = true
	switch c.Kind {
	case store.Spend:
		at, expiry := cs.clock(now, c.Window)
		c.Receipt = t.add(expiry, c.Cost, c.Window.Grain())
		c.Used, c.Reset = t.used(), t.until(at, 1)
	case store.Slot:
		t.running++
		c.Used++
	case store.Repeat:
		// The call is counted when its result is known. Until then running keeps the tally.
		if t.running++; t.repeat == nil || t.repeat.call != c.Call {
			t.clear()
			t.repeat = &repeat{call: c.Call}
		}
	}
}

// countInPromptLocked adds the call to its prompt, and reports whether that had begun before.
func (cs *counters) countInPromptLocked(now time.Time, c *store.Counter) bool {
	if _, overflow := cs.findLocked(promptKey(c)); overflow {
		return false
	}
	continues := cs.inPromptLocked(now, c)
	t := cs.writeLocked(promptKey(c), false, true)
	calls := int64(1)
	if continues {
		calls += t.total
	}
	t.clear()
	t.add(cs.steady(now)+int64(c.Prompt.Gap)+1, calls, 1) // a call exactly Gap later still belongs
	return continues
}

// settle ends a call. undo takes back every charge, for a call that could not go on after all.
func (cs *counters) settle(now time.Time, a *store.Admission, s store.Settlement, undo bool) {
	failed := s.Outcome == store.Failed || s.Outcome == store.Broken
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i := range a.Counters {
		c := &a.Counters[i]
		if !c.Charged || c.Kind == store.Spend && !undo && (!failed || !c.Refund) {
			continue
		}
		t := cs.writeLocked(c.Key, c.Overflow, c.Kind != store.Slot)
		at, expiry := cs.clock(now, c.Window)
		t.expire(at)
		switch c.Kind {
		case store.Spend:
			t.refund(c.Receipt, c.Cost, c.Window.Grain())
			if undo && c.Prompt.Calls > 0 {
				cs.writeLocked(promptKey(c), false, true).clear()
			}
		case store.Slot:
			if t.running--; s.Outcome == store.Abandoned && c.Linger > 0 {
				t.add(at+int64(c.Linger), 1, 1)
			}
		case store.Repeat:
			if t.running--; s.Result == (store.Digest{}) || t.repeat.call != c.Call {
				continue
			}
			if t.repeat.result != s.Result {
				t.clear()
				t.repeat.result = s.Result
			}
			t.add(expiry, 1, c.Window.Grain())
		}
	}
}

func (cs *counters) reset(a *store.Admission) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i := range a.Counters {
		c := &a.Counters[i]
		for _, key := range []store.Key{c.Key, promptKey(c)} {
			if cs.scopes[key.Scope][key.ID] != nil {
				cs.writeLocked(key, false, true).clear()
			}
		}
	}
}

// batch is how many keys background work handles before it lets calls have the lock.
const batch = 512

// sweep forgets the keys that hold nothing. Live ones are never evicted: that
// would hand out a fresh allowance.
func (cs *counters) sweep(now time.Time) {
	at := min(cs.steady(now), now.UnixNano())
	cs.mu.Lock()
	defer cs.mu.Unlock()
	seen := 0
	for name, scope := range cs.scopes {
		for id, t := range scope {
			if t.expire(at); t.used() == 0 {
				if delete(scope, id); cs.durable && !t.dirty {
					cs.dirty = append(cs.dirty, store.Key{Scope: name, ID: id})
				}
			}
			if seen++; seen%batch == 0 {
				cs.mu.Unlock()
				cs.mu.Lock() // the gap is for waiting calls
			}
		}
		if len(scope) == 0 {
			delete(cs.scopes, name)
		}
	}
}

// change is a key's new stored form; nil deletes it.
type change struct {
	key   store.Key
	value []byte
}

// takeChanges returns what has changed since it was last called.
func (cs *counters) takeChanges() []change {
	cs.mu.Lock()
	keys := cs.dirty
	cs.dirty = nil
	cs.mu.Unlock()
	changes := make([]change, len(keys))
	var buffer []byte
	for start := 0; start < len(keys); start += batch {
		cs.mu.Lock()
		for i := start; i < min(start+batch, len(keys)); i++ {
			changes[i].key = keys[i]
			t := cs.scopes[keys[i].Scope][keys[i].ID]
			if t == nil {
				continue
			}
			if t.dirty = false; len(t.entries) > 0 {
				from := len(buffer)
				buffer = t.encode(buffer)
				changes[i].value = buffer[from:]
			}
		}
		cs.mu.Unlock()
	}
	return changes
}

// putBack marks changes that could not be written, for the next flush.
func (cs *counters) putBack(changes []change) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range changes {
		cs.writeLocked(c.key, false, true)
	}
}
