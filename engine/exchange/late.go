package exchange

import "time"

// This file keeps one caller from filling the proxy with requests whose bodies never end. The proxy spends memory on
// each, however small, and may buffer the body where the exchange cannot see it.

const (
	// bodyPatience is how long a body may take to arrive before it counts towards its caller's share of memory.
	bodyPatience = 2 * time.Second
	// lateBody is the least that it then counts for.
	lateBody = 256 << 10
)

// bodyDeadline returns when the body that is being read becomes late, or the zero time if that has been dealt with.
func (x *Exchange) bodyDeadline() time.Time {
	if x.late || x.request.Policy.Shadow {
		return time.Time{}
	}
	return x.outcome.Began.Add(bodyPatience)
}

// checkLateBody is Wake for an exchange that is still reading its request.
func (x *Exchange) checkLateBody(now time.Time) Step {
	due := x.bodyDeadline()
	if due.IsZero() || now.Before(due) {
		return Step{}
	}
	x.late = true
	size := max(lateBody, x.body.Len(), int(x.shares.body.Bytes()))
	if !x.link.StreamsRequest {
		size = max(size, int(min(x.declaredLength(), x.engine.Limits.MaxBody)))
	}
	if f := x.shares.holdBody(size, true); f != nil {
		return x.refuse(now, f)
	}
	return Step{}
}

// IsQueued reports whether the request waits for its turn.
func (x *Exchange) IsQueued() bool { return x.phase == waiting }
