package valkey

import (
	"cmp"
	"sync"
	"time"

	"mcplimit/policy/store"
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

// renew extends every lease. It sends a little at a time, so that calls do not wait behind it.
// Given a lane, it sends only that one's, although the lane is down.
func (s *Store) renew(now time.Time, only *lane) (err error) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	var sent []pending
	await := func() {
		l.mu.Unlock()
		defer l.mu.Lock()
		for _, p := range sent {
			_, failure := p.wait()
			err = cmp.Or(err, failure)
		}
		sent = sent[:0]
	}
	send := func(o op) {
		if only == nil {
			sent = append(sent, s.send(now, o))
		} else if to, r := s.route(o); to == only {
			sent = append(sent, to.add(now, r))
		}
		if len(sent) == maxOps {
			await()
		}
	}
	for _, h := range l.calls {
		if len(h.renewal.keys) > 0 && (only == nil || err == nil) {
			send(h.renewal)
		}
	}
	for _, ln := range l.lines {
		send(ln.renewal)
	}
	await()
	return err
}
