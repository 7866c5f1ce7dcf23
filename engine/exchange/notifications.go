package exchange

import (
	"log/slog"
	"slices"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/rule"
)

// This file checks what a server sends besides responses.

// unasked returns a notification or a request of the server's as the client may have it, or "" if it is dropped.
func (c checker) unasked(now time.Time, m *mcp.Reply) string {
	if m.Method == mcp.ToolsChanged {
		c.x.list().changed(now)
	}
	c.x.carrier.asked(now, m)
	state, isState := c.taskState(now, m, false)
	if isState {
		return state
	}
	// A request is never dropped, since the server would wait for its answer.
	if m.ID == "" && c.isOverBudget(m.Raw) {
		c.logDropped(now, m)
		return ""
	}
	return m.Raw
}

// isOverBudget reports whether a notification, or the beginning of one, is larger than
// a result may be. A stream that belongs to no one call has the policy's largest budget.
func (c checker) isOverBudget(notification string) bool {
	budgets := c.x.rules.Budgets
	if len(budgets) == 0 && carriesOthers(c.x.request.Request.Method) {
		budgets = c.x.request.Policy.Ceiling
	}
	// With no result in it, a notification counts whole under every measure.
	isOver := func(b rule.Budget) bool { return !b.Shadow && b.Bound().Exceeds(notification, rawjson.Path{"result"}) }
	return slices.ContainsFunc(budgets, isOver)
}

func (c checker) logDropped(now time.Time, m *mcp.Reply) {
	q := &c.x.request
	c.x.engine.warn(now, "a message of the server's is dropped: it is larger than a result may be",
		slog.String("policy", q.Policy.Name), slog.String("tool", rawjson.Clip(q.Request.Tool())),
		slog.String("method", rawjson.Clip(m.Method)))
}
