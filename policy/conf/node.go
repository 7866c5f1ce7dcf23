package conf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"mcplimit/internal/rawjson"
)

// Node is a value in a document. The zero Node is an absent one: it reads as
// the zero of every type and takes no problems.
type Node struct {
	y   *yaml.Node
	doc *Document
}

// Present reports whether the value was written.
func (n Node) Present() bool { return n.y != nil }

// IsMap reports whether the value has fields.
func (n Node) IsMap() bool { return n.Present() && n.y.Kind == yaml.MappingNode }

// Is reports whether the value is this word, in any letter case.
func (n Node) Is(word string) bool {
	return n.Present() && n.y.Kind == yaml.ScalarNode && strings.EqualFold(strings.TrimSpace(n.y.Value), word)
}

// Line returns the line on which the value starts.
func (n Node) Line() int { return n.y.Line }

// Errorf records an error at the value. The message should end with the fix.
func (n Node) Errorf(format string, args ...any) { n.report(false, fmt.Sprintf(format, args...)) }

// Warnf records something that is legal but probably not meant.
func (n Node) Warnf(format string, args ...any) { n.report(true, fmt.Sprintf(format, args...)) }

func (n Node) report(warning bool, message string) {
	if n.Present() {
		n.doc.problems = append(n.doc.problems, Problem{n.doc.file, n.y.Line, n.y.Column, warning, message})
	}
}

// filled reports whether there is something to read, and complains of an empty value.
func (n Node) filled() bool {
	if !n.Present() {
		return false
	}
	if n.y.ShortTag() == "!!null" || n.y.Value == "" && len(n.y.Content) == 0 {
		n.Errorf("the value is empty; fill it in or remove the field")
		return false
	}
	return true
}

// Text returns a single value as it was written, so 0123 stays 0123.
func (n Node) Text() string {
	if !n.filled() {
		return ""
	}
	if n.y.Kind != yaml.ScalarNode {
		n.Errorf("expected a single value here; if it is text that begins with { or [, put it in quotes")
		return ""
	}
	if n.y.Style == 0 && strings.IndexAny(n.y.Value, "“”‘’„") == 0 {
		n.Errorf("%s is in typographic quotes, which would become part of the value; use straight ones", n.y.Value)
	}
	return n.y.Value
}

// Choice returns which of the words the value is, or "".
func (n Node) Choice(words ...string) string {
	if i := slices.IndexFunc(words, n.Is); i >= 0 {
		return words[i]
	}
	if text := n.Text(); text != "" {
		n.Errorf("%q is not valid here; %s", text, Suggest(text, words))
	}
	return ""
}

// Bool reads true or false, also as yes, no, on or off.
func (n Node) Bool() bool {
	if n.Is("no") || n.Is("off") {
		return false
	}
	return n.Is("yes") || n.Is("on") || n.Choice("true", "false") == "true"
}

// Path reads a dotted path into JSON.
func (n Node) Path() rawjson.Path {
	text := n.Text()
	if text == "" {
		return nil
	}
	path, err := rawjson.ParsePath(text)
	if err != nil {
		n.Errorf("%q is not a path: %v", text, err)
	}
	return path
}

// Member reads a path that leads to exactly one member of an object.
func (n Node) Member() rawjson.Path {
	path := n.Path()
	if path != nil && (len(path) == 0 || path.Many()) {
		n.Errorf("name one member here, as in a or a.b, without #")
		return nil
	}
	return path
}

// List returns the elements of a list. A single value is a list of one.
func (n Node) List() []Node {
	if !n.filled() {
		return nil
	}
	if n.y.Kind != yaml.SequenceNode {
		return []Node{n}
	}
	list := make([]Node, len(n.y.Content))
	for i, y := range n.y.Content {
		list[i] = n.doc.node(y)
	}
	return list
}

// JSON writes the value as JSON: emit takes the punctuation, keys, numbers and
// literals, and text each string value.
func (n Node) JSON(emit func(json string), text func(n Node, value string)) {
	switch tag := n.y.ShortTag(); {
	case n.IsMap():
		emit("{")
		for i, e := range n.entries() {
			emit(strings.Repeat(",", min(i, 1)) + rawjson.Quote(e.Name) + ":")
			e.Value.JSON(emit, text)
		}
		emit("}")
	case n.y.Kind == yaml.SequenceNode:
		emit("[")
		for i, y := range n.y.Content {
			emit(strings.Repeat(",", min(i, 1)))
			n.doc.node(y).JSON(emit, text)
		}
		emit("]")
	case tag == "!!null" && n.y.Value == "":
		n.Errorf(`the value is empty; write null if you mean it, and put a placeholder in quotes, as in "{limit}"`)
	case tag == "!!null":
		emit("null")
	case tag == "!!bool" && (n.Is("true") || n.Is("false")):
		emit(strings.ToLower(n.y.Value))
	case (tag == "!!int" || tag == "!!float") && gjson.Valid(n.y.Value):
		emit(n.y.Value)
	default:
		text(n, n.y.Value)
	}
}

// Literal returns the value as JSON, or "" if it is absent.
func (n Node) Literal() string {
	var out strings.Builder
	if n.Present() {
		n.JSON(func(json string) { out.WriteString(json) }, func(_ Node, s string) { out.WriteString(rawjson.Quote(s)) })
	}
	return out.String()
}
