package policy

import (
	"slices"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

// This file holds the selector hints, which picks tools by the annotations that their server lists.

// hintSpellings returns the names of the hints, followed by the same as MCP spells them.
func hintSpellings() []string {
	spellings := slices.Clone(mcp.HintNames)
	for _, name := range mcp.HintNames {
		spellings = append(spellings, name+"Hint")
	}
	return spellings
}

func readHints(list conf.Node) (hints mcp.Hints) {
	spellings := hintSpellings()
	for _, n := range list.List() {
		if i := slices.Index(spellings, n.Choice(spellings...)); i >= 0 {
			hints |= 1 << (i % len(mcp.HintNames))
		}
	}
	return hints
}

// matchHints tests a request whose target the selector picks. Hints narrow only tool calls.
func (s *selector) matchHints(c *identity.Caller, unknown identity.Inputs) identity.Truth {
	if s.hints == 0 || c.Request.Method != mcp.ToolsCall || unknown&identity.OnCall != 0 {
		return identity.Yes
	}
	hints, listed := c.Hints()
	return identity.If(hints&s.hints != 0 || !listed && s.picksUnlisted)
}

// coversHints reports whether the selector's hints surely pick every tool that those of other do.
func (s *selector) coversHints(other *selector) bool {
	return s.hints == 0 || other.hints != 0 && other.hints&^s.hints == 0 && (s.picksUnlisted || !other.picksUnlisted)
}

func (s *selector) readsHints() bool { return s != nil && (s.hints != 0 || s.except.readsHints()) }

// ReadsHints reports whether the rule or one of its overrides picks tools by their annotations.
func (r *Rule) ReadsHints() bool {
	return r.selector.readsHints() ||
		slices.ContainsFunc(r.overrides, func(o override) bool { return o.selector.readsHints() })
}

// spellHints says what is known of the annotations of the tool that is called.
func spellHints(c *identity.Caller) string {
	hints, listed := c.Hints()
	switch {
	case !listed:
		return "no list has had the tool, so it counts as " + hints.String()
	case hints == 0:
		return "the tool has none"
	}
	return "the tool is " + hints.String()
}
