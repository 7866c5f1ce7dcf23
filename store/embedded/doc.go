// Package embedded is the store that needs no server. One process owns its directory.
//
// # Counters
//
// Counters live in memory, as tallies in a table of 64 shards. Each admission, settlement or adjustment is
// one step: it locks the shards that it needs, changes the tallies, and unlocks. The arithmetic of each kind
// has a file of its own. Spans run on the monotonic clock, and periods on the wall clock.
//
// A change reaches the disk in two ways:
//
//   - The journal, counters.db, takes every changed tally each 750 ms, and syncs.
//   - The change log, counters.log, takes a step's changes to quotas, balances and usage before the step ends. It is
//     mapped into memory, so it never waits and it outlives a kill. The next process replays it.
//
// So a kill loses under a second of rates and nothing else. A power cut loses under a second of any counter.
// An adjustment that is not Eventual is synced before it returns.
//
// # Idempotency records
//
// A record is synced to records.db before its call goes on, and again before its answer is delivered.
//
//	State    In running  Record on the disk
//	Fresh    no          none, or one that has expired
//	Running  yes         without an answer
//	Unknown  no          without an answer
//	Done     no          with an answer
//
// A crash empties running, which turns Running into Unknown, so it needs no recovery. If the end of a call
// cannot be written, it is kept in memory and written later, and new keys are refused until then.
//
// # Order of locks
//
//  1. claims.mu, which is held across a read of records.db, or journal.mu, which is held across a flush.
//  2. The shards, by number. They are never held across I/O.
//  3. usageBook.mu, and then changeLog.mu.
//
// claims.again comes before claims.mu. diskRecords.commit comes before diskRecords.mu, and neither is held with 1 to 3.
package embedded
