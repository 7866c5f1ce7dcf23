package valkey

import (
	"errors"
	"slices"
	"sync"
	"time"

	"mcplimit/policy/store"
)

const (
	// renewEvery lets two renewals in a row fail within a lease, which the script makes 10 s long.
	renewEvery = 3 * time.Second
	// maxOwed bounds the bytes of settlements that wait for the server. One that is
	// dropped leaves its slot to its lease, and its idempotency key unknown.
	maxOwed = 64 << 20
)

// leases is what this replica holds at the server, and what it has yet to tell it.
// Renewals are queued under the lock, so none can follow the op that ends its lease.
type leases struct {
	mu        sync.Mutex
	calls     map[uint64]*holding // by ticket
	lines     map[string]line     // by key
	owed      []op
	owedBytes int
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

// owe keeps an op that failed, to be sent again.
func (l *leases) owe(o op, cause error) {
	const overhead = 256
	if o.verb == settle && errors.Is(cause, store.ErrUnanswered) {
		last := len(o.args) - 1
		o.args = o.args[:last:last].flag(true)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owedBytes < maxOwed {
		l.owed, l.owedBytes = append(l.owed, o), l.owedBytes+len(o.args)+overhead
	}
}

// renew extends every lease. It sends a little at a time, so that calls do not wait behind it.
func (s *Store) renew(now time.Time) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	var sent []pending
	await := func() {
		l.mu.Unlock()
		defer l.mu.Lock()
		for _, p := range sent {
			_, _ = p.wait() // the next renewal tries again
		}
		sent = sent[:0]
	}
	defer await()
	send := func(o op) {
		if sent = append(sent, s.send(now, o)); len(sent) == maxOps {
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
}

// repay sends what the server has missed.
func (s *Store) repay() {
	l := &s.leases
	l.mu.Lock()
	owed := l.owed
	l.owed, l.owedBytes = nil, 0
	l.mu.Unlock()
	for some := range slices.Chunk(owed, maxOps) {
		sent := make([]pending, len(some))
		for i, o := range some {
			sent[i] = s.send(time.Time{}, o)
		}
		for i, o := range some {
			if _, err := sent[i].wait(); err != nil {
				l.owe(o, err)
			}
		}
	}
}
