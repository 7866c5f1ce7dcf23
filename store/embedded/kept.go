package embedded

import (
	"context"
	"slices"
	"sync"
	"time"

	"mcplimit/store"
)

// Keeper implements store.Keeper in memory, so kept results take no room on the counters' disk,
// and do not outlive the process. The zero value is ready.
type Keeper struct {
	mu      sync.Mutex
	results map[store.Digest]*keptResult
	// byExpiry has the same results, the first to expire first.
	byExpiry []*keptResult
	owned    map[store.Digest]int64
	total    int64
}

type keptResult struct {
	id, owner store.Digest
	bytes     int64
	expiry    time.Time
	chunks    []string // nil while they are being made
}

// Keep implements store.Keeper.
func (k *Keeper) Keep(_ context.Context, now time.Time, kept *store.Kept, room int64) (bool, error) {
	result := &keptResult{
		id: kept.ID, owner: kept.Owner, bytes: kept.Bytes + store.KeptOverhead, expiry: now.Add(kept.For),
	}
	if !k.reserve(now, result, room) {
		return false, nil
	}
	chunks := make([]string, kept.Chunks)
	for i := range chunks {
		chunks[i] = kept.Chunk(i)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	result.chunks = chunks
	return true, nil
}

func (k *Keeper) reserve(now time.Time, result *keptResult, room int64) bool {
	k.Sweep(now)
	k.mu.Lock()
	defer k.mu.Unlock()
	own := k.owned[result.owner]
	if own+result.bytes > (room-(k.total-own))/2 {
		return false
	}
	if k.results == nil {
		k.results, k.owned = map[store.Digest]*keptResult{}, map[store.Digest]int64{}
	}
	k.results[result.id] = result
	k.owned[result.owner] += result.bytes
	k.total += result.bytes
	place, _ := slices.BinarySearchFunc(k.byExpiry, result.expiry, func(other *keptResult, expiry time.Time) int {
		return other.expiry.Compare(expiry)
	})
	k.byExpiry = slices.Insert(k.byExpiry, place, result)
	return true
}

// Sweep frees the results that have expired. Keep does so too.
func (k *Keeper) Sweep(now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for len(k.byExpiry) > 0 && !now.Before(k.byExpiry[0].expiry) {
		result := k.byExpiry[0]
		k.byExpiry[0], k.byExpiry = nil, k.byExpiry[1:]
		delete(k.results, result.id)
		k.total -= result.bytes
		k.owned[result.owner] -= result.bytes
		if k.owned[result.owner] == 0 {
			delete(k.owned, result.owner)
		}
	}
}

// Chunks implements store.Keeper.
func (k *Keeper) Chunks(_ context.Context, now time.Time, id store.Digest, first, count int) ([]string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	result := k.results[id]
	if result == nil || !now.Before(result.expiry) || first+count > len(result.chunks) {
		return nil, nil
	}
	return result.chunks[first : first+count], nil
}
