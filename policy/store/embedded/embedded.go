// Package embedded is the store that needs no server: counters in memory,
// written behind to a bbolt file, and idempotency records in a second one.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"mcplimit/policy/store"
)

const (
	// flushEvery leaves time for the write itself within the second of counts that a kill may lose.
	flushEvery = 750 * time.Millisecond
	sweepEvery = 30 * time.Second
)

// The defaults of Options.
const (
	DefaultMaxKeys        = 1_000_000
	DefaultMaxRecordBytes = 1 << 30
)

// Options configure a Store. Zero values take the defaults.
type Options struct {
	// Dir holds the files. Without it everything stays in memory.
	Dir string
	// MaxKeys is the most counters of one rule.
	MaxKeys int
	// MaxRecordBytes is the size at which new idempotency keys are refused.
	MaxRecordBytes int64
}

// Store implements store.Store for one process.
type Store struct {
	counters counters
	claims   claims
	file     *bolt.DB // of the counters; nil in memory
}

// Open loads what Dir holds. Call Maintain to keep it up to date.
func Open(o Options) (*Store, error) {
	s := &Store{
		counters: counters{
			maxKeys: cmp.Or(o.MaxKeys, DefaultMaxKeys), epoch: time.Now(), durable: o.Dir != "",
			scopes: map[string]map[store.Digest]*tally{},
		},
		claims: claims{
			maxBytes: cmp.Or(o.MaxRecordBytes, DefaultMaxRecordBytes), running: map[store.Key]store.Digest{},
			records: &memoryRecords{records: map[store.Key][]byte{}},
		},
	}
	if o.Dir == "" {
		return s, nil
	}
	err := os.MkdirAll(o.Dir, 0o700)
	if err != nil {
		return nil, fmt.Errorf("making the store's directory: %w", err)
	}
	if s.file, err = openFile(filepath.Join(o.Dir, "counters.db"), countersBucket); err != nil {
		return nil, err
	}
	if err = s.counters.load(s.file); err == nil {
		s.claims.records, err = openDiskRecords(filepath.Join(o.Dir, "records.db"))
	}
	if err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return s, nil
}

// Admit implements store.Store.
func (s *Store) Admit(now time.Time, a *store.Admission) (err error) {
	a.Admitted = false
	reserved := false
	if len(a.Claims) > 0 {
		if reserved, err = s.claims.reserve(now, a, !a.Dry); err != nil {
			return err
		}
	}
	blocked := slices.ContainsFunc(a.Claims, func(c store.Claim) bool { return c.State != store.Fresh && c.State != store.Done })
	a.Admitted = s.counters.admit(now, a, !a.Dry && !blocked)
	if !reserved {
		return nil
	}
	if a.Admitted {
		if err = s.claims.save(now, a, &record{}); err == nil {
			return nil
		}
		s.counters.settle(now, a, store.Settlement{Outcome: store.Failed}, true)
		a.Admitted = false
	}
	s.claims.release(a)
	return err
}

// Settle implements store.Store.
func (s *Store) Settle(now time.Time, a *store.Admission, end store.Settlement) (err error) {
	if len(a.Claims) > 0 && a.Replay() == nil {
		err = s.claims.settle(now, a, end)
	}
	s.counters.settle(now, a, end, false)
	return err
}

// Reset implements store.Store.
func (s *Store) Reset(_ time.Time, a *store.Admission) error {
	s.counters.reset(a)
	return nil
}

// Flush writes the counters that have changed.
func (s *Store) Flush() error {
	if s.file == nil {
		return nil
	}
	return s.counters.flush(s.file)
}

// Sweep forgets what has expired.
func (s *Store) Sweep(now time.Time) error {
	s.counters.sweep(now)
	return s.claims.records.sweep(now.UnixNano())
}

// Maintain flushes and sweeps until ctx ends, and tells failed of every error.
// It must have returned before Close is called.
func (s *Store) Maintain(ctx context.Context, failed func(error)) {
	every := func(period time.Duration, work func() error) {
		for tick := time.Tick(period); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if err := work(); err != nil {
					failed(err)
				}
			}
		}
	}
	swept := make(chan struct{})
	go func() {
		defer close(swept)
		every(sweepEvery, func() error { return s.Sweep(time.Now()) })
	}()
	every(flushEvery, s.Flush)
	<-swept
}

// Close implements store.Store.
func (s *Store) Close() error {
	err := errors.Join(s.Flush(), s.claims.records.close())
	if s.file != nil {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
