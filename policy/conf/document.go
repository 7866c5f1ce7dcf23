// Package conf reads YAML or JSON settings strictly. Reading never stops at a
// mistake: it records a Problem with its position and goes on with a zero
// value, so that one pass finds every error.
package conf

import (
	"bytes"
	"errors"
	"regexp"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcplimit/internal/rawjson"
)

// Limits on a document with its aliases expanded.
const (
	maxNodes = 1_000_000
	maxDepth = 100
)

// version12 matches a %YAML 1.2 directive at the top of a file. The parser refuses every version but 1.1, although
// nothing that it does depends on the directive.
var version12 = regexp.MustCompile(`\A((?:[ \t]*(?:#[^\r\n]*)?[\r\n]|%TAG[^\r\n]*[\r\n])*%YAML[ \t]+)1\.2`)

// Document is one file and the problems found in it.
type Document struct {
	file     string
	problems Problems
}

// Read parses the text of a policy, or of a file that may hold one. The root is absent if the text is not usable.
func Read(file string, text []byte) (*Document, Node) {
	return ReadAs("policy", "rules: [{name: calls, rate: 30/minute}]", file, text)
}

// ReadAs is Read for any sort of file. Its advice names the sort, and shows how one starts.
func ReadAs(sort, start, file string, text []byte) (*Document, Node) {
	d := &Document{file: file}
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // The parser reports what is no text.
	if bytes.Contains(bytes.ToLower(text), []byte(`\ud`)) && rawjson.Check(string(text), maxDepth) == nil {
		text = []byte(rawjson.Plain(string(text))) // YAML has all of JSON's escapes but its surrogate pairs
	}
	text = version12.ReplaceAll(text, []byte("${1}1.1"))
	var all []yaml.Node
	if err := yaml.Load(text, &all, yaml.WithAllDocuments()); err != nil {
		d.syntaxError(text, err)
		return d, Node{}
	}
	var root Node
	for _, doc := range all {
		if len(doc.Content) == 0 || doc.Content[0].ShortTag() == "!!null" {
			continue
		}
		if root.Present() {
			d.node(doc.Content[0]).Errorf("a second document starts here; put each %s in a file of its own", sort)
			break
		}
		root = d.node(doc.Content[0])
	}
	if !root.Present() {
		d.problems = append(d.problems, Problem{File: file, Line: 1, Column: 1,
			Message: "the file is empty; a " + sort + " starts with " + start})
	} else if budget := maxNodes; !bounded(root.y, maxDepth, &budget) {
		root.Errorf("the file is too large or too deep once its aliases are expanded")
		return d, Node{}
	}
	return d, root
}

func bounded(n *yaml.Node, depth int, budget *int) bool {
	if *budget--; *budget < 0 || depth < 0 {
		return false
	}
	if n.Alias != nil {
		return bounded(n.Alias, depth-1, budget)
	}
	for _, child := range n.Content {
		if !bounded(child, depth-1, budget) {
			return false
		}
	}
	return true
}

// hints explain the YAML mistakes that are particular to writing policies. Each
// is tried on the line of the error, with the one before it: the parser often
// notices a line late.
var hints = []struct {
	lines *regexp.Regexp
	say   string
}{
	{regexp.MustCompile(`\x{00A0}`), "there is a no-break space on this line or the one before; type it again as a plain space"},
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines around the policy"},
	{regexp.MustCompile(`(?m)^ *\t.*\z`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`[\[,:-] *\*.*\z`), `put a pattern that begins with * in quotes, as in "*_list"`},
	{regexp.MustCompile(`\{\w+\}.*\z`), `put text that holds {braces} in quotes`},
}

// slashComment is looked for in the whole text. The parser takes one for a value, and fails only lines later.
var slashComment = regexp.MustCompile(`(?m)^\s*//`)

func (d *Document) syntaxError(text []byte, err error) {
	p := Problem{File: d.file, Line: 1, Column: 1, Message: err.Error()}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		p.Line, p.Column, p.Message = max(load.Mark.Line, 1), max(load.Mark.Column, 1), load.Message
		if load.Stage == yaml.ReaderStage {
			p.Message += "; save the file as UTF-8"
		}
	}
	p.Message = "not valid YAML: " + p.Message
	lines := bytes.Split(text, []byte("\n"))
	if slashComment.Match(text) {
		p.Message += "; start a comment with #, not //"
	} else if p.Line <= len(lines) {
		for _, hint := range hints {
			if hint.lines.Match(bytes.Join(lines[max(p.Line-2, 0):p.Line], []byte("\n"))) {
				p.Message += "; " + hint.say
				break
			}
		}
	}
	d.problems = append(d.problems, p)
}

func (d *Document) node(y *yaml.Node) Node {
	for y.Alias != nil {
		y = y.Alias
	}
	return Node{y: y, doc: d}
}
