package exchange

import (
	"time"

	"mcplimit/engine/observe"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
)

// answerer returns the tool result for an admitted call of one of mcplimit's own
// tools, or its refusal. It may wait for the store.
type answerer func(x *Exchange, now time.Time) (result string, _ *refusal.Facts)

// answerers has one for each purpose that a policy's own tools can have.
var answerers = map[policy.Purpose]answerer{
	policy.ReadMore:  (*Exchange).readMore,
	policy.ShowUsage: (*Exchange).answerUsage,
}

// answerOwnTool answers a call that the server never sees.
func (x *Exchange) answerOwnTool(now time.Time) Step {
	result, f := answerers[x.request.OwnTool.Purpose](x, now)
	if f != nil {
		return x.refuse(now, f)
	}
	x.outcome.Decision = observe.Allowed
	return x.answerWith(now, result)
}
