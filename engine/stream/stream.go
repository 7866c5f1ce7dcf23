package stream

import (
	"fmt"
	"runtime/debug"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/provision"
	"mcplimit/policy/refusal"
)

// Host is the front end that carries a request.
type Host interface {
	// Do carries out a step. It is called within a turn, once for each event and
	// in their order, even if the step is to wait. It is never called after Close,
	// nor after a step that answers the request.
	Do(step exchange.Step)
	// Run calls event in a turn of its own. It is called from any goroutine, with
	// locks held, so it must not wait for that. After Close it may drop the event.
	Run(event func())
	// After calls due, on any goroutine, when d has passed, unless stop is called first.
	After(d time.Duration, due func()) (stop func())
	// Now returns the time. It is called from any goroutine.
	Now() time.Time
}

// Stream is one HTTP request on its way through a host. Set Engine and Host, and
// call Close when the request is over, however far it got.
type Stream struct {
	Engine *exchange.Engine
	Host   Host
	// Config is what the proxy's configuration says that it provides, or nil if it does not say.
	Config *provision.Proxy

	exchange   *exchange.Exchange // nil until the request has a policy
	neverBlock bool
	queued     []event
	// handling is set while an event is being handled, here or on a goroutine.
	handling bool
	// away is set while a goroutine has the exchange, and is closed when that is done with it.
	away      chan struct{}
	deadline  time.Time
	stopTimer func()
	ended     bool
	closed    bool
}

// Open picks the request's policy, by the name that the proxy gives or else by
// its route, and begins the exchange. If it returns nil the request has been refused.
func (s *Stream) Open(policies *policy.Set, name string, headers mcp.Headers, proxy identity.Proxy, link exchange.Link) *policy.Policy {
	defer s.Recover()
	p, err := policies.Pick(name, proxy)
	if err != nil {
		s.refuse(exchange.Misconfigured("no valid policy applies to it, and mcplimit's log says why"), err)
		return nil
	}
	p, err = s.Config.Serve(p)
	if err != nil {
		s.refuse(exchange.Misconfigured("Envoy's configuration does not fit, and mcplimit's log says why"), err)
		return nil
	}
	s.Begin(p, headers, proxy, link)
	return p
}

// Begin begins the exchange under a given policy. The stream sets the link's Wake.
// The headers and the proxy must stay readable, from any goroutine, until Close.
func (s *Stream) Begin(p *policy.Policy, headers mcp.Headers, proxy identity.Proxy, link exchange.Link) {
	link.Wake, s.neverBlock = s.wakeSoon, link.NeverBlock
	s.exchange = s.Engine.Begin(s.Host.Now(), p, headers, proxy, link)
}

// Exchange returns the exchange, or nil if none has begun.
func (s *Stream) Exchange() *exchange.Exchange { return s.exchange }

// Busy reports whether an event is still being handled, so that its step and those of further events come later.
func (s *Stream) Busy() bool { return s.handling }

// Fail answers 500, because the proxy is set up in a way that no limit can be enforced under.
func (s *Stream) Fail(cause error) { s.refuse(exchange.Misconfigured(cause.Error()), cause) }

func (s *Stream) refuse(f *refusal.Facts, cause error) {
	s.Engine.Observer.Unplaced(s.Host.Now(), f, cause)
	s.do(answer(f))
}

func answer(f *refusal.Facts) exchange.Step {
	reply := f.Render(refusal.Target{Endpoint: true})
	return exchange.Step{Do: exchange.Answer, Status: reply.Status, Headers: reply.Headers, Body: reply.Body, Refusal: f}
}

func (s *Stream) do(step exchange.Step) {
	if !s.ended {
		s.ended = step.Do == exchange.Answer
		s.Host.Do(step)
	}
}

// Recover turns a panic into a 500 for this request alone. A host defers it
// directly, in each turn in which code of its own runs.
func (s *Stream) Recover() {
	cause := recover()
	if cause == nil {
		return
	}
	s.logPanic(cause)
	defer s.logOnly() // The host may be what panics.
	s.do(answer(exchange.Failed()))
}

// logOnly recovers from a panic where there is nobody left to answer.
func (s *Stream) logOnly() {
	if cause := recover(); cause != nil {
		s.logPanic(cause)
	}
}

func (s *Stream) logPanic(cause any) {
	s.Engine.Log.Error("internal error", "error", fmt.Sprint(cause), "stack", string(debug.Stack()))
}

// Close ends the request. It does not block under Link.NeverBlock, and may be called more than once.
func (s *Stream) Close() {
	defer s.logOnly()
	if s.closed {
		return
	}
	s.ended, s.closed, s.queued = true, true, nil
	if s.stopTimer != nil {
		s.stopTimer()
	}
	switch away := s.away; {
	case s.exchange == nil:
	case away != nil:
		go func() {
			<-away
			s.closeExchange()
		}()
	case s.neverBlock && s.exchange.CloseMayBlock():
		go s.closeExchange()
	default:
		s.closeExchange()
	}
}

func (s *Stream) closeExchange() {
	defer s.logOnly()
	s.exchange.Close(s.Host.Now())
}

// overheadSample is how many events there are for each one that is timed.
const overheadSample = 8

func (s *Stream) countOverhead(began time.Time) {
	if began.Nanosecond()/1000%overheadSample == 0 {
		s.Engine.Observer.Add(nil, "", observe.Overhead, int64(s.Host.Now().Sub(began)))
	}
}
