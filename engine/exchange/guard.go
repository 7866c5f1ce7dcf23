package exchange

import (
	"net/http"
	"time"

	"mcplimit/engine/body"
	"mcplimit/engine/calls"
	"mcplimit/engine/observe"
	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// This file bounds the memory that an incomplete frame of a response takes.

// earlyFrom is the size from which holding a result costs enough to refuse it unfinished.
const earlyFrom = 256 << 10

// guard keeps an incomplete frame from taking more memory than it must.
func (r *response) guard(now time.Time) {
	r.reportHeld(r.framer.Len())
	if r.endsEarly(now) {
		return
	}
	size, limit := r.framer.Len(), r.x.engine.Limits.MaxResult
	if size > limit {
		r.overflow(now, resultTooLarge(limit, size))
		return
	}
	noRoom := r.x.shares.holdResult(size, r.handling == held)
	if noRoom != nil {
		r.overflow(now, noRoom)
	}
}

// reserveWhole finds room for a large, held body that is of no use before its end, and returns its length. Otherwise it returns 0.
func (r *response) reserveWhole() int {
	x := r.x
	showsProgress := x.carrier.timesIdle || x.carrier.listener != nil || r.framer.Label != body.LabelJSON
	if !x.link.Gathers || showsProgress || r.length > x.engine.Limits.MaxResult || r.mayRefuseEarly(r.length) {
		return 0
	}
	reserved := x.shares.reserve(&x.shares.result, &x.engine.memory.results, r.length)
	r.reportHeld(reserved)
	return reserved
}

// release gives back the memory of the current frame.
func (r *response) release() {
	r.framer.Release()
	r.reportHeld(0)
	r.x.shares.result.Free()
	r.nextLook = 0
}

// reportHeld brings the metric of held bytes up to date.
func (r *response) reportHeld(size int) {
	change := size - r.reported
	r.reported = size
	if change != 0 {
		r.x.engine.Observer.Add(nil, "", observe.HeldBytes, int64(change))
	}
}

// endsEarly looks into a large frame that is incomplete, and reports whether it has dropped
// or refused it. Looking only when the size has doubled keeps that linear.
func (r *response) endsEarly(now time.Time) bool {
	size := r.framer.Len()
	// A body that is small or has all come is judged whole, with its true size and outcome.
	if size < max(earlyFrom, r.nextLook) || size == r.length || !r.x.needs.to(check) {
		return false
	}
	r.nextLook = 2 * size
	if r.framer.Events() {
		m := mcp.ParseReply(r.framer.Beginning())
		if m.IsPlainNotification() && r.x.check().isOverBudget(r.framer.Peek().Message) {
			r.dropUnasked(now, &m)
			r.release()
			return true
		}
	}
	return r.mayRefuseEarly(size) && r.refuseEarly(now)
}

// dropUnasked drops the current frame, which begins with m and answers no request.
func (r *response) dropUnasked(now time.Time, m *mcp.Reply) {
	r.x.check().logDropped(now, m)
	r.dropped = nil
	r.framer.Drop()
}

// mayRefuseEarly reports whether an incomplete frame of this size is over a budget, and no budget could shrink it.
func (r *response) mayRefuseEarly(size int) bool {
	x := r.x
	if x.request.Request.ID == "" || len(x.plan.Claims) > 0 || x.request.Request.Method == mcp.TasksGet {
		return false
	}
	if x.rules.Tab.Has(rule.CostsByResult) { // Its cost may be at its end.
		return false
	}
	over := false
	for i := range x.rules.Budgets {
		b := &x.rules.Budgets[i]
		if b.Shadow {
			continue
		}
		if b.NeedsWhole() {
			return false
		}
		over = over || size > b.Bytes
	}
	return over
}

// refuseEarly refuses the call's result as soon as its beginning is over a budget
// that cannot shrink it.
func (r *response) refuseEarly(now time.Time) bool {
	frame := r.framer.Peek()
	m := mcp.ParseReply(frame.Message)
	if r.framer.Events() && !m.IsResponse() || isInterim(&m) || m.IsToolList() {
		return false
	}
	length := r.length
	if r.framer.Events() {
		length = 0
	}
	for i := range r.x.rules.Budgets {
		b := &r.x.rules.Budgets[i]
		if b.Shadow {
			continue
		}
		f := b.RefuseBeginning(frame.Message, length)
		if f != nil {
			r.settleUnfinished(now, &m)
			r.stop, r.stopEvent = f, frame.EventID
			return true
		}
	}
	return false
}

// settleUnfinished settles a call whose result is too large to be read to its end.
// It counts as a success unless its beginning, m, says otherwise.
func (r *response) settleUnfinished(now time.Time, m *mcp.Reply) {
	result := r.result(m)
	result.Unread = true
	r.x.outcome.ResultSize = max(r.framer.Len(), r.length)
	r.x.outcome.Unfinished = r.length == 0
	r.measureUnfinished(now, m)
	if !r.x.outcome.answered {
		r.x.carrier.finish(now, result, calls.OutcomeOf(m, false))
		_ = r.x.check().reportTaskAnswer(now, result) // The result is refused or passed on for its size.
	}
}

// measureUnfinished reports a result that is not read to its end. m is its beginning.
func (r *response) measureUnfinished(now time.Time, m *mcp.Reply) {
	outcome, rules := &r.x.outcome, &r.x.rules
	for i := range rules.Budgets {
		result := observe.Result{
			Budget: &rules.Budgets[i], Tool: rules.Tool, Size: outcome.ResultSize, Unfinished: outcome.Unfinished,
			Message: m.Raw, At: rawjson.Path{"result"},
		}
		if result.Size > result.Budget.RoughBytes() {
			result.Fate = observe.FateRefused
		}
		outcome.measure(now, result)
	}
}

// overflow deals with a frame that cannot be held any longer, for the cause that f gives.
func (r *response) overflow(now time.Time, f *refusal.Facts) {
	x := r.x
	frame := r.framer.Peek()
	m, size := mcp.ParseReply(frame.Message), len(frame.Message)
	if m.Method == "" && x.request.Request.ID != "" {
		r.settleUnfinished(now, &m)
		for i := range x.rules.Budgets {
			b := &x.rules.Budgets[i]
			if b.Shadow && b.Scale == (fit.Scale{}) && size > b.Bytes {
				x.outcome.note(now, b.TooLarge(size, false))
			}
		}
	}
	switch {
	case !x.needs.to(check):
		r.send(r.framer.Pass())
	case r.framer.Events() && m.IsPlainNotification():
		r.dropUnasked(now, &m)
	case x.request.Request.ID != "" || !r.framer.Events():
		r.stop, r.stopEvent = r.inBudgetsWords(f, size), frame.EventID
	case m.Method != "" && !m.IsResponse():
		r.dropUnasked(now, &m)
	default: // The stream carries the results of other calls, and goes on without this one.
		r.dropped = f
		r.framer.Drop()
	}
	r.release()
}

// inBudgetsWords puts a built-in limit's refusal of a result in the words of a
// budget that the result is over too, so that a policy's fixed texts hold.
func (r *response) inBudgetsWords(f *refusal.Facts, size int) *refusal.Facts {
	for i := range r.x.rules.Budgets {
		b := &r.x.rules.Budgets[i]
		if !b.Shadow && size > b.RoughBytes() && f.Status == http.StatusRequestEntityTooLarge {
			return b.TooLarge(size, false)
		}
	}
	return f
}
