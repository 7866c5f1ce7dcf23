//go:build linux && cgo

package module

import (
	"strconv"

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
	// early is a small body that has come in one chunk. Over HTTP/1.1 its end follows at once, in a hook of its own,
	// and the stream gets the two as one event.
	early string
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
	if f.passing {
		f.out.Add(f.takeEarly())
	}
	f.passing = f.passing || f.whole
	return f.out.Take()
}

// isSmallBody reports whether a chunk is a whole body that may wait for its end.
func (f *flow) isSmallBody(chunk string) bool {
	const small = 16 << 10
	length, err := strconv.Atoi(f.length)
	return err == nil && length == len(chunk) && length <= small
}

func (f *flow) takeEarly() (early string) {
	early, f.early = f.early, ""
	return early
}

// feed gives the stream the next part of a body.
func (r *request) feed(f *flow, chunk string) {
	chunk = f.takeEarly() + chunk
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
	f.ended = end
	if f.isFree() && !r.waitsForResponse(f) {
		return goOn
	}
	if !f.overheard && (f.behind || r.driver.Busy()) {
		f.park(r.envoy.bodySize(f.chunk))
		return parkChunk
	}
	chunk := r.envoy.body(f.chunk, 0)
	switch {
	case f.overheard:
		r.feed(f, chunk)
		return goOn
	case !end && !f.due && f.stopped && f.early == "" && f.isSmallBody(chunk):
		f.early = chunk
	default:
		r.feed(f, chunk)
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
	chunk := r.envoy.body(f.buffer, r.envoy.bodySize(f.buffer)-f.parked)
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
	var theirs string
	size := r.envoy.bodySize(f.buffer)
	if size > f.spent {
		theirs = r.envoy.body(f.buffer, 0)[:size-f.spent]
	}
	r.envoy.drainBody(f.buffer, size)
	r.envoy.appendBody(f.buffer, theirs)
	f.spent = 0
}
