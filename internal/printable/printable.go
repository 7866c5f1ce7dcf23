// Package printable shows text that came from outside so that it cannot hide,
// pass for something else, or act on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes whatever in a text would break a line, hide, reorder its neighbours or act on a terminal.
func Line(text string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.IsPrint(c) {
			out.WriteRune(c)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return out.String()
}

// Value quotes what a caller sent if it could pass for more than one value
// or act on a terminal.
func Value(value string) string {
	if !utf8.ValidString(value) || strings.ContainsFunc(value, func(c rune) bool { return !unicode.IsPrint(c) || strings.ContainsRune(` ",`, c) }) {
		return strconv.Quote(value)
	}
	return value
}
