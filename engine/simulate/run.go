package simulate

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
)

// Script plays the server and the client of one call.
type Script interface {
	// Answer is asked for the server's reply when it is due. With a Status of 0, the client hangs up instead.
	Answer(r *Run) Reply
	// Ended is told once, when the call is over.
	Ended(r *Run)
}

// Run is one call in a world. Set the first three fields and Start it; the others say what happened.
type Run struct {
	Script Script
	// Takes is the server's time. A time limit of just that length ends the call first.
	Takes time.Duration
	// Leaves, if not 0, is how long the client waits before it hangs up.
	Leaves time.Duration

	// Exchange may be set to that of a run that has ended, whose memory is then used again.
	Exchange *exchange.Exchange
	// Forwarded is zero if the server never saw the call.
	Began, Forwarded, Ended time.Time
	// Sent is the body that the server got, and Reply what the client got.
	Sent  string
	Reply Reply
	// Refusal is the one that the client got, and Shadowed holds those that were only noted.
	Refusal  *refusal.Facts
	Shadowed []*refusal.Facts

	world    *World
	next     event
	detached bool
}

// Start sends a request now. It is judged at once, and goes on as the clock does.
func (w *World) Start(request *Request, r *Run) {
	w.Advance(w.now)
	w.serial++
	r.world, r.Began, r.next = w, w.now, event{serial: w.serial, place: -1, do: r.due}
	p := request.Policy
	if p.Capture.Max > 0 && w.engine.Captures == nil {
		quiet := *p
		quiet.Capture.Max, p = 0, &quiet
	}
	r.Exchange = w.engine.Renew(r.Exchange, w.now, p, request.Headers, request.claims, exchange.Link{Wake: func() { w.woken = append(w.woken, r) }})
	r.Exchange.Request().Assume(request.Assumed)
	step := r.Exchange.RequestHeaders(w.now, request.Body == "")
	if step.Do == exchange.ReadBody {
		step = r.Exchange.RequestBody(w.now, request.numbered(w.serial), true)
	}
	r.act(step)
}

// Decision returns what became of a call that has ended.
func (r *Run) Decision() string { return r.Exchange.Decision() }

func (r *Run) over() bool { return !r.Ended.IsZero() }

func (r *Run) wake() {
	if !r.over() {
		r.act(r.Exchange.Wake(r.world.now))
	}
}

// due acts on the deadline, the answer or the hang-up whose time has come.
func (r *Run) due() {
	now := r.world.now
	switch deadline := r.Exchange.Deadline(); {
	case !deadline.IsZero() && !deadline.After(now):
		r.wake()
	case !r.Forwarded.IsZero() && !r.Forwarded.Add(r.Takes).After(now):
		r.answer()
	default:
		r.end()
	}
}

func (r *Run) answer() {
	now := r.world.now
	reply := r.Script.Answer(r)
	if r.Reply = reply; reply.Status == 0 || r.detached {
		r.end()
		return
	}
	r.Reply.Body = ""
	head := mcp.Headers{
		{Name: ":status", Value: strconv.Itoa(reply.Status)}, {Name: "content-type", Value: mcp.JSON},
		{Name: "content-length", Value: strconv.Itoa(len(reply.Body))},
	}
	if r.apply(r.Exchange.ResponseHeaders(now, head, reply.Body == "")); !r.over() {
		r.apply(r.Exchange.ResponseBody(now, reply.Body, true))
	}
}

// act carries out a step, and sets the time of the call's next event.
func (r *Run) act(step exchange.Step) {
	if r.apply(step); r.over() {
		return
	}
	next := r.Exchange.Deadline()
	sooner := func(t time.Time) {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	if !r.Forwarded.IsZero() {
		sooner(r.Forwarded.Add(r.Takes))
	}
	if r.Leaves > 0 {
		sooner(r.Began.Add(r.Leaves))
	}
	r.world.schedule(&r.next, next)
}

func (r *Run) apply(step exchange.Step) {
	if f := step.Refusal; f != nil && f.Shadow {
		r.Shadowed = append(r.Shadowed, f)
	} else if f != nil {
		r.Refusal = f
	}
	switch step.Do {
	case exchange.Forward:
		r.Forwarded, r.Sent, r.detached = r.world.now, step.Body, step.Detach
	case exchange.Answer:
		r.Reply = Reply{step.Status, step.Headers, step.Body}
		r.end()
	case exchange.Relay:
		r.Reply.Status, r.Reply.Body = cmp.Or(step.Status, r.Reply.Status), r.Reply.Body+step.Body
		if step.Head {
			r.Reply.Headers = slices.DeleteFunc(step.Headers, func(h mcp.Header) bool { return h.Value == "" })
		}
		if step.End {
			r.end()
		}
	default:
	}
}

func (r *Run) end() {
	r.Ended = r.world.now
	r.world.schedule(&r.next, time.Time{})
	r.Exchange.Close(r.Ended)
	r.Script.Ended(r)
}
