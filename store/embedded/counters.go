package embedded

import (
	"math"
	"time"

	"mcplimit/store"
)

// clockSlack is how far the clock may go back before counts are brought back with it.
const clockSlack = time.Minute

// counters does the arithmetic of every kind of counter. ../valkey/lua/3-counters.lua is its twin.
type counters struct {
	table
	epoch time.Time
}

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

// cursor is a call's hold on one of its counters.
type cursor struct {
	*store.Counter
	place
	full       bool   // the scope was when the call began
	tally      *tally // nil if there is none yet
	at, expiry int64
}

// open finds the places of a call's counters, and locks every shard that they may need.
func (cs *counters) open(now time.Time, a *store.Admission, cursors []cursor) ([]cursor, shardSet) {
	var set shardSet
	for i := range a.Counters {
		c := cursor{Counter: &a.Counters[i]}
		c.place, set = place{cs.scope(c.Key.Scope), c.Key.ID}, set.with(c.Key.ID)
		if c.full = cs.full(c.scope); c.full || c.Overflow {
			set = set.with(overflowID)
		}
		if c.Prompt.Calls > 0 {
			set = set.with(c.Prompt.ID)
		}
		c.at, c.expiry = cs.clock(now, c.Window)
		cursors = append(cursors, c)
	}
	cs.lock(set)
	return cursors, set
}

// usual is how many counters a call can have without an allocation.
const usual = 8

func (cs *counters) prompt(c *cursor) place { return place{cs.promptsOf(c.scope), c.Prompt.ID} }

// admit reads every counter and, if take is set and none refuses, charges them.
func (cs *counters) admit(now time.Time, a *store.Admission, take bool) bool {
	replay := a.Replay() != nil
	cursors, set := cs.open(now, a, make([]cursor, 0, usual))
	defer cs.unlock(set)
	for i := range cursors {
		c := &cursors[i]
		if c.Reading = (store.Reading{}); !replay || c.Kind != store.Slot {
			cs.readLocked(now, c)
		}
		take = take && (!c.Refused || c.Shadow)
	}
	for i := range cursors {
		if c := &cursors[i]; take && !c.Refused && (!replay || c.Kind != store.Slot) {
			cs.chargeLocked(now, c)
		}
	}
	return take
}

// follow takes over a call that a shared store has decided. See store.Admission.Decided.
func (cs *counters) follow(now time.Time, a *store.Admission) {
	cursors, set := cs.open(now, a, make([]cursor, 0, usual))
	defer cs.unlock(set)
	for i := range cursors {
		c := &cursors[i]
		seen := c.Reading
		c.Reading = store.Reading{}
		c.Limit, c.Ahead = math.MaxInt64, 0
		cs.readLocked(now, c)
		if !a.Dry && !seen.Refused {
			cs.chargeLocked(now, c)
		}
		if c.Kind == store.Spend && !c.Overflow && c.Used != seen.Used {
			t := cs.writeLocked(c.place, c.findLocked(), true)
			t.level(seen.Used, c.expiry, c.Window.Grain())
		}
	}
}

func (cs *counters) readLocked(now time.Time, c *cursor) {
	if c.tally = c.findLocked(); c.tally == nil && c.full {
		c.id, c.Overflow = overflowID, true
		c.tally = c.findLocked()
	}
	t := c.tally
	if t == nil || c.Kind == store.Repeat && (t.repeat == nil || t.repeat.call != c.Call) {
		t = &tally{}
	}
	t.expire(c.at)
	if n := len(t.entries); c.Kind != store.Slot && n > 0 && t.entries[n-1].expiry > c.expiry {
		_, latest := cs.clock(now.Add(clockSlack), c.Window)
		t.clamp(latest)
	}
	if c.Used, c.Reset = t.total, t.until(c.at, 1); c.Kind == store.Slot {
		c.Used = t.used()
	}
	wanted := c.Ahead + c.Cost
	c.Refused = c.Used+wanted > c.Limit && (c.Limit == 0 || cs.inPromptLocked(now, c) == 0)
	switch {
	case !c.Refused || c.Cost > c.Limit:
	case c.Kind == store.Slot:
		c.Wait = c.Reset
	default:
		// Each full allowance that the waiters ahead will spend adds a span.
		rounds := (wanted - 1) / c.Limit
		c.Wait = t.until(c.at, c.Used+wanted-(rounds+1)*c.Limit) + time.Duration(rounds)*c.Window.Span
	}
}

// inPromptLocked returns the calls so far of the prompt that the call continues, or 0 if it begins one.
func (cs *counters) inPromptLocked(now time.Time, c *cursor) int64 {
	if c.Prompt.Calls == 0 {
		return 0
	}
	t, at := cs.prompt(c).findLocked(), cs.steady(now)
	if t == nil {
		return 0
	}
	t.expire(at)
	if t.clamp(at + int64(c.Prompt.Gap+clockSlack)); t.total >= c.Prompt.Calls {
		return 0
	}
	return t.total
}

func (cs *counters) chargeLocked(now time.Time, c *cursor) {
	if c.Prompt.Calls > 0 && cs.countInPromptLocked(now, c) {
		c.Receipt = c.expiry / int64(c.Window.Grain())
		return
	}
	t := cs.writeLocked(c.place, c.tally, c.Kind != store.Slot)
	c.Charged = true
	switch c.Kind {
	case store.Spend:
		c.Receipt = t.add(c.expiry, c.Cost, c.Window.Grain())
		c.Used, c.Reset = t.used(), t.until(c.at, 1)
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
// A caller for whom there is no room to record one starts a new prompt with every call.
func (cs *counters) countInPromptLocked(now time.Time, c *cursor) bool {
	p := cs.prompt(c)
	t := p.findLocked()
	if t == nil && cs.full(p.scope) {
		return false
	}
	before := cs.inPromptLocked(now, c)
	t = cs.writeLocked(p, t, true)
	t.clear()
	t.add(cs.steady(now)+int64(c.Prompt.Gap)+1, before+1, 1) // a call exactly Gap later still belongs
	return before > 0
}

// settle ends a call. undo gives back every charge, for a call that could not go on after all.
func (cs *counters) settle(now time.Time, a *store.Admission, s store.Settlement, undo bool) {
	cursors, set := cs.open(now, a, make([]cursor, 0, usual))
	defer cs.unlock(set)
	for i := range cursors {
		c := &cursors[i]
		if c.Overflow {
			c.id = overflowID
		}
		switch {
		case c.Kind == store.Spend && !c.Refused && (undo || c.GivesBack(s.Outcome)):
			cs.giveBackLocked(now, c, s.Outcome)
		case c.Kind == store.Slot && c.Charged:
			cs.freeSlotLocked(c, s.Outcome)
		case c.Kind == store.Repeat && c.Charged:
			cs.countRepeatLocked(c, s)
		}
	}
}

func (cs *counters) giveBackLocked(now time.Time, c *cursor, outcome store.Outcome) {
	due := c.Charged
	if outcome == store.NotRun && c.Prompt.Calls > 0 {
		due = cs.leavePromptLocked(now, c)
	}
	t := c.findLocked()
	if !due || t == nil {
		return
	}
	cs.writeLocked(c.place, t, true)
	t.expire(c.at)
	t.refund(c.Receipt, c.Cost, c.Window.Grain())
}

// leavePromptLocked takes a call out of its prompt, and reports whether the prompt is to be given back.
func (cs *counters) leavePromptLocked(now time.Time, c *cursor) bool {
	p := cs.prompt(c)
	t := p.findLocked()
	if t != nil {
		t.expire(cs.steady(now))
	}
	if t == nil || t.total == 0 {
		return c.Charged // the prompt has ended, so the call that paid for it decides
	}
	cs.writeLocked(p, t, true)
	t.refund(t.entries[0].expiry, 1, 1)
	return t.total == 0
}

func (cs *counters) freeSlotLocked(c *cursor, outcome store.Outcome) {
	t := cs.writeLocked(c.place, c.findLocked(), false)
	t.expire(c.at)
	t.running--
	if outcome == store.Abandoned && c.Linger > 0 {
		t.add(c.at+int64(c.Linger), 1, 1)
	}
}

func (cs *counters) countRepeatLocked(c *cursor, s store.Settlement) {
	t := cs.writeLocked(c.place, c.findLocked(), true)
	t.expire(c.at)
	t.running--
	if s.Outcome == store.NotRun || s.Result == (store.Digest{}) || t.repeat.call != c.Call {
		return
	}
	if t.repeat.result != s.Result {
		t.clear()
		t.repeat.result = s.Result
	}
	t.add(c.expiry, 1, c.Window.Grain())
}

func (cs *counters) reset(now time.Time, a *store.Admission) {
	cursors, set := cs.open(now, a, nil)
	defer cs.unlock(set)
	for i := range cursors {
		c := &cursors[i]
		if cs.clearLocked(c.place); c.Prompt.Calls > 0 {
			cs.clearLocked(cs.prompt(c))
		}
	}
}

func (cs *counters) clearLocked(p place) {
	if t := p.findLocked(); t != nil {
		cs.writeLocked(p, t, true).clear()
	}
}
