package exchange

import (
	"errors"
	"strings"
	"time"

	"mcplimit/engine/body"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

// units collects a response in the units that are judged: events, or a whole JSON body.
type units struct {
	splitter mcp.Splitter
	nesting  rawjson.Nesting // of a JSON body that comes in lockstep
	unit     body.Buffer
	counted  int // bytes of unit that the gauge of held bytes has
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
func (u *units) release(s *shares) {
	u.unit.Reset()
	u.count(s.engine.Observer)
	s.result.Free()
	u.inspect = 0
}

// count brings the gauge of held bytes up to date.
func (u *units) count(o observe.Observer) {
	change := u.unit.Len() - u.counted
	if u.counted = u.unit.Len(); change != 0 {
		o.Add(nil, "", observe.HeldBytes, int64(change))
	}
}

// looksComplete reports whether a JSON body is whole although its end has not
// been announced, as it never is when trailers follow.
func (r *reply) looksComplete() bool { return r.nesting.Closed() }

// consume takes decoded bytes of the body.
func (x *Exchange) consume(now time.Time, data string) {
	r := x.reply
	for data != "" && r.stop == nil {
		n, complete := len(data), false
		if r.sse {
			n, complete = r.splitter.Cut(data)
		} else if x.link.Delivery == Lockstep {
			r.nesting.Add(data)
		}
		if r.splitter.Ambiguous && x.needs.checks {
			x.giveUp(unreadable(errors.New("its event stream has a lone CR where clients would disagree about the end of a line")))
			return
		}
		switch piece := data[:n]; r.mode {
		case holding:
			r.unit.Add(piece)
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
		r.out.Add(piece)
	}
}

// message returns the JSON-RPC text of a unit, and its event's id.
func (r *reply) message(unit string) mcp.Event {
	if r.sse {
		return mcp.ParseEvent(unit)
	}
	return mcp.Event{Data: unit}
}

// endUnit judges the unit that has just become complete.
func (x *Exchange) endUnit(now time.Time) {
	r := x.reply
	if r.mode == holding && r.unit.Len() > x.engine.Limits.MaxResult {
		x.overflow(now, resultTooLarge(x.engine.Limits.MaxResult, r.unit.Len()))
	}
	mode, unit := r.mode, r.unit.Take()
	r.mode, r.nesting = holding, rawjson.Nesting{}
	r.release(&x.shares)
	if mode == skipping {
		if id := mcp.GuessID(r.first, r.last); id != "" {
			m := mcp.Reply{ID: id}
			t := x.callTerms(&m)
			r.pass(mcp.Event{ID: r.eventID, Data: x.refuseOther(now, r.skipped, id, &t)}.String())
		}
		return
	}
	event := r.message(unit)
	if event.ID != "" {
		r.lastEvent = strings.Clone(event.ID) // not to keep the event
	}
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
	if s := rawjson.Scan(data); !s.Opens('[') || rawjson.Check(data, mcp.ReplyDepth) != nil {
		return x.screen(now, data, !x.reply.sse)
	}
	out = rawjson.Rewrite(data, rawjson.Path{rawjson.Each}, func(element string) string {
		screened, f := x.screen(now, element, false)
		if f != nil {
			stop = f
		}
		return screened
	})
	return out, stop
}
