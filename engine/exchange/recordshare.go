package exchange

import (
	"slices"
	"time"

	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// This file keeps one caller from filling the store with idempotency records.
// A counter, which comes back as they expire, holds each to a quarter of MaxRecords.

// recordOverhead is about what a store takes for a record besides its answer.
const recordOverhead = 256

// checkRecords refuses a new idempotency key of a caller whose share is used up.
func (x *Exchange) checkRecords(now time.Time) *refusal.Facts {
	a, e := &x.plan.Admission, x.engine
	if len(a.Claims) == 0 {
		return nil
	}
	keep := a.Claims[0].Keep
	if keep == store.Forever {
		keep = 100 * 365 * 24 * time.Hour
	}
	room := &store.Admission{Shard: a.Shard, Dry: true, Counters: []store.Counter{{
		Key:    store.Key{Scope: x.request.Policy.Name + "/(max-records)/" + keep.String(), ID: x.caller()},
		Window: store.Window{Span: keep}, Limit: max(e.Limits.MaxRecords/4, 1), Cost: 1,
	}}}
	x.ticket.room = room
	// If the store fails, it also fails the admission that follows.
	if e.Store.Admit(now, room) != nil || !room.Counters[0].Refused {
		return nil
	}
	known := store.Admission{Shard: a.Shard, Dry: true, Claims: slices.Clone(a.Claims)}
	if e.Store.Admit(now, &known) != nil || slices.ContainsFunc(known.Claims, func(c store.Claim) bool { return c.State != store.Fresh }) {
		return nil
	}
	return shareOfRecordsUsed()
}

// chargeRecords counts what a settlement leaves in the store. If calls that ran
// beside this one have used up the share, the key is kept without its answer.
func (e *Engine) chargeRecords(now time.Time, a, room *store.Admission, s *store.Settlement) {
	if a.Replay() != nil || s.Outcome == store.Failed || s.Outcome == store.Deferred {
		return
	}
	c := &room.Counters[0]
	c.Cost = int64(len(a.Claims) * (recordOverhead + len(s.Answer)))
	c.Limit += c.Cost - 1 // the last one that has any room may be of any size
	if room.Dry = false; e.Store.Admit(now, room) == nil && !room.Admitted {
		s.Answer = ""
	}
}
