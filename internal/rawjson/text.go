// Package rawjson reads and edits JSON as text, so that numbers, key order and
// everything an edit does not touch keep their bytes. Unless a function says
// otherwise, it expects JSON that Check has accepted.
package rawjson

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Space is the white space that JSON allows between tokens.
const Space = " \t\r\n"

// ErrSyntax is returned for text that is not exactly one JSON value.
var ErrSyntax = errors.New("it is not exactly one valid JSON value")

// Check accepts exactly one JSON value, in UTF-8, nested at most maxDepth deep.
func Check(doc string, maxDepth int) error {
	// The validator recurses, so depth is checked first.
	if strings.Count(doc, "{")+strings.Count(doc, "[") > maxDepth && deeperThan(doc, maxDepth) {
		return fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	}
	if !gjson.ValidBytes(Bytes(doc)) {
		return ErrSyntax
	}
	if !utf8.ValidString(doc) {
		return errors.New("it is not valid UTF-8")
	}
	return nil
}

func deeperThan(doc string, limit int) bool {
	depth := 0
	for i := 0; i < len(doc); i++ {
		switch doc[i] {
		case '"':
			i = stringEnd(doc, i) - 1
		case '{', '[':
			if depth++; depth > limit {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// stringEnd returns the index after the string that opens at doc[start], or
// len(doc) if it never closes.
func stringEnd(doc string, start int) int {
	for i := start + 1; ; i++ {
		n := strings.IndexByte(doc[i:], '"')
		if n < 0 {
			return len(doc)
		}
		i += n
		slashes := 0
		for doc[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i + 1
		}
	}
}

// Parse is gjson.Parse with a Raw that ends where the value does.
func Parse(doc string) gjson.Result {
	return gjson.Parse(strings.TrimRight(doc, Space))
}

// Bytes views s as bytes without copying. The result must not be written to.
func Bytes(s string) []byte {
	return unsafe.Slice(unsafe.StringData(s), len(s)) //nolint:gosec // read-only by contract
}

// String views b as a string without copying. b must not change afterwards.
func String(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // read-only by contract
}

// Compact removes the white space between tokens.
func Compact(doc string) string {
	var out []byte
	from := 0
	for i := 0; i < len(doc); i++ {
		switch c := doc[i]; {
		case c == '"':
			i = stringEnd(doc, i) - 1
		case c <= ' ':
			if out == nil {
				out = make([]byte, 0, len(doc))
			}
			out = append(out, doc[from:i]...)
			from = i + 1
		}
	}
	if from == 0 {
		return doc
	}
	return String(append(out, doc[from:]...))
}

// escapes holds the escape sequence of each byte that needs one.
var escapes = func() (table [256]string) {
	for c := range ' ' {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	for c, short := range map[byte]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`} {
		table[c] = short
	}
	return table
}()

// Quote returns any text as a JSON string, escaping only what JSON requires.
func Quote(s string) string {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	out := append(make([]byte, 0, EscapedLen(s)+2), '"')
	from := 0
	for i := range len(s) {
		if escape := escapes[s[i]]; escape != "" {
			out = append(append(out, s[from:i]...), escape...)
			from = i + 1
		}
	}
	return String(append(append(out, s[from:]...), '"'))
}

// EscapedLen is the length of Quote(s) without its quotation marks.
func EscapedLen(s string) int {
	n := len(s)
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			n += len(escapes[c]) - 1
		}
	}
	return n
}

// Plain rewrites every escape sequence in a run of JSON to its shortest form,
// so that \u00e9 becomes é. The run may begin or end inside a string, but not
// inside an escape sequence.
func Plain(run string) string {
	var out []byte
	from := 0
	for i := 0; ; {
		n := strings.IndexByte(run[i:], '\\')
		if n < 0 {
			break
		}
		i += n
		if run[i+1] != 'u' && run[i+1] != '/' {
			i += 2
			continue
		}
		if out == nil {
			out = make([]byte, 0, len(run))
		}
		r, size := escapeAt(run[i:])
		out = appendRune(append(out, run[from:i]...), r)
		i += size
		from = i
	}
	if from == 0 {
		return run
	}
	return String(append(out, run[from:]...))
}

func appendRune(out []byte, r rune) []byte {
	switch {
	case utf16.IsSurrogate(r):
		return fmt.Appendf(out, `\u%04x`, r)
	case r < utf8.RuneSelf && escapes[r] != "":
		return append(out, escapes[r]...)
	}
	return utf8.AppendRune(out, r)
}

// escapeAt returns the length of the escape sequence that s begins with, and
// for \u and \/ its character. A surrogate pair is one sequence.
func escapeAt(s string) (rune, int) {
	if s[1] != 'u' {
		return rune(s[1]), 2
	}
	r := hex4(s[2:])
	if utf16.IsSurrogate(r) && strings.HasPrefix(s[6:], `\u`) {
		if pair := utf16.DecodeRune(r, hex4(s[8:])); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}

func hex4(s string) rune {
	n, _ := strconv.ParseUint(s[:4], 16, 16) // Check has seen four hex digits
	return rune(n)
}

// CharsUpTo returns the length of the longest run of whole characters, of at
// most n bytes but at least one character, at the start of a string's inside.
func CharsUpTo(inside string, n int) int {
	end := 0
	for end < len(inside) {
		// Up to the next escape or to near the cut, there is nothing to look at.
		if stop := min(n, len(inside)) - utf8.UTFMax; end < stop && inside[end] != '\\' {
			for !utf8.RuneStart(inside[stop]) {
				stop--
			}
			if plain, _, _ := strings.Cut(inside[end:stop], `\`); plain != "" {
				end += len(plain)
				continue
			}
		}
		size := 1
		if inside[end] == '\\' {
			_, size = escapeAt(inside[end:])
		} else if inside[end] >= utf8.RuneSelf {
			_, size = utf8.DecodeRuneInString(inside[end:])
		}
		if end > 0 && end+size > n {
			break
		}
		end += size
	}
	return end
}

// Inside returns a string's or an array's text without its first and last byte.
func Inside(raw string) string { return raw[1 : len(raw)-1] }
