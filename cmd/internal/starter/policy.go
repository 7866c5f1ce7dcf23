package starter

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

//go:embed policy.yaml.tmpl
var policyTemplate string

// group is the tools that share a setting.
type group[K comparable] struct {
	Shared K
	Tools  []string
}

// groupBy puts the nameable tools together by a key. Those whose key is zero are left out.
func groupBy[K comparable](tools []Tool, key func(Tool) K) (groups []group[K]) {
	var zero K
	places := map[K]int{}
	for _, t := range tools {
		k := key(t)
		if k == zero || !t.nameable() {
			continue
		}
		if _, known := places[k]; !known {
			places[k], groups = len(groups), append(groups, group[K]{Shared: k})
		}
		groups[places[k]].Tools = append(groups[places[k]].Tools, t.Name)
	}
	return groups
}

// draft is what the template is filled from.
type draft struct {
	Server, Claim                string
	Count                        int
	CatchAll                     bool
	Endpoints, Warnings, Catalog []string
	Reads, Writes, Destroys      []string
	Sizes                        []group[Page]
	Keys                         []group[string]
}

// Policy returns a commented policy in shadow for the server's tools. It counts
// callers by a claim or, if that is "", by address.
func (s *Server) Policy(claim string) (string, error) {
	d := draft{
		Server: fmt.Sprintf("%+.80q", s.Name), Claim: claim, Count: len(s.Tools), Warnings: s.Warnings(),
		Catalog: s.catalogSettings(),
		Keys:    groupBy(s.Tools, func(t Tool) string { return t.Key }),
		Sizes:   groupBy(s.Tools, func(t Tool) Page { return t.Page }),
	}
	byEffect := map[Effect][]string{}
	for _, g := range groupBy(s.Tools, func(t Tool) Effect { return t.Effect }) {
		byEffect[g.Shared] = g.Tools
	}
	d.Reads, d.Destroys, d.Writes = byEffect[Reads], byEffect[Destroys], slices.Concat(byEffect[Writes], byEffect[Destroys])
	literal := strings.NewReplacer("*", "%2A", ",", "%2C")
	for _, path := range s.Paths {
		d.Endpoints = append(d.Endpoints, "/"+literal.Replace(strings.Trim(path, "/")))
	}
	if d.Endpoints, d.CatchAll = slices.Compact(d.Endpoints), s.Under != ""; d.CatchAll {
		d.Endpoints = append(d.Endpoints, literal.Replace(s.Under)+"*")
	}

	t, err := template.New("").Funcs(template.FuncMap{"scalar": scalar, "list": list, "wrap": wrap}).Parse(policyTemplate)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = t.Execute(&out, d)
	return out.String(), err
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_/][\w./-]*$`)
	notText     = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off)$`)
)

// scalar writes any text as one YAML value on one line. Go's escapes are all YAML's too.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !notText.MatchString(text) {
		return text
	}
	return strconv.QuoteToASCII(text)
}

// list writes a YAML list, whose further lines begin with indent.
func list(indent string, items []string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = scalar(item) + ","
	}
	return "[" + strings.TrimSuffix(fill(indent, words), ",") + "]"
}

func wrap(indent, text string) string { return fill(indent, strings.Split(text, " ")) }

// fill joins words into lines, of which all but the first begin with indent.
func fill(indent string, words []string) string {
	const width = 96
	var out strings.Builder
	used := 0
	for i, word := range words {
		if i > 0 && used+len(word) > width {
			out.WriteString("\n" + indent)
			used = 0
		} else if i > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(word)
		used += len(word) + 1
	}
	return out.String()
}
