package policy

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

var (
	// Envoy writes 100000 as 1e+05. Strings are matched so that they are passed over.
	stringOrExponent = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?e[+-]\d+`)
	// From YAML, Envoy makes text of fractions and of integers beyond 32 bits. Its keys are sorted.
	numericDefault = regexp.MustCompile(`("default":)"(-?(?:(?:0|[1-9]\d*)\.\d+|[1-9]\d{9,}))"(,"(?:max|min)":)`)
)

// asWritten undoes what Envoy's JSON does to a policy's numbers. They would
// otherwise fail to match in when, and reach servers and clients in another form.
func asWritten(text string) string {
	return stringOrExponent.ReplaceAllStringFunc(numericDefault.ReplaceAllString(text, "$1$2$3"), func(token string) string {
		if number, err := strconv.ParseFloat(token, 64); err == nil {
			return strconv.FormatFloat(number, 'f', -1, 64)
		}
		return token
	})
}

// choice is what the proxy's text means: a policy, the name of one, or an error.
type choice struct {
	policy *Policy
	name   string
	err    error
}

func readChoice(text string) choice {
	// Policies without a name must not share counters, so each is named after its text.
	digest := identity.Sum(text)
	file := "inline-" + hex.EncodeToString(digest[:4])
	doc, root := conf.Read(file, []byte(asWritten(text)))
	if name := OnlyName(root); name != "" {
		return choice{name: name}
	}
	p, problems := compileInline(file, doc, root)
	return choice{policy: p, err: problems.Err()}
}

// compileInline is compile for a policy that has no file to be named after. If it has no name of its own, every edit
// gives it another, so it may not hold records whose loss would run a write a second time.
func compileInline(name string, doc *conf.Document, root conf.Node) (*Policy, conf.Problems) {
	p, problems := compile(name, doc, root)
	if p == nil || root.Entries().Has("name") {
		return p, problems
	}
	for _, r := range p.Rules {
		if r.limit.Has(rule.KeepsAnswer) && !r.limit.Shadow {
			root.Errorf("the rule %q remembers idempotency keys, and every edit of a policy without a name "+
				"would forget them; add name", r.limit.Rule)
			return nil, doc.Problems()
		}
	}
	return p, problems
}

// OnlyName returns the name in {name: tools}, which picks a loaded policy, and "" for anything else.
func OnlyName(n conf.Node) (name string) {
	for key, value := range n.Pairs() {
		if key.Scalar() != "name" {
			return ""
		}
		name = strings.TrimSpace(value.Scalar())
	}
	return name
}

// ReadInline reads a policy that is part of another file, to which its problems are added.
func ReadInline(n conf.Node) (p *Policy) {
	n.Apart(func(doc *conf.Document, root conf.Node) { p, _ = compileInline("inline", doc, root) })
	return p
}
