package catalog

import (
	"maps"
	"sync"
)

// maxTableBytes bounds a table, because callers choose the paths of an endpoint with a wildcard.
const maxTableBytes = 8 << 20

// table holds what has been learnt from lists. When it is full it forgets entries at
// random. The zero value is ready, and it is safe for concurrent use.
type table[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]entry[V]
	bytes   int
}

type entry[V any] struct {
	value V
	bytes int
}

func (t *table[K, V]) get(key K) (_ V, ok bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	e, ok := t.entries[key]
	return e.value, ok
}

// set adds or replaces an entry. textBytes is the length of the strings in its key and its value.
func (t *table[K, V]) set(key K, value V, textBytes int) {
	const overhead = 160
	added := entry[V]{value, overhead + textBytes}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleteLocked(key)
	for other := range t.entries {
		if t.bytes+added.bytes <= maxTableBytes {
			break
		}
		t.deleteLocked(other)
	}
	if t.entries == nil {
		t.entries = map[K]entry[V]{}
	}
	t.entries[key] = added
	t.bytes += added.bytes
}

func (t *table[K, V]) delete(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleteLocked(key)
}

func (t *table[K, V]) deleteLocked(key K) {
	t.bytes -= t.entries[key].bytes
	delete(t.entries, key)
}

func (t *table[K, V]) copyFrom(other *table[K, V]) {
	other.mu.RLock()
	entries, bytes := maps.Clone(other.entries), other.bytes
	other.mu.RUnlock()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries, t.bytes = entries, bytes
}
