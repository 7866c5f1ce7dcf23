package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"mcplimit/internal/rescue"
	"mcplimit/store"
)

const (
	// flushEvery leaves time for the write itself within the second of counts that a power cut may lose.
	flushEvery = 750 * time.Millisecond
	sweepEvery = 30 * time.Second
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
	journal  *journal // nil in memory
	billing  billing
	lock     *os.File
}

// Open loads what Dir holds. Call Maintain to keep it up to date.
func Open(o Options) (*Store, error) {
	s := &Store{
		counters: counters{
			table: table{maxKeys: int64(cmp.Or(o.MaxKeys, store.DefaultMaxKeys)), durable: o.Dir != ""},
			epoch: time.Now(),
			steps: sync.Pool{New: func() any { return new(step) }},
		},
		claims: claims{
			maxBytes: cmp.Or(o.MaxRecordBytes, store.DefaultMaxRecordBytes), running: map[store.Key]store.Digest{},
			records: &memoryRecords{records: map[store.Key][]byte{}}, unwritten: map[store.Key][]byte{},
		},
		billing: billing{shelf: &memoryShelf{}, outbox: outbox{due: map[string]int64{}}},
	}
	if o.Dir == "" {
		return s, nil
	}
	if err := s.openFiles(o.Dir); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil, fmt.Errorf("the store's directory cannot be written: %w", err)
	} else if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return nil, fmt.Errorf("the store's disk is full: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return s, nil
}

// openFiles changes nothing until it has read every file.
func (s *Store) openFiles(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	s.lock, err = lockDir(dir)
	if err != nil {
		return err
	}
	opened := []func() error{s.lock.Close}
	defer func() {
		for i := len(opened) - 1; i >= 0 && err != nil; i-- {
			err = errors.Join(err, opened[i]())
		}
	}()
	counters := filepath.Join(dir, "counters.db")
	records := filepath.Join(dir, "records.db")
	billing := filepath.Join(dir, "billing.db")
	s.counters.log = newChangeLog(filepath.Join(dir, "counters.log"))
	s.journal = &journal{table: &s.counters.table, log: s.counters.log, flushUsage: s.flushUsage}
	err = errors.Join(
		inspect(counters, s.journal.load, countersFormat, plainJournalFormat, journalFormat),
		inspect(records, nil, recordsFormat),
		inspect(billing, nil, billingFormat),
	)
	if err != nil {
		return err
	}
	s.claims.records, err = openDiskRecords(records)
	if err != nil {
		return err
	}
	opened = append(opened, s.claims.records.close)
	if err := s.billing.open(billing); err != nil {
		return err
	}
	opened = append(opened, s.billing.shelf.close)
	if err := s.counters.book.load(s.billing.shelf); err != nil {
		return err
	}
	return s.journal.open(counters, &s.counters.book)
}

// errUnwritten refuses a call that must not be forgotten, while the disk takes no more.
var errUnwritten = errors.New("the store's disk is full or does not answer")

// Admit implements store.Store.
func (s *Store) Admit(now time.Time, a *store.Admission) (err error) {
	a.Admitted = false
	if a.Decided {
		s.counters.follow(now, a)
		a.Admitted = !a.Dry
		return nil
	}
	if s.journal != nil && !a.Dry && a.NeedsStore() && s.journal.log.isFull() {
		return errUnwritten
	}
	if len(a.Claims) == 0 {
		a.Admitted = s.counters.admit(now, a, !a.Dry)
		return nil
	}
	err = s.claims.reserve(now, a, &s.counters)
	if !a.Admitted || !makesChange(a) {
		return err
	}
	err = s.claims.records.write(changesOf(now, a, &record{}))
	if err != nil {
		s.claims.release(a, func() { s.counters.settle(now, a, &store.Settlement{Outcome: store.NotRun}, true) })
		a.Admitted = false
	}
	return err
}

// Settle implements store.Store.
func (s *Store) Settle(now time.Time, a *store.Admission, end store.Settlement) error {
	if !makesChange(a) {
		s.counters.settle(now, a, &end, false)
		return nil
	}
	defer s.claims.release(a, func() { s.counters.settle(now, a, &end, false) })
	return s.claims.settle(now, a, end)
}

// MayBlock implements store.Store. Only a claim waits for the disk.
func (s *Store) MayBlock(a *store.Admission) bool { return len(a.Claims) > 0 && s.journal != nil }

// Reset implements store.Store.
func (s *Store) Reset(now time.Time, a *store.Admission) error {
	s.counters.reset(now, a)
	return nil
}

// Flush writes the counters that have changed, and the records that could not be written before.
func (s *Store) Flush() error {
	if s.journal == nil {
		return s.flushUsage()
	}
	return errors.Join(s.journal.flush(), s.claims.writeAgain())
}

// Sweep forgets what has expired.
func (s *Store) Sweep(now time.Time) error {
	s.counters.sweep(min(s.counters.steady(now), now.UnixNano()))
	return errors.Join(s.claims.records.sweep(now.UnixNano()), s.sweepUsage(now))
}

// Maintain flushes and sweeps until ctx ends, and tells failed of every error.
// It must have returned before Close is called.
func (s *Store) Maintain(ctx context.Context, failed func(error)) {
	report := func(err error) {
		if err != nil {
			failed(err)
		}
	}
	var sweeps sync.WaitGroup
	sweeps.Go(func() {
		defer rescue.Recover()
		sweep := func() { report(s.Sweep(time.Now())) }
		sweep() // of what expired while no process ran
		store.Every(ctx, sweepEvery, sweep)
	})
	defer sweeps.Wait()
	if s.journal == nil {
		store.Every(ctx, flushEvery, func() { report(s.Flush()) })
		return
	}
	// A log that fills up asks for a flush at once, but not while flushes fail.
	tick, filling := time.Tick(flushEvery), s.journal.log.filling
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-filling:
		}
		err := s.Flush()
		report(err)
		filling = s.journal.log.filling
		if err != nil {
			filling = nil
		}
	}
}

// Close implements store.Store.
func (s *Store) Close() error {
	err := errors.Join(s.claims.writeAgain(), s.claims.records.close())
	if s.journal != nil {
		err = errors.Join(err, s.journal.close(), s.billing.shelf.close(), s.lock.Close())
	}
	return err
}
