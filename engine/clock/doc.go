// Package clock gives the engine the system's time, with timers that cost little if they are stopped soon.
//
// Nearly every request sets a timer for a deadline that it never reaches, and a runtime timer can cost a
// wake-up of another thread. So a long timer is at first only an entry in a list. A sweep, which one runtime
// timer sets off for all of them, gives each entry that is still there a runtime timer of its own.
//
//	listed -> stopped  its stop is called, as it is for most
//	listed -> started  the sweep comes, which is always before the timer is due
//
// Real.mu is the only lock, and is a leaf.
package clock
