package fairshare

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/store"
)

const (
	// keysSampled is how many keys stand for a whole share, which is so measured to within about 3%.
	keysSampled = 1024
	sweepEvery  = time.Second
)

var sampleSeed = maphash.MakeSeed()

// Keys keeps one caller from filling the store with counters, as by inventing
// tools under per: [user, tool]. It counts a sample of the live keys by who made
// them, so most calls cost it one hash. A maker is a caller within one rule.
// The zero value is empty, and it is safe for concurrent use.
type Keys struct {
	full atomic.Int64 // the number of makers who have used up their share

	mu      sync.Mutex
	sampled map[store.Key]sampledKey
	made    map[store.Key]int // by maker
	swept   time.Time
}

type sampledKey struct {
	maker  store.Key
	expiry time.Time
}

// keyShare returns how many keys there are for each that is sampled, and how many of the sample a maker may have.
func keyShare(maxKeys int) (every, most int) {
	share := max(maxKeys/4, 1)
	every = max(share/keysSampled, 1)
	return every, share / every
}

// Samples reports whether a key is one of those that Add is to be told of.
func Samples(key store.Key, maxKeys int) bool {
	every, _ := keyShare(maxKeys)
	return maphash.Bytes(sampleSeed, key.ID[:])%uint64(every) == 0 //nolint:gosec // every is at least 1
}

// Add notes a sampled key that a call has made, or has kept alive until expiry.
func (ks *Keys) Add(now time.Time, key, maker store.Key, expiry time.Time, maxKeys int) {
	_, most := keyShare(maxKeys)
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.sweepLocked(now, most)
	if old, ok := ks.sampled[key]; ok {
		ks.sampled[key] = sampledKey{old.maker, expiry}
		return
	}
	ks.sampled[key] = sampledKey{maker, expiry}
	ks.made[maker]++
	if ks.made[maker] == most {
		ks.full.Add(1)
	}
}

// Full returns how many makers have used up their share. It takes no lock.
func (ks *Keys) Full() int64 { return ks.full.Load() }

// UsedUp reports whether a maker has a quarter of maxKeys.
func (ks *Keys) UsedUp(now time.Time, maker store.Key, maxKeys int) bool {
	_, most := keyShare(maxKeys)
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.sweepLocked(now, most)
	return ks.made[maker] >= most
}

// sweepLocked forgets the keys that have expired, at most once in a while.
func (ks *Keys) sweepLocked(now time.Time, most int) {
	if ks.sampled == nil {
		ks.sampled, ks.made = map[store.Key]sampledKey{}, map[store.Key]int{}
	}
	if now.Sub(ks.swept).Abs() < sweepEvery {
		return
	}
	ks.swept = now
	for key, k := range ks.sampled {
		if now.Before(k.expiry) {
			continue
		}
		delete(ks.sampled, key)
		if ks.made[k.maker] == most {
			ks.full.Add(-1)
		}
		ks.made[k.maker]--
		if ks.made[k.maker] == 0 {
			delete(ks.made, k.maker)
		}
	}
}
