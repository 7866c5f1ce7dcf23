package seeded

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"pgregory.net/rapid"
)

// awkward holds the characters that JSON, paths or UTF-8 treat specially, and a plain one.
var awkward = []rune("aaaa \"\\/\n\t\x01<é€😀\u2028.#*:{[,0")

// Text draws text of up to n characters.
func Text(n int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		short := rapid.StringOfN(rapid.SampledFrom(awkward), 0, min(n, 8), -1).Draw(t, "characters")
		return strings.Repeat(short, rapid.IntRange(1, max(n/8, 1)).Draw(t, "times"))
	})
}

// Spell writes text as a JSON string. With ascii set it escapes all that it
// can, as Python's and Go's servers do between them.
func Spell(text string, ascii bool) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '/' && ascii:
			out.WriteString(`\` + string(r))
		case r < ' ' || ascii && (r > '~' || r == '<'):
			for _, unit := range utf16.Encode([]rune{r}) {
				fmt.Fprintf(&out, `\u%04X`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// JSON draws a value of up to the given depth, with any spacing and spelling.
func JSON(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		space := rapid.SampledFrom([]string{"", "", " ", "\n\t"}).Draw(t, "space")
		switch rapid.IntRange(0, min(1+2*depth, 3)).Draw(t, "kind") {
		case 0:
			return rapid.SampledFrom([]string{"null", "true", "0", "-1.50", "1e3", "12345678901234567890"}).Draw(t, "literal")
		case 1:
			return Spell(Text(16).Draw(t, "text"), rapid.Bool().Draw(t, "ascii"))
		case 2:
			return "[" + space + strings.Join(rapid.SliceOfN(JSON(depth-1), 0, 4).Draw(t, "elements"), space+","+space) + space + "]"
		}
		members := rapid.SliceOfNDistinct(Text(3), 0, 4, rapid.ID).Draw(t, "keys")
		for i, key := range members {
			members[i] = Spell(key, rapid.Bool().Draw(t, "ascii")) + space + ":" + space + JSON(depth-1).Draw(t, "value")
		}
		return "{" + space + strings.Join(members, ","+space) + space + "}"
	})
}
