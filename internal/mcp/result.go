package mcp

import (
	"slices"
	"strings"
	"sync"

	"mcplimit/internal/rawjson"
)

// This file finds out which parts of a result say the same, so that all that it says can be
// edited once, as Data. render.go writes the data back into every part.

// role is how a text relates to the main data.
type role uint8

const (
	own    role = iota // It may say what the data does not, so it never gives way to the data.
	copied             // It is the data, as JSON.
	mirror             // It is one value of the data: a string as itself, and any other as JSON.
)

// The documents of Data.
const (
	// Main is structuredContent or the JSON in a text, without white space, or "" if there is neither.
	Main = iota
	// Texts is the array of the texts that say something of their own.
	Texts
)

// Data is all that a result says, with nothing twice.
type Data [2]string

// Len returns the bytes of all documents.
func (d Data) Len() int { return len(d[Main]) + len(d[Texts]) }

// Location is a path into one of the documents of Data.
type Location struct {
	Doc  int
	Path rawjson.Path
}

// Result is a result whose data can be changed in every copy.
type Result struct {
	*Layout
	// Data is set by OpenMain and OpenTexts.
	Data Data

	owns    []int // the index in texts of each element of Data[Texts]
	wrapped bool  // The main data is {"result": …}, as Python servers send what is no object.
}

// ReadResult finds the result at a path of message. One that is not valid JSON has no parts.
func ReadResult(message string, at rawjson.Path) *Result {
	checked, err := rawjson.Validate(message, ReplyDepth)
	if err != nil {
		return &Result{Layout: &Layout{message: message}}
	}
	return &Result{Layout: readLayout(checked, at)}
}

// Source says which texts the main data may come from, in a result without structuredContent.
type Source int

// The sources of the main data.
const (
	NoText Source = iota
	TextBlocks
	AnyText // the texts of resources too
)

// OpenMain sets the main data, and finds the texts that are copies of it. It reports whether there is any.
// The added members are not the server's, and do not hide a wrapper.
func (r *Result) OpenMain(from Source, added ...rawjson.Path) bool {
	sent, source := r.structured.Raw, -1
	if sent == "" {
		sent, source = r.jsonText(from)
	}
	if sent == "" {
		return false
	}
	main := rawjson.Compact(sent)
	equal := comparer(main)
	for i := range r.texts {
		if i == source || !r.texts[i].isLink() && equal(r.texts[i].Raw) {
			r.texts[i].role = copied
		}
	}
	isServers := func(f rawjson.Field) bool { return !slices.ContainsFunc(added, rawjson.Path{f.Name}.Contains) }
	r.wrapped = strings.HasPrefix(main, `{"result":`) && !slices.ContainsFunc(rawjson.Open(main)[1:], isServers)
	r.Data[Main] = main
	return true
}

// jsonText returns the object or array that the largest text holds, and that text's index.
func (r *Result) jsonText(from Source) (doc string, index int) {
	largest := ""
	for i := range r.texts {
		t := &r.texts[i]
		if len(t.Raw) > len(largest) && !t.isLink() && (from == AnyText || from == TextBlocks && !t.inResource) {
			largest, index = t.Raw, i
		}
	}
	return rawjson.Held(largest, ReplyDepth), index
}

// comparer returns a function that reports whether a JSON string holds JSON that equals a value.
// The cheaper comparisons come first.
func comparer(value string) func(quoted string) bool {
	plain := sync.OnceValue(func() string { return rawjson.Plain(value) })
	canonical := sync.OnceValue(func() string { return rawjson.Canonical(value) })
	return func(quoted string) bool {
		if len(quoted)*rawjson.LongestEscape < len(value) || !rawjson.MayHold(quoted, value[0]) {
			return false
		}
		text := rawjson.Unquote(quoted)
		if text == value {
			return true
		}
		if rawjson.Check(text, ReplyDepth) != nil {
			return false
		}
		text = rawjson.Compact(text)
		return text == value || rawjson.Plain(text) == plain() || rawjson.Canonical(text) == canonical()
	}
}

// repeats reports whether a text says exactly what a value does.
func repeats(quoted, value string) bool {
	if value[0] != '"' {
		return comparer(value)(quoted)
	}
	mayBeEqual := min(len(quoted), len(value))*rawjson.LongestEscape >= max(len(quoted), len(value))
	return quoted == value || mayBeEqual && rawjson.Plain(quoted) == rawjson.Plain(value)
}

// OpenTexts follows OpenMain. It finds the texts that repeat a value of the main data, and sets
// Data[Texts] to the others.
func (r *Result) OpenTexts() {
	if r.structured.Raw != "" && len(r.textsIn(own)) > 0 {
		r.findMirrors()
	}
	r.owns = r.textsIn(own)
	quoted := make([]string, len(r.owns))
	for i, index := range r.owns {
		quoted[i] = r.texts[index].Raw
	}
	r.Data[Texts] = rawjson.Array(quoted)
}

func (r *Result) textsIn(wanted role) (indexes []int) {
	for i := range r.texts {
		if r.texts[i].role == wanted {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// These bound the search for mirrors. A text that it misses counts as one of its own, which loses nothing.
const (
	mostMirroredValues = 64
	mostLoneMirrors    = 4
)

// findMirrors compares the texts with the members of the main data: each on its own, and all
// together with the elements of an array, as Python servers send a list.
func (r *Result) findMirrors() {
	members := rawjson.Open(r.Data[Main])
	for _, member := range members[:min(len(members), mostMirroredValues)] {
		left := slices.DeleteFunc(r.textsIn(own), func(i int) bool { return r.texts[i].isLink() })
		path := rawjson.Path{member.Name}
		if member.Name == rawjson.Each || len(left) == 0 {
			continue
		}
		if r.areElements(left, member.Value) {
			for i, index := range left {
				r.texts[index].role, r.texts[index].mirrors = mirror, path.Join(rawjson.Index(i))
			}
			return
		}
		for _, index := range left[:min(len(left), mostLoneMirrors)] {
			if repeats(r.texts[index].Raw, member.Value) {
				r.texts[index].role, r.texts[index].mirrors = mirror, path
			}
		}
	}
}

// areElements reports whether the texts repeat the elements of an array, all of them and in order.
func (r *Result) areElements(texts []int, array string) bool {
	s, matched := rawjson.Scan(array), 0
	if !s.Opens('[') {
		return false
	}
	for i := range s.Elements {
		if i == len(texts) || !repeats(r.texts[texts[i]].Raw, s.Skip().Raw) {
			return false
		}
		matched++
	}
	return matched == len(texts)
}

// OneOfSeveral reports whether the main data is one of several objects that each have a text block.
func (r *Result) OneOfSeveral() bool {
	isAnother := func(t text) bool { return t.role != copied && !t.isLink() && strings.HasPrefix(t.Raw, `"{`) }
	return r.structured.Raw == "" && slices.ContainsFunc(r.texts, isAnother)
}

// HasCopy reports whether a text shows the whole main data, and so whatever is added to it.
func (r *Result) HasCopy() bool {
	return slices.ContainsFunc(r.texts, func(t text) bool { return t.role == copied })
}

// HasMirror reports whether a text shows one value of the main data.
func (r *Result) HasMirror() bool {
	return slices.ContainsFunc(r.texts, func(t text) bool { return t.role == mirror })
}

// OwnText describes the element of Data[Texts] with this index. block is the JSON of the block that holds it,
// and uri names its resource, if it has one. bare is set for a tool's text block, which is nothing but its text.
func (r *Result) OwnText(index int) (block, uri string, bare bool) {
	t := &r.texts[r.owns[index]]
	holder := &r.lists[t.list]
	return holder.blocks[t.block].Raw, rawjson.Unquote(t.uri), holder.kind == toolContent && !t.inResource
}

// Locate turns a path as a policy writes it into locations in Data. A {"result": …} wrapper need not
// be named, and "." also stands for every text, wherever the data has it.
func (r *Result) Locate(path rawjson.Path) []Location {
	var found []Location
	switch {
	case r.wrapped:
		found = append(found, Location{Main, InWrapper(path)})
	case r.Data[Main] != "":
		found = append(found, Location{Main, path})
	}
	if len(path) > 0 {
		return found
	}
	for i := range r.texts {
		if len(r.texts[i].mirrors) == 1 && !r.wrapped {
			found = append(found, Location{Main, r.texts[i].mirrors})
		}
	}
	return append(found, Location{Texts, rawjson.Path{rawjson.Each}})
}

// InWrapper leads a path through a {"result": …} wrapper, unless it names it.
func InWrapper(path rawjson.Path) rawjson.Path {
	wrapper := rawjson.Path{"result"}
	if wrapper.Contains(path) {
		return path
	}
	return wrapper.Join(path...)
}
