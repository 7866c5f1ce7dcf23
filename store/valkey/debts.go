package valkey

import (
	"errors"
	"slices"
	"sync"
	"time"

	"mcplimit/store"
)

const (
	// maxOwed bounds the bytes of debts. One that is dropped leaves its slot to
	// its lease, and its idempotency key unknown.
	maxOwed = 64 << 20
	// Answers larger than bulky are sent one at a time, or together they would pass for an outage.
	bulky = 16 << 10
)

// debt is an op that ends something, and so is sent until the server has it.
type debt struct {
	op op
	// end, if not nil, makes op a settlement of the same call.
	end *store.Settlement
	// unanswered counts the times that it was sent and may have run.
	unanswered int
}

func (d *debt) bulky() bool { return d.end != nil && len(d.end.Answer) > bulky }

func (d *debt) encode() op {
	if d.end == nil {
		return d.op
	}
	var result string
	if d.end.Result != (store.Digest{}) {
		result = string(d.end.Result[:])
	}
	const room = 32
	args := append(make(writer, 0, room+len(d.end.Answer)+len(d.op.args)), byte(d.end.Outcome)).text(result).text(d.end.Answer).flag(d.unanswered > 0)
	return op{verb: settle, keys: d.op.keys, args: append(args, d.op.args...), claims: d.op.claims}
}

// debts is what the server has yet to be told.
type debts struct {
	// bulk is held while a bulky answer is on its way.
	bulk chan struct{}

	mu    sync.Mutex
	owed  []debt
	bytes int
}

func (ds *debts) add(d debt) {
	const overhead = 256
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.bytes >= maxOwed {
		return
	}
	if ds.owed, ds.bytes = append(ds.owed, d), ds.bytes+overhead+len(d.op.args); d.end != nil {
		ds.bytes += len(d.end.Answer)
	}
}

// pay sends a debt. wait says how that went, and keeps a debt that failed for repay.
func (s *Store) pay(now time.Time, d debt) (wait func() error) {
	var sent pending
	if !d.bulky() {
		sent = s.send(now, d.encode())
	} else {
		select {
		case s.debts.bulk <- struct{}{}:
			sent = s.send(now, d.encode())
			_, _ = sent.wait() // and again below
			<-s.debts.bulk
		case <-time.After(s.options.Timeout / 4):
			sent.err = errBusy
		}
	}
	return func() error {
		_, err := s.insist(now, sent)
		if errors.Is(err, store.ErrUnanswered) {
			// If the answer is itself what the server cannot take in time, the change is recorded without it.
			if d.unanswered++; d.unanswered > 2 && d.bulky() {
				d.end.Answer = ""
			}
		}
		if err != nil {
			s.debts.add(d)
		}
		return err
	}
}

// repay sends what the server has missed.
func (s *Store) repay() {
	s.debts.mu.Lock()
	owed := s.debts.owed
	s.debts.owed, s.debts.bytes = nil, 0
	s.debts.mu.Unlock()
	for some := range slices.Chunk(owed, maxOps) {
		waits := make([]func() error, len(some))
		for i, d := range some {
			waits[i] = s.pay(time.Time{}, d)
		}
		for _, wait := range waits {
			_ = wait() // it is owed again
		}
	}
}
