// Package fairshare keeps one caller from using up what all callers need.
//
// A policy limits what a caller may ask of the server. This package limits what
// they can take of mcplimit itself, whatever the policy says:
//
//	Pool     memory for bodies and running calls  about half, and less as others need more
//	Keys     the counters of one rule             a quarter; their further counters are one
//	Records  the bytes of idempotency records     a quarter; their further keys are refused
//	Turns    processors, for slow work            one; a few more requests wait, and the rest are refused
//	Recent   what is remembered of calls          a quarter; the rest pushes out only other excess
//
// A caller is a digest that stays the same through a change of plan or session
// (policy.Request.CallerKey). Records counts in the store, so it holds across
// replicas. The others count within one process.
//
// Pool, Keys and Recent each have one lock, and call nothing while they hold it
// but the function that is given to Recent.Update. Records has no lock. Turns holds
// a caller's own lock during their work, and its shared lock only to find that one.
package fairshare
