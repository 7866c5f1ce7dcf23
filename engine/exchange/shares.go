package exchange

import (
	"sync"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/store"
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

// pools are apart, so that running requests leave room for their results, and what
// is only looked at, as in shadow, takes none from what is enforced. Each has MaxHeld.
type pools struct{ results, requests, observed pool }

// pick returns the pool for a body, given the one that it has if a rule is enforced on it.
func (p *pools) pick(own *pool, enforced bool) *pool {
	if enforced {
		return own
	}
	return &p.observed
}

// pool divides the memory for large bodies among callers. Beside the body at
// hand, none may hold more than is left for the rest: one caller gets about
// half of it, and two a third each.
type pool struct {
	mu       sync.Mutex
	total    int64
	byCaller map[store.Digest]int64
}

// share is what one body takes.
type share struct {
	pool   *pool
	caller store.Digest
	bytes  int64
}

// hold makes s stand for a body of this size until it is freed. If there is no
// room, s stands for nothing, and the refusal that has this cause is returned.
func (x *Exchange) hold(s *share, in *pool, size int, cause string) *refusal.Facts {
	if size <= smallBody {
		return nil
	}
	if s.pool != in {
		s.free()
		s.pool, s.caller = in, x.caller()
	}
	most := x.engine.Limits.MaxHeld
	total, own := s.resize(int64(size))
	if own-s.bytes <= most-total {
		return nil
	}
	s.free()
	return memoryFull(total > most, cause)
}

// holdRequest is hold for the request's body.
func (x *Exchange) holdRequest(size int, enforced bool) *refusal.Facts {
	held := &x.engine.held
	return x.hold(&x.bodyShare, held.pick(&held.requests, enforced), size, noRoomForRequest)
}

func (s *share) free() {
	if s.bytes > 0 {
		s.resize(0)
	}
}

// resize returns what is now held by all callers, and by this one.
func (s *share) resize(bytes int64) (total, own int64) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byCaller == nil {
		p.byCaller = map[store.Digest]int64{}
	}
	change := bytes - s.bytes
	s.bytes, p.total, own = bytes, p.total+change, p.byCaller[s.caller]+change
	if p.byCaller[s.caller] = own; own == 0 {
		delete(p.byCaller, s.caller)
	}
	return p.total, own
}
