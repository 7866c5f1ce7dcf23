package valkey

import (
	"time"

	"mcplimit/store"
)

// This file encodes a counter as lua/4-counters.lua reads it, and decodes its reading.

// clockSlack is how far the server's clock may go back before counts are brought back with it.
const clockSlack = time.Minute

// scriptKind is a kind of counter as the script tells them apart.
type scriptKind byte

const (
	rateKind scriptKind = iota
	slotKind
	repeatKind
	periodKind
	bucketKind
	breakerKind
)

// use is what an op does with a counter.
//
//	Op       flag                     amount                  note
//	admit    Shadow                   Cost                    Ahead
//	settle   Charged                  what is added, or < 0   the receipt of that amount
//	adjust   it was admitted alone    what is added, or < 0   the receipt of that amount
type use struct {
	flag         bool
	amount, note int64
}

// changeBy returns the use that adds an amount at a time on the server's clock, or gives a negative one back.
func changeBy(c *store.Counter, amount int64, at time.Time) use {
	if amount >= 0 {
		return use{amount: amount, note: receiptAt(c.Window, at)}
	}
	return use{amount: amount, note: c.Receipt}
}

// grainOf returns Window.Grain as the script computes it, in microseconds.
func grainOf(w store.Window) int64 { return max(w.Span.Microseconds()/100, 1) }

// receiptAt returns the receipt that the script gives for what is spent at a time on the server's clock.
func receiptAt(w store.Window, at time.Time) int64 {
	_, end := w.Bounds(at)
	expiry := end.UnixMicro()
	return expiry - expiry%grainOf(w)
}

// addCounter adds a counter to an op that is made at a time on the server's clock.
func (o *op) addCounter(shard store.Digest, c *store.Counter, u use, at time.Time) {
	var room [64]byte
	first := len(o.keys)
	o.keys = append(o.keys, keyName(shard, c.Key.Scope, "", c.Key.ID))
	kind, own := rateKind, writer(room[:0])
	switch {
	case c.Kind == store.Slot:
		o.keys = append(o.keys, keyName(shard, c.Key.Scope, leasesEnding, c.Key.ID))
		kind, own = slotKind, own.duration(c.Linger)
	case c.Kind == store.Repeat:
		kind, own = repeatKind, append(own, c.Call[:]...)
	case c.Kind == store.Breaker:
		o.keys = append(o.keys, keyName(shard, c.Key.Scope, callersEnding, c.Caller))
		kind, own = breakerKind, own.duration(c.Pause).number(c.CallerNumber())
		o.parts |= breakersPart
	case c.Window.Period != "":
		kind, own = periodKind, own.period(c.Window, at)
		o.parts |= periodsPart
	case c.Burst > 0:
		kind, own = bucketKind, own.number(c.Burst)
		o.parts |= bucketsPart
	}
	if c.Prompt.Calls > 0 && o.verb != adjust {
		o.keys = append(o.keys, keyName(shard, c.Key.Scope, promptsEnding, c.Prompt.ID))
		own = own.duration(c.Prompt.Gap).number(c.Prompt.Calls)
	}
	o.args = append(o.args, byte(kind), byte(len(o.keys)-first)) //nolint:gosec // one or two
	o.args = o.args.flag(u.flag).duration(c.Window.Span).number(c.Limit).number(u.amount).number(u.note)
	o.args = append(o.args, byte(len(own))) //nolint:gosec // within room
	o.args = append(o.args, own...)
}

// period appends the bounds that lua/3-periods.lua needs in place of a calendar.
func (w writer) period(window store.Window, at time.Time) writer {
	start, end := window.Bounds(at)
	_, following := window.Bounds(end)
	for _, t := range []time.Time{start, end, following, window.LatestEnd(at, clockSlack)} {
		w = w.number(t.UnixMicro())
	}
	if window.Movable && window.Tentative {
		return append(w, 2)
	}
	return w.flag(window.Movable)
}

// reading returns what the script found in a counter. Its note is taken as a wait or a receipt.
func (r *reader) reading() store.Reading {
	const refused, charged, forAll, opened = 1, 2, 4, 8
	state := r.unsigned(1)
	found := store.Reading{
		Refused: state&refused != 0, Charged: state&charged != 0, ForAll: state&forAll != 0, Opened: state&opened != 0,
	}
	found.Used = r.number()
	found.Reset = r.duration()
	if found.Refused {
		found.Wait = r.duration()
	} else {
		found.Receipt = r.number()
	}
	found.Granted = r.number()
	return found
}

// correction returns the reading after a change, whose note is the amount that was added.
func (r *reader) correction() store.Reading {
	found := r.reading()
	found.Added, found.Receipt = found.Receipt, 0
	return found
}
