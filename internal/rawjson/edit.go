package rawjson

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// patch copies a document from left to right, with parts replaced.
type patch struct {
	doc  string
	out  strings.Builder // which, unlike a slice, does not first clear what it fills
	from int             // how much of doc is dealt with
}

func (p *patch) replace(start, end int, with string) {
	if p.out.Cap() == 0 {
		p.out.Grow(len(p.doc) + max(len(with)-(end-start), 1))
	}
	p.out.WriteString(p.doc[p.from:start])
	p.out.WriteString(with)
	p.from = end
}

func (p *patch) String() string {
	if p.out.Cap() == 0 {
		return p.doc
	}
	p.out.WriteString(p.doc[p.from:])
	return p.out.String()
}

// Edit replaces a part of a document. An empty part is a place to insert at.
type Edit struct {
	Old Span
	New string
}

// Splice applies edits, which must not overlap, in one pass.
func Splice(doc string, edits ...Edit) string {
	if len(edits) == 0 {
		return doc
	}
	slices.SortStableFunc(edits, func(a, b Edit) int { return a.Old.Index - b.Old.Index })
	size := len(doc)
	for _, e := range edits {
		size += len(e.New) - len(e.Old.Raw)
	}
	p := patch{doc: doc}
	p.out.Grow(size + 1)
	for _, e := range edits {
		p.replace(e.Old.Index, e.Old.End(), e.New)
	}
	return p.String()
}

// Append returns the edit that adds an element to an array, or a key with its value to an object.
func Append(container Span, item string) Edit {
	inside := strings.TrimRight(Inside(container.Raw), Space)
	if inside != "" {
		item = "," + item
	}
	return Edit{Span{Index: container.Index + 1 + len(inside)}, item}
}

// Rewrite replaces each value at path by what change makes of it.
func Rewrite(doc string, path Path, change func(raw string) string) string {
	p := patch{doc: doc}
	Walk(doc, path, func(value Span, _ []int) {
		if changed := change(value.Raw); changed != value.Raw {
			p.replace(value.Index, value.End(), changed)
		}
	})
	return p.String()
}

// Set writes value at a path of keys, making the objects on the way. Where
// something other than an object or null is in the way, it changes nothing.
func Set(doc string, path Path, value string) (_ string, ok bool) {
	return Nearest(doc, path).Set(value)
}

// Slot is the place that a path of keys leads to, whether or not a value is there.
type Slot struct {
	doc     string
	reached Span // the last value on the path that exists
	rest    Path // the steps from there
}

// Nearest follows a path of keys as far as it leads.
func Nearest(doc string, path Path) Slot {
	s := Scan(doc)
	reached, rest := s.nearest(path)
	return Slot{doc, reached, rest}
}

func (s *Scanner) nearest(path Path) (Span, Path) {
	if len(path) == 0 {
		return s.Skip(), nil
	}
	start := s.at
	for name := range s.Members {
		if name == path[0] {
			return s.nearest(path[1:])
		}
	}
	return s.Since(start), path
}

// Value returns what is in the slot, if anything.
func (at Slot) Value() Span {
	if len(at.rest) > 0 {
		return Span{}
	}
	return at.reached
}

// Set returns the document with value in the slot, as the function Set does.
func (at Slot) Set(value string) (_ string, ok bool) {
	if len(at.rest) == 0 {
		return Splice(at.doc, Edit{at.reached, value}), true
	}
	steps := make([]string, len(at.rest))
	for i, key := range at.rest {
		steps[i] = ":" + gjson.Escape(key) // the colon keeps a number a key
	}
	object, err := sjson.SetRaw("{}", strings.Join(steps, "."), value)
	switch raw := at.reached.Raw; {
	case err != nil:
	case raw == "" || raw == "null":
		return Splice(at.doc, Edit{at.reached, object}), true
	case raw[0] == '{' && raw[len(raw)-1] == '}':
		return Splice(at.doc, Append(at.reached, Inside(object))), true
	}
	return at.doc, false
}

// SetMissing writes value wherever path leads to nothing or to null.
func SetMissing(doc string, path Path, value string) string {
	keys := len(path)
	for keys > 0 && path[keys-1] != Each {
		keys--
	}
	return Rewrite(doc, path[:keys], func(parent string) string {
		if at := Nearest(parent, path[keys:]); at.Value().Raw == "" || at.Value().Raw == "null" {
			parent, _ = at.Set(value)
		}
		return parent
	})
}

// Drop removes the values at a path that is not empty.
func Drop(doc string, path Path) string {
	s, p, last := Scan(doc), patch{doc: doc}, path[len(path)-1]
	s.walk(path[:len(path)-1], make([]int, 0, len(path)), func([]int) {
		if last == Each && s.Opens('[') {
			list := s.Skip()
			p.replace(list.Index, list.End(), "[]")
			return
		}
		// A member goes with the comma before it or, until one has been kept, the comma after it.
		end, kept := s.at+1, false
		for name, key := range s.Members {
			if !kept && end == p.from {
				p.replace(end, key.Index, "")
				end = key.Index
			}
			if s.Skip(); name == last {
				p.replace(end, s.at, "")
			}
			end, kept = s.at, kept || name != last
		}
	})
	return p.String()
}

// Object is a JSON object opened one level deep, for several edits at once.
type Object []Field

// Field is a member of an Object.
type Field struct {
	Name  string
	Value string // JSON
	key   string // Name as it was written
}

// Open splits an object into its members. Anything else has none.
func Open(doc string) (o Object) {
	if s := Scan(doc); s.Opens('{') {
		o = make(Object, 0, 6)
		for name, key := range s.Members {
			o = append(o, Field{Name: name, Value: s.Skip().Raw, key: key.Raw})
		}
	}
	return o
}

// Get returns a member's JSON, or "" if there is none.
func (o Object) Get(name string) string {
	for _, f := range o {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

// Set replaces a member in its place, each time that it appears, or adds it at the end.
func (o *Object) Set(name, value string) {
	found := false
	for i, f := range *o {
		if f.Name == name {
			(*o)[i].Value, found = value, true
		}
	}
	if !found {
		*o = append(*o, Field{Name: name, Value: value})
	}
}

// Delete removes the named members and reports whether there were any.
func (o *Object) Delete(names ...string) bool {
	before := len(*o)
	*o = slices.DeleteFunc(*o, func(f Field) bool { return slices.Contains(names, f.Name) })
	return len(*o) < before
}

func (o Object) String() string {
	size := 2
	for _, f := range o {
		size += len(f.Name) + len(f.Value) + 4
	}
	out := append(make([]byte, 0, size), '{')
	for i, f := range o {
		if i > 0 {
			out = append(out, ',')
		}
		if f.key == "" {
			f.key = Quote(f.Name)
		}
		out = append(append(append(out, f.key...), ':'), f.Value...)
	}
	return String(append(out, '}'))
}

// Elements splits an array into the JSON of its elements. Anything else has none.
func Elements(doc string) (elements []string) {
	if s := Scan(doc); s.Opens('[') {
		for range s.Elements {
			elements = append(elements, s.Skip().Raw)
		}
	}
	return elements
}

// Array joins elements into an array.
func Array(elements []string) string {
	size := 2 + len(elements)
	for _, element := range elements {
		size += len(element)
	}
	out := append(make([]byte, 0, size), '[')
	for i, element := range elements {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, element...)
	}
	return String(append(out, ']'))
}
