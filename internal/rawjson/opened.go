package rawjson

import (
	"strconv"
	"strings"
)

// This file deals with JSON inside strings, as servers send it whose tools return text.

// LongestEscape is the most bytes that JSON needs to write one byte of text.
const LongestEscape = len(`\u0041`)

// indexMark begins a step for one element. ParsePath never returns such a step.
const indexMark = "\x00"

// Index returns the step that stands for one element of an array. Only Opened follows such steps.
func Index(i int) string { return indexMark + strconv.Itoa(i) }

// Written spells a path for a reader, with the number of each element that it names.
func (p Path) Written() string {
	steps := make([]string, len(p))
	for i, step := range p {
		steps[i] = strings.ReplaceAll(strings.TrimPrefix(step, indexMark), ".", `\.`)
	}
	return strings.Join(steps, ".")
}

// MayHold reports, at little cost, whether a JSON string could hold JSON that begins with the given byte.
func MayHold(quoted string, first byte) bool {
	const enough = 64
	start := strings.TrimLeft(Unquote(quoted[:min(len(quoted), enough)]), Space)
	return start != "" && start[0] == first
}

// Held returns the object or array that a JSON string holds, or "" if it holds anything else.
func Held(quoted string, maxDepth int) string {
	if !MayHold(quoted, '{') && !MayHold(quoted, '[') {
		return ""
	}
	text := Unquote(quoted)
	if Check(text, maxDepth) != nil {
		return ""
	}
	return text
}

// Opened records which strings of a document have been replaced by the JSON that they hold, so that
// they can be made strings again. In between, members and the ends of arrays may be removed.
// The zero value has none.
type Opened struct {
	here  bool
	below map[string]*Opened
}

// Open returns the compact JSON that the string at a path holds, and records the path.
// It returns "" if the string holds no object or array.
func (o *Opened) Open(at Path, quoted string, maxDepth int) string {
	held := Held(quoted, maxDepth)
	if held == "" {
		return ""
	}
	for _, step := range at {
		if o.below[step] == nil {
			if o.below == nil {
				o.below = map[string]*Opened{}
			}
			o.below[step] = &Opened{}
		}
		o = o.below[step]
	}
	o.here = true
	return Compact(held)
}

// Along opens every string that a path leads into.
func (o *Opened) Along(doc string, path Path, maxDepth int) string {
	s := Scan(doc)
	if s.reaches(path) {
		return doc
	}
	return o.along(doc, path, nil, maxDepth)
}

// reaches reports whether the path leads to a value through the first element of each array.
// That settles the usual case without a pass over the document.
func (s *Scanner) reaches(path Path) bool {
	switch {
	case len(path) == 0:
		return true
	case path[0] == Each:
		return s.pass('[') && s.reaches(path[1:])
	}
	for name := range s.Members {
		if name == path[0] {
			return s.reaches(path[1:])
		}
	}
	return false
}

// along is Along for the value at a path of the whole document.
func (o *Opened) along(value string, path, at Path, maxDepth int) string {
	if len(path) == 0 {
		return value
	}
	if strings.HasPrefix(value, `"`) {
		held := o.Open(at, value, maxDepth)
		if held == "" {
			return value
		}
		value = held
	}
	return rewriteChildren(value, func(step, child string) string {
		if step == path[0] || path[0] == Each && value[0] == '[' {
			return o.along(child, path[1:], at.Join(step), maxDepth)
		}
		return child
	})
}

// Close returns the document with every opened value as a string again.
func (o *Opened) Close(doc string) string {
	if o == nil {
		return doc
	}
	if o.below != nil {
		doc = rewriteChildren(doc, func(step, child string) string { return o.below[step].Close(child) })
	}
	if o.here && doc != "" && isOpening(doc[0]) {
		return QuoteJSON(doc)
	}
	return doc
}

// Clone returns a copy that further openings do not share with o.
func (o *Opened) Clone() Opened {
	clone := Opened{here: o.here}
	if o.below != nil {
		clone.below = make(map[string]*Opened, len(o.below))
	}
	for step, child := range o.below {
		clone.below[step] = new(child.Clone())
	}
	return clone
}

// rewriteChildren replaces each member or element of a value by what change makes of it.
func rewriteChildren(doc string, change func(step, child string) string) string {
	s, p := Scan(doc), patch{doc: doc}
	visit := func(step string) {
		child := s.Skip()
		changed := change(step, child.Raw)
		if changed != child.Raw {
			p.replace(child.Index, child.End(), changed)
		}
	}
	if s.Opens('[') {
		for i := range s.Elements {
			visit(Index(i))
		}
	} else {
		for name := range s.Members {
			visit(name)
		}
	}
	return p.String()
}

// IndexOf returns the number that Index was given for a step.
func IndexOf(step string) int {
	i, _ := strconv.Atoi(strings.TrimPrefix(step, indexMark))
	return i
}
