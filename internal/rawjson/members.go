package rawjson

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// maxKeys is how many of an object's keys are remembered, to find one that is repeated.
// A caller chooses how many there are, so the memory must not grow with them.
const maxKeys = 256

// Members puts the member called names[i] in values[i]. It fails, after reading
// what it can, if the object repeats any key or has one that differs from a
// wanted name only in letter case: parsers disagree about both. It is for the
// protocol's own objects, and also fails if one has more than 256 members.
func Members(object gjson.Result, names []string, values []gjson.Result) error {
	return Document{Text: object.Raw}.Members(object.Index, names, values, nil)
}

// Inner asks for members of a member, in the same pass. Err is as from Members.
type Inner struct {
	Of     int // which of the outer names
	Names  []string
	Values []gjson.Result
	Err    error
}

// Members is the function Members for a document that is at an index of another. It also fills in inner.
func (d Document) Members(index int, names []string, values []gjson.Result, inner *Inner) error {
	s := d.Scan()
	s.members(index, names, values, inner)
	return s.Err
}

func (s *Scanner) members(index int, names []string, values []gjson.Result, inner *Inner) {
	var seen keySet
	for name := range s.Members {
		if seen.full() && s.Err == nil {
			s.Err = fmt.Errorf("a message or its params have more than %d members", maxKeys)
		}
		if !seen.add(name) {
			s.repeated(name)
		}
		i, start := s.match(names, name), s.at
		switch {
		case i < 0:
			continue
		case inner != nil && i == inner.Of:
			own := Scanner{doc: s.doc, at: start, large: s.large}
			own.members(index, inner.Names, inner.Values, nil)
			s.at, inner.Err = own.at, own.Err
		default:
			s.Skip()
		}
		values[i] = s.Since(start).Value()
		values[i].Index += index
	}
}

// readMember returns one member of an object of any size. It fails if the name is
// there twice or in another letter case, or if any of the first 256 keys are the same.
func readMember(object gjson.Result, name string) (value gjson.Result, _ error) {
	var seen keySet
	s := Scan(object.Raw)
	for key := range s.Members {
		wanted := s.match([]string{name}, key) == 0
		if !seen.add(key) || wanted && value.Exists() {
			s.repeated(key)
		}
		if wanted {
			value = s.within(object)
		}
	}
	return value, s.Err
}

// keySet holds up to maxKeys keys. It allocates nothing for the small objects that most requests hold.
type keySet struct {
	few  [16]string
	n    int
	rest map[string]bool
}

func (s *keySet) full() bool { return s.n == maxKeys }

// add reports whether the key is new. Once the set is full, every key is taken to be.
func (s *keySet) add(key string) bool {
	switch {
	case s.full():
		return true
	case slices.Contains(s.few[:min(s.n, len(s.few))], key) || s.rest[key]:
		return false
	case s.n < len(s.few):
		s.few[s.n] = key
	case s.rest == nil:
		s.rest = map[string]bool{key: true}
	default:
		s.rest[key] = true
	}
	s.n++
	return true
}
