package fit

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// MaxCursor is the most characters that a fragment's cursor has.
const MaxCursor = 256

const (
	cursorPrefix = "mcplimit1."
	keptMark     = "k"
)

// Fragments names a string that is sent in parts, the argument that asks for
// the next part, and the member that carries the cursor for it.
type Fragments struct {
	Field, Argument, Next rawjson.Path
}

// Cursor says where a value continues, and how to get that value again.
type Cursor struct {
	offset int
	digest string // of the whole value
	// server says how the value is fetched again. It is the server's own cursor, as "s" and a
	// string or "n" and a number, or "k" and the cursor of a kept result, or nothing.
	server string
}

// ParseCursor reads the cursor argument of a call. What is not one of our
// cursors is the server's.
func ParseCursor(argument gjson.Result) (Cursor, error) {
	rest, ours := strings.CutPrefix(argument.Str, cursorPrefix)
	switch {
	case argument.Type == gjson.Null:
		return Cursor{}, nil
	case argument.Type != gjson.String:
		return Cursor{server: "n" + argument.Raw[:min(len(argument.Raw), MaxCursor)]}, nil
	case !ours:
		return Cursor{server: "s" + rest[:min(len(rest), MaxCursor)]}, nil
	}
	parts := append(strings.SplitN(strings.Clone(rest[:min(len(rest), MaxCursor)]), ".", 3), "", "")
	offset, err := strconv.ParseInt(parts[0], 16, 32)
	c := Cursor{offset: int(offset), digest: parts[1], server: parts[2]}
	if err != nil || offset <= 0 || !c.carriesServers() {
		return Cursor{}, errors.New("malformed cursor")
	}
	return c, nil
}

// Server returns the server's own cursor as JSON, or "" if there was none.
func (c Cursor) Server() string {
	if text, ok := strings.CutPrefix(c.server, "s"); ok {
		return rawjson.Quote(text)
	}
	if strings.HasPrefix(c.server, keptMark) {
		return ""
	}
	return strings.TrimPrefix(c.server, "n")
}

// Keeping returns the cursor for a value whose later parts come from a kept result, and not from the
// server. If kept is "", they are not available.
func (c Cursor) Keeping(kept string) Cursor {
	c.server = keptMark + kept
	return c
}

// Kept returns what Keeping was given.
func (c Cursor) Kept() (kept string, ok bool) { return strings.CutPrefix(c.server, keptMark) }

// carriesServers reports whether the server's cursor, if any, is one that ours can hold: no object or array.
func (c Cursor) carriesServers() bool {
	_, isKept := c.Kept()
	return c.server == "" || isKept || rawjson.Check(c.Server(), 0) == nil
}

// Continues reports whether the cursor is one of ours.
func (c Cursor) Continues() bool { return c.offset > 0 }

// String has one length for every offset, so room can be left for it in advance.
func (c Cursor) String() string {
	return fmt.Sprintf("%s%08x.%s.%s", cursorPrefix, c.offset, c.digest, c.server)
}

func digest(value string) string {
	sum := sha256.Sum256(rawjson.Bytes(value))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// field returns the string that fragments are cut from: the longest, if the path leads to several.
func (f *fitter) field(data mcp.Data) (field *cut) {
	for _, c := range f.cutsOf(data, f.Fragments.Field) {
		if !c.isList() && (field == nil || len(c.inside) > len(field.inside)) {
			field = c
		}
	}
	return field
}

// resume removes from the field what earlier fragments carried. It reports
// whether the value is still the one that they came from.
func (f *fitter) resume(d *draft) bool {
	field := f.field(d.data)
	if field == nil {
		return !f.cursor.Continues()
	}
	value := rawjson.Plain(field.inside)
	offset, sum := f.cursor.offset, digest(value)
	if f.cursor.Continues() && (sum != f.cursor.digest || rawjson.CharsUpTo(value, offset) != offset) {
		return false
	}
	f.cursor.digest, f.fieldName = sum, field.name
	field.inside, field.kept = value[offset:], len(value)-offset
	d.data = splice(d.data, []*cut{field})
	return true
}

// fragment keeps as much of the field as fits beside a cursor for the rest.
func (f *fitter) fragment(d draft) (draft, bool) {
	if f.fieldName == nil || len(f.cursor.String()) > MaxCursor || !f.cursor.carriesServers() {
		return d, false
	}
	// What is left of the field may no longer be the longest string, so it goes by its name.
	part := slices.DeleteFunc(f.cutsOf(d.data, f.Fragments.Field), func(c *cut) bool {
		return c.isList() || !slices.Equal(c.name, f.fieldName)
	})
	if len(part) != 1 {
		return d, false
	}
	grown, ok := f.grow(search{cuts: part, slack: f.slack()}, func() draft {
		built, next := d.with(splice(d.data, part)), f.cursor
		next.offset += part[0].kept
		if next == next.Keeping("") {
			return built.saying("This is the first part. " + unavailable)
		}
		built.next = next.String()
		return built
	})
	if !ok || part[0].kept == 0 {
		return d, false
	}
	return grown, true
}
