package policy

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"mcplimit/internal/mcp"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
)

// index finds rules by name, and spares a request those that are for other tools, methods and paths.
type index struct {
	byName map[string]*Rule
	// bodies are the body rules, and plain those with paths.
	bodies, plain []*Rule
	// tools and methods hold the []*Rule for each name that has been called.
	tools, methods sync.Map
	bytes          atomic.Int64
}

// Callers choose names, so the index starts again when it holds this much.
const maxIndexBytes = 4 << 20

func newIndex(rules []*Rule) *index {
	ix := &index{byName: make(map[string]*Rule, len(rules))}
	for _, r := range rules {
		ix.byName[r.limit.Rule] = r
		if r.limit.Has(rule.LimitsBody) {
			ix.bodies = append(ix.bodies, r)
		}
		if r.selector.paths != nil {
			ix.plain = append(ix.plain, r)
		}
	}
	return ix
}

// rules returns, in order, the rules whose tools, methods or paths may include the request.
func (q *Request) rules() []*Rule {
	ix, known, name := q.Policy.index, &q.Policy.index.methods, q.Request.Method
	if q.Endpoint == "" {
		return ix.plain
	} else if name == mcp.ToolsCall {
		known, name = &ix.tools, q.Request.Name
	}
	if rules, ok := known.Load(name); ok {
		return rules.([]*Rule)
	}
	var rules []*Rule
	for _, r := range q.Policy.Rules {
		if r.selector.matchTarget(q.Caller, "", 0) != identity.No {
			rules = append(rules, r)
		}
	}
	const overhead, pointer = 160, 8
	if ix.bytes.Add(int64(overhead+len(name)+pointer*cap(rules))) > maxIndexBytes {
		ix.bytes.Store(0)
		ix.tools.Clear()
		ix.methods.Clear()
	} else {
		known.Store(strings.Clone(name), rules)
	}
	return rules
}

// Override returns which of its rule's overrides a limit is, counting from 1, or else 0.
func (p *Policy) Override(l *rule.Limit) int {
	if r := p.index.byName[l.Rule]; r != nil {
		return r.place(l)
	}
	return 0
}

// Limit undoes Override. It returns nil if the policy has no such limit.
func (p *Policy) Limit(name string, override int) *rule.Limit {
	if r := p.index.byName[name]; r != nil && override >= 0 && override <= len(r.overrides) {
		return r.Limits()[override]
	}
	return nil
}

// HasRule fails, with advice, unless the policy has a rule of this name.
func (p *Policy) HasRule(name string) error {
	if p.index.byName[name] != nil {
		return nil
	}
	names := make([]string, len(p.Rules))
	for i, r := range p.Rules {
		names[i] = r.limit.Rule
	}
	return fmt.Errorf("the policy has no rule %q; %s", name, conf.Suggest(name, names))
}
