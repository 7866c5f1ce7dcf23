package rule

import (
	"crypto/rand"
	"slices"

	"mcplimit/internal/rawjson"
	"mcplimit/internal/tokens"
	"mcplimit/policy/identity"
	"mcplimit/store"
)

// Tab holds the counters at which an admitted call is still to be charged for its result. It needs neither the
// request nor the plan, so whoever sees the result can charge it: on another stream, at another replica, or late.
// A Tab does not change once it is made.
type Tab struct {
	// ID makes the final cost count once, however often the result passes.
	// It is zero if the cost has been charged with the call's settlement.
	ID      store.Digest
	Shard   store.Digest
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
			tab = &Tab{Shard: p.Admission.Shard}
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

// Paid returns the tab of a call whose final cost has been charged. t may be nil, and so may the result.
func (t *Tab) Paid() *Tab {
	paid := t.pick(func(e *TabEntry) (int64, bool) { return 0, e.Limit.Has(CountsDelivered) })
	if paid != nil {
		paid.ID = store.Digest{}
	}
	return paid
}

// FinalCosts returns the tab with what a result adds to each reservation as the counter's Cost,
// or nil if it adds nothing. t may be nil.
func (t *Tab) FinalCosts(r *Result, outcome store.Outcome) *Tab {
	return t.pick(func(e *TabEntry) (int64, bool) {
		// Under refund: true the call's own settlement gives the reservation back.
		if !e.Limit.Has(CostsByResult) || e.Counter.GivesBack(outcome) {
			return 0, false
		}
		final, ok := e.Limit.spending().finalCost(r, outcome)
		return final - e.Counter.Cost, ok && final != e.Counter.Cost
	})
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
			count = tokens.Count(rawjson.Get(message, at).Raw)
		}
		return int64(count), count > 0
	})
	if delivered != nil {
		delivered.ID = store.Digest{} // Every delivery counts.
	}
	return delivered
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
	return &Tab{t.ID, t.Shard, entries}
}
