// Package exchange decides what to do with each event of one HTTP exchange.
//
// An Exchange is a state machine. Each method takes what has happened and the time,
// and returns a Step for the proxy to carry out. It knows nothing of Envoy, sets no
// timer and starts no goroutine; package stream drives it. The Engine holds what the
// exchanges of a process share.
//
// # Parts
//
//   - The Exchange itself reads the request, has the policy make a plan, and asks the store to admit it.
//   - needs says how much of the response that plan calls for.
//   - The response frames the server's reply, bounds its memory, and decides what is relayed and when.
//   - The checker decides what the client gets for each JSON-RPC message, wherever that comes from.
//   - The carrier is the exchange's side of package calls. It carries the request's own call for as long as
//     the stream lasts, and reports what this request shows of other calls.
//   - shares takes the request's part of what all callers share, and outcome keeps its record for the observer.
//
// # Phases
//
//	reading -> waiting  a counter refuses, and its rule lets the call wait
//	reading -> running  the call is admitted and forwarded
//	waiting -> running  its turn comes
//	any     -> done     the request is answered here, nothing needs its response, or the response has ended
//
// Done says only that nothing more is decided here. The call's work may go on, and package calls follows it.
//
// # Locks
//
// An Exchange has no lock, and must be given one event at a time. Other goroutines reach it only through
// Link.Wake. What the Engine shares has locks of its own, in packages calls, queue and fairshare. A call's
// lock comes before the others, which are leaves; the exchange holds none of them between two events.
package exchange
