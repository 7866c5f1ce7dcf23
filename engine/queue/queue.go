package queue

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/store"
)

// Queues holds a queue for each counter that has waiters. The zero value is
// empty, and it is safe for concurrent use.
type Queues struct {
	size atomic.Int64 // lets calls skip the lock while nobody waits

	mu          sync.Mutex
	lastArrival int64
	byKey       map[store.Key][]*Waiter
}

// Waiter is one waiting call. Set its exported fields and then call Arrive.
type Waiter struct {
	// Caller is who gets a fair share of a full queue.
	Caller store.Digest
	// Wake tells the call to ask the store again.
	Wake func()
	// Show, unless it is nil, tells other replicas who stands in a queue that the waiter has joined or left.
	Show func(key store.Key, waiters []store.Waiter)

	arrival     int64     // in microseconds
	key         store.Key // of its queue, or zero if it stands in none
	cost, limit int64
	displaced   atomic.Bool
}

// StandsIn reports whether the waiter has joined this counter's queue. Only its own call may ask.
func (w *Waiter) StandsIn(key store.Key) bool { return w != nil && w.key == key }

// Len returns the number of waiters in all queues.
func (qs *Queues) Len() int64 { return qs.size.Load() }

// Arrive gives a waiter its place in the order, and returns that. It is later than all before it.
func (qs *Queues) Arrive(w *Waiter, now time.Time) (arrival int64) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.lastArrival = max(qs.lastArrival+1, now.UnixMicro())
	w.arrival = qs.lastArrival
	return w.arrival
}

// CountAhead sets each counter's Ahead to the cost of those who wait for it and
// arrived before w, which is nil for a call that has not waited.
func (qs *Queues) CountAhead(counters []store.Counter, w *Waiter) {
	if w == nil && qs.size.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for i := range counters {
		c := &counters[i]
		c.Ahead = 0
		for _, other := range qs.byKey[c.Key] {
			if w != nil && other.arrival >= w.arrival {
				break
			}
			if other.limit >= c.Limit {
				c.Ahead += other.cost
			}
		}
	}
}

// Join moves w to a counter's queue, which holds at most capacity waiters. ok is
// false if there is no place for it, or if it has lost its place. first is set
// if it has just joined with nobody ahead, whose leaving would have woken it.
func (qs *Queues) Join(w *Waiter, c *store.Counter, capacity int) (first, ok bool) {
	if w.displaced.Load() {
		return false, false
	}
	if w.key == c.Key {
		return false, true
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.leaveLocked(w)
	queue := qs.byKey[c.Key]
	if len(queue) >= capacity {
		i := placeFor(w.Caller, queue)
		if i < 0 {
			return false, false
		}
		queue[i].displaced.Store(true)
		queue[i].Wake()
		queue = slices.Delete(queue, i, i+1)
		qs.size.Add(-1)
	}
	if qs.byKey == nil {
		qs.byKey = map[store.Key][]*Waiter{}
	}
	w.key, w.cost, w.limit = c.Key, c.Cost, c.Limit
	i, _ := slices.BinarySearchFunc(queue, w, byArrival)
	first = !slices.ContainsFunc(queue[:i], func(other *Waiter) bool { return other.limit >= w.limit })
	qs.byKey[c.Key] = slices.Insert(queue, i, w)
	qs.size.Add(1)
	qs.showLocked(w)
	return first, true
}

// placeFor returns the place that a caller may take in a full queue, or -1. It
// is the last place of whoever has the most, if that leaves them with no fewer
// than this caller will have.
func placeFor(caller store.Digest, queue []*Waiter) int {
	places, last, most := map[store.Digest]int{}, -1, 0
	for i, w := range queue {
		places[w.Caller]++
		if places[w.Caller] >= most {
			last, most = i, places[w.Caller]
		}
	}
	if most < places[caller]+2 {
		return -1
	}
	return last
}

func byArrival(a, b *Waiter) int { return cmp.Compare(a.arrival, b.arrival) }

// Leave takes w out of its queue, if it stands in one, and wakes whoever then has nobody ahead.
func (qs *Queues) Leave(w *Waiter) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.leaveLocked(w)
}

func (qs *Queues) leaveLocked(w *Waiter) {
	queue := qs.byKey[w.key]
	i, found := slices.BinarySearchFunc(queue, w, byArrival)
	if !found {
		return
	}
	qs.size.Add(-1)
	queue = slices.Delete(queue, i, i+1)
	if len(queue) == 0 {
		delete(qs.byKey, w.key)
	} else {
		qs.byKey[w.key] = queue
		wakeFirst(queue)
	}
	qs.showLocked(w)
	w.key = store.Key{}
}

func (qs *Queues) showLocked(w *Waiter) {
	if w.Show == nil {
		return
	}
	shown := make([]store.Waiter, len(qs.byKey[w.key]))
	for i, other := range qs.byKey[w.key] {
		shown[i] = store.Waiter{Arrival: other.arrival, Cost: other.cost, Limit: other.limit}
	}
	w.Show(w.key, shown)
}

// Nudge wakes the waiters that have nobody ahead at a counter, because something has come back to it.
func (qs *Queues) Nudge(key store.Key) {
	if qs.size.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	wakeFirst(qs.byKey[key])
}

// wakeFirst wakes each waiter whose limit is higher than that of all before it.
func wakeFirst(queue []*Waiter) {
	var highest int64
	for _, w := range queue {
		if w.limit > highest {
			highest = w.limit
			w.Wake()
		}
	}
}
