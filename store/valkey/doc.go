// Package valkey is the store that replicas share, on Valkey or Redis: one server, Sentinel or a Cluster.
//
// # Ops and batches
//
// Each step on a call is an op, which the script in lua runs atomically and on the server's clock. Every
// primary has a batcher. The ops that arrive while its batch is on the way form the next batch, and share
// one script call. A batch carries its deadline, so a server that wakes from a freeze does not run it.
//
// A batcher is in use or down. It goes down when a round trip fails or times out; time in which this process
// is starved does not count (patience.go). Ops then fail at once. A probe puts it back into use, after it has
// renewed the leases and sent all that the primary has missed.
//
// # Exactly once
//
// An op that changes a quota, a balance or a long rate has a mark: a number that the script records, for each
// replica, when the op takes effect. The script ignores an op whose mark it knows, so such an op can be sent
// again whenever there is a doubt. The retry queue holds it as an update until there is none:
//
//	State      Means                                   Next
//	sending    a goroutine waits for the reply         delivered, or queued if no reply comes
//	queued     the primary may not have it             sending, when its batcher is in use
//	delivered  the primary has it                      forgotten once its replicas have it too,
//	                                                   or queued if another server has become the primary
//
// An admission is never sent again as such, because its caller has had an answer by then. Its update is replaced
// by the op that makes the server agree with that answer, under the same mark: a charge if the call ran, and an
// undo if it did not. The script deletes the marks below the oldest that is still in the queue.
//
// A new idempotency key cannot be made up for afterwards, so it counts only once WAIT says that the primary's
// replicas have it. Slots and running keys are leases, which their replica renews.
//
// # Outages
//
// The standby store, which is an embedded one, follows each reading that the server gives. While the server
// is down it decides the calls that may be decided alone, and the backlog sums up what they spend.
//
// # Order of locks
//
// leases.mu or backlog.mu comes first, then retryQueue.mu or batcher.mu, and then the standby store's own.
// None is held while a reply is awaited.
package valkey
