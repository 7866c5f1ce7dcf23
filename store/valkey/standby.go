package valkey

import (
	"fmt"
	"slices"
	"time"

	"mcplimit/store"
)

// The standby store is never given a claim, and nothing else can make it fail. So this file ignores its errors.

// aloneTicket is set in the ticket of a call that this replica admitted on its standby counts.
const aloneTicket = 1 << 63

func admittedAlone(a *store.Admission) bool { return a.Ticket&aloneTicket != 0 }

// mirror brings the standby counts level with what the server has found, so that an outage hands out
// no fresh allowance. It returns the call's charge on them, if that has to be settled.
func (s *Store) mirror(now time.Time, a *store.Admission) *store.Admission {
	own := &store.Admission{Decided: true, Dry: !a.Admitted, Counters: slices.Clone(a.Counters)}
	if a.Replay() != nil {
		own.Counters = slices.DeleteFunc(own.Counters, func(c store.Counter) bool {
			return c.Kind == store.Slot || c.Kind == store.Breaker
		})
	}
	_ = s.options.Standby.Admit(now, own)
	return unsettled(own)
}

// unsettled returns own if its caller is sure to settle it, and otherwise nil.
func unsettled(own *store.Admission) *store.Admission {
	for i := range own.Counters {
		if c := &own.Counters[i]; c.Charged && c.NeedsSettling() {
			return own
		}
	}
	return nil
}

// admitAlone deals with a call on which the server gave no decision.
func (s *Store) admitAlone(call *admitting, cause error) error {
	if !call.Standby || call.NeedsStore() {
		s.resolveDoubt(call, cause)
		if len(call.Claims) > 0 {
			return fmt.Errorf("%w: %w", store.ErrKeyUnread, cause)
		}
		return cause
	}
	s.options.Failed(cause)
	own := &store.Admission{Counters: slices.Clone(call.Counters), Dry: call.Dry}
	_ = s.options.Standby.Admit(call.now, own)
	call.Admitted = own.Admitted
	for i := range call.Counters {
		c := &call.Counters[i]
		c.Reading = own.Counters[i].Reading
		c.Receipt = receiptAt(c.Window, call.at)
	}
	spendQueued := s.resolveDoubt(call, cause)
	if !call.Admitted {
		return nil
	}
	for i := range call.Counters {
		if c := &call.Counters[i]; hasSpent(c) && !spendQueued {
			s.addToBacklog(call.Shard, c, use{amount: c.Cost, note: c.Receipt})
		}
	}
	if call.Meter != nil && !spendQueued {
		s.usage.add(s.page(call.now, call.Meter, call.Shard), call.Usage(nil, 1))
	}
	// The server learns of the call's slots when they are next renewed.
	call.Ticket = s.tickets.Add(1) | aloneTicket
	s.hold(call.Admission, unsettled(own))
	return nil
}

// settleStandby ends a call on the standby counts and in the backlog. held is nil if nothing was kept for the call.
func (s *Store) settleStandby(now time.Time, a *store.Admission, held *holding, end store.Settlement) {
	if !admittedAlone(a) {
		end.Readings = nil // The server gives those.
	}
	switch {
	case held != nil && held.own != nil:
		_ = s.options.Standby.Settle(now, held.own, end)
	case a.Standby && end.Outcome == store.NotRun:
		end.Readings = nil
		_ = s.options.Standby.Settle(now, standbyQuotas(a), end)
	}
	if !admittedAlone(a) {
		return
	}
	for i := range a.Counters {
		if c := &a.Counters[i]; c.Kind == store.Spend && c.Correction(&end) != 0 {
			s.addToBacklog(a.Shard, c, changeBy(c, c.Correction(&end), s.serverTime(now)))
		}
	}
}

// standbyQuotas rebuilds a call's charge on the standby's quotas, which is not kept because few calls need it.
// In both stores a quota's receipt is the end of its period: here in microseconds, and there in nanoseconds.
func standbyQuotas(a *store.Admission) *store.Admission {
	own := &store.Admission{}
	for _, c := range a.Counters {
		if c.Kind == store.Spend && c.Window.Period != "" {
			c.Receipt = time.UnixMicro(c.Receipt).UnixNano()
			own.Counters = append(own.Counters, c)
		}
	}
	return own
}
