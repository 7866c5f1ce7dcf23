package mcp

import (
	"strings"

	"mcplimit/internal/rawjson"
)

// This file finds and measures the parts of a result, of a tool, a resource or a prompt.

// Size holds the ways to measure a result, in bytes.
type Size struct {
	Structured int // structuredContent as written
	Text       int // all texts, unescaped
	Media      int // all images, audio and blobs, as written
	Blobs      int // those of Media that are the blobs of resources
}

// listKind says which member of a result a list is.
type listKind uint8

const (
	toolContent listKind = iota
	resourceContents
	promptMessages
)

// list is a result's content, contents or messages.
type list struct {
	rawjson.Span
	kind   listKind
	blocks []rawjson.Span
}

// text is a string that a model reads. Hosts show it a resource link too, whose text is the JSON of its block.
type text struct {
	rawjson.Span
	list, block int
	uri         string // as JSON, if the text is a resource's
	inResource  bool
	// link is the block of a resource link. The Span is then not in the message.
	link rawjson.Span

	role role
	// mirrors leads to the value that a text in the role mirror repeats.
	mirrors rawjson.Path
}

func (t *text) isLink() bool { return t.link.Raw != "" }

// Medium is an image, an audio block or a blob.
type Medium struct {
	// Kind is "image", "audio" or "blob".
	Kind     string
	MIMEType string
	// Bytes is its size once decoded.
	Bytes int

	base64 string       // as written, with its quotation marks
	holder rawjson.Span // the object that a text can take the place of
	uri    string       // as JSON, if the holder is an entry of contents
}

// Layout says where a message has the parts of its result.
type Layout struct {
	message                 string
	whole, structured, meta rawjson.Span
	lists                   []list
	texts                   []text
	media                   []Medium
}

// ReadLayout finds the parts of the result at a path of keys. The message need not be valid JSON,
// or complete. A result that clients could read in different ways has no parts.
func ReadLayout(message string, at rawjson.Path) *Layout {
	return readLayout(rawjson.Document{Text: message}, at)
}

func readLayout(message rawjson.Document, at rawjson.Path) *Layout {
	l, s := &Layout{message: message.Text}, message.Scan()
	l.read(&s, at)
	if s.Err != nil {
		return &Layout{message: message.Text}
	}
	return l
}

func (l *Layout) read(s *rawjson.Scanner, at rawjson.Path) {
	if len(at) > 0 {
		for range s.Pick(at[0]) {
			l.read(s, at[1:])
		}
		return
	}
	start := s.At()
	// The lists are in listKind's order.
	keys := []string{"content", "contents", "messages", "structuredContent", "_meta"}
	for i := range s.Pick(keys...) {
		switch {
		case keys[i] == "_meta":
			l.meta = s.Skip()
		case keys[i] == "structuredContent":
			if !s.Opens('n') {
				l.structured = s.Skip()
			}
		case s.Opens('['):
			l.readList(s, listKind(i)) //nolint:gosec // One of three.
		}
	}
	l.whole = s.Since(start)
}

func (l *Layout) readList(s *rawjson.Scanner, kind listKind) {
	start, read := s.At(), list{kind: kind}
	for block := range s.Elements {
		from, firstText := s.At(), len(l.texts)
		switch kind {
		case toolContent:
			l.readBlock(s)
		case resourceContents:
			l.readResource(s)
		case promptMessages:
			for range s.Pick("content") {
				l.readBlock(s)
			}
		}
		read.blocks = append(read.blocks, s.Since(from))
		for i := firstText; i < len(l.texts); i++ {
			l.texts[i].list, l.texts[i].block = len(l.lists), block
		}
	}
	read.Span = s.Since(start)
	l.lists = append(l.lists, read)
}

// readBlock passes a content block of any type.
func (l *Layout) readBlock(s *rawjson.Scanner) {
	start, firstText, firstMedium := s.At(), len(l.texts), len(l.media)
	var kind, body, data, mimeType rawjson.Span
	into := [...]*rawjson.Span{&kind, &body, &data, &mimeType}
	for i := range s.Pick("type", "text", "data", "mimeType", "resource") {
		if i < len(into) {
			*into[i] = s.Skip()
		} else {
			l.readResource(s)
		}
	}
	if body.Opens('"') {
		l.texts = append(l.texts, text{Span: body})
	}
	name := rawjson.Unquote(kind.Raw)
	if name == "resource_link" && len(l.texts) == firstText && len(l.media) == firstMedium {
		quoted := rawjson.QuoteJSON(rawjson.Plain(rawjson.Compact(s.Since(start).Raw)))
		l.texts = append(l.texts, text{Span: rawjson.Span{Raw: quoted}, link: s.Since(start)})
	}
	if data.Opens('"') && (name == "image" || name == "audio") {
		l.media = append(l.media, newMedium(name, data, mimeType))
	}
	for i := firstMedium; i < len(l.media); i++ {
		l.media[i].holder, l.media[i].uri = s.Since(start), ""
	}
}

// readResource passes the contents of one resource.
func (l *Layout) readResource(s *rawjson.Scanner) {
	start := s.At()
	var uri, body, blob, mimeType rawjson.Span
	into := [...]*rawjson.Span{&uri, &body, &blob, &mimeType}
	for i := range s.Pick("uri", "text", "blob", "mimeType") {
		*into[i] = s.Skip()
	}
	if !uri.Opens('"') {
		uri.Raw = `""`
	}
	if body.Opens('"') {
		l.texts = append(l.texts, text{Span: body, uri: uri.Raw, inResource: true})
	}
	if blob.Opens('"') {
		medium := newMedium("blob", blob, mimeType)
		medium.holder, medium.uri = s.Since(start), uri.Raw
		l.media = append(l.media, medium)
	}
}

func newMedium(kind string, base64, mimeType rawjson.Span) Medium {
	digits := rawjson.TextLen(strings.TrimRight(base64.Raw[1:], `="`))
	return Medium{Kind: kind, MIMEType: rawjson.Unquote(mimeType.Raw), Bytes: digits * 3 / 4, base64: base64.Raw}
}

// HasParts reports whether the result has the form of a tool's, a resource's or a prompt's.
func (l *Layout) HasParts() bool { return len(l.lists) > 0 || l.structured.Raw != "" }

// Structured returns structuredContent as written, or "".
func (l *Layout) Structured() string { return l.structured.Raw }

// Texts yields each text as written: those of blocks, links, resources and a prompt's messages.
func (l *Layout) Texts(yield func(quoted string) bool) {
	for i := range l.texts {
		if !yield(l.texts[i].Raw) {
			return
		}
	}
}

// Media returns the images, audio blocks and blobs.
func (l *Layout) Media() []Medium { return l.media }

// Size measures the parts, other than links.
func (l *Layout) Size() Size {
	size := l.Written()
	size.Text = 0
	for i := range l.texts {
		if t := &l.texts[i]; !t.isLink() {
			size.Text += rawjson.TextLen(strings.TrimSuffix(t.Raw[1:], `"`))
		}
	}
	return size
}

// Written is Size with the links, and without unescaping the texts. It costs nothing, and is never smaller.
func (l *Layout) Written() Size {
	size := Size{Structured: len(l.structured.Raw)}
	for quoted := range l.Texts {
		size.Text += len(quoted)
	}
	for i := range l.media {
		size.Media += len(l.media[i].base64)
		if l.media[i].Kind == "blob" {
			size.Blobs += len(l.media[i].base64)
		}
	}
	return size
}

// ReplaceMedia returns the message with a text in the place of each medium for which say returns one.
func (l *Layout) ReplaceMedia(say func(*Medium) string) string {
	var edits []rawjson.Edit
	for i := range l.media {
		medium := &l.media[i]
		note := say(medium)
		switch {
		case note == "" || len(edits) > 0 && edits[len(edits)-1].Old.Index == medium.holder.Index:
		case medium.uri != "":
			edits = append(edits, rawjson.Edit{Old: medium.holder, New: textResource(medium.uri, rawjson.Quote(note))})
		default:
			edits = append(edits, rawjson.Edit{Old: medium.holder, New: textBlock(rawjson.Quote(note))})
		}
	}
	return rawjson.Splice(l.message, edits...)
}

// ReplaceMediaCopies returns the message with a note wherever structuredContent or a text repeats
// the base64 of a medium of more than least bytes. The note must need no escapes.
func (l *Layout) ReplaceMediaCopies(least int, note string) string {
	const mostSought = 16 // Each takes a pass over the result.
	var edits []rawjson.Edit
	replace := func(part rawjson.Span) {
		edit := rawjson.Edit{Old: part, New: part.Raw}
		for i := range min(len(l.media), mostSought) {
			if l.media[i].Bytes > least {
				edit.New = strings.ReplaceAll(edit.New, rawjson.Inside(l.media[i].base64), note)
			}
		}
		if edit.New != part.Raw {
			edits = append(edits, edit)
		}
	}
	replace(l.structured)
	for i := range l.texts {
		if !l.texts[i].isLink() {
			replace(l.texts[i].Span)
		}
	}
	return rawjson.Splice(l.message, edits...)
}

func textResource(uri, quoted string) string {
	return `{"uri":` + uri + `,"mimeType":"text/plain","text":` + quoted + `}`
}
