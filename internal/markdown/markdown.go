// Package markdown writes GitHub-flavoured Markdown in which names stay text.
package markdown

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	backticks   = regexp.MustCompile("`+")
	punctuation = regexp.MustCompile("[\\\\`*_\\[\\]<>&~$#@:]|\\.\\pL")
)

// fence returns at least this many backticks, and more than any run of them in text.
func fence(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

// Code returns a name as a code span. One that a span or a table's cell cannot
// hold as it is, such as one with a line break, is shown in quotes with escapes.
func Code(name string) string {
	if name == "" || strings.Contains(name, `\|`) || strings.ContainsFunc(name, func(c rune) bool { return !strconv.IsPrint(c) }) {
		name = strings.ReplaceAll(strconv.Quote(name), "|", `\x7c`)
	}
	if ends := name[:1] + name[len(name)-1:]; strings.ContainsAny(ends, "` ") {
		name = " " + name + " "
	}
	marks := fence(name, 1)
	return marks + name + marks
}

// Codes returns each name as a code span.
func Codes(names []string) []string {
	spans := make([]string, len(names))
	for i, name := range names {
		spans[i] = Code(name)
	}
	return spans
}

// Text returns words on one line, in which nothing is markup.
func Text(words string) string {
	return punctuation.ReplaceAllString(strings.Join(strings.FieldsFunc(words, func(c rune) bool { return c == ' ' || !strconv.IsPrint(c) }), " "), `\$0`)
}

// List joins items as in "a, b or c".
func List(items []string, conjunction string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
	}
	return strings.Join(items, "")
}

// Block returns text as a fenced block.
func Block(language, text string) string {
	marks := fence(text, 3)
	return marks + language + "\n" + strings.TrimSuffix(text, "\n") + "\n" + marks + "\n"
}

// Table returns rows of Markdown under a head, without the columns that are empty.
func Table(head []string, rows [][]string) string {
	used := make([]bool, len(head))
	for _, row := range rows {
		for i, cell := range row {
			used[i] = used[i] || cell != ""
		}
	}
	var out strings.Builder
	for _, row := range append([][]string{head, slices.Repeat([]string{"---"}, len(head))}, rows...) {
		for i, cell := range row {
			if used[i] {
				out.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
			}
		}
		out.WriteString("|\n")
	}
	return out.String()
}
