package embedded

import (
	"math"
	"slices"
	"sync"
	"time"

	"mcplimit/store"
	"mcplimit/store/meter"
)

// clockSlack is how far the clock may go back before counts are brought back with it.
const clockSlack = time.Minute

// counters takes a call's counters through each step, under the locks of their shards.
type counters struct {
	table
	epoch time.Time
	// log is nil in memory.
	log  *changeLog
	book usageBook
	// steps holds steps that have ended, so that a call allocates nothing.
	steps sync.Pool
}

// arithmetic is one way in which what is spent comes back. The script in ../valkey/lua does the same sums.
// All methods are called with the cursor's shard locked, and its tally may be nil.
type arithmetic interface {
	// read sets Used, Granted and Reset.
	read(c *cursor)
	// wait returns the time until there is room for what is wanted, or 0 if there will never be.
	wait(c *cursor, wanted int64) time.Duration
	// change follows read, and has a tally. It spends an amount and sets Receipt, or gives a negative amount
	// back under that receipt. It leaves Used and Reset as read would.
	change(c *cursor, amount int64)
	// level follows read, and has a tally. It makes that hold what a shared store has found.
	level(c *cursor, seen *store.Reading)
}

func arithmeticOf(c *store.Counter) arithmetic {
	switch {
	case c.Window.Period != "":
		return quota{}
	case c.Burst > 0:
		return bucket{}
	}
	return slidingWindow{}
}

// steady counts on from the opening of the store by the monotonic clock, so a
// step of the wall clock moves no span. Calendar periods follow the wall clock.
func (cs *counters) steady(now time.Time) int64 {
	return cs.epoch.UnixNano() + int64(now.Sub(cs.epoch))
}

// cursor is a step's hold on one counter.
type cursor struct {
	*store.Counter
	place
	// index is the counter's, in the list that the step began with.
	index int
	// tally is nil if there is none yet.
	tally *tally
	// full is set if the scope had no room for another key when the step began.
	full bool
	// at is the present, and expiry is when what is spent now comes back. Both are on the window's clock.
	at, expiry int64
	// start is that of a quota's present period by the calendar, and ends is when the running one really ends.
	start, ends int64
	// refilled is the state of a token bucket at present.
	refilled bucketState
}

// step is one atomic change to the table.
type step struct {
	*counters
	now     time.Time
	cursors []cursor
	locked  shardSet
	// changed lists the tallies whose new state must outlive a kill.
	changed []place
	scratch store.Counter
	// usage is empty, or an entry for page.
	usage meter.Entry
	page  meter.Page
}

// begin finds the places of some counters, and locks every shard that they may need, and those in also.
func (cs *counters) begin(now time.Time, list []store.Counter, also shardSet) *step {
	return cs.beginSome(now, list, also, nil)
}

// beginSome is begin without the counters for which skip is true. skip may be nil.
func (cs *counters) beginSome(now time.Time, list []store.Counter, also shardSet, skip func(*store.Counter) bool) *step {
	s := cs.steps.Get().(*step)
	s.counters, s.now, s.locked = cs, now, also
	steady := cs.steady(now)
	for i := range list {
		if skip != nil && skip(&list[i]) {
			continue
		}
		c := cursor{Counter: &list[i], index: i, at: steady}
		c.place = place{cs.scope(c.Key.Scope), c.Key.ID}
		c.full = cs.full(c.scope)
		s.locked = s.locked.with(c.Key.ID)
		if c.full || c.Overflow {
			s.locked = s.locked.with(overflowID)
		}
		if c.Prompt.Calls > 0 {
			s.locked = s.locked.with(c.Prompt.ID)
		}
		if c.Kind == store.Breaker {
			s.locked = s.locked.with(c.Caller)
		}
		c.expiry = steady + int64(c.Window.Span)
		if c.Window.Period != "" {
			start, end := c.Window.Bounds(now)
			c.at, c.start, c.expiry = now.UnixNano(), start.UnixNano(), end.UnixNano()
		}
		s.cursors = append(s.cursors, c)
	}
	cs.lock(s.locked)
	return s
}

// end logs the step's durable changes as one record, and unlocks its shards. The step must not be used again.
func (s *step) end() {
	if len(s.usage) > 0 {
		s.book.add(s.page, s.usage, s.log, s.changed)
	} else if len(s.changed) > 0 {
		s.log.appendLocked(nil, s.changed)
	}
	s.unlock(s.locked)
	clear(s.cursors)
	s.cursors, s.changed, s.usage = s.cursors[:0], s.changed[:0], s.usage[:0]
	s.steps.Put(s)
}

// write returns the tally at a place for changing, and makes it if found is nil.
func (s *step) write(p place, found *tally, durable bool) *tally {
	if durable && s.log != nil {
		s.changed = append(s.changed, p)
	}
	return s.writeLocked(p, found, true)
}

// admit reads every counter and, if take is set and none refuses, charges them.
func (cs *counters) admit(now time.Time, a *store.Admission, take bool) bool {
	replay := a.Replay() != nil
	s := cs.begin(now, a.Counters, 0)
	defer s.end()
	for i := range s.cursors {
		c := &s.cursors[i]
		c.Reading = store.Reading{}
		if c.appliesTo(replay) {
			s.read(c)
			s.judge(c)
		}
		take = take && (!c.Refused || c.Shadow)
	}
	for i := range s.cursors {
		if c := &s.cursors[i]; take && !c.Refused && c.appliesTo(replay) {
			s.charge(c)
		}
	}
	if take && a.Meter != nil {
		s.meter(a.Meter, a.Usage(s.usage, 1))
	}
	return take
}

// appliesTo is false for a replay at the counters that are about the server's work.
func (c *cursor) appliesTo(replay bool) bool {
	return !replay || c.Kind != store.Slot && c.Kind != store.Breaker
}

// follow takes over a call that a shared store has decided. See store.Admission.Decided.
func (cs *counters) follow(now time.Time, a *store.Admission) {
	s := cs.begin(now, a.Counters, 0)
	defer s.end()
	for i := range s.cursors {
		c := &s.cursors[i]
		seen := c.Reading
		c.Reading = store.Reading{}
		s.read(c)
		if !a.Dry && !seen.Refused {
			s.charge(c)
		}
		if c.Kind == store.Spend && !c.Overflow && (c.Used != seen.Used || c.Granted != seen.Granted) {
			c.tally = s.write(c.place, c.tally, false)
			arithmeticOf(c.Counter).level(c, &seen)
		}
	}
}

// read finds a counter's tally, and what it holds.
func (s *step) read(c *cursor) {
	c.tally = c.findLocked()
	if c.tally == nil && c.full && c.Kind != store.Breaker {
		c.Overflow = true
		if !c.IsBalance() {
			c.id = overflowID
			c.tally = c.findLocked()
		}
	}
	switch c.Kind {
	case store.Spend:
		arithmeticOf(c.Counter).read(c)
	case store.Slot:
		readSlots(c)
	case store.Repeat:
		readRepeats(c)
	case store.Breaker:
	}
}

// judge follows read. It finds whether the counter refuses the call, and for how long.
func (s *step) judge(c *cursor) {
	if c.Kind == store.Breaker {
		s.judgeBreaker(c)
		return
	}
	if c.Overflow && c.IsBalance() {
		c.Refused = true
		return
	}
	cost, capacity := max(c.Cost, 1), c.Capacity()
	wanted := c.Ahead + cost
	c.Refused = c.Used+wanted > capacity && (capacity == 0 || s.callsInPrompt(c) == 0)
	switch {
	case !c.Refused || cost > capacity:
	case c.Kind == store.Slot:
		c.Wait = c.Reset
	default:
		c.Wait = arithmeticOf(c.Counter).wait(c, wanted)
	}
}

// charge follows read, and takes the call's cost.
func (s *step) charge(c *cursor) {
	if c.Prompt.Calls > 0 && s.countInPrompt(c) {
		c.Receipt = max(c.expiry, c.ends) / int64(c.Window.Grain())
		return
	}
	c.Charged = true
	switch c.Kind {
	case store.Spend:
		s.change(c, c.Cost)
	case store.Slot:
		s.takeSlot(c)
	case store.Repeat:
		s.beginRepeat(c)
	case store.Breaker:
		s.passBreaker(c)
	}
}

// change follows read. It adds an amount to a Spend counter, or gives a negative one back under its receipt.
func (s *step) change(c *cursor, amount int64) {
	if amount == 0 || amount < 0 && c.tally == nil {
		return
	}
	before := c.Used
	c.tally = s.write(c.place, c.tally, c.Durable())
	arithmeticOf(c.Counter).change(c, amount)
	c.Added = c.Used - before
}

// settle ends a call. undo gives back every charge, for a call that could not go on after all.
func (cs *counters) settle(now time.Time, a *store.Admission, end *store.Settlement, undo bool) {
	s := cs.beginSome(now, a.Counters, 0, func(c *store.Counter) bool {
		return !undo && c.Kind == store.Spend && c.Correction(end) == 0 && !c.LeavesPrompt(end.Outcome)
	})
	defer s.end()
	for i := range s.cursors {
		c := &s.cursors[i]
		// The admission must stay as it is, so the step works on a copy.
		s.scratch = *c.Counter
		c.Counter = &s.scratch
		c.Refund = c.Refund || undo
		if c.Overflow {
			c.id = overflowID
		}
		c.tally = c.findLocked()
		if s.settleCounter(c, end) && end.Readings != nil {
			end.Readings[c.index] = c.Reading
		}
	}
	switch {
	case a.Meter == nil:
	case undo:
		s.meter(a.Meter, a.Usage(s.usage, -1))
	default:
		s.meter(a.Meter, a.Corrections(s.usage, end))
	}
}

// settleCounter reports whether it has left a new reading in the counter.
func (s *step) settleCounter(c *cursor, end *store.Settlement) bool {
	switch {
	case c.Kind == store.Spend:
		amount := c.Correction(end)
		if c.LeavesPrompt(end.Outcome) {
			amount = s.leavePrompt(c)
		}
		if amount != 0 {
			s.correct(c, amount)
		}
		return amount != 0
	case !c.Charged:
	case c.Kind == store.Slot:
		s.freeSlot(c, end.Outcome)
	case c.Kind == store.Repeat:
		s.endRepeat(c, end)
	case c.Kind == store.Breaker:
		s.settleBreaker(c, end)
		return true
	}
	return false
}

// correct changes a Spend counter whatever its limit, and gives it the reading after that.
func (s *step) correct(c *cursor, amount int64) {
	c.Reading = store.Reading{Receipt: c.Receipt}
	arithmeticOf(c.Counter).read(c)
	s.change(c, min(amount, max(store.MaxUsed-c.Used, 0)))
}

func (cs *counters) reset(now time.Time, a *store.Admission) {
	s := cs.begin(now, slices.Clone(a.Counters), 0)
	defer s.end()
	for i := range s.cursors {
		c := &s.cursors[i]
		switch {
		case c.IsBalance():
			continue
		case c.Kind == store.Spend:
			s.giveAllBack(c)
		case c.Kind == store.Breaker:
			s.saveBreaker(c, c.place, breakerState{})
			s.saveBreaker(c, s.ownBreaker(c), breakerState{})
		default:
			s.clear(c.place, false)
		}
		if c.Prompt.Calls > 0 {
			s.clear(s.promptOf(c), c.Durable())
		}
	}
}

// giveAllBack empties a Spend counter. A quota keeps its grants, and the end of its period.
func (s *step) giveAllBack(c *cursor) {
	if c.Window.Period == "" {
		s.clear(c.place, false)
		return
	}
	c.tally, c.Receipt = c.findLocked(), math.MaxInt64
	s.correct(c, -math.MaxInt64)
}

func (s *step) clear(p place, durable bool) {
	if t := p.findLocked(); t != nil {
		s.write(p, t, durable).clear()
	}
}
