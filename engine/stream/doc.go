// Package stream drives one request through an exchange, for any front end.
//
// An exchange only decides: it is given an event and the time, and returns a
// step. A front end only carries: it knows how to get events from its proxy,
// and how to carry out a step. Everything between the two is here, once:
// picking the policy, the order of events, the timer for the next deadline,
// recovery from a panic, and closing. ext_proc, the Envoy module and the
// simulator each implement Host, and nothing else about a request.
//
// # Turns
//
// A Stream has no lock. Its host calls its methods one at a time, each in what
// is here called a turn, and gives it further turns when asked by Host.Run.
// Deadlines, a waiter's chance and cancellations all come that way.
//
// # Hosts that must not block
//
// An Envoy worker serves many requests, so it must never wait. Such a host sets
// Link.NeverBlock, and the stream then hands the slow events to a goroutine. A
// hand-over costs about as much as a whole small call, so only these go:
//
//   - an event for which Exchange.MayBlock is true, because it can reach a
//     shared store or a disk, or has a large body to read or edit;
//   - the rest of an event that returns exchange.Yield, because only its plan
//     showed that the store would be slow.
//
// Whoever adds slow work to an exchange must make one of the two true for it.
//
// # States
//
//	idle   -> idle    an event is handled within the turn, and its step goes to Host.Do
//	idle   -> away    an event is handed to a goroutine, which alone may use the exchange
//	away   -> away    further events are queued in order
//	away   -> idle    the goroutine's step goes to Host.Do in a new turn, and the queue is worked off
//	any    -> ended   a step answers the request, or a panic does; further events are dropped
//	any    -> closed  Close; the exchange is closed as soon as no goroutine uses it
//
// Host.Do may call the stream again before it returns, even to close it. Such
// events are queued, and are handled in order afterwards.
package stream
