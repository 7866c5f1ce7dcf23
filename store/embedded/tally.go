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
	repeat  *repeat
	dirty   bool
	first   [1]entry // room for the one call that most callers make
}

func newTally() *tally {
	t := &tally{}
	t.entries = t.first[:0]
	return t
}

type entry struct{ expiry, amount int64 }

// repeat is the call and the result that the entries of a Repeat count.
type repeat struct{ call, result store.Digest }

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

// level makes the total equal to one that was counted elsewhere. When the missing
// amount was spent is not known, so it gets the latest expiry. A surplus goes from the oldest entries.
func (t *tally) level(total, expiry int64, grain time.Duration) {
	if total > t.total {
		t.add(expiry, total-t.total, grain)
	}
	for t.total > total {
		t.take(0, t.total-total)
	}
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
		if amount -= e.amount; amount <= 0 {
			return time.Duration(e.expiry - now)
		}
	}
	return 0
}

// encode writes the stored form: a count, that many pairs of the step from the
// last expiry and an amount, all as varints, then a Repeat's two digests.
func (t *tally) encode(out []byte) []byte {
	out = binary.AppendVarint(out, int64(len(t.entries)))
	var last int64
	for _, e := range t.entries {
		out = binary.AppendVarint(binary.AppendVarint(out, e.expiry-last), e.amount)
		last = e.expiry
	}
	if t.repeat != nil {
		out = append(append(out, t.repeat.call[:]...), t.repeat.result[:]...)
	}
	return out
}

var errDamaged = errors.New("it is damaged")

// decode replaces what t holds.
func (t *tally) decode(in []byte) error {
	ok := true
	next := func() int64 {
		n, size := binary.Varint(in)
		in, ok = in[max(size, 0):], ok && size > 0
		return n
	}
	t.clear()
	var last int64
	for n := next(); n > 0 && ok; n-- {
		last += next()
		t.entries = append(t.entries, entry{last, next()})
		t.total += t.entries[len(t.entries)-1].amount
	}
	const size = len(store.Digest{})
	if len(in) == 2*size {
		t.repeat, in = &repeat{store.Digest(in), store.Digest(in[size:])}, nil
	}
	if !ok || len(in) > 0 {
		return errDamaged
	}
	return nil
}
