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
	// Raw is the frame as the server sent it or, if that broke the rules of an
	// event stream, the well-formed event with the same message.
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

// Label is what a response's Content-Type says of its framing.
type Label uint8

// The labels.
const (
	LabelOther Label = iota
	LabelJSON
	LabelEvents
)

// framing is how the current frame ends.
type framing uint8

const (
	undecided framing = iota // The frame has had nothing but white space.
	event                    // It ends with a blank line.
	document                 // It is the whole body.
	bareJSON                 // It is JSON in place of an event, and ends where its brackets close.
)

const byteOrderMark = "\uFEFF"

// Framer cuts a response's body into frames, whatever chunks it arrives in. Servers
// mislabel bodies and some clients ignore labels, so the first bytes decide whether
// a frame is an event or JSON. Set the exported fields before the first use.
type Framer struct {
	Label Label
	// Eager is set if the end of the body may never be announced, so that Whole has to find it.
	Eager bool

	framing  framing
	splitter mcp.Splitter
	nesting  rawjson.Nesting
	progress eventProgress
	held     Buffer
	mode     Mode
	// lacking counts the line endings that Take adds to an event which Whole has found
	// complete. As many of the server's own are then skipped, if they come.
	lacking, skip int
	// These describe a frame that is being dropped.
	first, last, eventID string
}

// Events reports whether the body is, as far as is known, a stream of events.
func (f *Framer) Events() bool { return f.Label == LabelEvents || f.framing == event }

// Add takes the bytes of data that belong to the current frame, and returns them.
// If they complete the frame, Take must be called before the next Add.
func (f *Framer) Add(data string) (taken string, complete bool) {
	if f.skip > 0 && (data[0] == '\r' || data[0] == '\n') {
		f.skip -= strings.Count(data[:1], "\n")
		return data[:1], false
	}
	f.skip = 0
	if f.framing == undecided {
		f.decide(data)
	}
	n, complete := f.cut(data)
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

// decide sets the framing by the first byte of a frame that is not blank, if data has it.
func (f *Framer) decide(data string) {
	blank := " \t\r\n" + byteOrderMark
	if f.Label == LabelEvents {
		blank = " \t" + byteOrderMark // An empty line is a frame of its own.
	}
	for i := range len(data) {
		first := data[i]
		if strings.IndexByte(blank, first) >= 0 {
			continue
		}
		isJSON := first == '{' || first == '['
		beginsField := strings.IndexByte("deir:", first) >= 0 // Data, event, id, retry, or a comment.
		switch {
		case f.splitter.Ending() == "":
			f.framing = event // The splitter has to see whether this line could continue the last.
		case isJSON && f.Label == LabelEvents:
			f.framing = bareJSON
			f.splitter.EndEvent()
		case isJSON || f.Label == LabelJSON && !beginsField:
			f.framing = document
		default:
			f.framing = event
		}
		return
	}
}

// cut returns how many bytes of data belong to the current frame, and whether it ends there.
func (f *Framer) cut(data string) (n int, complete bool) {
	switch {
	case f.framing == bareJSON:
		return f.nesting.Cut(data)
	case f.Events():
		return f.splitter.Cut(data)
	case f.Eager:
		f.nesting.Add(data)
	}
	return len(data), false
}

func lastBytes(s string) string { return s[max(len(s)-edge, 0):] }

// Mode returns what becomes of the current frame.
func (f *Framer) Mode() Mode { return f.mode }

// Len returns the number of bytes that are held.
func (f *Framer) Len() int { return f.held.Len() }

// Ambiguous reports whether clients would disagree about where the lines of the stream end.
func (f *Framer) Ambiguous() bool { return f.splitter.Ambiguous }

// Whole reports whether the current frame holds a whole message, although its end has not
// come. Take may then be called, and closes an event that lacks the blank line after it.
func (f *Framer) Whole() bool {
	if f.framing != event {
		return f.nesting.Closed()
	}
	if f.held.Len() == 0 || f.splitter.Ending() == "" {
		return false
	}
	lacking, whole := f.progress.isWhole(&f.held)
	if whole {
		f.lacking = lacking
	}
	return whole
}

// Peek returns as much of the current frame as there is.
func (f *Framer) Peek() Frame { return f.parse(f.held.String()) }

// Beginning returns the beginning of the current frame's message, without joining all that is held.
func (f *Framer) Beginning() string {
	var raw strings.Builder
	for chunk := range f.held.From(0) {
		raw.WriteString(chunk[:min(len(chunk), edge-raw.Len())])
		if raw.Len() == edge {
			break
		}
	}
	return f.parse(raw.String()).Message
}

func (f *Framer) parse(raw string) Frame {
	if f.framing != event {
		return Frame{Raw: raw, Message: strings.TrimPrefix(raw, byteOrderMark)}
	}
	e := mcp.ParseEvent(raw)
	return Frame{Raw: raw, Message: e.Data, EventID: e.ID}
}

// Take ends the current frame and returns it. A frame that has been passed on is returned empty.
func (f *Framer) Take() Frame {
	if f.lacking > 0 {
		f.closeEvent()
	}
	frame := f.parse(f.held.Take())
	switch {
	case f.mode == Dropping:
		frame = Frame{EventID: f.eventID, DroppedID: mcp.GuessID(f.first, f.last)}
	case f.mode == Holding && f.framing == bareJSON:
		frame.Raw = f.Wrap("", frame.Message)
	}
	if f.Label == LabelEvents {
		f.framing = undecided
	}
	f.mode, f.nesting, f.progress = Holding, rawjson.Nesting{}, eventProgress{}
	return frame
}

// closeEvent adds the line endings that the held event lacks.
func (f *Framer) closeEvent() {
	f.held.Add(strings.Repeat(f.splitter.Ending(), f.lacking))
	f.splitter.EndEvent()
	f.skip, f.lacking = f.lacking, 0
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
	if !f.Events() {
		return message
	}
	return mcp.Event{ID: eventID, Data: message}.String()
}
