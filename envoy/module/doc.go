// Package module runs mcplimit inside Envoy, as a dynamic module. It is a front end like package extproc: it turns
// Envoy's hooks into the events of a stream, and the stream's steps into Envoy's callbacks. It decides nothing.
//
//	abi.h, hooks.c   the part of Envoy's ABI that is used, and the hooks that Envoy calls
//	exports.go       where those hooks enter Go
//	envoy.go         Envoy's callbacks, in Go's types
//	process.go       the one service that all filters of an Envoy share
//	request.go       one request: its turns, its steps and its end
//	flow.go          how headers and bodies are held and let go
//	proxy.go         attributes, metadata and claims
//
// # Threads and memory
//
// All hooks of a request come on one worker thread, and only there may Envoy's callbacks be used. Each hook is a turn
// of the stream. Other goroutines ask for a turn through the request's scheduler. A hook never waits: package stream
// hands slow events to a goroutine. Envoy's memory is valid only during a hook, so all that is read is copied.
//
// A step is only noted when it comes, and is carried out at the end of the turn. Callbacks that send something can
// run further hooks before they return, even the one that destroys the request, and the stream is at rest by then.
//
// # Holding a body
//
// A chunk that is given to the stream is taken out of Envoy's buffer, and what the stream relays is put in. While the
// stream is busy on a goroutine, further chunks are parked in Envoy's buffer instead. Envoy then stops reading from the
// sender when that is full, and the stream gets them as one chunk. If the stream asks for a whole body,
// its chunks are copied straight into one piece of memory.
//
// # What Envoy imposes
//
//   - Continuing after Envoy has shown the end of a body also sends that end. So from then on nothing is let go
//     until all of it can be.
//   - A flow that has gone on cannot be continued again before its next hook. So nothing is let go while the stream is
//     busy, and what a timer adds to a response that is not held goes with the next chunk.
//   - Continuing sends all that is in the buffer, where the router also keeps its copy for a retry. So a request that
//     has been forwarded is not stopped again for a chunk of its own.
//   - A response can be ended before the server ends it, but only in a scheduled turn.
//   - Envoy 1.38 has one flag for both directions that says whether the filter has stopped, and ignores a call to
//     continue while it is clear. A hook that lets the request go on clears it, and so does the return from continuing
//     the request. So a request's chunks wait while its response is with a goroutine, and a reply that Envoy itself
//     gives while the request is being continued is never held.
package module
