package provision

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"mcplimit/policy"
)

// maxProxies bounds the configurations that are remembered. One that was forgotten is read again.
const maxProxies = 1000

// Proxies remembers the configurations from which requests have come. It is safe for concurrent use, and its zero
// value is ready.
//
// A policy and its configuration never change at the same instant. So a new policy is held back until the latest
// request has come from a configuration that can serve it, and an older configuration that is still in use keeps the
// last policy that it could serve. When a configuration arrives the files are read at once, because it may not be able
// to serve the policy that they held before.
type Proxies struct {
	// SharedStore is set if the filter's counts are shared with its replicas.
	SharedStore bool
	// Refresh, if set, loads the policy files that have changed or were held back, and returns the policies in force.
	Refresh func() []*policy.Policy

	welcoming sync.Mutex
	// arriving counts as the latest configuration during Welcome, whatever requests come meanwhile.
	arriving atomic.Pointer[Proxy]

	mu     sync.RWMutex
	byText map[string]*Proxy
	latest map[string]*atomic.Pointer[Proxy] // by the name of the policy
}

// Proxy is one configuration.
type Proxy struct {
	provided *Provision
	// broken says why no policy can be enforced behind it.
	broken  error
	latest  *atomic.Pointer[Proxy]
	verdict atomic.Pointer[verdict]
	met     sync.Once
}

// verdict is what a proxy makes of a policy. It holds the policy to enforce, or else the reason why there is none.
type verdict struct {
	asked, enforced *policy.Policy
	err             error
}

// Lookup returns the configuration that sent this value of the entry Key, or nil if the value is empty.
func (ps *Proxies) Lookup(text string) *Proxy {
	if text == "" {
		return nil
	}
	ps.mu.RLock()
	known := ps.byText[text]
	ps.mu.RUnlock()
	if known != nil {
		return known
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byText == nil || len(ps.byText) >= maxProxies {
		ps.byText, ps.latest = map[string]*Proxy{}, map[string]*atomic.Pointer[Proxy]{}
	}
	if ps.byText[text] == nil {
		ps.byText[text] = ps.readLocked(text)
	}
	return ps.byText[text]
}

// Meet is Lookup for a request. The first requests of a configuration wait until it has been welcomed.
func (ps *Proxies) Meet(text string) *Proxy {
	x := ps.Lookup(text)
	if x != nil {
		x.met.Do(func() { ps.Welcome(x) })
	}
	return x
}

// Welcome loads the policies that were written for a new configuration, and gives it each one that it can serve. It thus
// has a policy to keep once it is replaced, even if it has had no request by then.
func (ps *Proxies) Welcome(x *Proxy) {
	if ps.Refresh == nil {
		return
	}
	ps.welcoming.Lock()
	defer ps.welcoming.Unlock()
	ps.arriving.Store(x)
	defer ps.arriving.Store(nil)
	for _, p := range ps.Refresh() {
		_, _ = x.Serve(p) // its requests report the error
	}
}

func (ps *Proxies) readLocked(text string) *Proxy {
	provided, err := Parse(text)
	if err != nil {
		return &Proxy{broken: err}
	}
	if provided.Replicas > 1 && !ps.SharedStore {
		return &Proxy{broken: errors.New("this Envoy spreads calls over several replicas, but this one keeps its own " +
			"counts, so each would allow the whole of every limit; give them all one --store redis://HOST:PORT")}
	}
	if ps.latest[provided.Policy] == nil {
		ps.latest[provided.Policy] = new(atomic.Pointer[Proxy])
	}
	return &Proxy{provided: provided, latest: ps.latest[provided.Policy]}
}

// Accept returns an error if the configuration that last asked for a policy of this name cannot serve this one.
func (ps *Proxies) Accept(p *policy.Policy) error {
	if x := ps.arriving.Load(); x != nil && x.broken == nil && x.provided.Policy == p.Name {
		return x.check(p)
	}
	ps.mu.RLock()
	latest := ps.latest[p.Name]
	ps.mu.RUnlock()
	if latest == nil || latest.Load() == nil {
		return nil
	}
	return latest.Load().check(p)
}

// Serve returns the policy to enforce on a request for p: p itself, or else the last one of its name that fitted.
// A nil Proxy is a configuration that was not generated, and serves any policy.
func (x *Proxy) Serve(p *policy.Policy) (*policy.Policy, error) {
	if x == nil {
		return p, nil
	}
	if x.broken != nil {
		return nil, x.broken
	}
	if !x.provided.isFor(p) {
		return p, nil
	}
	if x.latest.Load() != x {
		x.latest.Store(x)
	}
	last := x.verdict.Load()
	if last != nil && last.asked == p {
		return last.enforced, last.err
	}
	next := &verdict{asked: p, enforced: p}
	err := x.check(p)
	switch {
	case err == nil:
	case last != nil && last.enforced != nil:
		next.enforced = last.enforced
	default:
		next.enforced, next.err = nil, err
	}
	x.verdict.Store(next)
	return next.enforced, next.err
}

func (x *Proxy) check(p *policy.Policy) error {
	if err := x.provided.Check(p); err != nil {
		return fmt.Errorf("the policy %q has outgrown Envoy's configuration; write that again with `mcplimit envoy`: %w",
			p.Name, err)
	}
	return nil
}
