package mcp

import (
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// Size holds the ways to measure a result, in bytes.
type Size struct {
	Message    int // the whole JSON-RPC message
	Structured int // structuredContent as written
	Text       int // all text blocks, unescaped
}

// Add returns the sum of two sizes.
func (s Size) Add(t Size) Size {
	return Size{s.Message + t.Message, s.Structured + t.Structured, s.Text + t.Text}
}

// Copy returns the size of the larger copy of the data.
func (s Size) Copy() int { return max(s.Structured, s.Text) }

// Copies measures the copies of the data in a tool result, which need not be
// valid JSON. ok is false if it has neither content nor structuredContent.
func Copies(result gjson.Result) (size Size, ok bool) {
	content, structured := copiesOf(result)
	size.Structured = len(structured.Raw)
	for block := range content.Values() {
		text := rawjson.Member(block, "text")
		if !text.Exists() {
			text = rawjson.Member(rawjson.Member(block, "resource"), "text")
		}
		size.Text += len(text.Str)
	}
	return size, content.Exists() || structured.Exists()
}

// Measure returns every size of a message whose result is at the given path.
// What is no tool result counts as one copy, whole.
func Measure(message string, at rawjson.Path) Size {
	size, ok := Copies(rawjson.Get(message, at))
	if size.Message = len(message); !ok {
		size.Structured = len(message)
	}
	return size
}

func copiesOf(result gjson.Result) (content, structured gjson.Result) {
	result.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "content" && value.IsArray() {
			content = value
		} else if key.Str == "structuredContent" && value.Type != gjson.Null {
			structured = value
		}
		return true
	})
	return content, structured
}

// Result is a tool result opened so that its data can be changed in every copy.
type Result struct {
	// Data is compact JSON: structuredContent, or else the JSON in the largest
	// text block, or else an array of the texts.
	Data string

	message             string
	content, structured gjson.Result
	blocks              []block
	copies              int  // of the blocks
	plain               bool // Data is the array of the texts
	wrapped             bool // Data is {"result": …}, as Python servers send non-objects
}

type block struct {
	raw  string
	text gjson.Result // within raw; absent unless this is a text block
	copy bool         // the text is the data, as JSON
}

// OpenResult opens the tool result at a path of message. It returns nil if the
// message is not valid JSON or the result has no data.
// The added members are not the server's, and do not hide a wrapper.
func OpenResult(message string, at rawjson.Path, added ...rawjson.Path) *Result {
	if rawjson.Check(message, ReplyDepth) != nil {
		return nil
	}
	r := &Result{message: message}
	r.content, r.structured = copiesOf(rawjson.Get(message, at))
	var texts []string
	largest := ""
	for _, raw := range rawjson.Elements(r.content.Raw) {
		b := block{raw: raw}
		if text := rawjson.Member(gjson.Parse(raw), "text"); text.Type == gjson.String {
			b.text, texts = text, append(texts, text.Raw)
			if len(text.Str) > len(largest) {
				largest = text.Str
			}
		}
		r.blocks = append(r.blocks, b)
	}
	data := r.structured.Raw
	switch {
	case r.structured.Exists():
	case gjson.Parse(largest).Type == gjson.JSON && rawjson.Check(largest, ReplyDepth) == nil:
		data = largest
	case len(texts) > 0:
		r.Data, r.plain = rawjson.Array(texts), true
		return r
	default:
		return nil
	}
	r.Data = rawjson.Compact(data)
	r.findCopies(data)
	r.wrapped = strings.HasPrefix(r.Data, `{"result":`) && !slices.ContainsFunc(rawjson.Open(r.Data)[1:], func(f rawjson.Field) bool {
		return !slices.ContainsFunc(added, rawjson.Path{f.Name}.Contains)
	})
	return r
}

// findCopies marks the text blocks that equal the data, given as it was sent.
func (r *Result) findCopies(data string) {
	canonical := sync.OnceValue(func() string { return rawjson.Canonical(r.Data) })
	for i, b := range r.blocks {
		if text := b.text.Str; text == data ||
			rawjson.Check(text, ReplyDepth) == nil && (rawjson.Compact(text) == r.Data || rawjson.Canonical(text) == canonical()) {
			r.blocks[i].copy = true
			r.copies++
		}
	}
}

// Locate turns a path as a policy writes it into a path into Data. For plain
// text "." is every text, and a {"result": …} wrapper need not be named.
func (r *Result) Locate(path rawjson.Path) rawjson.Path {
	if r.plain {
		return rawjson.Path{rawjson.Each}.Join(path...)
	}
	if r.wrapped {
		return InWrapper(path)
	}
	return path
}

// InWrapper leads a path through a {"result": …} wrapper, unless it names it.
func InWrapper(path rawjson.Path) rawjson.Path {
	if wrapper := (rawjson.Path{"result"}); !wrapper.Contains(path) {
		return wrapper.Join(path...)
	}
	return path
}

// Unify makes the data's JSON replace the text blocks, if they are another
// rendering of structuredContent, which could not follow a change of the data.
// It reports whether the text may have said more than the data; a wrapper's does not.
func (r *Result) Unify() (lossy bool) {
	first := slices.IndexFunc(r.blocks, func(b block) bool { return b.text.Exists() })
	if first < 0 || !r.structured.Exists() || r.copies > 0 {
		return false
	}
	r.blocks[first].copy, r.copies = true, 1
	r.blocks = slices.DeleteFunc(r.blocks, func(b block) bool { return b.text.Exists() && !b.copy })
	return !r.wrapped
}

// Render returns the message with data in every copy, and with remark, unless
// that is empty, as one more text block.
func (r *Result) Render(data, remark string) string {
	var texts []string
	if r.plain {
		texts = rawjson.Elements(data)
	}
	blocks := make([]string, 0, len(r.blocks)+1)
	for _, b := range r.blocks {
		switch {
		case b.copy:
			b.raw = rawjson.Splice(b.raw, rawjson.Edit{Old: b.text, New: rawjson.Quote(rawjson.Plain(data))})
		case r.plain && b.text.Exists():
			b.raw, texts = rawjson.Splice(b.raw, rawjson.Edit{Old: b.text, New: texts[0]}), texts[1:]
		}
		blocks = append(blocks, b.raw)
	}
	if remark != "" {
		blocks = append(blocks, textBlock(rawjson.Quote(remark)))
	}
	edits := make([]rawjson.Edit, 0, 2)
	if r.content.Exists() {
		edits = append(edits, rawjson.Edit{Old: r.content, New: rawjson.Array(blocks)})
	} else if remark != "" {
		data += `,"content":` + rawjson.Array(blocks)
	}
	if r.structured.Exists() {
		edits = append(edits, rawjson.Edit{Old: r.structured, New: data})
	}
	return rawjson.Splice(r.message, edits...)
}

// Least returns a size that the message with this data is no smaller than, at no cost.
func (r *Result) Least(data string) Size {
	if r.structured.Exists() {
		return Size{Message: len(data), Structured: len(data)}
	}
	const bestSaving = len(`\u0041`)
	return Size{Message: len(data) / bestSaving}
}

// Cost returns what a run of whole characters or elements in the data adds to
// the rendered message. Costs add up exactly.
func (r *Result) Cost(run string) (size Size) {
	if r.plain {
		return Size{Message: len(run), Text: len(gjson.Parse(`"` + run + `"`).Str)}
	}
	if r.structured.Exists() {
		size = Size{Message: len(run), Structured: len(run)}
	}
	text := rawjson.Plain(run)
	return size.Add(Size{Message: r.copies * rawjson.EscapedLen(text), Text: r.copies * len(text)})
}
