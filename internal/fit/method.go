package fit

import (
	"cmp"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// Method says how a result is measured and what may be done to one that is too large.
type Method struct {
	Scale
	Steps     []Step
	Notice    rawjson.Path // the member that says what the steps did
	Page      *Page
	Fragments *Fragments
	// Added are the members that may have been put beside the server's data before Fit sees it.
	Added []rawjson.Path
}

// Action is what a step does.
type Action uint8

// The actions.
const (
	Drop    Action = iota // the values at its paths
	Shorten               // the strings and arrays at its paths
	Auto                  // whatever is large. Only the last step can do this.
)

// Step is one way to make a result smaller.
type Step struct {
	Action Action
	Paths  []rawjson.Path
	// Say is its notice. Without one, a sentence names the paths that it changed.
	Say string
}

func (s *Step) notice(changed func(path int) bool) string {
	var names []string
	for i, path := range s.Paths {
		if changed(i) {
			names = append(names, cmp.Or(path.String(), "the text"))
		}
	}
	switch {
	case names == nil:
		return ""
	case s.Say != "":
		return s.Say
	case s.Action == Shorten:
		return "Shortened " + strings.Join(names, ", ") + " to fit the size limit."
	}
	return "Left out " + strings.Join(names, ", ") + " to fit the size limit."
}

// Page names a list that is never cut, and the argument that sets its length.
type Page struct {
	Items    rawjson.Path
	Argument string
}

// Flexible reports whether the method needs the whole of a result that is too large.
func (m *Method) Flexible() bool { return len(m.Steps) > 0 || m.Page != nil || m.Fragments != nil }

// Automatic reports whether the method's last step is Auto.
func (m *Method) Automatic() bool { return len(m.Steps) > 0 && m.Steps[len(m.Steps)-1].Action == Auto }

// paths returns every path that the method names in the data.
func (m *Method) paths() (all []rawjson.Path) {
	for i := range m.Steps {
		all = append(all, m.Steps[i].Paths...)
	}
	if m.Page != nil {
		all = append(all, m.Page.Items)
	}
	if m.Fragments != nil {
		all = append(all, m.Fragments.Field)
	}
	return all
}

// source says which texts the paths lead into. A file that happens to be JSON stays text unless a path needs it.
func source(paths []rawjson.Path) mcp.Source {
	switch {
	case len(paths) == 0:
		return mcp.NoText
	case slices.ContainsFunc(paths, func(path rawjson.Path) bool { return len(path) > 0 }):
		return mcp.AnyText
	}
	return mcp.TextBlocks
}
