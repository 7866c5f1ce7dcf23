package exchange

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/store"
)

// lines holds the calls that wait for a counter, in order of arrival. A waiter
// stands in one line at a time, that of the counter which keeps it waiting, so
// it is in nobody's way at any other.
type lines struct {
	size atomic.Int64 // lets calls skip the lock while nobody waits

	mu     sync.Mutex
	latest int64 // arrival
	byKey  map[store.Key][]*waiter
}

type waiter struct {
	arrival     int64       // in microseconds, on the clock of a shared store if there is one
	fleet       store.Fleet // is shown the line that it stands in; may be nil
	shard       store.Digest
	since       time.Time
	rule        string
	wake        func()
	key         store.Key // of its line; zero if it stands in none
	cost, limit int64
	caller      store.Digest
	displaced   atomic.Bool // its place has gone to another caller
}

// arrive returns an arrival that is later than all before it.
func (ls *lines) arrive(now time.Time) int64 {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.latest = max(ls.latest+1, now.UnixMicro())
	return ls.latest
}

// showLocked tells other replicas who now stands in w's line.
func (ls *lines) showLocked(w *waiter) {
	if w.fleet == nil {
		return
	}
	shown := make([]store.Waiter, len(ls.byKey[w.key]))
	for i, other := range ls.byKey[w.key] {
		shown[i] = store.Waiter{Arrival: other.arrival, Cost: other.cost, Limit: other.limit}
	}
	w.fleet.SetLine(w.shard, w.key, shown)
}

// countAhead tells each counter the cost of those who wait for it and arrived
// before w, which is nil for a call that has not waited. Those with a lower
// limit do not count: the room above it is not theirs to wait for.
func (ls *lines) countAhead(counters []store.Counter, w *waiter) {
	if w == nil && ls.size.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range counters {
		c := &counters[i]
		c.Ahead = 0
		for _, other := range ls.byKey[c.Key] {
			if w != nil && other.arrival >= w.arrival {
				break
			}
			if other.limit >= c.Limit {
				c.Ahead += other.cost
			}
		}
	}
}

// join moves w to a counter's line, unless that is full and no place can be made.
// first is set if it has nobody ahead, whose leaving would wake it.
func (ls *lines) join(w *waiter, c *store.Counter, most int) (first, ok bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.leaveLocked(w)
	line := ls.byKey[c.Key]
	if len(line) >= most {
		i := placeFor(w.caller, line)
		if i < 0 {
			return false, false
		}
		line[i].displaced.Store(true)
		line[i].wake()
		line = slices.Delete(line, i, i+1)
		ls.size.Add(-1)
	}
	if ls.byKey == nil {
		ls.byKey = map[store.Key][]*waiter{}
	}
	w.key, w.cost, w.limit = c.Key, c.Cost, c.Limit
	i, _ := slices.BinarySearchFunc(line, w, byArrival)
	first = !slices.ContainsFunc(line[:i], func(other *waiter) bool { return other.limit >= w.limit })
	ls.byKey[c.Key] = slices.Insert(line, i, w)
	ls.size.Add(1)
	ls.showLocked(w)
	return first, true
}

// placeFor returns the place that a caller may take in a full line, or -1: the
// last of whoever has the most, if they are left with no fewer than this caller.
func placeFor(caller store.Digest, line []*waiter) int {
	places, last, most := map[store.Digest]int{}, -1, 0
	for i, w := range line {
		if places[w.caller]++; places[w.caller] >= most {
			last, most = i, places[w.caller]
		}
	}
	if most < places[caller]+2 {
		return -1
	}
	return last
}

func byArrival(a, b *waiter) int { return cmp.Compare(a.arrival, b.arrival) }

func (ls *lines) leave(w *waiter) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.leaveLocked(w)
}

// leaveLocked takes w out of its line and lets the first of the others look again.
func (ls *lines) leaveLocked(w *waiter) {
	line := ls.byKey[w.key]
	i, found := slices.BinarySearchFunc(line, w, byArrival)
	if !found {
		return
	}
	ls.size.Add(-1)
	if line = slices.Delete(line, i, i+1); len(line) == 0 {
		delete(ls.byKey, w.key)
	} else {
		ls.byKey[w.key] = line
		wakeFirst(line)
	}
	ls.showLocked(w)
	w.key = store.Key{}
}

// nudge lets the first waiter for each counter look again.
func (ls *lines) nudge(counters []store.Counter) {
	if ls.size.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range counters {
		wakeFirst(ls.byKey[counters[i].Key])
	}
}

// wakeFirst wakes each waiter that has nobody ahead.
func wakeFirst(line []*waiter) {
	var highest int64
	for _, w := range line {
		if w.limit > highest {
			highest = w.limit
			w.wake()
		}
	}
}

// joinLine makes the call wait for the plan's counter i. heads is set if it has
// just become the first of that line, and ok is false if there is no room for it.
func (x *Exchange) joinLine(now time.Time, i int) (heads, ok bool) {
	c := &x.plan.Admission.Counters[i]
	if x.waiter == nil {
		a, fleet, at := &x.plan.Admission, x.engine.Fleet, now
		if fleet != nil {
			at = fleet.Time(now)
		}
		a.Arrival = x.engine.lines.arrive(at)
		x.waiter = &waiter{arrival: a.Arrival, fleet: fleet, shard: a.Shard, since: now, wake: x.link.Wake, caller: x.caller()}
		x.engine.Metrics.Waiters.Inc()
	}
	x.phase, x.waiter.rule = waiting, x.plan.Counters[i].Rule
	if x.waiter.displaced.Load() || x.waiter.key == (store.Key{}) && x.holdRequest(len(x.request.Body), true) != nil {
		return false, false
	}
	if x.waiter.key == c.Key {
		return false, true
	}
	return x.engine.lines.join(x.waiter, c, x.engine.Limits.MaxWaiters)
}

func (x *Exchange) leaveLine(now time.Time) {
	if w := x.waiter; w != nil {
		x.waiter = nil
		x.engine.lines.leave(w)
		x.engine.Metrics.Waiters.Dec()
		x.countWait(w.rule, now.Sub(w.since))
	}
}
