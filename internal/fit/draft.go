package fit

import (
	"fmt"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// SpareNotice is the member for Auto's notice in data that has something else than text in the usual one.
const SpareNotice = "mcplimitNotice"

// draft is the data as some steps left it, and what they have to say.
type draft struct {
	data    mcp.Data
	notices []string
	// shown says how much Auto has kept of what, if it has cut anything.
	shown string
	// next is the cursor for the next fragment, if there is one.
	next string
	// message is the rendered draft, once it is known to fit.
	message string
}

func (d draft) saying(notice string) draft {
	d.notices, d.message = append(slices.Clip(d.notices), notice), ""
	return d
}

func (d draft) with(data mcp.Data) draft {
	d.data, d.message = data, ""
	return d
}

// check renders a draft, and reports whether it fits.
func (f *fitter) check(d draft) (draft, bool) {
	// Rendering data that is far too large would cost as much as reading it did.
	const mostPerToken = 8
	surely := d.data.Len() / rawjson.LongestEscape
	if f.result.Structured() != "" {
		surely = max(surely, len(d.data[mcp.Main]))
	}
	if surely > f.room(mostPerToken) {
		return d, false
	}
	d.message = f.render(d)
	return d, f.load(d.message) <= 1
}

// render returns the message for a draft. Notices go into the main data, since some hosts show a model
// nothing else. They also get a text of their own, unless a text shows them already or none has changed.
func (f *fitter) render(d draft) string {
	var extras mcp.Extras
	data := d.data
	for doc := range data {
		data[doc] = f.opened[doc].Close(data[doc])
	}
	needsText := !f.result.HasCopy() && (f.result.HasMirror() || data[mcp.Texts] != f.result.Data[mcp.Texts])
	notices := slices.Clone(d.notices)
	var placed bool
	if d.next != "" {
		data[mcp.Main], placed = place(data[mcp.Main], f.Fragments.Next, rawjson.Quote(d.next))
		const format = "This is a part. For the next, call again with %s set to %s"
		sentence := fmt.Sprintf(format, f.Fragments.Argument, d.next)
		if !placed {
			notices = append(notices, sentence)
		} else if needsText {
			extras.Remark = sentence
		}
	}
	if d.shown != "" {
		notices = append(notices, f.autoNotice(d.shown))
		if f.more != nil {
			extras.Cursor = f.more.Cursor
		}
	}
	notices = slices.DeleteFunc(slices.Compact(notices), func(notice string) bool { return notice == "" })
	if len(notices) == 0 {
		return f.result.Render(data, extras)
	}
	notice := strings.Join(notices, " ")
	data[mcp.Main], placed = withNotice(data[mcp.Main], f.Notice, notice)
	if !placed && d.shown != "" {
		data[mcp.Main], _ = withNotice(data[mcp.Main], rawjson.Path{SpareNotice}, notice)
	}
	if !placed || needsText || d.shown != "" {
		extras.Remark = strings.TrimSpace(notice + " " + extras.Remark)
	}
	return f.result.Render(data, extras)
}

// place writes a member into data that is an object.
func place(data string, path rawjson.Path, value string) (_ string, ok bool) {
	if !strings.HasPrefix(data, "{") {
		return data, false
	}
	return rawjson.Set(data, path, value)
}

// withNotice writes a notice into data that is an object, after any text that the server has there.
func withNotice(data string, path rawjson.Path, notice string) (_ string, ok bool) {
	if !strings.HasPrefix(data, "{") {
		return data, false
	}
	slot, quoted := rawjson.Nearest(data, path), rawjson.Quote(notice)
	switch old := slot.Value(); {
	case old.Raw == "" || old.Raw == "null" || old.Raw == `""`:
	case old.Opens('"'):
		quoted = old.Raw[:len(old.Raw)-1] + " " + quoted[1:]
	default:
		return data, false
	}
	return slot.Set(quoted)
}

// grow gives cuts all the room there is. build returns the draft with what is kept of them at that moment.
func (f *fitter) grow(s search, build func() draft) (draft, bool) {
	var last draft
	s.render = func() string {
		last = build()
		return f.render(last)
	}
	message, ok := s.run(&f.judge)
	if !ok {
		return last, false
	}
	d := build()
	d.message = message
	return d, true
}
