package rawjson

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Span is a value as it was written, and where. Raw is "" if there is no value.
type Span struct {
	Raw   string
	Index int
}

// End returns the index after the value.
func (v Span) End() int { return v.Index + len(v.Raw) }

// Opens reports whether the value begins with a bracket or quotation mark, which tells its type.
func (v Span) Opens(mark byte) bool { return v.Raw != "" && v.Raw[0] == mark }

// Inside returns a string's or an array's text without its first and last byte.
func (v Span) Inside() Span { return Span{Inside(v.Raw), v.Index + 1} }

// Value parses the value. For a string with escapes that costs a copy.
func (v Span) Value() gjson.Result {
	if v.Opens('"') {
		return gjson.Result{Type: gjson.String, Raw: v.Raw, Str: Unquote(v.Raw), Index: v.Index}
	}
	value := gjson.Parse(v.Raw)
	value.Index = v.Index
	return value
}

// Scanner goes through a document once, however deep its user descends, and
// unescapes nothing but keys; gjson passes over what is not entered. It is safe
// on any text: where that stops being JSON, the values that are open take the rest.
type Scanner struct {
	// Err is the first sign, in the keys that were picked, that parsers would disagree.
	Err error

	doc string
	at  int
	// large are values whose ends are known.
	large []extent
}

// Scan returns a scanner that stands at a document's value.
func Scan(doc string) Scanner { return Scanner{doc: doc, at: skipSpace(doc, 0)} }

// At returns the index at which the scanner stands.
func (s *Scanner) At() int { return s.at }

// Since returns what the scanner has passed since it stood at start.
func (s *Scanner) Since(start int) Span { return Span{s.doc[start:s.at], start} }

// Opens reports whether the value at the scanner begins with a bracket or quotation mark.
func (s *Scanner) Opens(mark byte) bool { return s.at < len(s.doc) && s.doc[s.at] == mark }

// Skip passes the value at the scanner and returns it.
func (s *Scanner) Skip() Span {
	start := s.at
	s.at = s.valueEnd()
	return s.Since(start)
}

// valueEnd returns the index after the value at the scanner.
func (s *Scanner) valueEnd() int {
	for _, known := range s.large {
		if known.start == s.at {
			return known.end
		}
	}
	return valueEnd(s.doc, s.at)
}

// pass takes a bracket, comma or colon if that comes next, and the space around it.
func (s *Scanner) pass(mark byte) bool {
	doc := s.doc
	i := skipSpace(doc, s.at)
	found := byteAt(doc, i) == mark
	if found {
		i = skipSpace(doc, i+1)
	}
	s.at = i
	return found
}

// Members passes a value. If that is an object, it stops at each member's value
// and yields the name and the key. A value that the loop leaves alone is skipped.
func (s *Scanner) Members(yield func(name string, key Span) bool) {
	if !s.pass('{') {
		s.Skip()
		return
	}
	for s.Opens('"') {
		start := s.at
		s.at = stringEnd(s.doc, start)
		key := s.Since(start)
		s.pass(':')
		if start = s.at; !yield(Unquote(key.Raw), key) {
			return
		}
		if !s.next(start) {
			break
		}
	}
	s.close()
}

// Elements is Members for an array. It yields each element's number.
func (s *Scanner) Elements(yield func(int) bool) {
	if !s.pass('[') {
		s.Skip()
		return
	}
	for i := 0; s.at < len(s.doc) && !s.Opens(']'); i++ {
		start := s.at
		if !yield(i) {
			return
		}
		if !s.next(start) {
			break
		}
	}
	s.close()
}

// next moves on from the value that began at start, and reports whether another follows.
func (s *Scanner) next(start int) bool {
	if s.at == start {
		s.at = s.valueEnd()
	}
	return s.pass(',')
}

func (s *Scanner) close() {
	if s.Opens('}') || s.Opens(']') {
		s.at++
	} else {
		s.at = len(s.doc)
	}
}

// Pick is Members for at most 64 names, and yields their indexes. It sets Err if
// the object has one of them twice, or in another letter case.
func (s *Scanner) Pick(names ...string) iter.Seq[int] {
	return func(yield func(int) bool) { s.pick(names, yield) }
}

func (s *Scanner) pick(names []string, yield func(int) bool) {
	var seen uint64
	for name := range s.Members {
		i := s.match(names, name)
		if i < 0 {
			continue
		}
		if seen&(1<<i) != 0 {
			s.repeated(name)
		}
		if seen |= 1 << i; !yield(i) {
			return
		}
	}
}

// match returns the index of name, or -1.
func (s *Scanner) match(names []string, name string) int {
	i := slices.Index(names, name)
	if i < 0 && s.Err == nil {
		for _, wanted := range names {
			if strings.EqualFold(name, wanted) {
				s.Err = fmt.Errorf("the key %q differs from %q only in letter case", name, strings.Clone(wanted))
			}
		}
	}
	return i
}

func (s *Scanner) repeated(name string) {
	if s.Err == nil {
		s.Err = fmt.Errorf("the key %q appears twice in one object", Clip(name))
	}
}

func skipSpace(doc string, i int) int {
	for i < len(doc) && doc[i] <= ' ' {
		i++
	}
	return i
}

// valueEnd returns the index after the value that begins at doc[i].
func valueEnd(doc string, i int) int {
	if i < len(doc) {
		switch doc[i] {
		case '"':
			return stringEnd(doc, i)
		case '{', '[':
			return i + len(gjson.Get(doc[i:], "..0").Raw) // the first of the values from here on
		}
	}
	for i < len(doc) && doc[i] > ' ' && doc[i] != ',' && !isClosing(doc[i]) {
		i++
	}
	return i
}

// Square brackets and braces differ in one bit.
func isOpening(c byte) bool { return c|0x20 == '{' }
func isClosing(c byte) bool { return c|0x20 == '}' }

// byteAt returns 0, which no token holds, past the end.
func byteAt(doc string, i int) byte {
	if i < len(doc) {
		return doc[i]
	}
	return 0
}

// stringEnd returns the index after the string that opens at doc[start], or
// len(doc) if it never closes. gjson would unescape it, into a copy.
func stringEnd(doc string, start int) int { return min(start+2+closingQuote(doc[start+1:]), len(doc)) }

// closingQuote returns the index of the first quotation mark that is not escaped, or len(s).
func closingQuote(s string) int {
	for i := 0; ; i++ {
		n := strings.IndexByte(s[i:], '"')
		if n < 0 {
			return len(s)
		}
		if i += n; !isEscaped(s, i) {
			return i
		}
	}
}

// isEscaped reports whether an odd number of backslashes stands before s[i].
func isEscaped(s string, i int) bool {
	from := i
	for from > 0 && s[from-1] == '\\' {
		from--
	}
	return (i-from)%2 == 1
}
