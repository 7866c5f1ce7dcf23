package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"mcplimit/store"
)

var (
	recordsBucket  = []byte("records")
	expiriesBucket = []byte("expiries") // a record's expiry followed by its key
	recordsFormat  = format{"1", [][]byte{recordsBucket, expiriesBucket}}
)

// batch is how many records a sweep deletes before it lets claims have the file.
const batch = 512

func encodeKey(key store.Key) []byte {
	return append(append(make([]byte, 0, len(key.Scope)+len(key.ID)), key.Scope...), key.ID[:]...)
}

// diskRecords keeps records in a bbolt file. Writers that arrive during a
// commit share the next one, so a lone call waits for no timer and many calls
// share one sync.
type diskRecords struct {
	db *bolt.DB
	// extent is the bytes of all pages, and used of those that are not free.
	extent, used atomic.Int64

	commit sync.Mutex // held during a commit

	mu   sync.Mutex
	next *group
}

type group struct {
	changes []change
	err     error
	done    chan struct{}
}

func openDiskRecords(path string) (*diskRecords, error) {
	db, err := openFile(path, recordsFormat)
	if err != nil {
		return nil, err
	}
	d := &diskRecords{db: db}
	if err := d.update(func(_, _ *bolt.Bucket) error { return nil }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return d, nil
}

func (d *diskRecords) get(key store.Key) (r *record, err error) {
	err = d.db.View(func(tx *bolt.Tx) error {
		if value := tx.Bucket(recordsBucket).Get(encodeKey(key)); value != nil {
			r, err = decodeRecord(value)
		}
		return err
	})
	return r, explain(d.db.Path(), err)
}

func (d *diskRecords) write(changes []change) error {
	d.mu.Lock()
	leader := d.next == nil
	if leader {
		d.next = &group{done: make(chan struct{})}
	}
	g := d.next
	g.changes = append(g.changes, changes...)
	d.mu.Unlock()
	if leader {
		d.commit.Lock()
		d.mu.Lock()
		d.next = nil
		d.mu.Unlock()
		g.err = d.update(g.apply)
		d.commit.Unlock()
		close(g.done)
	}
	<-g.done
	return g.err
}

func (g *group) apply(records, expiries *bolt.Bucket) error {
	for _, c := range g.changes {
		key := encodeKey(c.key)
		if old := records.Get(key); len(old) >= recordHeader {
			if err := expiries.Delete(slices.Concat(old[:8], key)); err != nil {
				return err
			}
		}
		if err := write(records, key, c.value); err != nil {
			return err
		}
		if c.value != nil && binary.BigEndian.Uint64(c.value) != math.MaxInt64 {
			if err := expiries.Put(slices.Concat(c.value[:8], key), []byte{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func write(bucket *bolt.Bucket, key, value []byte) error {
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}

func (d *diskRecords) update(change func(records, expiries *bolt.Bucket) error) error {
	var size int64
	err := d.db.Update(func(tx *bolt.Tx) error {
		size = tx.Size()
		return change(tx.Bucket(recordsBucket), tx.Bucket(expiriesBucket))
	})
	if err != nil {
		return explain(d.db.Path(), err)
	}
	d.extent.Store(size)
	d.used.Store(size - int64(d.db.Stats().FreeAlloc))
	return nil
}

func (d *diskRecords) size() int64 { return d.used.Load() }

func (d *diskRecords) room() (int64, error) {
	extent := d.extent.Load()
	// A small file doubles when it grows, and a large one grows by AllocSize.
	return roomFor(filepath.Dir(d.db.Path()), extent+min(extent, int64(d.db.AllocSize)))
}

// sweep deletes expired records, in batches so that claims get their turn.
func (d *diskRecords) sweep(now int64) error {
	limit := binary.BigEndian.AppendUint64(nil, uint64(now)) //nolint:gosec // after 1970
	for more := true; more; {
		err := d.update(func(records, expiries *bolt.Bucket) error {
			var due [][]byte
			cursor := expiries.Cursor()
			next, _ := cursor.First()
			for next != nil && bytes.Compare(next, limit) < 0 && len(due) < batch {
				due = append(due, bytes.Clone(next))
				next, _ = cursor.Next()
			}
			more = len(due) == batch
			for _, k := range due {
				if err := records.Delete(k[len(limit):]); err != nil {
					return err
				}
				if err := expiries.Delete(k); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *diskRecords) close() error { return d.db.Close() }
