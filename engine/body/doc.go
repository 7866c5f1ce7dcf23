// Package body turns the chunks of an HTTP body into something that can be read.
//
// A Buffer collects chunks and copies them only when they are read as one. A
// Decoder undoes a content coding, chunk by chunk. A Framer cuts a response
// into the frames that are checked one at a time: events, or a whole JSON body.
//
// Nothing here knows of policies, and nothing here is safe for concurrent use:
// each value belongs to one exchange, whose events come one at a time. There
// are no locks.
package body
