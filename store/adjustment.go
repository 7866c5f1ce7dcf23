package store

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"mcplimit/store/meter"
)

// ErrIDReused is returned by Adjust if the ID has been used for a different change.
var ErrIDReused = errors.New("this id has been used for another amount or another caller")

// ErrTooMuch is returned by Adjust if an amount, or a counter's grants together, would be more than MaxAmount.
var ErrTooMuch = fmt.Errorf("an amount, and the grants to one caller together, can be at most %d", int64(MaxAmount))

// Adjustment is a change to counters that is no call's admission or settlement.
type Adjustment struct {
	// Counters are Spend counters as a call would have them, with the amount as their Cost. A negative one is
	// given back where the counter's Receipt says that it went. Adjust sets their readings.
	Counters []Counter
	// Shard is that of the calls on these counters.
	Shard Digest
	// Grant adds the amounts to what may be used: for ever to a balance, and to this period of a quota.
	Grant bool
	// Meter, if not nil, has the amounts counted as usage. A grant has none.
	Meter *meter.Call

	// ID, unless it is zero, makes the adjustment take effect once, however often it is made within Keep.
	// IDs belong to the scope of the first counter. Keep may be Forever.
	ID   Digest
	Keep time.Duration

	// Eventual is for the path of a call. The change is as durable as an admission, and a shared store
	// that cannot be reached is told when it is back. Otherwise the change is durable when Adjust returns.
	// After an error it may have been made all the same, which a second try with the same ID finds out.
	Eventual bool

	// Repeated is set by Adjust if the same change had been made under this ID, so that nothing changed now.
	Repeated bool
}

// Check returns an error for an adjustment that no store can make.
func (a *Adjustment) Check() error {
	for i := range a.Counters {
		switch c := &a.Counters[i]; {
		case c.Kind != Spend:
			return errors.New("only a rate, a quota or a balance can be charged")
		case a.Grant && (c.Window.Period == "" || c.Cost < 0):
			return errors.New("a grant adds a positive amount to a quota or a balance")
		case c.Cost > MaxAmount || c.Cost < -MaxAmount:
			return ErrTooMuch
		}
	}
	return nil
}

// Fingerprint tells apart the changes that may come with one ID.
func (a *Adjustment) Fingerprint() Digest {
	text := []byte{0}
	if a.Grant {
		text[0] = 1
	}
	for i := range a.Counters {
		c := &a.Counters[i]
		text = binary.AppendVarint(text, c.Cost)
		text = append(text, c.Key.ID[:]...)
	}
	sum := sha256.Sum256(text)
	return Digest(sum[:])
}
