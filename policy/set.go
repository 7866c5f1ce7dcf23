package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"mcplimit/internal/glob"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

// RouteAttribute is the attribute of a request that a policy's routes are matched against.
const RouteAttribute = "xds.route_name"

// HasRoutes reports whether the policy picks routes by their names.
func (p *Policy) HasRoutes() bool { return len(p.routes) > 0 }

// MayTakeRoute reports whether the policy picks some route whose name fits the pattern.
func (p *Policy) MayTakeRoute(pattern string) bool {
	return slices.ContainsFunc(p.routes, glob.New(pattern).Overlaps)
}

// Set holds the loaded policies and those that came inline from the proxy, and
// picks one for each request. It is safe for concurrent use.
type Set struct {
	maxInline int
	loaded    atomic.Pointer[[]*Policy] // by name

	mu     sync.RWMutex
	inline map[string]func() choice // each compiles on its first call
}

// NewSet returns an empty set that keeps up to maxInline inline policies compiled.
func NewSet(maxInline int) *Set {
	s := &Set{maxInline: maxInline, inline: map[string]func() choice{}}
	s.loaded.Store(new([]*Policy))
	return s
}

// Replace swaps all the loaded policies at once.
func (s *Set) Replace(policies []*Policy) {
	slices.SortFunc(policies, func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	// Clients do not list the tools again after a reload, so what was learnt from their lists has to stay.
	for _, old := range s.Loaded() {
		if i := slices.IndexFunc(policies, func(p *Policy) bool { return p.Name == old.Name }); i >= 0 {
			policies[i].defaults.CopyFrom(old.defaults)
			policies[i].tools.CopyFrom(old.tools)
		}
	}
	s.loaded.Store(&policies)
}

// Loaded returns the policies from files, by name. The slice is shared: do not modify it.
func (s *Set) Loaded() []*Policy { return *s.loaded.Load() }

// Inline returns the valid policies from the proxy that are kept compiled, in no order.
func (s *Set) Inline() (policies []*Policy) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, read := range s.inline {
		if c := read(); c.policy != nil {
			policies = append(policies, c.policy)
		}
	}
	return policies
}

// Named returns the policies that count under a name, or under the only one if
// name is "". There are several if routes have written it in different ways.
func (s *Set) Named(name string) ([]*Policy, error) {
	byName := map[string][]*Policy{}
	for _, p := range slices.Concat(s.Loaded(), s.Inline()) {
		byName[p.Name] = append(byName[p.Name], p)
	}
	switch names := slices.Sorted(maps.Keys(byName)); {
	case len(names) == 0:
		return nil, errors.New("the filter has no policy yet")
	case name == "" && len(names) == 1:
		return byName[names[0]], nil
	case name == "":
		return nil, fmt.Errorf("the filter has several policies, so give --policy; %s", conf.Suggest("", names))
	case byName[name] == nil:
		return nil, fmt.Errorf("the filter has no policy %q; %s", name, conf.Suggest(name, names))
	}
	return byName[name], nil
}

// Pick returns the policy for a request. named is what the proxy asked for: a
// name, a whole policy as JSON, or "". Without a policy the request must be
// refused, so that a typo never lifts a limit.
func (s *Set) Pick(named string, proxy identity.Proxy) (*Policy, error) {
	if strings.HasPrefix(named, "{") {
		c := s.entry(named)()
		if c.name == "" {
			return c.policy, c.err
		}
		named = c.name
	}
	loaded := s.Loaded()
	if named == "" {
		if len(loaded) == 1 {
			return loaded[0], nil
		}
		route := strings.Join(proxy.Attribute(RouteAttribute), "")
		if i := slices.IndexFunc(loaded, func(p *Policy) bool { return p.routes.Match(route) }); i >= 0 {
			return loaded[i], nil
		}
	}
	name := cmp.Or(named, "default")
	if i, found := slices.BinarySearchFunc(loaded, name, func(p *Policy, name string) int { return strings.Compare(p.Name, name) }); found {
		return loaded[i], nil
	}
	if len(loaded) == 0 {
		return nil, errors.New("no policy is loaded; give serve a --policy, or write one in the route's metadata")
	}
	if named == "" {
		return nil, errors.New(`the route names no policy, no policy's routes match it, and none is named "default"`)
	}
	names := make([]string, len(loaded))
	for i, p := range loaded {
		names[i] = p.Name
	}
	return nil, fmt.Errorf("the route names the policy %q, which is not loaded; %s", rawjson.Clip(named), conf.Suggest(named, names))
}

// entry returns the one function for a text, so that requests that first bring it together compile it once.
func (s *Set) entry(text string) func() choice {
	s.mu.RLock()
	read := s.inline[text]
	s.mu.RUnlock()
	if read != nil {
		return read
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if added := s.inline[text]; added != nil {
		return added
	}
	for other := range s.inline {
		if len(s.inline) < s.maxInline {
			break
		}
		delete(s.inline, other)
	}
	s.inline[text] = sync.OnceValue(func() choice { return readChoice(text) })
	return s.inline[text]
}
