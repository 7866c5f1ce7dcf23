package observe

import (
	"time"

	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// Observer is told what the engine does. It must copy what it keeps of a Record.
type Observer interface {
	// Add reports n of a measure. p is nil, and rule is "", for a measure of the whole process.
	Add(p *policy.Policy, rule string, m Measure, n int64)
	// Planned reports a request that the rules have been applied to. It may set the record's Span.
	Planned(r *Record, plan *rule.Plan)
	// Refused reports a refusal, or one that a rule in shadow would have given.
	Refused(now time.Time, r *Record, f *refusal.Facts)
	// Measured reports what a budget has done with a result.
	Measured(now time.Time, r *Record, result Result)
	// Ended reports a request whose HTTP exchange is over. It comes once, and last.
	Ended(now time.Time, r *Record)
	// Unplaced reports the refusal of a request that no policy could be applied to.
	Unplaced(now time.Time, f *refusal.Facts, cause error)
	// Raised reports an event. It never waits for a disk or the network.
	Raised(now time.Time, e Event)
	// StoreFailed reports an error of the store.
	StoreFailed(now time.Time, err error)
}

// Measure is something that the engine counts.
type Measure uint8

// The measures of a rule.
const (
	Admitted  Measure = iota // requests that the rule matched, and that were let in
	Stopped                  // requests that it matched, and that were not, for whatever cause
	TimedOut                 // calls that its time limit ended
	Overflows                // calls that it counted on a shared counter, for lack of room
	Slots                    // a change in the number of calls that hold one of its slots
	Waited                   // the nanoseconds that one call spent in its queue

	// The measures of the process.

	Waiters   // a change in the number of calls that wait for their turn
	HeldBytes // a change in the bytes of incomplete results that are held
	Overhead  // the nanoseconds spent on one event, for a sample of them
)

// Nobody is an Observer that ignores everything.
type Nobody struct{}

// Add implements Observer.
func (Nobody) Add(*policy.Policy, string, Measure, int64) {}

// Planned implements Observer.
func (Nobody) Planned(*Record, *rule.Plan) {}

// Refused implements Observer.
func (Nobody) Refused(time.Time, *Record, *refusal.Facts) {}

// Measured implements Observer.
func (Nobody) Measured(time.Time, *Record, Result) {}

// Ended implements Observer.
func (Nobody) Ended(time.Time, *Record) {}

// Unplaced implements Observer.
func (Nobody) Unplaced(time.Time, *refusal.Facts, error) {}

// Raised implements Observer.
func (Nobody) Raised(time.Time, Event) {}

// StoreFailed implements Observer.
func (Nobody) StoreFailed(time.Time, error) {}
