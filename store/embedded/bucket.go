package embedded

import (
	"math/bits"
	"time"

	"mcplimit/store"
)

const (
	microsecond = int64(time.Microsecond)
	// longestRefill bounds how long a bucket that is deep in debt takes to fill, in microseconds. It is 95 years.
	longestRefill = 3_000_000_000_000_000
)

// bucket is the arithmetic of a token bucket. Its one entry has the tokens that were missing at the
// last change, and expires when the bucket is full again. It counts in microseconds, as the script does.
type bucket struct{}

type bucketState struct {
	// at is the microsecond of the last change.
	at int64
	// part is how much of the next token had come back then. A whole token is the span's microseconds.
	part int64
}

func (*bucketState) keptUntil() int64 { return 0 }

func (b *bucketState) encode(out []byte) []byte { return appendState(out, bucketTag, b.at, b.part) }

// mulDiv returns (a*b + add) / divisor and the remainder. The quotient stops at store.MaxUsed.
// No argument is negative.
//
//nolint:gosec // as said
func mulDiv(a, b, add, divisor int64) (quotient, remainder int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	low, carry := bits.Add64(low, uint64(add), 0)
	if high+carry >= uint64(divisor) {
		return store.MaxUsed, 0
	}
	q, r := bits.Div64(high+carry, low, uint64(divisor))
	return int64(min(q, store.MaxUsed)), int64(r)
}

// refillOf returns how many tokens come back in how many microseconds.
func refillOf(c *cursor) (tokens, span int64) {
	return min(max(c.Limit, 1), store.MaxAmount), max(c.Window.Span.Microseconds(), 1)
}

func (b bucket) read(c *cursor) {
	now := c.at / microsecond
	c.Used, c.refilled = 0, bucketState{at: now}
	t := c.tally
	if t != nil {
		t.expire(c.at)
		c.Used = t.total
	}
	if c.Used > 0 {
		b.refill(c, now)
	}
	c.Reset = b.until(c, min(c.Used, 1))
}

// refill takes the tokens that have come back since the last change out of Used.
func (b bucket) refill(c *cursor, now int64) {
	last, ok := c.tally.state.(*bucketState)
	if !ok || last.at > now+clockSlack.Microseconds() {
		b.save(c) // The rate has only now become a bucket, or the clock was far ahead.
		return
	}
	tokens, span := refillOf(c)
	c.refilled.at = max(now, last.at)
	back, part := mulDiv(c.refilled.at-last.at, tokens, last.part, span)
	c.Used = max(c.Used-back, 0)
	if c.Used > 0 {
		c.refilled.part = part
	}
}

// until returns the time until so many tokens have come back.
func (bucket) until(c *cursor, count int64) time.Duration {
	if count <= 0 {
		return 0
	}
	tokens, span := refillOf(c)
	wait, _ := mulDiv(count-1, span, span-c.refilled.part+tokens-1, tokens) // rounded up
	return time.Duration((min(wait, longestRefill)+c.refilled.at)*microsecond - c.at)
}

func (b bucket) wait(c *cursor, wanted int64) time.Duration { return b.until(c, wanted-c.Left()) }

func (b bucket) change(c *cursor, amount int64) {
	c.Used = max(c.Used+amount, 0)
	b.save(c)
}

func (b bucket) level(c *cursor, seen *store.Reading) {
	c.Used = seen.Used
	b.save(c)
}

// save makes the tally hold the cursor's tokens.
func (b bucket) save(c *cursor) {
	c.Reset = b.until(c, min(c.Used, 1))
	c.tally.clear()
	if c.Used > 0 {
		c.tally.add(c.at+int64(b.until(c, c.Used)), c.Used, 1)
		*stateOf[bucketState](c.tally) = c.refilled
	}
}
