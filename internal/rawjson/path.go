package rawjson

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Each is the path step that stands for every element of an array.
const Each = "#"

// Path leads into a JSON value. The empty path is the value itself.
type Path []string

// ParsePath reads a dotted path. "." is the empty path, and `\.` a dot in a key.
func ParsePath(text string) (Path, error) {
	if text == "." {
		return Path{}, nil
	}
	path := Path(strings.Split(strings.ReplaceAll(text, `\.`, "\x00"), "."))
	for i, step := range path {
		if step == "" {
			return nil, errors.New("it has an empty step; write keys between single dots, as in hits.#.summary")
		}
		if step == "*" || step == "$" || strings.HasSuffix(step, "[]") || strings.HasSuffix(step, "[*]") {
			return nil, errors.New("paths are dotted, with # for every element of an array, as in hits.#.summary")
		}
		path[i] = strings.ReplaceAll(step, "\x00", ".")
	}
	return path, nil
}

func (p Path) String() string { return strings.Join(p, ".") }

// Join returns p followed by more steps.
func (p Path) Join(steps ...string) Path { return slices.Concat(p, Path(steps)) }

// Many reports whether the path can lead to several values.
func (p Path) Many() bool { return slices.Contains(p, Each) }

// Contains reports whether other leads to p's value or into it.
func (p Path) Contains(other Path) bool {
	return len(p) <= len(other) && slices.Equal(p, other[:len(p)])
}

// Place is where a path led.
type Place struct {
	// Value does not exist where a key of the path is missing.
	Value gjson.Result
	// Indexes holds the element that each # stood for.
	Indexes []int
}

// Name spells out the path with the place's indexes, as in rows.3.id.
func (p Path) Name(at Place) string {
	steps, indexes := slices.Clone(p), at.Indexes
	for i, step := range steps {
		if step == Each && len(indexes) > 0 {
			steps[i], indexes = strconv.Itoa(indexes[0]), indexes[1:]
		}
	}
	return steps.String()
}

// Walk visits the values at path, in the order of the document and in one pass.
// indexes holds the element that each # stood for, until visit returns.
func Walk(doc string, path Path, visit func(value Span, indexes []int)) {
	s := Scan(doc)
	s.walk(path, make([]int, 0, len(path)), func(indexes []int) {
		if value := s.Skip(); value.Raw != "" {
			visit(value, indexes)
		}
	})
}

// walk calls visit with the scanner at each value at path.
func (s *Scanner) walk(path Path, indexes []int, visit func(indexes []int)) {
	switch {
	case len(path) == 0:
		visit(indexes)
	case path[0] == Each:
		for i := range s.Elements {
			s.walk(path[1:], append(indexes, i), visit)
		}
	default:
		for name := range s.Members {
			if name == path[0] {
				s.walk(path[1:], indexes, visit)
			}
		}
	}
}

// Find returns the values at path, in the order of the document.
func Find(doc string, path Path) (found []Place) {
	Walk(doc, path, func(value Span, indexes []int) { found = append(found, Place{value.Value(), slices.Clone(indexes)}) })
	return found
}

// First returns the first value at path, unparsed.
func First(doc string, path Path) (first Span) {
	Walk(doc, path, func(value Span, _ []int) {
		if first.Raw == "" {
			first = value
		}
	})
	return first
}

// Get returns the first value at path.
func Get(doc string, path Path) gjson.Result { return First(doc, path).Value() }

// Read visits each place at path in what a caller sent, missing values
// included. It fails where a server could read another value than we do. Like
// some servers, it looks into JSON that was sent as a string, and takes a lone
// value for a list of one.
func Read(root gjson.Result, path Path, visit func(Place)) error {
	return read(Place{Value: root}, path, visit)
}

func read(at Place, path Path, visit func(Place)) error {
	if len(path) == 0 {
		visit(at)
		return nil
	}
	switch value := Unwrap(at.Value); {
	case path[0] != Each:
		member, err := readMember(value, path[0])
		if err != nil {
			return err
		}
		return read(Place{member, at.Indexes}, path[1:], visit)
	case value.IsArray():
		s := Scan(value.Raw)
		for i := range s.Elements {
			if err := read(Place{s.within(value), append(slices.Clip(at.Indexes), i)}, path[1:], visit); err != nil {
				return err
			}
		}
	case value.Type != gjson.Null:
		return read(Place{value, append(slices.Clip(at.Indexes), 0)}, path[1:], visit)
	}
	return nil
}

// within passes a value of the parent that is being scanned, and parses it.
func (s *Scanner) within(parent gjson.Result) gjson.Result {
	value := s.Skip()
	value.Index += parent.Index
	return value.Value()
}

// Unwrap returns the object or array that a string spells, or else v itself.
func Unwrap(v gjson.Result) gjson.Result {
	if v.Type == gjson.String {
		if inner := Parse(v.Str); inner.Type == gjson.JSON {
			return inner
		}
	}
	return v
}

// Member returns the first member of an object that has this name.
func Member(object gjson.Result, name string) gjson.Result {
	s := Scan(object.Raw)
	for key := range s.Members {
		if key == name {
			return s.within(object)
		}
	}
	return gjson.Result{}
}

// Clip shortens what a caller sent to a length that suits a message or a log.
func Clip(s string) string {
	const most = 128
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "…"
}
