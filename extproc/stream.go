package extproc

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"

	"mcplimit/engine/clock"
	"mcplimit/engine/exchange"
	"mcplimit/engine/stream"
	"mcplimit/policy"
	"mcplimit/policy/provision"
	"mcplimit/policy/refusal"
)

const (
	lockstep = filterv3.ProcessingMode_STREAMED
	buffered = filterv3.ProcessingMode_BUFFERED
	duplex   = filterv3.ProcessingMode_FULL_DUPLEX_STREAMED
)

// host is one gRPC stream, and so one HTTP exchange. It implements stream.Host.
// Envoy's messages arrive on the handler's goroutine, and deadlines and turns on
// others; the lock lets one at a time decide and send.
type host struct {
	*clock.Real
	*filter
	grpc procv3.ExternalProcessor_ProcessServer
	next message // only the handler's goroutine touches it

	mu       sync.Mutex
	driver   stream.Stream
	in       message // the last that came
	proxy    proxy
	policy   *policy.Policy // nil until the request has one
	request  side
	response side
	note     *refusal.Facts // for the next reply to carry
	noted    bool           // a reply has carried one
	// asked is set while a step reacts to the last message, and not to a deadline or a turn.
	asked bool
	// terminal is set after a reply that ends the exchange. Older Envoys crash on any further one.
	terminal bool
	// leave is set when the stream may be closed instead of answering.
	leave bool
	// extended is set once Envoy has been asked for more time, which it grants only once.
	extended bool
}

// side is the state of the request or of the response.
type side struct {
	mode       bodyMode
	seen       bool   // its headers have come
	headOwed   bool   // they have not been answered
	ended      bool   // all of its body has come
	trailers   bool   // it ended with trailers, which have not been answered
	passing    bool   // the exchange has no more to say about its chunks
	swallowing bool   // its remaining chunks are dropped
	last       string // the chunk that is being answered
}

// Process implements the ExternalProcessor service.
func (f *filter) Process(grpc procv3.ExternalProcessor_ProcessServer) error {
	s := &host{Real: f.engine.RealTime(), filter: f, grpc: grpc}
	s.driver.Engine, s.driver.Host = f.engine, s
	defer s.close()
	// How the stream ends says nothing: EOF and Canceled both follow successes and disconnects alike.
	for grpc.RecvMsg(&s.next) == nil {
		if s.takeNext() {
			break
		}
	}
	return nil
}

// takeNext handles the message that has come, and reports whether to close the stream.
func (s *host) takeNext() (leave bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.driver.Recover()
	if !s.terminal {
		s.in, s.asked = s.next, true
		s.receive()
	}
	return s.leave
}

// Run implements stream.Host.
func (s *host) Run(event func()) {
	go func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.terminal && !s.leave {
			s.asked = false
			event()
		}
	}()
}

func (s *host) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terminal = true
	s.driver.Close()
}

func (s *host) receive() {
	m := &s.in
	if m.hasConfig {
		s.request.mode, s.response.mode = m.modes()
	}
	switch {
	case m.observing:
		s.engine.Observer.Unplaced(s.Now(), exchange.Misconfigured(""), errors.New("observability_mode lets no limit be enforced; turn it off, and use shadow: true in the policy"))
		s.leave = true
	case m.kind == requestHeaders:
		s.begin()
	case m.kind == requestBody && !s.request.seen:
		s.driver.Fail(errSkip("request"))
	case m.kind == requestBody || m.kind == requestTrailers:
		s.receiveRequest()
	case m.kind == responseHeaders:
		s.receiveResponseHeaders()
	case m.kind == responseBody && !s.response.seen:
		s.driver.Fail(errSkip("response"))
	case m.kind == responseBody || m.kind == responseTrailers:
		s.receiveResponse()
	}
}

func errSkip(side string) error {
	return fmt.Errorf("set the ext_proc filter's processing_mode.%s_header_mode to SEND", side)
}

func (s *host) begin() {
	m := &s.in
	s.proxy.raw = m.raw
	s.request.seen, s.request.headOwed, s.request.ended = true, true, m.headersEnd()
	if !m.hasConfig {
		s.driver.Fail(errors.New("this Envoy does not say which body modes it uses; run Envoy 1.37.5 or later"))
		return
	}
	s.driver.Config = s.proxies.Meet(s.entry(provision.Key))
	if p := s.driver.Open(s.policies, s.entry(policy.MetadataKey), m.headers(), &s.proxy, s.link()); p != nil {
		s.policy = p
		s.driver.RequestHeaders(s.request.ended)
	}
}

// entry returns a value from the stream's gRPC metadata, or "".
func (s *host) entry(key string) string {
	values := grpcmetadata.ValueFromIncomingContext(s.grpc.Context(), key)
	if len(values) == 0 {
		return ""
	}
	// An override for one route is sent after the filter's own entry.
	return strings.TrimSpace(values[len(values)-1])
}

func (s *host) link() exchange.Link {
	link := exchange.Link{
		Delivery:    exchange.Unseen,
		FixDelivery: "set the ext_proc filter's processing_mode.response_body_mode to FULL_DUPLEX_STREAMED, with response_trailer_mode SEND",
	}
	link.StreamsRequest = s.request.mode == duplex
	link.Server = reachable(s.grpc.Context(), s.entry(policy.ServerKey))
	link.AlwaysGuard = s.entry(policy.GuardKey) == "always"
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

// Do implements stream.Host.
func (s *host) Do(step exchange.Step) {
	if step.Refusal != nil {
		s.note = step.Refusal
	}
	inResponseBody := s.in.kind == responseBody || s.in.kind == responseTrailers
	if s.asked && inResponseBody && s.response.mode != duplex && step.Do != exchange.Answer {
		s.answerChunk(&step)
		return
	}
	switch step.Do {
	case exchange.Yield:
	case exchange.Wait:
		s.askForTime()
	case exchange.ReadBody:
		if s.request.mode == buffered {
			s.sendHead(&s.request, requestHeaders, nil)
		}
	case exchange.Forward:
		s.forward(&step)
	case exchange.Pass:
		s.request.passing = !step.More
		s.sendChunks(&s.request, requestBody, step.Body, step.End)
	case exchange.Answer:
		s.send(immediate(&step))
		s.terminal = true
	case exchange.Relay:
		s.relay(&step)
	}
}

// reply answers the message of the given kind. common is nil for no change.
func (s *host) reply(kind protowire.Number, common *procv3.CommonResponse) {
	if common == nil && s.note == nil {
		s.write(unchanged[kind])
	} else {
		s.send(reply(kind, common))
	}
}

func (s *host) send(r *procv3.ProcessingResponse) {
	if s.note != nil {
		var name string
		if s.policy != nil {
			name = s.policy.Name
		}
		r.DynamicMetadata = metadata(name, s.note, s.noted)
		s.note, s.noted = nil, true
	}
	s.write(r)
}

// write is the one place that sends to Envoy.
func (s *host) write(message any) {
	if !s.terminal && s.grpc.SendMsg(message) != nil {
		s.terminal = true // the stream is gone, as RecvMsg is about to say
	}
}
