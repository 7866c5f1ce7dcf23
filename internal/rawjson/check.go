package rawjson

import (
	"errors"
	"fmt"

	"github.com/segmentio/asm/utf8"
)

// ErrSyntax is returned for text that is not exactly one JSON value.
var ErrSyntax = errors.New("it is not exactly one valid JSON value")

// Check accepts exactly one JSON value, in UTF-8, nested at most maxDepth deep.
func Check(doc string, maxDepth int) error {
	_, err := Validate(doc, maxDepth)
	return err
}

// Document is JSON, with what validating it has shown of where its largest values end.
// One that has only its Text works too.
type Document struct {
	Text  string
	large []extent
}

// Validate is Check for a document that is to be read next. Its largest values are then passed at no cost.
func Validate(doc string, maxDepth int) (Document, error) {
	d := Document{Text: doc}
	valid, tooDeep := d.validate(maxDepth)
	switch {
	case tooDeep:
		return d, fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	case !valid:
		return d, ErrSyntax
	case !utf8.Valid(Bytes(doc)):
		return d, errors.New("it is not valid UTF-8")
	}
	return d, nil
}

// Scan returns a scanner that stands at the document's value.
func (d Document) Scan() Scanner {
	s := Scan(d.Text)
	s.large = d.large
	return s
}

// Nesting follows the brackets of JSON that arrives in chunks. The zero value is ready.
type Nesting struct {
	depth                     int
	inString, escaped, closed bool
}

// Add takes the next chunk, and returns the greatest depth in it.
func (n *Nesting) Add(chunk string) (deepest int) {
	_, deepest = n.read(chunk, false)
	return deepest
}

// Cut takes the next chunk up to where the outermost object or array ends, and returns how many bytes that is.
func (n *Nesting) Cut(chunk string) (taken int, closed bool) {
	taken, _ = n.read(chunk, true)
	return taken, n.closed
}

func (n *Nesting) read(chunk string, untilClosed bool) (taken, deepest int) {
	for i := 0; i < len(chunk); i++ {
		switch c := chunk[i]; {
		case n.escaped:
			n.escaped = false
		case n.inString:
			i = n.passString(chunk, i)
		case c == '"':
			n.inString, n.closed = true, false
		case isOpening(c):
			n.depth, n.closed = n.depth+1, false
			deepest = max(deepest, n.depth)
		case isClosing(c):
			n.depth--
			n.closed = n.depth == 0
			if n.closed && untilClosed {
				return i + 1, deepest
			}
		}
	}
	return len(chunk), deepest
}

// passString returns the index of the quotation mark that ends the string which chunk[i] is in, or len(chunk).
func (n *Nesting) passString(chunk string, i int) int {
	rest := chunk[i:]
	end := closingQuote(rest)
	if n.inString = end == len(rest); n.inString {
		n.escaped = isEscaped(rest, end)
	}
	return i + end
}

// Closed reports whether the outermost object or array has ended.
func (n *Nesting) Closed() bool { return n.closed }
