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

// leases is what this replica holds at the server.
// Renewals are queued under the lock, so none can follow the op that ends its lease.
type leases struct {
	mu    sync.Mutex
	calls map[uint64]*holding // by ticket
	lines map[string]line     // by key
}

type holding struct {
	renewal op
	// own is the call's charge on the standby counts, if that must be settled.
	own *store.Admission
}

type line struct {
	key     store.Key
	renewal op
}

func (l *leases) hold(ticket uint64, h *holding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[ticket] = h
}

func (l *leases) release(ticket uint64) *holding {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.calls[ticket]
	delete(l.calls, ticket)
	return h
}

// keepLeases renews them all in each period. Those of a slot that is moving cannot be, and may
// run out, so they are tried again and again, to be back before another call takes their place.
func (s *Store) keepLeases(ctx context.Context) {
	const again = 50 * time.Millisecond
	var due time.Time
	var moving map[uint16]bool
	store.Every(ctx, again, func() { // any other fault shows in the lane
		if now := time.Now(); now.After(due) {
			due = now.Add(renewEvery)
			moving, _ = s.renew(time.Time{}, inUse)
		} else if len(moving) > 0 {
			moving, _ = s.renew(time.Time{}, func(l *lane, slot uint16) bool { return moving[slot] && inUse(l, slot) })
		}
	})
}

func inUse(l *lane, _ uint16) bool { return !l.down.Load() }

// renew extends the leases that it picks, and returns the slots for which the server would not.
// It sends a little at a time, so that calls do not wait behind it.
func (s *Store) renew(now time.Time, picks func(*lane, uint16) bool) (moving map[uint16]bool, err error) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	var sent []pending
	moving = map[uint16]bool{}
	failed := map[*lane]bool{}
	await := func() {
		l.mu.Unlock()
		defer l.mu.Lock()
		for _, p := range sent {
			if _, failure := p.wait(); errors.Is(failure, errNotRun) {
				moving[p.batch.ops[p.index].slot] = true
			} else if failure != nil {
				to, _ := s.route(p.batch.ops[p.index].op)
				failed[to], err = true, cmp.Or(err, failure)
			}
		}
		sent = sent[:0]
	}
	send := func(o op) {
		if to, r := s.route(o); to != nil && !failed[to] && picks(to, r.slot) {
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
	for _, ln := range l.lines {
		send(ln.renewal)
	}
	await()
	return moving, err
}
