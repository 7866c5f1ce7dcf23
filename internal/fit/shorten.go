package fit

import (
	"slices"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// shorten empties the step's values, goes on to later steps if that is not
// enough, and then gives the values all the room that is left.
func (f *fitter) shorten(d draft, step Step, rest []Step) (draft, bool) {
	base, cuts := d.data, f.cutsOf(d.data, step)
	emptied := splice(base, cuts, (*cut).inside)
	if len(emptied) == len(base) {
		return f.shrink(d, rest)
	}
	position := len(d.notices)
	isCut := func(path int) bool {
		return slices.ContainsFunc(cuts, func(c *cut) bool { return c.name[0] == path && !c.whole() })
	}
	d = d.with(emptied).saying(step.notice(isCut))
	size, ok := f.measure(d)
	if !ok {
		if d, ok = f.shrink(d, rest); !ok {
			return d, false
		}
		base, cuts = d.data, survivors(f.cutsOf(d.data, step), cuts)
		restored := draft{
			data:    splice(base, cuts, func(c *cut) string { return rawjson.Inside(c.raw) }),
			notices: slices.Delete(slices.Clone(d.notices), position, position+1),
		}
		if f.fits(restored) {
			return restored, true
		}
		size = f.size(d)
	}
	for {
		f.fill(size, cuts)
		d = d.with(splice(base, cuts, (*cut).inside))
		// What has come out whole leaves the notice, which makes more room.
		notice := step.notice(isCut)
		if notice == d.notices[position] || !slices.ContainsFunc(cuts, func(c *cut) bool { return !c.whole() }) {
			return d, true
		}
		d.notices[position] = notice
		size = f.size(d)
		for _, c := range cuts {
			c.full = false
		}
	}
}

// cut is a string or an array of which a growing beginning is kept.
type cut struct {
	raw   string
	place rawjson.Span // its inside, in the data
	// name is the path's number and the indexes on it. Later steps do not change
	// it, since they only remove members and the ends of arrays.
	name  []int
	kept  int  // bytes of the inside
	taken int  // elements kept
	ahead int  // bytes that the next turn takes, or 0 if that is not yet known
	full  bool // nothing more fits
}

// cutsOf returns the strings and arrays at the step's paths, in the order of the data.
func (f *fitter) cutsOf(data string, step Step) (cuts []*cut) {
	// Cuts and names are allocated in batches.
	var batch []cut
	var names []int
	for i, path := range step.Paths {
		rawjson.Walk(data, f.result.Locate(path), func(value rawjson.Span, indexes []int) {
			if !value.Opens('"') && !value.Opens('[') {
				return
			}
			if len(batch) == cap(batch) {
				batch = make([]cut, 0, min(len(cuts)+4, 256))
				names = make([]int, 0, cap(batch)*(1+len(indexes)))
			}
			from := len(names)
			names = append(append(names, i), indexes...)
			batch = append(batch, cut{raw: value.Raw, place: value.Inside(), name: names[from:]})
			cuts = append(cuts, &batch[len(batch)-1])
		})
	}
	slices.SortStableFunc(cuts, func(a, b *cut) int { return a.place.Index - b.place.Index })
	end := 0
	return slices.DeleteFunc(cuts, func(c *cut) bool { // in a wrapper, a and result.a are the same
		within := c.place.Index <= end
		end = max(end, c.place.End())
		return within
	})
}

// survivors gives the emptied values that later steps have left their first text back.
func survivors(left, all []*cut) []*cut {
	for _, c := range left {
		if i := slices.IndexFunc(all, func(first *cut) bool { return slices.Equal(first.name, c.name) }); i >= 0 {
			c.raw, all = all[i].raw, all[i+1:]
		}
	}
	return left
}

func splice(data string, cuts []*cut, inside func(*cut) string) string {
	edits := make([]rawjson.Edit, len(cuts))
	for i, c := range cuts {
		edits[i] = rawjson.Edit{Old: c.place, New: inside(c)}
	}
	return rawjson.Splice(data, edits...)
}

func (c *cut) inside() string { return c.raw[1 : 1+c.kept] }

func (c *cut) isArray() bool { return c.raw[0] == '[' }

func (c *cut) whole() bool { return c.kept == len(c.raw)-2 }

func (c *cut) done() bool { return c.full || c.whole() }

// next returns the next element with its comma, or about n bytes of a string.
func (c *cut) next(n int) string {
	rest := rawjson.Inside(c.raw)[c.kept:]
	if !c.isArray() {
		c.ahead = rawjson.CharsUpTo(rest, n)
	} else if comma := min(c.taken, 1); c.ahead == 0 {
		s := rawjson.Scan(rest[comma:])
		c.ahead = comma + s.Skip().End()
	}
	return rest[:c.ahead]
}

// take keeps what next has returned.
func (c *cut) take() { c.kept, c.taken, c.ahead = c.kept+c.ahead, c.taken+1, 0 }

// fill grows the cuts in turns, from a message of the given size, until nothing
// more fits. In a turn each array takes one element and each string the same
// number of bytes, so they end up even.
func (f *fitter) fill(size mcp.Size, cuts []*cut) {
	// price is what 16 bytes of a string are expected to cost: a little more than letters do.
	price := max(17*(f.limit-f.room(f.result.Cost("a"))), 1)
	for open := slices.DeleteFunc(slices.Clone(cuts), (*cut).done); len(open) > 0; open = slices.DeleteFunc(open, (*cut).done) {
		// Strings keep pace with the arrays beside them. Alone, they share out the room.
		stride, share := 0, 16*f.room(size)/(price*len(open))
		for _, c := range open {
			if c.isArray() {
				stride = max(stride, len(c.next(0)))
			}
		}
		if stride == 0 && share > 1 {
			var ok bool
			if size, ok = f.growAll(open, size, share); !ok {
				price += price/2 + 1
			}
			continue
		}
		for _, c := range open {
			size = f.grow(c, size, min(stride, share))
		}
	}
}

// growAll grows every string by a stride, or none if that would not fit.
func (f *fitter) growAll(cuts []*cut, size mcp.Size, stride int) (_ mcp.Size, ok bool) {
	grown := size
	for _, c := range cuts {
		grown = grown.Add(f.result.Cost(c.next(stride)))
	}
	if f.room(grown) < 0 {
		return size, false
	}
	for _, c := range cuts {
		c.take()
	}
	return grown, true
}

func (f *fitter) grow(c *cut, size mcp.Size, stride int) mcp.Size {
	for ; ; stride /= 2 {
		if grown := size.Add(f.result.Cost(c.next(stride))); f.room(grown) >= 0 {
			c.take()
			return grown
		}
		if c.isArray() || stride == 0 {
			c.full = true
			return size
		}
	}
}
