package fairshare

import (
	"errors"
	"sync"

	"mcplimit/store"
)

// The errors of Pool.Hold.
var (
	// ErrFull says that all callers together hold more than the pool has.
	ErrFull = errors.New("the memory is used up")
	// ErrShareUsed says that there is room, but that it is kept for other callers.
	ErrShareUsed = errors.New("the caller's share of the memory is used up")
)

// Pool divides memory among callers. Beside the hold at hand, no caller may have
// more than is left for the rest. So one caller gets about half of the pool, and
// two get a third each. The zero value is empty, and it is safe for concurrent use.
type Pool struct {
	mu       sync.Mutex
	total    int64
	byCaller map[store.Digest]int64
}

// Hold is the memory that one thing takes of a pool. The zero value takes none.
type Hold struct {
	pool   *Pool
	caller store.Digest
	bytes  int64
}

// Hold makes h stand for this many of a caller's bytes, out of capacity, until
// it is freed. After an error h stands for nothing.
func (p *Pool) Hold(h *Hold, caller store.Digest, bytes, capacity int64) error {
	if h.pool != p {
		h.Free()
		h.pool, h.caller = p, caller
	}
	total, own := h.resize(bytes)
	if own-bytes <= capacity-total {
		return nil
	}
	h.Free()
	if total > capacity {
		return ErrFull
	}
	return ErrShareUsed
}

// Used returns the bytes that are held, and by how many callers.
func (p *Pool) Used() (bytes int64, callers int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total, len(p.byCaller)
}

// Bytes returns how much is held.
func (h *Hold) Bytes() int64 { return h.bytes }

// Free gives the memory back. It may be called any number of times.
func (h *Hold) Free() {
	if h.bytes > 0 {
		h.resize(0)
	}
}

// resize returns what is now held by all callers, and by this one.
func (h *Hold) resize(bytes int64) (total, own int64) {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byCaller == nil {
		p.byCaller = map[store.Digest]int64{}
	}
	change := bytes - h.bytes
	h.bytes = bytes
	p.total += change
	own = p.byCaller[h.caller] + change
	if own == 0 {
		delete(p.byCaller, h.caller)
	} else {
		p.byCaller[h.caller] = own
	}
	return p.total, own
}
