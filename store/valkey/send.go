package valkey

import (
	"errors"
	"time"

	"mcplimit/store"
)

// The server has done nothing, and may if it is asked again.
var (
	errNotRun = errors.New("the store is moving these keys, or its clock has jumped")
	errBusy   = errors.New("too many large answers are being stored or replayed at once")
)

// route returns an op's lane, which is nil before the first connection.
func (s *Store) route(o op) (*lane, routed) {
	k := s.link.Load()
	slot := k.slot(o.keys[0])
	return k.lane(slot), routed{o, slot}
}

// send queues an op, and does not wait.
func (s *Store) send(now time.Time, o op) pending {
	l, r := s.route(o)
	if m := s.moving.Load(); l == nil || l.down.Load() || m != nil && m.slot == r.slot && time.Now().Before(m.until) {
		return pending{err: store.ErrDown}
	}
	return l.add(now, r)
}

// movingSlot is one that a Cluster is taking long to move. Calls do not wait for it.
type movingSlot struct {
	slot  uint16
	until time.Time
}

// do runs an op.
func (s *Store) do(now time.Time, o op) (reader, error) {
	if len(o.keys) == 0 {
		return reader(writer(nil).flag(true)), nil
	}
	return s.insist(now, s.send(now, o))
}

// insist waits for an op, and until its deadline sends it again while the server says that it did not run.
func (s *Store) insist(now time.Time, first pending) (reader, error) {
	const pause = 5 * time.Millisecond
	reply, err := first.wait()
	for first.batch != nil && (errors.Is(err, errNotRun) || errors.Is(err, errBusy)) {
		o := first.batch.ops[first.index]
		if time.Until(first.batch.deadline) < 2*pause {
			if errors.Is(err, errNotRun) {
				s.moving.Store(&movingSlot{o.slot, time.Now().Add(checkEvery)})
			}
			break
		}
		time.Sleep(pause)
		reply, err = s.send(now, o.op).wait()
	}
	return reply, err
}
