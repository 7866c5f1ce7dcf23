package simulate

import (
	"container/heap"
	"errors"
	"log/slog"
	"math"
	"time"

	"mcplimit/engine/exchange"
	"mcplimit/engine/kept"
	"mcplimit/engine/observe"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

// World is a filter with counters of its own, and a clock that moves only when it is told to.
type World struct {
	engine   *exchange.Engine
	now      time.Time
	events   events
	serial   uint64 // of the last event
	calls    uint64
	woken    []func()
	observed bool
}

// NewStore returns an empty store in memory, in which every caller has their own counter.
func NewStore() *embedded.Store {
	s, _ := embedded.Open(embedded.Options{MaxKeys: math.MaxInt, MaxRecordBytes: math.MaxInt64}) // only files can fail
	return s
}

// NewWorld returns a filter with the default built-in limits.
func NewWorld(start time.Time, s store.Store) *World {
	w := &World{now: start, engine: &exchange.Engine{
		Store: s, Limits: exchange.DefaultLimits(), Observer: observe.Nobody{}, Log: slog.New(slog.DiscardHandler),
		Kept: kept.Shelf{Store: &embedded.Keeper{}, Room: store.DefaultMaxKept},
	}}
	w.engine.Clock = w
	return w
}

// Observe reports what happens in the world to an observer. Only then does a policy capture calls.
func (w *World) Observe(o observe.Observer) { w.engine.Observer, w.observed = o, true }

// ParseTime reads a date, or a time in RFC 3339, that the clock can be set to.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse(time.DateOnly, text)
	}
	if err != nil || t.Year() < 1971 || t.Year() > 2200 {
		return t, errors.New("write a time between 1971 and 2200, such as 2026-03-02T09:00:00Z")
	}
	return t.UTC(), nil
}

// Now returns the simulated time.
func (w *World) Now() time.Time { return w.now }

// At has do called when the clock reaches t.
func (w *World) At(t time.Time, do func()) {
	e := w.newEvent(do)
	w.schedule(&e, t)
}

// After has due called when d has passed, unless stop is called first.
func (w *World) After(d time.Duration, due func()) (stop func()) {
	e := w.newEvent(due)
	w.schedule(&e, w.now.Add(d))
	return func() { w.schedule(&e, time.Time{}) }
}

// newEvent returns an event that comes after all earlier ones which are due at the same instant.
func (w *World) newEvent(do func()) event {
	w.serial++
	return event{serial: w.serial, place: -1, do: do}
}

// Advance lets everything happen that is due by t, and then sets the clock to it.
func (w *World) Advance(t time.Time) {
	w.run(t.UnixNano())
	if t.After(w.now) {
		w.now = t
	}
}

// Finish lets every call come to its end.
func (w *World) Finish() { w.run(math.MaxInt64) }

func (w *World) run(until int64) {
	for {
		for len(w.woken) > 0 { // each may wake others
			turn := w.woken[0]
			w.woken = w.woken[1:]
			turn()
		}
		if len(w.events) == 0 || w.events[0].at > until {
			return
		}
		e := w.events[0]
		if heap.Pop(&w.events); e.at > w.now.UnixNano() {
			w.now = time.Unix(0, e.at).UTC()
		}
		e.do()
	}
}

// schedule moves an event to t, or takes it off the list if t is zero.
func (w *World) schedule(e *event, t time.Time) {
	if e.place >= 0 {
		heap.Remove(&w.events, e.place)
	}
	if !t.IsZero() {
		e.at = t.UnixNano()
		heap.Push(&w.events, e)
	}
}

type event struct {
	at     int64
	serial uint64 // of two events at one instant, the earlier call's is first
	place  int    // in the heap, or -1
	do     func()
}

// events implements heap.Interface.
type events []*event

func (h events) Len() int { return len(h) }

func (h events) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}

func (h events) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *events) Push(x any) {
	if e, ok := x.(*event); ok {
		e.place, *h = len(*h), append(*h, e)
	}
}

func (h *events) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	e.place, (*h)[last], *h = -1, nil, (*h)[:last]
	return e
}
