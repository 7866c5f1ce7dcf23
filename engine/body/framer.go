package body

import (
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// edge is how many bytes are kept of each end of a dropped frame, to find its JSON-RPC id in.
const edge = 1024

// Frame is one server-sent event, or a whole JSON body.
type Frame struct {
	// Raw is the frame as the server sent it.
	Raw string
	// Message is the JSON-RPC text in the frame. It is blank in a comment or a priming event.
	Message string
	// EventID is the id of the event, if it has one.
	EventID string
	// DroppedID is set instead of Raw and Message if the frame was dropped. It is
	// the JSON-RPC id of its message, if that was near the beginning or the end.
	DroppedID mcp.ID
}

// Mode says what becomes of the bytes of the current frame.
type Mode uint8

// The modes. Every frame begins in Holding.
const (
	// Holding keeps the bytes until the frame is complete.
	Holding Mode = iota
	// Passing keeps nothing, because the bytes are relayed as they come.
	Passing
	// Dropping keeps only the two ends of the frame.
	Dropping
)

// Framer cuts a response's body into frames, whatever chunks it arrives in.
// Set its exported fields before the first use.
type Framer struct {
	// Events is set if the body is a stream of server-sent events.
	Events bool
	// Eager is set if the end of the body may never be announced, so that Whole has to find it.
	Eager bool

	splitter mcp.Splitter
	nesting  rawjson.Nesting
	held     Buffer
	mode     Mode
	// These describe a frame that is being dropped.
	first, last, eventID string
}

// Add takes the bytes of data that belong to the current frame, and returns them.
// If they complete the frame, Take must be called before the next Add.
func (f *Framer) Add(data string) (taken string, complete bool) {
	n := len(data)
	if f.Events {
		n, complete = f.splitter.Cut(data)
	} else if f.Eager {
		f.nesting.Add(data)
	}
	taken = data[:n]
	switch f.mode {
	case Holding:
		f.held.Add(taken)
	case Dropping:
		f.last = lastBytes(f.last) + lastBytes(taken)
	case Passing:
	}
	return taken, complete
}

func lastBytes(s string) string { return s[max(len(s)-edge, 0):] }

// Mode returns what becomes of the current frame.
func (f *Framer) Mode() Mode { return f.mode }

// Len returns the number of bytes that are held.
func (f *Framer) Len() int { return f.held.Len() }

// Ambiguous reports whether clients would disagree about where the lines of the stream end.
func (f *Framer) Ambiguous() bool { return f.splitter.Ambiguous }

// Whole reports whether the current frame holds a whole message, although its end has not come.
func (f *Framer) Whole() bool { return f.nesting.Closed() }

// Peek returns as much of the current frame as there is.
func (f *Framer) Peek() Frame { return f.parse(f.held.String()) }

func (f *Framer) parse(raw string) Frame {
	if !f.Events {
		return Frame{Raw: raw, Message: raw}
	}
	event := mcp.ParseEvent(raw)
	return Frame{Raw: raw, Message: event.Data, EventID: event.ID}
}

// Take ends the current frame and returns it. A frame that has been passed on is returned empty.
func (f *Framer) Take() Frame {
	frame := f.parse(f.held.Take())
	if f.mode == Dropping {
		frame = Frame{EventID: f.eventID, DroppedID: mcp.GuessID(f.first, f.last)}
	}
	f.mode, f.nesting = Holding, rawjson.Nesting{}
	return frame
}

// Pass stops holding the current frame, and returns the bytes that were held.
func (f *Framer) Pass() string {
	f.mode = Passing
	return f.held.Take()
}

// Drop forgets the current frame, and the rest of it as that comes.
func (f *Framer) Drop() {
	frame := f.parse(f.held.Take())
	f.mode = Dropping
	f.first = strings.Clone(frame.Message[:min(edge, len(frame.Message))])
	f.last = strings.Clone(lastBytes(frame.Raw))
	f.eventID = strings.Clone(frame.EventID)
}

// Release forgets the bytes that are held, when no more of the body will be read.
func (f *Framer) Release() { f.held.Reset() }

// Wrap frames a message that takes the place of one of the server's.
func (f *Framer) Wrap(eventID, message string) string {
	if !f.Events {
		return message
	}
	return mcp.Event{ID: eventID, Data: message}.String()
}
