package embedded

import (
	"context"
	"errors"
	"strings"
	"time"

	"mcplimit/store/meter"
)

// This file reads and tidies the usage on the shelf. A chunk's key is that of its hour and then
// its number. Its value is its expiry in Unix seconds, and then the chunk.

// mergeAt is how many chunks an hour that is not closed has before they are merged.
const mergeAt = 32

func policyKey(policy string) string { return encodeNumber(int64(len(policy))) + policy }

func hourKey(policy string, hour meter.Hour) string {
	return policyKey(policy) + encodeNumber(int64(hour))
}

// storedHour describes the chunks of one policy and hour.
type storedHour struct {
	key       string
	hour      meter.Hour
	chunkKeys []string
	// chunks is nil unless they were asked for.
	chunks        []meter.Chunk
	size, largest int
	// expiry is the latest of the chunks'.
	expiry int64
}

// nextHour returns the first hour whose key is from or later, or nil.
func nextHour(in shelf, from string, withChunks bool) (h *storedHour, err error) {
	var damage error
	err = in.scan(usageBucket, from, func(key, value []byte) bool {
		if string(key) == progressKey { // It comes after all the hours.
			return false
		}
		cut := len(key) - numberSize
		if cut < 2*numberSize || len(value) <= numberSize {
			damage = meter.ErrDamaged
			return false
		}
		if h == nil {
			h = &storedHour{key: string(key[:cut]), hour: meter.Hour(decodeNumber(key[cut-numberSize:]))}
		}
		if string(key[:cut]) != h.key {
			return false
		}
		h.chunkKeys = append(h.chunkKeys, string(key))
		h.size += len(value)
		h.largest = max(h.largest, len(value))
		h.expiry = max(h.expiry, decodeNumber(value))
		if withChunks {
			h.chunks = append(h.chunks, meter.Chunk(value[numberSize:]))
		}
		return true
	})
	return h, errors.Join(err, damage)
}

// after returns a key that comes after all of the hour's, and before those of the next.
func (h *storedHour) after() string { return h.key + "\xff" }

// Usage implements store.Meter. No transaction is open during a visit, so a slow reader holds nothing up.
func (s *Store) Usage(
	_ context.Context, policy string, from, until meter.Hour, visit func(meter.Hour, []meter.Chunk) error,
) error {
	if err := s.flushUsage(); err != nil {
		return err
	}
	for next := hourKey(policy, max(from, 0)); ; {
		h, err := nextHour(s.billing.shelf, next, true)
		if err != nil || h == nil || !strings.HasPrefix(h.key, policyKey(policy)) || h.hour >= until {
			return err
		}
		if err := visit(h.hour, h.chunks); err != nil {
			return err
		}
		next = h.after()
	}
}

// sweepUsage deletes the hours that have expired, and merges the chunks of the others. Only one may run at a time.
func (s *Store) sweepUsage(now time.Time) error {
	for next := ""; ; {
		h, err := nextHour(s.billing.shelf, next, false)
		if err != nil || h == nil {
			return err
		}
		switch {
		case h.expiry <= now.Unix():
			err = s.billing.shelf.write(h.deletions()...)
		case h.wantsMerging(now):
			err = merge(s.billing.shelf, h.key)
		}
		if err != nil {
			return err
		}
		next = h.after()
	}
}

// wantsMerging waits until an hour that is not closed has doubled, so that merging costs each call the same.
func (h *storedHour) wantsMerging(now time.Time) bool {
	if h.hour.Closed(now) {
		return len(h.chunkKeys) > 1
	}
	return len(h.chunkKeys) >= mergeAt && h.size >= 2*h.largest
}

func (h *storedHour) deletions() (edits []edit) {
	for _, key := range h.chunkKeys {
		edits = append(edits, edit{usageBucket, key, ""})
	}
	return edits
}

// merge replaces the chunks that an hour has now with one. Any that come meanwhile stay as they are.
func merge(in shelf, key string) error {
	h, err := nextHour(in, key, true)
	if err != nil {
		return err
	}
	merged, err := meter.Merge(h.chunks...)
	if err != nil {
		return err
	}
	edits := h.deletions()
	edits[0].value = encodeNumber(h.expiry) + string(merged)
	return in.write(edits...)
}
