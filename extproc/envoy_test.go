package extproc

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/protobuf/proto"
)

// fakeEnvoy is Envoy's end of one stream. It sends only what Envoy could send at
// that moment, and notes as a fault every reply that Envoy would not take.
type fakeEnvoy struct {
	grpc.ServerStream
	inbox chan *procv3.ProcessingRequest

	mu                sync.Mutex
	request, response half
	immediate         *procv3.ImmediateResponse
	// terminal is set by a reply that ends the exchange, detached by the filter's leaving, and gone by Envoy's.
	terminal, detached, gone bool
	faults                   []string
}

// half is the request or the response.
type half struct {
	mode     bodyMode
	headers  []string // names and values
	chunks   []string // that are still to be sent
	trailers bool
	repeats  bool // its last chunk is sent twice, as some versions do

	begun, chunkSent, ended          bool
	headOwed, trailersOwed, finished bool
	owed                             []string // chunks that each await a reply
	passed                           string   // the body as it goes on
}

const noBody = filterv3.ProcessingMode_NONE

var testCodec = codec{encoding.GetCodecV2(protocodec.Name)}

func (*fakeEnvoy) Context() context.Context { return context.Background() }

func (e *fakeEnvoy) RecvMsg(m any) error {
	next, open := <-e.inbox
	if !open {
		return io.EOF
	}
	data, err := testCodec.Marshal(next)
	if err != nil {
		return err
	}
	defer data.Free()
	return testCodec.Unmarshal(data, m)
}

func (e *fakeEnvoy) SendMsg(m any) error {
	data, err := testCodec.Marshal(m)
	r := &procv3.ProcessingResponse{}
	if err == nil {
		err = proto.Unmarshal(data.Materialize(), r)
		data.Free()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.want(err == nil && !e.terminal, "after a terminal reply came %.200v (%v)", r, err); e.gone {
		return io.EOF
	}
	e.takeLocked(r)
	return nil
}

func (e *fakeEnvoy) want(holds bool, format string, args ...any) {
	if !holds {
		e.faults = append(e.faults, fmt.Sprintf(format, args...))
	}
}

func (e *fakeEnvoy) takeLocked(r *procv3.ProcessingResponse) {
	switch r := r.GetResponse().(type) {
	case *procv3.ProcessingResponse_ImmediateResponse:
		e.immediate, e.terminal = r.ImmediateResponse, true
	case *procv3.ProcessingResponse_RequestHeaders:
		e.takeHead(&e.request, r.RequestHeaders.GetResponse())
	case *procv3.ProcessingResponse_ResponseHeaders:
		e.takeHead(&e.response, r.ResponseHeaders.GetResponse())
	case *procv3.ProcessingResponse_RequestBody:
		e.takeBody(&e.request, r.RequestBody.GetResponse())
	case *procv3.ProcessingResponse_ResponseBody:
		e.takeBody(&e.response, r.ResponseBody.GetResponse())
	case *procv3.ProcessingResponse_RequestTrailers:
		e.takeTrailers(&e.request)
	case *procv3.ProcessingResponse_ResponseTrailers:
		e.takeTrailers(&e.response)
	default:
		e.want(false, "a reply is of no kind")
	}
	e.terminal = e.terminal || e.response.finished
}

func (e *fakeEnvoy) takeHead(h *half, r *procv3.CommonResponse) {
	e.want(h.headOwed, "headers were answered unasked")
	h.headOwed = false
	switch {
	case r.GetStatus() == procv3.CommonResponse_CONTINUE_AND_REPLACE:
		e.want(h.mode == duplex && h.ended && !h.trailers, "a body was replaced before its end, or with its trailers")
		h.passed, h.finished = string(r.GetBodyMutation().GetBody()), true
	case h.mode == noBody:
		for _, chunk := range h.chunks {
			h.passed += chunk
		}
		h.chunks, h.ended, h.finished = nil, true, true
	case h.ended && !h.chunkSent && !h.trailersOwed:
		h.finished = true
	}
}

func (e *fakeEnvoy) takeBody(h *half, r *procv3.CommonResponse) {
	change := r.GetBodyMutation()
	chunk := change.GetStreamedResponse()
	e.want(!h.headOwed && h.chunkSent && !h.finished, "a body came before the reply to the headers, before any chunk, or after the end")
	e.want((chunk != nil) == (h.mode == duplex), "a reply of the wrong kind for %v", h.mode)
	if h.mode == duplex {
		h.passed, h.finished = h.passed+string(chunk.GetBody()), chunk.GetEndOfStream()
		e.want(!h.finished || h == &e.response || h.ended && !h.trailers, "a request was ended early, or lost its trailers")
		return
	}
	if e.want(len(h.owed) > 0, "a chunk was answered unasked"); len(h.owed) == 0 {
		return
	}
	body := h.owed[0]
	if h.owed = h.owed[1:]; change != nil {
		body = string(change.GetBody())
		length := ""
		for _, set := range r.GetHeaderMutation().GetSetHeaders() {
			if set.GetHeader().GetKey() == "content-length" {
				length = string(set.GetHeader().GetRawValue())
			}
		}
		e.want(h.mode != buffered || length == strconv.Itoa(len(body)), "a body of %d bytes has the length %q", len(body), length)
	}
	h.passed, h.finished = h.passed+body, h.ended && len(h.owed) == 0 && !h.trailersOwed
}

func (e *fakeEnvoy) takeTrailers(h *half) {
	e.want(h.trailersOwed && !h.headOwed && len(h.owed) == 0 && !h.finished, "trailers were answered unasked or out of turn")
	h.trailersOwed, h.finished = false, true
}

// closed is told that the filter has ended the stream.
func (e *fakeEnvoy) closed(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.want(err == nil, "the stream failed: %v", err)
	if q := &e.request; !e.gone && !e.terminal {
		e.detached = true
		e.want((q.headOwed || len(q.owed) > 0 || q.trailersOwed) && (q.mode != duplex || !q.chunkSent) && !e.response.begun, "the stream was closed where that loses a body")
	}
}

// hangUp ends the stream from Envoy's side.
func (e *fakeEnvoy) hangUp() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.gone {
		e.gone = true
		close(e.inbox)
	}
}

// step sends the next message, and reports whether there was one that may go now.
func (e *fakeEnvoy) step() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	h, asks := &e.request, !e.request.finished && !e.response.begun
	if !asks {
		h = &e.response
	}
	switch {
	case e.gone || e.detached || e.terminal:
		return false
	case !h.begun:
		e.sendHeadLocked(h)
	case h.ended || h.mode == noBody || h.mode != duplex && h.headOwed || h.mode == buffered && len(h.owed) > 0:
		return false
	case len(h.chunks) > 0:
		body := &procv3.HttpBody{Body: []byte(h.nextChunk()), EndOfStream: h.ended}
		m := &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseBody{ResponseBody: body}}
		if asks {
			m.Request = &procv3.ProcessingRequest_RequestBody{RequestBody: body}
		}
		if e.inbox <- m; h.ended && h.repeats && h.mode == duplex {
			e.inbox <- m
		}
	case asks:
		h.ended, h.trailersOwed = true, true
		e.inbox <- &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_RequestTrailers{RequestTrailers: &procv3.HttpTrailers{}}}
	default:
		h.ended, h.trailersOwed = true, true
		e.inbox <- &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseTrailers{ResponseTrailers: &procv3.HttpTrailers{}}}
	}
	return true
}

func (h *half) nextChunk() (chunk string) {
	for first := true; len(h.chunks) > 0 && (first || h.mode == buffered); first = false {
		chunk, h.chunks = chunk+h.chunks[0], h.chunks[1:]
	}
	if h.chunkSent, h.ended = true, len(h.chunks) == 0 && !h.trailers; h.mode != duplex {
		h.owed = append(h.owed, chunk)
	}
	return chunk
}

func (e *fakeEnvoy) sendHeadLocked(h *half) {
	h.begun, h.headOwed, h.ended = true, true, len(h.chunks) == 0
	head := &procv3.HttpHeaders{Headers: &corev3.HeaderMap{}, EndOfStream: h.ended}
	for i := 0; i < len(h.headers); i += 2 {
		head.Headers.Headers = append(head.Headers.Headers, &corev3.HeaderValue{Key: h.headers[i], RawValue: []byte(h.headers[i+1])})
	}
	m := &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: head}}
	if h == &e.request {
		m.Request = &procv3.ProcessingRequest_RequestHeaders{RequestHeaders: head}
	}
	if h == &e.request || !e.request.begun {
		m.ProtocolConfig = &procv3.ProtocolConfiguration{RequestBodyMode: e.request.mode, ResponseBodyMode: e.response.mode}
	}
	e.inbox <- m
}

// ownReply is what Envoy answers by itself, as for a route's time-out or a missing token.
const ownReply = "upstream request timeout"

// answerItself drops the request, unless the response has begun, and reports whether it did.
func (e *fakeEnvoy) answerItself() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.response.begun || e.gone || e.detached || e.terminal {
		return false
	}
	e.response = half{mode: e.response.mode, headers: []string{":status", "504", "content-type", "text/plain"}, chunks: []string{ownReply}}
	e.sendHeadLocked(&e.response)
	return true
}
