package valkey

import "time"

const (
	// gatherFor is the least time from one batch to the next while a pacer gathers. Timers make it about a millisecond.
	gatherFor = 500 * time.Microsecond
	// A pacer begins to gather after busyBatches in a row, each of which began within busyGap of the one before.
	busyBatches, busyGap = 8, time.Millisecond
	// A batch of fewOps or fewer was not worth its wait. After two of them in a row, a pacer rests.
	fewOps  = 3
	restFor = 250 * time.Millisecond
	// A batch of manyOps gains little from more.
	manyOps = 24
	// A pacer stops gathering after idleGap without a batch.
	idleGap = 5 * time.Millisecond
)

// pacer lets a busy replica's ops gather into fewer batches. A round trip costs both sides as much as several ops
// do, and a server that is near answers too soon for many to gather by themselves. A replica that is not busy
// never waits, and one whose calls come one after the other hardly ever.
type pacer struct {
	// last is when the last batch was sent.
	last time.Time
	// busy counts the batches in a row that came quickly, and misses those that gathered too few ops.
	busy, misses int
	restUntil    time.Time
}

func (p *pacer) gathers() bool { return p.busy >= busyBatches }

// delay returns how long a batch with so many ops should wait for more.
func (p *pacer) delay(now time.Time, ops int) time.Duration {
	if !p.gathers() || ops >= manyOps {
		return 0
	}
	return max(gatherFor-now.Sub(p.last), 0)
}

// sent notes a batch that leaves now.
func (p *pacer) sent(now time.Time, ops int) {
	gap := now.Sub(p.last)
	p.last = now
	switch {
	case gap > idleGap || !p.gathers() && (gap > busyGap || now.Before(p.restUntil)):
		p.busy, p.misses = 0, 0
	case !p.gathers():
		p.busy++
	case ops > fewOps:
		p.misses = 0
	case p.misses == 0:
		p.misses++
	default:
		p.busy, p.misses, p.restUntil = 0, 0, now.Add(restFor)
	}
}
