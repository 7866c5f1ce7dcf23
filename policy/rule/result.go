package rule

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mcplimit/internal/catalog"
	"mcplimit/internal/fit"
	"mcplimit/internal/markdown"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/schema"
)

func resultKind() *Kind {
	return &Kind{
		Name: "result", Traits: LimitsResult | NeedsResult, unit: octets, value: schema.Size, read: readResult,
		options: schema.Fields{
			schema.Optional("measure", schema.Choice("message", "copy"), "Whether the whole JSON-RPC message is measured, or each copy of the data on its own."),
			schema.Optional("shrink", schema.List(stepFields.Object("drop", "shorten")), "Steps that are taken in order until the result fits."),
			schema.Optional("notice", schema.Text, "The member that says what the steps did. The default is notice."),
			schema.Optional("page", pageFields.Object(), "The items are never cut: a page that is too large is refused with the length that fits."),
			schema.Optional("fragments", fragmentFields.Object(), "Sends a long string in parts. For tools that only read."),
		},
		doc:   "A budget on the bytes of a result.",
		Topic: "Result size", About: "A result is never just cut off. One that is too large is refused, unless it can be made to fit as described here.",
	}
}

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

type result struct{ fit.Method }

// fragmented is a result that also adds an argument to its tools.
type fragmented struct{ *result }

func readResult(s *settings) behaviour {
	b := &result{fit.Method{PerCopy: s.fields.Get("measure").Choice("message", "copy") == "copy", Notice: rawjson.Path{"notice"}}}
	if path := s.fields.Get("notice").Member(); path != nil {
		b.Notice = path
	}
	b.Added = append(slices.Clip(s.Reported), b.Notice)
	var whole []rawjson.Path // what no step may cut
	if n := s.fields.Get("page"); n.Present() {
		f := n.Fields(pageFields.Names()...)
		b.Page = &fit.Page{Items: f.Need(n, "items", "hits").Path(), Argument: cmp.Or(f.Get("argument").Text(), "limit")}
		if whole = append(whole, b.Page.Items); b.Page.Items.Many() {
			f.Get("items").Errorf("name the list itself, without #")
		}
	}
	if n := s.fields.Get("fragments"); n.Present() {
		b.Fragments = readFragments(n)
		if whole = append(whole, b.Fragments.Field, b.Fragments.Next); b.Page != nil {
			s.fields.Key("fragments").Errorf("a result is either a page or sent in fragments; remove one of the two")
		}
	}
	for _, n := range s.fields.Get("shrink").List() {
		b.Steps = append(b.Steps, readStep(n, whole))
	}
	if b.Fragments != nil {
		return fragmented{b}
	}
	return b
}

func readFragments(n conf.Node) *fit.Fragments {
	f := n.Fields(fragmentFields.Names()...)
	fragments := &fit.Fragments{Field: f.Need(n, "field", "content").Path(), Argument: f.Get("argument").Member(), Next: f.Get("next").Member()}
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
	step := fit.Step{Shorten: action.Name == "shorten", Say: f.Get("say").Text()}
	for _, item := range action.Value.List() {
		switch path := item.Path(); {
		case path == nil:
		case len(path) == 0 && !step.Shorten:
			item.Errorf("the whole result cannot be dropped; name a member, or use shorten")
		case slices.ContainsFunc(whole, func(kept rawjson.Path) bool { return kept != nil && cuts(path, kept) }):
			item.Errorf("this would cut what page or fragments must keep whole, and the cursor would skip what was left out; remove the step")
		case slices.ContainsFunc(step.Paths, func(other rawjson.Path) bool { return leadsInto(other, path) || leadsInto(path, other) }):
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

// leadsInto reports whether inner can be outer or a part of it. A step acts on
// "." only where that is a text or an array, perhaps in a {"result": …} wrapper.
func leadsInto(outer, inner rawjson.Path) bool {
	return outer.Contains(inner) && (len(outer) > 0 || len(inner) == 0 || inner[0] == rawjson.Each || inner[0] == "result")
}

func (b *result) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	budget := Budget{Limit: l, Method: &b.Method, Bytes: int(n)}
	if n == 0 {
		p.refuse(budget.TooLarge(0, true))
		return
	}
	if b.Fragments != nil && !l.Shadow {
		var err error
		if budget.Cursor, err = fit.ParseCursor(c.Argument(b.Fragments.Argument)); err != nil {
			p.refuse(budget.badCursor(cursorInvalid))
		} else if budget.Cursor.Server() != "" && budget.Cursor.Continues() {
			p.Arguments, _ = rawjson.Set(c.Arguments().Raw, b.Fragments.Argument, budget.Cursor.Server())
		} else if budget.Cursor.Continues() {
			p.Arguments = rawjson.Drop(c.Arguments().Raw, b.Fragments.Argument)
		}
	}
	p.Budgets = append(p.Budgets, budget)
}

func (b *result) method() *fit.Method { return &b.Method }

func (b *result) widen(e *catalog.Edits) {
	const text = `{"type":"string"}`
	for _, step := range b.Steps {
		if step.Shorten {
			e.Shortened = append(e.Shortened, step.Paths...)
		} else {
			e.Dropped = append(e.Dropped, step.Paths...)
		}
	}
	if len(b.Steps) > 0 {
		e.Members = append(e.Members, catalog.Member{Path: b.Notice, Schema: text})
	}
	if b.Fragments != nil {
		e.Shortened = append(e.Shortened, b.Fragments.Field)
		e.Members = append(e.Members, catalog.Member{Path: b.Fragments.Next, Schema: text})
	}
}

func (b fragmented) show(_ *identity.Caller, e *catalog.Edits) {
	description := fmt.Sprintf("A long value comes in parts. To get the next, repeat the call with the %s of the last result here.", b.Fragments.Next)
	e.Arguments = append(e.Arguments, catalog.Member{
		Path:   b.Fragments.Argument,
		Schema: `{"type":"string","maxLength":` + strconv.Itoa(fit.MaxCursor) + `,"description":` + rawjson.Quote(description) + `}`,
	})
}

func (b *result) describe(l *Limit, n int64, _ Audience) Description {
	d, budget, size := Description{Limit: SizeWords(n)}, Budget{Limit: l, Method: &b.Method, Bytes: int(n)}, int(n)+1
	if n == 0 {
		size = 0 // the call is not made
	}
	d.refuses("The result is too large", budget.TooLarge(size, true))
	if b.PerCopy {
		d.note("`structuredContent` and the text are each measured on their own.")
	} else {
		d.note("The whole JSON-RPC message is measured.")
	}
	var steps []string
	for _, step := range b.Steps {
		verb := "leaves out "
		if step.Shorten {
			verb = "shortens "
		}
		steps = append(steps, verb+pathWords(step.Paths...))
	}
	if len(steps) > 0 {
		d.note("To fit, it %s, and says so in %s.", strings.Join(steps, ", then "), pathWords(b.Notice))
	}
	if b.Page != nil {
		const fitting = 7
		d.note("A page of %s is never cut short: one that is too large is refused, and you can ask for a lower %s.", pathWords(b.Page.Items), markdown.Code(b.Page.Argument))
		d.refuses("The page is too large", budget.pageTooLarge(size, fitting))
		d.refuses("Not even one item of the page fits", budget.pageTooLarge(size, 0))
	}
	if f := b.Fragments; f != nil {
		d.note("If %s is long it comes in parts: pass %s back as %s, and join them.", pathWords(f.Field), pathWords(f.Next), pathWords(f.Argument))
		d.refuses("The cursor of a part is not valid", budget.badCursor(cursorInvalid))
		d.refuses("The value changed between two parts", budget.badCursor(cursorStale))
	}
	return d
}

func pathWords(paths ...rawjson.Path) string {
	words := make([]string, len(paths))
	for i, path := range paths {
		if words[i] = "the text"; len(path) > 0 {
			words[i] = markdown.Code(path.String())
		}
	}
	return markdown.List(words, "and")
}
