package rawjson

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Edit replaces one value, found in a document, by other JSON.
type Edit struct {
	Old gjson.Result
	New string
}

// Splice applies edits, which must not overlap, in one pass.
func Splice(doc string, edits ...Edit) string {
	if len(edits) == 0 {
		return doc
	}
	slices.SortFunc(edits, func(a, b Edit) int { return a.Old.Index - b.Old.Index })
	size := len(doc)
	for _, e := range edits {
		size += len(e.New) - len(e.Old.Raw)
	}
	out, from := make([]byte, 0, size), 0
	for _, e := range edits {
		out = append(append(out, doc[from:e.Old.Index]...), e.New...)
		from = e.Old.Index + len(e.Old.Raw)
	}
	return String(append(out, doc[from:]...))
}

// Rewrite replaces each value at path by what change makes of it.
func Rewrite(doc string, path Path, change func(gjson.Result) string) string {
	var edits []Edit
	for _, at := range Find(doc, path) {
		if changed := change(at.Value); changed != at.Value.Raw {
			edits = append(edits, Edit{at.Value, changed})
		}
	}
	return Splice(doc, edits...)
}

// Set writes value at a path of keys, making the objects on the way. Where
// something other than an object or null is in the way, it changes nothing.
func Set(doc string, path Path, value string) (_ string, ok bool) {
	var escaped strings.Builder
	at := Parse(doc)
	for i, key := range path {
		if at.Type != gjson.Null && !at.IsObject() {
			return doc, false
		}
		if i > 0 {
			escaped.WriteByte('.')
		}
		escaped.WriteString(":" + gjson.Escape(key)) // the colon keeps a number a key
		if i < len(path)-1 {
			at = Member(at, key)
		}
	}
	out, err := sjson.SetRaw(doc, escaped.String(), value)
	if err != nil {
		return doc, false
	}
	return out, true
}

// SetMissing writes value wherever path leads to nothing or to null.
func SetMissing(doc string, path Path, value string) string {
	keys := len(path)
	for keys > 0 && path[keys-1] != Each {
		keys--
	}
	return Rewrite(doc, path[:keys], func(parent gjson.Result) string {
		if Get(parent.Raw, path[keys:]).Type != gjson.Null {
			return parent.Raw
		}
		if keys == len(path) {
			return value
		}
		out, _ := Set(parent.Raw, path[keys:], value)
		return out
	})
}

// Drop removes the values at a path that is not empty.
func Drop(doc string, path Path) string {
	last := path[len(path)-1]
	return Rewrite(doc, path[:len(path)-1], func(parent gjson.Result) string {
		if last == Each && parent.IsArray() {
			return "[]"
		}
		if object := Open(parent.Raw); object.Delete(last) {
			return object.String()
		}
		return parent.Raw
	})
}

// Object is a JSON object opened one level deep, for several edits at once.
type Object []Field

// Field is a member of an Object.
type Field struct {
	Name  string
	Value string // JSON
	key   string // Name as it was written
}

// opens tells a value's type without the unescaping that parsing a string costs.
func opens(doc, bracket string) bool { return strings.HasPrefix(strings.TrimLeft(doc, Space), bracket) }

// Open splits an object into its members. Anything else has none.
func Open(doc string) (o Object) {
	if opens(doc, "{") {
		o = make(Object, 0, 6)
		gjson.Parse(doc).ForEach(func(key, value gjson.Result) bool {
			o = append(o, Field{Name: key.Str, Value: value.Raw, key: key.Raw})
			return true
		})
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

// Set replaces a member in its place, or adds it at the end.
func (o *Object) Set(name, value string) {
	for i, f := range *o {
		if f.Name == name {
			(*o)[i].Value = value
			return
		}
	}
	*o = append(*o, Field{Name: name, Value: value})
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
	if opens(doc, "[") {
		for element := range gjson.Parse(doc).Values() {
			elements = append(elements, element.Raw)
		}
	}
	return elements
}

// Array joins elements into an array.
func Array(elements []string) string { return "[" + strings.Join(elements, ",") + "]" }
