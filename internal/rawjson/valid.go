package rawjson

import (
	"encoding/binary"
	"math/bits"
	"strings"
)

// This file validates JSON and bounds its depth, in one pass and without recursion. The libraries that do
// so in Go read strings a byte at a time, and need a pass before them for the depth. Nearly all of a large
// message is strings, so reading those eight bytes at a time makes the whole several times as fast.

// invalid is the index that the functions here return for what is no JSON.
const invalid = -1

// extent is where a value begins and ends.
type extent struct{ start, end int }

// opening is an object or an array that has not ended yet.
type opening struct {
	start  int
	closer byte
}

// validate reports whether the text is exactly one JSON value. It stops where that is nested more than maxDepth deep.
func (d *Document) validate(maxDepth int) (valid, tooDeep bool) {
	var room [16]opening
	doc, open := d.Text, room[:0]
	// There are at most eight such values on each level, and only the levels of a message's own members count.
	const levels = 6
	large := max(len(doc)/8, 4<<10)
	ended := func(start, end int) {
		if end-start > large && len(open) < levels {
			d.large = append(d.large, extent{start, end})
		}
	}
	for i := passSpace(doc, 0); ; {
		start := i
		if c := byteAt(doc, i); isOpening(c) {
			if len(open) == maxDepth {
				return false, true
			}
			closer := c + '}' - '{' // The same step leads from [ to ].
			i = passSpace(doc, i+1)
			if byteAt(doc, i) != closer {
				open = append(open, opening{start, closer})
				i = itemValue(doc, i, closer)
				continue
			}
			i++
		} else {
			i = scalarEnd(doc, i)
		}
		if i == invalid {
			return false, false
		}
		// A value has ended. So do the objects and arrays in which it is the last.
		ended(start, i)
		i = passSpace(doc, i)
		for len(open) > 0 && byteAt(doc, i) == open[len(open)-1].closer {
			start, open = open[len(open)-1].start, open[:len(open)-1]
			ended(start, i+1)
			i = passSpace(doc, i+1)
		}
		if len(open) == 0 || byteAt(doc, i) != ',' {
			return len(open) == 0 && i == len(doc), false
		}
		i = itemValue(doc, passSpace(doc, i+1), open[len(open)-1].closer)
	}
}

// passSpace is skipSpace for only the white space that JSON allows.
func passSpace(doc string, i int) int {
	for i < len(doc) && doc[i] <= ' ' && (doc[i] == ' ' || doc[i] == '\n' || doc[i] == '\t' || doc[i] == '\r') {
		i++
	}
	return i
}

// itemValue returns where the value is of the element or member that begins at doc[i].
// If a member has no key, it returns len(doc), where no value is.
func itemValue(doc string, i int, closer byte) int {
	if closer == ']' {
		return i
	}
	if byteAt(doc, i) != '"' {
		return len(doc)
	}
	i = validStringEnd(doc, i)
	if i == invalid {
		return len(doc)
	}
	i = passSpace(doc, i)
	if byteAt(doc, i) != ':' {
		return len(doc)
	}
	return passSpace(doc, i+1)
}

// scalarEnd returns the index after the string, number or literal that begins at doc[i].
func scalarEnd(doc string, i int) int {
	var literal string
	switch byteAt(doc, i) {
	case '"':
		return validStringEnd(doc, i)
	case 't':
		literal = "true"
	case 'f':
		literal = "false"
	case 'n':
		literal = "null"
	default:
		return numberEnd(doc, i)
	}
	if !strings.HasPrefix(doc[i:], literal) {
		return invalid
	}
	return i + len(literal)
}

func numberEnd(doc string, i int) int {
	if byteAt(doc, i) == '-' {
		i++
	}
	if byteAt(doc, i) == '0' {
		i++
	} else {
		i = digitsEnd(doc, i)
	}
	if i != invalid && byteAt(doc, i) == '.' {
		i = digitsEnd(doc, i+1)
	}
	if i == invalid || byteAt(doc, i) != 'e' && byteAt(doc, i) != 'E' {
		return i
	}
	if sign := byteAt(doc, i+1); sign == '+' || sign == '-' {
		i++
	}
	return digitsEnd(doc, i+1)
}

// digitsEnd returns the index after one or more digits.
func digitsEnd(doc string, start int) int {
	i := start
	for byteAt(doc, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

// validStringEnd returns the index after the string that opens at doc[start].
func validStringEnd(doc string, start int) int {
	for i := nextSpecial(doc, start+1); ; i = nextSpecial(doc, i) {
		switch c, escaped := byteAt(doc, i), byteAt(doc, i+1); {
		case c == '"':
			return i + 1
		case c != '\\':
			return invalid
		case unescapes[escaped] != 0:
			i += len(`\n`)
		case escaped == 'u' && hex4(doc[i+2:]) >= 0:
			i += LongestEscape
		default:
			return invalid
		}
	}
}

// nextSpecial returns the index of the first byte from s[i] on that a string has to escape, or len(s).
func nextSpecial(s string, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for rest := Bytes(s)[i:]; len(rest) >= 8; rest, i = rest[8:], i+8 {
		word := binary.LittleEndian.Uint64(rest)
		// Subtracting sets the high bit of a byte that is below what is subtracted. Flipping one bit makes
		// the quotation mark follow the control characters, and leaves those among themselves.
		low, backslash := (word^ones*0x02)-ones*0x21, (word^ones*'\\')-ones
		found := (low | backslash) &^ word & highs
		if found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && !needsEscape[s[i]] {
		i++
	}
	return i
}
