package valkey

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/store"
)

// lane carries this replica's ops to one primary, in order. Those that come
// while a batch is on its way form the next, so a lone op waits for no timer
// and under load one script call serves many.
type lane struct {
	store *Store
	// down makes ops fail at once, until a probe succeeds.
	down atomic.Bool
	// lead is how many microseconds the primary's clock is ahead of ours, at most.
	lead atomic.Int64

	mu      sync.Mutex
	next    *batch
	sending bool
}

// batch is ops that travel together, and share the deadline of the first.
type batch struct {
	ops      []routed
	now      time.Time // the time of a test, which sends one op at a time
	deadline time.Time
	timer    *time.Timer

	once    sync.Once
	done    chan struct{}
	results []result // one for each op, or else there is err
	err     error
}

type routed struct {
	op
	slot uint16
}

type result struct {
	reply reader
	err   error
}

func (b *batch) finish(results []result, err error) {
	b.once.Do(func() {
		b.results, b.err = results, err
		close(b.done)
	})
}

// pending is an op that has been queued, or was refused.
type pending struct {
	batch *batch
	index int
	err   error
}

// wait returns within the store's time-out.
func (p pending) wait() (reader, error) {
	if p.err != nil {
		return "", p.err
	}
	if <-p.batch.done; p.batch.err != nil {
		return "", p.batch.err
	}
	r := p.batch.results[p.index]
	return r.reply, r.err
}

// add queues an op, and does not wait.
func (l *lane) add(now time.Time, o routed) pending {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next == nil {
		timeout := l.store.options.Timeout
		b := &batch{now: now, deadline: time.Now().Add(timeout), done: make(chan struct{})}
		l.next, b.timer = b, time.AfterFunc(timeout, func() { l.expire(b) })
	}
	if l.next.ops = append(l.next.ops, o); !l.sending {
		l.sending = true
		go l.run()
	}
	return pending{batch: l.next, index: len(l.next.ops) - 1}
}

// expire lets a batch's callers go on, whatever the client is doing. The fault
// may be our network's, so no lane makes them wait again until it has been probed.
func (l *lane) expire(b *batch) {
	err := fmt.Errorf("%w within %v", store.ErrUnanswered, l.store.options.Timeout)
	for _, p := range l.store.link.Load().primaries {
		if p.lane != l && !p.lane.down.Load() {
			p.lane.fail(err)
			go func() { _ = l.store.probe(context.Background(), p) }() // not after reconnecting, which the primary at fault may hold up
		}
	}
	l.fail(err)
	b.finish(nil, err)
}

// fail takes the lane out of use, and turns away the ops that have not been sent.
func (l *lane) fail(cause error) {
	if !l.down.Swap(true) {
		l.store.lost(cause)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.next; b != nil {
		l.next = nil
		b.timer.Stop()
		b.finish(nil, store.ErrDown)
	}
}

func (l *lane) run() {
	for {
		runtime.Gosched() // calls that are ready to run join the batch
		l.mu.Lock()
		b := l.next
		l.next, l.sending = nil, b != nil
		l.mu.Unlock()
		if b == nil {
			return
		}
		began := time.Now()
		ctx, cancel := context.WithDeadline(context.Background(), b.deadline)
		results := l.exchange(ctx, b)
		cancel()
		b.timer.Stop()
		for _, r := range results {
			if r.err != nil && !errors.Is(r.err, errNotRun) && !errors.Is(r.err, errBusy) {
				l.fail(r.err)
				break
			}
		}
		b.finish(results, nil)
		l.store.options.Timed(time.Since(began))
	}
}
