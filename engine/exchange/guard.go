package exchange

import (
	"net/http"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// earlyFrom is the size from which holding a result costs enough to refuse it unfinished.
const earlyFrom = 256 << 10

// edge is how much of each end of a skipped unit is kept, to find its id in.
const edge = 1024

// guard keeps an incomplete unit from taking more memory than it must.
func (x *Exchange) guard(now time.Time) {
	r, limits := x.reply, &x.engine.Limits
	switch r.count(x.engine.Observer); {
	case x.refuseEarly(now):
	case r.unit.Len() > limits.MaxResult:
		x.overflow(now, resultTooLarge(limits.MaxResult, r.unit.Len()))
	default:
		if f := x.shares.holdResult(r.unit.Len(), !r.tapped); f != nil {
			x.overflow(now, f)
		}
	}
}

// refuseEarly refuses the call's result as soon as its beginning is over a budget
// that cannot shrink it. Looking only when the size has doubled keeps that linear.
func (x *Exchange) refuseEarly(now time.Time) bool {
	r := x.reply
	// A body that is small or has all come is judged whole, with its true size and outcome.
	if r.unit.Len() < max(earlyFrom, r.inspect) || r.unit.Len() == r.length {
		return false
	}
	if x.request.Request.ID == "" || len(x.plan.Claims) > 0 || x.request.Request.Method == mcp.TasksGet {
		return false
	}
	over := false
	for i := range x.terms.budgets {
		if b := &x.terms.budgets[i]; !b.Shadow {
			if b.Flexible() {
				return false
			}
			over = over || r.unit.Len() > b.Bytes
		}
	}
	if !over {
		return false
	}
	r.inspect = 2 * r.unit.Len()
	event := r.message(r.unit.String())
	m := mcp.ParseReply(event.Data)
	if r.sse && !m.IsResponse() || isInterim(&m) || m.IsToolList() {
		return false
	}
	for i := range x.terms.budgets {
		b := &x.terms.budgets[i]
		size, exact := len(event.Data), !b.PerCopy && !r.sse && r.length > 0
		if b.PerCopy {
			copies, _ := mcp.Copies(m.Result)
			size = copies.Copy() - mcp.PartialSlack
		} else if exact {
			size = r.length
		}
		if size > b.Bytes && !b.Shadow {
			x.unread(now, &m)
			r.stop, r.eventID = b.TooLarge(size, exact), event.ID
			return true
		}
	}
	return false
}

// unread settles a call whose result is too large to be read to its end.
// It counts as a success unless its beginning, m, says otherwise.
func (x *Exchange) unread(now time.Time, m *mcp.Reply) {
	s := store.Settlement{Outcome: store.Succeeded, Result: identity.Sum("unread")}
	if m.Failed() {
		s.Outcome = store.Failed
	}
	x.outcome.ResultSize, x.outcome.Unfinished = max(x.reply.unit.Len(), x.reply.length), x.reply.length == 0
	x.answered(now, s)
}

// overflow deals with a unit that cannot be held any longer.
func (x *Exchange) overflow(now time.Time, f *refusal.Facts) {
	r := x.reply
	unit := r.unit.String()
	event := r.message(unit)
	m := mcp.ParseReply(event.Data)
	isResult := m.Method == "" || m.IsResponse() || m.Ambiguous != nil || strings.HasPrefix(m.Method, "notifications/tasks")
	if m.Method == "" && x.request.Request.ID != "" {
		x.unread(now, &m)
		for i := range x.terms.budgets {
			if b := &x.terms.budgets[i]; !b.PerCopy && len(event.Data) > b.Bytes && b.Shadow {
				x.outcome.note(now, b.TooLarge(len(event.Data), false))
			}
		}
	}
	switch r.eventID = event.ID; {
	case !isResult || !x.needs.checks:
		r.mode = spilling
		r.pass(unit)
	case x.request.Request.ID != "" || !r.sse:
		r.stop = x.ownRefusal(f, len(event.Data))
	default:
		r.mode, r.skipped = skipping, f
		r.first, r.last = strings.Clone(event.Data[:min(edge, len(event.Data))]), strings.Clone(unit[max(len(unit)-edge, 0):])
	}
	r.release(&x.shares)
}

// ownRefusal puts a built-in limit's refusal of a result in the words of a
// budget that the result is over too, so that a policy's fixed texts hold.
func (x *Exchange) ownRefusal(f *refusal.Facts, size int) *refusal.Facts {
	for i := range x.terms.budgets {
		if b := &x.terms.budgets[i]; !b.Shadow && size > b.Bytes && f.Status == http.StatusRequestEntityTooLarge {
			return b.TooLarge(size, false)
		}
	}
	return f
}
