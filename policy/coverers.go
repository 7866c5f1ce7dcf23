package policy

import (
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
)

// coverers files selectors under what a request must have for them to pick it,
// so that those which could cover another are found without trying all.
type coverers map[clue][]*selector

// clue is the value of an identity or, with identity.None, how a target's name begins.
type clue struct {
	ref  identity.Ref
	text string
}

// targets returns the patterns of the selector's tools, other methods and paths.
func (s *selector) targets() (patterns []string) {
	patterns = s.toolGlobs().Strings()
	for _, g := range s.methods {
		if g.String() != mcp.ToolsCall {
			patterns = append(patterns, g.String())
		}
	}
	for _, p := range s.paths {
		patterns = append(patterns, p.path.String())
	}
	return patterns
}

// add files s under its targets, or under the values of one term, whichever is least crowded.
func (c coverers) add(s *selector) {
	if s.except != nil { // it surely covers nothing
		return
	}
	var best []clue
	for _, pattern := range s.targets() {
		start, _, _ := strings.Cut(pattern, "*")
		best = append(best, clue{identity.None, start})
	}
	for _, term := range s.when {
		if term.HasNetworks() { // it also covers values that it does not list
			continue
		}
		clues := make([]clue, len(term.Values))
		for i, value := range term.Values {
			clues[i] = clue{term.Ref, value}
		}
		if c.crowd(clues) <= c.crowd(best) {
			best = clues
		}
	}
	if best == nil {
		best = []clue{{identity.None, ""}}
	}
	for _, k := range best {
		c[k] = append(c[k], s)
	}
}

func (c coverers) crowd(clues []clue) (most int) {
	for _, k := range clues {
		most = max(most, len(c[k]))
	}
	return most
}

// cover reports whether one of the selectors surely picks all that piece does.
func (c coverers) cover(piece *selector) bool {
	under := func(k clue) bool {
		return slices.ContainsFunc(c[k], func(s *selector) bool { return s.covers(piece) })
	}
	// Whatever covers the piece covers its first target. A path also matches with a slash after it.
	name := append(piece.targets(), "")[0] + "/"
	for length := range len(name) + 1 {
		if under(clue{identity.None, name[:length]}) {
			return true
		}
	}
	return slices.ContainsFunc(piece.when, func(t identity.Term) bool { return len(t.Values) > 0 && under(clue{t.Ref, t.Values[0]}) })
}
