package fit

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
)

// This file describes what Auto has cut: in words for the notice, and as sections to be kept.

// Form is what the lines of a section are. Its values are stored with kept results.
type Form uint8

// The forms.
const (
	Text     Form = iota // lines of text, as they were
	Elements             // the elements of an array, as compact JSON
	Members              // the members of an object, as compact JSON
)

// Section is one large value of a result, whole, as lines. Its JSON is stored with kept results.
type Section struct {
	// Name is the value's path, or what else the notices call it. It may be "".
	Name string `json:"name,omitempty"`
	// Noun is what they call its lines.
	Noun string `json:"noun"`
	Form Form   `json:"form,omitempty"`
	// Bytes is the length of Text, in which every line of JSON ends with a newline.
	Bytes int    `json:"bytes"`
	Text  string `json:"-"`
	// Lines counts the value's lines, and Before those of them that come before Text.
	Lines  int `json:"lines"`
	Before int `json:"before,omitempty"`
	// Sent is how many bytes of Text the shrunk result has carried, and SentLines how many whole lines.
	Sent      int `json:"sent"`
	SentLines int `json:"sentLines"`
}

// in returns the words that say where a section's lines are.
func (s *Section) in() string {
	if s.Name == "" || s.Name == s.Noun {
		return ""
	}
	return " of " + s.Name
}

// value is a cut of Auto's.
type value struct {
	*cut
	result *mcp.Result
	// described is the section as far as it does not depend on what is kept. It is made when first needed.
	described *Section
	runes     int // of a string, once they are counted
}

// isBlocks reports whether the value is the list of a result's many texts.
func (v *value) isBlocks() bool { return v.doc == mcp.Texts && len(v.path) == 0 }

func (v *value) describe() *Section {
	if v.described != nil {
		return v.described
	}
	s := &Section{Name: v.label(), Before: v.before}
	v.described = s
	if !v.isList() {
		s.Noun, s.Text = "lines", rawjson.Unquote(`"`+v.inside+`"`)
		s.Lines = countLines(s.Text)
		return s
	}
	v.scanPast(len(v.inside))
	s.Form, s.Noun, s.Lines = Elements, "items", v.before+len(v.ends)
	switch first := v.valueAfter(0); {
	case v.isBlocks():
		s.Noun = "blocks"
	case v.grain == members:
		s.Form, s.Noun = Members, "members"
	case first.Opens('{') || first.Opens('['):
		s.Noun = "rows"
	}
	return s
}

func countLines(text string) int {
	if text == "" || strings.HasSuffix(text, "\n") {
		return strings.Count(text, "\n")
	}
	return strings.Count(text, "\n") + 1
}

// label names the value: by its path, or by the resource or the block whose text it is.
func (v *value) label() string {
	if v.doc == mcp.Main || v.isBlocks() {
		return rawjson.Clip(v.path.Written())
	}
	if len(v.path) > 1 {
		return rawjson.Clip(v.path[1:].Written())
	}
	index := rawjson.IndexOf(v.path[0])
	_, uri, _ := v.result.OwnText(index)
	if uri == "" && index > 0 {
		return fmt.Sprintf("text %d", index+1)
	}
	return rawjson.Clip(uri)
}

// shown says how much is kept of the values that are not whole, or returns "" if all are.
func shown(values []value) string {
	const mostNamed = 3
	var named []string
	others := 0
	for i := range values {
		switch v := &values[i]; {
		case v.whole():
		case len(named) == mostNamed:
			others++
		default:
			named = append(named, v.shown())
		}
	}
	if others > 0 {
		named = append(named, fmt.Sprintf("and the beginnings of %d more", others))
	}
	return strings.Join(named, ", ")
}

func (v *value) shown() string {
	s := v.describe()
	if v.isList() {
		return fmt.Sprintf("%d of %d %s%s", v.before+v.items(), s.Lines, s.Noun, s.in())
	}
	sent := s.Text[:rawjson.TextLen(v.inside[:v.kept])]
	if s.Lines > 1 && (sent == "" || strings.HasSuffix(sent, "\n")) {
		return fmt.Sprintf("%d of %d lines%s", countLines(sent), s.Lines, s.in())
	}
	return fmt.Sprintf("%d of %d characters%s", utf8.RuneCountInString(sent), v.characters(), s.in())
}

func (v *value) characters() int {
	if v.runes == 0 {
		v.runes = utf8.RuneCountInString(v.described.Text)
	}
	return v.runes
}

// sections returns the whole data as sections: one for each value, and a last one for all
// that is around them, which has been sent and is only there to be searched.
func sections(data mcp.Data, values []value) []Section {
	all, cuts := make([]Section, 0, len(values)+len(data)), make([]*cut, len(values))
	for i := range values {
		all = append(all, values[i].section())
		cuts[i] = &cut{doc: values[i].doc, place: values[i].place}
	}
	for _, doc := range splice(data, cuts) {
		var text strings.Builder
		writeLeaves(&text, doc)
		if text.Len() > 0 {
			all = append(all, Section{Name: "the other values", Noun: "lines", Text: text.String(), Sent: text.Len()})
		}
	}
	for i := range all {
		all[i].Bytes = len(all[i].Text)
	}
	return all
}

// writeLeaves writes each member or element of a document as a line, and each text as its lines.
func writeLeaves(out *strings.Builder, doc string) {
	for _, member := range rawjson.Open(doc) {
		fmt.Fprintf(out, "%s:%s\n", rawjson.Quote(member.Name), member.Value)
	}
	for _, element := range rawjson.Elements(doc) {
		if element[0] == '"' {
			element = rawjson.Unquote(element)
		}
		if element != "" {
			out.WriteString(element + "\n")
		}
	}
}

func (v *value) section() Section {
	s := *v.describe()
	switch {
	case !v.isList():
		s.Sent = rawjson.TextLen(v.inside[:v.kept])
		s.SentLines = strings.Count(s.Text[:s.Sent], "\n")
	case v.isBlocks():
		v.joinBlocks(&s)
	default:
		// With a newline for each comma, the items keep their places.
		comma := min(v.before, 1)
		text := append(append(make([]byte, 0, len(v.inside)+1), v.inside[comma:]...), '\n')
		for _, end := range v.ends {
			text[end-comma] = '\n'
		}
		s.Text, s.SentLines = rawjson.String(text), v.items()
		if v.kept > 0 {
			s.Sent = v.kept - comma + len("\n")
		}
	}
	return s
}

// joinBlocks makes one section of many texts. Texts that all hold JSON become elements, as do blocks
// that are more than their text. Other texts are joined, each ending its last line.
func (v *value) joinBlocks(s *Section) {
	texts := rawjson.Elements("[" + strings.TrimPrefix(v.inside, ",") + "]")
	held, blocks := make([]string, len(texts)), make([]string, len(texts))
	allJSON, allBare := true, true
	for i, quoted := range texts {
		block, _, bare := v.result.OwnText(v.before + i)
		if allJSON {
			held[i] = rawjson.Plain(rawjson.Compact(rawjson.Held(quoted, mcp.ReplyDepth)))
		}
		texts[i], blocks[i] = rawjson.Unquote(quoted), block
		allJSON, allBare = allJSON && held[i] != "", allBare && bare
	}
	switch {
	case !allBare:
		for i := range blocks {
			texts[i] = rawjson.Plain(rawjson.Compact(blocks[i]))
		}
	case allJSON:
		texts = held
	default:
		s.Form, s.Noun, s.Before = Text, "lines", 0
	}
	var joined strings.Builder
	for i, text := range texts {
		joined.WriteString(text)
		if !strings.HasSuffix(text, "\n") {
			joined.WriteByte('\n')
		}
		if i < v.items() {
			s.Sent = joined.Len()
		}
	}
	s.Text = joined.String()
	s.Lines, s.SentLines = s.Before+countLines(s.Text), countLines(s.Text[:s.Sent])
}
