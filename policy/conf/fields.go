package conf

import (
	"slices"
	"strings"
	"unicode"
)

// Entry is one field of a map.
type Entry struct {
	Name       string
	Key, Value Node
}

// Fields is a map, in the order in which it was written.
type Fields []Entry

// Entries returns the fields of a map whose names are the user's to choose.
func (n Node) Entries() Fields {
	if !n.filled() {
		return nil
	}
	if !n.IsMap() {
		n.Errorf("expected fields here, as in {name: value}, with a space after each colon")
		return nil
	}
	return n.entries()
}

func (n Node) entries() Fields {
	var own, merged Fields
	lines := map[string]int{}
	for pair := range slices.Chunk(n.y.Content, 2) {
		key, value := n.doc.node(pair[0]), n.doc.node(pair[1])
		if key.y.ShortTag() == "!!merge" {
			for _, source := range value.List() {
				merged = source.Entries().Overlay(merged)
			}
			continue
		}
		name := key.Text()
		if line, repeated := lines[name]; repeated {
			key.Errorf("%q is already set on line %d; keep one of them", name, line)
		} else if name != "" {
			lines[name] = key.Line()
			own = append(own, Entry{name, key, value})
		}
	}
	return merged.Overlay(own)
}

// Fields returns the fields of a map, and complains of any but the valid ones.
func (n Node) Fields(valid ...string) Fields {
	return slices.DeleteFunc(n.Entries(), func(e Entry) bool {
		unknown := !slices.Contains(valid, e.Name)
		if unknown {
			e.Unknown(valid)
		}
		return unknown
	})
}

// Unknown complains of a field that has none of the valid names.
func (e Entry) Unknown(valid []string) {
	advice := Suggest(e.Name, valid)
	switch bare := e.Value.y.ShortTag() == "!!null"; {
	case strings.ContainsRune(e.Name, '\u00a0'):
		advice = "it holds a no-break space; type the line again with plain spaces"
	case bare && unicode.IsDigit(rune(e.Name[0])):
		advice = "a comma ends a value inside {…}; write numbers as 1.5MB or 1000"
	case bare && strings.Contains(e.Name, ":"):
		advice = "put a space after the colon"
	case bare && Nearest(e.Name, valid) == "":
		advice = "a comma ends a value inside {…}; put text with commas in quotes, and lists in [ ]"
	}
	e.Key.Errorf("unknown field %q; %s", e.Name, advice)
}

func (f Fields) index(name string) int {
	return slices.IndexFunc(f, func(e Entry) bool { return e.Name == name })
}

func (f Fields) entry(name string) Entry {
	if i := f.index(name); i >= 0 {
		return f[i]
	}
	return Entry{}
}

// Get returns a field's value, which may be absent.
func (f Fields) Get(name string) Node { return f.entry(name).Value }

// Key returns a field's name as a place for problems.
func (f Fields) Key(name string) Node { return f.entry(name).Key }

// Has reports whether a field was written.
func (f Fields) Has(name string) bool { return f.Get(name).Present() }

// Need returns a field's value, and complains at owner if there is none.
func (f Fields) Need(owner Node, name, example string) Node {
	if !f.Has(name) && owner.IsMap() && len(owner.y.Content) > 0 {
		owner.Errorf("%q is missing; add it, as in %s: %s", name, name, example)
	}
	return f.Get(name)
}

// OneOf returns the only field that has one of the names, and complains at
// owner if there is none or more than one.
func (f Fields) OneOf(owner Node, names ...string) (found Entry) {
	for _, e := range f {
		if !slices.Contains(names, e.Name) {
			continue
		}
		if found.Name != "" {
			e.Key.Errorf("%q cannot stand beside %q; give each its own entry", e.Name, found.Name)
			continue
		}
		found = e
	}
	// A field that was left out as unknown has been reported, and is the likely cause.
	if found.Name == "" && owner.IsMap() && len(f) > 0 && len(owner.y.Content) <= 2*len(f) {
		owner.Errorf("one of these is needed here: %s", strings.Join(names, ", "))
	}
	return found
}

// Overlay returns f with the fields of top added or put in place of its own.
func (f Fields) Overlay(top Fields) Fields {
	if len(f) == 0 {
		return top
	}
	f = slices.Clone(f)
	for _, e := range top {
		if i := f.index(e.Name); i >= 0 {
			f[i] = e
		} else {
			f = append(f, e)
		}
	}
	return f
}
