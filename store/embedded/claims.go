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
	out := make([]byte, 0, recordHeader+len(r.answer))
	out = binary.BigEndian.AppendUint64(out, uint64(r.expiry)) //nolint:gosec // never negative
	out = append(out, 0)
	if r.done {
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
	// room returns by how many bytes the records can grow.
	room() (int64, error)
	sweep(now int64) error
	close() error
}

// claims lets one call at a time make a change.
type claims struct {
	records  records
	maxBytes int64
	// again lets one writeAgain run at a time, so that none writes an old end over a new claim.
	again sync.Mutex

	mu      sync.Mutex
	running map[store.Key]store.Digest // the arguments of the changes being made
	// unwritten holds the ends of calls that the disk did not take. While it has any, no new key is admitted.
	unwritten map[store.Key][]byte
}

// A new key is admitted only if the disk has leastRoom, and usualAnswer for each key that is running.
const (
	leastRoom   = 1 << 20
	usualAnswer = 64 << 10
)

// reserve finds the state of each claim and, in the same step, has the counters
// decide. If the call is to make its change, it must be released afterwards.
func (cl *claims) reserve(now time.Time, a *store.Admission, cs *counters) error {
	room, err := cl.records.room()
	if err != nil {
		return err
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	take := !a.Dry
	for i := range a.Claims {
		if err := cl.lookLocked(now, &a.Claims[i]); err != nil {
			return err
		}
		take = take && (a.Claims[i].State == store.Fresh || a.Claims[i].State == store.Done)
	}
	switch {
	case !take || !makesChange(a):
	case cl.records.size() >= cl.maxBytes:
		return store.ErrFull
	case len(cl.unwritten) > 0 || room < leastRoom+usualAnswer*int64(len(cl.running)):
		return errUnwritten
	}
	a.Admitted = cs.admit(now, a, take)
	if a.Admitted && makesChange(a) {
		for _, c := range a.Claims {
			cl.running[c.Key] = c.Arguments
		}
	}
	return nil
}

func makesChange(a *store.Admission) bool { return len(a.Claims) > 0 && a.Replay() == nil }

// lookLocked sets a claim's state and its answer.
func (cl *claims) lookLocked(now time.Time, c *store.Claim) error {
	arguments, running := cl.running[c.Key]
	c.State, c.Answer = store.Running, ""
	if !running {
		r, err := cl.recordLocked(c.Key)
		if r == nil || r.expiry <= now.UnixNano() {
			c.State = store.Fresh
			return err
		}
		arguments, c.State = r.arguments, store.Unknown
		if r.done {
			c.State, c.Answer = store.Done, r.answer
		}
	}
	if arguments != c.Arguments {
		c.State, c.Answer = store.Conflict, ""
	}
	return nil
}

func (cl *claims) recordLocked(key store.Key) (*record, error) {
	value, unwritten := cl.unwritten[key]
	switch {
	case !unwritten:
		return cl.records.get(key)
	case value == nil:
		return nil, nil
	}
	return decodeRecord(value)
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

// changesOf returns the changes that store r for each claim, to be kept from now on. A nil r frees the keys.
func changesOf(now time.Time, a *store.Admission, r *record) []change {
	changes := make([]change, len(a.Claims))
	for i, c := range a.Claims {
		changes[i].key = c.Key
		if r == nil {
			continue
		}
		r.arguments, r.expiry = c.Arguments, math.MaxInt64
		if c.Keep != store.Forever {
			r.expiry = now.Add(c.Keep).UnixNano()
		}
		changes[i].value = r.encode()
	}
	return changes
}

// settle writes how a call has ended. If the disk does not take that, it is kept for writeAgain.
func (cl *claims) settle(now time.Time, a *store.Admission, s store.Settlement) error {
	r := &record{} // The record says Unknown already, but the call may have outlasted its keep.
	if s.Outcome == store.Succeeded {
		r = &record{done: true, answer: s.Answer}
	} else if s.Outcome.FreesKey() {
		r = nil
	}
	changes := changesOf(now, a, r)
	err := cl.records.write(changes)
	if err != nil {
		cl.mu.Lock()
		defer cl.mu.Unlock()
		for _, c := range changes {
			cl.unwritten[c.key] = c.value
		}
	}
	return err
}

// writeAgain writes what settle could not. No call can claim those keys meanwhile.
func (cl *claims) writeAgain() error {
	cl.again.Lock()
	defer cl.again.Unlock()
	var changes []change
	cl.mu.Lock()
	for key, value := range cl.unwritten {
		changes = append(changes, change{key, value})
	}
	cl.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	if err := cl.records.write(changes); err != nil {
		return err
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	for _, c := range changes {
		delete(cl.unwritten, c.key)
	}
	return nil
}
