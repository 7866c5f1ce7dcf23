package rule

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"mcplimit/internal/catalog"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
)

// This file fills in the arguments that a call leaves out. A bound's own default
// comes first. Without one the server would use the default that it lists, so if
// that is out of bounds, the nearest value within them is sent in its place.

// movedDefault is a server's default that some bound does not accept.
type movedDefault struct {
	path  rawjson.Path
	value string
}

func (all bounds) fill(l *Limit, c *identity.Caller, p *Plan) {
	if !c.Request.Params.IsObject() {
		return
	}
	for i := range all {
		b := &all[i]
		if b.fallback != "" {
			p.editArguments(c, func(arguments string) string { return rawjson.SetMissing(arguments, b.Path, b.fallback) })
			continue
		}
		listed := l.defaults.Get(catalog.Argument{Endpoint: c.Endpoint, Tool: c.Request.Tool(), Path: b.Path.String()})
		if listed != "" && !b.Required {
			p.moveDefault(b, listed)
		}
	}
}

// moveDefault brings a server's default within one more bound.
func (p *Plan) moveDefault(b *bound, listed string) {
	i := slices.IndexFunc(p.moved, func(m movedDefault) bool { return slices.Equal(m.path, b.Path) })
	if i >= 0 {
		p.moved[i].value = cmp.Or(b.clamp(p.moved[i].value), p.moved[i].value)
		return
	}
	// A default that cannot be clamped is written as it is, and the bound then refuses it.
	if clamped := b.clamp(listed); clamped != listed {
		p.moved = append(p.moved, movedDefault{b.Path, cmp.Or(clamped, listed)})
	}
}

// FillDefaults ends the preparation of a call. It comes after every limit's Prepare, and before any Apply.
func (p *Plan) FillDefaults(c *identity.Caller) {
	for _, m := range p.moved {
		// A server's default applies only inside an object that was sent.
		parent, name := m.path[:len(m.path)-1], m.path[len(m.path)-1:]
		p.editArguments(c, func(arguments string) string {
			fill := func(object string) string { return rawjson.SetMissing(object, name, m.value) }
			return rawjson.Rewrite(arguments, parent, fill)
		})
	}
}

func (p *Plan) editArguments(c *identity.Caller, edit func(arguments string) string) {
	before := c.Arguments().Raw
	if c.Arguments().Type == gjson.Null {
		before = "{}"
	}
	if after := edit(before); after != before {
		p.Arguments = after
		c.Fill(after)
	}
}

// clamp returns a JSON value if it is within the bound, and else the nearest number that is, or "".
// A whole number stays whole, since the server may take no other.
func (b *bound) clamp(value string) string {
	v := gjson.Parse(value)
	fault, end := b.fault(v)
	if fault == "" || v.Type == gjson.Null {
		return value
	}
	if v.Type != gjson.Number {
		return ""
	}
	if whole := v.Num == math.Trunc(v.Num); whole && end < v.Num {
		end = math.Floor(end)
	} else if whole {
		end = math.Ceil(end)
	}
	nearest := strconv.FormatFloat(end, 'f', -1, 64)
	if fault, _ := b.fault(gjson.Parse(nearest)); fault != "" {
		return ""
	}
	return nearest
}
