package exchange

import (
	"mcplimit/internal/mcp"
)

// This file tells a host that must never block which events to handle on
// another goroutine. Package stream has the theory.

// largeBody is the size from which reading or editing a body takes too long for one of Envoy's workers.
const largeBody = 128 << 10

// waitsForStore reports whether the planned request can wait for a network or a disk.
func (x *Exchange) waitsForStore() bool {
	a := &x.plan.Admission
	if x.request.OwnTool != nil || x.carrier.reachesOthers() {
		return true
	}
	// An answer from memory is fitted at once.
	if x.request.Policy.FitsSlowly && (len(a.Claims) > 0 || x.keptFragments() != nil) {
		return true
	}
	if !a.IsEmpty() && x.engine.Store.MayBlock(a) {
		return true
	}
	// Replicas tell each other of the calls in a session, and of tasks.
	return x.engine.Fleet != nil && x.request.Endpoint != ""
}

// MayBlock reports whether the next chunk of a body, or a Wake if size is 0, can take long.
func (x *Exchange) MayBlock(size int) bool {
	switch r := x.response; {
	case x.stray != nil && (x.stray.NeedsWhole() || size > largeBody):
		return true
	case x.phase == reading: // It yields before it uses the store. It may ask the fleet even sooner.
		return x.body.Len()+size > largeBody || x.engine.Fleet != nil && x.request.Endpoint != ""
	case x.phase == done:
		return false
	case r == nil || r.handling == unread:
		return x.slowStore
	default:
		return x.slowStore || r.decoder != nil || r.framer.Len()+size > largeBody || x.fitsSlowly(r.framer.Len()+size)
	}
}

// RequestMayBlock is MayBlock for a chunk of the request. One that follows its forwarding is only looked through.
func (x *Exchange) RequestMayBlock(size int) bool {
	return x.outcome.Forwarded.IsZero() && x.MayBlock(size)
}

// HeadMayBlock is MayBlock for the head of the response. The usual head of a call's response changes nothing.
func (x *Exchange) HeadMayBlock(headers mcp.Headers, end bool) bool {
	usual := !end && headers.Get(":status") == "200" && headers.Get("content-encoding") == "" &&
		x.request.Request.ID != "" && !x.carrier.timesIdle && x.acceptance.answer == nil
	return x.slowStore && x.phase != done && !usual
}

// CloseMayBlock is MayBlock for Close.
func (x *Exchange) CloseMayBlock() bool { return x.slowStore && x.carrier.carries() }
