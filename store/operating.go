package store

import (
	"context"
	"errors"
	"time"
)

// This file is the contract for what a store keeps for its operator, apart from the
// calls' own state. These methods wait for a disk or the network, so no call uses them.

// Document is a text that is read and replaced whole. A later one has a higher version, and the first is zero.
type Document struct {
	Version int64
	Text    string
}

// ErrChanged is returned by SaveBlocks if another replica has saved first.
var ErrChanged = errors.New("the blocks were changed meanwhile")

// BlockList keeps the list of blocked callers, of which every replica holds a copy.
type BlockList interface {
	// LoadBlocks returns the list. It leaves out the text if the version is the known one.
	LoadBlocks(ctx context.Context, known int64) (Document, error)
	// SaveBlocks stores a list durably, if the stored one still has the version that it replaces.
	SaveBlocks(ctx context.Context, replaces int64, list Document) error
	// BlocksChanged delivers a value soon after another replica has saved a list. A notice may be lost.
	BlocksChanged() <-chan struct{}
}

// MaxEvents is how many events an Outbox holds.
const MaxEvents = 100_000

// Outbox keeps events until some replica has delivered them. An event is a text that differs from all others.
type Outbox interface {
	// AddEvents stores events that are due at once, as far as there is room, and returns how many found room.
	AddEvents(ctx context.Context, now time.Time, events []string) (int, error)
	// TakeEvents returns the events that have been due longest, and makes them due again at until.
	TakeEvents(ctx context.Context, now, until time.Time, most int) ([]string, error)
	// PostponeEvent sets when an event is next due, unless it has been removed.
	PostponeEvent(ctx context.Context, event string, until time.Time) error
	// RemoveEvent forgets an event.
	RemoveEvent(ctx context.Context, event string) error
}
