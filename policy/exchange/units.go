package exchange

import (
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

// units collects a response in the units that are judged: events, or a whole JSON body.
type units struct {
	splitter mcp.Splitter
	unit     buffer
	counted  int // bytes of unit that count against the limit on all held results
	inspect  int // the size at which to look into an incomplete unit again
	mode     unitMode
	eventID  string // of the event that a refusal replaces
	// Of a unit that is being skipped: why, and its first and last bytes.
	skipped     *refusal.Facts
	first, last string
}

type unitMode uint8

const (
	holding  unitMode = iota
	spilling          // too large to hold, and passed on as it comes
	skipping          // too large to hold, and dropped
)

// release forgets the current unit.
func (u *units) release(e *Engine) {
	u.unit.reset()
	u.count(e)
	u.inspect = 0
}

// count brings the total of held bytes up to date, and returns it.
func (u *units) count(e *Engine) int64 {
	change := u.unit.size - u.counted
	if u.counted = u.unit.size; change != 0 {
		e.Metrics.HeldBytes.Add(float64(change))
		return e.held.Add(int64(change))
	}
	return 0
}

// looksComplete reports whether a JSON body is whole although its end has not
// been announced, as it never is when trailers follow.
func (r *reply) looksComplete() bool {
	n := len(r.unit.chunks)
	return !r.sse && n > 0 && strings.HasSuffix(strings.TrimRight(r.unit.chunks[n-1], rawjson.Space), "}") &&
		rawjson.Check(r.unit.String(), mcp.ReplyDepth) == nil
}

// consume takes decoded bytes of the body.
func (x *Exchange) consume(now time.Time, data string) {
	const edge = 1024
	r := x.reply
	for data != "" && r.stop == nil {
		n, complete := len(data), false
		if r.sse {
			n, complete = r.splitter.Cut(data)
		}
		switch piece := data[:n]; r.mode {
		case holding:
			r.unit.add(piece)
		case spilling:
			r.pass(piece)
		case skipping:
			r.last = r.last[max(len(r.last)-edge, 0):] + piece[max(n-edge, 0):]
		}
		if data = data[n:]; complete {
			x.endUnit(now)
		} else if r.mode == holding {
			x.guard(now)
		}
	}
}

func (r *reply) pass(piece string) {
	if !r.tapped {
		r.out.add(piece)
	}
}

// message returns the JSON-RPC text of a unit, and its event's id.
func (r *reply) message(unit string) mcp.Event {
	if r.sse {
		return mcp.ParseEvent(unit)
	}
	return mcp.Event{Data: unit}
}

// guard keeps an incomplete unit from taking more memory than it must.
func (x *Exchange) guard(now time.Time) {
	const small = 64 << 10 // is held whatever others hold
	r, limits := x.reply, &x.engine.Limits
	switch total := r.count(x.engine); {
	case x.refuseEarly(now):
	case r.unit.size > limits.MaxResult:
		x.overflow(now, resultTooLarge(limits.MaxResult, r.unit.size))
	case total > limits.MaxHeld && r.unit.size > small:
		x.overflow(now, memoryFull())
	}
}

// refuseEarly refuses the call's result as soon as its beginning is over a budget
// that cannot shrink it. Looking only when the size has doubled keeps that linear.
func (x *Exchange) refuseEarly(now time.Time) bool {
	r := x.reply
	if r.unit.size < r.inspect || x.request.Request.ID == "" || len(x.plan.Claims) > 0 || x.request.Request.Method == mcp.TasksGet {
		return false
	}
	over := false
	for i := range x.terms.budgets {
		if b := &x.terms.budgets[i]; !b.Shadow {
			if b.Flexible() {
				return false
			}
			over = over || r.unit.size > b.Bytes
		}
	}
	// A body that is small or has all come is judged whole, with its true size and outcome.
	if !over || r.unit.size < earlyFrom || r.unit.size == r.length {
		return false
	}
	r.inspect = 2 * r.unit.size
	event := r.message(r.unit.String())
	m := mcp.ParsePartial(event.Data)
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

// earlyFrom is the size from which holding a result costs enough to refuse it unfinished.
const earlyFrom = 256 << 10

// unread settles a call whose result is too large to be read to its end.
// It counts as a success unless its beginning, m, says otherwise.
func (x *Exchange) unread(now time.Time, m *mcp.Reply) {
	s := store.Settlement{Outcome: store.Succeeded, Result: identity.Sum("unread")}
	if m.Failed() {
		s.Outcome = store.Failed
	}
	x.outcome.size = max(x.reply.unit.size, x.reply.length)
	x.answered(now, s)
}

// overflow deals with a unit that cannot be held any longer.
func (x *Exchange) overflow(now time.Time, f *refusal.Facts) {
	const edge = 1024
	r := x.reply
	unit := r.unit.String()
	event := r.message(unit)
	m := mcp.ParsePartial(event.Data)
	isResult := m.Method == "" || strings.HasPrefix(m.Method, "notifications/tasks")
	if m.Method == "" && x.request.Request.ID != "" {
		x.unread(now, &m)
		for i := range x.terms.budgets {
			if b := &x.terms.budgets[i]; !b.PerCopy && len(event.Data) > b.Bytes && b.Shadow {
				x.note(now, b.TooLarge(len(event.Data), false))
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
	r.release(x.engine)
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

// endUnit judges the unit that has just become complete.
func (x *Exchange) endUnit(now time.Time) {
	r := x.reply
	if r.mode == holding && r.unit.size > x.engine.Limits.MaxResult {
		x.overflow(now, resultTooLarge(x.engine.Limits.MaxResult, r.unit.size))
	}
	mode, unit := r.mode, r.unit.take()
	r.mode = holding
	r.release(x.engine)
	if mode == skipping {
		if id := mcp.GuessID(r.first, r.last); id != "" {
			m := mcp.Reply{ID: id}
			t := x.callTerms(&m)
			r.pass(mcp.Event{ID: r.eventID, Data: x.refuseOther(now, r.skipped, id, &t)}.String())
		}
		return
	}
	event := r.message(unit)
	if strings.Trim(event.Data, rawjson.Space) == "" {
		r.pass(unit)
		return
	}
	out, stop := x.screenAll(now, event.Data)
	switch {
	case stop != nil:
		r.stop, r.eventID = stop, event.ID
	case out == event.Data:
		r.pass(unit)
	case r.sse:
		r.pass(mcp.Event{ID: event.ID, Data: out}.String())
	default:
		r.pass(out)
	}
}

// screenAll screens a message, or each of an array of them, as revision 2025-03-26 allows.
func (x *Exchange) screenAll(now time.Time, data string) (out string, stop *refusal.Facts) {
	if !gjson.Parse(data).IsArray() || rawjson.Check(data, mcp.ReplyDepth) != nil {
		return x.screen(now, data, !x.reply.sse)
	}
	out = rawjson.Rewrite(data, rawjson.Path{rawjson.Each}, func(element gjson.Result) string {
		screened, f := x.screen(now, element.Raw, false)
		if f != nil {
			stop = f
		}
		return screened
	})
	return out, stop
}
