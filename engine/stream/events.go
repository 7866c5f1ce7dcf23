package stream

import (
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/internal/mcp"
)

// event is something that has happened to the request, in a form that can be queued.
type event struct {
	kind    eventKind
	headers mcp.Headers
	chunk   string
	end     bool
}

type eventKind uint8

const (
	requestHeaders eventKind = iota
	requestBody
	responseHeaders
	responseBody
	wake
	timer
	proceed
)

// RequestHeaders is the first event after Open or Begin. end is set if no body follows.
func (s *Stream) RequestHeaders(end bool) { s.take(event{kind: requestHeaders, end: end}) }

// RequestBody takes the next part of the request's body, until a step answers the request,
// or forwards it without asking for More.
func (s *Stream) RequestBody(chunk string, end bool) {
	s.take(event{kind: requestBody, chunk: chunk, end: end})
}

// ResponseHeaders takes the head of the response. end is set if no body follows.
func (s *Stream) ResponseHeaders(headers mcp.Headers, end bool) {
	s.take(event{kind: responseHeaders, headers: headers, end: end})
}

// ResponseBody takes the next part of the response's body.
func (s *Stream) ResponseBody(chunk string, end bool) {
	s.take(event{kind: responseBody, chunk: chunk, end: end})
}

// wakeSoon may be called from any goroutine.
func (s *Stream) wakeSoon() { s.Host.Run(func() { s.take(event{kind: wake}) }) }

func (s *Stream) timerFired() {
	s.Host.Run(func() {
		s.deadline = time.Time{}
		s.take(event{kind: timer})
	})
}

func (s *Stream) take(e event) {
	switch {
	case s.ended || s.exchange == nil:
	case s.handling:
		s.queued = append(s.queued, e)
	default:
		s.handle(e)
		s.workOffQueue()
	}
}

func (s *Stream) workOffQueue() {
	for len(s.queued) > 0 && !s.handling && !s.ended {
		e := s.queued[0]
		s.queued[0] = event{}
		s.queued = s.queued[1:]
		s.handle(e)
	}
}

// handle gives an event to the exchange, within this turn if the host can afford that.
func (s *Stream) handle(e event) {
	defer s.Recover()
	s.handling = true
	now := s.Host.Now()
	if e.kind == timer && !s.isDue(now) {
		s.finish(now, exchange.Step{})
		return
	}
	if s.neverBlock && s.mayBlock(e) {
		s.handOver(e)
		return
	}
	step := s.decide(now, e)
	if step.Do == exchange.Yield {
		s.handOver(event{kind: proceed})
		return
	}
	s.finish(now, step)
	s.countOverhead(now)
}

// isDue reports whether the exchange's deadline has come. The one for which the timer was set may since have been lifted.
func (s *Stream) isDue(now time.Time) bool {
	deadline := s.exchange.Deadline()
	return !deadline.IsZero() && !now.Before(deadline)
}

func (s *Stream) mayBlock(e event) bool {
	switch e.kind {
	case requestBody:
		return s.exchange.RequestMayBlock(len(e.chunk))
	case responseHeaders:
		return s.exchange.HeadMayBlock(e.headers, e.end)
	default:
		return s.exchange.MayBlock(len(e.chunk))
	}
}

func (s *Stream) decide(now time.Time, e event) exchange.Step {
	switch x := s.exchange; e.kind {
	case requestHeaders:
		return x.RequestHeaders(now, e.end)
	case requestBody:
		return x.RequestBody(now, e.chunk, e.end)
	case responseHeaders:
		return x.ResponseHeaders(now, e.headers, e.end)
	case responseBody:
		return x.ResponseBody(now, e.chunk, e.end)
	case proceed:
		return x.Proceed(now)
	default:
		return x.Wake(now)
	}
}

// handOver lets a goroutine decide on an event, and finishes it in a later turn.
func (s *Stream) handOver(e event) {
	away := make(chan struct{})
	s.away = away
	go func() {
		defer s.logOnly()
		growStack(0)
		step := s.decideAway(e)
		close(away)
		s.Host.Run(func() { s.comeBack(step) })
	}()
}

// growStack gives a new goroutine the stack that an event needs, while there is nothing on it to move.
// Growing it step by step would take a tenth of a call's CPU on a shared store.
//
//go:noinline
func growStack(i int) byte {
	var frame [12 << 10]byte
	return frame[i]
}

func (s *Stream) decideAway(e event) (step exchange.Step) {
	defer func() {
		if cause := recover(); cause != nil {
			s.logPanic(cause)
			step = answer(exchange.Failed())
		}
	}()
	now := s.Host.Now()
	step = s.decide(now, e)
	if step.Do == exchange.Yield {
		step = s.exchange.Proceed(now)
	}
	s.countOverhead(now)
	return step
}

func (s *Stream) comeBack(step exchange.Step) {
	defer s.Recover()
	if s.closed {
		return
	}
	s.away = nil
	s.finish(s.Host.Now(), step)
	s.workOffQueue()
}

// finish sets the timer for the exchange's next deadline, and gives the host the event's step.
func (s *Stream) finish(now time.Time, step exchange.Step) {
	// A timer that fires too early is harmless, so it is only ever moved forward.
	deadline := s.exchange.Deadline()
	if !deadline.IsZero() && (s.deadline.IsZero() || deadline.Before(s.deadline)) {
		if s.stopTimer != nil {
			s.stopTimer()
		}
		s.deadline = deadline
		s.stopTimer = s.Host.After(deadline.Sub(now), s.timerFired)
	}
	s.do(step)
	s.handling = false
}
