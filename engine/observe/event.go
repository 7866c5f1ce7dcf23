package observe

import (
	"time"

	"mcplimit/policy/identity"
)

// EventType says what has happened. It is the type of the webhook that reports it.
type EventType string

// The types of event.
const (
	ThresholdCrossed EventType = "threshold.crossed"
	BalanceEmpty     EventType = "balance.empty"
	BreakerOpened    EventType = "breaker.opened"
	CallerBlocked    EventType = "caller.blocked"
	CallerUnblocked  EventType = "caller.unblocked"
)

// Event is something that the operator's own systems may want to act on. It is
// raised once, by the call or the command that causes it. A field that does not apply is zero.
type Event struct {
	Type         EventType
	Policy, Rule string
	// Caller is whose counter or block it is, as Caller.ShowOf returns it. It is empty if all callers share the counter.
	Caller      []identity.Shown
	Limit, Used int64
	// Threshold is the percentage of the limit that was crossed.
	Threshold float64
	// Until is when the allowance resets, or when the pause or the block ends.
	Until time.Time
	// Reason is what the operator gave for a block.
	Reason string
}
