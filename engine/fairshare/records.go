package fairshare

import (
	"slices"
	"time"

	"mcplimit/store"
)

// RecordOverhead is about what a store takes for a record besides its answer.
const RecordOverhead = 256

// Records keeps one caller from filling the store with idempotency records. It
// is a counter of their bytes, which come back as the records expire. A value
// serves one call.
type Records struct {
	store   store.Store
	counter store.Admission
}

// RecordsOf returns a caller's share of maxBytes, for a call that has claims.
func RecordsOf(s store.Store, policy string, caller store.Digest, call *store.Admission, maxBytes int64) *Records {
	keep := call.Claims[0].Keep
	if keep == store.Forever {
		keep = 100 * 365 * 24 * time.Hour
	}
	return &Records{store: s, counter: store.Admission{Shard: call.Shard, Dry: true, Counters: []store.Counter{{
		Key:    store.Key{Scope: policy + "/(max-records)/" + keep.String(), ID: caller},
		Window: store.Window{Span: keep}, Limit: max(maxBytes/4, 1), Cost: 1,
	}}}}
}

// Admits reports whether the call may go on: the share has room, or the call's
// key is known and so takes none. If the store fails it says yes, since the
// admission that follows will fail too.
func (r *Records) Admits(now time.Time, call *store.Admission) bool {
	if r.store.Admit(now, &r.counter) != nil || !r.counter.Counters[0].Refused {
		return true
	}
	known := store.Admission{Shard: call.Shard, Dry: true, Claims: slices.Clone(call.Claims)}
	if r.store.Admit(now, &known) != nil {
		return true
	}
	return slices.ContainsFunc(known.Claims, func(c store.Claim) bool { return c.State != store.Fresh })
}

// Charge counts what a settlement leaves in the store. If calls that ran beside
// this one have used up the share, it takes the answer out of the settlement, so
// that only the key is kept.
func (r *Records) Charge(now time.Time, call *store.Admission, s *store.Settlement) {
	if call.Replay() != nil || s.Outcome.FreesKey() {
		return
	}
	c := &r.counter.Counters[0]
	c.Cost = int64(len(call.Claims) * (RecordOverhead + len(s.Answer)))
	c.Limit += c.Cost - 1 // The last record that has any room may be of any size.
	r.counter.Dry = false
	if r.store.Admit(now, &r.counter) == nil && !r.counter.Admitted {
		s.Answer = ""
	}
}
