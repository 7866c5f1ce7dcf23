package exchange

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file charges for what the store's admission does not: refused attempts, and results as they are
// delivered. It also gives callers the warnings of the thresholds that their calls cross.

// openTab notes what an admitted call is still to be charged for, and what its caller is to be told.
func (x *Exchange) openTab(now time.Time) {
	if !x.plan.Counts(rule.CostsByResult | rule.CountsDelivered | rule.Alerts) {
		return
	}
	x.rules.Tab = x.plan.OpenTab(x.request.Caller)
	// A charge that a settlement can still change raises its alerts then.
	x.rules.Warnings = x.raiseAlerts(now, func(c *store.Counter) bool { return !c.NeedsSettling() })
	x.needs.raise(hold, x.rules.Warnings != nil && x.rules.ToolResult && x.link.Delivery != Unseen)
}

// raiseAlerts raises the events that the latest charge has brought about at some of the plan's counters.
func (x *Exchange) raiseAlerts(now time.Time, picks func(*store.Counter) bool) (warnings []string) {
	for i, l := range x.plan.Counters {
		c := &x.plan.Admission.Counters[i]
		if alerts := l.AlertsAt(c, store.Reading{}); len(alerts) > 0 && picks(c) {
			warnings = append(warnings, calls.Raise(x.engine.Observer, now, x.request.Policy, l, x.request.ShowOf(l.Per), alerts)...)
		}
	}
	return warnings
}

// refuseAttempt refuses a planned call that has not run, and charges it to the rules that count attempts.
func (x *Exchange) refuseAttempt(now time.Time, f *refusal.Facts) Step {
	if !x.plan.ChargesAttempt(f) {
		return x.refuse(now, f)
	}
	if err := store.ChargeAttempt(x.engine.Store, now, &x.plan.Admission); err != nil {
		x.engine.Observer.StoreFailed(now, err)
		return x.refuse(now, f)
	}
	x.raiseAlerts(now, func(c *store.Counter) bool { return c.Attempts })
	if x.rules.Allowance.Rule != "" {
		x.rules.Allowance = leastAllowance(now, &x.request.Policy.Report, &x.plan)
	}
	return x.refuse(now, f)
}

// takeOverTab has the answer to this request charged to an earlier call's allowances.
// It returns the refusal if nothing is left of one.
func (x *Exchange) takeOverTab(now time.Time, tab *rule.Tab) *refusal.Facts {
	if len(tab.Entries) == 0 { // The policy has lost those rules since.
		return nil
	}
	plan := tab.Plan()
	plan.Admission.Standby = x.plan.Admission.Standby
	if err := x.engine.Store.Admit(now, &plan.Admission); err != nil {
		x.engine.Observer.StoreFailed(now, err)
		if x.needsDecision(&plan.Admission) {
			return storeFailed(err)
		}
	}
	for i := range tab.Entries {
		c := &plan.Admission.Counters[i]
		tab.Entries[i].Counter.Reading = c.Reading
		switch {
		case c.Refused && !c.Shadow:
			return plan.Explain(i, now)
		case c.Refused:
			x.outcome.note(now, plan.Explain(i, now))
		}
	}
	tab.Meter = cmp.Or(x.plan.Admission.Meter, tab.Meter)
	x.rules.Tab = x.rules.Tab.Join(tab)
	return nil
}

// deliver is the last step for the result at a path of message. It fits the result to its budgets, charges
// for what is left of it, and adds the warnings. m holds that result as the server sent it.
func (c checker) deliver(
	now time.Time, m *mcp.Reply, message string, at rawjson.Path, t *calls.Rules,
) (string, *refusal.Facts) {
	if t.Tab == nil && t.Warnings == nil {
		return c.enforce(now, m, message, at, t)
	}
	takesWarnings := t.ToolResult && m.IsToolResult() && !isInterim(m)
	fitting := *t
	if takesWarnings {
		fitting.Budgets = leaveRoom(t.Budgets, len(message), len(t.Warnings)+t.Tab.MayWarn(len(message)))
	}
	out, f := c.enforce(now, m, message, at, &fitting)
	if f != nil {
		return "", f
	}
	charged := c.x.engine.calls().Charge(now, c.x.request.Policy, t.Tab.Delivered(out, at))
	warnings := slices.Concat(t.Warnings, charged)
	if !takesWarnings || warnings == nil {
		return out, nil
	}
	warned := withText(out, at, strings.Join(warnings, "\n"))
	if slices.ContainsFunc(t.Budgets, func(b rule.Budget) bool { return !b.Shadow && b.Bound().Exceeds(warned, at) }) {
		return out, nil // The result matters more, and the event has been raised.
	}
	return warned, nil
}

// leaveRoom lowers the budgets that can shrink a message of this size, so that some warnings fit beside it.
func leaveRoom(budgets []rule.Budget, size, warnings int) []rule.Budget {
	const bytesPerWarning = 256
	budgets = slices.Clone(budgets)
	for i := range budgets {
		b := &budgets[i]
		room := warnings * bytesPerWarning * b.Bytes / max(b.RoughBytes(), 1)
		if b.Flexible() && b.Concerns(size) && 4*room < b.Bytes {
			b.Bytes -= room
		}
	}
	return budgets
}

// withText adds a text block to the tool result at a path of message.
func withText(message string, at rawjson.Path, text string) string {
	block := `{"type":"text","text":` + rawjson.Quote(text) + `}`
	return rawjson.Rewrite(message, at, func(result string) string {
		members := rawjson.Open(result)
		members.Set("content", rawjson.Array(append(rawjson.Elements(members.Get("content")), block)))
		return members.String()
	})
}
