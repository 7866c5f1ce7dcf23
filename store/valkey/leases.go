package valkey

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"mcplimit/store"
)

// renewEvery lets two renewals in a row fail within a lease, which the script makes 10 s long.
const renewEvery = 3 * time.Second

// leases is what this replica holds at the server for a limited time.
// Renewals are queued under the lock, so none can follow the op that ends its lease.
type leases struct {
	mu     sync.Mutex
	calls  map[uint64]*holding // by ticket
	queues map[string]queue    // by the name of the counter's key
}

// holding is what is kept for a running call.
type holding struct {
	// renewal has no keys if the call holds nothing at the server.
	renewal op
	// own is the call's charge on the standby counts, if that must be settled.
	own *store.Admission
}

// queue is this replica's waiters for one counter.
type queue struct {
	key     store.Key
	renewal op
}

func (l *leases) hold(ticket uint64, h *holding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[ticket] = h
}

// release stops a call's renewals, and returns what was kept for it, or nil.
func (l *leases) release(ticket uint64) *holding {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.calls[ticket]
	delete(l.calls, ticket)
	return h
}

// keepLeases renews all leases in each period, until ctx ends. The leases in a slot that is moving cannot be
// renewed, and may run out. They are tried again and again, to be back before another call takes their place.
// Any other fault takes the batcher out of use, and its leases are renewed before it is used again.
func (s *Store) keepLeases(ctx context.Context) {
	const again = 50 * time.Millisecond
	var due time.Time
	var moving map[uint16]bool
	store.Every(ctx, again, func() {
		now := time.Now()
		switch {
		case now.After(due):
			due = now.Add(renewEvery)
			moving, _ = s.renew(time.Time{}, anySlotInUse)
		case len(moving) > 0:
			moving, _ = s.renew(time.Time{}, func(to *batcher, slot uint16) bool { return moving[slot] && inUse(to) })
		}
	})
}

func inUse(br *batcher) bool { return !br.down.Load() }

func anySlotInUse(br *batcher, _ uint16) bool { return inUse(br) }

// renew extends the leases that picks accepts, and returns the slots that were moving.
// It sends a few at a time, so that calls do not wait long behind them.
func (s *Store) renew(now time.Time, picks func(*batcher, uint16) bool) (moving map[uint16]bool, err error) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	var sent []pending
	moving = map[uint16]bool{}
	failed := map[*batcher]bool{}
	await := func() {
		l.mu.Unlock()
		defer l.mu.Lock()
		for _, p := range sent {
			_, failure := p.wait()
			o := p.batch.ops[p.index]
			if errors.Is(failure, errNotRun) {
				moving[o.slot] = true
			} else if failure != nil {
				to, _ := s.route(o.op)
				failed[to] = true
				err = cmp.Or(err, failure)
			}
		}
		sent = sent[:0]
	}
	send := func(o op) {
		to, r := s.route(o)
		if to != nil && !failed[to] && picks(to, r.slot) {
			sent = append(sent, to.add(now, r))
		}
		if len(sent) == maxOps {
			await()
		}
	}
	for _, h := range l.calls {
		if len(h.renewal.keys) > 0 {
			send(h.renewal)
		}
	}
	for _, q := range l.queues {
		send(q.renewal)
	}
	await()
	return moving, err
}
