package replay

import (
	"cmp"
	"slices"
	"strings"

	"mcplimit/engine/observe"
	"mcplimit/engine/simulate"
	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/rule"
)

// This file judges results that the capture does not have whole, and measures all of them.

var resultPath = rawjson.Path{"result"}

// beginning returns as much of the server's message as a capture that was cut short has, or "".
func (c *call) beginning() string {
	if c.line.Decision != observe.Allowed && c.line.Decision != observe.Replayed {
		return ""
	}
	return c.line.ResultStart
}

// canJudge reports whether it is certain what a budget does to a result of this size,
// of which only the beginning is known, if that.
func (c *call) canJudge(b *rule.Budget, size int) bool {
	if !b.Concerns(size) || b.Scale == (fit.Scale{}) && !b.NeedsWhole() {
		return true
	}
	// Named steps may or may not make enough room, and so may replacing media.
	if !b.Automatic() && (b.Flexible() || b.Media > 0 && b.Measure != fit.Tokens) {
		return false
	}
	if b.Scale == (fit.Scale{}) {
		return true
	}
	return b.Least(c.beginning(), resultPath, b.Bytes) > b.Bytes
}

// standInSize returns the size of a result that the budgets treat as they would the captured
// one. Where that is not certain it is 0, and the budgets that might have acted are left unjudged.
func (c *call) standInSize(plan *rule.Plan, size int) int {
	if !slices.ContainsFunc(plan.Budgets, func(b rule.Budget) bool { return !c.canJudge(&b, size) }) {
		return size
	}
	c.unjudge(plan.Matched, noResult, func(l *rule.Limit) bool {
		return slices.ContainsFunc(plan.Budgets, func(b rule.Budget) bool { return b.Limit == l && b.Concerns(size) })
	})
	return 0
}

// standIn returns a result of size bytes. Each is a token, so that it is over any budget that the real one is over.
func standIn(size int, rest string) simulate.Reply {
	room := max(size-len(simulate.Sized(0, rest).Body), 0)
	return simulate.Success(simulate.TextResult(strings.Repeat("1,", room/2+1)[:room], rest))
}

// countResult notes the smallest budgets that the result would have passed.
func (c *call) countResult(budgets []rule.Budget) {
	for i := range budgets {
		b, size := &budgets[i], c.line.ResultSize
		if c.result != "" {
			size = max(size, c.line.SentSize)
		}
		atLeast := c.line.Unfinished
		switch {
		case b.Scale == (fit.Scale{}):
		case int64(size) <= c.limits[b.Limit].peaks[c.caller.who]: // No measure is larger than the message.
		case c.result != "":
			size = b.Size(c.result, resultPath)
		default: // What the caller got is only a part of what the server sent.
			size, atLeast = max(b.Least(cmp.Or(c.line.ResultStart, c.line.Result), resultPath, size), 1), true
		}
		c.reachMore(b.Limit, int64(size), atLeast)
	}
}

// noteLargest keeps the largest paths of the largest result that a limit has refused.
func (c *call) noteLargest(t *tally) {
	known := cmp.Or(c.result, c.beginning())
	if known != "" && c.line.ResultSize > t.largestSize {
		t.largest, t.largestSize = fit.Largest(known, resultPath), c.line.ResultSize
	}
}
