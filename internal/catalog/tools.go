package catalog

import (
	"strings"
	"time"

	"mcplimit/internal/mcp"
)

// Tools remembers the tools that servers have listed. The zero value is ready,
// and it is safe for concurrent use.
type Tools struct{ listed table[ToolKey, Listing] }

// ToolKey names one tool of one endpoint.
type ToolKey struct{ Endpoint, Name string }

// Listing is what the latest list that had a tool said of it, and when.
type Listing struct {
	Hints mcp.Hints
	At    time.Time
	// Shared is when other replicas were last told of it, and Checked when theirs was last compared with it.
	Shared, Checked time.Time
}

// Get returns a tool's listing. ok is false if no list has had the tool.
func (t *Tools) Get(key ToolKey) (_ Listing, ok bool) { return t.listed.get(key) }

// Set notes a tool's listing.
func (t *Tools) Set(key ToolKey, listing Listing) {
	// The strings are parts of a request and of a list, which must not be kept whole.
	key = ToolKey{strings.Clone(key.Endpoint), strings.Clone(key.Name)}
	t.listed.set(key, listing, len(key.Endpoint)+len(key.Name))
}

// Forget notes that a tool is no longer listed.
func (t *Tools) Forget(key ToolKey) { t.listed.delete(key) }

// CopyFrom replaces all that t knows by what other knows.
func (t *Tools) CopyFrom(other *Tools) { t.listed.copyFrom(&other.listed) }
