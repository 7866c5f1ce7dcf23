package rawjson

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// Equal reports whether two documents are the same JSON value.
func Equal(a, b string) bool {
	return a == b || Canonical(a) == Canonical(b)
}

// Canonical returns a spelling of doc that every equal JSON value shares,
// whatever its key order, spacing, escapes and way of writing numbers. Numbers
// compare exactly, not as floats. Stored digests depend on this spelling.
func Canonical(doc string) string {
	if doc = Compact(doc); doc == "" {
		return ""
	}
	c := canonicalizer{doc: doc, out: make([]byte, 0, len(doc))}
	c.value()
	return String(c.out)
}

type canonicalizer struct {
	doc string // compact
	at  int
	out []byte
}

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
		if c.at = len(c.doc); start > 0 {
			c.at = start + strings.IndexAny(c.doc[start:], ",]}")
		}
		c.out = appendLiteral(c.out, c.doc[start:c.at])
	}
}

func (c *canonicalizer) copyByte() {
	c.out = append(c.out, c.doc[c.at])
	c.at++
}

func (c *canonicalizer) object() {
	type member struct{ start, keyEnd, end int }
	members := make([]member, 0, 8)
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
		start := members[0].start
		slices.SortStableFunc(members, byKey)
		sorted := make([]byte, 0, len(c.out)-start+1)
		for _, m := range members {
			sorted = append(append(sorted, c.out[m.start:m.end]...), ',')
		}
		copy(c.out[start:], sorted)
	}
	c.copyByte()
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
