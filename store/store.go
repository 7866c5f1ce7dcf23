// Package store is the contract between limits and the place that keeps their
// state. Package storetest holds every implementation to it.
package store

import (
	"errors"
	"time"
)

// Store keeps counters, slots and idempotency records. It is safe for
// concurrent use. It takes the time as an argument, unless it has a clock of
// its own, and puts up with calls that arrive slightly out of order.
type Store interface {
	// Admit checks everything that a call needs and then takes all of it, or
	// nothing. It writes its findings into a. A claim is durable when Admit
	// returns. After an error nothing has been taken, but see ErrUnanswered.
	Admit(now time.Time, a *Admission) error
	// Settle ends an admitted call, and must be called at most once for it. A
	// call with only Spend counters and no refund need not be settled, but may be,
	// as NotRun. An answer is durable when Settle returns; after an error, counters
	// and slots are settled and the claims' outcome is unknown. Settle does not change a.
	Settle(now time.Time, a *Admission, s Settlement) error
	// MayBlock reports whether Admit or Settle of a can wait for a disk or the
	// network. If it is false, they take only locks that nobody holds across I/O.
	MayBlock(a *Admission) bool
	// Reset gives back what the counters of a have spent, ends their prompts and
	// frees their lingering slots. Running calls keep theirs, and records stay.
	Reset(now time.Time, a *Admission) error
	// Close makes all counts durable and releases the store.
	Close() error
}

// The defaults for how many counters one rule may have, and for the bytes of all records.
const (
	DefaultMaxKeys        = 1_000_000
	DefaultMaxRecordBytes = 1 << 30
)

// ErrFull is returned by Admit when there is no room for another record.
var ErrFull = errors.New("the store for idempotency records is full")

// ErrDown is returned, without any wait, by a shared store that is known not to answer.
var ErrDown = errors.New("the store cannot be reached")

// ErrUnanswered is wrapped by an error after which the store may have acted all the same.
// A shared store takes that back once it can.
var ErrUnanswered = errors.New("the store did not answer")

// Digest is a hash of values that the store never sees.
type Digest = [16]byte

// Key names a counter or a record.
type Key struct {
	// Scope names the policy, the rule, its kind and its span.
	Scope string
	ID    Digest
}

// Admission is one call's request to the store, and the answer.
type Admission struct {
	Counters []Counter
	Claims   []Claim
	// Shard is the same for all calls that can share a counter or a claim.
	Shard Digest
	// Dry asks only for the findings.
	Dry bool
	// Standby lets a store that is shared decide on this replica's own counts
	// while it cannot be reached. It never does so for a call with claims.
	Standby bool
	// Decided says that the counters hold the readings of a shared store, which has decided the call. The store
	// that stands by for it refuses nothing: it charges the counters that were not refused, unless Dry is
	// set, and then makes each Spend counter hold what the shared store has found.
	Decided bool
	// Arrival is when a call that has waited joined its queue, on the Fleet's clock.
	Arrival int64

	// Admitted is set by Admit if the call was charged.
	Admitted bool
	// Ticket is the store's note of the call.
	Ticket uint64
}

// Replay returns the claim whose stored answer stands for the call, or nil.
func (a *Admission) Replay() *Claim {
	for i := range a.Claims {
		if a.Claims[i].State == Done {
			return &a.Claims[i]
		}
	}
	return nil
}

// Kind says what a counter counts.
type Kind uint8

// The kinds of counter.
const (
	Spend  Kind = iota // cost within a Window
	Slot               // running calls; a replay takes none
	Repeat             // identical calls with identical results within a Window
)

// Counter is one limit on a call. The counters of a call have different keys.
type Counter struct {
	Key    Key
	Kind   Kind
	Window Window
	Limit  int64
	Cost   int64 // at least 1
	// Ahead is the cost of the waiters whose turn comes before this call's.
	Ahead int64
	// Shadow makes the counter unable to refuse. It is charged when the call is
	// admitted and it would not have refused.
	Shadow bool
	// Refund returns the cost if the call is settled as Failed, Broken or NotRun.
	Refund bool
	// Linger keeps a Slot this long after the call is settled as Abandoned.
	Linger time.Duration
	// Prompt, if it has Calls, makes only the first call of each prompt count.
	// A Limit of 0 refuses the others too.
	Prompt Prompt
	// Call tells the calls of a Repeat apart.
	Call Digest

	Reading
}

// Durable reports whether every change to the counter must outlive a kill of the process, and
// must reach a shared store exactly once. Both stores ask only this, so a new kind needs nothing else.
func (c *Counter) Durable() bool { return c.Window.Period != "" }

// GivesBack reports whether a Spend counter returns the cost of a call that ends with this outcome.
func (c *Counter) GivesBack(o Outcome) bool {
	if o == NotRun {
		return c.Refund || c.Window.Period != ""
	}
	return c.Refund && (o == Failed || o == Broken)
}

// Prompt groups up to Calls admitted calls, each at most Gap after the last.
type Prompt struct {
	ID    Digest
	Calls int64
	Gap   time.Duration
}

// Reading is what Admit found in a counter.
type Reading struct {
	Refused bool
	// Used includes this call if it was charged.
	Used int64
	// Wait is the time until a refused call would pass. It is 0 if the call
	// never can. For a Slot it is only when a lingering one comes back, if any.
	Wait time.Duration
	// Reset is the time until the oldest of what is used comes back.
	Reset time.Duration
	// Overflow is set if the rule has too many keys, and the counter that its
	// newcomers share stood in.
	Overflow bool
	// Charged is set if the cost was taken. Receipt is the store's note of
	// where the cost went, or where that of the call's prompt is.
	Charged bool
	Receipt int64
}

// Forever is the Keep of a record that never expires.
const Forever time.Duration = -1

// Claim asks for the right to run a change once.
type Claim struct {
	Key       Key
	Arguments Digest
	Keep      time.Duration

	// State is set by Admit, and so is Answer if it is Done and the call is admitted.
	State  State
	Answer string
}

// State is what is known of a change.
type State uint8

// The states. A call is admitted only if all its claims are Fresh or Done.
const (
	Fresh    State = iota // it has not been tried
	Done                  // it ran; Answer is "" if that was too large to keep
	Running               // another call is making it
	Unknown               // it was started and never seen to end
	Conflict              // the key was used with other arguments
)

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

// Settlement ends a call.
type Settlement struct {
	Outcome Outcome
	Answer  string
	// Result tells the results of a Repeat apart. Zero leaves the count as it is.
	Result Digest
}
