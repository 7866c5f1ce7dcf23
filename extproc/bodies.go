package extproc

import (
	"errors"
	"slices"

	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"mcplimit/engine/exchange"
)

// This file holds what each body mode expects in reply:
//
//	BUFFERED              one reply to the headers, and one to the whole body
//	STREAMED              one reply to the headers, and one to each chunk
//	FULL_DUPLEX_STREAMED  one reply to the headers, then any chunks. Envoy keeps
//	                      no copy, so whatever is not sent back is lost.

// chunkSize is the size of the chunks that Envoy handles best.
const chunkSize = 64 << 10

func (s *host) sendHead(side *side, kind protowire.Number, common *procv3.CommonResponse) {
	if side.headOwed {
		side.headOwed = false
		s.reply(kind, common)
	}
}

// sendChunks sends part of a full-duplex body, and ends it the way that it ended for us.
func (s *host) sendChunks(side *side, kind protowire.Number, body string, end bool) {
	for ; len(body) > chunkSize; body = body[chunkSize:] {
		s.sendChunk(kind, body[:chunkSize], false)
	}
	if last := end && !side.trailers; body != "" || last {
		s.sendChunk(kind, body, last)
	}
	if end && side.trailers {
		side.trailers = false
		s.reply(kind+requestTrailers-requestBody, nil)
	}
}

func (s *host) sendChunk(kind protowire.Number, chunk string, end bool) {
	if s.note == nil {
		s.write(encodeBody(kind, chunk, end))
	} else {
		s.reply(kind, streamed(chunk, end))
	}
}

// chunk reads a body or trailers message. ok is false for a repeated end, which some Envoys send.
func (side *side) chunk(m *message) (chunk string, ok bool) {
	if side.ended {
		return "", false
	}
	if side.trailers = m.kind == requestTrailers || m.kind == responseTrailers; !side.trailers {
		chunk, side.ended = m.body()
	}
	side.ended = side.ended || side.trailers || side.mode == buffered
	return chunk, true
}

func (s *host) receiveRequest() {
	r := &s.request
	chunk, ok := r.chunk(&s.in)
	switch {
	case r.mode != duplex && (r.passing || s.driver.Exchange() == nil):
		s.reply(s.in.kind, nil)
	case !ok:
	case r.passing || s.driver.Exchange() == nil:
		s.sendChunks(r, requestBody, chunk, r.ended)
	default:
		s.driver.RequestBody(chunk, r.ended)
	}
}

func (s *host) forward(step *exchange.Step) {
	r := &s.request
	r.passing, s.response.passing = !step.More, step.Detach
	hasBody := !r.ended || step.Body != "" || s.in.kind != requestHeaders
	switch {
	// Closing instead of answering lets Envoy go on alone, at half the cost. It
	// is safe only while Envoy still has the body; closing after an answer loses it.
	case s.asked && step.Detach && !step.Changed && s.note == nil && (r.mode != duplex || !hasBody):
		s.leave = true
	case r.mode == duplex && hasBody:
		s.sendHead(r, requestHeaders, withHeaders(step))
		s.sendChunks(r, requestBody, step.Body, r.ended)
	case r.headOwed:
		s.sendHead(r, requestHeaders, withHeaders(step))
	case r.trailers:
		s.reply(requestTrailers, nil)
	case step.Changed:
		s.reply(requestBody, withWhole(step))
	case s.note == nil && slices.Equal(step.Headers, exchange.Uncompressed):
		s.write(uncompressed)
	default:
		s.reply(requestBody, withHeaders(step))
	}
}

func (s *host) receiveResponseHeaders() {
	r := &s.response
	r.seen, r.headOwed, r.ended = true, true, s.in.headersEnd()
	if r.passing = r.passing || s.driver.Exchange() == nil; r.passing {
		s.sendHead(r, responseHeaders, nil)
		return
	}
	s.driver.ResponseHeaders(s.in.headers(), r.ended)
	if r.mode != duplex {
		s.sendHead(r, responseHeaders, nil) // the body comes only after this
	}
}

func (s *host) receiveResponse() {
	r := &s.response
	chunk, ok := r.chunk(&s.in)
	r.last = chunk
	switch {
	case !ok && r.mode == duplex:
	case r.swallowing:
		s.Do(exchange.Step{Do: exchange.Relay, End: r.ended})
	case ok && !r.passing:
		s.driver.ResponseBody(chunk, r.ended)
	default:
		s.Do(exchange.Step{Do: exchange.Relay, Body: chunk, End: r.ended})
	}
	r.last = ""
}

// answerChunk sends the one reply that a chunk of the response gets outside full-duplex mode.
func (s *host) answerChunk(step *exchange.Step) {
	r := &s.response
	r.swallowing = r.swallowing || step.End
	switch {
	case s.in.kind == responseTrailers && step.Body != "":
		s.driver.Fail(errors.New("trailers came while part of the reply was held; set the ext_proc filter's processing_mode.response_body_mode to FULL_DUPLEX_STREAMED"))
	case step.Body == r.last:
		s.reply(s.in.kind, withHeaders(step))
	case r.mode == buffered:
		s.reply(responseBody, withWhole(step))
	default:
		s.reply(responseBody, withBody(step.Body))
	}
}

// relay sends a response's head, and the body of a full-duplex one.
func (s *host) relay(step *exchange.Step) {
	r := &s.response
	switch {
	case r.mode != duplex || s.in.kind == responseHeaders:
		s.sendHead(r, responseHeaders, withHeaders(step))
		return
	// A small reply that has all come goes in one message, not in two.
	case r.headOwed && step.End && r.ended && !r.trailers && step.Body != "" && len(step.Body) <= chunkSize:
		if s.note == nil && step.Status == 0 && len(step.Headers) == 0 {
			r.headOwed = false
			s.write(encodeBody(responseHeaders, step.Body, true))
			break
		}
		whole := withBody(step.Body)
		whole.Status, whole.HeaderMutation = procv3.CommonResponse_CONTINUE_AND_REPLACE, mutation(step.Status, step.Headers)
		s.sendHead(r, responseHeaders, whole)
	default:
		s.sendHead(r, responseHeaders, withHeaders(step))
		s.sendChunks(r, responseBody, step.Body, step.End)
	}
	s.terminal = s.terminal || step.End
}
