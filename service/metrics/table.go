package metrics

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

// table maps names to values. Reading takes no lock, because a change copies the
// map: names are few, and seldom come or go. The zero value is empty.
type table[V any] struct {
	mu      sync.Mutex
	entries atomic.Pointer[map[string]*V]
}

// all returns the present entries. The map is shared: do not modify it.
func (t *table[V]) all() map[string]*V {
	if entries := t.entries.Load(); entries != nil {
		return *entries
	}
	return nil
}

// get returns a name's value. A new name takes one from room and is set up by
// init, which may be nil. The value is nil if there is no room.
func (t *table[V]) get(name string, room *atomic.Int64, init func(*V)) *V {
	if v := t.all()[name]; v != nil || room.Load() <= 0 {
		return v
	}
	return t.add(name, room, false, init)
}

// orOther is get, with one more entry that all names share for which there is no room.
func (t *table[V]) orOther(name, other string, room *atomic.Int64, init func(*V)) *V {
	if v := t.get(name, room, init); v != nil {
		return v
	}
	if v := t.all()[other]; v != nil {
		return v
	}
	return t.add(other, room, true, init)
}

func (t *table[V]) add(name string, room *atomic.Int64, anyway bool, init func(*V)) *V {
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.all()[name]
	if v != nil {
		return v
	}
	if room.Add(-1) < 0 && !anyway {
		room.Add(1)
		return nil
	}
	if v = new(V); init != nil {
		init(v)
	}
	entries := maps.Clone(t.all())
	if entries == nil {
		entries = map[string]*V{}
	}
	entries[strings.Clone(name)] = v // the name may be a slice of a request
	t.entries.Store(&entries)
	return v
}

// drop removes the entries that gone picks, and gives their room back.
func (t *table[V]) drop(room *atomic.Int64, gone func(name string, v *V) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := maps.Clone(t.all())
	maps.DeleteFunc(entries, gone)
	room.Add(int64(len(t.all()) - len(entries)))
	t.entries.Store(&entries)
}
