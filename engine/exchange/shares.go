package exchange

import (
	"errors"
	"log/slog"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/engine/observe"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file applies the fair shares to one request.

// smallBody is the size up to which a result or a request is held whatever others hold.
const smallBody = 64 << 10

// pools are kept apart, so that running requests leave room for their results, and
// so that what is only observed, as in shadow, takes none from what is enforced.
// Each has Limits.MaxHeld.
type pools struct{ results, requests, observed fairshare.Pool }

// shares is the caller of a request, and what the request takes of their shares.
type shares struct {
	engine  *Engine
	request *policy.Request
	// key and named are what Request.CallerKey returns, once that is needed.
	key   store.Digest
	named bool
	// The memory of the request's body, and that of the part of the response which is held.
	body, result fairshare.Hold
}

// caller returns who gets a share of what all callers use.
func (s *shares) caller() store.Digest {
	if s.key == (store.Digest{}) {
		s.key, s.named = s.request.CallerKey()
	}
	return s.key
}

// holdBody finds room for a request body of this size, or returns the refusal.
func (s *shares) holdBody(size int, enforced bool) *refusal.Facts {
	return s.hold(&s.body, &s.engine.memory.requests, size, enforced, noRoomForRequest)
}

// holdResult finds room for an incomplete result of this size, or returns the refusal.
func (s *shares) holdResult(size int, enforced bool) *refusal.Facts {
	return s.hold(&s.result, &s.engine.memory.results, size, enforced, noRoomForResult)
}

// reserve finds room for a large body that has only been announced, and returns its length, or else 0.
// Such bodies get no more than a quarter of a pool, so that announcing them keeps nobody out.
func (s *shares) reserve(h *fairshare.Hold, pool *fairshare.Pool, length int) int {
	if length <= smallBody {
		return 0
	}
	capacity := s.engine.Limits.MaxHeld
	used, _ := pool.Used()
	if used+int64(length) > capacity/4 || pool.Hold(h, s.caller(), int64(length), capacity) != nil {
		return 0
	}
	return length
}

func (s *shares) hold(h *fairshare.Hold, pool *fairshare.Pool, size int, enforced bool, cause string) *refusal.Facts {
	if size <= smallBody {
		return nil
	}
	if !enforced {
		pool = &s.engine.memory.observed
	}
	if err := pool.Hold(h, s.caller(), int64(size), s.engine.Limits.MaxHeld); err != nil {
		return memoryFull(errors.Is(err, fairshare.ErrFull), cause)
	}
	return nil
}

// maker names who made the key of the plan's counter i. ok is false if a caller has only one such key.
func (s *shares) maker(plan *rule.Plan, i int) (_ store.Key, ok bool) {
	id, ok := s.request.Maker(s.caller(), plan.Counters[i].Per)
	return store.Key{Scope: plan.Admission.Counters[i].Key.Scope, ID: id}, ok
}

// countKeys notes the keys that an admitted call has made or kept alive.
func (s *shares) countKeys(now time.Time, plan *rule.Plan) {
	maxKeys := s.engine.Limits.MaxKeys
	for i := range plan.Admission.Counters {
		c := &plan.Admission.Counters[i]
		if !c.Charged || !fairshare.Samples(c.Key, maxKeys) {
			continue
		}
		if maker, ok := s.maker(plan, i); ok && maker != c.Key {
			_, end := c.Window.Bounds(now)
			s.engine.keys.Add(now, c.Key, maker, end.Add(c.Linger), maxKeys)
		}
	}
}

// capKeys gives a caller whose share of keys is used up their one further counter in place of each new one.
func (s *shares) capKeys(now time.Time, plan *rule.Plan) {
	e, a := s.engine, &plan.Admission
	if e.keys.Full() == 0 {
		return
	}
	for i := range a.Counters {
		maker, ok := s.maker(plan, i)
		if !ok || !e.keys.UsedUp(now, maker, e.Limits.MaxKeys) {
			continue
		}
		// A counter that exists already stays in use. A failure shows in the admission that follows.
		dry := store.Admission{Shard: a.Shard, Dry: true, Standby: a.Standby, Counters: []store.Counter{a.Counters[i]}}
		if e.Store.Admit(now, &dry) != nil || dry.Counters[0].Used+dry.Counters[0].Granted > 0 {
			continue
		}
		a.Counters[i].Key = maker
		p, name := s.request.Policy, plan.Counters[i].Rule
		e.Observer.Add(p, name, observe.Overflows, 1)
		e.warn(now, "a caller has a quarter of --max-keys, so their further counters are one",
			slog.String("policy", p.Name), slog.String("rule", name))
	}
}
