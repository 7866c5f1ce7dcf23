package valkey

import (
	"errors"
	"time"

	"mcplimit/store"
)

// After these errors the server has done nothing, and it may succeed if it is asked again a little later.
var (
	errNotRun = errors.New("the store is moving these keys")
	errBusy   = errors.New("too many large answers are being stored or replayed at once")
)

// route returns an op's batcher, which is nil before the first connection.
func (s *Store) route(o op) (*batcher, routed) {
	k := s.link.Load()
	slot := k.slot(o.keys[0])
	return k.batcher(slot), routed{o, slot}
}

// send queues an op, and does not wait.
func (s *Store) send(now time.Time, o op) pending {
	to, r := s.route(o)
	if to == nil || to.down.Load() || s.isMoving(r.slot) {
		return pending{err: store.ErrDown}
	}
	return to.add(now, r)
}

// movingSlot is a slot that a Cluster is taking long to move. Calls do not wait for it.
type movingSlot struct {
	slot  uint16
	until time.Time
}

func (s *Store) isMoving(slot uint16) bool {
	m := s.moving.Load()
	return m != nil && m.slot == slot && time.Now().Before(m.until)
}

// do runs an op.
func (s *Store) do(now time.Time, o op) (reader, error) { return s.await(now, s.send(now, o)) }

// await waits for an op. While the server says that the op did not run, await sends it again, for one time-out at most.
func (s *Store) await(now time.Time, first pending) (reader, error) {
	const pause = 5 * time.Millisecond
	reply, err := first.wait()
	if err == nil || first.batch == nil {
		return reply, err
	}
	o := first.batch.ops[first.index]
	deadline := time.Now().Add(s.options.Timeout)
	for errors.Is(err, errNotRun) || errors.Is(err, errBusy) {
		if time.Until(deadline) < 2*pause {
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
