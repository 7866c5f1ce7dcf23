package store

import (
	"errors"
	"slices"
	"time"

	"mcplimit/store/meter"
)

// Store keeps counters, slots and idempotency records. It is safe for
// concurrent use. It takes the time as an argument, unless it has a clock of
// its own, and puts up with calls that arrive slightly out of order.
type Store interface {
	// Admit checks everything that a call needs and then takes all of it, or
	// nothing. It writes its findings into a. A claim is durable when Admit
	// returns. After an error nothing has been taken, but see ErrUnanswered.
	Admit(now time.Time, a *Admission) error
	// Settle ends an admitted call, and must be called at most once for it. A call
	// none of whose counters NeedsSettling, and that has no claim, need not be settled,
	// but may be, as NotRun. An answer is durable when Settle returns. After an error the
	// store goes on trying by itself. Settle does not change a.
	Settle(now time.Time, a *Admission, s Settlement) error
	// Adjust changes Spend counters outside a call, whatever their limits: all of them, or none.
	Adjust(now time.Time, a *Adjustment) error
	// HasGrants reports whether any counter in a scope has been given a grant that has not expired.
	HasGrants(now time.Time, scope string) (bool, error)
	// MayBlock reports whether Admit or Settle of a, or an Eventual adjustment of its counters, can wait
	// for a disk or the network. If it is false, they take only locks that nobody holds across I/O.
	MayBlock(a *Admission) bool
	// Reset gives back what the counters of a have spent, ends their prompts and
	// frees their lingering slots. Running calls keep theirs. Records, grants and balances stay.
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

// ErrKeyUnread is wrapped by an error of Admit after which nothing is known of the call's idempotency
// keys. An earlier call with the same key may have run.
var ErrKeyUnread = errors.New("an idempotency key could not be looked up")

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
	// while it cannot be reached. It never does so for a call that NeedsStore.
	Standby bool
	// Decided says that the counters hold the readings of a shared store, which has decided the call. The store
	// that stands by for it refuses nothing: it charges the counters that were not refused, unless Dry is
	// set, and then makes each Spend counter hold what the shared store has found.
	Decided bool
	// Arrival is when a call that has waited joined its queue, on the Fleet's clock.
	Arrival int64
	// Meter, if not nil, has the call counted as usage if it is admitted, with what it is charged
	// then and at its settlement. Such an admission needs no counter.
	Meter *meter.Call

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

// NeedsStore reports whether the call must be refused when the store gives no decision, whatever
// the policy says about outages. That is so if it has a claim, or if a balance can refuse it.
func (a *Admission) NeedsStore() bool {
	for i := range a.Counters {
		if c := &a.Counters[i]; c.IsBalance() && !c.Shadow {
			return true
		}
	}
	return len(a.Claims) > 0
}

// CountsAttempts reports whether ChargeAttempt has anything to do for a refused call.
func (a *Admission) CountsAttempts() bool {
	return slices.ContainsFunc(a.Counters, func(c Counter) bool { return c.Attempts && !c.Refused })
}

// ChargeAttempt charges a call that has been refused for good to those of its counters that count Attempts
// and have room, and gives them their new readings. Admit cannot do that, since a call that it refuses
// may wait and ask again, and a call that a stateless rule refuses never gets there.
func ChargeAttempt(s Store, now time.Time, a *Admission) error {
	attempt := Admission{Shard: a.Shard, Standby: a.Standby}
	if a.Meter != nil {
		charges := *a.Meter
		charges.ChargesOnly = true
		attempt.Meter = &charges
	}
	var places []int
	for i, c := range a.Counters {
		if c.Attempts && !c.Refused {
			// Each counter decides for itself, and nothing is left to settle.
			c.Shadow, c.Ahead, c.Refund, c.Provisional = true, 0, false, false
			attempt.Counters = append(attempt.Counters, c)
			places = append(places, i)
		}
	}
	if err := s.Admit(now, &attempt); err != nil {
		return err
	}
	for n, i := range places {
		if found := attempt.Counters[n].Reading; found.Charged {
			a.Counters[i].Reading = found
		}
	}
	return nil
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
