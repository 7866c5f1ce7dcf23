package store

import "time"

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Succeeded Outcome = iota // a key keeps the answer
	Failed                   // the server says that it did not work: refund, and free the key
	Broken                   // the server failed, perhaps halfway: refund, but the key is Unknown
	Deferred                 // the caller is to send it again: free the key
	Abandoned                // no answer was seen: slots linger, and the key is Unknown
	// NotRun is for a call that certainly never reached the server. Its key and slots
	// are free at once, and it is no repeat. Every quota gives it back, and a rate does
	// under Refund. It leaves its prompt, and a prompt with no call left is given back.
	NotRun
)

// FreesKey reports whether the call's idempotency keys may be used again.
func (o Outcome) FreesKey() bool { return o == Failed || o == Deferred || o == NotRun }

// Health is what the end of a call shows of the server. Only a Breaker reads it.
type Health uint8

// The states of health.
const (
	Unseen      Health = iota // nothing is known, as when the client left first
	Healthy                   // it answered
	Failing                   // it answered with a 5xx status or a 429, or not in time
	Unreachable               // the proxy could not connect, which is no caller's fault
)

// Settlement ends a call.
type Settlement struct {
	Outcome Outcome
	Answer  string
	// Result tells the results of a Repeat apart. Zero leaves the count as it is.
	Result Digest
	// Costs replace what the call reserved at Provisional counters. Use SetCost.
	Costs []Cost

	Health Health
	// RetryAfter, for a server that is Failing, opens a Breaker at once and for this long.
	RetryAfter time.Duration

	// Readings is nil, or has one zero element for each of the call's counters. Settle then fills in those of
	// the Spend counters whose amount it changes, and of Breakers. They stay zero if the store does not answer.
	Readings []Reading
}

// Cost is what a call costs in the end, at its counter with this scope.
type Cost struct {
	Scope  string
	Amount int64
}

// SetCost sets the final cost at the call's counter with this scope. A cost of 0 is a refund.
// An amount below 0 is taken as 0, and one above MaxAmount as that.
func (s *Settlement) SetCost(scope string, amount int64) {
	for i := range s.Costs {
		if s.Costs[i].Scope == scope {
			s.Costs[i].Amount = amount
			return
		}
	}
	s.Costs = append(s.Costs, Cost{scope, amount})
}

// GivesBack reports whether a Spend counter returns the cost of a call that ends with this outcome.
func (c *Counter) GivesBack(o Outcome) bool {
	if o == NotRun {
		return c.Refund || c.Window.Period != ""
	}
	return c.Refund && (o == Failed || o == Broken)
}

// FinalCost returns what a call with this settlement is charged at a Spend counter in the end.
func (c *Counter) FinalCost(s *Settlement) int64 {
	if !c.Charged || c.GivesBack(s.Outcome) {
		return 0
	}
	for _, cost := range s.Costs {
		if c.Provisional && cost.Scope == c.Key.Scope {
			return min(max(cost.Amount, 0), MaxAmount)
		}
	}
	return c.Cost
}

// Correction returns what a settlement adds to a Spend counter. It is negative if something is given back.
func (c *Counter) Correction(s *Settlement) int64 {
	if !c.Charged {
		return 0
	}
	return c.FinalCost(s) - c.Cost
}

// LeavesPrompt reports whether a call with this outcome is taken out of its prompt. The prompt is given
// back when its last call leaves, which need not be the one that was charged.
func (c *Counter) LeavesPrompt(o Outcome) bool {
	return o == NotRun && c.Prompt.Calls > 0 && !c.Refused && c.GivesBack(o)
}
