package valkey

import (
	"context"
	"errors"
	"slices"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/store"
)

// What the script says of an adjustment, besides 0 for one that it has made.
const (
	adjustmentRepeated = iota + 1
	adjustmentIDReused
	adjustmentTooMuch
)

// Adjust implements store.Store.
func (s *Store) Adjust(now time.Time, a *store.Adjustment) error {
	a.Repeated = false
	if err := a.Check(); err != nil || len(a.Counters) == 0 {
		return err
	}
	if err := s.noteGrants(a); err != nil {
		return err
	}
	at := s.serverTime(now)
	o := s.adjustOp(a, func(c *store.Counter) (use, bool) { return changeBy(c, c.Cost, at), true }, at)
	o = s.meterAdjustment(o, now, a)
	if to, _ := s.route(o); to != nil && to.takesClaims() {
		o.confirm = !a.Eventual
	}
	u, primary := s.track(o, true), s.primaryOf(o)
	reply, err := s.do(now, u.op)
	if err != nil {
		return s.adjustLater(now, a, u, err)
	}
	verdict := reply.unsigned(1)
	if verdict == 0 {
		s.retries.keepUntilReplicated(u, primary)
	} else {
		s.retries.forget(u)
	}
	switch verdict {
	case adjustmentIDReused:
		return store.ErrIDReused
	case adjustmentTooMuch:
		return store.ErrTooMuch
	}
	a.Repeated = verdict == adjustmentRepeated
	for i := range a.Counters {
		a.Counters[i].Reading = reply.correction()
	}
	s.mirror(now, &store.Admission{Counters: a.Counters})
	return nil
}

// adjustLater deals with an adjustment on which the server gave no answer.
func (s *Store) adjustLater(now time.Time, a *store.Adjustment, u *update, cause error) error {
	if !a.Eventual {
		s.retries.forget(u)
		return cause
	}
	s.options.Failed(cause)
	if a.Grant || a.ID != (store.Digest{}) || errors.Is(cause, store.ErrUnanswered) {
		s.retries.sendLater(u)
	} else { // Sums need less room than ops, and an outage may see one for each call.
		s.retries.forget(u)
		at := s.serverTime(now)
		for i := range a.Counters {
			s.addToBacklog(a.Shard, &a.Counters[i], changeBy(&a.Counters[i], a.Counters[i].Cost, at))
		}
		if a.Meter != nil {
			s.usage.add(s.page(now, a.Meter, a.Shard), a.Usage(nil))
		}
	}
	// The receipts are the server's, so the standby counts can give nothing back.
	own := &store.Adjustment{Counters: slices.Clone(a.Counters), Grant: a.Grant, Eventual: true}
	for i := range own.Counters {
		own.Counters[i].Cost = max(own.Counters[i].Cost, 0)
	}
	err := s.options.Standby.Adjust(now, own)
	for i := range a.Counters {
		a.Counters[i].Reading = own.Counters[i].Reading
	}
	return err
}

// grantedName returns the key that exists once a balance in a scope has been given a grant.
func grantedName(scope string) string {
	return keyName(store.Digest{}, scope, grantedEnding, store.Digest{})
}

// noteGrants comes before a grant, since on a Cluster the note may have another slot than the balance.
func (s *Store) noteGrants(a *store.Adjustment) error {
	for i := range a.Counters {
		if !a.Grant || !a.Counters[i].IsBalance() {
			continue
		}
		key := grantedName(a.Counters[i].Key.Scope)
		_, err := s.direct(context.Background(), key, func(ctx context.Context, c client.Client) client.ValkeyResult {
			return c.Do(ctx, c.B().Set().Key(key).Value("1").Build())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// HasGrants implements store.Store.
func (s *Store) HasGrants(_ time.Time, scope string) (bool, error) {
	key := grantedName(scope)
	reply, err := s.direct(context.Background(), key, func(ctx context.Context, c client.Client) client.ValkeyResult {
		return c.Do(ctx, c.B().Mget().Key(key).Build())
	})
	if err != nil {
		return false, err
	}
	found, err := reply.ToArray()
	return len(found) == 1 && !found[0].IsNil(), err
}
