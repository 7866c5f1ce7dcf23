package fit

import (
	"fmt"
	"slices"
	"strings"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// This file finds the cuts of the step Auto.

const (
	// SmallValue is the most bytes, as written, of a value that Auto never cuts.
	SmallValue = 128
	// fewMembers is the most members of an object that Auto takes for a record. A larger one may be a
	// map, which loses members from its end. A record does so only if nothing else makes the result fit.
	fewMembers = 32

	// deepest bounds how far Auto descends. What is deeper is kept or cut as one value.
	deepest = 24
	// mostOpenings bounds how often Auto goes into JSON that is inside a string.
	mostOpenings = 3
	// autoSlack is the share of the budget that Auto may leave unused, which spares it trials.
	autoSlack = 0.05
	// UsualPerToken is about how many bytes a token of data stands for.
	UsualPerToken = 4
)

// unavailable ends a notice that has no cursor.
const unavailable = "The rest is not available, so ask for less to see it."

// auto cuts whatever is large. It tries ways that keep less of the data's shape until one leaves room.
func (f *fitter) auto(d draft) (draft, bool) {
	room := f.room(UsualPerToken)
	if f.Measure == Message && f.result.Structured() != "" && (f.result.HasCopy() || f.result.HasMirror()) {
		room /= 2
	}
	for doc := range d.data {
		d.data[doc] = rawjson.Plain(d.data[doc])
	}
	closed := f.opened
	try := func(way finder) (draft, []*cut, bool) {
		way.room = room
		for doc := range closed {
			f.opened[doc] = closed[doc].Clone()
		}
		data, cuts := f.findCuts(d.data, way)
		fitted, ok := f.cutAll(d.with(data), cuts)
		return fitted, cuts, ok
	}
	usual := finder{opensStrings: true, enters: hugeItems, few: fewMembers, largeMap: room / 2}
	fitted, cuts, ok := try(usual)
	// Sizes in bytes are only a guess at what fits. A list of which nothing does is worth a second try.
	showsNothing := func(c *cut) bool { return c.isList() && c.before+c.kept == 0 }
	if ok && (!slices.ContainsFunc(cuts, showsNothing) || f.load(fitted.message) > 0.5) {
		return fitted, true
	}
	for _, way := range []finder{
		{opensStrings: true, enters: firstItems, few: fewMembers, largeMap: room / 2},
		{opensStrings: true, few: fewMembers},
		{opensStrings: true, few: fewMembers, dropsTexts: true},
		// A tree of small objects has nothing else to lose than members.
		{opensStrings: true, enters: hugeItems, few: 1, largeMap: room / 2},
		{opensStrings: true, few: 1},
		{few: fewMembers},
	} {
		fitted, cuts, ok = try(way)
		if ok && (!way.dropsTexts || !slices.ContainsFunc(cuts, showsNothing)) {
			return fitted, true
		}
	}
	f.opened = closed
	return d, false
}

// cutAll keeps as much of the cuts as fits, and notes what is left to be kept.
func (f *fitter) cutAll(d draft, cuts []*cut) (draft, bool) {
	values := make([]value, len(cuts))
	for i, c := range cuts {
		values[i] = value{cut: c, result: f.result}
	}
	fitted, ok := f.grow(search{cuts: cuts, how: evenBytes, slack: autoSlack}, func() draft {
		built := d.with(splice(d.data, cuts))
		built.shown = shown(values)
		return built
	})
	f.rest = nil
	if ok && fitted.shown != "" {
		f.rest = func() []Section { return sections(d.data, values) }
	}
	return fitted, ok
}

// findCuts returns the cuts of some data, and that data with the strings opened that hold large JSON.
func (f *fitter) findCuts(data mcp.Data, way finder) (mcp.Data, []*cut) {
	var all []*cut
	for doc := range data {
		cuts := way.find(doc, data[doc])
		for opening := 0; way.opensStrings && opening < mostOpenings; opening++ {
			var edits []rawjson.Edit
			for _, c := range cuts {
				quoted := rawjson.Span{Raw: data[doc][c.place.Index-1 : c.place.End()+1], Index: c.place.Index - 1}
				if c.isList() {
					continue
				}
				held := f.opened[doc].Open(c.path, quoted.Raw, mcp.ReplyDepth)
				if held != "" {
					edits = append(edits, rawjson.Edit{Old: quoted, New: rawjson.Plain(held)})
				}
			}
			if len(edits) == 0 {
				break
			}
			data[doc] = rawjson.Splice(data[doc], edits...)
			cuts = way.find(doc, data[doc])
		}
		all = append(all, cuts...)
	}
	queueTexts(all, way.room)
	return data, all
}

// queueTexts makes each long text wait for the one before it, so that texts are read in their order.
func queueTexts(cuts []*cut, room int) {
	var previous *cut
	for _, c := range cuts {
		if c.doc != mcp.Texts || len(c.path) != 1 || c.isList() || len(c.inside) <= room/4 {
			continue
		}
		if previous != nil {
			previous.then, c.waits = c, true
		}
		previous = c
	}
}

// entering says inside which item of a list a finder looks for cuts.
type entering uint8

const (
	noItems    entering = iota
	hugeItems           // one of the first, if it is larger than the whole budget
	firstItems          // the very first, unless it is small
)

// finder looks through one document for what can be cut.
type finder struct {
	// opensStrings treats a string that holds JSON as that JSON, and not as text.
	opensStrings bool
	enters       entering
	// dropsTexts takes even a few texts for a list, which loses whole blocks from its end.
	dropsTexts bool
	// An object of more than few members loses some, if more than largeMap bytes of it would stay.
	few, largeMap int
	// room is about how many bytes of data fit.
	room int

	doc  int
	cuts []*cut
}

func (n finder) find(doc int, text string) []*cut {
	n.doc = doc
	s := rawjson.Scan(text)
	if doc == mcp.Texts && !n.dropsTexts && len(rawjson.Elements(text)) <= fewMembers {
		for i := range s.Elements {
			n.visit(&s, 0, rawjson.Path{rawjson.Index(i)})
		}
	} else {
		n.visit(&s, 0, nil)
	}
	return n.cuts
}

// visit passes a value whose text begins at base in the document, and adds its cuts.
// It returns about how many bytes the value needs to be of any use.
func (n *finder) visit(s *rawjson.Scanner, base int, path rawjson.Path) (least int) {
	start, earlier, count := s.At(), len(n.cuts), 0
	if s.Opens('{') && len(path) < deepest {
		for name, key := range s.Members {
			least += len(key.Raw) + len(":,") + n.visit(s, base, append(path, name))
			count++
		}
		// The outermost object has the totals and cursors, so it is a map only if it has many members.
		if count <= n.few || len(path) == 0 && count <= fewMembers || least <= n.largeMap {
			return least
		}
		n.cuts = n.cuts[:earlier]
	} else {
		s.Skip()
	}
	found := s.Since(start)
	found.Index += base
	if len(found.Raw) <= SmallValue || count == 0 && !found.Opens('"') && !found.Opens('[') {
		return len(found.Raw)
	}
	c := cutOf(n.doc, found, lines)
	c.path = slices.Clone(path)
	least = SmallValue
	if c.isList() && n.enters != noItems && len(path) < deepest {
		least += n.enter(&c)
	}
	if c.inside != "" {
		n.cuts = append(n.cuts, &c)
	}
	return least
}

// enter looks at the first items of a list. If one of them is too large, it stays
// along with those before it, and gets cuts of its own. The list's cut is then the items after it.
func (n *finder) enter(list *cut) (least int) {
	start, end := list.around(n.room / 2)
	isLarge := end-start > n.room
	if n.enters == firstItems {
		start, end = list.around(0)
		isLarge = end > n.room/8
	}
	if !isLarge {
		return 0
	}
	list.kept = start
	index, item := list.items(), list.valueAfter(start)
	list.kept = 0
	step := rawjson.Index(index)
	if list.grain == members {
		step = rawjson.Unquote(strings.TrimPrefix(list.inside[start:item.Index-len(":")], ","))
	}
	s, earlier := rawjson.Scan(item.Raw), len(n.cuts)
	least = n.visit(&s, list.place.Index+item.Index, list.path.Join(step))
	if least > n.room/2 {
		n.cuts = n.cuts[:earlier]
		return 0
	}
	list.inside, list.before, list.ends = list.inside[end:], index+1, nil
	list.place = rawjson.Span{Raw: list.inside, Index: list.place.Index + end}
	return start + least
}

// autoNotice returns the notice that says what is shown, and how to read on.
func (f *fitter) autoNotice(shown string) string {
	if f.more == nil {
		return fmt.Sprintf("Shortened to fit the size limit: %s. %s", shown, unavailable)
	}
	return fmt.Sprintf("Shortened to fit the size limit: %s. %s", shown, readOn(f.more.Tool, f.more.Cursor))
}

func readOn(tool, cursor string) string {
	return fmt.Sprintf("To read on, call %s with cursor %s (add find to search the whole result).", tool, cursor)
}
