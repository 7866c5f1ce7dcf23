package exchange

import (
	"cmp"
	"slices"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// screen returns one of the server's messages as the client may have it, or the
// refusal that must end this request instead. sole is set if the message is the
// whole response, and so answers this request whatever its id.
func (x *Exchange) screen(now time.Time, message string, sole bool) (string, *refusal.Facts) {
	m, id := mcp.ParseReply(message), x.request.Request.ID
	if x.isNoResult(&m) {
		out, _ := x.screenTask(now, &m)
		return out, nil
	}
	if id == "" || !sole && m.ID != "" && !m.ID.Same(id) {
		x.resumed(now, &m)
		t := x.callTerms(&m).with(x.terms) // clients take "1" for the answer to 1
		out, f := x.shape(now, &m, &t)
		if f != nil {
			out = x.refuseOther(now, f, cmp.Or(m.ID, "null"), &t)
		}
		return out, nil
	}
	if m.IsResponse() && !x.outcome.answered {
		x.outcome.ResultSize = len(message)
		x.answered(now, classify(&m, len(x.plan.Claims) > 0, x.needs.repeats))
		if x.outcome.Span != nil {
			x.outcome.Span.Answered(&m)
		}
		x.keepList(now, &m)
	}
	out, f := x.shape(now, &m, &x.terms)
	if f == nil && m.IsResponse() {
		x.outcome.deliver(now, out)
	}
	return out, f
}

// isNoResult reports whether a message is a notification or a request of the
// server's. Where results are checked, every client must take it for one.
func (x *Exchange) isNoResult(m *mcp.Reply) bool {
	return m.Method != "" && !m.IsResponse() && (!x.needs.checks || m.Ambiguous == nil && rawjson.Check(m.Raw, mcp.ReplyDepth) == nil)
}

// checkReading refuses a message that clients could read differently from us,
// unless it is this call's and within its budgets however it is read.
func (x *Exchange) checkReading(m *mcp.Reply, t *terms) *refusal.Facts {
	over := func(b rule.Budget) bool { return !b.Shadow && len(m.Raw) > b.Bytes }
	if m.Ambiguous == nil || !x.needs.checks || t == &x.terms && t.enforced() && !slices.ContainsFunc(t.budgets, over) {
		return nil
	}
	return unreadable(m.Ambiguous)
}

// classify says how a response ends its call, as the server sent it, in as much detail as keys and repeats need.
func classify(m *mcp.Reply, keyed, repeats bool) (s store.Settlement) {
	if repeats && !m.NeedsInput() {
		s.Result = identity.Sum(m.Substance()...)
	}
	switch {
	case keyed && rawjson.Check(m.Raw, mcp.ReplyDepth) != nil:
		s.Outcome = store.Abandoned // it broke off, so it is neither a failure nor an answer to keep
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
	if (s.Outcome == store.Failed || s.Outcome == store.Broken) && slices.ContainsFunc(x.plan.Admission.Counters, func(c store.Counter) bool { return c.Refund }) {
		x.peek(now)
	}
}

// isInterim reports whether a result only leads on to the real one.
func isInterim(m *mcp.Reply) bool { return m.NeedsInput() || m.Task() != "" }

// shape edits a list, adds the report, and holds the result to its budgets.
func (x *Exchange) shape(now time.Time, m *mcp.Reply, t *terms) (string, *refusal.Facts) {
	p, message, at := x.request.Policy, m.Raw, rawjson.Path{"result"}
	if f := x.checkReading(m, t); f != nil {
		return "", f
	}
	if p.EditsList && (t == &x.terms && x.request.Request.Method == mcp.ToolsList && !m.Error.Exists() || t != &x.terms && m.IsToolList()) {
		var err error
		if message, err = x.editList(now, m); err != nil {
			return "", unreadable(err)
		}
	}
	if p.Ceiling != nil {
		if task := m.Task(); task != "" && t.toolResult {
			x.rememberTask(task, t)
		}
		if out, isState := x.screenTask(now, m); isState {
			if message = out; !m.IsToolResult() { // what could be taken for either is held to both budgets
				return message, nil
			}
		}
	}
	if len(t.budgets) == 0 && !p.Report.InResults() {
		return message, nil
	}
	x.outcome.countResult(t.budgets, len(m.Raw))
	if t.toolResult && m.Result.IsObject() {
		edited := *m
		if message != m.Raw {
			edited = mcp.ParseReply(message)
		}
		message = x.report(now, edited, t.gauge, false)
	}
	return x.enforce(now, m, message, at, t)
}

// screenTask holds a result that sits inside a task's state to the budgets of
// the call that began the task. Other messages are returned as they came.
func (x *Exchange) screenTask(now time.Time, m *mcp.Reply) (_ string, isState bool) {
	at, task := m.TaskResult()
	if at == nil || x.request.Policy.Ceiling == nil {
		return m.Raw, false
	}
	t, finished := x.taskTerms(task), m.Finished()
	out, f := x.enforce(now, &finished, m.Raw, at, &t)
	if f != nil {
		f.Tool = t.tool
		x.outcome.note(now, f)
		out, _ = rawjson.Set(m.Raw, at, f.ToolResult())
	}
	return out, true
}

// enforce brings the result at a path of message within every budget, or refuses it.
// m holds that result as the server sent it.
func (x *Exchange) enforce(now time.Time, m *mcp.Reply, message string, at rawjson.Path, t *terms) (string, *refusal.Facts) {
	acts := func(b rule.Budget) bool { return b.Cursor.Continues() || len(message) > b.Bytes }
	if !slices.ContainsFunc(t.budgets, acts) {
		return message, nil
	}
	// Budgets that can shrink go first, smallest first, since they may spare the others a refusal.
	budgets := slices.Clone(t.budgets)
	slices.SortStableFunc(budgets, func(a, b rule.Budget) int {
		switch {
		case a.Flexible() == b.Flexible():
			return cmp.Compare(a.Bytes, b.Bytes)
		case a.Flexible():
			return -1
		}
		return 1
	})
	out := message
	for _, b := range budgets {
		fitted, f := fitOne(&b, m, out, at)
		switch {
		case b.Shadow && f != nil:
			x.outcome.note(now, f)
		case b.Shadow:
		case f != nil:
			return "", f
		case fitted != out:
			out, x.outcome.shrunk = fitted, true
			x.outcome.count(b.Rule, observe.Shrinks, 1)
		}
	}
	for _, b := range budgets[:len(budgets)-1] { // one's notice may have put it over another
		if out != message && !b.Shadow && b.Exceeds(out, at, b.Bytes) {
			return "", b.TooLarge(b.Size(out, at), true)
		}
	}
	return out, nil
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

// refuseOther returns the message that replaces the response to another request.
func (x *Exchange) refuseOther(now time.Time, f *refusal.Facts, id mcp.ID, t *terms) string {
	f.Tool = t.tool
	x.outcome.note(now, f)
	to := x.target(true)
	to.ID, to.Tool = id, t.toolResult
	reply := f.Render(to)
	if reply.Result {
		return x.report(now, mcp.ParseReply(reply.Body), t.gauge, true)
	}
	return reply.Body
}
