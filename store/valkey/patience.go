package valkey

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"mcplimit/internal/rescue"
	"mcplimit/store"
)

const (
	// patienceSteps is how many parts a time-out has. It is several times the number of
	// turns in the scheduler that a request and its reply need.
	patienceSteps = 20
	// maxStretch is how long late steps are left out, so that a process that is always busy still finds an outage.
	maxStretch = 3 * time.Second
	// leastSlack is how late a step may be in any case, since timers are not exact.
	leastSlack = 5 * time.Millisecond
)

// patience is a time-out that counts only the time in which this process could have read a reply.
//
// It passes in steps, and each step waits for its turn in the scheduler, as the goroutine that reads
// the reply must. A step that ends late does not count: the process was starved, stopped or
// collecting garbage, and the server is not to blame for that.
type patience struct {
	step    time.Duration
	left    atomic.Int64 // steps
	stopped atomic.Bool
	timer   *time.Timer
}

// startPatience calls expired, on another goroutine, once the time-out has passed without a call to stop.
func startPatience(timeout time.Duration, expired func()) *patience {
	p := &patience{step: timeout / patienceSteps}
	p.left.Store(patienceSteps)
	began := time.Now()
	p.timer = time.AfterFunc(p.step, func() {
		defer rescue.Recover()
		if p.runOut(began) {
			expired()
		}
	})
	return p
}

// patiently calls ask with a context that ends when patience has run out, and then returns an error that says so.
func patiently(ctx context.Context, timeout time.Duration, ask func(context.Context) error) error {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer startPatience(timeout, cancel).stop()
	err := ask(asking)
	if err != nil && asking.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w within %v", store.ErrUnanswered, timeout)
	}
	return err
}

// runOut counts steps, and reports whether the last one passed before stop was called.
func (p *patience) runOut(began time.Time) bool {
	for last := began; ; time.Sleep(p.step) {
		runtime.Gosched()
		if p.stopped.Load() {
			return false
		}
		now := time.Now()
		punctual := now.Sub(last) < p.step+max(p.step, leastSlack)
		last = now
		if !punctual && now.Sub(began) < maxStretch {
			continue
		}
		if p.left.Add(-1) == 0 {
			return true
		}
	}
}

// remaining returns the least time that must still pass before the time-out expires.
func (p *patience) remaining() time.Duration { return time.Duration(p.left.Load()-1) * p.step }

// extend adds the whole time-out once more.
func (p *patience) extend() { p.left.Add(patienceSteps) }

func (p *patience) stop() {
	p.stopped.Store(true)
	p.timer.Stop()
}
