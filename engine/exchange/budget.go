package exchange

import (
	"cmp"
	"slices"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/engine/observe"
	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// This file fits a result to its budgets.

// isInterim reports whether a result only leads on to the real one.
func isInterim(m *mcp.Reply) bool { return m.NeedsInput() || m.Task() != "" }

// enforce brings the result at a path of message within every budget, or refuses it.
// m holds that result as the server sent it.
func (c checker) enforce(
	now time.Time, m *mcp.Reply, message string, at rawjson.Path, t *calls.Rules,
) (string, *refusal.Facts) {
	acts := func(b rule.Budget) bool { return b.Cursor.Continues() || len(message) > b.Bytes }
	if !slices.ContainsFunc(t.Budgets, acts) {
		return message, nil
	}
	outcome, budgets := &c.x.outcome, flexibleFirst(t.Budgets)
	out := message
	for _, b := range budgets {
		fitted, f := fitOne(&b, m, out, at)
		switch {
		case b.Shadow && f != nil:
			outcome.note(now, f)
		case b.Shadow:
		case f != nil:
			return "", f
		case fitted != out:
			out, outcome.shrunk = fitted, true
			outcome.count(b.Rule, observe.Shrinks, 1)
		}
	}
	// The notice of a later budget may have put the result over an earlier one.
	for _, b := range budgets[:len(budgets)-1] {
		if out != message && !b.Shadow && b.Exceeds(out, at, b.Bytes) {
			return "", b.TooLarge(b.Size(out, at), true)
		}
	}
	return out, nil
}

// flexibleFirst returns budgets in the order in which they apply. Those that can
// shrink go first, smallest first, since they may spare the others a refusal.
func flexibleFirst(budgets []rule.Budget) []rule.Budget {
	budgets = slices.Clone(budgets)
	slices.SortStableFunc(budgets, func(a, b rule.Budget) int {
		switch {
		case a.Flexible() == b.Flexible():
			return cmp.Compare(a.Bytes, b.Bytes)
		case a.Flexible():
			return -1
		}
		return 1
	})
	return budgets
}

// fitOne is enforce for one budget.
func fitOne(b *rule.Budget, m *mcp.Reply, message string, at rawjson.Path) (string, *refusal.Facts) {
	if isInterim(m) {
		// It is protocol, like a server's request, and is never trimmed. It is
		// refused only if it also carries more data than a result may.
		if (m.Carried() > b.Bytes || rawjson.Check(message, mcp.ReplyDepth) != nil) && b.Exceeds(message, at, b.Bytes) {
			return "", b.TooLarge(b.Size(message, at), true)
		}
		return message, nil
	}
	if !m.Result.IsObject() || m.Failed() {
		b.Cursor = fit.Cursor{} // an error is no part of the value
	}
	return b.Enforce(message, at)
}
