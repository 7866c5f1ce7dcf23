package inspect

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"mcplimit/policy/conf"
)

// node is a value of Envoy's configuration. An absent one reads as Envoy's zero.
type node struct{ conf.Node }

// snake returns a field's name as in Envoy's YAML, given that or its JSON form.
func snake(name string) string {
	if !strings.ContainsFunc(name, unicode.IsUpper) {
		return name
	}
	var out strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return out.String()
}

// get follows a dotted path of field names.
func (n node) get(path string) node {
	for name := range strings.SplitSeq(path, ".") {
		n = n.key(name)
	}
	return n
}

// key returns one member of a map, whose name may hold dots.
func (n node) key(name string) node {
	for key, value := range n.Pairs() {
		if written := key.Scalar(); written == name || len(written) < len(name) && snake(written) == name {
			return node{value}
		}
	}
	return node{}
}

func (n node) has(path string) bool { return n.get(path).Present() }

func (n node) text(path string) string { return n.get(path).Scalar() }

func (n node) list(path string) (list []node) {
	for _, element := range n.get(path).Elements() {
		list = append(list, node{element})
	}
	return list
}

func (n node) texts(path string) (texts []string) {
	for _, element := range n.list(path) {
		texts = append(texts, element.Scalar())
	}
	return texts
}

func (n node) yes() bool { return slices.ContainsFunc([]string{"true", "yes", "on", "y"}, n.Is) }

// isA reports whether a typed configuration is of the message with this name.
func (n node) isA(message string) bool {
	return strings.HasSuffix(n.key("@type").Scalar(), "."+message)
}

// is reports whether a filter's configuration is one of these messages.
func (n node) is(messages ...string) bool {
	return slices.ContainsFunc(messages, n.get("typed_config").isA)
}

// mentions reports whether a word occurs in any value, or in any field's name, at or below the node.
func (n node) mentions(word string) bool {
	for key, value := range n.Pairs() {
		if strings.Contains(snake(key.Scalar()), word) || (node{value}).mentions(word) {
			return true
		}
	}
	for _, element := range n.Elements() {
		if (node{element}).mentions(word) {
			return true
		}
	}
	return strings.Contains(n.Scalar(), word)
}

func (n node) number(otherwise int64) int64 {
	if value, err := strconv.ParseFloat(n.Scalar(), 64); err == nil {
		return int64(min(value, 1<<62))
	}
	return otherwise
}

func (n node) duration(otherwise time.Duration) time.Duration {
	if n.IsMap() {
		return time.Duration(n.get("seconds").number(0))*time.Second + time.Duration(n.get("nanos").number(0))
	}
	if d, err := time.ParseDuration(n.Scalar()); err == nil {
		return d
	}
	return otherwise
}

// first returns the first of the nodes that is present: the setting that wins,
// or the nearest place to report one that is missing.
func first(nodes ...node) node { return cmp.Or(nodes...) }

// faultf reports an error if the setting is known to break the policy, and else a warning.
func (n node) faultf(breaks bool, format string, args ...any) {
	if breaks {
		n.Errorf(format, args...)
	} else {
		n.Warnf(format, args...)
	}
}
