package catalog

import (
	"strings"
	"sync"
	"time"
)

const (
	// maxCopyBytes bounds all kept copies together. Losing one only costs a fetch.
	maxCopyBytes = 64 << 20
	// maxShelfBytes bounds those of one caller, who so cannot push out all the others.
	maxShelfBytes = maxCopyBytes / 4
)

// Copies keeps tool lists as servers sent them. The zero value is ready, and
// safe for concurrent use.
type Copies struct {
	mu      sync.Mutex
	shelves map[[16]byte]*shelf // by caller
	bytes   int
	// drops counts the drops that have affected callers, by the first byte of their digest.
	drops [256]uint64
}

type shelf struct {
	kept  map[CopyKey]keptCopy
	bytes int
}

// CopyKey says whom a copy may serve.
type CopyKey struct {
	Policy  string
	Caller  [16]byte
	Request [16]byte // a digest of all that the list may depend on
}

type keptCopy struct {
	result        string
	since, expiry time.Time
}

// Get returns a copy that is still good, and its age. Otherwise it returns a ticket for Put.
func (c *Copies) Get(now time.Time, key CopyKey) (result string, age time.Duration, ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.shelves[key.Caller]; s != nil && now.Before(s.kept[key].expiry) {
		return s.kept[key].result, now.Sub(s.kept[key].since), 0
	}
	c.deleteLocked(key)
	return "", 0, c.drops[key.Caller[0]]
}

// Put keeps a result for a time, unless the caller's copies were dropped since the ticket was
// given: the result might be from before the change that they were dropped for.
func (c *Copies) Put(key CopyKey, ticket uint64, result string, now time.Time, keep time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ticket != c.drops[key.Caller[0]] {
		return
	}
	if c.deleteLocked(key); c.shelves == nil {
		c.shelves = map[[16]byte]*shelf{}
	}
	kept, own := keptCopy{strings.Clone(result), now, now.Add(keep)}, c.shelves[key.Caller]
	if own == nil {
		own = &shelf{kept: map[CopyKey]keptCopy{}}
	}
	c.thinLocked(own, func() bool { return own.bytes+kept.size() <= maxShelfBytes })
	for _, other := range c.shelves {
		if c.thinLocked(other, func() bool { return c.bytes+kept.size() <= maxCopyBytes }) {
			break
		}
	}
	c.shelves[key.Caller], own.kept[key] = own, kept
	own.bytes, c.bytes = own.bytes+kept.size(), c.bytes+kept.size()
}

// thinLocked deletes copies from a shelf until there is room, and reports whether there is.
func (c *Copies) thinLocked(s *shelf, room func() bool) bool {
	for key := range s.kept {
		if room() {
			break
		}
		c.deleteLocked(key)
	}
	return room()
}

// Drop forgets the copies of one policy, or of all if it is "", and counts them.
func (c *Copies) Drop(policy string) (dropped int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.drops {
		c.drops[i]++
	}
	for _, s := range c.shelves {
		for key := range s.kept {
			if policy == "" || key.Policy == policy {
				c.deleteLocked(key)
				dropped++
			}
		}
	}
	return dropped
}

// DropCaller forgets one caller's copies under a policy.
func (c *Copies) DropCaller(policy string, caller [16]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drops[caller[0]]++
	s := c.shelves[caller]
	if s == nil {
		return
	}
	for key := range s.kept {
		if key.Policy == policy {
			c.deleteLocked(key)
		}
	}
}

func (c *Copies) deleteLocked(key CopyKey) {
	s := c.shelves[key.Caller]
	if s == nil {
		return
	}
	if kept, ok := s.kept[key]; ok {
		s.bytes, c.bytes = s.bytes-kept.size(), c.bytes-kept.size()
		delete(s.kept, key)
	}
	if len(s.kept) == 0 {
		delete(c.shelves, key.Caller)
	}
}

func (k keptCopy) size() int {
	const overhead = 128
	return len(k.result) + overhead
}
