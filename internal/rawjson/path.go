package rawjson

import (
	"errors"
	"fmt"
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

// Find returns the values at path, in the order of the document.
func Find(doc string, path Path) []Place {
	var found []Place
	w := walker{member: lenientMember, visit: func(at Place) {
		if at.Value.Exists() {
			found = append(found, at)
		}
	}}
	_ = w.walk(Place{Value: Parse(doc)}, path) // only strict walks fail
	return found
}

// Get returns the first value at path.
func Get(doc string, path Path) gjson.Result {
	if found := Find(doc, path); len(found) > 0 {
		return found[0].Value
	}
	return gjson.Result{}
}

// Read visits each place at path in what a caller sent, missing values
// included. It fails where a server could read another value than we do. Like
// some servers, it looks into JSON that was sent as a string, and takes a lone
// value for a list of one.
func Read(root gjson.Result, path Path, visit func(Place)) error {
	w := walker{member: strictMember, unwrap: true, visit: visit}
	return w.walk(Place{Value: root}, path)
}

type walker struct {
	member func(object gjson.Result, name string) (gjson.Result, error)
	unwrap bool
	visit  func(Place)
}

func (w *walker) walk(at Place, path Path) (err error) {
	if len(path) == 0 {
		w.visit(at)
		return nil
	}
	if w.unwrap {
		at.Value = Unwrap(at.Value)
	}
	if path[0] != Each {
		if at.Value, err = w.member(at.Value, path[0]); err != nil {
			return err
		}
		return w.walk(at, path[1:])
	}
	if w.unwrap && !at.Value.IsArray() && at.Value.Type != gjson.Null {
		return w.walk(Place{at.Value, append(slices.Clip(at.Indexes), 0)}, path[1:])
	}
	if at.Value.IsArray() {
		at.Value.ForEach(func(index, element gjson.Result) bool {
			err = w.walk(Place{element, append(slices.Clip(at.Indexes), int(index.Num))}, path[1:])
			return err == nil
		})
	}
	return err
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
func Member(object gjson.Result, name string) (found gjson.Result) {
	if object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			if key.Str == name {
				found = value
			}
			return key.Str != name
		})
	}
	return found
}

func lenientMember(object gjson.Result, name string) (gjson.Result, error) {
	return Member(object, name), nil
}

func strictMember(object gjson.Result, name string) (gjson.Result, error) {
	var value [1]gjson.Result
	err := Members(object, []string{name}, value[:])
	return value[0], err
}

// Members puts the member called names[i] in values[i]. It fails, after reading
// what it can, if the object repeats any key or has one that differs from a
// wanted name only in letter case: parsers disagree about both.
func Members(object gjson.Result, names []string, values []gjson.Result) (err error) {
	if !object.IsObject() {
		return nil
	}
	var seen keySet
	object.ForEach(func(key, value gjson.Result) bool {
		if !seen.add(key.Str) {
			err = fmt.Errorf("the key %q appears twice in one object", Clip(key.Str))
		}
		for i, name := range names {
			if key.Str == name {
				values[i] = value
			} else if strings.EqualFold(key.Str, name) {
				err = fmt.Errorf("the key %q differs from %q only in letter case", key.Str, name)
			}
		}
		return true
	})
	return err
}

// keySet allocates nothing for the small objects that most requests hold.
type keySet struct {
	few  [16]string
	n    int
	rest map[string]struct{}
}

func (s *keySet) add(key string) bool {
	if _, seen := s.rest[key]; seen || slices.Contains(s.few[:s.n], key) {
		return false
	}
	if s.n < len(s.few) {
		s.few[s.n] = key
		s.n++
		return true
	}
	if s.rest == nil {
		s.rest = map[string]struct{}{}
	}
	s.rest[key] = struct{}{}
	return true
}

// Clip shortens what a caller sent to a length that suits a message or a log.
func Clip(s string) string {
	const most = 128
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "…"
}
