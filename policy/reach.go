package policy

import (
	"slices"

	"mcplimit/internal/glob"
	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

// checkReach complains of an override that no request can reach: one outside
// its rule, or hidden by the rule's except or by earlier overrides.
func (r *Rule) checkReach(at conf.Node, override *selector, earlier *earlierOverrides, identities *identity.Table) {
	if !r.selector.overlaps(override) || r.everywhere && override.paths != nil && override.tools == nil && override.methods == nil {
		at.Errorf("this override can never match, because it picks nothing that its rule does; widen the rule, or make it a rule of its own")
		return
	}
	if identities.Contradicts(r.selector.when, override.when) {
		at.Errorf("this override can never match, because its when contradicts the rule's; widen the rule or, if the identity has several values, name it in the plural")
		return
	}
	pieces := override.pieces()
	if len(pieces) == 0 {
		return
	}
	reachable := slices.ContainsFunc(pieces, func(piece selector) bool {
		if piece.open() {
			piece.tools, piece.methods, piece.paths = r.selector.tools, r.selector.methods, r.selector.paths
		}
		piece.when = slices.Concat(piece.when, r.selector.when)
		return r.selector.overlaps(&piece) && !r.selector.except.covers(&piece) && !override.except.covers(&piece) && !earlier.cover(&piece)
	})
	if !reachable {
		at.Errorf("this override can never match, because an earlier override or an except takes all that it picks; move it up or remove it")
	}
}

// toolGlobs returns the tools whose calls the selector picks.
func (s *selector) toolGlobs() glob.List {
	if s.tools == nil && (s.open() || s.methods.Match(mcp.ToolsCall)) {
		return glob.List{glob.New("*")}
	}
	return s.tools
}

// covers reports whether s surely picks every request that other picks.
func (s *selector) covers(other *selector) bool {
	if s == nil || s.except != nil || !other.when.Implies(s.when) || !s.coversHints(other) {
		return false
	}
	if s.open() || other.open() {
		return s.open()
	}
	onlyCalls := func(g glob.Glob) bool { return g.String() == mcp.ToolsCall }
	return all(other.toolGlobs(), s.toolGlobs(), glob.Glob.Covers) &&
		all(slices.DeleteFunc(slices.Clone(other.methods), onlyCalls), s.methods, glob.Glob.Covers) &&
		all(other.paths, s.paths, pathPattern.covers)
}

// overlaps reports whether some target is picked by both.
func (s *selector) overlaps(other *selector) bool {
	methods := func(a, b glob.Glob) bool {
		return a.Overlaps(b) && a.String() != mcp.ToolsCall && b.String() != mcp.ToolsCall
	}
	return s.open() || other.open() || some(s.toolGlobs(), other.toolGlobs(), glob.Glob.Overlaps) ||
		some(s.methods, other.methods, methods) || some(s.paths, other.paths, pathPattern.overlaps)
}

// pieces splits the selector into ones with a single target and single values,
// which together pick the same requests or more.
func (s *selector) pieces() (pieces []selector) {
	const most = 1000
	for _, g := range s.toolGlobs() {
		pieces = append(pieces, selector{tools: glob.List{g}, hints: s.hints})
	}
	for _, g := range s.methods {
		if g.String() != mcp.ToolsCall {
			pieces = append(pieces, selector{tools: glob.List{}, methods: glob.List{g}})
		}
	}
	for _, p := range s.paths {
		pieces = append(pieces, selector{paths: []pathPattern{p}})
	}
	if s.open() {
		pieces = []selector{{}}
	}
	for _, clause := range s.when {
		var split []selector
		for _, piece := range pieces {
			if clause.Among != nil {
				piece.when = append(slices.Clip(piece.when), clause)
				split = append(split, piece)
			}
			for values := range slices.Chunk(clause.Values, max(1, len(pieces)*len(clause.Values)/most)) {
				narrow := piece
				narrow.when = append(slices.Clip(piece.when), identity.Clause{Ref: clause.Ref, Values: values})
				split = append(split, narrow)
			}
		}
		pieces = split
	}
	return pieces
}

// all reports whether each of narrow is covered by one of wide.
func all[N, W any](narrow []N, wide []W, covers func(W, N) bool) bool {
	return !slices.ContainsFunc(narrow, func(n N) bool { return !some(wide, []N{n}, covers) })
}

// some reports whether any pair is related.
func some[A, B any](as []A, bs []B, related func(A, B) bool) bool {
	return slices.ContainsFunc(as, func(a A) bool {
		return slices.ContainsFunc(bs, func(b B) bool { return related(a, b) })
	})
}
