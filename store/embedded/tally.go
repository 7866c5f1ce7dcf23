package embedded

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"mcplimit/store"
)

// tally is the state of one counter or prompt: amounts, and when each comes back.
type tally struct {
	entries []entry // by expiry
	total   int64   // of the entries
	running int64   // calls that are not settled yet, in a Slot or a Repeat
	state   state   // nil unless the kind needs more than entries
	dirty   bool
	first   [1]entry // room for the one call that most callers make
}

func newTally() *tally {
	t := &tally{}
	t.entries = t.first[:0]
	return t
}

type entry struct{ expiry, amount int64 }

// state is what a kind of counter keeps besides entries.
type state interface {
	// keptUntil returns when the state no longer matters, once the entries have expired too.
	keptUntil() int64
	encode(out []byte) []byte
}

// stateOf returns a tally's state of some type. If it has none of that type, it gets an empty one.
func stateOf[T any, P interface {
	*T
	state
}](t *tally) P {
	found, ok := t.state.(P)
	if !ok {
		found = new(T)
		t.state = found
	}
	return found
}

// isEmpty reports whether a tally that has been brought up to a time can be forgotten.
func (t *tally) isEmpty(at int64) bool {
	return t.used() == 0 && (t.state == nil || t.state.keptUntil() <= at)
}

func (t *tally) used() int64 { return t.total + t.running }

func (t *tally) expire(now int64) {
	n := 0
	for ; n < len(t.entries) && t.entries[n].expiry <= now; n++ {
		t.total -= t.entries[n].amount
	}
	if n > 0 {
		t.entries = slices.Delete(t.entries, 0, n)
	}
}

// clamp brings forward what a clock that was ahead put beyond latest.
func (t *tally) clamp(latest int64) {
	for i := len(t.entries) - 1; i >= 0 && t.entries[i].expiry > latest; i-- {
		t.entries[i].expiry = latest
	}
}

func (t *tally) clear() { t.entries, t.total = t.entries[:0], 0 }

// add spends an amount, and returns a receipt for refund. Amounts that expire
// within one grain share an entry, which takes the later expiry: nothing comes
// back early, and the newest amount comes back exactly on time.
func (t *tally) add(expiry, amount int64, grain time.Duration) (receipt int64) {
	t.total += amount
	i := len(t.entries)
	for i > 0 && t.entries[i-1].expiry/int64(grain) > expiry/int64(grain) {
		i--
	}
	if i > 0 && t.entries[i-1].expiry/int64(grain) == expiry/int64(grain) {
		e := &t.entries[i-1]
		e.expiry, e.amount = max(e.expiry, expiry), e.amount+amount
	} else {
		t.entries = slices.Insert(t.entries, i, entry{expiry, amount})
	}
	return expiry / int64(grain)
}

// refund takes an amount back from the newest entry that is no later than its receipt, unless that has expired.
func (t *tally) refund(receipt, amount int64, grain time.Duration) {
	for i, e := range slices.Backward(t.entries) {
		if e.expiry/int64(grain) <= receipt {
			t.take(i, amount)
			return
		}
	}
}

// take removes up to an amount from one entry.
func (t *tally) take(i int, amount int64) {
	amount = min(amount, t.entries[i].amount)
	t.total -= amount
	t.entries[i].amount -= amount
	if t.entries[i].amount == 0 {
		t.entries = slices.Delete(t.entries, i, i+1)
	}
}

// until returns the time until an amount has come back; 0 if it never will.
func (t *tally) until(now, amount int64) time.Duration {
	for _, e := range t.entries {
		if amount <= 0 {
			break
		}
		amount -= e.amount
		if amount <= 0 {
			return time.Duration(e.expiry - now)
		}
	}
	return 0
}

// The stored form of a state begins with one of these, except that of a digestState.
const (
	periodTag    = 'p'
	tentativeTag = 'q'
	bucketTag    = 't'
	breakerTag   = 'b'
)

// appendState writes a tag and numbers of eight bytes. The result is never as long as two digests.
func appendState(out []byte, tag byte, numbers ...int64) []byte {
	out = append(out, tag)
	for _, n := range numbers {
		out = binary.LittleEndian.AppendUint64(out, uint64(n)) //nolint:gosec // read back as it was
	}
	return out
}

// encode writes the stored form: a count, that many pairs of the step from the
// last expiry and an amount, all as varints, and then the state.
func (t *tally) encode(out []byte) []byte {
	out = binary.AppendVarint(out, int64(len(t.entries)))
	var last int64
	for _, e := range t.entries {
		out = binary.AppendVarint(out, e.expiry-last)
		out = binary.AppendVarint(out, e.amount)
		last = e.expiry
	}
	if t.state != nil {
		out = t.state.encode(out)
	}
	return out
}

var errDamaged = errors.New("it is damaged")

// decode replaces what t holds.
func (t *tally) decode(in []byte) (err error) {
	ok := true
	next := func() int64 {
		n, size := binary.Varint(in)
		in = in[max(size, 0):]
		ok = ok && size > 0
		return n
	}
	t.clear()
	var last int64
	for n := next(); n > 0 && ok; n-- {
		last += next()
		amount := next()
		t.entries = append(t.entries, entry{last, amount})
		t.total += amount
	}
	if !ok {
		return errDamaged
	}
	t.state, err = decodeState(in)
	return err
}

func decodeState(in []byte) (state, error) {
	const digest = len(store.Digest{})
	number := func(i int) int64 { return int64(binary.LittleEndian.Uint64(in[1+8*i:])) } //nolint:gosec // as written
	is := func(tag byte, numbers int) bool { return in[0] == tag && len(in) == 1+8*numbers }
	switch {
	case len(in) == 0:
		return nil, nil
	case len(in) == 2*digest:
		return &digestState{store.Digest(in), store.Digest(in[digest:])}, nil
	case is(periodTag, 4), is(tentativeTag, 4):
		return &periodState{number(0), number(1), number(2), number(3), in[0] == tentativeTag}, nil
	case is(bucketTag, 2):
		return &bucketState{number(0), number(1)}, nil
	case is(breakerTag, 4):
		return &breakerState{number(0), number(1), number(2), number(3)}, nil
	}
	return nil, errDamaged
}
