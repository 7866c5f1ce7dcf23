package conf

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v4"
)

// The methods here read a document that is another program's to validate, and so complain of nothing.

// Pairs yields the keys and values of a map as they were written.
func (n Node) Pairs() iter.Seq2[Node, Node] {
	return func(yield func(Node, Node) bool) {
		if !n.IsMap() {
			return
		}
		for pair := range slices.Chunk(n.y.Content, 2) {
			if !yield(n.doc.node(pair[0]), n.doc.node(pair[1])) {
				return
			}
		}
	}
}

// Elements returns the elements of a list, and none for any other value.
func (n Node) Elements() []Node {
	if !n.Present() || n.y.Kind != yaml.SequenceNode || len(n.y.Content) == 0 {
		return nil
	}
	return n.List()
}

// Scalar returns a single value as it was written, and "" for any other value.
func (n Node) Scalar() string {
	if !n.Present() || n.y.ShortTag() == "!!null" {
		return ""
	}
	return n.y.Value
}

// Bare reports whether the value is a single one without quotes.
func (n Node) Bare() bool { return n.Present() && n.y.Kind == yaml.ScalarNode && n.y.Style == 0 }

// SameFile reports whether two values are from one document.
func (n Node) SameFile(other Node) bool { return n.doc == other.doc }

// Apart lets read take the value as the root of a document, which holds no
// problems but its own. They are then added to those of the whole.
func (n Node) Apart(read func(*Document, Node)) {
	part := &Document{file: n.doc.file}
	read(part, part.node(n.y))
	n.doc.problems = append(n.doc.problems, part.problems...)
}
