package policy

import (
	"mcplimit/policy/conf"
	"mcplimit/policy/rule"
)

// Calls says how far a policy follows a call beyond its own HTTP request.
type Calls struct {
	// WatchesCalls is set if any rule holds, settles or times something for as long as a call runs.
	// FollowsCalls is set if one of those is enforced, and TimesCalls if one is a time limit.
	WatchesCalls, FollowsCalls, TimesCalls bool
	// ChargesResults is set if a rule that is enforced charges by what results hold, so that none may pass unread.
	// CountsAttempts is set if a rule charges for calls that others refuse.
	ChargesResults, CountsAttempts bool
	// CancelOnDisconnect is set if a client's disconnect cancels its call.
	CancelOnDisconnect bool
}

func readCalls(onDisconnect conf.Node, shadow bool) Calls {
	cancels := onDisconnect.Choice("continue", "cancel") == "cancel" && !shadow
	return Calls{CancelOnDisconnect: cancels}
}

// watch notes what one of the policy's limits needs.
func (c *Calls) watch(l *rule.Limit) {
	times := l.Has(rule.LimitsTime)
	watches := times || l.Has(rule.Counts) && l.Has(rule.NeedsResult|rule.Alerts) // A warning waits for the result.
	c.WatchesCalls = c.WatchesCalls || watches
	c.FollowsCalls = c.FollowsCalls || watches && !l.Shadow
	c.TimesCalls = c.TimesCalls || times
	c.ChargesResults = c.ChargesResults || l.ChargesResults()
	c.CountsAttempts = c.CountsAttempts || l.Has(rule.CountsAttempts)
}
