package simulate

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/engine/stream"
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

	Exchange *exchange.Exchange
	// Forwarded is zero if the server never saw the call.
	Began, Forwarded, Ended time.Time
	// Sent is the body that the server got, and Reply what the client got.
	Sent  string
	Reply Reply
	// Refusal is the one that the client got, and Shadowed holds those that were only noted.
	Refusal  *refusal.Facts
	Shadowed []*refusal.Facts

	world  *World
	stream stream.Stream
	// timer is the stream's, and next is the server's answer or the client's hanging up.
	timer, next event
	last        exchange.Action
	detached    bool
}

// Start sends a request now. It is judged at once, and goes on as the clock does.
func (w *World) Start(request *Request, r *Run) {
	w.Advance(w.now)
	r.world, r.Began = w, w.now
	r.timer = w.newEvent(nil)
	r.next = w.newEvent(r.due)
	p := request.Policy
	if p.Capture.Max > 0 && !w.observed {
		quiet := *p
		quiet.Capture.Max, p = 0, &quiet
	}
	r.stream = stream.Stream{Engine: w.engine, Host: host{r}}
	r.stream.Begin(p, request.Headers, request.claims, exchange.Link{})
	r.Exchange = r.stream.Exchange()
	request.assume(r.Exchange.Request().Caller)
	r.stream.RequestHeaders(request.Body == "")
	if r.last == exchange.ReadBody {
		w.calls++
		r.stream.RequestBody(request.numbered(w.calls), true)
	}
}

// Decision returns what became of a call that has ended.
func (r *Run) Decision() string { return r.Exchange.Decision() }

// due acts on the answer or the hang-up whose time has come.
func (r *Run) due() {
	if r.Forwarded.IsZero() || r.Forwarded.Add(r.Takes).After(r.world.now) {
		r.end()
		return
	}
	reply := r.Script.Answer(r)
	r.Reply = reply
	if reply.Status == 0 || r.detached {
		r.end()
		return
	}
	r.Reply.Body = ""
	head := mcp.Headers{
		{Name: ":status", Value: strconv.Itoa(reply.Status)}, {Name: "content-type", Value: mcp.JSON},
		{Name: "content-length", Value: strconv.Itoa(len(reply.Body))},
	}
	r.stream.ResponseHeaders(append(head, reply.Headers...), reply.Body == "")
	r.stream.ResponseBody(reply.Body, true)
}

// scheduleNext sets the time of the answer or the hang-up, whichever comes first.
func (r *Run) scheduleNext() {
	var next time.Time
	if !r.Forwarded.IsZero() {
		next = r.Forwarded.Add(r.Takes)
	}
	if leaves := r.Began.Add(r.Leaves); r.Leaves > 0 && (next.IsZero() || leaves.Before(next)) {
		next = leaves
	}
	r.world.schedule(&r.next, next)
}

// host implements stream.Host on the world's clock.
type host struct{ r *Run }

func (h host) Now() time.Time { return h.r.world.now }

func (h host) Do(step exchange.Step) {
	h.r.last = step.Do
	h.r.apply(step)
	if h.r.Ended.IsZero() && step.Do != exchange.Relay {
		h.r.scheduleNext()
	}
}

func (h host) Run(event func()) { h.r.world.woken = append(h.r.world.woken, event) }

// After uses one event again and again, since a stream has one timer at a time.
func (h host) After(d time.Duration, due func()) (stop func()) {
	h.r.timer.do = due
	h.r.world.schedule(&h.r.timer, h.r.world.now.Add(d))
	return func() { h.r.world.schedule(&h.r.timer, time.Time{}) }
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
	r.stream.Close()
	r.Script.Ended(r)
}
