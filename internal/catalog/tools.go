package catalog

import (
	"maps"
	"strings"
	"sync"
	"time"

	"mcplimit/internal/mcp"
)

// Tools remembers the tools that servers have listed. The zero value is ready,
// and it is safe for concurrent use.
type Tools struct {
	mu     sync.RWMutex
	listed map[ToolKey]Listing
	bytes  int
}

// ToolKey names one tool of one endpoint.
type ToolKey struct{ Endpoint, Name string }

// Listing is what the latest list that had a tool said of it, and when.
type Listing struct {
	Hints mcp.Hints
	At    time.Time
	// Shared is when other replicas were last told of it, and Checked when theirs was last compared with it.
	Shared, Checked time.Time
}

// maxToolBytes bounds a Tools, because callers choose the paths of an endpoint with a wildcard.
const maxToolBytes = 8 << 20

func (k ToolKey) size() int {
	const overhead = 96
	return overhead + len(k.Endpoint) + len(k.Name)
}

// Get returns a tool's listing. ok is false if no list has had the tool.
func (t *Tools) Get(key ToolKey) (_ Listing, ok bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	listing, ok := t.listed[key]
	return listing, ok
}

// Set notes a tool's listing.
func (t *Tools) Set(key ToolKey, listing Listing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleteLocked(key)
	if t.bytes+key.size() > maxToolBytes {
		t.makeRoomLocked(key.size())
	}
	if t.listed == nil {
		t.listed = map[ToolKey]Listing{}
	}
	// The strings are parts of a request and of a list, which must not be kept whole.
	t.listed[ToolKey{strings.Clone(key.Endpoint), strings.Clone(key.Name)}] = listing
	t.bytes += key.size()
}

func (t *Tools) makeRoomLocked(size int) {
	for key := range t.listed {
		t.deleteLocked(key)
		if t.bytes+size <= maxToolBytes {
			return
		}
	}
}

// Forget notes that a tool is no longer listed.
func (t *Tools) Forget(key ToolKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleteLocked(key)
}

func (t *Tools) deleteLocked(key ToolKey) {
	if _, ok := t.listed[key]; ok {
		t.bytes -= key.size()
		delete(t.listed, key)
	}
}

// CopyFrom replaces all that t knows by what other knows.
func (t *Tools) CopyFrom(other *Tools) {
	other.mu.RLock()
	listed, bytes := maps.Clone(other.listed), other.bytes
	other.mu.RUnlock()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.listed, t.bytes = listed, bytes
}
