package valkey

import (
	"time"

	"mcplimit/store"
)

// maxAnswer is the largest answer that is kept. Every other call waits while the server copies one.
const maxAnswer = 1 << 20

// settling picks the counters at which a settlement has something to do.
type settling struct {
	*store.Settlement
	at time.Time
	// alone is set if the call was admitted without the server, so that its amounts go by the backlog.
	alone bool
}

// pick implements picker.
func (e *settling) pick(c *store.Counter) (use, bool) {
	switch c.Kind {
	case store.Slot:
		return heldSlot(c)
	case store.Repeat:
		return use{}, c.Charged && e.Outcome != store.NotRun && e.Result != store.Digest{}
	case store.Breaker:
		return use{note: c.Receipt}, c.Charged && !e.alone && (e.Health != store.Unseen || c.Receipt != 0)
	case store.Spend:
	}
	amount := c.Correction(e.Settlement)
	if c.LeavesPrompt(e.Outcome) {
		amount = -c.Cost // The script gives this back only if no call is left in the prompt.
	}
	u := changeBy(c, amount, e.at)
	u.flag = c.Charged
	return u, (amount != 0 || c.LeavesPrompt(e.Outcome)) && !e.alone
}

// countsTwice reports whether a counter that was picked would take the settlement twice if it was sent twice.
func (e *settling) countsTwice(c *store.Counter) bool {
	if c.Kind == store.Breaker {
		return e.Health != store.Healthy
	}
	return c.Kind != store.Slot
}

// Settle implements store.Store. If the server cannot be told now, it is told when it is back.
func (s *Store) Settle(now time.Time, a *store.Admission, end store.Settlement) error {
	if !a.Admitted {
		return nil
	}
	s.settleStandby(now, a, s.leases.release(a.Ticket), end)
	if len(a.Claims) == 0 || len(end.Answer) > maxAnswer {
		end.Answer = ""
	}
	e := settling{&end, s.serverTime(now), admittedAlone(a)}
	o := s.meterSettlement(s.settleOp(a, &end, e.pick, e.at), now, a, &end)
	if len(o.keys) == 0 {
		return nil
	}
	places, marked := make([]int, 0, 8), false
	for i := range a.Counters {
		if _, picked := e.pick(&a.Counters[i]); picked {
			places = append(places, i)
			marked = marked || e.countsTwice(&a.Counters[i])
		}
	}
	u := s.track(o, marked)
	if len(end.Answer) > bulky {
		end.Answer = ""
		u.withoutAnswer = new(s.settleOp(a, &end, e.pick, e.at))
	}
	reply, err := s.deliverBy(s.send, now, u)()
	for end.Readings != nil && reply != "" {
		place := places[reply.unsigned(4)]
		end.Readings[place] = reply.correction()
	}
	return err
}
