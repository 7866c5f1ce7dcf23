package exchange

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/store"
)

// This file keeps one caller from filling the store with counters, as by
// inventing tools under per: [user, tool]. Past a quarter of MaxKeys in a rule,
// their further ones become a single counter.

const (
	// keysSampled is how many keys stand for a whole share, which is so measured to within about 3%.
	keysSampled     = 1024
	sweepSamplesGap = time.Second
)

var sampleSeed = maphash.MakeSeed()

// keyShares counts a sample of the live keys by who made them, so that most calls cost it one hash.
type keyShares struct {
	// full is how many makers have used up their share.
	full atomic.Int64

	mu      sync.Mutex
	sampled map[store.Key]sampledKey
	made    map[store.Key]int // by the rule's scope and the maker
	swept   time.Time
}

type sampledKey struct {
	maker  store.Key
	expiry time.Time
}

// keyShare returns how many keys there are for each that is sampled, and how many of the sample a caller may have.
func (l *Limits) keyShare() (every, most int) {
	share := max(l.MaxKeys/4, 1)
	every = max(share/keysSampled, 1)
	return every, share / every
}

func (ks *keyShares) add(now time.Time, key store.Key, k sampledKey, most int) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.sweepLocked(now, most)
	if old, ok := ks.sampled[key]; ok {
		k.maker = old.maker
	} else if ks.made[k.maker]++; ks.made[k.maker] == most {
		ks.full.Add(1)
	}
	ks.sampled[key] = k
}

func (ks *keyShares) usedUp(now time.Time, maker store.Key, most int) bool {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.sweepLocked(now, most)
	return ks.made[maker] >= most
}

func (ks *keyShares) sweepLocked(now time.Time, most int) {
	if ks.sampled == nil {
		ks.sampled, ks.made = map[store.Key]sampledKey{}, map[store.Key]int{}
	}
	if now.Sub(ks.swept).Abs() < sweepSamplesGap {
		return
	}
	ks.swept = now
	for key, k := range ks.sampled {
		if now.Before(k.expiry) {
			continue
		}
		if delete(ks.sampled, key); ks.made[k.maker] == most {
			ks.full.Add(-1)
		}
		if ks.made[k.maker]--; ks.made[k.maker] == 0 {
			delete(ks.made, k.maker)
		}
	}
}

// maker names who made the key of the plan's counter i. ok is false if a caller has only one such key.
func (x *Exchange) maker(i int) (_ store.Key, ok bool) {
	id, ok := x.request.Maker(x.caller(), x.plan.Counters[i].Per)
	return store.Key{Scope: x.plan.Admission.Counters[i].Key.Scope, ID: id}, ok
}

// countKeys notes the keys that an admitted call has made or kept alive.
func (x *Exchange) countKeys(now time.Time) {
	every, most := x.engine.Limits.keyShare()
	for i := range x.plan.Admission.Counters {
		c := &x.plan.Admission.Counters[i]
		if !c.Charged || maphash.Bytes(sampleSeed, c.Key.ID[:])%uint64(every) != 0 { //nolint:gosec // at least 1
			continue
		}
		if maker, ok := x.maker(i); ok && maker != c.Key {
			_, end := c.Window.Bounds(now)
			x.engine.keys.add(now, c.Key, sampledKey{maker, end.Add(c.Linger)}, most)
		}
	}
}

// capKeys gives a caller whose share is used up their one further counter in place of each new one.
func (x *Exchange) capKeys(now time.Time) {
	e, a := x.engine, &x.plan.Admission
	if e.keys.full.Load() == 0 {
		return
	}
	_, most := e.Limits.keyShare()
	for i := range a.Counters {
		maker, ok := x.maker(i)
		if !ok || !e.keys.usedUp(now, maker, most) {
			continue
		}
		dry := store.Admission{Shard: a.Shard, Dry: true, Standby: a.Standby, Counters: []store.Counter{a.Counters[i]}}
		if e.Store.Admit(now, &dry) != nil || dry.Counters[0].Used > 0 { // a failure shows in the admission that follows
			continue
		}
		x.counts().Rule(x.plan.Counters[i].Rule).Overflows.Add(1)
		if a.Counters[i].Key = maker; e.logged.allow(now) {
			e.Log.Warn("a caller has a quarter of --max-keys, so their further counters are one", "policy", x.request.Policy.Name, "rule", x.plan.Counters[i].Rule)
		}
	}
}
