package valkey

import (
	"errors"
	"slices"
	"time"

	"mcplimit/store"
)

// markedSpan is the shortest span of a rate whose admissions are marked. A mark costs the
// server three commands, and a doubt about a shorter rate soon ends by itself.
const markedSpan = 10 * time.Minute

// admitting is one admission on its way to the server and back.
type admitting struct {
	*store.Admission
	// now is the present, and at the same on the server's clock.
	now, at time.Time
	mode    admitMode
	// update is nil unless the admission is marked.
	update *update
	// own is the call's charge on the standby counts, if that has to be settled.
	own *store.Admission
	// unconfirmed is set if the call has made a claim that the primary's replicas may not have.
	unconfirmed error
}

// Admit implements store.Store.
func (s *Store) Admit(now time.Time, a *store.Admission) error {
	a.Admitted, a.Ticket = false, s.tickets.Add(1)
	if len(a.Counters)+len(a.Claims) == 0 && (a.Meter == nil || a.Dry) {
		a.Admitted = !a.Dry
		return nil
	}
	call := &admitting{Admission: a, now: now, at: s.serverTime(now)}
	o := s.prepare(call)
	primary := s.primaryOf(o)
	if _, err := s.do(now, o); err != nil {
		a.Admitted = false
		return s.admitAlone(call, err)
	}
	if call.unconfirmed != nil {
		a.Admitted = false
		s.retries.replace(call.update, s.undoOp(call))
		_ = s.deliver(now, call.update)() // If this fails, it is sent again.
		return call.unconfirmed
	}
	s.protectFromFailover(call, primary)
	if a.Admitted {
		s.hold(a, call.own)
	} else if call.mode == takeIfReplay && wouldPass(a) {
		return errUnreplicated
	}
	return nil
}

// prepare returns the op for an admission. Its reply is read into the call before the op's caller goes on.
func (s *Store) prepare(call *admitting) op {
	if call.Dry {
		call.mode = takeNothing
	}
	o := s.admitOp(call.Admission, call.mode, call.at)
	if o.claims && !call.Dry {
		if to, _ := s.route(o); to == nil || to.takesClaims() {
			o.confirm = true
		} else {
			call.mode = takeIfReplay
			o = s.admitOp(call.Admission, call.mode, call.at)
		}
	}
	o = s.meterAdmission(o, call)
	if !call.Dry && (o.claims || o.usage != nil || slices.ContainsFunc(call.Counters, lastsLong)) {
		call.update = s.track(o, true)
		o = call.update.op
	}
	o.onReply = func(r result) {
		readFindings(call.Admission, r.reply)
		if call.Admitted && len(call.Claims) > 0 && call.Replay() == nil {
			call.unconfirmed = r.unconfirmed
		}
		if call.Standby && call.unconfirmed == nil {
			call.own = s.mirror(call.now, call.Admission)
		}
	}
	return o
}

func lastsLong(c store.Counter) bool {
	return c.Kind == store.Spend && (c.Durable() || c.Window.Span >= markedSpan)
}

// wouldPass reports whether nothing that an admission found refuses it.
func wouldPass(a *store.Admission) bool {
	return !slices.ContainsFunc(a.Counters, func(c store.Counter) bool { return c.Refused && !c.Shadow }) &&
		!slices.ContainsFunc(a.Claims, func(c store.Claim) bool { return c.State != store.Fresh })
}

// protectFromFailover keeps what a marked admission has spent until the primary's
// replicas have it, so that it can be added at a new primary that has missed it.
func (s *Store) protectFromFailover(call *admitting, primary *primaryState) {
	if call.update == nil {
		return
	}
	var again op
	if primary.replicas > 0 {
		again = s.meterCharge(s.chargeOp(call.Admission, call.at), call)
	}
	if len(again.keys) == 0 {
		s.retries.forget(call.update)
		return
	}
	s.retries.replace(call.update, again)
	s.retries.keepUntilReplicated(call.update, primary)
}

// undoOp returns the op that takes back all that the script may have taken for a call which was not admitted.
// Without a reply it is not known whether a counter in shadow was charged, so that stays as it is.
func (s *Store) undoOp(call *admitting) op {
	taken := *call.Admission
	taken.Claims = slices.Clone(taken.Claims)
	for i := range taken.Claims {
		taken.Claims[i].State = store.Fresh
	}
	o := s.settleOp(&taken, &store.Settlement{Outcome: undone}, func(c *store.Counter) (use, bool) {
		if c.Kind != store.Spend {
			return anySlot(c)
		}
		receipt := receiptAt(c.Window, call.at)
		if call.unconfirmed != nil { // The script has said where the cost went.
			receipt = c.Receipt
		}
		return use{amount: -c.Cost, note: receipt}, !c.Shadow || call.unconfirmed != nil && c.Charged
	}, call.at)
	return s.meterUndo(o, call)
}

// resolveDoubt queues what makes the server agree with the decision on a call whose admission it may have run.
// It reports whether that includes what the call has spent.
func (s *Store) resolveDoubt(call *admitting, cause error) (spendQueued bool) {
	inDoubt := !call.Dry && errors.Is(cause, store.ErrUnanswered)
	var fix op
	switch {
	case !inDoubt:
	case call.update != nil && !call.Admitted:
		fix = s.undoOp(call)
	default:
		// If the call runs, it takes its slots under a new ticket.
		slots := s.settleOp(call.Admission, &store.Settlement{Outcome: store.NotRun}, anySlot, call.at)
		if len(slots.keys) > 0 {
			s.retries.sendLater(s.track(slots, false))
		}
		fix = s.meterCharge(s.chargeOp(call.Admission, call.at), call)
	}
	if call.update == nil {
		return false
	}
	if len(fix.keys) == 0 {
		s.retries.forget(call.update)
		return false
	}
	s.retries.replace(call.update, fix)
	s.retries.sendLater(call.update)
	return true
}

// hold renews the leases of an admitted call until it is settled, and keeps its charge on the standby counts.
func (s *Store) hold(a, own *store.Admission) {
	renewal := s.callOp(renew, nil, a, ownClaims(a), heldSlot, time.Time{})
	if len(renewal.keys) > 0 || own != nil {
		s.leases.hold(a.Ticket, &holding{own: own, renewal: renewal})
	}
}

// MayBlock implements store.Store.
func (*Store) MayBlock(*store.Admission) bool { return true }

// Reset implements store.Store. The other replicas' standby counts follow when they next see the counters.
func (s *Store) Reset(now time.Time, a *store.Admission) error {
	allButBalances := func(c *store.Counter) (use, bool) { return use{}, !c.IsBalance() }
	o := s.callOp(reset, nil, a, nil, allButBalances, s.serverTime(now))
	if len(o.keys) == 0 {
		return nil
	}
	if _, err := s.do(now, o); err != nil {
		return err
	}
	return s.options.Standby.Reset(now, a)
}
