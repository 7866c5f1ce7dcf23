// Package simulate describes callers and calls, and runs them through the engine on simulated time, against a server
// that does as it is told. It is the front end behind test, explain and replay.
//
// A Call says who calls what, in an operator's words. Under a policy it becomes a Request, as a proxy would show it.
// A World starts that as a Run, whose Script gives the server's reply and is told how the call ended.
//
// A World keeps its timers in one queue, by their time and then in the order in which they were set. Its clock moves
// only in Advance and Finish, which run the timers that are due. So the same calls always end in the same way.
//
// A World takes no locks, and is for one goroutine.
package simulate
