package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"mcplimit/policy/store"
)

// formatVersion is written into both files. docs/design.md describes the format.
const formatVersion = "1"

var (
	metaBucket     = []byte("meta")
	formatKey      = []byte("format")
	countersBucket = []byte("counters")
)

// lockWait lets a process that is being replaced finish and let go of its files.
const lockWait = 2 * time.Second

func openFile(path string, buckets ...[]byte) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, NoFreelistSync: true, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another mcplimit; give each its own --store", path)
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		if found := meta.Get(formatKey); found != nil && string(found) != formatVersion {
			return fmt.Errorf("it has format %q and this release reads format %s; run a newer mcplimit", found, formatVersion)
		}
		for _, name := range buckets {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		return meta.Put(formatKey, []byte(formatVersion))
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return db, nil
}

func encodeKey(key store.Key) []byte {
	return append(append(make([]byte, 0, len(key.Scope)+len(key.ID)), key.Scope...), key.ID[:]...)
}

func (cs *counters) load(db *bolt.DB) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(countersBucket).ForEach(func(k, v []byte) error {
			t, err := decodeTally(v)
			cut := len(k) - len(store.Digest{})
			if err != nil || cut < 0 {
				return fmt.Errorf("reading %s: %w", db.Path(), errDamaged)
			}
			*cs.writeLocked(store.Key{Scope: string(k[:cut]), ID: store.Digest(k[cut:])}, false, false) = *t
			return nil
		})
	})
}

func (cs *counters) flush(db *bolt.DB) error {
	changes := cs.takeChanges()
	if len(changes) == 0 {
		return nil
	}
	// bbolt splits pages only on commit, so keys out of order would cost quadratic time.
	slices.SortStableFunc(changes, func(a, b change) int {
		if order := strings.Compare(a.key.Scope, b.key.Scope); order != 0 {
			return order
		}
		return bytes.Compare(a.key.ID[:], b.key.ID[:])
	})
	err := db.Update(func(tx *bolt.Tx) error {
		bucket := tx.Bucket(countersBucket)
		for _, c := range changes {
			if err := write(bucket, encodeKey(c.key), c.value); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		cs.putBack(changes)
		return fmt.Errorf("writing %s: %w", db.Path(), err)
	}
	return nil
}

func write(bucket *bolt.Bucket, key, value []byte) error {
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}
