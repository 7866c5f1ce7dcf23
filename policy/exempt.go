package policy

import (
	"slices"
	"strings"

	"mcplimit/internal/glob"
	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

// exemption is a path on which MCP passes without limits.
//
// An endpoint matches every spelling of its path, because that can only add
// limits. An exemption matches only the spelling that is written, because the
// proxy may well route any other to the server that has the limits.
type exemption struct {
	asSent glob.Glob
	// normal is the same pattern in the form that endpoints have.
	normal glob.Glob
}

func readExemption(n conf.Node, endpoints []endpoint) exemption {
	text := n.Text()
	if text == "" {
		return exemption{glob.New(""), glob.New("")}
	}
	normal := readPath(n, text)
	if strings.ContainsAny(text, "{}") {
		n.Errorf("only endpoints take {names}; use * here")
	}
	if slices.ContainsFunc(endpoints, func(e endpoint) bool { return e.glob() == normal }) {
		n.Errorf("%q is also an endpoint, and cannot both have limits and be exempt from them; "+
			"remove one of the two", text)
	}
	return exemption{glob.New(text), glob.New(normal)}
}

// match reports whether a request's target is exempt.
func (e *exemption) match(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	return e.asSent.Match(path) && !strings.Contains(identity.Unescape(path), "..")
}

// Exempts reports whether MCP passes without limits at a request's target, which is a path with any query.
func (p *Policy) Exempts(target string) bool {
	q := p.Begin(mcp.Headers{{Name: ":path", Value: target}}, nil)
	return q.exempt
}

// ExemptGlobs returns the exempt paths as they are written.
func (p *Policy) ExemptGlobs() (globs []string) {
	for _, e := range p.exempt {
		globs = append(globs, e.asSent.String())
	}
	return globs
}

// applyExemptions marks a request to an exempt path. at is the endpoint that the
// request matches, if any. An exemption takes a request away from an endpoint only
// if it is the narrower of the two, as /other/mcp is beside /*.
func (q *Request) applyExemptions(at *endpoint) {
	for i := range q.Policy.exempt {
		e := &q.Policy.exempt[i]
		if !e.match(q.Headers.Get(":path")) {
			continue
		}
		if at == nil || e.normal.Match(q.Endpoint) && !e.normal.Match(at.glob()) {
			q.Endpoint, q.exempt = "", true
			return
		}
	}
}

// MustNotBeMCP reports whether the request's path is neither an endpoint nor exempt.
// MCP that reached a server there would have no limits.
func (q *Request) MustNotBeMCP() bool { return q.Endpoint == "" && !q.exempt }

// PickedByPath reports whether the paths of some rule include every reading of the request's path.
func (q *Request) PickedByPath() bool {
	return slices.ContainsFunc(q.Policy.index.plain, func(r *Rule) bool {
		return all(q.paths, r.selector.paths, func(p pathPattern, path string) bool {
			return p.match(q.Headers.Get(":method"), path)
		})
	})
}
