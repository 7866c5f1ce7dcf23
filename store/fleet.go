package store

import "time"

// Fleet is what replicas that share a Store must also know of each other: who
// waits, which calls run, and what applies to their results. A method that
// returns no error does not wait for the store, and what it sends may be lost.
type Fleet interface {
	// Time returns now on the store's clock, by which arrivals are ordered.
	Time(now time.Time) time.Time
	// SetLine shows this replica's waiters for a counter to the others, whose
	// later arrivals then count them as Ahead. It takes effect before any later Admit.
	SetLine(shard Digest, key Key, waiters []Waiter)

	// Enter returns what is known of a call's id and, if hold is set, marks it as
	// running with these terms, which are kept only if it has none. The id is
	// left alone if it is Taken. If the entry is not nil it must be ended.
	Enter(call Digest, hold, guarded bool, terms string) (Note, Entry, error)
	// Remember keeps the terms of a call or a task for a time.
	Remember(call Digest, terms string, keep time.Duration)
	// Recall returns what is known of a call or a task.
	Recall(call Digest) (Note, error)
	// Cancel tells the replica that runs a call, if another does, and returns once that has acted.
	Cancel(call, who Digest) error
	// Answer is Cancel for a call whose result has come on a stream that was resumed from an event. A large answer is left out.
	Answer(call, from Digest, s Settlement) error

	// Sync tells the other replicas to drop their kept tool lists.
	Sync(policy string) error
}

// Waiter is a call in a line.
type Waiter struct{ Arrival, Cost, Limit int64 }

// Note is what the fleet knows of a call's id. The zero value is for an unknown one.
type Note struct {
	// Taken is set while a call runs whose id must not be used for another.
	Taken bool
	// Unanswered is set if a call ended and the server may still send its result.
	Unanswered bool
	Terms      string
}

// Entry ends a call that Enter marked as running, and keeps terms for it unless
// they are "". The other replicas know once wait has returned.
type Entry func(terms string, unanswered bool) (wait func())

// Listener hears what other replicas say. Its methods may be called concurrently.
type Listener interface {
	// Nudge says that a waiter for a counter may get in now.
	Nudge(key Key)
	// Cancelled says that a caller has cancelled a call.
	Cancelled(call, who Digest)
	// Answered says that a call's result has passed.
	Answered(call, from Digest, s Settlement)
	// Synced says that kept tool lists are to be dropped.
	Synced(policy string)
}
