package fairshare

import (
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"mcplimit/store"
)

func digest(n int) (d store.Digest) {
	binary.PutVarint(d[:], int64(n))
	return d
}

func TestEachCallerLeavesAsMuchOfAPoolAsTheyHold(t *testing.T) {
	var pool Pool
	var holds []*Hold
	var got []int
	for caller := range 3 {
		count := 0
		for h := new(Hold); pool.Hold(h, digest(caller), 1, 20) == nil; h = new(Hold) {
			holds = append(holds, h)
			count++
		}
		got = append(got, count)
	}
	if err := pool.Hold(new(Hold), digest(0), 1, 20); !errors.Is(err, ErrShareUsed) {
		t.Errorf("within the pool: %v", err)
	}
	if err := pool.Hold(new(Hold), digest(9), 5, 20); !errors.Is(err, ErrFull) {
		t.Errorf("past the pool: %v", err)
	}
	for _, h := range holds {
		h.Free()
		h.Free()
	}
	if bytes, callers := pool.Used(); fmt.Sprint(got, bytes, callers) != "[10 5 3] 0 0" {
		t.Errorf("they held %v, and %d bytes of %d callers are left", got, bytes, callers)
	}
}

func TestAShareOfKeysComesBackAsTheyExpire(t *testing.T) {
	const maxKeys = 40
	var keys Keys
	now, maker := time.Unix(1000, 0), store.Key{Scope: "maker"}
	for i := range maxKeys / 4 {
		if keys.UsedUp(now, maker, maxKeys) {
			t.Fatalf("%d keys used the share up", i)
		}
		for range 2 { // A key that is kept alive counts once.
			keys.Add(now, store.Key{ID: digest(i)}, maker, now.Add(time.Minute), maxKeys)
		}
	}
	if !keys.UsedUp(now, maker, maxKeys) || keys.UsedUp(now, store.Key{Scope: "other"}, maxKeys) || keys.Full() != 1 {
		t.Error("a quarter of the keys did not use up just their maker's share")
	}
	if keys.UsedUp(now.Add(time.Minute), maker, maxKeys) || keys.Full() != 0 {
		t.Error("the share did not come back")
	}
}

func TestAFloodPushesOnlyItsOwnValuesOutOfRecent(t *testing.T) {
	var r Recent[int]
	flooder, other := digest(-1), digest(-2)
	put := func(caller, key store.Digest) { r.Update(caller, key, func(v *int) { *v++ }) }
	known := func(key store.Digest) bool {
		_, ok := r.Get(key)
		return ok
	}
	put(other, other)
	const flood = 4 * RecentSize
	for i := range flood {
		put(flooder, digest(i))
	}
	if old, recent := known(digest(RecentSize/4)), known(digest(flood-RecentSize)); !known(other) || old || !recent {
		t.Errorf("known: the other's value %v, an old one of the flood %v, a recent one %v", known(other), old, recent)
	}
	for i := range 2 * RecentSize {
		put(digest(i), digest(flood+i))
	}
	if known(other) {
		t.Error("the values of many callers grow without end")
	}
}
