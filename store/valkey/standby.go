package valkey

import (
	"errors"
	"math"
	"slices"
	"time"

	"mcplimit/store"
)

// mirror charges this replica's own counts with a call that the server has
// admitted, so that an outage hands out no fresh allowance. It returns the
// charge if that has to be settled.
func (s *Store) mirror(now time.Time, a *store.Admission) *store.Admission {
	if !a.Standby {
		return nil
	}
	own, replay := &store.Admission{Counters: make([]store.Counter, 0, len(a.Counters))}, a.Replay() != nil
	for _, c := range a.Counters {
		if c.Limit, c.Ahead = math.MaxInt64, 0; !c.Refused && (!replay || c.Kind != store.Slot) {
			own.Counters = append(own.Counters, c)
		}
	}
	_ = s.options.Standby.Admit(now, own) // only claims can fail
	return unsettled(own)
}

func unsettled(own *store.Admission) *store.Admission {
	for i := range own.Counters {
		if needsSettling(&own.Counters[i]) {
			return own
		}
	}
	return nil
}

// admitWithout deals with a call on which the server gave no decision.
func (s *Store) admitWithout(now time.Time, a *store.Admission, cause error) error {
	if !a.Dry && errors.Is(cause, store.ErrUnanswered) {
		// It may have taken slots and claims. What it may have spent has no receipt, and stays spent.
		if taken := s.callOp(settle, a, isSlot, true); len(taken.keys) > 0 {
			s.debts.add(debt{op: taken, end: &store.Settlement{Outcome: store.Failed}})
		}
	}
	if !a.Standby || len(a.Claims) > 0 {
		return cause
	}
	s.options.Failed(cause)
	own := &store.Admission{Counters: slices.Clone(a.Counters), Dry: a.Dry}
	_ = s.options.Standby.Admit(now, own) // only claims can fail
	copy(a.Counters, own.Counters)
	if a.Admitted = own.Admitted; a.Admitted {
		// The server learns of the call's slots when they are next renewed.
		a.Ticket = s.tickets.Add(1)
		s.keep(a, unsettled(own), func(c *store.Counter) bool { return c.Charged && isSlot(c) }, false)
	}
	return nil
}
