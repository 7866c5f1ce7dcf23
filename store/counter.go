package store

import (
	"encoding/binary"
	"time"
)

const (
	// MaxAmount is the most that one change may add to a counter, and the most that its grants may add up to.
	MaxAmount = 1_000_000_000_000_000
	// MaxUsed is where the amount that a counter has used stops growing.
	MaxUsed = 4 * MaxAmount
)

// Kind says what a counter counts.
type Kind uint8

// The kinds of counter.
const (
	Spend  Kind = iota // cost within a Window
	Slot               // running calls; a replay takes none
	Repeat             // identical calls with identical results within a Window

	// Breaker counts the server's failures in a row, for the Caller and for all who share the Key. At Limit
	// failures it opens, and refuses calls for Pause. Then one call is let through: its success closes the
	// breaker, and its failure opens it again. The failures of one caller open it only for that caller.
	// It opens for all if they are those of several callers, or if the server is Unreachable.
	Breaker
)

// Counter is one limit on a call. The counters of a call have different scopes.
type Counter struct {
	Key  Key
	Kind Kind
	// Shadow makes the counter unable to refuse. It is charged when the call is
	// admitted and it would not have refused.
	Shadow bool
	// Refund returns the cost if the call is settled as Failed, Broken or NotRun.
	Refund bool
	// Provisional says that Cost is a reservation, which Settlement.Costs may replace.
	Provisional bool
	// Attempts marks a Spend counter for ChargeAttempt.
	Attempts bool

	Window Window
	Limit  int64
	// Cost is at least 1, except that a Spend counter takes 0 for a call which passes while anything is left.
	Cost int64
	// Ahead is the cost of the waiters whose turn comes before this call's.
	Ahead int64
	// Burst makes a rate a token bucket of this size, which Limit refills in each Span.
	Burst int64
	// Linger keeps a Slot this long after the call is settled as Abandoned.
	Linger time.Duration
	// Prompt, if it has Calls, makes only the first call of each prompt count.
	// A Capacity of 0 refuses the others too.
	Prompt Prompt
	// Call tells the calls of a Repeat apart.
	Call Digest
	// Caller names the caller's own state in a Breaker. It must differ for each Key.
	Caller Digest
	// Pause is how long a Breaker stays open.
	Pause time.Duration

	Reading
}

// Durable reports whether every change to the counter must outlive a kill of the process, and
// must reach a shared store exactly once. Both stores ask only this, so a new kind needs nothing else.
func (c *Counter) Durable() bool { return c.Window.Period != "" }

// IsBalance reports whether the counter is credit that never resets.
func (c *Counter) IsBalance() bool { return c.Window.Period == Lifetime }

// NeedsSettling reports whether a call that was charged at this counter has to be settled.
func (c *Counter) NeedsSettling() bool { return c.Kind != Spend || c.Refund || c.Provisional }

// Capacity returns the most that the counter lets be used: a bucket's size, or else the limit with its grants.
func (c *Counter) Capacity() int64 {
	if c.Burst > 0 && c.Limit > 0 {
		return c.Burst
	}
	return max(c.Limit+c.Granted, c.Limit) // The sum may overflow.
}

// Left returns what can still be spent. It is negative if final costs have taken the counter past its limit.
func (c *Counter) Left() int64 { return c.Capacity() - c.Used }

// Hopeless reports whether the counter has refused a call that no wait would let pass.
func (c *Counter) Hopeless() bool {
	if c.Kind == Slot {
		return c.Refused && c.Cost > c.Limit
	}
	return c.Refused && c.Wait == 0
}

// Prompt groups up to Calls admitted calls, each at most Gap after the last.
type Prompt struct {
	ID    Digest
	Calls int64
	Gap   time.Duration
}

// Reading is what a step found in a counter, and what it did there.
type Reading struct {
	Refused bool
	// Charged is set if the cost was taken.
	Charged bool
	// Overflow is set if the rule has too many keys, and the counter that its
	// newcomers share stood in. A balance refuses them instead.
	Overflow bool
	// ForAll is set if a Breaker is open for all callers.
	// Opened is set if it was closed, and this settlement has opened it.
	ForAll, Opened bool

	// Used includes this step's change. For a Breaker it is the failures in a row.
	Used int64
	// Added is by how much this step changed Used at a Spend counter.
	Added int64
	// Granted is what grants have added to a balance, or to this period of a quota.
	Granted int64
	// Wait is the time until a refused call would pass. It is 0 if the call
	// never can. For a Slot it is only when a lingering one comes back, if any.
	Wait time.Duration
	// Reset is the time until the oldest of what is used comes back. It is 0 if nothing will.
	Reset time.Duration
	// Receipt is the store's note of where the cost went, or where that of the call's prompt is.
	Receipt int64
}

// Crosses reports whether this step took Used from below a threshold to it or beyond. The steps on a counter
// are atomic, so exactly one of them does, until Used falls below the threshold again.
func (r *Reading) Crosses(threshold int64) bool {
	return r.Used-r.Added < threshold && threshold <= r.Used
}

// BreakerMemory is how long a Breaker remembers failures after the last of them, or after its pause.
const BreakerMemory = time.Hour

// The Receipt of a Breaker has these bits if the call is the one that is let through to try.
const (
	TriesForCaller = 1 << iota
	TriesForAll
)

// CallerNumber returns a positive number that stands for the Caller in the state which all callers of a Breaker share.
func (c *Counter) CallerNumber() int64 {
	return int64(binary.BigEndian.Uint64(c.Caller[:])>>16) + 1
}
