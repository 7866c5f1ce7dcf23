package fairshare

import (
	"hash/maphash"
	"sync"

	"mcplimit/store/meter"
)

// CombinationsEach is how many combinations of metered values one caller can make in an hour, by what they call.
const CombinationsEach = 1000

// Combinations bounds the rows that this replica adds to the meter in one hour. It remembers them only as hashes,
// and forgets them when the next hour begins. The zero value is empty, and it is safe for concurrent use.
type Combinations struct {
	mu   sync.RWMutex
	hour meter.Hour
	seen map[uint64]struct{}
	made map[uint64]int32 // by the hash of a Share
}

// Share is a part of the rows: those of one maker, who may make Most of them.
type Share struct {
	Maker string
	Most  int
}

func hashOf(policy, text string) uint64 {
	return maphash.Comparable(sampleSeed, [2]string{policy, text})
}

// Knows reports whether a call's row has been given room in its hour.
func (c *Combinations) Knows(call *meter.Call) bool {
	row := hashOf(call.Policy, string(call.Labels))
	c.mu.RLock()
	defer c.mu.RUnlock()
	_, seen := c.seen[row]
	return seen && call.Hour <= c.hour
}

// Add gives room to a call's row, if it has room or each of the shares has some left.
func (c *Combinations) Add(call *meter.Call, shares ...Share) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil || call.Hour > c.hour || call.Hour < c.hour-1 { // In the last case the clock was set back.
		c.hour, c.seen, c.made = call.Hour, map[uint64]struct{}{}, map[uint64]int32{}
	}
	row := hashOf(call.Policy, string(call.Labels))
	if _, seen := c.seen[row]; seen {
		return true
	}
	for _, share := range shares {
		if int(c.made[hashOf(call.Policy, share.Maker)]) >= share.Most {
			return false
		}
	}
	for _, share := range shares {
		c.made[hashOf(call.Policy, share.Maker)]++
	}
	c.seen[row] = struct{}{}
	return true
}
