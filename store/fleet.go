package store

import "time"

// Fleet is what replicas that share a Store must also know of each other: who
// waits, which calls run, and what applies to their results. A method that
// returns no error does not wait for the store, and what it sends may be lost.
type Fleet interface {
	// Time returns now on the store's clock, by which arrivals are ordered.
	Time(now time.Time) time.Time
	// SetQueue shows this replica's waiters for a counter to the others, whose
	// later arrivals then count them as Ahead. It takes effect before any later Admit.
	SetQueue(shard Digest, key Key, waiters []Waiter)

	// Enter returns what is known of a call's id and, if hold is set, marks it as
	// running with these terms, which are kept only if it has none. An id that is
	// Taken passes to this call when the other has ended. If the entry is not nil it must be ended.
	Enter(call Digest, hold bool, terms string) (Note, Entry, error)
	Notebook
	// Recall returns what is known of a call or a task.
	Recall(call Digest) (Note, error)
	// Tell passes a message to the Listener of every other replica. It returns when
	// one of them has acted on it, or else after the given time, which may be 0.
	Tell(message string, within time.Duration) error

	// Sync tells the other replicas to drop their kept tool lists.
	Sync(policy string) error
}

// Notebook keeps the terms of calls and tasks where they outlive the process.
type Notebook interface {
	// Remember keeps terms for a time. It does not wait, so they may be lost.
	Remember(call Digest, terms string, keep time.Duration)
}

// Waiter is a call in a queue.
type Waiter struct{ Arrival, Cost, Limit int64 }

// Note is what the fleet knows of a call's id. The zero value is for an unknown one.
type Note struct {
	// Taken is set while a call holds the id.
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
	// Heard takes a message from Fleet.Tell, and reports whether this replica has acted on it.
	Heard(message string) (acted bool)
	// Synced says that kept tool lists are to be dropped.
	Synced(policy string)
}
