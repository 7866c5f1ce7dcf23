package rule

import (
	"cmp"
	"slices"

	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/schema"
)

// This file reads what a result rule may do to a result that is too large.

const auto = "auto"

var (
	stepFields = schema.Fields{
		schema.Optional("drop", schema.Texts, "Paths that are left out."),
		schema.Optional("shorten", schema.Texts, "Strings or arrays of which as much is kept as fits."),
		schema.Optional("say", schema.Text, "The notice for this step."),
	}
	pageFields = schema.Fields{
		schema.Required("items", schema.Text, "The path of the page's list."),
		schema.Optional("argument", schema.Text, "The argument that sets its length. The default is limit."),
	}
	fragmentFields = schema.Fields{
		schema.Required("field", schema.Text, "The path of the long string."),
		schema.Optional("argument", schema.Text, "The argument that takes the cursor. The default is cursor."),
		schema.Optional("next", schema.Text, "The member that gives the cursor. The default is nextCursor."),
	}
)

// readShrinking sets a method's page, fragments and steps.
func readShrinking(f conf.Fields, m *fit.Method) {
	var whole []rawjson.Path // what no step may cut
	if f.Has("page") {
		m.Page = readPage(f.Get("page"))
		whole = append(whole, m.Page.Items)
	}
	if f.Has("fragments") {
		m.Fragments = readFragments(f.Get("fragments"))
		whole = append(whole, m.Fragments.Field, m.Fragments.Next)
		if m.Page != nil {
			f.Key("fragments").Errorf("a result is either a page or sent in fragments; remove one of the two")
		}
	}
	steps := f.Get("shrink").List()
	for i, n := range steps {
		switch {
		case n.IsMap():
			m.Steps = append(m.Steps, readStep(n, whole))
		case !n.Is(auto):
			n.Errorf("a step is auto, {drop: PATH} or {shorten: PATH}")
		case i < len(steps)-1:
			n.Errorf("auto makes a result fit, so no step can follow it; put it last")
		case whole == nil: // Otherwise page or fragments says how to go on, as an override of a rule with auto may.
			m.Steps = append(m.Steps, fit.Step{Action: fit.Auto})
		}
	}
}

func readPage(n conf.Node) *fit.Page {
	f := n.Fields(pageFields.Names()...)
	page := &fit.Page{Items: f.Need(n, "items", "hits").Path(), Argument: cmp.Or(f.Get("argument").Text(), "limit")}
	if page.Items.Many() {
		f.Get("items").Errorf("name the list itself, without #")
	}
	return page
}

func readFragments(n conf.Node) *fit.Fragments {
	f := n.Fields(fragmentFields.Names()...)
	fragments := &fit.Fragments{
		Field: f.Need(n, "field", "content").Path(), Argument: f.Get("argument").Member(), Next: f.Get("next").Member(),
	}
	if fragments.Field.Many() {
		f.Get("field").Errorf("fragments are cut from one string; name it without #")
	}
	if fragments.Argument == nil {
		fragments.Argument = rawjson.Path{"cursor"}
	}
	if fragments.Next == nil {
		fragments.Next = rawjson.Path{"nextCursor"}
	}
	if fragments.Next.Contains(fragments.Field) {
		n.Errorf("the cursor would overwrite the field; give next another name")
	}
	return fragments
}

func readStep(n conf.Node, whole []rawjson.Path) fit.Step {
	f := n.Fields(stepFields.Names()...)
	action := f.OneOf(n, "drop", "shorten")
	step := fit.Step{Say: f.Get("say").Text()}
	if action.Name == "shorten" {
		step.Action = fit.Shorten
	}
	for _, item := range action.Value.List() {
		switch path := item.Path(); {
		case path == nil:
		case len(path) == 0 && step.Action == fit.Drop:
			item.Errorf("the whole result cannot be dropped; name a member, or use shorten")
		case slices.ContainsFunc(whole, func(kept rawjson.Path) bool { return kept != nil && cuts(path, kept) }):
			item.Errorf("this would cut what page or fragments must keep whole, " +
				"and the cursor would skip what was left out; remove the step")
		case slices.ContainsFunc(step.Paths, func(other rawjson.Path) bool { return overlap(other, path) }):
			item.Errorf("this path overlaps another of the same step; give each a step of its own")
		default:
			step.Paths = append(step.Paths, path)
		}
	}
	return step
}

// cuts reports whether a step on path would cut the list or string at kept.
func cuts(path, kept rawjson.Path) bool {
	if len(path) == 0 {
		return leadsInto(path, kept)
	}
	path, kept = mcp.InWrapper(path), mcp.InWrapper(kept)
	return path.Contains(kept) || slices.Equal(path, kept.Join(rawjson.Each))
}

func overlap(a, b rawjson.Path) bool { return leadsInto(a, b) || leadsInto(b, a) }

// leadsInto reports whether inner can be outer or a part of it. A step acts on
// "." only where that is a text or an array, perhaps in a {"result": …} wrapper.
func leadsInto(outer, inner rawjson.Path) bool {
	return outer.Contains(inner) &&
		(len(outer) > 0 || len(inner) == 0 || inner[0] == rawjson.Each || inner[0] == "result")
}
