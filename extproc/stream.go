package extproc

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/codes"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"mcplimit/engine/exchange"
	"mcplimit/policy/refusal"
)

const (
	lockstep = filterv3.ProcessingMode_STREAMED
	buffered = filterv3.ProcessingMode_BUFFERED
	duplex   = filterv3.ProcessingMode_FULL_DUPLEX_STREAMED
)

// stream is one gRPC stream, and so one HTTP exchange. Envoy's messages arrive
// on the handler's goroutine, and deadlines and turns on others; the lock lets
// one at a time decide and send.
type stream struct {
	*filter
	grpc procv3.ExternalProcessor_ProcessServer
	next message // only the handler's goroutine touches it

	mu       sync.Mutex
	in       message // the last that came
	proxy    proxy
	policy   string
	exchange *exchange.Exchange // nil if the stream began at a reply of Envoy's own
	request  side
	response side
	note     *refusal.Facts // for the next reply to carry
	noted    bool           // a reply has carried one
	timer    *time.Timer
	deadline time.Time
	// terminal is set after a reply that ends the exchange. Older Envoys crash on any further one.
	terminal bool
	// closed is set when the gRPC stream has ended.
	closed bool
	// leave is set when the stream may be closed instead of answering.
	leave bool
}

// side is the state of the request or of the response.
type side struct {
	mode       bodyMode
	seen       bool // its headers have come
	headOwed   bool // they have not been answered
	ended      bool // all of its body has come
	trailers   bool // it ended with trailers, which have not been answered
	passing    bool // the exchange has no more to say about its chunks
	swallowing bool // its remaining chunks are dropped
}

// Process implements the ExternalProcessor service.
func (f *filter) Process(grpc procv3.ExternalProcessor_ProcessServer) (err error) {
	s := &stream{filter: f, grpc: grpc}
	defer s.close()
	// How the stream ends says nothing: EOF and Canceled both follow successes and disconnects alike.
	for grpc.RecvMsg(&s.next) == nil {
		if leave, err := s.turn(s.receive); leave || err != nil {
			return err
		}
	}
	return nil
}

// overheadSample is how many events there are for each one that is timed.
const overheadSample = 8

// turn runs one event under the lock, and sets the timer for the next deadline.
func (s *stream) turn(event func(now time.Time)) (leave bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil { // one request's fault must not end all others
			s.engine.Log.Error("internal error", "error", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "mcplimit failed on this request")
		}
	}()
	if s.closed {
		s.endLocked()
	}
	if s.terminal {
		return false, nil
	}
	now := time.Now()
	if event(now); now.Nanosecond()/1000%overheadSample == 0 {
		s.engine.Metrics.Overhead(time.Since(now))
	}
	if s.exchange == nil {
		return s.leave, nil
	}
	if deadline := s.exchange.Deadline(); !deadline.IsZero() && (s.deadline.IsZero() || deadline.Before(s.deadline)) {
		if s.deadline = deadline; s.timer == nil {
			s.timer = time.AfterFunc(deadline.Sub(now), s.wake)
		} else {
			s.timer.Reset(deadline.Sub(now))
		}
	}
	return s.leave, nil
}

func (s *stream) wake() {
	_, err := s.turn(func(now time.Time) {
		s.deadline = time.Time{}
		s.act(s.exchange.Wake(now), false)
	})
	if err != nil {
		_, _ = s.turn(func(now time.Time) { s.fail(now, err) })
	}
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terminal, s.closed = true, true
	s.endLocked()
}

// endLocked closes the exchange or, if its call outlives the stream, sees to being called again.
func (s *stream) endLocked() {
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.exchange == nil {
		return
	}
	now := time.Now()
	if until, ok := s.exchange.Outlives(now); ok {
		s.timer = time.AfterFunc(until.Sub(now), s.wake)
		return
	}
	s.exchange.Close(now)
	s.exchange = nil
}

func (s *stream) receive(now time.Time) {
	s.in = s.next
	m := &s.in
	if m.hasConfig {
		s.request.mode, s.response.mode = m.modes()
	}
	switch {
	case m.observing:
		s.engine.Unplaced(now, exchange.Misconfigured(""), errors.New("observability_mode lets no limit be enforced; turn it off, and use shadow: true in the policy"))
		s.leave = true
	case m.kind == requestHeaders:
		s.begin(now)
	case m.kind == requestBody && !s.request.seen:
		s.fail(now, errSkip("request"))
	case m.kind == requestBody || m.kind == requestTrailers:
		s.receiveRequest(now)
	case m.kind == responseHeaders:
		s.receiveResponseHeaders(now)
	case m.kind == responseBody && !s.response.seen:
		s.fail(now, errSkip("response"))
	case m.kind == responseBody || m.kind == responseTrailers:
		s.receiveResponse(now)
	}
}

func errSkip(side string) error {
	return fmt.Errorf("set the ext_proc filter's processing_mode.%s_header_mode to SEND", side)
}

func (s *stream) begin(now time.Time) {
	m := &s.in
	s.proxy.raw = m.raw
	s.request.seen, s.request.headOwed, s.request.ended = true, true, m.headersEnd()
	if !m.hasConfig {
		s.fail(now, errors.New("this Envoy does not say which body modes it uses; run Envoy 1.37.5 or later"))
		return
	}
	// An override for one route is sent after the filter's own entry.
	var named string
	if values := grpcmetadata.ValueFromIncomingContext(s.grpc.Context(), PolicyKey); len(values) > 0 {
		named = strings.TrimSpace(values[len(values)-1])
	}
	p, err := s.policies.Pick(named, &s.proxy)
	if err != nil {
		s.failWith(now, exchange.Misconfigured("no valid policy applies to it, and mcplimit's log says why"), err)
		return
	}
	s.policy = p.Name
	s.exchange = s.engine.Begin(now, p, m.headers(), &s.proxy, s.link())
	s.act(s.exchange.RequestHeaders(now, s.request.ended), true)
}

func (s *stream) link() exchange.Link {
	link := exchange.Link{
		Delivery:    exchange.Unseen,
		FixDelivery: "set the ext_proc filter's processing_mode.response_body_mode to FULL_DUPLEX_STREAMED, with response_trailer_mode SEND",
		Wake:        func() { go s.wake() },
	}
	if s.request.mode != buffered && s.request.mode != duplex {
		link.NoBody = "set the ext_proc filter's processing_mode.request_body_mode to BUFFERED"
	}
	switch s.response.mode {
	case duplex:
		link.Delivery = exchange.Duplex
	case lockstep:
		link.Delivery = exchange.Lockstep
	case buffered:
		link.Delivery = exchange.Whole
	default:
	}
	return link
}

// fail answers 500 with the cause.
func (s *stream) fail(now time.Time, cause error) {
	s.failWith(now, exchange.Misconfigured(cause.Error()), cause)
}

func (s *stream) failWith(now time.Time, f *refusal.Facts, cause error) {
	s.engine.Unplaced(now, f, cause)
	r := f.Render(refusal.Target{Endpoint: true})
	s.act(exchange.Step{Do: exchange.Answer, Status: r.Status, Headers: r.Headers, Body: r.Body, Refusal: f}, false)
}

// act carries out a step. asked is set if it reacts to a message, not to a wake.
func (s *stream) act(step exchange.Step, asked bool) {
	if step.Refusal != nil {
		s.note = step.Refusal
	}
	switch step.Do {
	case exchange.Wait:
	case exchange.ReadBody:
		if s.request.mode == buffered {
			s.sendHead(&s.request, requestHeaders, nil)
		}
	case exchange.Forward:
		s.forward(&step, asked)
	case exchange.Answer:
		s.send(immediate(&step))
		s.terminal = true
	case exchange.Relay:
		s.relay(&step)
	}
}

// reply answers the message of the given kind. common is nil for no change.
func (s *stream) reply(kind protowire.Number, common *procv3.CommonResponse) {
	if common == nil && s.note == nil {
		s.write(unchanged[kind])
	} else {
		s.send(reply(kind, common))
	}
}

func (s *stream) send(r *procv3.ProcessingResponse) {
	if s.note != nil {
		r.DynamicMetadata, s.note, s.noted = metadata(s.policy, s.note, s.noted), nil, true
	}
	s.write(r)
}

// write is the one place that sends to Envoy.
func (s *stream) write(message any) {
	if !s.terminal && s.grpc.SendMsg(message) != nil {
		s.terminal = true // the stream is gone, as RecvMsg is about to say
	}
}
