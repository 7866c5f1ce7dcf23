package exchange

import (
	"net/http"
	"time"

	"mcplimit/engine/body"
	"mcplimit/engine/calls"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// Action is what a Step asks of the proxy.
type Action uint8

// The actions.
const (
	// Wait means that there is nothing to send yet.
	Wait Action = iota
	// ReadBody asks for the request's body before anything is forwarded.
	ReadBody
	// Forward sends the request on, with Headers set and Body as its body.
	Forward
	// Answer replies with Status, Headers and Body in the server's place, and
	// resets the request if it was forwarded. If the response has begun, that is reset too.
	Answer
	// Relay sends part of the response: its head if Head is set, with Headers set
	// and with Status if that is not 0; then Body; then, if End is set, its end.
	Relay
	// Yield asks for a call of Exchange.Proceed, which may block. It comes only under Link.NeverBlock.
	Yield
	// Pass sends Body as the next part of a request that has been forwarded and, if End is set, ends it.
	Pass
)

// Step is an exchange's reaction to an event.
type Step struct {
	Do     Action
	Status int
	// Headers replace those of the same name. An empty value removes one.
	Headers mcp.Headers
	Body    string
	// Changed is set if a forwarded Body is not the one that came.
	Changed bool
	// More is set on Forward and Pass if the rest of the request's body must still be given
	// to RequestBody, and not sent on unseen. That happens only under Link.StreamsRequest.
	More bool
	// Gather is the length of a body that is best given as one chunk: the request's on ReadBody, the response's on Wait.
	Gather int
	// Detach is set if a forwarded request's response need not be shown to the exchange.
	Detach    bool
	Head, End bool
	// Refusal is for the proxy's access log.
	Refusal *refusal.Facts
}

// Delivery says how the proxy shows a response's body.
type Delivery uint8

// The deliveries.
const (
	// Duplex shows chunks as they come. Anything can be held, and sent at any time.
	Duplex Delivery = iota
	// Lockstep shows chunks after the head has gone, and sends only in answer to one.
	Lockstep
	// Whole shows the body at once, and holds the head until then.
	Whole
	// Unseen shows only the head.
	Unseen
)

// Link describes the proxy that carries an exchange.
type Link struct {
	Delivery Delivery
	// NoBody, if not "", says which setting keeps request bodies from the exchange.
	NoBody string
	// StreamsRequest is set if a request's body comes in chunks, which no buffer of the proxy limits.
	StreamsRequest bool
	// AlwaysGuard refuses MCP off the endpoints even under a policy in shadow.
	// It is set where the proxy asks for a token only on the endpoints.
	AlwaysGuard bool
	// EndsSilentStreams is set if the proxy can end a response with a body even though the server has sent none.
	EndsSilentStreams bool
	// FixDelivery says which setting to change when a rule needs more than Delivery.
	FixDelivery string
	// Server is where the operator lets mcplimit cancel or poll the request's work, or "".
	Server string
	// NeverBlock is set if events come on a thread that must not wait for the store.
	NeverBlock bool
	// Gathers is set if the host heeds Step.Gather.
	Gathers bool
	// Wake asks for a call of Exchange.Wake soon. It is called from any
	// goroutine, with locks held, so it must not wait for that.
	Wake func()
}

type phase uint8

const (
	reading phase = iota // the request
	waiting              // for a turn
	running              // at the server
	done                 // nothing more is decided
)

// Exchange is one request and its response. It is not safe for concurrent use.
type Exchange struct {
	engine  *Engine
	link    Link
	request policy.Request
	phase   phase
	counted bool // among the engine's calls
	shares  shares

	body      body.Buffer
	stray     *strayCheck // while a body off the endpoints may still turn out to be MCP
	needsBody bool        // to enforce a rule
	late      bool        // the body has taken too long, and counts towards the caller's share
	ceiling   *rule.Limit // the body limit that the headers settle, if any
	maxBody   int64
	plan      rule.Plan
	needs     needs
	carrier   carrier
	waiter    *waiter
	until     time.Time // when a waiter looks again
	// shadowWaiters stand in the queues in which the call would have waited.
	shadowWaiters []*shadowWaiter
	slowStore     bool // see waitsForStore
	rules         calls.Rules
	listed        uint64 // the ticket for keeping a copy of the list
	acceptance    acceptance
	response      *response
	outcome       outcome
	metering      metering
}

// Begin starts an exchange. Close must be called when it is over.
func (e *Engine) Begin(now time.Time, p *policy.Policy, headers mcp.Headers, proxy identity.Proxy, link Link) *Exchange {
	e.open.Add(1)
	x := &Exchange{counted: true, engine: e, link: link, request: p.Begin(headers, proxy)}
	x.shares.engine, x.shares.request = e, &x.request
	x.carrier.x, x.acceptance.x = x, x
	x.outcome.observer, x.outcome.Request, x.outcome.Began = e.Observer, &x.request, now
	return x
}

// Deadline returns when Wake is next due, or the zero time.
func (x *Exchange) Deadline() time.Time {
	switch x.phase {
	case reading:
		return x.bodyDeadline()
	case waiting:
		return x.until
	case running:
		return calls.Sooner(x.response.headDeadline(), x.carrier.due())
	default:
		return time.Time{}
	}
}

// Wake acts on a deadline that has passed, a turn that has come, or a
// cancellation. It is harmless at any other time.
func (x *Exchange) Wake(now time.Time) Step {
	if x.phase == reading {
		return x.checkLateBody(now)
	}
	if x.phase == done {
		return Step{}
	}
	if f := x.carrier.tick(now); f != nil {
		return x.cut(now, f)
	}
	if x.phase == waiting {
		return x.admit(now)
	}
	due := x.response.headDeadline()
	if !due.IsZero() && !now.Before(due) {
		return x.response.relay(x.response.takeHead(now), false)
	}
	return Step{}
}

// Close ends the exchange, however far it got, and gives back all that it holds.
func (x *Exchange) Close(now time.Time) {
	defer x.uncount()
	x.leaveQueue(now)
	if x.response != nil {
		x.response.resolveUnreached(now, "")
		x.response.close()
	}
	x.carrier.leave(now, true)
	for _, w := range x.shadowWaiters {
		w.callEnded(now)
	}
	x.shares.body.Free()
	x.phase = done
	hungUp := x.needs.to(read) && x.request.Request.ID != "" && !x.outcome.answered && x.response == nil
	x.closeMeter(now)
	x.outcome.end(now, hungUp)
}

func (x *Exchange) uncount() {
	if x.counted {
		x.counted = false
		x.engine.open.Add(-1)
	}
}

// target describes the request to a refusal.
func (x *Exchange) target(begun bool) refusal.Target {
	message, headers := &x.request.Request, x.request.Headers
	return refusal.Target{
		Endpoint: x.request.Endpoint != "", ID: message.ID, Begun: begun, Modern: message.Modern(headers),
		Tool:    (message.Method == mcp.ToolsCall || x.rules.ToolResult) && !message.NeedsTask(headers),
		Draft10: x.request.Policy.Report.Headers == policy.Draft10,
	}
}

// render notes a refusal of this request and returns it as a reply.
func (x *Exchange) render(now time.Time, f *refusal.Facts, begun bool) refusal.Reply {
	x.outcome.note(now, f)
	reply := f.Render(x.target(begun))
	report := &x.request.Policy.Report
	if reply.Result {
		reply.Body = allowance(x.rules.Allowance).addToRefusal(now, report, reply.Body)
	}
	if reply.Result && x.request.Request.Method == mcp.TasksResult {
		reply.Body = mcp.OfTask(reply.Body, x.request.Request.Name)
	}
	for _, h := range allowance(x.rules.Allowance).headers(now, report, nil) {
		if reply.Headers.Get(h.Name) == "" {
			reply.Headers = append(reply.Headers, h)
		}
	}
	x.outcome.deliver(now, reply.Body)
	return reply
}

// refuse ends the exchange with a reply of our own.
func (x *Exchange) refuse(now time.Time, f *refusal.Facts) Step {
	x.leaveQueue(now)
	x.carrier.leave(now, false)
	return x.answer(now, f)
}

// answer is refuse without the store. Close gives back what the request has there.
func (x *Exchange) answer(now time.Time, f *refusal.Facts) Step {
	x.shares.body.Free()
	x.phase = done
	if event := x.timeOutEvent(now, f); event != "" {
		headers := mcp.Headers{{Name: "content-type", Value: mcp.EventStream}}
		return Step{Do: Answer, Status: http.StatusOK, Headers: headers, Body: event, Refusal: x.outcome.takeNote()}
	}
	reply := x.render(now, f, false)
	return Step{Do: Answer, Status: reply.Status, Headers: reply.Headers, Body: reply.Body, Refusal: x.outcome.takeNote()}
}

// timeOutEvent returns the event that answers the call whose stream this request has resumed,
// if the refusal is that call's. Otherwise it returns "".
func (x *Exchange) timeOutEvent(now time.Time, f *refusal.Facts) string {
	l := x.carrier.listener
	if l == nil || l.ID() == "" || l.Refusal() != f {
		return ""
	}
	return mcp.Event{Data: x.check().refuseOther(now, f, l.ID(), new(l.Rules()))}.String()
}
