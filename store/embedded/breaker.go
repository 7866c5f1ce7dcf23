package embedded

import (
	"time"

	"mcplimit/store"
)

// breakerState is one half of a breaker: the state of one caller, or the one that all share.
// It is closed while until is 0, and open before until. After that the next call may try.
type breakerState struct {
	keep     int64
	failures int64
	until    int64
	// caller is used only in the shared half. While that is closed, it is the one caller who
	// has failed, or severalCallers. While it is open, it is the caller whose try failed last.
	caller int64
}

const severalCallers = -1

func (b *breakerState) keptUntil() int64 { return b.keep }

func (b *breakerState) encode(out []byte) []byte {
	return appendState(out, breakerTag, b.keep, b.failures, b.until, b.caller)
}

func (s *step) ownBreaker(c *cursor) place { return place{s.secondOf(c.scope, "/callers"), c.Caller} }

// readBreaker returns copies of both halves.
func (s *step) readBreaker(c *cursor) (own, all breakerState) {
	read := func(p place) breakerState {
		if t := p.findLocked(); t != nil {
			if b, ok := t.state.(*breakerState); ok && b.keep > c.at {
				return *b
			}
		}
		return breakerState{}
	}
	return read(s.ownBreaker(c)), read(c.place)
}

// saveBreaker writes one half. A rule that has no room for another key does not record it.
func (s *step) saveBreaker(c *cursor, p place, b breakerState) {
	t := p.findLocked()
	if t == nil && (b.failures == 0 || s.full(p.scope)) {
		return
	}
	t = s.write(p, t, false)
	if b.failures == 0 {
		t.state = nil
		return
	}
	b.keep = max(b.until, c.at) + int64(store.BreakerMemory)
	*stateOf[breakerState](t) = b
}

func (s *step) judgeBreaker(c *cursor) {
	own, all := s.readBreaker(c)
	c.describeBreaker(own, all)
	c.Refused = c.Reset > 0 || c.Limit == 0
	c.Wait = c.Reset
}

func (c *cursor) describeBreaker(own, all breakerState) {
	c.Used, c.ForAll = own.failures, all.until > c.at
	if c.ForAll {
		c.Used = all.failures
	}
	c.Reset = time.Duration(max(own.until, all.until, c.at) - c.at)
}

// passBreaker makes an admitted call the one that tries, where a pause is over. The others
// are refused for another pause, so a try that is never settled holds nobody up for longer.
func (s *step) passBreaker(c *cursor) {
	own, all := s.readBreaker(c)
	try := func(p place, b breakerState, bit int64) {
		if b.until != 0 {
			b.until = c.at + int64(c.Pause)
			s.saveBreaker(c, p, b)
			c.Receipt |= bit
		}
	}
	try(s.ownBreaker(c), own, store.TriesForCaller)
	try(c.place, all, store.TriesForAll)
}

func (s *step) settleBreaker(c *cursor, end *store.Settlement) {
	own, all := s.readBreaker(c)
	newOwn, newAll := own, all
	triesOwn, triesAll := c.Receipt&store.TriesForCaller != 0, c.Receipt&store.TriesForAll != 0
	if end.Health == store.Failing || end.Health == store.Unreachable {
		newOwn.fail(c, end, triesOwn, true)
		newAll.failForAll(c, end, triesAll, newOwn.until != 0)
	} else {
		newOwn.pass(c, end.Health, triesOwn)
		newAll.pass(c, end.Health, triesAll)
	}
	if newOwn != own {
		s.saveBreaker(c, s.ownBreaker(c), newOwn)
	}
	if newAll != all {
		s.saveBreaker(c, c.place, newAll)
	}
	c.Reading = store.Reading{Opened: own.until == 0 && newOwn.until != 0 || all.until == 0 && newAll.until != 0}
	c.describeBreaker(newOwn, newAll)
}

// pass takes in a call that did not fail. Once the breaker is open, only the call that tries has a say.
func (b *breakerState) pass(c *cursor, health store.Health, tries bool) {
	switch {
	case health == store.Healthy && (tries || b.until == 0):
		*b = breakerState{}
	case tries && b.until != 0:
		b.until = c.at // Nothing was learnt, so the next call may try.
	}
}

// fail takes in a failure. A closed breaker opens only with mayOpen.
func (b *breakerState) fail(c *cursor, end *store.Settlement, tries, mayOpen bool) {
	b.failures++
	until := c.at + int64(c.Pause)
	if end.RetryAfter > 0 {
		until = c.at + int64(end.RetryAfter)
	}
	switch {
	case b.until == 0:
		if mayOpen && (b.failures >= c.Limit || end.RetryAfter > 0) {
			b.until = until
		}
	case tries:
		b.until = until
	case end.RetryAfter > 0:
		b.until = max(b.until, until)
	}
}

// failForAll is fail for the shared half. shutOut says that the caller's own half is open.
func (b *breakerState) failForAll(c *cursor, end *store.Settlement, tries, shutOut bool) {
	caller, unreachable := c.CallerNumber(), end.Health == store.Unreachable
	if b.until == 0 {
		if b.failures > 0 && b.caller != caller || unreachable {
			caller = severalCallers
		}
		b.caller = caller
		b.fail(c, end, false, caller == severalCallers)
		return
	}
	if !tries {
		b.fail(c, end, false, true)
		return
	}
	if b.caller == caller && shutOut && !unreachable {
		b.until = c.at // A caller who always fails, and always asks first, must not keep the others out.
		return
	}
	b.caller = caller
	b.fail(c, end, true, true)
}
