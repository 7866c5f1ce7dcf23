package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")
)

// lockWait lets a process that is being replaced finish and let go of its files.
const lockWait = 2 * time.Second

// lockDir keeps other processes out until the file that it returns is closed.
func lockDir(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	const pause = 50 * time.Millisecond
	for waited := time.Duration(0); ; waited += pause {
		// Where a directory cannot be locked, as on NFS, the files' own locks remain.
		if !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			return f, nil
		} else if waited >= lockWait {
			return nil, errors.Join(explain(dir, bolterrors.ErrTimeout), f.Close())
		}
		time.Sleep(pause)
	}
}

// format is one version of a file. docs/design.md describes them.
type format struct {
	version string
	buckets [][]byte
}

func (f format) make(tx *bolt.Tx) error {
	for _, name := range append([][]byte{metaBucket}, f.buckets...) {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte(f.version))
}

// inspect reads all of a file, if it exists, without changing it, and wants one of the formats.
// read, if not nil, is then given its contents.
func inspect(path string, read func(*bolt.Tx) error, formats ...format) (err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Size() < 4*4096: // the pages of a new one
		return explain(path, errDamaged)
	}
	// bbolt trusts its pages, and panics or reads past the end of the file if they are wrong.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
		err = explain(path, err)
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() || tx.Bucket(metaBucket) == nil {
			return errDamaged
		}
		version := string(tx.Bucket(metaBucket).Get(formatKey))
		i := slices.IndexFunc(formats, func(f format) bool { return f.version == version })
		if i < 0 {
			return fmt.Errorf("it has format %q, which this release does not know; run a newer mcplimit", version)
		}
		if slices.ContainsFunc(formats[i].buckets, func(name []byte) bool { return !sound(tx.Bucket(name)) }) {
			return errDamaged
		}
		if read == nil {
			return nil
		}
		return read(tx)
	})
}

// sound walks a bucket, and reports whether its keys are in order.
func sound(b *bolt.Bucket) bool {
	var last []byte
	return b != nil && b.ForEach(func(key, _ []byte) error {
		if bytes.Compare(last, key) >= 0 {
			return errDamaged
		}
		last = key
		return nil
	}) == nil
}

// explain names the file in an error, and says what to do.
func explain(path string, err error) error {
	_, fromSystem := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil || fromSystem:
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is in use by another mcplimit; "+
			"give each its own --store, or all the same redis:// URL", path)
	case errors.Is(err, errDamaged), errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return fmt.Errorf("%s is damaged, and has been left as it is; "+
			"restore it, or move it away to start without what it holds", path)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// openFile opens a file for writing. A new one appears whole or not at all, so an empty one is always damaged.
func openFile(path string, f format) (*bolt.DB, error) {
	options := &bolt.Options{Timeout: lockWait, NoFreelistSync: true, FreelistType: bolt.FreelistMapType}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		draft, err := os.CreateTemp(filepath.Dir(path), ".new-")
		if err != nil {
			return nil, err
		}
		defer os.Remove(draft.Name())
		db, err := bolt.Open(draft.Name(), 0o600, options)
		err = errors.Join(err, draft.Close())
		if err == nil {
			err = errors.Join(db.Update(f.make), db.Close())
		}
		if err != nil {
			return nil, explain(path, err)
		}
		if err := errors.Join(os.Rename(draft.Name(), path), syncDir(filepath.Dir(path))); err != nil {
			return nil, err
		}
	}
	db, err := bolt.Open(path, 0o600, options)
	return db, explain(path, err)
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
