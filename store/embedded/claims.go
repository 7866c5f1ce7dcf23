package embedded

import (
	"encoding/binary"
	"math"
	"sync"
	"time"

	"mcplimit/store"
)

// record is what is kept of a change. One that is not done, and that no call of
// this process is making, has an unknown outcome.
type record struct {
	expiry    int64
	done      bool
	arguments store.Digest
	answer    string
}

// recordHeader is the stored size of a record without its answer.
const recordHeader = 8 + 1 + len(store.Digest{})

func (r *record) encode() []byte {
	out := binary.BigEndian.AppendUint64(make([]byte, 0, recordHeader+len(r.answer)), uint64(r.expiry)) //nolint:gosec // never negative
	if out = append(out, 0); r.done {
		out[8] = 1
	}
	return append(append(out, r.arguments[:]...), r.answer...)
}

func decodeRecord(in []byte) (*record, error) {
	if len(in) < recordHeader {
		return nil, errDamaged
	}
	expiry := int64(binary.BigEndian.Uint64(in)) //nolint:gosec // written from an int64
	return &record{expiry, in[8] == 1, store.Digest(in[9:]), string(in[recordHeader:])}, nil
}

// change is a record's new stored form; nil deletes it.
type change struct {
	key   store.Key
	value []byte
}

// records is a place for encoded records.
type records interface {
	get(key store.Key) (*record, error)
	// write makes all the changes durable, or none.
	write(changes []change) error
	// size returns the bytes in use.
	size() int64
	sweep(now int64) error
	close() error
}

// claims lets one call at a time make a change.
type claims struct {
	records  records
	maxBytes int64

	mu      sync.Mutex
	running map[store.Key]store.Digest // the arguments of the changes being made
}

// reserve finds the state of each claim and, in the same step, has the counters
// decide. If the call is to make its change, it must be released afterwards.
func (cl *claims) reserve(now time.Time, a *store.Admission, cs *counters) error {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	take := !a.Dry
	for i := range a.Claims {
		if err := cl.lookLocked(now, &a.Claims[i]); err != nil {
			return err
		}
		take = take && (a.Claims[i].State == store.Fresh || a.Claims[i].State == store.Done)
	}
	if take && makesChange(a) && cl.records.size() >= cl.maxBytes {
		return store.ErrFull
	}
	if a.Admitted = cs.admit(now, a, take); a.Admitted && makesChange(a) {
		for _, c := range a.Claims {
			cl.running[c.Key] = c.Arguments
		}
	}
	return nil
}

func makesChange(a *store.Admission) bool { return len(a.Claims) > 0 && a.Replay() == nil }

func (cl *claims) lookLocked(now time.Time, c *store.Claim) error {
	arguments, running := cl.running[c.Key]
	c.State, c.Answer = store.Running, ""
	if !running {
		r, err := cl.records.get(c.Key)
		if c.State = store.Fresh; r == nil || r.expiry <= now.UnixNano() {
			return err
		}
		if arguments, c.State = r.arguments, store.Unknown; r.done {
			c.State, c.Answer = store.Done, r.answer
		}
	}
	if arguments != c.Arguments {
		c.State, c.Answer = store.Conflict, ""
	}
	return nil
}

// release ends a call's hold on its claims, in one step with settling its counters.
func (cl *claims) release(a *store.Admission, settleCounters func()) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	settleCounters()
	for _, c := range a.Claims {
		delete(cl.running, c.Key)
	}
}

// save stores r for each claim, to be kept from now on. A nil r frees the keys.
func (cl *claims) save(now time.Time, a *store.Admission, r *record) error {
	changes := make([]change, len(a.Claims))
	for i, c := range a.Claims {
		if changes[i].key = c.Key; r == nil {
			continue
		}
		if r.arguments, r.expiry = c.Arguments, math.MaxInt64; c.Keep != store.Forever {
			r.expiry = now.Add(c.Keep).UnixNano()
		}
		changes[i].value = r.encode()
	}
	return cl.records.write(changes)
}

func (cl *claims) settle(now time.Time, a *store.Admission, s store.Settlement) error {
	switch {
	case s.Outcome == store.Succeeded:
		return cl.save(now, a, &record{done: true, answer: s.Answer})
	case s.Outcome.FreesKey():
		return cl.save(now, a, nil)
	default:
		return cl.save(now, a, &record{}) // it says Unknown already, but the call may have outlasted its keep
	}
}
