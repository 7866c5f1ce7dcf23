// Package rawjson reads and edits JSON as text, so that numbers, key order and
// everything an edit does not touch keep their bytes. Unless a function says
// otherwise, it expects JSON that Check has accepted.
package rawjson

import (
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

// Parse is gjson.Parse with a Raw that ends where the value does.
func Parse(doc string) gjson.Result {
	doc = strings.TrimRight(doc, Space)
	start := skipSpace(doc, 0)
	return Span{doc[start:], start}.Value()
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
	p := patch{doc: doc}
	for i := 0; i < len(doc); {
		switch c := doc[i]; {
		case c == '"':
			i = stringEnd(doc, i)
		case c <= ' ':
			end := skipSpace(doc, i)
			p.replace(i, end, "")
			i = end
		default:
			i++
		}
	}
	return p.String()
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

// needsEscape is quicker to ask than escapes.
var needsEscape = func() (table [256]bool) {
	for c := range table {
		table[c] = escapes[c] != ""
	}
	return table
}()

// unescapes holds the byte that each letter stands for after a backslash.
var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// Quote returns any text as a JSON string, escaping only what JSON requires.
func Quote(s string) string {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	return QuoteJSON(s)
}

// QuoteJSON is Quote for text that is known to be UTF-8, as checked JSON is.
func QuoteJSON(s string) string {
	out := append(make([]byte, 0, QuotedLen(s)+2), '"')
	from := 0
	for i := nextSpecial(s, 0); i < len(s); i = nextSpecial(s, from) {
		out, from = append(append(out, s[from:i]...), escapes[s[i]]...), i+1
	}
	return String(append(append(out, s[from:]...), '"'))
}

// QuotedLen is the length that a run of compact JSON has inside a string.
func QuotedLen(run string) int { return len(run) + strings.Count(run, `"`) + strings.Count(run, `\`) }

// Unquote returns the text of a JSON string, or of as much of one as there is.
// A lone surrogate becomes U+FFFD. Any other value has no text.
func Unquote(raw string) string {
	if raw == "" || raw[0] != '"' {
		return ""
	}
	inside := strings.TrimSuffix(raw[1:], `"`)
	i := nextEscape(inside, 0)
	if i == len(inside) {
		return inside
	}
	out, from := make([]byte, 0, len(inside)), 0
	for ; i < len(inside); i = nextEscape(inside, from) {
		r, size := escapeAt(inside[i:])
		if out, from = append(out, inside[from:i]...), i+size; r >= 0 {
			out = utf8.AppendRune(out, r)
		}
	}
	return String(append(out, inside[from:]...))
}

// TextLen is the length of the text that a run of a string's inside stands for.
func TextLen(run string) int {
	n := len(run)
	for i := nextEscape(run, 0); i < len(run); {
		r, size := escapeAt(run[i:])
		if n -= size; r >= 0 {
			n += len(string(r))
		}
		i = nextEscape(run, i+size)
	}
	return n
}

// nextEscape returns the index of the first backslash from s[i] on, or len(s).
func nextEscape(s string, i int) int {
	if n := strings.IndexByte(s[i:], '\\'); n >= 0 {
		return i + n
	}
	return len(s)
}

// Plain rewrites every escape sequence in a run of JSON to its shortest form,
// so that \u00e9 becomes é. The run may begin or end inside a string, but not
// inside an escape sequence.
func Plain(run string) string {
	p := patch{doc: run}
	for i := nextEscape(run, 0); i < len(run); {
		r, size := escapeAt(run[i:])
		if size > 2 || r == '/' {
			p.replace(i, i+size, "")
			writeRune(&p.out, r)
		}
		i = nextEscape(run, i+size)
	}
	return p.String()
}

func writeRune(out *strings.Builder, r rune) {
	switch {
	case utf16.IsSurrogate(r):
		out.WriteString(`\u` + strconv.FormatInt(int64(r), 16))
	case 0 <= r && r < utf8.RuneSelf && needsEscape[r]:
		out.WriteString(escapes[r])
	default:
		out.WriteRune(r)
	}
}

// escapeAt returns the character and the length of the escape sequence that s
// begins with. A surrogate pair is one sequence. One that is broken is -1.
func escapeAt(s string) (rune, int) {
	if c := unescapes[byteAt(s, 1)]; c != 0 {
		return rune(c), 2
	}
	if len(s) < 6 || s[1] != 'u' {
		return -1, min(len(s), 6)
	}
	r := hex4(s[2:])
	if utf16.IsSurrogate(r) && strings.HasPrefix(s[6:], `\u`) {
		if pair := utf16.DecodeRune(r, hex4(s[8:])); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}

// hexDigits holds the value of each byte as a digit, or -1.
var hexDigits = func() (table [256]rune) {
	for c := range table {
		table[c] = rune(max(strings.IndexByte("0123456789abcdef", byte(c)), strings.IndexByte("0123456789ABCDEF", byte(c))))
	}
	return table
}()

// hex4 is negative unless s begins with four hexadecimal digits.
func hex4(s string) rune {
	if len(s) < 4 {
		return -1
	}
	return hexDigits[s[0]]<<12 | hexDigits[s[1]]<<8 | hexDigits[s[2]]<<4 | hexDigits[s[3]]
}

// CharsUpTo returns the length of the longest run of whole characters, of at
// most n bytes but at least one character, at the start of a string's inside.
func CharsUpTo(inside string, n int) int {
	if n = max(n, 0); n >= len(inside) {
		return len(inside)
	}
	for n > 0 && !utf8.RuneStart(inside[n]) {
		n--
	}
	const longest = len(`\ud83d\ude00`)
	for i := max(n-longest+1, 0); i < n; i++ {
		if inside[i] == '\\' && !isEscaped(inside, i) {
			if _, size := escapeAt(inside[i:]); i+size > n {
				n = i
			}
		}
	}
	if n == 0 && inside[0] == '\\' {
		_, n = escapeAt(inside)
	} else if n == 0 {
		_, n = utf8.DecodeRuneInString(inside)
	}
	return n
}

// Inside returns a string's or an array's text without its first and last byte.
func Inside(raw string) string { return raw[1 : len(raw)-1] }
