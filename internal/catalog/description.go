package catalog

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// shortDescription returns the whole sentences of a description that fit in limit
// characters. If the first is too long alone, it is cut after a word and ends in an ellipsis.
func shortDescription(text string, limit int) string {
	text = strings.TrimSpace(text)
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	runes := []rune(text)
	for end := limit; end > 0; end-- {
		if endsSentence(runes, end) {
			return string(runes[:end])
		}
	}
	for end := limit - 1; end > 0; end-- {
		if unicode.IsSpace(runes[end]) {
			return strings.TrimSpace(string(runes[:end])) + "…"
		}
	}
	return string(runes[:limit-1]) + "…"
}

// endsSentence reports whether a sentence ends just before runes[end].
func endsSentence(runes []rune, end int) bool {
	last, after := runes[end-1], string(runes[end:min(end+2, len(runes))])
	switch {
	case unicode.IsSpace(last):
		return false
	case strings.ContainsRune("。！？", last):
		return true
	case after == "\n\n": // A paragraph ends, unless it introduces what follows.
		return last != ':'
	case !unicode.IsSpace(runes[end]):
		return false
	case last == '.':
		return !isAbbreviation(runes[:end])
	}
	return last == '!' || last == '?'
}

// isAbbreviation reports whether the full stop at the end of a text belongs to its
// last word, as in "e.g." or in the number of a list's item.
func isAbbreviation(runes []rune) bool {
	start := len(runes)
	for start > 0 && !unicode.IsSpace(runes[start-1]) && runes[start-1] != '(' {
		start--
	}
	switch word := strings.ToLower(string(runes[start:])); word {
	case "e.g.", "i.e.", "vs.", "cf.":
		return true
	default:
		beginsLine := start == 0 || runes[start-1] == '\n'
		return beginsLine && strings.Trim(word, "0123456789.") == ""
	}
}
