package rule

import (
	"cmp"
	"crypto/rand"
	"slices"

	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/store"
	"mcplimit/store/meter"
)

// Tab holds the counters at which an admitted call is still to be charged for its result. It needs neither the
// request nor the plan, so whoever sees the result can charge it: on another stream, at another replica, or late.
// A Tab does not change once it is made.
type Tab struct {
	// ID makes the final cost count once, however often the result passes.
	// It is zero for charges that count each time.
	ID    store.Digest
	Shard store.Digest
	// Meter is the call as its usage is counted, or nil.
	Meter   *meter.Call
	Entries []TabEntry
}

// TabEntry is one counter of a Tab.
type TabEntry struct {
	Limit *Limit
	// Counter is as the admission left it.
	Counter store.Counter
	// Caller says whose counter it is, if the limit raises alerts.
	Caller []identity.Shown
}

// OpenTab returns the tab of an admitted call, or nil if no limit charges by its result.
func (p *Plan) OpenTab(c *identity.Caller) (tab *Tab) {
	for i, l := range p.Counters {
		counter := &p.Admission.Counters[i]
		if !l.Has(CostsByResult|CountsDelivered) || counter.Refused {
			continue
		}
		if tab == nil {
			tab = &Tab{Shard: p.Admission.Shard, Meter: p.Admission.Meter}
			_, _ = rand.Read(tab.ID[:]) // It never fails.
		}
		entry := TabEntry{Limit: l, Counter: *counter}
		if l.Has(Alerts) {
			entry.Caller = c.ShowOf(l.Per)
		}
		tab.Entries = append(tab.Entries, entry)
	}
	if p.Admission.Replay() != nil {
		return tab.Paid()
	}
	return tab
}

// Paid returns the tab of a call whose final cost has been charged. It is nil only if t is.
func (t *Tab) Paid() *Tab {
	if t == nil {
		return nil
	}
	return cmp.Or(t.pick(func(e *TabEntry) (int64, bool) { return 0, e.Limit.Has(CountsDelivered) }), &Tab{})
}

// Refunded returns the tab of a call that has failed, without the reservations that its
// settlement gives back. It is nil only if t is.
func (t *Tab) Refunded(s *store.Settlement) *Tab {
	if t == nil {
		return nil
	}
	stands := func(e *TabEntry) (int64, bool) {
		return e.Counter.Cost, e.Limit.Has(CountsDelivered) || e.Counter.FinalCost(s) > 0
	}
	return cmp.Or(t.pick(stands), &Tab{})
}

// FinalCosts returns the tab with what a result's true cost adds to each reservation as the counter's Cost,
// or nil if it adds nothing. It leaves out a failure that is refunded, which only a settlement does. t may be nil.
func (t *Tab) FinalCosts(r *Result, outcome store.Outcome) *Tab {
	return t.pick(func(e *TabEntry) (int64, bool) {
		b := e.Limit.spending()
		final, ok := b.cost.inResult(r)
		return final - e.Counter.Cost, ok && final != e.Counter.Cost && !b.refund.covers(r, outcome)
	})
}

// Increases returns the tab without what it gives back, for a result that may be another call's. t may be nil.
func (t *Tab) Increases() *Tab {
	return t.pick(func(e *TabEntry) (int64, bool) { return e.Counter.Cost, e.Counter.Cost > 0 })
}

// ForEach returns the tab of final costs with an ID of this result's own. A caller can give many calls one
// id, and each of their results must be paid for. What gives something back still does so once. t may be nil.
func (t *Tab) ForEach(r *Result) *Tab {
	givesBack := func(e TabEntry) bool { return e.Counter.Cost < 0 }
	if t == nil || r.Message == nil || slices.ContainsFunc(t.Entries, givesBack) {
		return t
	}
	own := *t
	own.ID = identity.Sum(append(r.Message.Substance(), string(t.ID[:]))...)
	return &own
}

// Refund is what Plan.Settle does to the costs for a result that comes elsewhere. t may be nil.
func (t *Tab) Refund(r *Result, s *store.Settlement) {
	s.Costs = nil
	for i := 0; t != nil && i < len(t.Entries); i++ {
		t.Entries[i].Limit.Settle(r, s)
	}
}

// CostsInHead returns the true costs that the headers of a response give. t may be nil.
func (t *Tab) CostsInHead(r *Result) (costs []store.Cost) {
	for i := 0; t != nil && i < len(t.Entries); i++ {
		l := t.Entries[i].Limit
		if amount, ok := l.spending().cost.inResult(r); ok {
			costs = append(costs, store.Cost{Scope: l.scope, Amount: amount})
		}
	}
	return costs
}

// Delivered returns the tab with the size of a message as each counter's Cost, or nil if none counts
// what is delivered. at is where the result is in the message. t may be nil.
func (t *Tab) Delivered(message string, at rawjson.Path) *Tab {
	count := -1
	delivered := t.pick(func(e *TabEntry) (int64, bool) {
		if e.Limit.unit() != inTokens {
			return int64(len(message)), e.Limit.Has(CountsDelivered)
		}
		if count < 0 {
			count = fit.Scale{Measure: fit.Tokens}.Size(message, at)
		}
		return int64(count), count > 0
	})
	if delivered != nil {
		delivered.ID = store.Digest{} // Every delivery counts.
	}
	return delivered
}

// CountsTokens reports whether charging for a result means tokenizing it. t may be nil.
func (t *Tab) CountsTokens() bool {
	return t != nil && slices.ContainsFunc(t.Entries, func(e TabEntry) bool { return e.Limit.unit() == inTokens })
}

// Join returns the tab with those counters of another whose rules it lacks. Either may be nil.
func (t *Tab) Join(other *Tab) *Tab {
	if t == nil || other == nil {
		return cmp.Or(t, other)
	}
	joined := *t
	for _, e := range other.Entries {
		if !slices.ContainsFunc(t.Entries, func(own TabEntry) bool { return own.Limit.Rule == e.Limit.Rule }) {
			joined.Entries = append(slices.Clip(joined.Entries), e)
		}
	}
	return &joined
}

// Plan returns a plan that asks, without charging, whether anything is left at the tab's counters.
func (t *Tab) Plan() Plan {
	p := Plan{Admission: store.Admission{Shard: t.Shard, Dry: true}}
	for _, e := range t.Entries {
		p.Counters, p.Admission.Counters = append(p.Counters, e.Limit), append(p.Admission.Counters, e.Counter)
	}
	return p
}

// Has reports whether any limit on the tab has one of the traits. t may be nil.
func (t *Tab) Has(wanted Traits) bool {
	return t != nil && slices.ContainsFunc(t.Entries, func(e TabEntry) bool { return e.Limit.Has(wanted) })
}

// pick returns a copy with the entries for which cost says ok, and with their new costs. It is nil if there are none.
func (t *Tab) pick(cost func(*TabEntry) (_ int64, ok bool)) *Tab {
	if t == nil {
		return nil
	}
	var entries []TabEntry
	for _, e := range t.Entries {
		if amount, ok := cost(&e); ok {
			e.Counter.Cost = amount
			entries = append(entries, e)
		}
	}
	if entries == nil {
		return nil
	}
	return &Tab{t.ID, t.Shard, t.Meter, entries}
}

// MayWarn returns at how many counters a message of this size may cross a threshold. t may be nil.
func (t *Tab) MayWarn(size int) (count int) {
	for i := 0; t != nil && i < len(t.Entries); i++ {
		e := &t.Entries[i]
		guess := e.Counter
		guess.Used, guess.Added = guess.Used+int64(size), int64(size) // A message has no more tokens than bytes.
		if e.Limit.Has(CountsDelivered) && e.Limit.AlertsAt(&guess, store.Reading{}) != nil {
			count++
		}
	}
	return count
}
