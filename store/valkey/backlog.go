package valkey

import (
	"errors"
	"sync"
	"time"

	"mcplimit/store"
)

// maxBacklog bounds the sums in the backlog. A quota needs one for each caller, and a rate up to a hundred.
const maxBacklog = 1_000_000

var errBacklogFull = errors.New("too many callers were admitted during the outage; not all will be added to the shared counts")

// backlog sums up what this replica has admitted alone, until the server can be told.
// Its size depends on the number of callers, and not on how long the outage lasts.
type backlog struct {
	mu   sync.Mutex
	sums map[bucket]int64
}

// bucket is the part of a counter that comes back at one time.
type bucket struct {
	shard   store.Digest
	key     store.Key
	receipt int64
	grain   int64
}

// grainOf returns Window.Grain as the script computes it, in microseconds.
func grainOf(w store.Window) int64 { return max(w.Span.Microseconds()/100, 1) }

// receiptAt returns the receipt that the script gives for what is spent at a time on the server's clock.
func receiptAt(w store.Window, at time.Time) int64 {
	_, end := w.Bounds(at)
	expiry := end.UnixMicro()
	return expiry - expiry%grainOf(w)
}

// expired reports whether all that the bucket holds has come back.
func (b bucket) expired(at time.Time) bool { return b.receipt+b.grain <= at.UnixMicro() }

// addToBacklog notes that a counter has spent an amount under its receipt. A refund is a negative amount.
func (s *Store) addToBacklog(shard store.Digest, c *store.Counter, amount int64) {
	b := bucket{shard, c.Key, c.Receipt, grainOf(c.Window)}
	s.backlog.mu.Lock()
	sum, found := s.backlog.sums[b]
	full := !found && len(s.backlog.sums) >= maxBacklog
	if !full {
		s.backlog.sums[b] = sum + amount
	}
	s.backlog.mu.Unlock()
	if full {
		s.options.Failed(errBacklogFull)
	}
}

// queueBacklog moves the sums for the batchers that picks accepts into the retry queue, and drops all that have expired.
func (s *Store) queueBacklog(picks func(*batcher) bool) {
	k, now := s.link.Load(), s.serverTime(time.Time{})
	reachable := false
	for _, p := range k.primaries {
		reachable = reachable || picks(p.batcher)
	}
	s.backlog.mu.Lock()
	defer s.backlog.mu.Unlock()
	for b, amount := range s.backlog.sums {
		if amount == 0 || b.expired(now) {
			delete(s.backlog.sums, b)
			continue
		}
		if !reachable {
			continue
		}
		o := op{verb: charge}
		o.addCharge(s.shard(b.shard), b, amount)
		if to, _ := s.route(o); picks(to) {
			s.retries.sendLater(s.track(o, true))
			delete(s.backlog.sums, b)
		}
	}
}
