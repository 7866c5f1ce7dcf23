// Package glob matches patterns in which * stands for any characters, slashes
// included, and every other character for itself. Matching never backtracks,
// so a caller cannot make it slow with a long name.
package glob

import (
	"slices"
	"strings"
)

// Glob is a compiled pattern.
type Glob struct {
	text  string
	parts []string // the literals around the stars
}

// New compiles a pattern. Every string is a valid one.
func New(pattern string) Glob {
	return Glob{text: pattern, parts: strings.Split(pattern, "*")}
}

func (g Glob) String() string { return g.text }

// Match reports whether the whole of s fits the pattern.
func (g Glob) Match(s string) bool {
	if len(g.parts) == 1 {
		return s == g.text
	}
	s, ok := strings.CutPrefix(s, g.parts[0])
	for _, part := range g.parts[1 : len(g.parts)-1] {
		if !ok {
			break
		}
		_, s, ok = strings.Cut(s, part)
	}
	return ok && strings.HasSuffix(s, g.last())
}

// Covers reports whether g matches everything that other matches.
func (g Glob) Covers(other Glob) bool { return g.Match(other.text) }

// Overlaps reports whether some string matches both patterns.
func (g Glob) Overlaps(other Glob) bool {
	if len(g.parts) == 1 || len(other.parts) == 1 {
		return g.Covers(other) || other.Covers(g)
	}
	return (strings.HasPrefix(g.parts[0], other.parts[0]) || strings.HasPrefix(other.parts[0], g.parts[0])) &&
		(strings.HasSuffix(g.last(), other.last()) || strings.HasSuffix(other.last(), g.last()))
}

func (g Glob) last() string { return g.parts[len(g.parts)-1] }

// List matches what any of its patterns matches.
type List []Glob

// Match reports whether any pattern matches s.
func (l List) Match(s string) bool {
	return slices.ContainsFunc(l, func(g Glob) bool { return g.Match(s) })
}

// Strings returns the patterns as they were written.
func (l List) Strings() (patterns []string) {
	for _, g := range l {
		patterns = append(patterns, g.text)
	}
	return patterns
}
