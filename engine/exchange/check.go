package exchange

import (
	"errors"
	"slices"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// checker decides what the client gets for each JSON-RPC message of the server's,
// and ends the call that a message answers. It knows nothing of HTTP or of framing,
// so an answer from memory passes through it too.
type checker struct{ x *Exchange }

var errNotJSON = errors.New("it is neither JSON nor an event stream")

func (x *Exchange) check() checker { return checker{x} }

// messages checks a message, or each of an array of them, as revision 2025-03-26 allows.
func (c checker) messages(now time.Time, text string, sole bool) (out string, stop *refusal.Facts) {
	scanner := rawjson.Scan(text)
	if !scanner.Opens('[') || rawjson.Check(text, mcp.ReplyDepth) != nil {
		return c.message(now, text, sole)
	}
	var kept []string
	changed := false
	for _, element := range rawjson.Elements(text) {
		checked, f := c.message(now, element, false)
		if f != nil {
			return "", f
		}
		if checked != "" {
			kept = append(kept, checked)
		}
		changed = changed || checked != element
	}
	if !changed {
		return text, nil
	}
	return rawjson.Array(kept), nil
}

// message returns one of the server's messages as the client may have it, which is ""
// if it is dropped, or the refusal that must end this request instead. sole is set if the
// message is the whole response, and so answers this request whatever its id.
func (c checker) message(now time.Time, text string, sole bool) (string, *refusal.Facts) {
	m, id := mcp.ParseReply(text), c.x.request.Request.ID
	switch {
	case c.isNoResult(&m):
		return c.unasked(now, &m), nil
	case id == "" && sole && c.x.needs.to(check) && rawjson.Check(text, mcp.ReplyDepth) != nil:
		// A client reads the response to a GET as events, and might find some in this.
		return "", unreadable(errNotJSON)
	case id == "" || !sole && m.ID != "" && !m.ID.Same(id):
		return c.otherResult(now, &m), nil
	}
	return c.ownResult(now, &m)
}

// isNoResult reports whether a message is a notification or a request of the
// server's. Where results are checked, every client must take it for one.
func (c checker) isNoResult(m *mcp.Reply) bool {
	if m.Method == "" || m.IsResponse() {
		return false
	}
	return !c.x.needs.to(check) || m.Ambiguous == nil && rawjson.Check(m.Raw, mcp.ReplyDepth) == nil
}

// ownResult checks a message that a client could take for the answer to this request.
func (c checker) ownResult(now time.Time, m *mcp.Reply) (string, *refusal.Facts) {
	x := c.x
	if m.IsResponse() && !x.outcome.answered {
		x.outcome.ResultSize = len(m.Raw)
		result := x.response.result(m)
		x.carrier.finish(now, result, calls.OutcomeOf(m, len(x.plan.Claims) > 0))
		if x.outcome.Span != nil {
			x.outcome.Span.Answered(m)
		}
		x.list().keep(now, m)
		if task := m.Task(); task != "" && x.rules.ToolResult && x.carrier.knowsTasks() {
			x.engine.calls().NoteTask(now, x.carrier.scope(), task, x.rules)
		}
		if f := c.reportTaskAnswer(now, result); f != nil {
			return "", f
		}
	}
	out, f := c.shape(now, m, &x.rules)
	if f == nil && m.IsResponse() {
		x.outcome.deliver(now, out)
	}
	return out, f
}

// shape edits a list, adds the report, and holds the result to its budgets.
func (c checker) shape(now time.Time, m *mcp.Reply, t *calls.Rules) (string, *refusal.Facts) {
	p, message := c.x.request.Policy, m.Raw
	if c.isAmbiguous(m, t) {
		return "", unreadable(m.Ambiguous)
	}
	if p.EditsList && c.isList(m, t) {
		edited, err := c.x.list().edit(now, m)
		if err != nil {
			return "", unreadable(err)
		}
		message = edited
	}
	if m.NamesTask() {
		state := mcp.ParseReply(message)
		var isState bool
		message, isState = c.taskState(now, &state, t.ToolResult || m.IsToolResult())
		// What could be taken for a task's state or for a result is held to the budgets of both.
		if isState && m.Carried() == 0 {
			return message, nil
		}
	}
	if len(t.Budgets) == 0 && !p.Report.InResults() && t.Tab == nil && t.Warnings == nil {
		return message, nil
	}
	if t.ToolResult && m.Result.IsObject() {
		edited := *m
		if message != m.Raw {
			edited = mcp.ParseReply(message)
		}
		message = allowance(t.Allowance).addToResult(now, &p.Report, &edited)
	}
	return c.deliver(now, m, message, rawjson.Path{"result"}, t)
}

// isAmbiguous reports whether a message must be refused because clients could read it
// differently from us. This call's result may pass if it is within its budgets however it is read.
func (c checker) isAmbiguous(m *mcp.Reply, t *calls.Rules) bool {
	if m.Ambiguous == nil || !c.x.needs.to(check) {
		return false
	}
	over := func(b rule.Budget) bool { return !b.Shadow && len(m.Raw) > b.Bytes }
	return t != &c.x.rules || !t.Enforced() || slices.ContainsFunc(t.Budgets, over)
}

// isList reports whether a client could take a message for a page of the tool list.
func (c checker) isList(m *mcp.Reply, t *calls.Rules) bool {
	if t != &c.x.rules {
		return m.IsToolList()
	}
	return c.x.request.Request.Method == mcp.ToolsList && (m.Result.IsObject() || !m.Error.Exists()) ||
		t.List && m.IsToolList()
}
