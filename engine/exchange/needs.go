package exchange

import (
	"net/http"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/store"
)

// needs says how much of the response the plan calls for.
type needs struct {
	// watches: the response must be shown to us.
	watches bool
	// insists: that is not only for shadow, captures or traces.
	insists bool
	// reads: its messages must be parsed, if only to measure or capture them.
	reads bool
	// holds: a result must not reach the client before we have acted on it.
	holds bool
	// checks: a result that cannot be read must not reach the client at all.
	checks bool

	settles  bool // the store must be told how the call ends
	slots    bool // it takes a slot that is enforced
	repeats  bool
	captures bool
}

// carriesOthers reports whether the response to a method can hold the results of other calls.
func carriesOthers(method string) bool {
	return method == http.MethodGet || method == mcp.Listen || method == mcp.TasksGet || method == mcp.TasksResult
}

// assess works out the needs of the planned request, and the terms for its result.
func (x *Exchange) assess() {
	p, message, n := x.request.Policy, &x.request.Request, &x.needs
	x.terms = terms{tool: message.Tool(), toolResult: message.Method == mcp.ToolsCall, budgets: x.plan.Budgets}
	if message.Method == mcp.TasksResult && p.Ceiling != nil {
		x.terms = x.terms.with(x.taskTerms(message.Name))
	}
	enforced, reported := x.assessCounters()
	enforced = enforced || x.timeLimit() > 0
	isGet := message.Method == http.MethodGet && message.ID == ""
	n.checks = x.terms.enforced() || p.Ceiling != nil && carriesOthers(message.Method) || p.EditsList && (message.Method == mcp.ToolsList || isGet)
	n.captures = captured(&x.request)
	awaits := message.ID != ""
	n.holds = n.checks || awaits && enforced || isGet && x.resumes() || reported && p.Report.InResults() && x.terms.toolResult
	// A task that we have not seen begin would get the largest budget, although its tool may have none.
	observes := n.settles || len(x.plan.Timeouts)+len(x.plan.Budgets) > 0 || n.captures || x.outcome.Span != nil || p.Ceiling != nil && !n.checks && message.MayBecomeTask()
	// Any stream may say that the tools have changed, and the kept lists must then go.
	observes = observes || awaits && p.Catalog.Every > 0
	n.reads = n.holds || awaits && observes
	n.insists = n.holds || enforced || reported && p.Report.Headers != ""
	n.watches = n.insists || observes
}

// assessCounters works out what the store has to be told. It reports whether a rule
// that is enforced depends on that, and whether there is a counter for a report to describe.
func (x *Exchange) assessCounters() (enforced, reported bool) {
	n := &x.needs
	n.settles = len(x.plan.Claims) > 0
	enforced = n.settles
	for i := range x.plan.Counters {
		c := &x.plan.Admission.Counters[i]
		settles := c.Kind != store.Spend || c.Refund
		n.settles, enforced = n.settles || settles, enforced || settles && !c.Shadow
		n.slots, n.repeats = n.slots || c.Kind == store.Slot && !c.Shadow, n.repeats || c.Kind == store.Repeat
		reported = reported || x.plan.Counters[i].Spends()
	}
	return enforced, reported
}

// unmet says what the proxy would have to do for the plan and does not, or "".
func (x *Exchange) unmet() string {
	switch x.link.Delivery {
	case Unseen:
		if x.needs.holds || x.needs.slots || x.needs.captures {
			return x.link.FixDelivery
		}
	case Lockstep:
		if x.timeLimit() > 0 && x.needs.holds {
			return x.link.FixDelivery
		}
	default:
	}
	return ""
}

// timeLimit returns the shortest time limit that is enforced, or 0.
func (x *Exchange) timeLimit() time.Duration {
	for _, t := range x.plan.Timeouts {
		if !t.Shadow {
			return t.After
		}
	}
	return 0
}
