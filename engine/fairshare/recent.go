package fairshare

import (
	"sync"

	"mcplimit/store"
)

// RecentSize is how many of the latest values a Recent surely has. It has up to twice as many.
const RecentSize = 50_000

// Recent is a map that forgets its oldest values. What a caller adds past a
// quarter of it is kept apart, so that a flood pushes out nothing of the others'.
// The zero value is empty, and it is safe for concurrent use.
type Recent[V any] struct {
	mu            sync.Mutex
	usual, excess generations[V]
	added         map[store.Digest]int // to usual.young, by caller
}

// generations is a map that forgets its older half when it is full.
type generations[V any] struct{ young, old map[store.Digest]*V }

// put reports whether it began a new generation.
func (g *generations[V]) put(key store.Digest, v *V) (turned bool) {
	turned = g.young == nil || len(g.young) >= RecentSize
	if turned {
		g.young, g.old = map[store.Digest]*V{}, g.young
	}
	g.young[key] = v
	return turned
}

func (g *generations[V]) get(key store.Digest) *V {
	if v := g.young[key]; v != nil {
		return v
	}
	return g.old[key]
}

// Update calls change with a key's value, which is the zero value if it has
// none, and makes it one of the latest. It returns the changed value.
func (r *Recent[V]) Update(caller, key store.Digest, change func(*V)) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.findLocked(key)
	if v == nil {
		v = new(V)
	}
	change(v) // in place, since both maps may have it
	if _, young := r.usual.young[key]; young {
		return *v
	}
	if r.added[caller] >= RecentSize/4 {
		r.excess.put(key, v)
		return *v
	}
	if r.usual.put(key, v) {
		r.added = map[store.Digest]int{}
	}
	r.added[caller]++
	return *v
}

// Get returns a key's value, unless that has been forgotten.
func (r *Recent[V]) Get(key store.Digest) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v := r.findLocked(key); v != nil {
		return *v, true
	}
	return value, false
}

func (r *Recent[V]) findLocked(key store.Digest) *V {
	if v := r.usual.get(key); v != nil {
		return v
	}
	return r.excess.get(key)
}
