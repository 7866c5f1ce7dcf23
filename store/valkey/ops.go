package valkey

import (
	"encoding/binary"
	"math"
	"time"

	"mcplimit/store"
)

// This file encodes the ops on a call, as lua/5-admit.lua and the files after it read them.

// admitMode says what the script may take for a call.
type admitMode byte

const (
	takeAll admitMode = iota
	takeNothing
	takeIfReplay
)

// undone is the outcome of an admission that the script may have run, although its caller was not admitted.
// If the script finds the admission's mark, it gives everything back.
const undone store.Outcome = math.MaxUint8

// picker says whether an op needs a counter, and what for.
type picker func(*store.Counter) (use, bool)

func anySlot(c *store.Counter) (use, bool) { return use{}, c.Kind == store.Slot }

func heldSlot(c *store.Counter) (use, bool) { return use{}, c.Kind == store.Slot && c.Charged }

func hasSpent(c *store.Counter) bool { return c.Charged && c.Kind == store.Spend && c.Cost > 0 }

// callOp returns an op with head, the call's ticket, some claims, and the counters that pick takes.
// at is the present on the server's clock. The op has no keys if it has neither claims nor counters.
func (s *Store) callOp(v verb, head writer, a *store.Admission, claims []store.Claim, pick picker, at time.Time) op {
	o := op{verb: v, claims: len(claims) > 0}
	shard, counters := s.shard(a.Shard), uint32(0)
	begin := func() {
		const room = 64 // for the ticket, and for each item
		items := len(claims) + len(a.Counters)
		o.keys = make([]string, 0, items+2)
		o.args = append(make(writer, 0, len(head)+room*(items+1)), head...)
		o.args = s.ticket(o.args, a.Ticket).size(0).size(len(claims))
	}
	if o.claims {
		begin()
	}
	for i := range claims {
		o.addClaim(shard, &claims[i])
	}
	for i := range a.Counters {
		u, picked := pick(&a.Counters[i])
		if !picked {
			continue
		}
		if o.args == nil {
			begin()
		}
		o.addCounter(shard, &a.Counters[i], u, at)
		counters++
	}
	if counters > 0 {
		const ticketSize = 16
		binary.LittleEndian.PutUint32(o.args[len(head)+ticketSize:], counters)
	}
	return o
}

// ownClaims returns the claims that an admitted call holds. A replay holds none.
func ownClaims(a *store.Admission) []store.Claim {
	if a.Replay() != nil {
		return nil
	}
	return a.Claims
}

func (s *Store) admitOp(a *store.Admission, mode admitMode, at time.Time) op {
	head := append(make(writer, 0, 9), byte(mode)).number(a.Arrival)
	return s.callOp(admit, head, a, a.Claims, func(c *store.Counter) (use, bool) {
		return use{c.Shadow, c.Cost, c.Ahead}, true
	}, at)
}

// settleOp returns the op that ends a call at its claims, and at the counters that pick takes.
func (s *Store) settleOp(a *store.Admission, end *store.Settlement, pick picker, at time.Time) op {
	var result string
	if end.Result != (store.Digest{}) {
		result = string(end.Result[:])
	}
	head := append(make(writer, 0, 48), byte(end.Outcome), byte(end.Health))
	head = head.duration(end.RetryAfter).text(result).text(end.Answer)
	return s.callOp(settle, head, a, ownClaims(a), pick, at)
}

// adjustOp returns the op for an adjustment, with the counters that pick takes. It has no keys if there is none.
func (s *Store) adjustOp(a *store.Adjustment, pick picker, at time.Time) op {
	o, shard := op{verb: adjust}, s.shard(a.Shard)
	var fingerprint string
	if a.ID != (store.Digest{}) {
		sum := a.Fingerprint()
		fingerprint = string(sum[:])
		o.keys = append(o.keys, keyName(shard, a.Counters[0].Key.Scope, idsEnding, a.ID))
	}
	o.args = o.args.flag(a.Grant).text(fingerprint).keep(a.Keep)
	countAt, counters := len(o.args), uint32(0)
	o.args = o.args.size(0)
	for i := range a.Counters {
		if u, picked := pick(&a.Counters[i]); picked {
			o.addCounter(shard, &a.Counters[i], u, at)
			counters++
		}
	}
	binary.LittleEndian.PutUint32(o.args[countAt:], counters)
	return o
}

// chargeOp returns the op that adds to the counters what a call has spent, whatever their limits.
func (s *Store) chargeOp(a *store.Admission, at time.Time) op {
	return s.adjustOp(&store.Adjustment{Counters: a.Counters, Shard: a.Shard}, func(c *store.Counter) (use, bool) {
		return use{true, c.Cost, c.Receipt}, hasSpent(c)
	}, at)
}

func (o *op) addClaim(shard store.Digest, c *store.Claim) {
	o.keys = append(o.keys, keyName(shard, c.Key.Scope, "", c.Key.ID))
	o.args = append(o.args, c.Arguments[:]...).keep(c.Keep)
}

// keep appends how long something is kept, which may be for ever.
func (w writer) keep(d time.Duration) writer {
	if d == store.Forever {
		return w.float(math.Inf(1))
	}
	return w.duration(d)
}

// readFindings copies the reply to an admission into it.
func readFindings(a *store.Admission, reply reader) {
	a.Admitted = reply.flag()
	for i := range a.Counters {
		c := &a.Counters[i]
		c.Reading = reply.reading()
		if hasSpent(c) {
			c.Added = c.Cost
		}
	}
	for i := range a.Claims {
		a.Claims[i].State = store.State(reply.unsigned(1)) //nolint:gosec // one byte
		a.Claims[i].Answer = reply.text()
	}
}
