package exchange

import (
	"sync"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/store"
)

// smallBody is the size up to which a result or a request is held whatever others hold.
const smallBody = 64 << 10

// caller is who gets a share of what all callers use.
func (x *Exchange) caller() store.Digest {
	if x.callerKey == (store.Digest{}) {
		x.callerKey, x.named = x.request.CallerKey()
	}
	return x.callerKey
}

// owner is caller as a part of a key, or "" if only an address is known, which may change within a session.
func (x *Exchange) owner() string {
	if x.caller(); !x.named {
		return ""
	}
	return rawjson.String(x.callerKey[:])
}

// shares divides the memory for large bodies among callers. Beside the body at
// hand, none may hold more than is left for the rest: one caller gets about
// half of it, and two a third each.
type shares struct {
	mu       sync.Mutex
	total    int64
	byCaller map[store.Digest]int64
}

// share is what one body takes.
type share struct {
	caller store.Digest
	bytes  int64
}

// hold makes s stand for a body of this size, and reports whether there is room for it.
// Either way, s must be freed.
func (x *Exchange) hold(s *share, size int) bool {
	if size <= smallBody {
		return true
	}
	if s.bytes == 0 {
		s.caller = x.caller()
	}
	total, own := x.engine.held.resize(s, int64(size))
	return own-s.bytes <= x.engine.Limits.MaxHeld-total
}

// over reports whether all callers together hold more than so many bytes.
func (h *shares) over(most int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.total > most
}

func (h *shares) free(s *share) {
	if s.bytes > 0 {
		h.resize(s, 0)
	}
}

// resize returns what is now held by all callers, and by this one.
func (h *shares) resize(s *share, bytes int64) (total, own int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byCaller == nil {
		h.byCaller = map[store.Digest]int64{}
	}
	change := bytes - s.bytes
	s.bytes, h.total, own = bytes, h.total+change, h.byCaller[s.caller]+change
	if h.byCaller[s.caller] = own; own == 0 {
		delete(h.byCaller, s.caller)
	}
	return h.total, own
}
