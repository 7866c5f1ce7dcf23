package fit

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// MaxCursor is the most characters that a fragment's cursor has.
const MaxCursor = 256

const cursorPrefix = "mcplimit1."

// Fragments names a string that is sent in parts, the argument that asks for
// the next part, and the member that carries the cursor for it.
type Fragments struct {
	Field, Argument, Next rawjson.Path
}

// Cursor says where a value continues. It holds all that is needed to go on,
// so nothing is stored between calls.
type Cursor struct {
	offset int
	digest string // of the whole value
	// server is the server's own cursor, under which the value was fetched:
	// "s" and a string, "n" and a number, or nothing.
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
	return strings.TrimPrefix(c.server, "n")
}

// carriesServers reports whether the server's cursor, if any, is one that ours can hold: no object or array.
func (c Cursor) carriesServers() bool { return c.server == "" || rawjson.Check(c.Server(), 0) == nil }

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

// resume removes from the field what earlier fragments carried. It reports
// whether the value is still the one that they came from.
func (f *fitter) resume(d *draft) bool {
	field := rawjson.First(d.data, f.result.Locate(f.Fragments.Field))
	if !field.Opens('"') {
		return !f.cursor.Continues()
	}
	f.value = rawjson.Plain(rawjson.Inside(field.Raw))
	offset, sum := f.cursor.offset, digest(f.value)
	if f.cursor.Continues() && (sum != f.cursor.digest || rawjson.CharsUpTo(f.value, offset) != offset) {
		return false
	}
	f.cursor.digest = sum
	d.data = rawjson.Splice(d.data, rawjson.Edit{Old: field, New: `"` + f.value[offset:] + `"`})
	return true
}

// fragment keeps as much of the field as fits beside a cursor for the rest.
func (f *fitter) fragment(d draft) (draft, bool) {
	if f.value == "" || len(f.cursor.String()) > MaxCursor || !f.cursor.carriesServers() {
		return d, false
	}
	field := rawjson.First(d.data, f.result.Locate(f.Fragments.Field))
	if !field.Opens('"') {
		return d, false
	}
	part := &cut{raw: field.Raw}
	withPart := func() draft {
		next := f.cursor
		next.offset += part.kept
		data := rawjson.Splice(d.data, rawjson.Edit{Old: field.Inside(), New: part.inside()})
		if data, ok := rawjson.Set(data, f.Fragments.Next, rawjson.Quote(next.String())); ok {
			return d.with(data)
		}
		return d.with(data).saying(fmt.Sprintf("This is a part. For the next, call again with %s set to %s", f.Fragments.Argument, next))
	}
	if f.fill(f.size(withPart()), []*cut{part}); part.kept == 0 {
		return d, false
	}
	return withPart(), true
}
