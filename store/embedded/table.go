package embedded

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"mcplimit/store"
)

// shards is the number of bits in a shardSet.
const shards = 64

// table holds every tally in memory. A key's id picks its shard, and a call
// locks all its shards at once, in order. No lock is held across I/O.
type table struct {
	maxKeys int64
	durable bool
	scopes  sync.Map // a *scope by its name
	shards  [shards]shard
}

type shard struct {
	sync.Mutex
	dirty []place
	_     [96]byte // keeps each lock in a cache line of its own
}

// scope holds the tallies of one rule. Each map is under its shard's lock.
type scope struct {
	name string
	// second holds the other tallies of a rule that has two for a call: prompts, or the callers of a breaker.
	second  atomic.Pointer[scope]
	size    atomic.Int64
	tallies [shards]map[store.Digest]*tally
}

// place is where a tally is, or would be.
type place struct {
	scope *scope
	id    store.Digest
}

// overflowID is the key that a scope's newcomers share once it is full.
var overflowID = store.Digest{0: 0xff, 15: 0xff}

func (t *table) scope(name string) *scope {
	found, ok := t.scopes.Load(name)
	if !ok {
		found, _ = t.scopes.LoadOrStore(name, &scope{name: name})
	}
	return found.(*scope)
}

// secondOf returns a scope's second scope, whose name has this ending.
func (t *table) secondOf(s *scope, ending string) *scope {
	if s.second.Load() == nil {
		s.second.Store(t.scope(s.name + ending))
	}
	return s.second.Load()
}

func (t *table) eachScope(do func(*scope)) {
	for _, s := range t.scopes.Range {
		do(s.(*scope))
	}
}

func (t *table) full(s *scope) bool { return s.size.Load() >= t.maxKeys }

type shardSet uint64

func shardOf(id store.Digest) int { return int(id[0] % shards) }

func (set shardSet) with(id store.Digest) shardSet { return set | 1<<shardOf(id) }

func (t *table) lock(set shardSet) {
	for ; set != 0; set &= set - 1 {
		t.shards[bits.TrailingZeros64(uint64(set))].Lock()
	}
}

func (t *table) unlock(set shardSet) {
	for ; set != 0; set &= set - 1 {
		t.shards[bits.TrailingZeros64(uint64(set))].Unlock()
	}
}

// findLocked returns the tally at a place, or nil.
func (p place) findLocked() *tally { return p.scope.tallies[shardOf(p.id)][p.id] }

// writeLocked returns the tally at a place for changing, and makes it if found is nil.
func (t *table) writeLocked(p place, found *tally, persist bool) *tally {
	i := shardOf(p.id)
	if found == nil {
		if p.scope.tallies[i] == nil {
			p.scope.tallies[i] = map[store.Digest]*tally{}
		}
		found = newTally()
		p.scope.tallies[i][p.id] = found
		p.scope.size.Add(1)
	}
	if persist && t.durable && !found.dirty {
		found.dirty = true
		t.shards[i].dirty = append(t.shards[i].dirty, p)
	}
	return found
}

// sweep forgets the keys that hold nothing at a time. Live ones are never
// evicted: that would hand out a fresh allowance.
func (t *table) sweep(at int64) {
	t.eachScope(func(s *scope) {
		for i := range shards {
			t.shards[i].Lock()
			for id, held := range s.tallies[i] {
				held.expire(at)
				if held.isEmpty(at) && !held.dirty {
					delete(s.tallies[i], id)
					s.size.Add(-1)
				}
			}
			if len(s.tallies[i]) == 0 {
				s.tallies[i] = nil // a map never shrinks
			}
			t.shards[i].Unlock()
		}
	})
}
