package exchange

import (
	"net/http"
	"slices"
	"time"

	"mcplimit/engine/calls"
	"mcplimit/internal/mcp"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// level says how much is done with a response. Each includes those before it.
type level uint8

const (
	// watch: the response must be shown to us. Below this level it is ignored.
	watch level = iota + 1
	// read: its messages must be parsed, if only to measure or capture them.
	read
	// hold: a result must not reach the client before we have acted on it.
	hold
	// check: a result that cannot be read must not reach the client at all.
	check
)

// needs says how much of the response a request calls for.
type needs struct {
	level level
	// enforced is set if that is not only for shadow, captures or traces.
	enforced bool

	settles  bool // The store must be told how the call ends.
	slots    bool // The call takes a slot that is enforced.
	captures bool
}

// to reports whether the response is needed to this level, or further.
func (n *needs) to(l level) bool { return n.level >= l }

// raise asks for at least a level, if the condition holds. From hold on, every level is enforced.
func (n *needs) raise(l level, condition bool) {
	if condition {
		n.level = max(n.level, l)
		n.enforced = n.enforced || l >= hold
	}
}

// carriesOthers reports whether the response to a method can hold the results of other calls.
func carriesOthers(method string) bool {
	return method == http.MethodGet || method == mcp.Listen || method == mcp.TasksGet || method == mcp.TasksResult
}

// showsOthers reports whether the response to a method can say anything about other calls.
func showsOthers(method string) bool {
	return carriesOthers(method) || method == mcp.TasksCancel || method == mcp.TasksUpdate || method == mcp.TasksList
}

// assess works out the needs of the planned request, and the rules for its result.
func (x *Exchange) assess(now time.Time) {
	p, message, n := x.request.Policy, &x.request.Request, &x.needs
	x.rules = calls.Rules{
		Tool: message.Tool(), ToolResult: message.Method == mcp.ToolsCall, Budgets: x.plan.Budgets,
		List: p.EditsList && message.Method == mcp.ToolsList,
	}
	if message.Method == mcp.TasksResult && x.carrier.knowsTasks() {
		note := x.engine.calls().OfTask(now, x.carrier.scope(), message.Name)
		x.rules = x.rules.With(x.taskRules(&note))
	}
	n.captures = captured(&x.request)
	enforced, reported, givesBack := x.assessCounters()
	enforced = enforced || x.hasTimeLimit()
	x.assessHolding(enforced, reported)
	observes := x.assessReading()

	required := enforced || reported && p.Report.InHeaders() ||
		(p.WatchesCalls || p.AnswersItself) && x.carrier.deletesSession()
	n.raise(watch, required || observes || givesBack)
	n.raise(watch, x.metering.row != nil) // for its bytes
	n.enforced = n.enforced || required
}

// assessHolding works out whether results are held or checked. enforced is set if a rule that is
// enforced depends on how the call ends, and reported if there is a counter for a report to describe.
func (x *Exchange) assessHolding(enforced, reported bool) {
	p, message, n := x.request.Policy, &x.request.Request, &x.needs
	awaits := message.ID != ""
	isGet := message.Method == http.MethodGet && !awaits
	n.raise(check, x.rules.Enforced() || x.rules.List)
	n.raise(check, (p.Ceiling != nil || p.ChargesResults) && carriesOthers(message.Method) || p.EditsList && isGet)
	n.raise(check, awaits && slices.ContainsFunc(x.plan.Counters, (*rule.Limit).ChargesResults))

	n.raise(hold, awaits && enforced || reported && p.Report.InResults() && x.rules.ToolResult)
	n.raise(hold, p.FollowsCalls && showsOthers(message.Method) && x.link.Delivery != Unseen)
	fetchesTask := message.Method == mcp.TasksGet || message.Method == mcp.TasksResult
	n.raise(hold, p.Report.InResults() && fetchesTask)
	n.raise(hold, x.carrier.cancelsOnDisconnect() && x.link.Delivery != Unseen)
}

// assessReading works out whether messages are parsed. It reports whether anything looks at the request's own result.
func (x *Exchange) assessReading() (observes bool) {
	p, message, n := x.request.Policy, &x.request.Request, &x.needs
	awaits := message.ID != ""
	// A task that we have not seen begin would get the largest budget, although its tool may have none.
	observes = n.settles || len(x.plan.Timeouts)+len(x.plan.Budgets) > 0 || n.captures || x.outcome.Span != nil ||
		p.Ceiling != nil && !n.to(check) && message.MayBecomeTask()
	// Any stream may say that the tools have changed, and the kept lists must then go.
	observes = observes || awaits && p.Catalog.Every > 0
	n.raise(read, awaits && observes || p.WatchesCalls && showsOthers(message.Method))

	n.raise(read, awaits && x.plan.Admission.Meter != nil) // for its failure
	return observes
}

// assessCounters works out what the store has to be told. It reports whether a rule that is enforced depends on
// that, whether there is a counter for a report to describe, and whether one gives back a call that did not run.
func (x *Exchange) assessCounters() (enforced, reported, givesBack bool) {
	n := &x.needs
	n.settles = len(x.plan.Claims) > 0
	enforced = n.settles
	for i, l := range x.plan.Counters {
		c := &x.plan.Admission.Counters[i]
		settles := l.Has(rule.NeedsResult) || c.NeedsSettling()
		n.settles = n.settles || settles
		n.slots = n.slots || l.Has(rule.HoldsSlot) && !c.Shadow
		enforced = enforced || settles && !c.Shadow
		reported = reported || l.Spends()
		givesBack = givesBack || c.GivesBack(store.NotRun)
	}
	return enforced, reported, givesBack
}

// unmet says what the proxy would have to do for the plan and does not, or "".
func (x *Exchange) unmet() string {
	switch x.link.Delivery {
	case Unseen:
		if x.needs.to(hold) || x.needs.slots || x.needs.captures || x.plan.Admission.Meter != nil {
			return x.link.FixDelivery
		}
	case Lockstep:
		if x.timeLimit() > 0 && x.needs.to(hold) {
			return x.link.FixDelivery
		}
	default:
	}
	return ""
}

func (x *Exchange) hasTimeLimit() bool {
	for _, t := range x.plan.Timeouts {
		if !t.Shadow {
			return true
		}
	}
	return false
}

// timeLimit returns the shortest time limit that is enforced on the request's own stream, or 0.
func (x *Exchange) timeLimit() (shortest time.Duration) {
	for _, t := range x.plan.Timeouts {
		if !t.Shadow && t.Clock != rule.TaskClock && (shortest == 0 || t.After < shortest) {
			shortest = t.After
		}
	}
	return shortest
}
