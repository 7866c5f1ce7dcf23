package catalog

import (
	"strings"
	"sync"
	"time"
)

// maxCopyBytes bounds all kept copies together. Losing one only costs a fetch.
const maxCopyBytes = 64 << 20

// Copies keeps tool lists as servers sent them. The zero value is ready, and
// safe for concurrent use.
type Copies struct {
	mu    sync.Mutex
	kept  map[CopyKey]keptCopy
	bytes int
	drops uint64
}

// CopyKey says whom a copy may serve.
type CopyKey struct {
	Policy  string
	Request [16]byte // a digest of all that the list may depend on
}

type keptCopy struct {
	result string
	expiry time.Time
}

// Get returns a copy that is still good. Otherwise it returns a ticket for Put.
func (c *Copies) Get(now time.Time, key CopyKey) (result string, ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept := c.kept[key]; now.Before(kept.expiry) {
		return kept.result, 0
	}
	c.deleteLocked(key)
	return "", c.drops
}

// Put keeps a result until expiry, unless Drop was called since the ticket was
// given: the result might be from before the change that Drop was told of.
func (c *Copies) Put(key CopyKey, ticket uint64, result string, expiry time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ticket != c.drops {
		return
	}
	if c.deleteLocked(key); c.kept == nil {
		c.kept = map[CopyKey]keptCopy{}
	}
	kept := keptCopy{strings.Clone(result), expiry}
	for other := range c.kept {
		if c.bytes+kept.size() <= maxCopyBytes {
			break
		}
		c.deleteLocked(other)
	}
	c.kept[key] = kept
	c.bytes += kept.size()
}

// Drop forgets the copies of one policy, or of all if it is "", and counts them.
func (c *Copies) Drop(policy string) (dropped int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drops++
	for key := range c.kept {
		if policy == "" || key.Policy == policy {
			c.deleteLocked(key)
			dropped++
		}
	}
	return dropped
}

func (c *Copies) deleteLocked(key CopyKey) {
	if kept, ok := c.kept[key]; ok {
		c.bytes -= kept.size()
		delete(c.kept, key)
	}
}

func (k keptCopy) size() int {
	const overhead = 128
	return len(k.result) + overhead
}
