// Package fit makes a tool result fit a budget without cutting it blindly: it
// drops and shortens what it is told to, says so in the result, keeps the
// copies equal, and otherwise says why the result cannot be sent. Its time is
// linear in the result.
package fit

import (
	"cmp"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Method says how a result is measured and what may be done to one that is too large.
type Method struct {
	// PerCopy measures each copy of the data on its own, not the whole message.
	PerCopy   bool
	Steps     []Step
	Notice    rawjson.Path // the member that says what the steps did
	Page      *Page
	Fragments *Fragments
	// Added are the members that may have been put beside the server's data before Fit sees it.
	Added []rawjson.Path
}

// Step drops the values at its paths, or shortens them.
type Step struct {
	Shorten bool
	Paths   []rawjson.Path
	// Say is its notice. Without one, a sentence names the paths that it changed.
	Say string
}

func (s *Step) notice(changed func(path int) bool) string {
	if s.Say != "" {
		return s.Say
	}
	var names []string
	for i, path := range s.Paths {
		if changed(i) {
			names = append(names, cmp.Or(path.String(), "the text"))
		}
	}
	verb := "Left out "
	if s.Shorten {
		verb = "Shortened "
	}
	return verb + strings.Join(names, ", ") + " to fit the size limit."
}

// Page names a list that is never cut, and the argument that sets its length.
type Page struct {
	Items    rawjson.Path
	Argument string
}

// Flexible reports whether the method needs the whole of a result that is too large.
func (m *Method) Flexible() bool { return len(m.Steps) > 0 || m.Page != nil || m.Fragments != nil }

// Size measures the result at a path of message.
func (m *Method) Size(message string, at rawjson.Path) int {
	if !m.PerCopy {
		return len(message)
	}
	return mcp.ReadResult(message, at).Size().Copy()
}

// Exceeds reports whether the result is over limit.
func (m *Method) Exceeds(message string, at rawjson.Path, limit int) bool {
	return len(message) > limit && m.Size(message, at) > limit // no copy is larger than the message
}

// Verdict is what became of a result.
type Verdict int

// The verdicts. Only Fits comes with a message.
const (
	Fits         Verdict = iota
	TooLarge             // nothing that the method allows is enough
	PageTooLarge         // Outcome.Items would fit
	ValueChanged         // the cursor belongs to another value
)

// Outcome is the answer of Fit.
type Outcome struct {
	Verdict Verdict
	Message string
	Items   int
}

// Fit brings the result at a path of message within limit. A result that
// already is, and that continues no earlier fragment, is returned as it came.
func (m *Method) Fit(message string, at rawjson.Path, limit int, cursor Cursor) Outcome {
	if !cursor.Continues() && len(message) <= limit {
		return Outcome{Message: message}
	}
	if !m.PerCopy && !m.Flexible() {
		return Outcome{Verdict: TooLarge}
	}
	f := fitter{Method: m, result: mcp.ReadResult(message, at), limit: limit, cursor: cursor}
	if !cursor.Continues() && m.PerCopy && f.result.Within(limit) {
		return Outcome{Message: message}
	}
	switch opened := m.Flexible() && f.result.Open(m.Added...); {
	case !opened && cursor.Continues():
		return Outcome{Verdict: ValueChanged}
	case !opened:
		return Outcome{Verdict: TooLarge}
	case f.result.Unify():
		f.remark = "The text was replaced by the data's JSON to fit the size limit."
	}
	whole := draft{data: f.result.Data}
	if m.Fragments != nil && !f.resume(&whole) {
		return Outcome{Verdict: ValueChanged}
	}
	d, ok := whole, f.fits(whole)
	if !ok {
		d, ok = f.shrink(whole, m.Steps)
	}
	switch {
	case ok:
		return Outcome{Message: f.result.Render(f.annotate(d))}
	case m.Page != nil && rawjson.First(d.data, f.result.Locate(m.Page.Items)).Opens('['):
		// A shorter page may fit as it is, and then needs no room for a notice.
		return Outcome{Verdict: PageTooLarge, Items: max(f.itemsThatFit(d), f.itemsThatFit(whole))}
	}
	return Outcome{Verdict: TooLarge}
}

type fitter struct {
	*Method
	result *mcp.Result
	limit  int
	cursor Cursor
	remark string // says what was done to the text, if no step has anything to say
	value  string // the inside of the whole string that fragments are cut from
	// last is the latest answer of annotate: a draft is measured, and then often sent.
	last struct{ from, notice, data, remark string }
}

// draft is the data as some steps left it, and what they have to say.
type draft struct {
	data    string
	notices []string
}

func (d draft) saying(notice string) draft {
	return draft{d.data, append(slices.Clip(d.notices), notice)}
}

func (d draft) with(data string) draft { return draft{data, d.notices} }

// annotate writes the notices into the data, after any that the server put
// there. Where the data has no place for them they become the remark.
func (f *fitter) annotate(d draft) (data, remark string) {
	notice := strings.Join(slices.Compact(slices.Clone(d.notices)), " ")
	if notice == "" {
		return d.data, f.remark
	}
	if last := &f.last; last.notice != notice || last.from != d.data {
		last.from, last.notice = d.data, notice
		last.data, last.remark = f.withNotice(d.data, notice)
	}
	return f.last.data, f.last.remark
}

func (f *fitter) withNotice(data, notice string) (_, remark string) {
	slot, quoted := rawjson.Nearest(data, f.Notice), rawjson.Quote(notice)
	switch old := slot.Value(); {
	case old.Raw == "" || old.Raw == "null" || old.Raw == `""`:
	case old.Opens('"'):
		quoted = old.Raw[:len(old.Raw)-1] + " " + quoted[1:]
	default:
		return data, notice
	}
	if data, ok := slot.Set(quoted); ok {
		return data, ""
	}
	return data, notice
}

func (f *fitter) size(d draft) mcp.Size { return f.result.SizeWith(f.annotate(d)) }

// room returns the bytes left in the budget, which is negative when over it.
func (f *fitter) room(s mcp.Size) int {
	if f.PerCopy {
		return f.limit - s.Copy()
	}
	return f.limit - s.Message
}

func (f *fitter) fits(d draft) bool {
	_, ok := f.measure(d)
	return ok
}

// measure returns the size of a draft that fits.
func (f *fitter) measure(d draft) (size mcp.Size, fits bool) {
	if size = f.result.Least(d.data); f.room(size) >= 0 {
		size = f.size(d)
	}
	return size, f.room(size) >= 0
}

// shrink applies steps to a draft that does not fit, until it does. If it never
// does, the smallest draft is returned.
func (f *fitter) shrink(d draft, steps []Step) (draft, bool) {
	if len(steps) == 0 {
		return f.fragment(d)
	}
	step, rest := steps[0], steps[1:]
	if step.Shorten {
		return f.shorten(d, step, rest)
	}
	data, dropped := d.data, make([]bool, len(step.Paths))
	for i, path := range step.Paths {
		before := len(data)
		data = rawjson.Drop(data, f.result.Locate(path))
		dropped[i] = len(data) < before
	}
	if len(data) < len(d.data) {
		if d = d.with(data).saying(step.notice(func(i int) bool { return dropped[i] })); f.fits(d) {
			return d, true
		}
	}
	return f.shrink(d, rest)
}

// itemsThatFit returns how many of the page's first items the budget has room for.
func (f *fitter) itemsThatFit(d draft) int {
	items := rawjson.First(d.data, f.result.Locate(f.Page.Items))
	page := &cut{raw: items.Raw}
	f.fill(f.size(d.with(rawjson.Splice(d.data, rawjson.Edit{Old: items, New: "[]"}))), []*cut{page})
	return page.taken
}
