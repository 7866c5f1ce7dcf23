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
	characters := []rune(text)
	for i, c := range characters {
		if unicode.IsGraphic(c) || joins(characters, i) {
			out.WriteRune(c)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return out.String()
}

// joins reports whether an invisible character shapes its visible neighbours, as a joiner does in Persian, in Indic
// scripts and in emoji, and as tags do in the flag of a region. In Latin text it could only hide.
func joins(text []rune, i int) bool {
	const nonJoiner, joiner, blackFlag, firstTag, lastTag = '\u200c', '\u200d', '🏴', '\U000e0020', '\U000e007f'
	isTag := func(c rune) bool { return c >= firstTag && c <= lastTag }
	if isTag(text[i]) {
		const longest = 7
		for before := i - 1; before >= max(i-longest, 0); before-- {
			if !isTag(text[before]) {
				return text[before] == blackFlag
			}
		}
		return false
	}
	if text[i] != nonJoiner && text[i] != joiner || i == 0 {
		return false
	}
	before := text[i-1]
	return before >= utf8.RuneSelf && unicode.IsPrint(before) && !unicode.Is(unicode.Latin, before)
}

// Value quotes what a caller sent if it could pass for more than one value
// or act on a terminal.
func Value(value string) string {
	if !utf8.ValidString(value) {
		return strconv.Quote(value)
	}
	separates := func(c rune) bool { return unicode.IsSpace(c) || c == '"' || c == ',' }
	if Line(value) == value && !strings.ContainsFunc(value, separates) {
		return value
	}
	return `"` + Line(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)) + `"`
}
