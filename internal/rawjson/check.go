package rawjson

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// ErrSyntax is returned for text that is not exactly one JSON value.
var ErrSyntax = errors.New("it is not exactly one valid JSON value")

// Check accepts exactly one JSON value, in UTF-8, nested at most maxDepth deep.
func Check(doc string, maxDepth int) error {
	valid, tooDeep := validate(doc, maxDepth)
	switch {
	case tooDeep:
		return fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	case !valid:
		return ErrSyntax
	case !utf8.ValidString(doc):
		return errors.New("it is not valid UTF-8")
	}
	return nil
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
