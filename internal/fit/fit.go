package fit

import (
	"fmt"
	"slices"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
)

// Request is a result to be fitted.
type Request struct {
	Message string
	At      rawjson.Path // where the message has the result
	// Most is the budget, on the method's scale.
	Most int
	// Also are the call's other limits. What Auto makes is within those too.
	Also []Limit
	// Cursor says where the fragments of a value go on.
	Cursor Cursor
	// More is how the rest can be read of what Auto cuts, or nil if it cannot.
	More *More
}

// More is a place for what Auto cuts off.
type More struct {
	// Tool answers with the next part when it is given Cursor.
	Tool, Cursor string
	// Keep is called at most once, if something was cut. It reports whether it has kept the sections.
	Keep func([]Section) bool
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
	// Fragment is set if the message has a cursor for the next fragment.
	Fragment bool
}

// Fit brings a result within its budget. One that already is, and that continues
// no earlier fragment, is returned as it came.
func (m *Method) Fit(q Request) Outcome {
	sent := &subject{message: q.Message, at: q.At, counter: new(tokens.Counter)}
	limits := []Limit{{m.Scale, q.Most}}
	if m.Automatic() {
		limits = append(limits, q.Also...)
	}
	exceeds := func() bool { return slices.ContainsFunc(limits, func(l Limit) bool { return l.exceededBy(sent) }) }
	if m.Media > 0 && len(q.Message) > m.Media {
		if m.Automatic() {
			sent = sent.withoutCopiesOfMedia(m.Media)
		}
		sent = sent.withoutMedia(m.Media)
	}
	isOver := exceeds()
	if isOver && m.Automatic() && len(sent.parts().Media()) > 0 {
		sent = sent.withoutCopiesOfMedia(SmallValue)
		isOver = exceeds()
	}
	switch {
	case !isOver && !q.Cursor.Continues():
		return Outcome{Message: sent.message}
	case !m.Flexible():
		return Outcome{Verdict: TooLarge}
	}
	attempt := func(of *subject) Outcome {
		f := fitter{Method: m, result: of.parts(), cursor: q.Cursor, more: q.More}
		f.judge = judge{limits, q.At, of.counter}
		return f.fit()
	}
	outcome := attempt(sent)
	// Media cannot be shortened. If they leave no room for anything else, Auto leaves them out.
	if outcome.Verdict == TooLarge && m.Automatic() && len(sent.parts().Media()) > 0 {
		return attempt(sent.withoutMedia(0))
	}
	return outcome
}

// withoutMedia returns the message with a sentence in the place of each medium of more than most bytes.
func (m *subject) withoutMedia(most int) *subject {
	return m.changedTo(m.parts().ReplaceMedia(func(medium *mcp.Medium) string {
		if medium.Bytes <= most {
			return ""
		}
		return fmt.Sprintf("Left out %s to fit the size limit. %s", Describe(medium), MediaAdvice)
	}))
}

// withoutCopiesOfMedia returns the message with a note wherever its data repeats a medium
// of more than most bytes. Base64 is of no use to a model, whole or in parts.
func (m *subject) withoutCopiesOfMedia(most int) *subject {
	const note = "(left out to fit the size limit: the base64 of a block in content)"
	return m.changedTo(m.parts().ReplaceMediaCopies(most, note))
}

func (m *subject) changedTo(message string) *subject {
	if message == m.message {
		return m
	}
	return &subject{message: message, at: m.at, valid: true, counter: m.counter}
}

// MediaAdvice tells a model what to do about a medium that is too large.
const MediaAdvice = "If the tool allows it, ask for a smaller one, or for a link to it or a description of it."

// Describe names a medium with its type and size.
func Describe(m *mcp.Medium) string {
	noun := map[string]string{"image": "an image", "audio": "an audio clip", "blob": "a binary file"}[m.Kind]
	if m.MIMEType == "" {
		return fmt.Sprintf("%s (%d bytes)", noun, m.Bytes)
	}
	return fmt.Sprintf("%s (%s, %d bytes)", noun, rawjson.Clip(m.MIMEType), m.Bytes)
}

// fitter fits one result.
type fitter struct {
	*Method
	judge
	result *mcp.Result
	// opened are the strings of each document that have been replaced by the JSON in them.
	opened [len(mcp.Data{})]rawjson.Opened

	cursor Cursor
	// fieldName is the name of the cut that fragments come from, if the data has one.
	fieldName []int

	more *More
	// rest makes the sections to keep. It is set once Auto has cut something.
	rest func() []Section
}

func (f *fitter) fit() Outcome {
	whole, ok := f.open()
	switch {
	case !ok && f.cursor.Continues():
		return Outcome{Verdict: ValueChanged}
	case !ok:
		return Outcome{Verdict: TooLarge}
	case f.Fragments != nil && !f.resume(&whole):
		return Outcome{Verdict: ValueChanged}
	}
	d, ok := f.shrink(whole, f.Steps)
	if ok && f.rest != nil && f.more != nil && !f.more.Keep(f.rest()) {
		f.more, d.message = nil, ""
		d, ok = f.check(d)
	}
	switch {
	case ok:
		return Outcome{Message: d.message, Fragment: d.next != ""}
	case f.Page != nil:
		return f.refusePage(whole, d)
	}
	return Outcome{Verdict: TooLarge}
}

// open returns all that the result says, with the strings opened that the method's paths lead into.
func (f *fitter) open() (whole draft, ok bool) {
	if !f.result.HasParts() {
		return whole, false
	}
	paths := f.paths()
	f.result.OpenMain(source(paths), f.Added...)
	f.result.OpenTexts()
	whole.data = f.result.Data
	for _, path := range paths {
		for _, at := range f.result.Locate(path) {
			whole.data[at.Doc] = f.opened[at.Doc].Along(whole.data[at.Doc], at.Path, mcp.ReplyDepth)
		}
	}
	return whole, true
}

// shrink applies steps to a draft until it fits. If it never does, the smallest draft is returned.
func (f *fitter) shrink(d draft, steps []Step) (draft, bool) {
	if len(steps) > 0 && steps[0].Action == Auto {
		return f.auto(d)
	}
	checked, ok := f.check(d)
	if ok {
		return checked, true
	}
	return f.apply(d, steps)
}

// apply is shrink for a draft that is known not to fit.
func (f *fitter) apply(d draft, steps []Step) (draft, bool) {
	switch {
	case len(steps) == 0:
		return f.fragment(d)
	case steps[0].Action == Auto:
		return f.auto(d)
	case steps[0].Action == Shorten:
		return f.shorten(d, &steps[0], steps[1:])
	}
	return f.drop(d, &steps[0], steps[1:])
}
