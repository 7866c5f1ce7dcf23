// Package queue holds the calls that wait for a counter.
//
// The store decides whether a call gets in. This package only keeps the order,
// and says whose turn it is to ask again.
//
// A waiter stands in one queue at a time, that of the counter which keeps it
// waiting, so it is in nobody's way at any other counter. Before any call asks
// the store, CountAhead tells each of its counters how much cost waits ahead of
// it. The store treats that as used, so a newcomer cannot take a waiter's turn.
// Waiters with a lower limit do not count, because the room above their limit
// is not theirs to wait for.
//
// A waiter goes through these states:
//
//	arrived   -> queued     Join
//	queued    -> queued     Join, when another of its counters refuses it
//	queued    -> displaced  the queue is full, and a caller with fewer places joins
//	any state -> gone       Leave
//
// Waiters hold nothing in the store. When something comes back to a counter, or
// a waiter leaves, those who have nobody ahead are woken and ask again.
//
// There is one lock, Queues.mu. A waiter's Wake and Show are called with
// it held, so they must not wait and must not call back into this package.
package queue
