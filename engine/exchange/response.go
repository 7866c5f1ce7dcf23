package exchange

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcplimit/engine/body"
	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

const (
	// clientPatience is how long some clients wait for response headers.
	clientPatience = 60 * time.Second
	// headHold is how long a stream's head is held when the call may outlast that.
	headHold = 30 * time.Second
	// searchHold is how long a resumed stream's head is held while its call is not known. The client may
	// have come back before its disconnect was seen.
	searchHold = 2 * time.Second
	// longestHeadHold is how long Node's fetch, and so most other clients, wait for response headers.
	longestHeadHold = 300 * time.Second
)

// handling says what is done with the body of a response.
type handling uint8

const (
	// unread bodies are relayed as they come.
	unread handling = iota
	// tapped bodies are relayed as they come, and a copy is read.
	tapped
	// held bodies are relayed frame by frame, each once it has been checked.
	held
)

// response carries the server's response to the client. This file decides what is
// relayed and when, frames.go reads the body, and guard.go bounds its memory.
// What a message may say is up to the checker.
type response struct {
	x       *Exchange
	status  int
	headers mcp.Headers
	// unreached is set while the body has still to say whether the request has reached the server.
	unreached bool
	handling  handling
	decoder   *body.Decoder // It is nil unless the body is compressed.
	framer    body.Framer
	length    int  // The declared length of the body, or 0.
	failed    bool // The status says that the request has failed.

	serverLimit *refusal.ServerLimit // What the server's own RateLimit headers say, or nil.
	head        mcp.Headers          // Our changes to the response's headers.
	headSent    bool
	headDue     time.Time // When the head is sent even without a body, if it is not zero.
	chunkSeen   bool

	reported int            // The bytes of the current frame that the metric of held bytes includes.
	nextLook int            // The size at which to look into the incomplete frame again.
	dropped  *refusal.Facts // What the client is told in place of the frame that is being dropped, if anything.

	out       body.Buffer    // What is relayed next.
	stop      *refusal.Facts // The refusal that ends the response, after out.
	stopEvent string         // The id of the event that this refusal replaces.
}

// ResponseHeaders takes the head of the response. end is set if no body follows.
func (x *Exchange) ResponseHeaders(now time.Time, headers mcp.Headers, end bool) Step {
	status, _ := strconv.Atoi(headers.Get(":status")) // The proxy always sends a number.
	if x.phase == reading && status == http.StatusRequestEntityTooLarge && !x.request.Policy.Shadow {
		// The body overflowed the proxy's buffer, and its plain 413 would end some clients' sessions.
		length := x.declaredLength()
		if length > x.maxBody || length == 0 && x.ceiling != nil {
			return x.refuse(now, x.oversize(length))
		}
		return x.refuse(now, proxyBufferFull())
	}
	if x.phase == running {
		x.acceptance.learn(status)
	}
	if x.phase == running && x.acceptance.answer != nil && status < http.StatusMultipleChoices {
		return x.acceptance.answer(now)
	}
	r := &response{x: x, status: status, headers: headers}
	x.response = r
	if x.phase != running { // The proxy itself has answered.
		x.leaveQueue(now)
		x.carrier.leave(now, false)
		x.phase = done
		return r.relay(r.takeHead(now), end)
	}
	if x.outcome.Span != nil {
		x.outcome.Span.Status(status)
	}
	return r.begin(now, status, headers, end)
}

// ResponseBody takes the next part of the response's body.
func (x *Exchange) ResponseBody(now time.Time, chunk string, end bool) Step {
	return x.response.take(now, chunk, end)
}

// begin acts on the head of a response that the server has sent.
func (r *response) begin(now time.Time, status int, headers mcp.Headers, end bool) Step {
	x := r.x
	awaited := x.request.Request.ID != ""
	r.failed = status >= http.StatusBadRequest || status >= http.StatusMultipleChoices && awaited
	if x.request.Policy.Report.Headers != "" {
		r.serverLimit = refusal.ReadServerLimit(headers)
	}
	x.carrier.heard(now)
	switch {
	case !end && x.link.Delivery != Unseen && mayBeUnreached(status, headers):
		r.unreached = true
	case r.failed:
		result := r.result(nil)
		x.carrier.finish(now, result, outcomeOf(status))
		if f := x.plan.Replacement(result); f != nil {
			return x.refuse(now, f)
		}
	case status < http.StatusMultipleChoices && x.request.Policy.WatchesCalls && x.carrier.deletesSession():
		x.engine.calls().DeleteSession(now, x.carrier.scope())
	}
	if !end {
		err := r.open(status, headers)
		if err != nil && x.needs.to(check) && status < http.StatusBadRequest {
			return x.refuse(now, unreadable(err))
		}
	}
	if x.carrier.call != nil && (r.handling == unread || !awaited) {
		x.carrier.call.StopClocks() // The head is all the result that there is to wait for.
	}
	if end {
		r.finish(now)
	}
	if !r.holdsHead() || end {
		return r.relay(r.takeHead(now), end)
	}
	if r.framer.Events() && x.link.Delivery == Duplex && !x.holdsHeadToLimit() {
		r.headDue = x.outcome.Began.Add(headHold)
	}
	return Step{Gather: r.reserveWhole()}
}

// holdsHeadToLimit reports whether a silent stream's head is held until the time limit, so that the refusal can be sent.
// Some clients give up on the head before a long limit. That is the price only where a rule has promised its own text.
func (x *Exchange) holdsHeadToLimit() bool {
	limit := x.timeLimit()
	promises := func(t rule.Timeout) bool { return !t.Shadow && t.After == limit && t.Refusal != nil }
	if limit <= clientPatience {
		return limit > 0
	}
	return !x.link.EndsSilentStreams && limit <= longestHeadHold && slices.ContainsFunc(x.plan.Timeouts, promises)
}

// holdsHead reports whether to keep the head until there is a body to go with it.
// Only then can a stream still be ended with a refusal that clients can read.
func (r *response) holdsHead() bool {
	x, message := r.x, &r.x.request.Request
	if r.handling != held || x.link.Delivery == Lockstep {
		return false
	}
	if r.isResumed() {
		return x.link.Delivery == Duplex && r.resumedHeadDue().After(x.outcome.Began)
	}
	return message.ID != "" && message.Method != mcp.Listen
}

// result describes the response to the limits. m is its JSON-RPC answer, or nil. r is nil for an answer from memory.
func (r *response) result(m *mcp.Reply) *rule.Result {
	if r == nil {
		return &rule.Result{Message: m}
	}
	return &rule.Result{Status: r.status, Headers: r.headers, Message: m}
}

// resolveUnreached ends a call whose response looks like the proxy's own, given the beginning of its body.
func (r *response) resolveUnreached(now time.Time, body string) {
	if !r.unreached {
		return
	}
	r.unreached = false
	outcome := outcomeOf(r.status)
	if saysUnreached(body) {
		outcome = store.NotRun
	}
	r.x.carrier.finish(now, r.result(nil), outcome)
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

// mayCarryMessages reports whether a client could take a message from a body with this status and label.
func (r *response) mayCarryMessages(status int, label body.Label) bool {
	x := r.x
	switch {
	case !x.needs.to(read) || x.link.Delivery == Unseen:
		return false
	case r.failed:
		// Some clients read the reply in a failure too, but not where the status tells them what to do.
		actsOnStatus := status == http.StatusUnauthorized || status == http.StatusNotFound
		return x.needs.to(check) && x.request.Request.ID != "" && label != body.LabelOther && !actsOnStatus
	case label == body.LabelOther:
		return x.needs.to(check) && (x.request.Request.ID != "" || opensStream(&x.request.Request, x.request.Headers))
	}
	return true
}

// open prepares to read the body, if it may be MCP and anything needs it.
func (r *response) open(status int, headers mcp.Headers) error {
	x := r.x
	contentType := headers.Get("content-type")
	r.framer.Label = labelOf(contentType)
	r.framer.Eager = x.link.Delivery == Lockstep // Trailers would hide the end of the body.
	if !r.mayCarryMessages(status, r.framer.Label) {
		return nil
	}
	if r.framer.Label == body.LabelJSON && opensStream(&x.request.Request, x.request.Headers) {
		r.framer.Label = body.LabelOther
	}
	if x.needs.to(check) && r.framer.Label != body.LabelJSON {
		err := checkCharset(contentType)
		if err != nil {
			return err
		}
	}
	encoding := strings.Join(headers.Values("content-encoding"), ", ")
	if encoding == "" || strings.EqualFold(encoding, "identity") {
		r.length, _ = strconv.Atoi(cmp.Or(headers.Get("content-length"), "0")) // The proxy has checked it.
	} else {
		decoder, err := body.NewDecoder(encoding)
		if err != nil {
			return err
		}
		r.decoder = decoder
	}
	r.handling = tapped
	if x.needs.to(hold) {
		r.handling = held
	}
	if r.handling == held && r.decoder != nil {
		r.head = mcp.Headers{{Name: "content-encoding"}}
	}
	if x.needs.to(check) && len(headers.Values("content-type")) > 1 { // Clients differ in which they go by.
		r.head = append(r.head, mcp.Header{Name: "content-type", Value: contentType})
	}
	return nil
}

// take acts on a chunk of the body.
func (r *response) take(now time.Time, chunk string, end bool) Step {
	r.resolveUnreached(now, chunk)
	r.x.carrier.heard(now)
	if r.handling != unread && r.x.phase == running {
		r.chunkSeen = true
		r.read(now, chunk, end)
	}
	if r.stop != nil {
		return r.x.cut(now, r.stop)
	}
	if end {
		r.finish(now)
	}
	if r.handling != held {
		return r.relay(Step{Body: chunk}, end)
	}
	if r.out.Len() == 0 && !end {
		return Step{}
	}
	step := r.takeHead(now)
	step.Body = r.out.Take()
	return r.relay(step, end)
}

// finish lets go of a call whose response has ended. If a result was due and
// has not come, the server may still be working.
func (r *response) finish(now time.Time) {
	x := r.x
	if x.request.Request.ID == "" && !x.outcome.answered {
		x.carrier.finish(now, r.result(nil), store.Succeeded)
	}
	x.carrier.leave(now, false)
}

// headDeadline returns when the head must be sent even without a body, or the zero time. r may be nil.
func (r *response) headDeadline() time.Time {
	if r == nil || r.headSent {
		return time.Time{}
	}
	if r.isResumed() {
		return r.resumedHeadDue()
	}
	return r.headDue
}

func (r *response) isResumed() bool {
	return r.x.carrier.listener != nil && r.x.request.Request.ID == ""
}

// resumedHeadDue returns until when the head of a resumed stream is held, so that the time-out of its call can still
// be sent. A call with more time left is not waited for: a client whose stream is reset resumes it again.
func (r *response) resumedHeadDue() time.Time {
	l, began := r.x.carrier.listener, r.x.outcome.Began
	switch expires := l.Expires(); {
	case l.ID() == "" && r.x.request.Policy.TimesCalls:
		return began.Add(searchHold)
	case !expires.IsZero() && expires.Before(began.Add(headHold)):
		return began.Add(headHold)
	}
	return began
}

// takeHead returns a step with the response's head, unless that has gone.
func (r *response) takeHead(now time.Time) Step {
	if r.headSent {
		return Step{}
	}
	r.headSent = true
	report := allowance(r.x.rules.Allowance).headers(now, &r.x.request.Policy.Report, r.serverLimit)
	return Step{Head: true, Headers: append(r.head, report...)}
}

// relay completes a step that sends part of the response.
func (r *response) relay(step Step, end bool) Step {
	r.x.metering.bytes += len(step.Body)
	step.Do, step.End, step.Refusal = Relay, end, r.x.outcome.takeNote()
	if end {
		r.x.phase = done
	}
	return step
}

// cut ends a call with a refusal, in the best way that is still open.
func (x *Exchange) cut(now time.Time, f *refusal.Facts) Step {
	if !x.response.canCarryRefusal() {
		return x.refuse(now, f)
	}
	x.carrier.leave(now, false)
	return x.response.endWith(now, f)
}

// canCarryRefusal reports whether a refusal can be sent as the rest of this response. r may be nil.
func (r *response) canCarryRefusal() bool {
	if r == nil || r.handling != held || r.framer.Mode() == body.Passing {
		return false
	}
	if !r.chunkSeen {
		return r.headSent && r.x.link.EndsSilentStreams
	}
	// Only a duplex proxy takes a body that is no answer to a chunk.
	return r.stop != nil || r.x.link.Delivery == Duplex
}

// endWith sends what has been checked so far, and then a refusal as the end of the response.
func (r *response) endWith(now time.Time, f *refusal.Facts) Step {
	r.release()
	if event := r.x.timeOutEvent(now, f); event != "" {
		step := r.takeHead(now)
		step.Body, r.stop, r.handling = r.out.Take()+event, nil, unread
		return r.relay(step, true)
	}
	begun := r.headSent || r.out.Len() > 0 && !r.failed
	own := r.x.render(now, f, begun)
	step := r.takeHead(now)
	switch events := r.framer.Events(); {
	case events && r.x.request.Request.ID == "":
		step.Body = r.out.Take() // A GET has no id to answer. The client resumes it.
	case events && (begun || own.Result && r.framer.Label == body.LabelEvents && !r.failed):
		step.Body = r.out.Take() + r.framer.Wrap(r.stopEvent, own.Body)
	default:
		step.Body = own.Body
		if step.Head {
			step.Status, step.Headers = own.Status, append(mcp.Headers{{Name: "content-encoding"}}, own.Headers...)
		}
	}
	r.stop, r.handling = nil, unread
	return r.relay(step, true)
}

// close gives back all that the response holds.
func (r *response) close() {
	r.release()
	if r.decoder != nil {
		r.decoder.Close()
	}
}
