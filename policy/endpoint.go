package policy

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

var endpointParts = regexp.MustCompile(`\{[^{}]*\}|\*`)

// endpoint is a path that speaks MCP.
type endpoint struct {
	text     string
	pattern  *regexp.Regexp // nil if text is all there is to it
	captures []identity.Ref
}

func readEndpoint(n conf.Node, identities *identity.Table) (e endpoint) {
	text := n.Text()
	if text == "" {
		return e
	}
	e.text = readPath(n, text)
	if strings.ContainsAny(endpointParts.ReplaceAllString(text, ""), "{}") {
		n.Errorf("a brace is not closed; write a name as in /gateway/{server}/mcp")
	}
	if strings.Contains(text, "/:") || strings.Contains(text, "$") {
		n.Warnf("clients must send this path as it is written; for a part that varies write a name, as in /gateway/{server}/mcp")
	}
	for _, part := range endpointParts.FindAllString(text, -1) {
		if part == "{}" {
			n.Errorf("the braces hold no name; write one as in /gateway/{server}/mcp")
		} else if part != "*" {
			e.captures = append(e.captures, identities.Capture(strings.Trim(part, "{}"), n))
		}
	}
	if pattern, err := regexp.Compile("(?s)^" + expression(e.text, regexp.QuoteMeta) + "$"); err == nil && endpointParts.MatchString(text) {
		e.pattern = pattern
	}
	return e
}

// expression returns a regular expression for an endpoint's text, given one for each literal part.
func expression(text string, literal func(string) string) string {
	literals := endpointParts.Split(text, -1)
	parts := []string{literal(literals[0])}
	for i, part := range endpointParts.FindAllString(text, -1) {
		wildcard := "([^/]+)"
		if part == "*" {
			wildcard = ".*"
		}
		parts = append(parts, wildcard, literal(literals[i+1]))
	}
	return strings.Join(parts, "")
}

// asSent matches a part of a path with its slashes doubled, and with what clients encode encoded or not.
func asSent(literal string) string {
	var out strings.Builder
	for _, c := range literal {
		plain := string(c)
		switch encoded := url.QueryEscape(plain); {
		case c == '/':
			out.WriteString("/+")
		case encoded == plain:
			out.WriteString(regexp.QuoteMeta(plain))
		default:
			out.WriteString("(?:" + regexp.QuoteMeta(plain) + "|" + strings.ReplaceAll(encoded, "+", "%20") + ")")
		}
	}
	return out.String()
}

// match reports whether p is this endpoint, and gives c the identities in it.
func (e *endpoint) match(p string, c *identity.Caller) bool {
	if e.pattern == nil {
		return p == e.text
	}
	m := e.pattern.FindStringSubmatch(p)
	if m == nil {
		m = e.pattern.FindStringSubmatch(p + "/")
	}
	if m == nil {
		return false
	}
	for i, ref := range e.captures {
		if i+1 < len(m) {
			c.Set(ref, strings.ReplaceAll(m[i+1], "%2f", "/"))
		}
	}
	return true
}

// EndpointExpressions returns a regular expression, without anchors, for the paths that
// clients send to each endpoint, but for letter case and trailing slashes. There are none if every path is one.
func (p *Policy) EndpointExpressions() (expressions []string) {
	for _, e := range p.endpoints {
		text, tail := e.text, ""
		if folder, ok := strings.CutSuffix(text, "/*"); ok {
			text, tail = folder, "(?:/.*)?" // match takes the folder itself too
		}
		expressions = append(expressions, expression(text, asSent)+tail)
	}
	return expressions
}

// EndpointGlobs returns the endpoints, with * for each part that varies. There are none if every path is one.
func (p *Policy) EndpointGlobs() (globs []string) {
	for _, e := range p.endpoints {
		globs = append(globs, e.glob())
	}
	return globs
}

// glob returns the endpoint with * for each part that varies.
func (e *endpoint) glob() string { return endpointParts.ReplaceAllString(e.text, "*") }

// PathFor returns the path of the endpoint that a described caller uses: the
// one with the most names, among those whose names are all given. blank are
// the names that the path holds although they have no value.
func (p *Policy) PathFor(given []identity.Assumed) (path string, blank []identity.Assumed) {
	path, most := "/mcp", -1
	for _, e := range p.endpoints {
		var lacking []identity.Assumed
		names := e.captures
		filled := endpointParts.ReplaceAllStringFunc(e.text, func(part string) string {
			if part == "*" || len(names) == 0 {
				return "_"
			}
			ref := names[0]
			names = names[1:]
			if i := slices.IndexFunc(given, func(a identity.Assumed) bool { return a.Ref == ref && len(a.Values) > 0 }); i >= 0 {
				return url.PathEscape(given[i].Values[0])
			}
			lacking = append(lacking, identity.Assumed{Ref: ref})
			return "_"
		})
		score := len(e.captures) + 1
		if lacking != nil {
			score = 0
		}
		if score > most {
			path, blank, most = "/"+strings.TrimPrefix(filled, "/"), lacking, score
		}
	}
	return path, blank
}
