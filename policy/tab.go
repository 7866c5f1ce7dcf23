package policy

import (
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
	"mcplimit/store/meter"
)

// StoredTab is a rule.Tab in the form in which it is kept as JSON, with the note of a call or
// with a kept result. Members may be added, since every release ignores those that it does not know.
type StoredTab struct {
	ID    []byte `json:"i,omitempty"`
	Shard []byte `json:"s,omitempty"`
	// Labels and Hour are those of the call's usage, if it is metered.
	Labels  []byte           `json:"m,omitempty"`
	Hour    meter.Hour       `json:"h,omitempty"`
	Entries []storedTabEntry `json:"e"`
}

type storedTabEntry struct {
	Rule     string           `json:"r"`
	Override int              `json:"o,omitempty"` // from 1
	Scope    string           `json:"p"`
	ID       []byte           `json:"k"`
	Limit    int64            `json:"l"`
	Burst    int64            `json:"b,omitempty"`
	Anchor   int64            `json:"a,omitempty"`
	Cost     int64            `json:"c,omitempty"`
	Refund   bool             `json:"f,omitempty"`
	Receipt  int64            `json:"t,omitempty"`
	Caller   []identity.Shown `json:"w,omitempty"`
}

// StoreTab returns a tab in its stored form. Nil gives nil.
func (p *Policy) StoreTab(tab *rule.Tab) *StoredTab {
	if tab == nil {
		return nil
	}
	stored := &StoredTab{ID: storeDigest(tab.ID), Shard: storeDigest(tab.Shard)}
	if tab.Meter != nil {
		stored.Labels, stored.Hour = []byte(tab.Meter.Labels), tab.Meter.Hour
	}
	for i := range tab.Entries {
		e := &tab.Entries[i]
		c := &e.Counter
		stored.Entries = append(stored.Entries, storedTabEntry{
			Rule: e.Limit.Rule, Override: p.Override(e.Limit), Scope: c.Key.Scope, ID: storeDigest(c.Key.ID),
			Limit: c.Limit, Burst: c.Burst, Anchor: c.Window.Anchor, Cost: c.Cost, Refund: c.Refund, Receipt: c.Receipt,
			Caller: e.Caller,
		})
	}
	return stored
}

// RestoreTab undoes StoreTab under this version of the policy. It leaves out a counter that the policy no longer has.
func (p *Policy) RestoreTab(stored *StoredTab) *rule.Tab {
	if stored == nil {
		return nil
	}
	tab := &rule.Tab{ID: restoreDigest(stored.ID), Shard: restoreDigest(stored.Shard)}
	if p.Meter != nil && stored.Hour != 0 {
		tab.Meter = &meter.Call{Policy: p.Name, Keep: p.Meter.Keep, Labels: meter.Labels(stored.Labels), Hour: stored.Hour}
	}
	for _, e := range stored.Entries {
		l := p.Limit(e.Rule, e.Override)
		if l == nil {
			l = p.Limit(e.Rule, 0)
		}
		if l == nil || l.Scope() != e.Scope {
			continue
		}
		c := store.Counter{
			Key: store.Key{Scope: e.Scope, ID: restoreDigest(e.ID)}, Kind: store.Spend, Shadow: l.Shadow, Refund: e.Refund,
			Window: l.Window, Limit: e.Limit, Burst: e.Burst, Cost: e.Cost, Reading: store.Reading{Receipt: e.Receipt},
		}
		c.Window.Anchor = e.Anchor
		tab.Entries = append(tab.Entries, rule.TabEntry{Limit: l, Counter: c, Caller: e.Caller})
	}
	return tab
}

func storeDigest(d store.Digest) []byte {
	if d == (store.Digest{}) {
		return nil
	}
	return d[:]
}

func restoreDigest(stored []byte) (d store.Digest) {
	copy(d[:], stored)
	return d
}
