package valkey

import (
	"errors"
	"sync"
	"time"

	"mcplimit/store"
)

// maxBacklog bounds the sums in the backlog. A quota needs one for each caller, and a rate up to a hundred.
const maxBacklog = 1_000_000

var errBacklogFull = errors.New(
	"too many callers were admitted during the outage; not all will be added to the shared counts")

// backlog sums up what this replica has admitted alone, until the server can be told.
// Its size depends on the number of callers, and not on how long the outage lasts.
type backlog struct {
	mu    sync.Mutex
	sums  map[portion]int64
	swept time.Time
}

// portion is the part of a counter that comes back at one time, with what the script must know of that counter.
type portion struct {
	shard        store.Digest
	key          store.Key
	receipt      int64
	window       store.Window
	limit, burst int64
}

// addToBacklog notes a change to a counter.
func (s *Store) addToBacklog(shard store.Digest, c *store.Counter, change use) {
	p := portion{shard, c.Key, change.note, c.Window, c.Limit, c.Burst}
	s.backlog.mu.Lock()
	before, found := s.backlog.sums[p]
	full := !found && len(s.backlog.sums) >= maxBacklog
	if !full {
		s.backlog.sums[p] = min(before+change.amount, store.MaxUsed)
	}
	s.backlog.mu.Unlock()
	if full {
		s.options.Failed(errBacklogFull)
	}
}

// queueBacklog moves the sums for the batchers that picks accepts into the retry queue, a few
// at a time so that they find room there. It reports whether any of those sums are left.
func (s *Store) queueBacklog(picks func(*batcher) bool) (more bool) {
	const atOnce = 10_000
	k, now := s.link.Load(), s.serverTime(time.Time{})
	reachable := false
	for _, p := range k.primaries {
		reachable = reachable || picks(p.batcher)
	}
	s.sweepBacklog(now)
	if !reachable {
		return false
	}
	s.backlog.mu.Lock()
	defer s.backlog.mu.Unlock()
	queued := 0
	for p, amount := range s.backlog.sums {
		if amount == 0 {
			delete(s.backlog.sums, p)
			continue
		}
		c := store.Counter{Key: p.key, Window: p.window, Limit: p.limit, Burst: p.burst}
		late := func(*store.Counter) (use, bool) { return use{true, amount, p.receipt}, true }
		o := s.adjustOp(&store.Adjustment{Counters: []store.Counter{c}, Shard: p.shard}, late, now)
		if to, _ := s.route(o); !picks(to) {
			continue
		}
		if queued == atOnce {
			return true
		}
		s.retries.sendLater(s.track(o, true))
		delete(s.backlog.sums, p)
		queued++
	}
	return false
}

// sweepBacklog drops the sums that have expired, so that a long outage does not fill the backlog with them.
func (s *Store) sweepBacklog(now time.Time) {
	const every = 10 * time.Second
	s.backlog.mu.Lock()
	defer s.backlog.mu.Unlock()
	if now.Sub(s.backlog.swept).Abs() < every {
		return
	}
	s.backlog.swept = now
	for p := range s.backlog.sums {
		if p.receipt+grainOf(p.window) <= now.UnixMicro() {
			delete(s.backlog.sums, p)
		}
	}
}
