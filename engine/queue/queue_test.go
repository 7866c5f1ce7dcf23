package queue

import (
	"fmt"
	"testing"
	"time"

	"mcplimit/store"
)

// room is a set of queues that notes who is woken.
type room struct {
	Queues
	woken []string
}

func counter(name string, limit int64) *store.Counter {
	return &store.Counter{Key: store.Key{Scope: name}, Limit: limit, Cost: 1}
}

// arrive makes a waiter whose caller is the first letter of its name.
func (r *room) arrive(name string) *Waiter {
	w := &Waiter{Caller: store.Digest{name[0]}, Wake: func() { r.woken = append(r.woken, name) }}
	r.Arrive(w, time.Unix(1, 0))
	return w
}

func (r *room) wantWoken(t *testing.T, want string) {
	t.Helper()
	if got := fmt.Sprint(r.woken); got != want {
		t.Errorf("woken: %s, want %s", got, want)
	}
	r.woken = nil
}

func (r *room) ahead(c *store.Counter, w *Waiter) int64 {
	counters := []store.Counter{*c}
	r.CountAhead(counters, w)
	return counters[0].Ahead
}

func TestWaitersGoInOrderOfArrivalAndNotOfJoining(t *testing.T) {
	r, c := &room{}, counter("c", 1)
	early, late := r.arrive("early"), r.arrive("late")
	for _, w := range []*Waiter{late, early} {
		if first, ok := r.Join(w, c, 10); !first || !ok {
			t.Errorf("first is %v, and ok %v", first, ok)
		}
	}
	if got := fmt.Sprint(r.ahead(c, early), r.ahead(c, late), r.ahead(c, nil)); got != "0 1 2" {
		t.Errorf("ahead of the two and of a newcomer: %s", got)
	}
	r.Nudge(c.Key)
	r.wantWoken(t, "[early]")
	r.Leave(early)
	r.wantWoken(t, "[late]")
}

func TestAWaiterIsInTheWayOnlyAtItsOwnCounterAndLimit(t *testing.T) {
	r, low, high, other := &room{}, counter("c", 1), counter("c", 5), counter("other", 1)
	free, paid := r.arrive("free"), r.arrive("paid")
	r.Join(free, low, 10)
	r.Join(paid, high, 10)
	r.Nudge(low.Key)
	r.wantWoken(t, "[free paid]")
	r.Join(free, other, 10)
	if got := fmt.Sprint(r.ahead(high, paid), r.ahead(low, nil), r.ahead(other, nil), r.Len()); got != "0 1 1 2" {
		t.Errorf("got %s", got)
	}
}

func TestAFullQueueIsSharedEvenly(t *testing.T) {
	r, c := &room{}, counter("c", 1)
	var joined []bool
	var waiters []*Waiter
	for _, name := range []string{"a1", "a2", "a3", "a4", "a5", "b1", "b2", "b3"} {
		w := r.arrive(name)
		_, ok := r.Join(w, c, 4)
		joined, waiters = append(joined, ok), append(waiters, w)
	}
	r.wantWoken(t, "[a4 a3]")
	if _, stays := r.Join(waiters[3], c, 4); stays || fmt.Sprint(joined) != "[true true true true false true true false]" {
		t.Errorf("joined: %v; a displaced waiter stays: %v", joined, stays)
	}
}
