package fit

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// shorten empties the step's values, goes on to later steps if that is not
// enough, and then gives the values all the room that is left.
func (f *fitter) shorten(d draft, step Step, rest []Step) (draft, bool) {
	originals := map[string]string{}
	emptied := f.rewrite(d.data, step, func(name, raw string) string {
		originals[name] = raw
		return raw[:1] + raw[len(raw)-1:]
	})
	if len(emptied) == len(d.data) {
		return f.shrink(d, rest)
	}
	position := len(d.notices)
	if d = d.with(emptied).saying(step.Say); !f.fits(d) {
		var ok bool
		if d, ok = f.shrink(d, rest); !ok {
			return d, false
		}
		restored := draft{
			data:    f.rewrite(d.data, step, func(name, _ string) string { return originals[name] }),
			notices: slices.Delete(slices.Clone(d.notices), position, position+1),
		}
		if f.fits(restored) {
			return restored, true
		}
	}
	var cuts []*cut
	f.rewrite(d.data, step, func(name, raw string) string {
		cuts = append(cuts, newCut(originals[name]))
		return raw
	})
	f.fill(f.size(d), cuts)
	return d.with(f.rewrite(d.data, step, func(_, _ string) string {
		next := cuts[0]
		cuts = cuts[1:]
		return next.String()
	})), true
}

// rewrite changes each string and array at the step's paths. A value's name
// stays the same whatever later steps do, since they only remove members and
// the ends of arrays.
func (f *fitter) rewrite(data string, step Step, change func(name, raw string) string) string {
	for i, path := range step.Paths {
		path = f.result.Locate(path)
		var edits []rawjson.Edit
		for _, at := range rawjson.Find(data, path) {
			if at.Value.Type == gjson.String || at.Value.IsArray() {
				edits = append(edits, rawjson.Edit{Old: at.Value, New: change(strconv.Itoa(i)+":"+path.Name(at), at.Value.Raw)})
			}
		}
		data = rawjson.Splice(data, edits...)
	}
	return data
}

// cut is a string or an array of which a growing beginning is kept.
type cut struct {
	raw      string
	kept     int      // bytes of the inside
	elements []string // of an array
	taken    int      // elements kept
	full     bool     // nothing more fits, or nothing is left
}

func newCut(raw string) *cut {
	return &cut{raw: raw, elements: rawjson.Elements(raw), full: len(raw) == 2}
}

func (c *cut) String() string { return c.raw[:1+c.kept] + c.raw[len(c.raw)-1:] }

// next returns the next element with its comma, or about n bytes of a string.
func (c *cut) next(n int) string {
	rest := rawjson.Inside(c.raw)[c.kept:]
	if c.elements == nil {
		return rest[:rawjson.CharsUpTo(rest, n)]
	}
	return rest[:min(c.taken, 1)+len(c.elements[c.taken])]
}

// fill grows the cuts in turns, from a message of the given size, until nothing
// more fits. In a turn each array takes one element and each string the same
// number of bytes, so they end up even.
func (f *fitter) fill(size mcp.Size, cuts []*cut) {
	isFull := func(c *cut) bool { return c.full }
	for open := slices.DeleteFunc(slices.Clone(cuts), isFull); len(open) > 0; open = slices.DeleteFunc(open, isFull) {
		// Strings keep pace with the arrays beside them. Alone, they take a
		// share of the room that is small enough to fit even when escaped.
		stride := 0
		for _, c := range open {
			if c.elements != nil {
				stride = max(stride, len(c.next(0)))
			}
		}
		if share := f.room(size) / (8 * len(open)); stride == 0 || stride > 8*share {
			stride = share
		}
		for _, c := range open {
			size = f.grow(c, size, stride)
		}
	}
}

func (f *fitter) grow(c *cut, size mcp.Size, stride int) mcp.Size {
	for ; ; stride /= 2 {
		run := c.next(stride)
		if grown := size.Add(f.result.Cost(run)); f.room(grown) >= 0 {
			c.kept, c.taken = c.kept+len(run), c.taken+1
			c.full = c.kept == len(c.raw)-2
			return grown
		}
		if c.elements != nil || stride == 0 {
			c.full = true
			return size
		}
	}
}
