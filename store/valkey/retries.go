package valkey

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"mcplimit/store"
)

const (
	// maxRetryBytes bounds the retry queue. If a settlement finds no room, its slot
	// comes back when the lease ends, and its idempotency key stays unknown.
	maxRetryBytes = 64 << 20
	// Answers larger than bulky are sent one at a time. Together they would make the server look slow.
	bulky = 16 << 10
)

// update is an op that must take effect exactly once. It can be sent any number of
// times, because its op either has a mark or does nothing when it is repeated.
type update struct {
	op op
	// withoutAnswer is set if op carries a bulky answer. It stands in for an op that keeps timing out.
	withoutAnswer *op
	unanswered    int

	// The rest is guarded by the retry queue's lock.
	number uint64 // orders the updates
	state  updateState
	bytes  int // counted towards maxRetryBytes
	// history is that of the primary which took the update, at the time in delivered.
	// offset is set by the first probe after that: replicas that reach it have the update.
	history   string
	delivered time.Time
	offset    int64
}

type updateState uint8

const (
	sending   updateState = iota // It belongs to the goroutine that waits for the reply.
	queued                       // The server may not have it.
	delivered                    // The primary has it, and its replicas may not.
)

// retryQueue holds each update until no outage or failover can lose it.
type retryQueue struct {
	// bulk is held while a bulky answer is on its way.
	bulk chan struct{}

	mu      sync.Mutex
	updates map[*update]uint16 // with their slots
	numbers uint64
	bytes   int
}

// track puts an op into the retry queue, in the state sending.
func (s *Store) track(o op, marked bool) *update {
	u := &update{op: o}
	if marked {
		u.op.keys = append(slices.Clip(o.keys), s.marksName(o.keys[0]))
	}
	slot := s.link.Load().slot(o.keys[0])
	q := &s.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	q.numbers++
	u.number = q.numbers
	if marked {
		u.op.mark = u.number
	}
	q.updates[u] = slot
	return u
}

// replace gives an update that is being sent another op, which keeps the mark.
func (q *retryQueue) replace(u *update, o op) {
	o.mark = u.op.mark
	o.keys = append(o.keys, u.op.keys[len(u.op.keys)-1])
	q.mu.Lock()
	defer q.mu.Unlock()
	u.op = o
}

func (q *retryQueue) forget(u *update) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forgetLocked(u)
}

func (q *retryQueue) forgetLocked(u *update) {
	delete(q.updates, u)
	q.bytes -= u.bytes
	u.bytes = 0
}

// keepLocked puts an update into a state, or forgets it if the queue already holds as many bytes as limit.
func (q *retryQueue) keepLocked(u *update, state updateState, limit int) {
	const overhead, perKey = 256, 96
	u.state = state
	switch {
	case u.bytes > 0:
	case q.bytes >= limit:
		q.forgetLocked(u)
	default:
		u.bytes = overhead + perKey*len(u.op.keys) + len(u.op.args)
		q.bytes += u.bytes
	}
}

// sendLater queues an update that the server may not have.
func (q *retryQueue) sendLater(u *update) {
	limit := maxRetryBytes
	if u.op.mark != 0 { // Counts come before answers.
		limit *= 2
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.keepLocked(u, queued, limit)
}

// keepUntilReplicated notes that a primary has an update.
// It leaves half of the room to updates that were not delivered.
func (q *retryQueue) keepUntilReplicated(u *update, primary *primaryState) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if primary.replicas == 0 || u.op.mark == 0 && !u.op.claims {
		q.forgetLocked(u)
		return
	}
	u.history, u.delivered, u.offset = primary.history, time.Now(), 0
	q.keepLocked(u, delivered, maxRetryBytes/2)
}

// primaryOf returns what is known of the primary that an op would go to now.
func (s *Store) primaryOf(o op) *primaryState {
	to, _ := s.route(o)
	if to == nil {
		return &unknownPrimary
	}
	return to.lastProbe()
}

// deliver sends an update. wait must be called: it says how that went, and leaves the update to the retry queue.
func (s *Store) deliver(now time.Time, u *update) (wait func() error) {
	reply := s.deliverBy(s.send, now, u)
	return func() error {
		_, err := reply()
		return err
	}
}

func (s *Store) deliverBy(send func(time.Time, op) pending, now time.Time, u *update) (wait func() (reader, error)) {
	primary := s.primaryOf(u.op)
	var sent pending
	if u.withoutAnswer == nil {
		sent = send(now, u.op)
	} else {
		sent = s.sendBulky(send, now, u.op)
	}
	return func() (reader, error) {
		reply, err := s.await(now, sent)
		if err == nil {
			s.retries.keepUntilReplicated(u, primary)
			return reply, nil
		}
		if errors.Is(err, store.ErrUnanswered) {
			u.unanswered++
		}
		if u.unanswered > 2 && u.withoutAnswer != nil { // The answer itself may be what takes too long.
			s.retries.mu.Lock()
			u.op.args, u.withoutAnswer = u.withoutAnswer.args, nil
			s.retries.mu.Unlock()
		}
		s.retries.sendLater(u)
		return "", err
	}
}

// sendBulky sends an op once no other bulky one is on its way, and returns when the server has replied.
func (s *Store) sendBulky(send func(time.Time, op) pending, now time.Time, o op) pending {
	select {
	case s.retries.bulk <- struct{}{}:
		sent := send(now, o)
		_, _ = sent.wait() // The caller reads the result.
		<-s.retries.bulk
		return sent
	case <-time.After(s.options.Timeout / 4):
		return pending{err: errBusy}
	}
}

// review compares the updates with the last probes. It forgets those that every replica has, and queues again those
// that a former primary took. It returns the queued updates of the batchers that picks accepts, in order, for sending.
func (s *Store) review(picks func(*batcher) bool) (due []*update) {
	k, q := s.link.Load(), &s.retries
	if k.client == nil {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	oldestMarks := map[*batcher]uint64{}
	for _, p := range k.primaries {
		oldestMarks[p.batcher] = q.numbers + 1
	}
	for u, slot := range q.updates {
		to := k.batcher(slot)
		if u.state == delivered && u.isSafe(to.lastProbe()) {
			q.forgetLocked(u)
			continue
		}
		if u.op.mark != 0 {
			oldestMarks[to] = min(oldestMarks[to], u.op.mark)
		}
		if u.state == queued && picks(to) {
			u.state = sending
			due = append(due, u)
		}
	}
	for to, mark := range oldestMarks {
		to.oldestMark.Store(mark)
	}
	slices.SortFunc(due, func(a, b *update) int { return cmp.Compare(a.number, b.number) })
	return due
}

// isSafe advances a delivered update by what a probe has found, and reports whether every replica has it.
func (u *update) isSafe(primary *primaryState) bool {
	if primary.history != u.history {
		u.state = queued
		return false
	}
	if !primary.asked.After(u.delivered) {
		return false
	}
	if u.offset == 0 {
		u.offset = primary.written
	}
	return primary.hasReplicated(u.offset)
}

// catchUp sends the primaries that picks accepts what they have missed, also if their batchers are not in use yet.
func (s *Store) catchUp(picks func(*batcher) bool) error {
	for {
		more := s.queueBacklog(picks)
		if err := s.sendQueued(picks); err != nil || !more {
			return err
		}
	}
}

// sendQueued sends the queued updates of the batchers that picks accepts.
func (s *Store) sendQueued(picks func(*batcher) bool) (err error) {
	send := func(now time.Time, o op) pending {
		to, r := s.route(o)
		if err != nil && to.down.Load() { // Otherwise each further round would wait for its time-out.
			return pending{err: store.ErrDown}
		}
		return to.add(now, r)
	}
	for some := range slices.Chunk(s.review(picks), maxOps) {
		waits := make([]func() (reader, error), len(some))
		for i, u := range some {
			waits[i] = s.deliverBy(send, time.Time{}, u)
		}
		for _, wait := range waits {
			_, failure := wait()
			if errors.Is(failure, store.ErrUnanswered) {
				err = failure
			}
		}
	}
	return err
}
