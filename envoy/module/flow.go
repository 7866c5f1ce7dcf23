//go:build linux && cgo

package module

import (
	"strconv"
	"strings"

	"mcplimit/engine/body"
	"mcplimit/internal/mcp"
)

// flow is one direction of a request: to the server, or to the client.
type flow struct {
	headers       headerMap
	chunk, buffer buffer

	// What Envoy has shown.
	length  string // the Content-Length
	left    int    // how many bytes of that length have not been read
	hasBody bool   // the headers were not the end
	// ended is set with the last byte of the Content-Length, although over HTTP/1.1 the end has a hook of its own.
	ended bool
	// told is set once the stream has been given the end.
	told bool
	// gathered has room for the whole body, if the stream has asked to get that as one chunk.
	gathered strings.Builder
	// stopped is set while Envoy waits for us to let the flow go on.
	stopped bool
	// Envoy's buffer ends with spent bytes, which the stream has seen, and then parked ones, which it has not.
	spent, parked int
	// behind is set if any are parked, or if the stream has not seen the end.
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
	if f.length != "" {
		f.left, _ = strconv.Atoi(f.length) // Envoy has checked it.
	}
}

// isFree reports whether nothing of the flow is held, or ever will be.
func (f *flow) isFree() bool { return f.passing && !f.stopped }

// mayGo reports whether to let Envoy go on with out. The package's documentation has the reasons not to.
func (r *request) mayGo(f *flow) bool {
	return f.due && (f.passing || f.whole == f.ended) && r.answer == nil && !r.driver.Busy()
}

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

// read returns a copy of what is in one of Envoy's buffers after the first skip bytes.
func (r *request) read(f *flow, from buffer, skip int) string {
	into := &f.gathered
	if into.Cap() == 0 {
		defer into.Reset()
	}
	chunk := r.envoy.copyBody(into, from, skip)
	f.left -= len(chunk)
	f.ended = f.ended || f.left == 0 && chunk != ""
	return chunk
}

// feed gives the stream the part of a body that has just been read.
func (r *request) feed(f *flow, chunk string) {
	if f.gathered.Cap() > 0 {
		if !f.ended {
			return
		}
		chunk = f.gathered.String()
		f.gathered.Reset()
	}
	switch {
	case f.passing:
		f.out.Add(chunk)
		f.due = true
	case f.whole || f.told: // The rest of a response that was cut is dropped.
	case f == &r.toServer:
		r.driver.RequestBody(chunk, f.ended)
	default:
		r.driver.ResponseBody(chunk, f.ended)
	}
	f.told = f.ended
}

func (r *request) takeResponseHeaders(end bool) status {
	f := &r.toClient
	r.responded = true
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
	if r.mayGo(f) && f.out.Len() == 0 {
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
	f.ended = f.ended || end
	if f.isFree() && !r.waitsForResponse(f) {
		return goOn
	}
	if !f.overheard && (f.behind || r.driver.Busy()) {
		f.park(r.envoy.bodySize(f.chunk))
		return parkChunk
	}
	chunk := r.read(f, f.chunk, 0)
	r.feed(f, chunk)
	if f.overheard {
		return goOn
	}
	if r.mayGo(f) {
		if out := f.release(); out != chunk {
			r.envoy.drainBody(f.chunk, len(chunk))
			r.envoy.appendBody(f.chunk, out)
		}
		return goOn
	}
	r.envoy.drainBody(f.chunk, len(chunk))
	f.stopped = true
	r.awaitsEnd = r.answer != nil && f.ended && !end
	if f.isCut() || r.awaitsEnd {
		r.askForTurn()
	}
	return dropChunk
}

// takeTrailers ends a body. What is still to be sent is left for a scheduled turn, since this hook has no chunk for it.
func (r *request) takeTrailers(f *flow) status {
	f.ended = true
	if f.isFree() && !r.waitsForResponse(f) {
		return goOn
	}
	if f.overheard || !f.stopped && !r.driver.Busy() {
		r.feed(f, "")
		if f.overheard || r.mayGo(f) && f.out.Len() == 0 {
			f.release()
			return goOn
		}
	}
	f.park(0)
	r.askForTurn()
	return stop
}

// catchUp ends a scheduled turn. It gives the stream what was parked, and sends what the stream has let go.
func (r *request) catchUp() {
	r.unpark(&r.toClient)
	r.unpark(&r.toServer)
	r.dropSpent(&r.toClient)
	r.dropSpent(&r.toServer)
	if r.answer != nil || r.driver.Busy() {
		return
	}
	if f := &r.toClient; f.due && f.isCut() {
		r.envoy.endResponse(f.release())
		return
	}
	if f := &r.toClient; f.stopped && r.mayGo(f) {
		r.envoy.appendBody(f.buffer, f.release())
		r.envoy.continueResponse()
	}
	if f := &r.toServer; r.slot != nil && f.stopped && r.mayGo(f) {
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
	chunk := r.read(f, f.buffer, r.envoy.bodySize(f.buffer)-f.parked)
	f.spent += f.parked
	f.parked, f.behind = 0, false
	r.feed(f, chunk)
}

// dropSpent takes what the stream has seen out of Envoy's buffer. While output waits for the stream to catch up, that
// stays there, so that Envoy pauses a sender who is faster than the stream.
func (r *request) dropSpent(f *flow) {
	if f.spent == 0 || f.behind || f.due && r.driver.Busy() {
		return
	}
	// All filters share the buffer, so it may begin with what a later one has kept of our own output.
	// Once there is a response, that is only the router's copy for a retry, which must not be sent again.
	var theirs string
	size := r.envoy.bodySize(f.buffer)
	if size > f.spent && (f == &r.toClient || !r.responded) {
		theirs = r.envoy.copyBody(new(strings.Builder), f.buffer, 0)[:size-f.spent]
	}
	r.envoy.drainBody(f.buffer, size)
	r.envoy.appendBody(f.buffer, theirs)
	f.spent = 0
}
