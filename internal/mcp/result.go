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

func (s Size) less(t Size) Size { return s.Add(Size{-t.Message, -t.Structured, -t.Text}) }

// Copy returns the size of the larger copy of the data.
func (s Size) Copy() int { return max(s.Structured, s.Text) }

// copies says where in a message a tool result has its data.
type copies struct {
	content, structured rawjson.Span
	texts               []textBlockAt
	embedded            int // bytes of text in embedded resources
}

type textBlockAt struct {
	text  rawjson.Span // a string
	block rawjson.Span // from the end of the block before it
	role  role
}

type role uint8

const (
	kept    role = iota
	copied       // the text is the data, as JSON
	removed      // it was another rendering of the data
)

// read passes a value that holds a result at a path of keys.
func (c *copies) read(s *rawjson.Scanner, at rawjson.Path) {
	if len(at) > 0 {
		for range s.Pick(at[0]) {
			c.read(s, at[1:])
		}
		return
	}
	for i := range s.Pick("structuredContent", "content") {
		if start := s.At(); i == 0 && s.Skip().Raw != "null" {
			c.structured = s.Since(start)
		} else if i == 1 && s.Opens('[') {
			c.readBlocks(s)
			c.content = s.Since(start)
		}
	}
}

func (c *copies) readBlocks(s *rawjson.Scanner) {
	end := s.At()
	for range s.Elements {
		var text rawjson.Span
		for i := range s.Pick("text", "resource") {
			if i == 0 {
				text = s.Skip()
				continue
			}
			for range s.Pick("text") {
				c.embedded += textLen(s.Skip())
			}
		}
		if text.Opens('"') {
			c.texts = append(c.texts, textBlockAt{text: text, block: s.Since(end)})
		}
		end = s.At()
	}
}

func textLen(text rawjson.Span) int {
	if !text.Opens('"') {
		return 0
	}
	return rawjson.TextLen(strings.TrimSuffix(text.Raw[1:], `"`))
}

func (c *copies) size() (size Size, ok bool) {
	size = Size{Structured: len(c.structured.Raw), Text: c.embedded}
	for _, b := range c.texts {
		size.Text += textLen(b.text)
	}
	return size, c.content.Raw != "" || c.structured.Raw != ""
}

// Copies measures the copies of the data in a tool result, which need not be
// valid JSON. ok is false if it has neither content nor structuredContent.
func Copies(result gjson.Result) (size Size, ok bool) {
	var c copies
	s := rawjson.Scan(result.Raw)
	c.read(&s, nil)
	return c.size()
}

// Result is a tool result, to be measured or to have its data changed in every copy.
type Result struct {
	// Data is compact JSON: structuredContent, or else the JSON in the largest
	// text block, or else an array of the texts. Open sets it.
	Data string

	copies
	message string
	at      rawjson.Path
	echoes  int  // how many texts are copies
	plain   bool // Data is the array of the texts
	wrapped bool // Data is {"result": …}, as Python servers send non-objects
}

// ReadResult finds the tool result at a path of message. One that clients could
// read in different ways counts as having no parts.
func ReadResult(message string, at rawjson.Path) *Result {
	r, s := &Result{message: message, at: slices.Clone(at)}, rawjson.Scan(message)
	if rawjson.Check(message, ReplyDepth) == nil {
		if r.read(&s, at); s.Err != nil {
			r.copies = copies{}
		}
	}
	return r
}

// Size returns every size of the message. What has no parts counts as one copy, whole.
func (r *Result) Size() Size {
	size, ok := r.size()
	if size.Message = len(r.message); !ok {
		size.Structured = len(r.message)
	}
	return size
}

// Within reports whether each copy is at most limit bytes. Text is no longer than it is written, which often settles that.
func (r *Result) Within(limit int) bool {
	written := r.content.Raw != "" && max(len(r.content.Raw), len(r.structured.Raw)) <= limit
	return written || len(r.structured.Raw) <= limit && r.Size().Copy() <= limit
}

// Open sets Data, and reports whether the result has any.
// The added members are not the server's, and do not hide a wrapper.
func (r *Result) Open(added ...rawjson.Path) bool {
	texts, largest := make([]string, len(r.texts)), ""
	for i, b := range r.texts {
		if texts[i] = rawjson.Unquote(b.text.Raw); len(texts[i]) > len(largest) {
			largest = texts[i]
		}
	}
	data := r.structured.Raw
	switch s := rawjson.Scan(largest); {
	case data != "":
	case (s.Opens('{') || s.Opens('[')) && rawjson.Check(largest, ReplyDepth) == nil:
		data = largest
	default:
		for i, b := range r.texts {
			texts[i] = b.text.Raw
		}
		r.Data, r.plain = rawjson.Array(texts), true
		return len(texts) > 0
	}
	r.Data = rawjson.Compact(data)
	r.findCopies(texts, data)
	r.wrapped = strings.HasPrefix(r.Data, `{"result":`) && !slices.ContainsFunc(rawjson.Open(r.Data)[1:], func(f rawjson.Field) bool {
		return !slices.ContainsFunc(added, rawjson.Path{f.Name}.Contains)
	})
	return true
}

// findCopies marks the texts that equal the data, given as it was sent. The cheaper comparisons come first.
func (r *Result) findCopies(texts []string, data string) {
	plain := sync.OnceValue(func() string { return rawjson.Plain(r.Data) })
	canonical := sync.OnceValue(func() string { return rawjson.Canonical(r.Data) })
	equal := func(text string) bool {
		if rawjson.Check(text, ReplyDepth) != nil {
			return false
		}
		text = rawjson.Compact(text)
		return text == r.Data || rawjson.Plain(text) == plain() || rawjson.Canonical(text) == canonical()
	}
	for i, text := range texts {
		if text == data || equal(text) {
			r.texts[i].role = copied
			r.echoes++
		}
	}
}

// OneOfSeveral reports whether Data is one of several objects that each have a text block, as Python servers send a list.
func (r *Result) OneOfSeveral() bool {
	return r.structured.Raw == "" && slices.ContainsFunc(r.texts, func(b textBlockAt) bool { return b.role != copied && strings.HasPrefix(b.text.Raw, `"{`) })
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

// Unify makes the data's JSON replace the text blocks, so that they follow a
// change of the data. It does so only if the data holds all that they say.
func (r *Result) Unify() (replaced bool) {
	if len(r.texts) == 0 || r.structured.Raw == "" || r.echoes > 0 || !r.textsAreInData() {
		return false
	}
	for i := range r.texts {
		r.texts[i].role = removed
	}
	r.texts[0].role, r.echoes = copied, 1
	return !r.wrapped
}

// textsAreInData reports whether the one text is a member of the data, or the texts are the elements of a member.
func (r *Result) textsAreInData() bool {
	spells := func(b textBlockAt, value string) bool {
		if value[0] == '"' {
			return rawjson.Plain(b.text.Raw) == rawjson.Plain(value)
		}
		text := rawjson.Unquote(b.text.Raw)
		return rawjson.Check(text, ReplyDepth) == nil && rawjson.Equal(text, value)
	}
	return slices.ContainsFunc(rawjson.Open(r.Data), func(member rawjson.Field) bool {
		return len(r.texts) == 1 && spells(r.texts[0], member.Value) ||
			slices.EqualFunc(r.texts, rawjson.Elements(member.Value), spells)
	})
}

// Render returns the message with data in every copy, and with remark, unless
// that is empty, as one more text block.
func (r *Result) Render(data, remark string) string {
	var texts []string
	var quoted string
	if r.plain {
		texts = rawjson.Elements(data)
	} else if r.echoes > 0 {
		quoted = rawjson.QuoteJSON(rawjson.Plain(data))
	}
	edits := make([]rawjson.Edit, 0, len(r.texts)+2)
	for i, b := range r.texts {
		switch {
		case b.role == copied:
			edits = append(edits, rawjson.Edit{Old: b.text, New: quoted})
		case b.role == removed:
			edits = append(edits, rawjson.Edit{Old: b.block})
		case r.plain:
			edits = append(edits, rawjson.Edit{Old: b.text, New: texts[i]})
		}
	}
	if remark != "" && r.content.Raw != "" {
		edits = append(edits, rawjson.Append(r.content, textBlock(rawjson.Quote(remark))))
	} else if remark != "" {
		data += `,"content":[` + textBlock(rawjson.Quote(remark)) + `]`
	}
	if r.structured.Raw != "" {
		edits = append(edits, rawjson.Edit{Old: r.structured, New: data})
	}
	return rawjson.Splice(r.message, edits...)
}

// SizeWith returns the size of what Render would, mostly without writing the data.
func (r *Result) SizeWith(data, remark string) Size {
	if r.plain {
		return ReadResult(r.Render(data, remark), r.at).Size()
	}
	const standIn = "0"
	return ReadResult(r.Render(standIn, remark), r.at).Size().Add(r.Cost(data)).less(r.Cost(standIn))
}

// Least returns a size that the message with this data is no smaller than, at no cost.
func (r *Result) Least(data string) Size {
	if r.structured.Raw != "" {
		return Size{Message: len(data), Structured: len(data)}
	}
	const bestSaving = len(`\u0041`)
	return Size{Message: len(data) / bestSaving}
}

// Cost returns what a run of whole characters or elements in the data adds to
// the rendered message. Costs add up exactly.
func (r *Result) Cost(run string) (size Size) {
	if r.plain {
		return Size{Message: len(run), Text: rawjson.TextLen(run)}
	}
	if r.structured.Raw != "" {
		size = Size{Message: len(run), Structured: len(run)}
	}
	if r.echoes == 0 {
		return size
	}
	text := rawjson.Plain(run)
	return size.Add(Size{Message: r.echoes * rawjson.QuotedLen(text), Text: r.echoes * len(text)})
}
