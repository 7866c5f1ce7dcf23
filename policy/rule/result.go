package rule

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"mcplimit/internal/catalog"
	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
)

func resultKind() *Kind {
	return &Kind{Name: "result", unit: octets, options: []string{"measure", "shrink", "notice", "page", "fragments"}, read: readResult}
}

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
		f := n.Fields("items", "argument")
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
	f := n.Fields("field", "argument", "next")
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
	f := n.Fields("drop", "shorten", "say")
	action := f.OneOf(n, "drop", "shorten")
	step := fit.Step{Shorten: action.Name == "shorten"}
	var names []string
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
			step.Paths, names = append(step.Paths, path), append(names, cmp.Or(path.String(), "the text"))
		}
	}
	verb := "Left out "
	if step.Shorten {
		verb = "Shortened "
	}
	step.Say = cmp.Or(f.Get("say").Text(), verb+strings.Join(names, ", ")+" to fit the size limit.")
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
			p.refuse(budget.badCursor("This cursor is not valid."))
		} else if budget.Cursor.Server() != "" && budget.Cursor.Continues() {
			p.Arguments, _ = rawjson.Set(c.Arguments().Raw, b.Fragments.Argument, budget.Cursor.Server())
		} else if budget.Cursor.Continues() {
			p.Arguments = rawjson.Drop(c.Arguments().Raw, b.Fragments.Argument)
		}
	}
	p.Budgets = append(p.Budgets, budget)
}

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

// Budget is a result limit as it applies to one call.
type Budget struct {
	*Limit
	*fit.Method
	Bytes  int
	Cursor fit.Cursor
}

// Ceiling returns the largest budget that the limit gives, as one that only
// passes or refuses. ok is false for other kinds, and for a limit that is lifted.
func (l *Limit) Ceiling() (ceiling Budget, ok bool) {
	var method *fit.Method
	switch b := l.behaviour.(type) {
	case *result:
		method = &b.Method
	case fragmented:
		method = &b.Method
	}
	bytes := l.Largest()
	if method == nil || bytes == Unlimited || l.Shadow {
		return Budget{}, false
	}
	return Budget{Limit: l, Method: &fit.Method{PerCopy: method.PerCopy}, Bytes: int(bytes)}, true
}

// Enforce returns the message, with its result at the given path brought within
// the budget, or else the refusal.
func (b *Budget) Enforce(message string, at rawjson.Path) (string, *refusal.Facts) {
	outcome := b.Fit(message, at, b.Bytes, b.Cursor)
	switch outcome.Verdict {
	case fit.Fits:
		return outcome.Message, nil
	case fit.ValueChanged:
		return "", b.badCursor("The value changed since its last part was read, so the parts would not join.")
	default:
	}
	f := b.TooLarge(b.Size(message, at), true)
	if outcome.Verdict == fit.PageTooLarge {
		f.Argument = b.Page.Argument
		f.Message = fmt.Sprintf("This page is too large for the limit %q (%s). Call again with %s %d or lower.", b.Rule, plural(int64(b.Bytes), "byte"), f.Argument, outcome.Items)
		if outcome.Items == 0 {
			f.Message = fmt.Sprintf("This page is too large even with no results, for the limit %q (%s). Narrow the request.", b.Rule, plural(int64(b.Bytes), "byte"))
		}
	}
	return "", f
}

// TooLarge returns the refusal of a result of this size or, unless exact, more.
func (b *Budget) TooLarge(size int, exact bool) *refusal.Facts {
	words := plural(int64(size), "byte")
	if !exact {
		words = "at least " + words
	}
	f := b.refuse(http.StatusRequestEntityTooLarge, int64(b.Bytes),
		"The call ran, but its result is %s, more than the limit %q allows (%s). Ask for less, with a narrower request or a smaller page.",
		words, b.Rule, plural(int64(b.Bytes), "byte"))
	f.Size = int64(size)
	return f
}

// badCursor uses the built-in shape: the rule's own is written for a result that is too large.
func (b *Budget) badCursor(cause string) *refusal.Facts {
	f := b.refuse(http.StatusConflict, int64(b.Bytes), "%s Start again without %s.", cause, b.Fragments.Argument)
	f.Shape, f.Argument = nil, b.Fragments.Argument.String()
	return f
}
