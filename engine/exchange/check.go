package exchange

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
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
	case id == "" && sole && c.x.needs.checks && rawjson.Check(text, mcp.ReplyDepth) != nil:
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
	return !c.x.needs.checks || m.Ambiguous == nil && rawjson.Check(m.Raw, mcp.ReplyDepth) == nil
}

// ownResult checks a message that a client could take for the answer to this request.
func (c checker) ownResult(now time.Time, m *mcp.Reply) (string, *refusal.Facts) {
	x := c.x
	if m.IsResponse() && !x.outcome.answered {
		x.outcome.ResultSize = len(m.Raw)
		x.answered(now, classify(m, len(x.plan.Claims) > 0, x.needs.repeats))
		if x.outcome.Span != nil {
			x.outcome.Span.Answered(m)
		}
		x.list().keep(now, m)
	}
	out, f := c.shape(now, m, &x.terms)
	if f == nil && m.IsResponse() {
		x.outcome.deliver(now, out)
	}
	return out, f
}

// otherResult checks the answer to another request, as a resumed stream carries
// it. A refusal takes the place of that answer, and this response goes on.
func (c checker) otherResult(now time.Time, m *mcp.Reply) string {
	c.x.resumed(now, m)
	// This request's terms apply too, since some clients take the id "1" for 1.
	t := c.x.callTerms(m).with(c.x.terms)
	out, f := c.shape(now, m, &t)
	if f != nil {
		return c.refuseOther(now, f, cmp.Or(m.ID, "null"), &t)
	}
	return out
}

// refuseOther returns the message that replaces the response to another request.
func (c checker) refuseOther(now time.Time, f *refusal.Facts, id mcp.ID, t *terms) string {
	f.Tool = t.tool
	c.x.outcome.note(now, f)
	to := c.x.target(true)
	to.ID, to.Tool = id, t.toolResult
	reply := f.Render(to)
	if reply.Result {
		return t.allowance.addToRefusal(now, &c.x.request.Policy.Report, reply.Body)
	}
	return reply.Body
}

// classify says how a response ends its call, in as much detail as keys and repeats need.
func classify(m *mcp.Reply, keyed, repeats bool) (s store.Settlement) {
	if repeats && !m.NeedsInput() {
		s.Result = identity.Sum(m.Substance()...)
	}
	switch {
	case keyed && rawjson.Check(m.Raw, mcp.ReplyDepth) != nil:
		s.Outcome = store.Abandoned // It broke off, so it is neither a failure nor an answer to keep.
	case m.Failed():
		s.Outcome = store.Failed
	case keyed && m.NeedsInput():
		s.Outcome = store.Deferred
	default:
		s.Answer = m.Result.Raw
	}
	return s
}

// answered settles the call on the server's answer, and brings its report up to date with any refund.
func (x *Exchange) answered(now time.Time, s store.Settlement) {
	x.outcome.answered = true
	x.settle(now, s)
	failed := s.Outcome == store.Failed || s.Outcome == store.Broken
	if failed && slices.ContainsFunc(x.plan.Admission.Counters, func(c store.Counter) bool { return c.Refund }) {
		x.peek(now)
	}
}

// shape edits a list, adds the report, and holds the result to its budgets.
func (c checker) shape(now time.Time, m *mcp.Reply, t *terms) (string, *refusal.Facts) {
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
	if p.Ceiling != nil {
		task := m.Task()
		if task != "" && t.toolResult {
			c.x.rememberTask(task, t)
		}
		at, _ := m.TaskResult()
		if at != nil {
			state := mcp.ParseReply(message)
			message, _ = c.taskState(now, &state)
		}
		// What could be taken for a task's state or for a result is held to the budgets of both.
		if at != nil && m.Carried() == 0 {
			return message, nil
		}
	}
	if len(t.budgets) == 0 && !p.Report.InResults() {
		return message, nil
	}
	c.x.outcome.countResult(t.budgets, len(m.Raw))
	if t.toolResult && m.Result.IsObject() {
		edited := *m
		if message != m.Raw {
			edited = mcp.ParseReply(message)
		}
		message = t.allowance.addToResult(now, &p.Report, &edited)
	}
	return c.enforce(now, m, message, rawjson.Path{"result"}, t)
}

// isAmbiguous reports whether a message must be refused because clients could read it
// differently from us. This call's result may pass if it is within its budgets however it is read.
func (c checker) isAmbiguous(m *mcp.Reply, t *terms) bool {
	if m.Ambiguous == nil || !c.x.needs.checks {
		return false
	}
	over := func(b rule.Budget) bool { return !b.Shadow && len(m.Raw) > b.Bytes }
	return t != &c.x.terms || !t.enforced() || slices.ContainsFunc(t.budgets, over)
}

// isList reports whether a client could take a message for a page of the tool list.
func (c checker) isList(m *mcp.Reply, t *terms) bool {
	if t != &c.x.terms {
		return m.IsToolList()
	}
	return c.x.request.Request.Method == mcp.ToolsList && (m.Result.IsObject() || !m.Error.Exists())
}

// taskState holds a result that sits inside a task's state to the budgets of
// the call that began the task. Other messages are returned as they came.
func (c checker) taskState(now time.Time, m *mcp.Reply) (_ string, isState bool) {
	at, task := m.TaskResult()
	if at == nil || c.x.request.Policy.Ceiling == nil {
		return m.Raw, false
	}
	t, finished := c.x.taskTerms(task), m.Finished()
	out, f := c.enforce(now, &finished, m.Raw, at, &t)
	if f != nil {
		f.Tool = t.tool
		c.x.outcome.note(now, f)
		out, _ = rawjson.Set(m.Raw, at, f.ToolResult())
	}
	return out, true
}
