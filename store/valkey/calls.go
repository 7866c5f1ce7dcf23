package valkey

import (
	"math"
	"time"

	"mcplimit/store"
)

// maxAnswer is the largest answer that is kept. Every other call waits while the server copies one.
const maxAnswer = 1 << 20

// Admit implements store.Store.
func (s *Store) Admit(now time.Time, a *store.Admission) error {
	a.Admitted, a.Ticket = false, s.tickets.Add(1)
	reply, err := s.do(now, s.callOp(admit, a, func(*store.Counter) bool { return true }, true))
	if err != nil {
		return s.admitWithout(now, a, err)
	}
	a.Admitted = reply.flag()
	for i := range a.Counters {
		a.Counters[i].Reading = reply.reading()
	}
	for i := range a.Claims {
		a.Claims[i].State, a.Claims[i].Answer = store.State(reply.unsigned(1)), reply.text() //nolint:gosec // one byte
	}
	if a.Admitted {
		s.keep(a, s.mirror(now, a), needsSettling, a.Replay() == nil)
	}
	return nil
}

func (r *reader) reading() store.Reading {
	const refused, charged = 1, 2
	state := r.unsigned(1)
	found := store.Reading{Refused: state == refused, Charged: state == charged, Used: r.number(), Reset: r.duration()}
	if found.Refused {
		found.Wait = r.duration()
	} else {
		found.Receipt = r.number()
	}
	return found
}

func needsSettling(c *store.Counter) bool { return c.Charged && (c.Kind != store.Spend || c.Refund) }

func undoneIfNotRun(c *store.Counter) bool {
	return c.Charged && isSlot(c) || c.Kind == store.Spend && !c.Refused && c.GivesBack(store.NotRun)
}

func isSlot(c *store.Counter) bool { return c.Kind == store.Slot }

// keep holds on to what Settle needs of an admitted call, and renews its leases until then.
func (s *Store) keep(a, own *store.Admission, settles func(*store.Counter) bool, claims bool) {
	h := &holding{own: own, renewal: s.callOp(renew, a, settles, claims)}
	if len(h.renewal.keys) > 0 || own != nil {
		s.leases.hold(a.Ticket, h)
	}
}

// Settle implements store.Store. If the server cannot be told now, it is told when it is back.
func (s *Store) Settle(now time.Time, a *store.Admission, end store.Settlement) error {
	h := s.leases.release(a.Ticket)
	if h == nil && end.Outcome != store.NotRun {
		return nil
	}
	if h != nil && h.own != nil {
		_ = s.options.Standby.Settle(now, h.own, end) // only claims can fail, and it has none
	}
	if end.Outcome == store.NotRun {
		h = &holding{renewal: s.callOp(renew, a, undoneIfNotRun, a.Replay() == nil)}
	}
	if len(h.renewal.keys) == 0 {
		return nil
	}
	if len(a.Claims) == 0 || len(end.Answer) > maxAnswer {
		end.Answer = ""
	}
	return s.pay(now, debt{op: h.renewal, end: &end})()
}

// MayBlock implements store.Store.
func (*Store) MayBlock(*store.Admission) bool { return true }

// Reset implements store.Store. The other replicas' standby counts stay as they are.
func (s *Store) Reset(now time.Time, a *store.Admission) error {
	if _, err := s.do(now, s.callOp(reset, a, func(*store.Counter) bool { return true }, false)); err != nil {
		return err
	}
	return s.options.Standby.Reset(now, a)
}

// callOp returns an op with a call's ticket, perhaps its claims, and those of its counters that are wanted.
func (s *Store) callOp(v verb, a *store.Admission, wanted func(*store.Counter) bool, withClaims bool) op {
	counters, claims := 0, a.Claims
	for i := range a.Counters {
		if wanted(&a.Counters[i]) {
			counters++
		}
	}
	if !withClaims {
		claims = nil
	}
	if counters+len(claims) == 0 {
		return op{}
	}
	const room = 64 // for the head, and for each counter or claim
	o := op{verb: v, keys: make([]string, 0, counters+len(claims)+2), args: make(writer, 0, room*(counters+len(claims)+1)), claims: len(claims) > 0}
	if v == admit {
		o.args = o.args.flag(a.Dry).number(a.Arrival)
	}
	o.args = s.ticket(o.args, a.Ticket).size(counters).size(len(claims))
	shard := s.shard(a.Shard)
	for _, c := range claims {
		keep := math.Inf(1)
		if c.Keep != store.Forever {
			keep = float64(c.Keep.Microseconds())
		}
		o.keys, o.args = append(o.keys, keyName(shard, c.Key.Scope, "", c.Key.ID)), append(o.args, c.Arguments[:]...).float(keep)
	}
	for i := range a.Counters {
		if c := &a.Counters[i]; wanted(c) {
			o.addCounter(shard, c)
		}
	}
	return o
}

// promptKind is the script's name for a Spend that counts prompts.
const promptKind = store.Repeat + 1

func (o *op) addCounter(shard store.Digest, c *store.Counter) {
	o.keys = append(o.keys, keyName(shard, c.Key.Scope, "", c.Key.ID))
	kind, ahead, more := c.Kind, c.Ahead, make(writer, 0, len(c.Call))
	switch {
	case c.Kind == store.Slot:
		o.keys, more = append(o.keys, keyName(shard, c.Key.Scope, leasesEnding, c.Key.ID)), more.duration(c.Linger)
	case c.Kind == store.Repeat:
		more = c.Call[:]
	case c.Prompt.Calls > 0:
		kind = promptKind
		o.keys, more = append(o.keys, keyName(shard, c.Key.Scope, promptsEnding, c.Prompt.ID)), more.duration(c.Prompt.Gap).number(c.Prompt.Calls)
	}
	flag := c.Shadow
	if o.verb != admit {
		ahead, flag = c.Receipt, c.Charged
	}
	o.args = append(o.args, byte(kind)).flag(flag).number(window(c.Window)).number(c.Limit).number(c.Cost).number(ahead)
	o.args = append(append(o.args, byte(len(more))), more...) //nolint:gosec // at most a digest
}

// window returns a span, or the length of a period below zero, or -1 for a month.
func window(w store.Window) int64 {
	switch w.Period {
	case "":
		return w.Span.Microseconds()
	case store.Month:
		return -1
	}
	return -w.Length(time.Time{}).Microseconds()
}
