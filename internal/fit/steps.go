package fit

import (
	"cmp"
	"slices"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// This file holds the steps that are told their paths.

func (f *fitter) drop(d draft, step *Step, rest []Step) (draft, bool) {
	data, dropped := d.data, make([]bool, len(step.Paths))
	for i, path := range step.Paths {
		before := data.Len()
		for _, at := range f.result.Locate(path) {
			data[at.Doc] = rawjson.Drop(data[at.Doc], at.Path)
		}
		dropped[i] = data.Len() < before
	}
	if data.Len() == d.data.Len() {
		return f.apply(d, rest)
	}
	return f.shrink(d.with(data).saying(step.notice(func(i int) bool { return dropped[i] })), rest)
}

// shorten empties the step's values, goes on to later steps if that is not
// enough, and then gives the values all the room that is left.
func (f *fitter) shorten(d draft, step *Step, rest []Step) (draft, bool) {
	cuts := f.cutsOf(d.data, step.Paths...)
	if !slices.ContainsFunc(cuts, func(c *cut) bool { return !c.whole() }) {
		return f.apply(d, rest)
	}
	position := len(d.notices)
	d = d.saying("")
	isCut := func(path int) bool {
		return slices.ContainsFunc(cuts, func(c *cut) bool { return c.name[0] == path && !c.whole() })
	}
	build := func() draft {
		built := d.with(splice(d.data, cuts))
		built.notices = slices.Clone(d.notices)
		built.notices[position] = step.notice(isCut)
		return built
	}
	grown, ok := f.grow(search{cuts: cuts, how: evenItems, slack: f.slack()}, build)
	if ok {
		return grown, true
	}
	d, ok = f.apply(grown, rest)
	if !ok || d.shown != "" { // Auto has used the room, and has kept the rest of the data as it is now.
		return d, ok
	}
	cuts = survivors(f.cutsOf(d.data, step.Paths...), cuts)
	// Without the notice there may be room for all.
	for _, c := range cuts {
		c.kept = len(c.inside)
	}
	restored, ok := f.check(build())
	if ok {
		return restored, true
	}
	return f.grow(search{cuts: cuts, how: evenItems, slack: f.slack()}, build)
}

// slack returns the share of the budget that a step may leave unused. The last bytes of a budget
// take several more trials to fill, which is too slow for tokens.
func (f *fitter) slack() float64 {
	if f.Measure == Tokens {
		return 0.01
	}
	return 0
}

// cutsOf returns the strings and arrays at some paths, in the order of the data.
func (f *fitter) cutsOf(data mcp.Data, paths ...rawjson.Path) (cuts []*cut) {
	// Cuts and names are allocated in batches.
	var batch []cut
	var names []int
	for i, path := range paths {
		for _, at := range f.result.Locate(path) {
			rawjson.Walk(data[at.Doc], at.Path, func(value rawjson.Span, indexes []int) {
				if !value.Opens('"') && !value.Opens('[') {
					return
				}
				if len(batch) == cap(batch) {
					batch = make([]cut, 0, min(len(cuts)+4, 256))
					names = make([]int, 0, cap(batch)*(1+len(indexes)))
				}
				c, from := cutOf(at.Doc, value, characters), len(names)
				names = append(append(names, i), indexes...)
				c.name = names[from:]
				batch = append(batch, c)
				cuts = append(cuts, &batch[len(batch)-1])
			})
		}
	}
	slices.SortStableFunc(cuts, func(a, b *cut) int { return cmp.Or(a.doc-b.doc, a.place.Index-b.place.Index) })
	// Two paths can lead to one value, as a and result.a do in a wrapper.
	var ends [len(data)]int
	return slices.DeleteFunc(cuts, func(c *cut) bool {
		within := c.place.Index <= ends[c.doc]
		ends[c.doc] = max(ends[c.doc], c.place.End())
		return within
	})
}

// survivors gives the emptied values that later steps have left their first text back.
func survivors(left, all []*cut) []*cut {
	for _, c := range left {
		isSame := func(first *cut) bool { return first.doc == c.doc && slices.Equal(first.name, c.name) }
		i := slices.IndexFunc(all, isSame)
		if i >= 0 {
			c.inside, all = all[i].inside, all[i+1:]
		}
	}
	return left
}

// refusePage says how many of a page's items would fit, either as the server sent them or as the steps left them.
func (f *fitter) refusePage(whole, shrunk draft) Outcome {
	outcome, sent := Outcome{Verdict: TooLarge}, 0
	for _, d := range []draft{shrunk, whole} {
		cuts := f.cutsOf(d.data, f.Page.Items)
		if len(cuts) == 0 || !cuts[0].isList() {
			continue
		}
		page := cuts[:1]
		f.grow(search{cuts: page}, func() draft { return d.with(splice(d.data, page)) })
		outcome = Outcome{Verdict: PageTooLarge, Items: max(outcome.Items, page[0].items())}
		page[0].scanPast(len(page[0].inside))
		sent = len(page[0].ends)
	}
	// A text of its own may be what leaves no room. It is likely to list the items, and to be shorter with fewer.
	if outcome.Verdict == PageTooLarge && outcome.Items == 0 && len(whole.data[mcp.Texts]) > f.smallest()/2 {
		outcome.Items = min(sent*f.room(2)/whole.data.Len(), sent/2)
		if outcome.Items == 0 {
			outcome.Verdict = TooLarge
		}
	}
	return outcome
}
