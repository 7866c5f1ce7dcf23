package exchange

import (
	"net/http"
	"time"

	"mcplimit/internal/sniff"
	"mcplimit/policy/refusal"
)

// This file keeps MCP off the paths that are no endpoints. Many servers answer it
// on every path, and there a call would have no limits.
//
// The check comes before the rules. It holds the beginning of a body, which settles
// the matter for nearly every request. The rest of a long body is forwarded chunk by
// chunk, and the request is broken off at the chunk that would complete a message.

// maxHeldStray is how much of a body is held before the request is forwarded. A complete configuration
// streams any body that is larger, so there every body is examined.
const maxHeldStray = 64 << 10

// strayCheck looks for MCP in the body of one request.
type strayCheck struct {
	*sniff.Body
	// holding is set until the request goes on to the rules.
	holding bool
}

// guardsPaths reports whether MCP off the endpoints is refused, and not only logged.
func (x *Exchange) guardsPaths() bool { return !x.request.Policy.Shadow || x.link.AlwaysGuard }

// checkStrayHeaders is RequestHeaders for a request that must not be MCP.
func (x *Exchange) checkStrayHeaders(now time.Time, end bool) Step {
	var f *refusal.Facts
	if sniff.Headers(x.request.Headers) {
		f = notAnEndpoint()
	} else if !end {
		f = x.beginStrayCheck()
	}
	if x.enforceStray(now, f) {
		return x.refuse(now, f)
	}
	if x.stray != nil {
		return Step{Do: ReadBody}
	}
	return x.applyRules(now, end)
}

// beginStrayCheck sets x.stray if the body is to be examined. It returns a refusal if it must be, and cannot.
func (x *Exchange) beginStrayCheck() *refusal.Facts {
	body := sniff.NewBody(x.request.Headers, x.engine.Limits.MaxBody)
	if body.Verdict() != sniff.Undecided {
		return strayRefusal(body)
	}
	mustRead := body.JSON && x.guardsPaths()
	if x.link.NoBody != "" {
		// Whoever keeps a route's bodies from us and also writes rules for its paths has said that it is another API.
		if mustRead && !x.request.PickedByPath() {
			return Misconfigured(x.link.NoBody + ", or name this path in the policy's exempt")
		}
		return nil
	}
	// A proxy that buffers the body would refuse a large upload.
	length := x.declaredLength()
	canRead := x.link.StreamsRequest || 0 < length && length <= maxHeldStray
	wanted, needed := x.request.NeedsBody()
	if needed && !x.request.Policy.Shadow && length > x.bodyLimit()+Headroom {
		return nil // The rules are about to refuse it unread.
	}
	if mustRead || canRead || wanted {
		x.stray = &strayCheck{Body: body, holding: true}
	}
	return nil
}

// checkStrayChunk is RequestBody for as long as x.stray is set.
func (x *Exchange) checkStrayChunk(now time.Time, chunk string, end bool) Step {
	check := x.stray
	check.Add(chunk, end)
	f := strayRefusal(check.Body)
	if check.NeedsWhole() {
		f = x.holdCompressed(x.body.Len() + len(chunk))
	}
	if x.enforceStray(now, f) {
		if !x.outcome.Forwarded.IsZero() && x.slowStore && x.link.NeverBlock {
			return x.answer(now, f) // RequestMayBlock has promised that.
		}
		return x.refuse(now, f)
	}
	if f != nil || check.Verdict() != sniff.Undecided {
		x.stray = nil
	}
	if !check.holding {
		return x.takeChunk(now, chunk, end)
	}
	x.body.Add(chunk)
	if x.stray != nil && (check.NeedsWhole() || x.body.Len() <= maxHeldStray) {
		return Step{}
	}
	check.holding = false
	step := x.applyRules(now, false)
	if step.Do == ReadBody {
		return x.takeChunk(now, "", end)
	}
	return step
}

// holdCompressed finds room for a body that can be examined only when it is whole, or returns the refusal.
func (x *Exchange) holdCompressed(size int) *refusal.Facts {
	if limit := x.engine.Limits.MaxBody; int64(size) > limit {
		return bodyTooLarge(limit, int64(size))
	}
	return x.shares.holdBody(size, x.guardsPaths())
}

// enforceStray reports whether the request is to be refused with f, which may be nil. In shadow it only notes f.
func (x *Exchange) enforceStray(now time.Time, f *refusal.Facts) bool {
	if f == nil {
		return false
	}
	f.Shadow = !x.guardsPaths()
	if f.Shadow {
		x.outcome.note(now, f)
	}
	return !f.Shadow
}

// strayRefusal returns the refusal that a body's verdict calls for, or nil.
func strayRefusal(body *sniff.Body) *refusal.Facts {
	switch body.Verdict() {
	case sniff.MCP:
		return notAnEndpoint()
	case sniff.Unreadable:
		const format = "This request cannot be checked for MCP, because %v."
		return asHTTP(builtIn("unreadable-request", http.StatusUnsupportedMediaType, format, body.Err))
	default:
		return nil
	}
}

func notAnEndpoint() *refusal.Facts {
	return asHTTP(builtIn("not-an-endpoint", http.StatusNotFound, "This path is not an MCP endpoint."))
}
