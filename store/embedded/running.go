package embedded

import "mcplimit/store"

// Slots and repeats follow calls while they run. A tally's running keeps it in the table meanwhile.

// readSlots counts the running calls, and the entries, which are slots that linger.
func readSlots(c *cursor) {
	if t := c.tally; t != nil {
		t.expire(c.at)
		c.Used, c.Reset = t.used(), t.until(c.at, 1)
	}
}

func (s *step) takeSlot(c *cursor) {
	s.writeLocked(c.place, c.tally, false).running++
	c.Used++
}

func (s *step) freeSlot(c *cursor, outcome store.Outcome) {
	t := s.writeLocked(c.place, c.tally, false)
	t.expire(c.at)
	t.running--
	if outcome == store.Abandoned && c.Linger > 0 {
		t.add(c.at+int64(c.Linger), 1, store.Window{Span: c.Linger}.Grain())
	}
}

// digestState is the call and the result that the entries of a Repeat count.
// Under the ID of an adjustment, call is its fingerprint.
type digestState struct{ call, result store.Digest }

func (*digestState) keptUntil() int64 { return 0 }

func (d *digestState) encode(out []byte) []byte {
	out = append(out, d.call[:]...)
	return append(out, d.result[:]...)
}

// repeatsOf returns the state of a tally that counts this very call, or else nil.
func repeatsOf(c *cursor) *digestState {
	if c.tally == nil {
		return nil
	}
	if last, ok := c.tally.state.(*digestState); ok && last.call == c.Call {
		return last
	}
	return nil
}

func readRepeats(c *cursor) {
	if repeatsOf(c) != nil {
		slidingWindow{}.read(c)
	}
}

// beginRepeat counts nothing yet, since that depends on the call's result.
func (s *step) beginRepeat(c *cursor) {
	c.tally = s.write(c.place, c.tally, false)
	c.tally.running++
	if repeatsOf(c) == nil {
		c.tally.clear()
		c.tally.state = &digestState{call: c.Call}
	}
}

func (s *step) endRepeat(c *cursor, end *store.Settlement) {
	t := s.write(c.place, c.tally, false)
	t.expire(c.at)
	t.running--
	last := repeatsOf(c)
	if end.Outcome == store.NotRun || end.Result == (store.Digest{}) || last == nil {
		return
	}
	if last.result != end.Result {
		t.clear()
		last.result = end.Result
	}
	t.add(c.expiry, 1, c.Window.Grain())
}
