package exchange

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"mcplimit/engine/body"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
)

// This file reads the body of a response frame by frame, and has each message checked.

var errLoneCR = errors.New("its event stream has a lone CR where clients would disagree about the end of a line")

// read takes a chunk of the body as the server sent it.
func (r *response) read(now time.Time, chunk string, end bool) {
	if r.decoder == nil {
		r.consume(now, chunk)
	} else {
		r.decode(now, chunk, end)
	}
	if r.stop == nil && (r.framer.Whole() || end) {
		r.endFrame(now)
	}
}

// decode takes a chunk of a compressed body.
func (r *response) decode(now time.Time, chunk string, end bool) {
	limit := r.x.engine.Limits.MaxResult
	err := r.decoder.Feed(chunk, end, func(piece string) bool {
		r.consume(now, piece)
		if r.out.Len() > limit { // One small chunk can decode to any size.
			r.giveUp(resultTooLarge(limit, r.out.Len()))
		}
		return r.stop == nil && r.handling != unread
	})
	if err != nil {
		r.giveUp(unreadable(err))
	}
}

// giveUp stops reading. A tapped response goes on unread, and a held one ends with the refusal.
func (r *response) giveUp(f *refusal.Facts) {
	if r.handling != held {
		r.handling = unread
		r.release()
	} else if r.stop == nil {
		r.stop = f
	}
}

// consume takes decoded bytes of the body.
func (r *response) consume(now time.Time, data string) {
	for data != "" && r.stop == nil {
		taken, complete := r.framer.Add(data)
		data = data[len(taken):]
		if r.framer.Ambiguous() && r.x.needs.to(check) {
			r.giveUp(unreadable(errLoneCR))
			return
		}
		if r.framer.Mode() == body.Passing {
			r.send(taken)
		}
		if complete {
			r.endFrame(now)
		} else if r.framer.Mode() == body.Holding {
			r.guard(now)
		}
	}
}

// send queues text for the client, unless the client gets the server's own chunks.
func (r *response) send(text string) {
	if r.handling == held {
		r.out.Add(text)
	}
}

// endFrame checks the frame that has just become complete, and queues what the client gets for it.
func (r *response) endFrame(now time.Time) {
	limit := r.x.engine.Limits.MaxResult
	if r.framer.Len() > limit {
		r.overflow(now, resultTooLarge(limit, r.framer.Len()))
	}
	frame := r.framer.Take()
	r.release()
	if frame.DroppedID != "" && r.dropped != nil {
		rules, late := r.x.check().reportOther(now, &mcp.Reply{ID: frame.DroppedID}, true)
		r.send(r.framer.Wrap(frame.EventID, r.x.check().refuseOther(now, cmp.Or(late, r.dropped), frame.DroppedID, &rules)))
		return
	}
	if !r.isMessage(frame.Message) {
		r.sendFrame(now, frame.EventID, frame.Raw)
		return
	}
	checked, stop := r.x.check().messages(now, frame.Message, !r.framer.Events())
	switch {
	case stop != nil:
		r.stop, r.stopEvent = stop, frame.EventID
	case checked == frame.Message:
		r.sendFrame(now, frame.EventID, frame.Raw)
	case checked != "":
		r.sendFrame(now, frame.EventID, r.framer.Wrap(frame.EventID, checked))
	}
}

// isMessage reports whether the text of a frame needs checking. The body of a
// failure is often not JSON-RPC, and must then reach the client with its status.
func (r *response) isMessage(text string) bool {
	if r.failed {
		m := mcp.ParseReply(text)
		return m.Result.IsObject() || m.Error.IsObject() && m.ID != ""
	}
	return strings.Trim(text, rawjson.Space) != ""
}

// sendFrame queues a frame, from whose id the client may later resume.
func (r *response) sendFrame(now time.Time, eventID, text string) {
	if eventID != "" && text != "" {
		r.x.carrier.event(now, eventID)
	}
	r.send(text)
}
