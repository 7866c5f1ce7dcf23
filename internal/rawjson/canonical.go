package rawjson

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Canonical returns a spelling of doc that every equal JSON value shares,
// whatever its key order, spacing, escapes and way of writing numbers. Numbers
// compare exactly, not as floats. Stored digests depend on this spelling.
func Canonical(doc string) string {
	if doc = Compact(doc); doc == "" {
		return ""
	}
	c := canonicalizer{doc: doc, out: make([]byte, 0, len(doc))}
	if c.value(); len(c.unsorted) == 0 {
		return String(c.out)
	}
	slices.SortFunc(c.unsorted, func(a, b unsorted) int { return a.start - b.start })
	return String(c.appendSorted(make([]byte, 0, len(c.out)), 0, len(c.out)))
}

// canonicalizer respells a document, and then puts its members in order. Sorting
// each object in its place would move a value once for every level above it.
type canonicalizer struct {
	doc      string // compact
	at       int
	out      []byte
	unsorted []unsorted
}

// unsorted is an object in out, from its brace to its last value, and its members in the order that is due.
type unsorted struct {
	start, end int
	members    []member
}

type member struct{ start, keyEnd, end int }

func (c *canonicalizer) value() {
	switch start := c.at; c.doc[start] {
	case '{':
		c.object()
	case '[':
		for c.copyByte(); c.doc[c.at] != ']'; {
			if c.value(); c.doc[c.at] == ',' {
				c.copyByte()
			}
		}
		c.copyByte()
	case '"':
		c.at = stringEnd(c.doc, start)
		c.out = append(c.out, Plain(c.doc[start:c.at])...)
	default:
		c.at = valueEnd(c.doc, start)
		c.out = appendLiteral(c.out, c.doc[start:c.at])
	}
}

func (c *canonicalizer) copyByte() {
	c.out = append(c.out, c.doc[c.at])
	c.at++
}

func (c *canonicalizer) object() {
	start, members := len(c.out), make([]member, 0, 8)
	for c.copyByte(); c.doc[c.at] != '}'; {
		m := member{start: len(c.out)}
		c.value()
		m.keyEnd = len(c.out)
		c.copyByte()
		c.value()
		m.end = len(c.out)
		members = append(members, m)
		if c.doc[c.at] == ',' {
			c.copyByte()
		}
	}
	byKey := func(a, b member) int { return bytes.Compare(c.out[a.start:a.keyEnd], c.out[b.start:b.keyEnd]) }
	if !slices.IsSortedFunc(members, byKey) {
		slices.SortFunc(members, func(a, b member) int { return cmp.Or(byKey(a, b), a.start-b.start) })
		c.unsorted = append(c.unsorted, unsorted{start, len(c.out), slices.Clone(members)})
	}
	c.copyByte()
}

// appendSorted appends a part of c.out, with the members of its objects in order.
func (c *canonicalizer) appendSorted(to []byte, from, end int) []byte {
	for {
		i, _ := slices.BinarySearchFunc(c.unsorted, from, func(o unsorted, at int) int { return o.start - at })
		if i == len(c.unsorted) || c.unsorted[i].start >= end {
			return append(to, c.out[from:end]...)
		}
		o := c.unsorted[i]
		to, from = append(to, c.out[from:o.start+1]...), o.end
		for _, m := range o.members {
			to = append(c.appendSorted(to, m.start, m.end), ',')
		}
		to = to[:len(to)-1]
	}
}

// appendLiteral writes a number as significant digits and an exponent.
func appendLiteral(out []byte, literal string) []byte {
	if literal[0] > '9' {
		return append(out, literal...)
	}
	digits, negative := strings.CutPrefix(literal, "-")
	var exponent int64
	if i := strings.IndexAny(digits, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(digits[i+1:], 10, 32); err != nil {
			return append(out, literal...)
		}
		digits = digits[:i]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	digits = strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return append(out, '0')
	}
	if negative {
		out = append(out, '-')
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return strconv.AppendInt(append(append(out, significant...), 'e'), exponent, 10)
}

// Equal reports whether two documents are the same JSON value.
func Equal(a, b string) bool { return Canonical(a) == Canonical(b) }
