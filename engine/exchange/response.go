package exchange

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"mcplimit/engine/body"
	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

const (
	// clientPatience is how long some clients wait for response headers.
	clientPatience = 60 * time.Second
	// headHold is how long a stream's head is held when the call may outlast that.
	headHold = 30 * time.Second
)

// reply is the state of the server's response.
type reply struct {
	// opaque is set when the body is not read, and tapped when it is read but passed on as it comes.
	opaque, tapped bool
	sse            bool
	decoder        *body.Decoder
	length         int // as declared, or 0

	head      mcp.Headers // our changes to it
	headSent  bool
	headDue   time.Time
	chunkSeen bool
	lastEvent string // the latest id that an event has had

	units
	out  body.Buffer    // to be relayed next
	stop *refusal.Facts // ends the response, after out
}

func (r *reply) close(s *shares) {
	r.release(s)
	if r.decoder != nil {
		r.decoder.Close()
	}
}

// sendHead returns a step with the response's head, unless that has gone.
func (x *Exchange) sendHead(now time.Time) Step {
	r := x.reply
	if r.headSent {
		return Step{}
	}
	r.headSent = true
	return Step{Head: true, Headers: append(r.head, x.reportHeaders(now)...)}
}

// ResponseHeaders takes the head of the response. end is set if no body follows.
func (x *Exchange) ResponseHeaders(now time.Time, headers mcp.Headers, end bool) Step {
	status, _ := strconv.Atoi(headers.Get(":status")) // the proxy always sends a number
	if x.phase == reading && status == http.StatusRequestEntityTooLarge && !x.request.Policy.Shadow {
		// The body overflowed the proxy's buffer, and its plain 413 would end some clients' sessions.
		if length := x.declaredLength(); length > x.maxBody || length == 0 && x.ceiling != nil {
			return x.refuse(now, x.oversize(length))
		}
		return x.refuse(now, proxyBufferFull())
	}
	r := &reply{opaque: true}
	if x.reply = r; x.phase != running {
		x.leaveQueue(now) // the proxy itself has answered
		x.phase = done
		return x.relay(x.sendHead(now), end)
	}
	if x.outcome.Span != nil {
		x.outcome.Span.Status(status)
	}
	if status >= http.StatusBadRequest || status >= http.StatusMultipleChoices && x.request.Request.ID != "" {
		x.answered(now, store.Settlement{Outcome: outcomeOf(status), Result: identity.Sum(headers.Get(":status"))})
	} else if err := x.open(headers, end); err != nil && x.needs.checks {
		return x.refuse(now, unreadable(err))
	}
	if r.opaque || x.request.Request.ID == "" {
		x.plan.Timeouts = nil // the head is all the result that there is to wait for
	}
	if end {
		x.finish(now)
	}
	if !x.holdsHead() {
		return x.relay(x.sendHead(now), end)
	}
	if limit := x.timeLimit(); r.sse && x.link.Delivery == Duplex && (limit == 0 || limit > clientPatience) {
		r.headDue = x.outcome.Began.Add(headHold)
	}
	return Step{}
}

// holdsHead reports whether to keep the head until there is a body to go with it.
// Only then can a stream still be ended with a refusal that clients can read.
func (x *Exchange) holdsHead() bool {
	message := &x.request.Request
	return !x.reply.opaque && !x.reply.tapped && x.link.Delivery != Lockstep && message.ID != "" && message.Method != mcp.Listen
}

func outcomeOf(status int) store.Outcome {
	switch {
	case status >= http.StatusInternalServerError:
		return store.Broken
	case status >= http.StatusBadRequest:
		return store.Failed
	case status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect:
		return store.Deferred
	}
	return store.Abandoned
}

// open prepares to read a body that is MCP, if anything needs it.
func (x *Exchange) open(headers mcp.Headers, end bool) (err error) {
	r, media := x.reply, strings.ToLower(headers.Get("content-type"))
	r.sse = strings.Contains(media, mcp.EventStream)
	if end || !x.needs.reads || x.link.Delivery == Unseen || !r.sse && !strings.Contains(media, "json") {
		return nil
	}
	r.tapped = !x.needs.holds
	if encoding := strings.Join(headers.Values("content-encoding"), ", "); encoding == "" || strings.EqualFold(encoding, "identity") {
		r.length, _ = strconv.Atoi(cmp.Or(headers.Get("content-length"), "0")) // the proxy has checked it
	} else if r.decoder, err = body.NewDecoder(encoding); err != nil {
		return err
	} else if !r.tapped {
		r.head = mcp.Headers{{Name: "content-encoding"}}
	}
	r.opaque = false
	return nil
}

// ResponseBody takes the next part of the response's body.
func (x *Exchange) ResponseBody(now time.Time, chunk string, end bool) Step {
	r := x.reply
	if !r.opaque && x.phase == running {
		r.chunkSeen = true
		x.read(now, chunk, end)
	}
	if r.stop != nil {
		return x.cut(now, r.stop)
	}
	if end {
		x.finish(now)
	}
	if r.opaque || r.tapped {
		r.out.Reset()
		return x.relay(Step{Body: chunk}, end)
	}
	if r.out.Len() == 0 && !end {
		return Step{}
	}
	step := x.sendHead(now)
	step.Body = r.out.Take()
	return x.relay(step, end)
}

func (x *Exchange) read(now time.Time, chunk string, end bool) {
	r := x.reply
	if r.decoder == nil {
		x.consume(now, chunk)
	} else if err := r.decoder.Feed(chunk, end, func(piece string) bool {
		// One small chunk can decode to any size.
		if x.consume(now, piece); r.out.Len() > x.engine.Limits.MaxResult {
			x.giveUp(resultTooLarge(x.engine.Limits.MaxResult, r.out.Len()))
		}
		return r.stop == nil && !r.opaque
	}); err != nil {
		x.giveUp(unreadable(err))
	}
	if r.stop == nil && (end || x.link.Delivery == Lockstep && r.looksComplete()) {
		x.endUnit(now)
	}
}

// giveUp stops reading. A tapped response goes on unread; any other is ended.
func (x *Exchange) giveUp(f *refusal.Facts) {
	if r := x.reply; r.tapped {
		r.opaque = true
		r.release(&x.shares)
	} else if r.stop == nil {
		r.stop = f
	}
}

// finish settles a call whose response has ended. If a result was due and has
// not settled it, the server may still be working.
func (x *Exchange) finish(now time.Time) {
	if x.park(now) {
		return
	}
	s := store.Settlement{Outcome: store.Abandoned}
	if x.request.Request.ID == "" {
		s.Outcome, x.outcome.answered = store.Succeeded, true
	}
	x.settle(now, s)
}

func (x *Exchange) relay(step Step, end bool) Step {
	step.Do, step.End, step.Refusal = Relay, end, x.outcome.takeNote()
	if end {
		x.phase = done
	}
	return step
}

// cut ends a call with a refusal, in the best way that is still open.
func (x *Exchange) cut(now time.Time, f *refusal.Facts) Step {
	r := x.reply
	unsolicited := r != nil && r.stop == nil
	if r == nil || !r.chunkSeen || r.opaque || r.tapped || r.mode == spilling || unsolicited && x.link.Delivery != Duplex {
		return x.refuse(now, f)
	}
	x.settle(now, store.Settlement{Outcome: store.Abandoned})
	r.release(&x.shares)
	begun := r.headSent || r.out.Len() > 0
	own := x.render(now, f, begun)
	step := x.sendHead(now)
	switch {
	case r.sse && x.request.Request.ID == "":
		step.Body = r.out.Take() // a GET has no id to answer; the client resumes it
	case r.sse && (begun || own.Result):
		step.Body = r.out.Take() + mcp.Event{ID: r.eventID, Data: own.Body}.String()
	default:
		step.Body = own.Body
		if step.Head {
			step.Status, step.Headers = own.Status, append(mcp.Headers{{Name: "content-encoding"}}, own.Headers...)
		}
	}
	r.stop, r.opaque = nil, true
	return x.relay(step, true)
}
