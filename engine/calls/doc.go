// Package calls owns a call from its admission until its work ends.
//
// The end of an HTTP request says little about the work. A client may disconnect
// and collect the result on a resumed stream, and a server may answer with a task.
// So an exchange only carries a Call for a while. The Call itself holds the slots,
// the keys and the time limits, and settles with the store exactly once.
//
// # Home, news and notes
//
// A call lives at the replica that admitted it, which is its home. Only the home
// has the caller's credentials, and only the home settles. Whatever passes on other
// requests, at any replica, reaches it as news: a result, a task's status, a
// cancellation, the end of its session, or that somebody is listening.
//
// What those other requests need in turn is in a Note: the budgets for the result,
// and the deadline. Notes outlive their calls, since servers replay results. They
// are kept in memory and in a store.Notebook, so they also outlive the process. If
// a home dies, the store's leases free its slots, and its notes still apply.
//
// # States
//
//	from        on                                               to          the store is told
//	Waiting     admission                                        Attached
//	Waiting     a refusal, a disconnect or a cancellation        Ended       NotRun, if it was admitted
//	Attached    its stream closes in a session                   Detached
//	Attached    its stream closes with no session                Ended       Abandoned
//	running     a task's handle passes                           Task
//	running     its result passes                                Ended       the result's outcome
//	running     the client disconnects, under on_disconnect      Cancelling
//	Cancelling  the server has the cancellation, or cannot       Ended       Abandoned
//	Task        a final status or its result passes              Ended       Succeeded, Failed or Abandoned
//	Task        its ttl is over                                  Ended       Succeeded, with the handle
//	any         its time is up, or a Review; it is cancelled     Ended       Abandoned
//	any         its caller cancels it or deletes its session     Ended       Abandoned
//	any         the Registry is closed                           Ended       as for a release
//
// Here "running" is Attached or Detached.
//
// A call is released when there is no more reason to think that it runs: nobody has
// listened to a Detached call for its linger, or a Task cannot be polled. A release
// settles the call, as Abandoned or with the task's handle. The call keeps its state
// only if it has a time limit, so that the server can still be told when that is up.
//
// Detached calls and tasks have no connection that would bound their number. They
// count towards their caller's share of a pool. Without room a call ends at once,
// and the store lets its slots linger in its place.
//
// # Time
//
// While a call is Attached, its exchange asks for Due and calls Tick. From then on
// the call sets its own timer on the Registry's Clock.
//
// # Locks
//
// Call.mu comes before Registry.mu, which is a leaf, as are the locks of the notes
// and the pool. Call.mu is held while the store settles, so whoever ends a call,
// first or second, returns only when its slots are free. It is never held while
// another call's is taken, nor while waiting for another replica or for the server.
package calls
