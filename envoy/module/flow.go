//go:build linux && cgo

package module

import (
	"mcplimit/engine/body"
	"mcplimit/internal/mcp"
)

// flow is one direction of a request: to the server, or to the client.
type flow struct {
	headers       headerMap
	chunk, buffer buffer

	// What Envoy has shown.
	length  string // the Content-Length
	hasBody bool   // the headers were not the end
	ended   bool
	// stopped is set while Envoy waits for us to let the flow go on.
	stopped bool
	// parked is the number of bytes at the end of Envoy's buffer that the stream has not seen.
	// behind is set if there are any, or if it has not seen the end.
	parked int
	behind bool

	// What the stream has said.
	out     body.Buffer // to be sent
	due     bool        // the headers and out may go
	whole   bool        // out is the last of the response
	passing bool        // all that follows out goes on unseen
	// overheard is set if the response goes on at once, and the stream is only told of it.
	overheard bool
}

func (f *flow) begin(headers mcp.Headers, end bool) {
	f.length, f.hasBody, f.ended = headers.Get("content-length"), !end, end
}

// isFree reports whether nothing of the flow is held, or ever will be.
func (f *flow) isFree() bool { return f.passing && !f.stopped }

// mayGo reports whether to let Envoy go on with out. If Envoy has shown the end, it would send that too.
func (f *flow) mayGo() bool { return f.due && (f.passing || f.whole == f.ended) }

// isCut reports whether the stream has ended a response that the server has not.
func (f *flow) isCut() bool { return f.whole && !f.ended }

// park notes that Envoy keeps a chunk, or the end, for a later turn.
func (f *flow) park(size int) {
	f.parked += size
	f.behind, f.stopped = true, true
}

// release returns out, which the caller sends.
func (f *flow) release() string {
	f.due, f.stopped = false, false
	f.passing = f.passing || f.whole
	return f.out.Take()
}

// feed gives the stream the next part of a body.
func (r *request) feed(f *flow, chunk string) {
	switch {
	case f.passing:
		f.out.Add(chunk)
		f.due = true
	case f.whole: // The rest of a response that was cut is dropped.
	case f == &r.toServer:
		r.driver.RequestBody(chunk, f.ended)
	default:
		r.driver.ResponseBody(chunk, f.ended)
	}
}

func (r *request) takeResponseHeaders(end bool) status {
	f := &r.toClient
	if f.passing {
		return goOn
	}
	headers := r.envoy.headers(f.headers)
	f.begin(headers, end)
	r.driver.ResponseHeaders(headers, end)
	if r.continuing && r.answer == nil {
		f.overheard, f.due = true, false
		return goOn
	}
	return r.afterHeaders(f)
}

func (r *request) afterHeaders(f *flow) status {
	if r.answer == nil && f.mayGo() && f.out.Len() == 0 {
		f.release()
		return goOn
	}
	f.stopped = true
	if f.due {
		r.askForTurn()
	}
	return stop
}

// waitsForResponse reports whether to hold up the request, so that Envoy 1.38 still knows that the response is held.
func (r *request) waitsForResponse(f *flow) bool {
	return f == &r.toServer && r.toClient.stopped && r.driver.Busy()
}

func (r *request) takeChunk(f *flow, end bool) status {
	f.ended = end
	if f.isFree() && !r.waitsForResponse(f) {
		return goOn
	}
	if !f.overheard && (f.behind || r.driver.Busy()) {
		f.park(r.envoy.bodySize(f.chunk))
		return parkChunk
	}
	chunk := r.envoy.body(f.chunk)
	r.feed(f, chunk)
	if f.overheard {
		return goOn
	}
	if r.answer == nil && f.mayGo() {
		if out := f.release(); out != chunk {
			r.envoy.drainBody(f.chunk, len(chunk))
			r.envoy.appendBody(f.chunk, out)
		}
		return goOn
	}
	r.envoy.drainBody(f.chunk, len(chunk))
	f.stopped = true
	if f.isCut() {
		r.askForTurn()
	}
	return dropChunk
}

// takeTrailers ends a body. That is left for a scheduled turn, since this hook has no chunk to put the rest in.
func (r *request) takeTrailers(f *flow) status {
	f.ended = true
	if f.overheard {
		r.feed(f, "")
	}
	if f.overheard || f.isFree() && !r.waitsForResponse(f) {
		return goOn
	}
	f.park(0)
	r.askForTurn()
	return stop
}

// catchUp ends a scheduled turn. It gives the stream what was parked, and sends what the stream has let go.
func (r *request) catchUp() {
	r.unpark(&r.toClient)
	r.unpark(&r.toServer)
	switch f := &r.toClient; {
	case r.answer != nil || f.behind:
	case f.due && f.isCut():
		r.envoy.endResponse(f.release())
		return
	case f.mayGo():
		r.envoy.appendBody(f.buffer, f.release())
		r.envoy.continueResponse()
	}
	if f := &r.toServer; r.slot != nil && r.answer == nil && !f.behind && f.mayGo() {
		r.envoy.appendBody(f.buffer, f.release())
		r.continuing = true
		r.envoy.continueRequest()
		r.continuing = false
	}
}

func (r *request) unpark(f *flow) {
	if !f.behind || r.driver.Busy() {
		return
	}
	// All filters share the buffer, so it may begin with what a later one has kept of our own output.
	kept := r.envoy.body(f.buffer)
	theirs := max(len(kept)-f.parked, 0)
	r.envoy.drainBody(f.buffer, len(kept))
	r.envoy.appendBody(f.buffer, kept[:theirs])
	f.parked, f.behind = 0, false
	r.feed(f, kept[theirs:])
}
