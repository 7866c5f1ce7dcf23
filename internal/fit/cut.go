package fit

import (
	"math"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// grain says what a cut keeps whole.
type grain uint8

const (
	characters grain = iota
	lines            // A line that is too long alone is cut between characters.
	elements
	members
)

// cut is a string, an array or an object of which a beginning is kept.
type cut struct {
	grain grain
	doc   int          // which document of the data it is in
	place rawjson.Span // what can be cut, in that document
	// inside is the text of place, unless an earlier step has emptied that and may now give it back.
	inside string
	// before counts the items of the list that come before inside, and stay.
	before int
	// then is a cut that gets nothing until this one is whole. waits is set on that one.
	then  *cut
	waits bool

	// name is the number of a step's path and the indexes on it. Later steps do not change it,
	// since they only remove members and the ends of arrays.
	name []int
	// path leads to a cut that auto has found.
	path rawjson.Path

	kept int   // bytes of inside
	ends []int // where the items that have been looked at end
}

// cutOf returns a cut for a string, an array or an object.
func cutOf(doc int, value rawjson.Span, ofString grain) cut {
	c := cut{grain: ofString, doc: doc, place: value.Inside(), inside: rawjson.Inside(value.Raw)}
	switch {
	case value.Opens('['):
		c.grain = elements
	case value.Opens('{'):
		c.grain = members
	}
	return c
}

func (c *cut) isList() bool { return c.grain >= elements }

func (c *cut) whole() bool { return c.kept == len(c.inside) }

// items returns how many of a list's items are kept.
func (c *cut) items() int {
	n, _ := slices.BinarySearch(c.ends, c.kept+1)
	return n
}

// scanPast finds the ends of a list's items, up to the first that is past n.
func (c *cut) scanPast(n int) {
	end := 0
	if len(c.ends) > 0 {
		end = c.ends[len(c.ends)-1]
	}
	for end <= n && end < len(c.inside) {
		value := c.valueAfter(end)
		end = max(value.End(), end+1)
		c.ends = append(c.ends, end)
	}
}

// valueAfter returns the value of the item that follows the one which ends at end.
func (c *cut) valueAfter(end int) rawjson.Span {
	if c.inside[end] == ',' {
		end++
	}
	if c.grain == members {
		key := rawjson.Scan(c.inside[end:])
		end += key.Skip().End() + len(":")
	}
	s := rawjson.Scan(c.inside[end:])
	return rawjson.Span{Raw: s.Skip().Raw, Index: end}
}

// around returns the longest beginning of at most n bytes, which may be empty, and the shortest one that is longer.
func (c *cut) around(n int) (within, beyond int) {
	if n >= len(c.inside) {
		return len(c.inside), len(c.inside)
	}
	if c.isList() {
		c.scanPast(n)
		i, _ := slices.BinarySearch(c.ends, n+1)
		if i > 0 {
			within = c.ends[i-1]
		}
		return within, c.ends[i]
	}
	if c.grain == lines {
		start := lineStart(c.inside, n)
		end := lineEnd(c.inside[:min(start+n+1, len(c.inside))], start)
		if end-start <= n {
			return start, end
		}
	}
	within = rawjson.CharsUpTo(c.inside, n)
	if within > n {
		return 0, within
	}
	return within, within + rawjson.CharsUpTo(c.inside[within:], 0)
}

const newline = `\n`

// isNewline reports whether the \n at an index of a string's inside is one, and not the end of \\n.
func isNewline(inside string, at int) bool {
	return (at-len(strings.TrimRight(inside[:at], `\`)))%2 == 0
}

// lineStart returns where the last line begins that begins at or before n.
func lineStart(inside string, n int) int {
	for {
		n = strings.LastIndex(inside[:n], newline)
		if n < 0 {
			return 0
		}
		if isNewline(inside, n) {
			return n + len(newline)
		}
	}
}

// lineEnd returns the index after the line that begins at from.
func lineEnd(inside string, from int) int {
	for {
		i := strings.Index(inside[from:], newline)
		if i < 0 {
			return len(inside)
		}
		from += i + len(newline)
		if isNewline(inside, from-len(newline)) {
			return from
		}
	}
}

// splice returns the data with only what is kept of each cut.
func splice(data mcp.Data, cuts []*cut) mcp.Data {
	for doc := range data {
		var edits []rawjson.Edit
		for _, c := range cuts {
			if c.doc == doc {
				edits = append(edits, rawjson.Edit{Old: c.place, New: c.inside[:c.kept]})
			}
		}
		data[doc] = rawjson.Splice(data[doc], edits...)
	}
	return data
}

// sharing says what cuts get the same amount of.
type sharing uint8

const (
	// evenBytes takes from the largest cuts only.
	evenBytes sharing = iota
	// evenItems gives each list as many items. Strings keep pace with the lists beside them.
	evenItems
)

// fill shares out room bytes among the cuts, in turns. It returns how many it has used,
// and the room with which it could use more.
func fill(cuts []*cut, room int, how sharing) (used, next int) {
	open := make([]*cut, 0, len(cuts))
	for _, c := range cuts {
		c.kept = 0
		if !c.waits {
			open = append(open, c)
		}
	}
	left, shortfall := room, math.MaxInt32
	// For some turns a cut gets only its share, so that one with large items cannot take that of the others.
	const fairTurns = 6
	for turn := 0; len(open) > 0; turn++ {
		stride, still := strideOf(open, left, how), open[:0]
		for _, c := range open {
			within, beyond := c.around(c.kept + min(stride, left))
			if how == evenItems && c.isList() {
				within, beyond = c.around(c.kept)
			}
			if within <= c.kept && (turn >= fairTurns || how == evenItems) {
				within = beyond
			}
			if within-c.kept > left {
				shortfall = min(shortfall, within-c.kept-left)
				continue
			}
			left -= max(within-c.kept, 0)
			c.kept = max(within, c.kept)
			if !c.whole() {
				still = append(still, c)
			} else if c.then != nil {
				still = append(still, c.then)
			}
		}
		open = still
	}
	return room - left, room + shortfall
}

// strideOf returns the bytes that each open cut may take in one turn.
func strideOf(open []*cut, left int, how sharing) int {
	share, longestItem := left/len(open), 0
	for _, c := range open {
		if how == evenItems && c.isList() {
			_, beyond := c.around(c.kept)
			longestItem = max(longestItem, beyond-c.kept)
		}
	}
	if longestItem > 0 {
		return min(share, longestItem)
	}
	return share
}
