package mcp

import (
	"cmp"
	"slices"

	"mcplimit/internal/rawjson"
)

// MoreKey is the member of a result's _meta that holds the cursor for what follows it.
const MoreKey = "mcplimit/more"

// Extras are what a result gets besides its data.
type Extras struct {
	// Remark becomes one more text: a block, an entry of contents or a prompt's message.
	Remark string
	// Cursor goes under MoreKey.
	Cursor string
}

// Render returns the message with data in every part. A block whose text the data no longer has is left out.
func (r *Result) Render(data Data, extras Extras) string {
	texts := r.textsFor(data)
	var edits []rawjson.Edit
	var members []string // that the result does not have yet
	remark, first := extras.Remark, 0
	for i := range r.lists {
		end := first
		for end < len(r.texts) && r.texts[end].list == i {
			end++
		}
		edits = r.editList(edits, &r.lists[i], r.texts[first:end], texts[first:end], remark)
		remark, first = "", end
	}
	if remark != "" {
		members = append(members, `"content":[`+textBlock(rawjson.Quote(remark))+`]`)
	}
	if r.structured.Raw != "" {
		edits = append(edits, rawjson.Edit{Old: r.structured, New: data[Main]})
	}
	switch {
	case extras.Cursor == "":
	case r.meta.Raw == "":
		members = append(members, `"_meta":`+withCursor("null", extras.Cursor))
	default:
		edits = append(edits, rawjson.Edit{Old: r.meta, New: withCursor(r.meta.Raw, extras.Cursor)})
	}
	for _, member := range members {
		edits = append(edits, rawjson.Append(r.whole, member))
	}
	return rawjson.Splice(r.message, edits...)
}

func withCursor(meta, cursor string) string {
	meta, _ = rawjson.Set(meta, rawjson.Path{MoreKey}, `{"cursor":`+rawjson.Quote(cursor)+`}`)
	return meta
}

// textsFor returns what becomes of each text, as a JSON string, or "" for one that is gone.
func (r *Result) textsFor(data Data) []string {
	texts := make([]string, len(r.texts))
	var whole string      // the main data as a text
	var elements []string // of the array whose elements the texts repeat
	element := -1
	for i := range r.texts {
		switch t := &r.texts[i]; {
		case t.role == copied:
			if whole == "" {
				whole = asText(data[Main], true)
			}
			texts[i] = whole
		case t.role == mirror && len(t.mirrors) == 1:
			texts[i] = asText(rawjson.Nearest(data[Main], t.mirrors).Value().Raw, false)
		case t.role == mirror:
			element++
			if element == 0 {
				elements = rawjson.Elements(rawjson.Nearest(data[Main], t.mirrors[:1]).Value().Raw)
			}
			if element < len(elements) {
				texts[i] = asText(elements[element], false)
			}
		case data[Texts] == "": // The texts were never opened.
			texts[i] = t.Raw
		}
	}
	for i, quoted := range rawjson.Elements(data[Texts]) {
		texts[r.owns[i]] = quoted
	}
	return texts
}

// asText returns the JSON string that shows a value. A string shows itself, unless its JSON is wanted.
func asText(value string, json bool) string {
	if value == "" || value[0] == '"' && !json {
		return value
	}
	return rawjson.QuoteJSON(rawjson.Plain(value))
}

// editList appends the edits that give a list its new texts and the remark.
func (r *Result) editList(edits []rawjson.Edit, l *list, old []text, texts []string, remark string) []rawjson.Edit {
	gone := make([]bool, len(l.blocks))
	for i := range old {
		emptied := texts[i] == `""` && old[i].Raw != `""` && old[i].role == own && !old[i].inResource
		gone[old[i].block] = gone[old[i].block] || texts[i] == "" || emptied
	}
	for i := range old {
		switch t := &old[i]; {
		case gone[t.block]:
		case !t.isLink():
			edits = append(edits, rawjson.Edit{Old: t.Span, New: texts[i]})
		case rawjson.Unquote(texts[i]) != rawjson.Unquote(t.Raw): // What is left of it may lead nowhere.
			edits = append(edits, rawjson.Edit{Old: t.link, New: textBlock(texts[i])})
		}
	}
	edits = l.remove(edits, gone)
	if remark == "" {
		return edits
	}
	block := l.blockFor(rawjson.Quote(remark), old)
	if slices.Contains(gone, false) {
		block = "," + block
	}
	return append(edits, rawjson.Edit{Old: rawjson.Span{Index: l.End() - 1}, New: block})
}

// remove appends the edits that take blocks out of the list, each run of them with one comma.
func (l *list) remove(edits []rawjson.Edit, gone []bool) []rawjson.Edit {
	for first := 0; first < len(gone); first++ {
		if !gone[first] {
			continue
		}
		last := first
		for last+1 < len(gone) && gone[last+1] {
			last++
		}
		from, to := l.blocks[first].Index, l.blocks[last].End()
		if first > 0 {
			from = l.blocks[first-1].End()
		} else if last+1 < len(gone) {
			to = l.blocks[last+1].Index
		}
		edits = append(edits, rawjson.Edit{Old: rawjson.Span{Raw: l.Raw[from-l.Index : to-l.Index], Index: from}})
		first = last
	}
	return edits
}

// blockFor returns an element of the list that holds a text. Among contents it has the URI of the first text.
func (l *list) blockFor(quoted string, texts []text) string {
	switch l.kind {
	case resourceContents:
		uri := ""
		if len(texts) > 0 {
			uri = texts[0].uri
		}
		return textResource(cmp.Or(uri, `"about:blank"`), quoted)
	case promptMessages:
		return `{"role":"user","content":` + textBlock(quoted) + `}`
	default:
		return textBlock(quoted)
	}
}

// TextResult returns a tool result with a text block for each JSON string, and with the cursor if there is one.
func TextResult(cursor string, quoted ...string) string {
	blocks := make([]string, len(quoted))
	for i := range quoted {
		blocks[i] = textBlock(quoted[i])
	}
	meta := ""
	if cursor != "" {
		meta = `,"_meta":` + withCursor("null", cursor)
	}
	return `{"content":` + rawjson.Array(blocks) + meta + `}`
}
