// Package observe is how the engine reports what it does.
//
// The engine knows nothing of metrics, spans or capture files. It tells one
// Observer about each request, and the service turns that into whatever an
// operator sees. An observer never influences a decision, with one exception:
// a request that has a Span has its response read, so that the span can
// describe it.
//
// The package has no state but Throttle's, whose lock is never held while
// another is taken. An Observer is called on the path of a call, from many
// goroutines and with the engine's locks held, so it must not block and must
// not call back into the engine.
package observe
