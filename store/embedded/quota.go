package embedded

import (
	"time"

	"mcplimit/store"
)

// quota is the arithmetic of periods. What the running period has used is one entry, which expires at its end.
// A balance is a quota whose period never ends.
type quota struct{}

// periodState is kept only for a period that has grants, or whose anchor can move.
type periodState struct {
	keep    int64
	end     int64
	granted int64
	// spent repeats the entry's amount, since the next period needs it after the entry has expired.
	spent int64
	// tentative is set while only tentative windows have seen the period.
	tentative bool
}

func (p *periodState) keptUntil() int64 { return p.keep }

func (p *periodState) encode(out []byte) []byte {
	tag := byte(periodTag)
	if p.tentative {
		tag = tentativeTag
	}
	return appendState(out, tag, p.keep, p.end, p.granted, p.spent)
}

func (q quota) read(c *cursor) {
	c.Used, c.Granted, c.ends = 0, 0, c.expiry
	if t := c.tally; t != nil {
		q.readTally(c, t)
	}
	q.setReset(c)
}

func (q quota) readTally(c *cursor, t *tally) {
	t.expire(c.at)
	p, _ := t.state.(*periodState)
	running := p != nil && p.end > c.at
	if running {
		c.ends, c.Granted = p.end, p.granted
	}
	if n := len(t.entries); n > 0 {
		c.ends, c.Used = t.entries[n-1].expiry, t.total
	} else if p != nil && !running && c.Window.Movable && !c.Window.Tentative && p.end > c.start {
		// The anchor has moved, so that this period overlaps the last. The share is rounded up.
		overlap, length := (p.end-c.start)/microsecond, (c.expiry-c.start)/microsecond
		c.Used, _ = mulDiv(p.spent, overlap, length-1, length)
	}
	if running && p.tentative && !c.Window.Tentative {
		c.ends = c.expiry
		q.save(c)
	}
	if c.ends > c.expiry {
		latest := c.Window.LatestEnd(time.Unix(0, c.at), clockSlack).UnixNano()
		if c.ends > latest {
			c.ends = latest
			q.save(c)
		}
	}
}

func (quota) setReset(c *cursor) {
	c.Reset = 0
	if c.Used > 0 && !c.IsBalance() {
		c.Reset = time.Duration(c.ends - c.at)
	}
}

func (quota) wait(c *cursor, wanted int64) time.Duration {
	if c.IsBalance() || max(c.Cost, 1) > c.Limit {
		return 0
	}
	// Each full allowance that the waiters ahead will spend adds a period.
	rounds := (wanted - max(c.Left(), 0) - 1) / c.Limit
	return time.Duration(c.ends - c.at + rounds*(c.expiry-c.start))
}

func (q quota) change(c *cursor, amount int64) {
	if amount > 0 {
		c.Receipt = c.ends
	}
	// Nothing is given back if the period that was charged is over.
	if used := max(c.Used+amount, 0); used != c.Used && c.ends <= c.Receipt {
		c.Used = used
		q.save(c)
	}
}

func (q quota) level(c *cursor, seen *store.Reading) {
	c.Used, c.Granted = seen.Used, seen.Granted
	if c.Window.Movable && seen.Reset > 0 {
		c.ends = c.at + int64(seen.Reset)
	}
	q.save(c)
}

// isSettled reports whether a period is running whose end is not tentative.
func (quota) isSettled(t *tally, now int64) bool {
	if p, ok := t.state.(*periodState); ok && p.end > now {
		return !p.tentative
	}
	return len(t.entries) > 0
}

// save makes the tally hold the cursor's period.
func (q quota) save(c *cursor) {
	q.setReset(c)
	t := c.tally
	tentative := c.Window.Tentative && !q.isSettled(t, c.at)
	t.clear()
	if c.Used > 0 {
		t.add(c.ends, c.Used, 1)
	}
	if c.Granted == 0 && !c.Window.Movable {
		t.state = nil
		return
	}
	p := stateOf[periodState](t)
	*p = periodState{keep: c.ends, end: c.ends, granted: c.Granted, spent: c.Used, tentative: tentative}
	if c.Window.Movable { // The next period may be somewhat longer than this one.
		p.keep += (c.expiry - c.start) / 4 * 5
	}
}
