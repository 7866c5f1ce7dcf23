package exchange

import (
	"net/http"
	"slices"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/engine/fairshare"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// carrier is the exchange's side of package calls. It carries the request's own call until that
// ends or outlives the stream, and listens for another call if the request waits for that one's result.
type carrier struct {
	x *Exchange
	// call is nil if the request needs no following, and once the exchange is done with it.
	call     *calls.Call
	listener *calls.Listener
	// own holds the rules of the call's own result, if those of earlier calls have been added to the exchange's.
	own *calls.Rules
	// timesIdle is set if the call has an idle limit.
	timesIdle bool
	// sawHead is set once the call has been shown the head of its response.
	sawHead bool
	// The ids of the calls that the request cancels, and of the server's requests that it answers.
	cancels, answers []mcp.ID
}

// scope returns whose calls the request can reach.
func (c *carrier) scope() *calls.Scope {
	q, caller := &c.x.request, c.x.shares.caller()
	return &calls.Scope{
		Policy: q.Policy, Caller: caller, Named: c.x.shares.named, Session: q.Headers.Session(), Endpoint: q.Endpoint,
	}
}

// hasKey reports whether the request's id names it in a session.
func (c *carrier) hasKey() bool {
	return c.x.request.Request.ID != "" && c.x.request.Headers.Session() != ""
}

// knowsTasks reports whether the policy keeps notes of tasks.
func (c *carrier) knowsTasks() bool {
	p := c.x.request.Policy
	return p.Ceiling != nil || p.WatchesCalls || p.Report.InResults()
}

func (c *carrier) deletesSession() bool {
	q := &c.x.request
	return q.Request.Method == http.MethodDelete && q.Request.ID == "" && q.Headers.Session() != ""
}

// cancelsOnDisconnect reports whether the client's disconnect must be followed by a cancellation.
// Without a session the disconnect itself is one.
func (c *carrier) cancelsOnDisconnect() bool {
	q := &c.x.request
	method := q.Request.Method
	return q.Policy.CancelOnDisconnect && c.hasKey() && method != "initialize" && method != "ping" && !showsOthers(method)
}

// reachesOthers reports whether the request can end another call, and so wait for that one's store.
func (c *carrier) reachesOthers() bool {
	q := &c.x.request
	return len(c.cancels)+len(c.answers) > 0 || q.Policy.WatchesCalls && (showsOthers(q.Request.Method) || c.deletesSession())
}

// noteMessage notes what one of the client's messages says about other calls. text is its JSON.
func (c *carrier) noteMessage(message *mcp.Request, text string) {
	if id := message.CancelledID(); id != "" && message.ID == "" {
		c.cancels = append(c.cancels, id)
	} else if message.Method == "" && c.x.request.Policy.TimesCalls {
		c.answers = append(c.answers, mcp.ParseReply(text).ID)
	}
}

// enter acts on what the request says about other calls, and registers its own if that needs following.
// A cancelled call's slot is free before the notification is forwarded, so the caller's next call finds it so.
func (c *carrier) enter(now time.Time, records *fairshare.Records) {
	x, registry := c.x, c.x.engine.calls()
	for _, id := range c.cancels {
		registry.Cancel(now, c.scope(), id, x.request.Who())
	}
	for _, id := range c.answers {
		registry.Answered(now, c.scope(), id)
	}
	if message := &x.request.Request; message.Method == mcp.TasksCancel && x.request.Policy.WatchesCalls {
		registry.CancelTask(now, c.scope(), message.Name)
	}
	mayWait := slices.ContainsFunc(x.plan.Counters, func(l *rule.Limit) bool { return l.Wait > 0 && !l.Shadow })
	hasKey, cancels := c.hasKey(), c.cancelsOnDisconnect() && x.needs.to(hold)
	follows := x.needs.settles || len(x.plan.Timeouts) > 0 || hasKey && (x.needs.to(check) || mayWait || cancels)
	if !follows {
		return
	}
	spec := calls.Spec{
		Scope: calls.Scope{Policy: x.request.Policy, Session: x.request.Headers.Session(), Endpoint: x.request.Endpoint},
		ID:    x.request.Request.ID, Request: &x.request, Plan: &x.plan, Rules: x.rules,
		Settles: x.needs.settles, Records: records, CancelOnDisconnect: cancels, Wake: x.link.Wake,
		Interrupts: x.needs.slots || mayWait,
	}
	if hasKey {
		spec.Scope = *c.scope()
	}
	// A slot in shadow is freed only where that cannot affect a rule that is enforced.
	if hasKey && (spec.Interrupts || x.needs.settles && !x.needs.to(hold)) {
		spec.Who = x.request.Who()
	}
	if x.needs.to(hold) { // Shadow sends nothing to the server.
		spec.Server = x.link.Server
	}
	c.timesIdle = slices.ContainsFunc(x.plan.Timeouts, func(t rule.Timeout) bool { return t.Clock == rule.IdleClock })
	c.call = registry.Enter(now, &spec)
}

// start hands an admitted call over, and reports whether it may go on. If not, tick says why.
func (c *carrier) start(now time.Time) bool {
	x, p := c.x, c.x.request.Policy
	var earlier calls.Rules
	if c.call != nil {
		var ok bool
		earlier, ok = c.call.Start(now, &x.rules)
		if !ok {
			return false
		}
	} else if c.hasKey() && (p.Ceiling != nil || p.EditsList || p.TimesCalls || p.CancelOnDisconnect) {
		earlier = x.engine.calls().Pass(now, c.scope(), x.request.Request.ID, x.rules)
	}
	// Some servers send the result of a call to the latest request that has its id.
	if earlier.Enforced() || earlier.List {
		c.own, x.rules = new(x.rules), x.rules.With(earlier)
		x.needs.raise(check, true)
	}
	return true
}

// listen begins to listen for another call, if the request waits for its result.
// It returns the refusal to answer with if that call's time is up already.
func (c *carrier) listen(now time.Time) *refusal.Facts {
	q := &c.x.request
	if !q.Policy.WatchesCalls || !c.x.needs.to(read) {
		return nil
	}
	switch from := q.Headers.Get("last-event-id"); {
	case q.Request.Method == mcp.TasksResult:
		c.listener = c.x.engine.calls().Await(now, c.scope(), q.Request.Name, q.Request.ID)
	case q.Request.Method == http.MethodGet && q.Request.ID == "" && from != "" && q.Headers.Session() != "":
		c.listener = c.x.engine.calls().Resume(now, c.scope(), from)
	default:
		return nil
	}
	return c.listener.Tick(now)
}

// due returns when tick is next needed, or the zero time.
func (c *carrier) due() (due time.Time) {
	if c.call != nil {
		due = c.call.Due()
	}
	if c.listener != nil {
		due = calls.Sooner(due, c.listener.Due())
	}
	return due
}

// tick returns the refusal that ends the request because of something that has happened to a call, or nil.
func (c *carrier) tick(now time.Time) *refusal.Facts {
	if c.call != nil {
		ending := c.call.Tick(now)
		for _, f := range ending.Shadowed {
			c.x.outcome.note(now, f)
		}
		if ending.Cancelled {
			c.x.outcome.Decision = observe.Cancelled
			return callCancelled()
		}
		if ending.Refusal != nil {
			return ending.Refusal
		}
	}
	if c.listener != nil {
		return c.listener.Tick(now)
	}
	return nil
}

// heard notes that the server has sent something.
func (c *carrier) heard(now time.Time) {
	if c.call != nil && !c.sawHead && c.x.rules.Tab.Has(rule.ReadsHeader) {
		c.sawHead = true
		c.call.Head(c.x.response.result(nil))
	}
	if c.call != nil && c.timesIdle {
		c.call.Heard(now)
	}
	if c.listener != nil {
		c.listener.Heard(now)
	}
}

// event notes the id of a server-sent event.
func (c *carrier) event(now time.Time, id string) {
	if c.call != nil {
		c.call.Event(now, id)
	}
	if c.listener != nil {
		c.listener.Event(id)
	}
}

// asked stops the clocks while the server waits for the client, if one of its messages begins or ends that.
func (c *carrier) asked(now time.Time, m *mcp.Reply) {
	q, registry := &c.x.request, c.x.engine.calls()
	if !q.Policy.TimesCalls {
		return
	}
	if withdrawn := m.Withdrawn(); withdrawn != "" {
		registry.Answered(now, c.scope(), withdrawn)
	}
	switch id := m.Question(); {
	case id == "" || c.listener != nil && c.listener.Asked(now, id):
	case q.Request.Method == http.MethodGet:
		// Servers send a request here if they do not know which call it is for.
		registry.Asked(now, c.scope(), id)
	case c.call != nil:
		c.call.Asked(now, id)
	}
}

// finish ends the call with the server's answer, and brings the report up to date with what has come back.
func (c *carrier) finish(now time.Time, r *rule.Result, outcome store.Outcome) {
	x := c.x
	x.outcome.answered, x.metering.failed = true, outcome.IsFailure()
	r.At, r.FromMemory = now, x.response == nil
	if c.call != nil {
		ambiguous, warnings := c.call.Finish(now, r, outcome)
		if c.own != nil && !ambiguous {
			x.rules = *c.own
		}
		x.rules.Warnings = slices.Concat(x.rules.Warnings, warnings)
		c.call = nil
	}
	// A quota gives back a call that did not run, even if nothing else needs a settlement.
	if outcome == store.NotRun && x.plan.Admission.Admitted && !x.needs.settles {
		x.engine.calls().Settle(now, &x.plan.Admission, store.Settlement{Outcome: outcome})
	}
	mayHaveChanged := func(c store.Counter) bool { return c.Provisional || c.GivesBack(outcome) }
	if slices.ContainsFunc(x.plan.Admission.Counters, mayHaveChanged) {
		x.peek(now)
	}
}

// leave lets go of the calls, because the stream is over. disconnected is set when the exchange is closed,
// which the client has caused if a call is still carried by then.
func (c *carrier) leave(now time.Time, disconnected bool) {
	if c.listener != nil {
		c.listener.Leave(now, disconnected)
	}
	if o := &c.x.outcome; disconnected && o.answered && (o.shrunk || o.Decision == observe.Refused) && c.hasKey() {
		c.x.engine.calls().Retain(now, c.scope(), c.x.request.Request.ID)
	}
	call, r := c.call, c.x.response
	c.call = nil
	switch {
	case call == nil:
	case c.x.outcome.Forwarded.IsZero() || !c.x.needs.to(read): // That no result was seen says nothing then.
		call.Drop(now, store.Abandoned)
	default:
		// Any body but a stream of events begins only when the work is done.
		call.Leave(now, r == nil || r.framer.Events(), disconnected)
	}
}

// carries reports whether leave has anything to do.
func (c *carrier) carries() bool { return c.call != nil || c.listener != nil }
