package exchange

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/calls"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// This file checks the messages that are about another request's call: results on a resumed stream, and tasks.

// otherResult checks the answer to another request, as a resumed stream carries
// it. A refusal takes the place of that answer, and this response goes on.
func (c checker) otherResult(now time.Time, m *mcp.Reply) string {
	rules, f := c.reportOther(now, m, false)
	out := ""
	if f == nil {
		out, f = c.shape(now, m, &rules)
	}
	if f != nil {
		return c.refuseOther(now, f, cmp.Or(m.ID, "null"), &rules)
	}
	return out
}

// reportOther gives such an answer to its call. It returns the rules for it, and
// the refusal that stands for it if the call's time is up. unread is set if m is only its id.
func (c checker) reportOther(now time.Time, m *mcp.Reply, unread bool) (calls.Rules, *refusal.Facts) {
	x := c.x
	var note calls.Note
	if m.IsResponse() || unread {
		note = x.engine.calls().Result(now, x.carrier.scope(), x.carrier.listener, m, unread)
	} else {
		note = x.engine.calls().OfCall(now, x.carrier.scope(), m.ID)
	}
	rules := note.Rules
	// A ping that reused the id of a forgotten call must not exempt that call's result.
	if !note.Known || m.IsToolResult() && !note.ToolResult {
		rules = calls.Rules{ToolResult: m.IsToolResult(), Budgets: x.request.Policy.Ceiling}
	}
	// Some clients take the id "1" for 1, and some take any answer on a request's stream for its own.
	if number := m.ID.AsNumber(); number != "" {
		rules = rules.With(x.engine.calls().OfCall(now, x.carrier.scope(), number).Rules)
	}
	return rules.With(x.rules), note.TimedOut(now)
}

// refuseOther returns the message that replaces the response to another request.
func (c checker) refuseOther(now time.Time, f *refusal.Facts, id mcp.ID, rules *calls.Rules) string {
	f.Tool = rules.Tool
	c.x.outcome.note(now, f)
	to := c.x.target(true)
	to.ID, to.Tool = id, rules.ToolResult
	reply := f.Render(to)
	if reply.Result {
		return allowance(rules.Allowance).addToRefusal(now, &c.x.request.Policy.Report, reply.Body)
	}
	return reply.Body
}

// taskRules returns the rules for the result of a task. One that is not known gets the largest budget.
func (x *Exchange) taskRules(note *calls.Note) calls.Rules {
	if note.Known {
		return note.Rules
	}
	return calls.Rules{ToolResult: true, Budgets: x.request.Policy.Ceiling}
}

// reportTaskAnswer gives a task's call the answer to a request about that task, unless the
// answer is its state. It returns the refusal that stands for a result whose time is up.
func (c checker) reportTaskAnswer(now time.Time, r *rule.Result) *refusal.Facts {
	x, request := c.x, &c.x.request.Request
	if x.request.Policy.WatchesCalls && request.Method == mcp.TasksList {
		x.engine.calls().TasksListed(now, x.carrier.scope(), r.Message)
	}
	if !x.request.Policy.WatchesCalls || !showsOthers(request.Method) || request.Name == "" {
		return nil
	}
	if request.Method != mcp.TasksResult {
		switch id := r.Message.TaskState().ID; {
		case id == "":
			x.engine.calls().TaskChanged(now, x.carrier.scope(), request.Name)
		case id == request.Name && request.Method == mcp.TasksGet:
			x.engine.calls().Polled(x.carrier.scope(), id, x.request.Headers)
		}
		return nil
	}
	if x.carrier.listener != nil {
		x.carrier.listener.Done()
	}
	note := x.engine.calls().TaskResult(now, x.carrier.scope(), request.Name, r)
	x.rules.Warnings = note.Warnings
	return note.TimedOut(now)
}

// taskState gives a task's state to its call, and holds a result inside it to that
// call's rules. Other messages are returned as they came.
func (c checker) taskState(now time.Time, m *mcp.Reply, ofTool bool) (_ string, isState bool) {
	x := c.x
	if !x.carrier.knowsTasks() || m.Task() != "" {
		return m.Raw, false
	}
	state := m.TaskState()
	at, task := m.TaskResult()
	var note calls.Note
	switch {
	case state.ID != "" && !ofTool && x.request.Policy.WatchesCalls:
		note = x.engine.calls().TaskState(now, x.carrier.scope(), m, state)
	case at != nil:
		note = x.engine.calls().OfTask(now, x.carrier.scope(), task)
	default:
		return m.Raw, false
	}
	if f := note.TimedOut(now); f != nil && x.request.Request.Method != mcp.TasksCancel {
		x.outcome.note(now, f)
		result := ""
		if at != nil || x.request.Request.Modern(x.request.Headers) {
			result = f.ToolResult()
		}
		return m.CompleteTask(gjson.Get(f.ToolResult(), "content.0.text").Str, result), true
	}
	if at == nil {
		return m.Raw, false
	}
	rules, finished := x.taskRules(&note), m.Finished()
	message := allowance(rules.Allowance).addToTask(now, &x.request.Policy.Report, m.Raw, at)
	out, f := c.deliver(now, &finished, message, at, &rules)
	if f != nil {
		f.Tool = rules.Tool
		x.outcome.note(now, f)
		out, _ = rawjson.Set(m.Raw, at, f.ToolResult())
	}
	return out, true
}
