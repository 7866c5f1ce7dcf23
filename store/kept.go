package store

import (
	"context"
	"time"
)

// DefaultMaxKept is the default of the bytes of all kept results.
const DefaultMaxKept = 256 << 20

// KeptOverhead is what a kept result counts for besides its chunks.
const KeptOverhead = 1 << 10

// Kept is a result that is kept for a while, so that its caller can read on in it.
// The store sees only chunks of encrypted bytes.
type Kept struct {
	ID Digest
	// Owner is the caller whose share it counts towards.
	Owner Digest
	For   time.Duration
	// Chunks counts the chunks, and Bytes their bytes. Chunk makes one, and is called only if there is room.
	Chunks int
	Bytes  int64
	Chunk  func(i int) string
}

// Keeper keeps results apart from counters and records, which they can never crowd out.
// Its methods may wait for the network.
type Keeper interface {
	// Keep stores a result and reports whether it found room. room is the most bytes of all results.
	// An owner may fill half of what all others leave, so there is always room for a newcomer.
	Keep(ctx context.Context, now time.Time, k *Kept, room int64) (bool, error)
	// Chunks returns count chunks of a result from the first on, or nil if it has no such chunks any more.
	Chunks(ctx context.Context, now time.Time, id Digest, first, count int) ([]string, error)
}
