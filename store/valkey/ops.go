package valkey

import (
	"math"
	"time"

	"mcplimit/store"
)

// This file encodes the ops on a call, as lua/5-admit.lua and lua/6-running.lua read them.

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

// promptKind is the script's kind for a Spend that counts prompts.
const promptKind = store.Repeat + 1

func anyCounter(*store.Counter) bool { return true }

func isSlot(c *store.Counter) bool { return c.Kind == store.Slot }

func holdsSlot(c *store.Counter) bool { return c.Charged && isSlot(c) }

func hasSpent(c *store.Counter) bool { return c.Charged && c.Kind == store.Spend }

// callOp returns an op with head, the call's ticket, its claims if they are wanted, and the counters
// that are wanted. The op has no keys if nothing is wanted.
func (s *Store) callOp(v verb, head writer, a *store.Admission, wanted func(*store.Counter) bool, withClaims bool) op {
	var claims []store.Claim
	if withClaims {
		claims = a.Claims
	}
	counters := 0
	for i := range a.Counters {
		if wanted(&a.Counters[i]) {
			counters++
		}
	}
	items := counters + len(claims)
	if items == 0 {
		return op{}
	}
	const room = 64 // for the ticket, and for each item
	o := op{verb: v, claims: len(claims) > 0, keys: make([]string, 0, items+2)}
	o.args = append(make(writer, 0, len(head)+room*(items+1)), head...)
	o.args = s.ticket(o.args, a.Ticket).size(counters).size(len(claims))
	shard := s.shard(a.Shard)
	for i := range claims {
		o.addClaim(shard, &claims[i])
	}
	for i := range a.Counters {
		if c := &a.Counters[i]; wanted(c) {
			o.addCounter(shard, c)
		}
	}
	return o
}

func (s *Store) admitOp(a *store.Admission, mode admitMode) op {
	head := append(make(writer, 0, 9), byte(mode)).number(a.Arrival)
	return s.callOp(admit, head, a, anyCounter, true)
}

// settleOp returns the op that ends a call at the counters that are wanted, and at its claims unless it is a replay.
func (s *Store) settleOp(a *store.Admission, wanted func(*store.Counter) bool, end store.Settlement) op {
	var result string
	if end.Result != (store.Digest{}) {
		result = string(end.Result[:])
	}
	head := append(make(writer, 0, 32), byte(end.Outcome)).text(result).text(end.Answer)
	return s.callOp(settle, head, a, wanted, a.Replay() == nil)
}

// chargeOp returns the op that adds to the counters what a call has spent, whatever their limits.
func (s *Store) chargeOp(a *store.Admission) op {
	o := op{verb: charge}
	for i := range a.Counters {
		if c := &a.Counters[i]; hasSpent(c) {
			o.addCharge(s.shard(a.Shard), bucket{key: c.Key, receipt: c.Receipt, grain: grainOf(c.Window)}, c.Cost)
		}
	}
	return o
}

func (o *op) addCharge(shard store.Digest, b bucket, amount int64) {
	o.keys = append(o.keys, keyName(shard, b.key.Scope, "", b.key.ID))
	o.args = o.args.number(b.receipt).number(b.grain).number(amount)
}

func (o *op) addClaim(shard store.Digest, c *store.Claim) {
	keep := math.Inf(1)
	if c.Keep != store.Forever {
		keep = float64(c.Keep.Microseconds())
	}
	o.keys = append(o.keys, keyName(shard, c.Key.Scope, "", c.Key.ID))
	o.args = append(o.args, c.Arguments[:]...).float(keep)
}

func (o *op) addCounter(shard store.Digest, c *store.Counter) {
	o.keys = append(o.keys, keyName(shard, c.Key.Scope, "", c.Key.ID))
	kind := c.Kind
	more := make(writer, 0, len(c.Call))
	switch {
	case c.Kind == store.Slot:
		o.keys = append(o.keys, keyName(shard, c.Key.Scope, leasesEnding, c.Key.ID))
		more = more.duration(c.Linger)
	case c.Kind == store.Repeat:
		more = c.Call[:]
	case c.Prompt.Calls > 0:
		kind = promptKind
		o.keys = append(o.keys, keyName(shard, c.Key.Scope, promptsEnding, c.Prompt.ID))
		more = more.duration(c.Prompt.Gap).number(c.Prompt.Calls)
	}
	// Two fields have another meaning once the call has been admitted.
	flag, note := c.Shadow, c.Ahead
	if o.verb != admit {
		flag, note = c.Charged, c.Receipt
	}
	o.args = append(o.args, byte(kind)).flag(flag).number(window(c.Window)).number(c.Limit).number(c.Cost).number(note)
	o.args = append(o.args, byte(len(more))) //nolint:gosec // at most a digest
	o.args = append(o.args, more...)
}

// window returns a span as it is, the length of a period as a negative number, and -1 for a month.
func window(w store.Window) int64 {
	switch w.Period {
	case "":
		return w.Span.Microseconds()
	case store.Month:
		return -1
	}
	return -w.Length(time.Time{}).Microseconds()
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

func (r *reader) reading() store.Reading {
	const refused, charged = 1, 2
	state := r.unsigned(1)
	found := store.Reading{Refused: state == refused, Charged: state == charged}
	found.Used = r.number()
	found.Reset = r.duration()
	if found.Refused {
		found.Wait = r.duration()
	} else {
		found.Receipt = r.number()
	}
	return found
}
