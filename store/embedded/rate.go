package embedded

import (
	"time"

	"mcplimit/store"
)

// slidingWindow is the arithmetic of a rate. Each amount is an entry, which expires a span after it was spent.
type slidingWindow struct{}

func (slidingWindow) read(c *cursor) {
	t := c.tally
	if t == nil {
		return
	}
	t.expire(c.at)
	t.clamp(c.expiry + int64(clockSlack))
	c.Used, c.Reset = t.total, t.until(c.at, 1)
}

func (slidingWindow) wait(c *cursor, wanted int64) time.Duration {
	// Each full allowance that the waiters ahead will spend adds a span.
	rounds := (wanted - 1) / c.Limit
	wait := time.Duration(rounds) * c.Window.Span
	if c.tally != nil {
		wait += c.tally.until(c.at, c.Used+wanted-(rounds+1)*c.Limit)
	}
	return wait
}

func (slidingWindow) change(c *cursor, amount int64) {
	t := c.tally
	if amount > 0 {
		c.Receipt = t.add(c.expiry, amount, c.Window.Grain())
	} else {
		t.refund(c.Receipt, -amount, c.Window.Grain())
	}
	c.Used, c.Reset = t.total, t.until(c.at, 1)
}

// level does not know when a missing amount was spent, so that gets the latest expiry.
// A surplus goes from the oldest entries.
func (slidingWindow) level(c *cursor, seen *store.Reading) {
	t := c.tally
	if seen.Used > t.total {
		t.add(c.expiry, seen.Used-t.total, c.Window.Grain())
	}
	for t.total > seen.Used {
		t.take(0, t.total-seen.Used)
	}
}
