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
	outcome := &c.x.outcome
	measure := func(b *rule.Budget, fate observe.Fate) {
		outcome.measure(now, observe.Result{Budget: b, Tool: t.Tool, Fate: fate, Size: len(m.Raw), Message: message, At: at})
	}
	if !slices.ContainsFunc(t.Budgets, func(b rule.Budget) bool { return b.Concerns(len(message)) }) {
		for i := range t.Budgets {
			measure(&t.Budgets[i], observe.FatePassed)
		}
		return message, nil
	}
	// The budgets of a policy in shadow build on each other's work, as they would if it were enforced.
	budgets, allInShadow := inOrder(t.Budgets), c.x.request.Policy.Shadow
	out, lastChange := message, 0
	for i := range budgets {
		b := &budgets[i]
		fitted, f := keeper{c.x, now, t}.fit(b, m, fit.Request{Message: out, At: at, Cursor: b.Cursor})
		switch {
		case f != nil:
			measure(b, observe.FateRefused)
			if !b.Shadow {
				return "", f
			}
			outcome.note(now, f)
		case fitted == out:
			measure(b, observe.FatePassed)
		default:
			measure(b, observe.FateShrunk)
			if !b.Shadow || allInShadow {
				out, lastChange = fitted, i
			}
			outcome.shrunk = outcome.shrunk || !b.Shadow
		}
	}
	if allInShadow {
		return message, nil
	}
	// The notice of a later budget may have put the result over an earlier one.
	for _, b := range budgets[:lastChange] {
		if !b.Shadow && b.Bound().Exceeds(out, at) {
			return "", b.Refuse(out, at)
		}
	}
	return out, nil
}

// inOrder returns budgets in the order in which they apply. Those that can make a result smaller go first,
// smallest first, since they may spare the others a refusal. Of those, auto is last, as it fits all budgets.
func inOrder(budgets []rule.Budget) []rule.Budget {
	rank := func(b *rule.Budget) int {
		switch {
		case b.Automatic():
			return 1
		case b.Flexible():
			return 0
		}
		return 2
	}
	budgets = slices.Clone(budgets)
	slices.SortStableFunc(budgets, func(a, b rule.Budget) int {
		return cmp.Or(rank(&a)-rank(&b), cmp.Compare(a.RoughBytes(), b.RoughBytes()))
	})
	return budgets
}

// fit is enforce for one budget.
func (k keeper) fit(b *rule.Budget, m *mcp.Reply, q fit.Request) (string, *refusal.Facts) {
	if isInterim(m) {
		// It is protocol, like a server's request, and is never trimmed. It is
		// refused only if it also carries more data than a result may.
		mayBeOver := m.Carried() > b.Bytes || rawjson.Check(q.Message, mcp.ReplyDepth) != nil
		if mayBeOver && b.Bound().Exceeds(q.Message, q.At) {
			return "", b.Refuse(q.Message, q.At)
		}
		return q.Message, nil
	}
	if q.Cursor.Continues() && (!m.Result.IsObject() || m.Failed()) {
		q.Cursor = fit.Cursor{} // An error is no part of the value.
	}
	kept, keeps := q.Cursor.Kept()
	switch {
	case b.Shadow:
	case b.Automatic():
		q.Also = k.limits()
		q.More = k.more(q.Also)
		q.Also = slices.DeleteFunc(slices.Clone(q.Also), func(l fit.Limit) bool { return l == b.Bound() })
	case keeps && kept == "":
		return k.firstFragment(b, q)
	}
	outcome, f := b.Enforce(q)
	return outcome.Message, f
}

// limits returns the budgets of the call that are enforced.
func (k keeper) limits() (limits []fit.Limit) {
	for i := range k.rules.Budgets {
		b := &k.rules.Budgets[i]
		if !b.Shadow {
			limits = append(limits, b.Bound())
		}
	}
	return limits
}
