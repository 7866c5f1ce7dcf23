package store

import (
	"context"
	"strings"
	"time"

	"mcplimit/store/meter"
)

// Meter keeps usage. What is charged gets there by itself: a store appends the entry of an Admission,
// a settlement or an Adjustment that has a Meter in the same step as it changes their counters.
type Meter interface {
	// Record adds totals that no change of a counter carries, such as refusals. It waits for no disk
	// and no network. A shared store is told within a quarter of a second, or when it is back.
	Record(now time.Time, call *meter.Call, shard Digest, t *meter.Totals)
	// Usage visits a policy's hours from one up to but not including another, in order. It leaves out those
	// without usage. It stops at the first error, which it returns. It sees all that this replica has recorded.
	Usage(ctx context.Context, policy string, from, until meter.Hour, visit func(meter.Hour, []meter.Chunk) error) error
}

// Rule returns the name of the rule in a key's scope.
func (k Key) Rule() string {
	_, rest, _ := strings.Cut(k.Scope, "/")
	rule, _, _ := strings.Cut(rest, "/")
	return rule
}

// CallUsage appends the entry for an admitted call, without its charges. A sign of -1 takes the admission back.
func (a *Admission) CallUsage(e meter.Entry, sign int64) meter.Entry {
	e = e.Row(a.Meter.Labels)
	if a.Meter.ChargesOnly {
		return e
	}
	return e.Calls(sign)
}

// Usage is CallUsage with the charges that the counters' readings show.
func (a *Admission) Usage(e meter.Entry, sign int64) meter.Entry {
	e = a.CallUsage(e, sign)
	for i := range a.Counters {
		if c := &a.Counters[i]; c.Kind == Spend && c.Charged {
			e = e.Charge(c.Key.Rule(), sign*c.Cost)
		}
	}
	return e
}

// Corrections appends the entry for a call's refunds and final costs. It returns nil if there are none.
func (a *Admission) Corrections(e meter.Entry, s *Settlement) meter.Entry {
	var corrections meter.Entry
	for i := range a.Counters {
		c := &a.Counters[i]
		if c.Kind != Spend || c.Correction(s) == 0 {
			continue
		}
		if corrections == nil {
			corrections = e.Row(a.Meter.Labels)
		}
		corrections = corrections.Charge(c.Key.Rule(), c.Correction(s))
	}
	return corrections
}

// Usage appends the entry for an adjustment that is no grant.
func (a *Adjustment) Usage(e meter.Entry) meter.Entry {
	e = e.Row(a.Meter.Labels)
	for i := range a.Counters {
		e = e.Charge(a.Counters[i].Key.Rule(), a.Counters[i].Cost)
	}
	return e
}

// IsEmpty reports whether the store need not be asked at all.
func (a *Admission) IsEmpty() bool { return len(a.Counters)+len(a.Claims) == 0 && a.Meter == nil }

// IsFailure reports whether usage counts a call that ends so as a failure.
func (o Outcome) IsFailure() bool { return o == Failed || o == Broken || o == NotRun }
