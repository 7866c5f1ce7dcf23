package clock

import (
	"sync"
	"time"
)

// sweepAfter is the longest that a timer stays in the list. Only a timer that is much longer is listed.
const sweepAfter = 500 * time.Millisecond

// Real is the system's clock. The zero value is ready, and it is safe for concurrent use.
type Real struct {
	mu     sync.Mutex
	listed []*timer
	// sweeping is set while a sweep is to come.
	sweeping bool
}

type timer struct {
	clock *Real
	at    time.Time
	due   func()
	// place is the timer's index in the list, or -1. started is nil until the sweep.
	place   int
	started *time.Timer
}

// Now returns the time.
func (*Real) Now() time.Time { return time.Now() }

// After calls due on another goroutine when d has passed, unless stop is called first.
func (r *Real) After(d time.Duration, due func()) (stop func()) {
	if d < 2*sweepAfter {
		short := time.AfterFunc(d, due)
		return func() { short.Stop() }
	}
	t := &timer{clock: r, at: time.Now().Add(d), due: due}
	r.mu.Lock()
	defer r.mu.Unlock()
	t.place, r.listed = len(r.listed), append(r.listed, t)
	if !r.sweeping {
		r.sweeping = true
		time.AfterFunc(sweepAfter, r.sweep)
	}
	return t.stop
}

func (r *Real) sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.listed {
		t.place, t.started = -1, time.AfterFunc(time.Until(t.at), t.due)
	}
	r.listed, r.sweeping = nil, false
}

func (t *timer) stop() {
	r := t.clock
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.started != nil {
		t.started.Stop()
	}
	if t.place < 0 {
		return
	}
	last := len(r.listed) - 1
	r.listed[t.place] = r.listed[last]
	r.listed[t.place].place = t.place
	r.listed[last], r.listed, t.place = nil, r.listed[:last], -1
}
