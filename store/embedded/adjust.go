package embedded

import (
	"math"
	"time"

	"mcplimit/store"
)

// Adjust implements store.Store.
func (s *Store) Adjust(now time.Time, a *store.Adjustment) error {
	a.Repeated = false
	if err := a.Check(); err != nil || len(a.Counters) == 0 {
		return err
	}
	if err := s.counters.adjust(now, a); err != nil || a.Eventual {
		return err
	}
	return s.Flush()
}

func (cs *counters) adjust(now time.Time, a *store.Adjustment) error {
	s := cs.begin(now, a.Counters, shardSet(0).with(a.ID))
	defer s.end()
	repeated, err := s.findID(a)
	if err != nil {
		return err
	}
	a.Repeated = repeated
	for i := range s.cursors {
		c := &s.cursors[i]
		if c.Overflow && !c.IsBalance() { // The counter is that of a call which was charged there.
			c.id = overflowID
		}
		c.tally = c.findLocked()
		s.correct(c, 0)
		if a.Grant && !repeated && c.Granted+c.Cost > store.MaxAmount {
			return store.ErrTooMuch
		}
	}
	if repeated {
		return nil
	}
	for i := range s.cursors {
		c := &s.cursors[i]
		if a.Grant {
			s.grant(c)
		} else {
			s.correct(c, c.Cost)
		}
	}
	s.recordID(a)
	if a.Meter != nil {
		s.meter(a.Meter, a.Usage(s.usage))
	}
	return nil
}

func (s *step) grant(c *cursor) {
	c.tally = s.write(c.place, c.tally, true)
	c.Granted += c.Cost
	quota{}.save(c)
}

// placeOfID returns where an ID is kept: as a tally with the fingerprint, and one entry that expires with it.
func (s *step) placeOfID(a *store.Adjustment) place {
	return place{s.scope(a.Counters[0].Key.Scope + "/ids"), a.ID}
}

// findID reports whether the adjustment has been made before.
func (s *step) findID(a *store.Adjustment) (bool, error) {
	if a.ID == (store.Digest{}) {
		return false, nil
	}
	t := s.placeOfID(a).findLocked()
	if t == nil {
		return false, nil
	}
	t.expire(s.now.UnixNano())
	if t.total > 0 && stateOf[digestState](t).call != a.Fingerprint() {
		return false, store.ErrIDReused
	}
	return t.total > 0, nil
}

func (s *step) recordID(a *store.Adjustment) {
	if a.ID == (store.Digest{}) {
		return
	}
	expiry := int64(math.MaxInt64)
	if a.Keep != store.Forever {
		expiry = s.now.Add(a.Keep).UnixNano()
	}
	p := s.placeOfID(a)
	t := s.write(p, p.findLocked(), true)
	t.add(expiry, 1, 1)
	t.state = &digestState{call: a.Fingerprint()}
}

// HasGrants implements store.Store.
func (s *Store) HasGrants(now time.Time, name string) (bool, error) {
	cs := &s.counters
	rule := cs.scope(name)
	inShard := func(i int) bool {
		cs.shards[i].Lock()
		defer cs.shards[i].Unlock()
		for _, t := range rule.tallies[i] {
			if p, ok := t.state.(*periodState); ok && p.granted > 0 && p.end > now.UnixNano() {
				return true
			}
		}
		return false
	}
	for i := range shards {
		if inShard(i) {
			return true, nil
		}
	}
	return false, nil
}
