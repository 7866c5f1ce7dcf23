package embedded

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	bolt "go.etcd.io/bbolt"
)

// The buckets of billing.db.
const (
	blocksBucket = "blocks"
	eventsBucket = "events"
	usageBucket  = "usage"
)

var billingFormat = format{"1", [][]byte{[]byte(blocksBucket), []byte(eventsBucket), []byte(usageBucket)}}

// shelf keeps blocks, events and usage as ordered keys with values, in a file or in memory.
// It is safe for concurrent use.
type shelf interface {
	// scan visits a bucket's keys in order, beginning at from, until visit returns false.
	// visit must not use the shelf, and must copy what it keeps.
	scan(bucket, from string, visit func(key, value []byte) bool) error
	// write makes all the edits durable, or none.
	write(edits ...edit) error
	close() error
}

// edit sets the value of a key. An empty value deletes the key.
type edit struct{ bucket, key, value string }

// fileShelf makes its file at the first write, so whoever uses none of these features has none.
type fileShelf struct {
	path string

	mu sync.Mutex
	db *bolt.DB
}

// openShelf opens the shelf at a path, which inspect has accepted.
func openShelf(path string) (*fileShelf, error) {
	f := &fileShelf{path: path}
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	_, err = f.database(true)
	return f, err
}

// database returns nil if there is no file yet and none is to be made.
func (f *fileShelf) database(create bool) (db *bolt.DB, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db == nil && create {
		f.db, err = openFile(f.path, billingFormat)
	}
	return f.db, err
}

func (f *fileShelf) scan(bucket, from string, visit func(key, value []byte) bool) error {
	db, err := f.database(false)
	if db == nil {
		return err
	}
	return db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket([]byte(bucket)).Cursor()
		key, value := cursor.Seek([]byte(from))
		for key != nil && visit(key, value) {
			key, value = cursor.Next()
		}
		return nil
	})
}

func (f *fileShelf) write(edits ...edit) error {
	if len(edits) == 0 {
		return nil
	}
	db, err := f.database(true)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, e := range edits {
			if err := e.apply(tx.Bucket([]byte(e.bucket))); err != nil {
				return err
			}
		}
		return nil
	})
	return explain(f.path, err)
}

func (e edit) apply(bucket *bolt.Bucket) error {
	if e.value == "" {
		return bucket.Delete([]byte(e.key))
	}
	return bucket.Put([]byte(e.key), []byte(e.value))
}

func (f *fileShelf) close() error {
	db, err := f.database(false)
	if db == nil {
		return err
	}
	return db.Close()
}

// memoryShelf lasts until the process ends.
type memoryShelf struct {
	mu sync.Mutex
	// items are in the order of their buckets and keys.
	items []edit
}

func (m *memoryShelf) findLocked(bucket, key string) (int, bool) {
	return slices.BinarySearchFunc(m.items, key, func(item edit, key string) int {
		if item.bucket != bucket {
			return strings.Compare(item.bucket, bucket)
		}
		return strings.Compare(item.key, key)
	})
}

func (m *memoryShelf) scan(bucket, from string, visit func(key, value []byte) bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, _ := m.findLocked(bucket, from)
	for _, item := range m.items[first:] {
		if item.bucket != bucket || !visit([]byte(item.key), []byte(item.value)) {
			break
		}
	}
	return nil
}

func (m *memoryShelf) write(edits ...edit) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range edits {
		i, found := m.findLocked(e.bucket, e.key)
		switch {
		case found && e.value == "":
			m.items = slices.Delete(m.items, i, i+1)
		case found:
			m.items[i] = e
		case e.value != "":
			m.items = slices.Insert(m.items, i, e)
		}
	}
	return nil
}

func (*memoryShelf) close() error { return nil }
