package embedded

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
)

const (
	// maxLogSize is about 50,000 calls with one quota each.
	maxLogSize = 4 << 20
	// A record begins with the length of its tallies, and their checksum.
	logHeader = 4 + crc32.Size
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// changeLog lets durable changes outlive a kill, until the journal has them. It is a ring in a file that is
// mapped into memory. So a call only copies some bytes, and the kernel keeps them when the process dies.
// Nothing syncs the file: a power cut loses what the journal has not got yet.
//
// Each step is one record, which has the new state of its tallies and so can be replayed twice.
// A position counts all bytes that were ever logged. It is part of a record's checksum, so
// neither half a record nor one from an earlier round of the ring is taken for a change.
type changeLog struct {
	path string
	// filling asks for a flush before its time.
	filling chan struct{}

	mu   sync.Mutex
	ring []byte
	// The records from tail to head may be missing from the journal.
	tail, head     uint64
	record, packed []byte
}

func newChangeLog(path string) *changeLog {
	return &changeLog{path: path, filling: make(chan struct{}, 1)}
}

func checksum(position uint64, tallies []byte) uint32 {
	return crc32.Update(uint32(position^position>>32), castagnoli, tallies) //nolint:gosec // any 32 bits will do
}

// replay reads the records from tail on into a table and a book, if the last process has left a log.
func (l *changeLog) replay(t *table, book *usageBook) error {
	ring, err := os.ReadFile(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	at := l.tail
	l.head = l.tail + maxLogSize // No record of the old log can have this position or a later one.
	if len(ring) == 0 {
		return nil
	}
	split := at % uint64(len(ring))
	rest := slices.Concat(ring[split:], ring[:split])
	for len(rest) > logHeader {
		size, sum := uint64(binary.LittleEndian.Uint32(rest)), binary.LittleEndian.Uint32(rest[4:])
		rest = rest[logHeader:]
		if size == 0 || size > uint64(len(rest)) || checksum(at, rest[:size]) != sum {
			break
		}
		if err := t.loadTallies(book.replay(at, rest[:size]), true); err != nil {
			return explain(l.path, err)
		}
		rest = rest[size:]
		at += logHeader + size
	}
	return nil
}

// create begins an empty log. It writes every block, since a full disk would otherwise end the process at a later copy.
func (l *changeLog) create() (err error) {
	f, err := os.OpenFile(l.path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	free, err := roomFor(filepath.Dir(l.path), 0)
	if err != nil {
		return err
	}
	size := int(min(max(free/4, int64(os.Getpagesize())), maxLogSize))
	if _, err := f.Write(make([]byte, size)); err != nil {
		return err
	}
	l.ring, err = syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	return err
}

// appendLocked logs any usage, and the tallies at some places, whose shards the caller has locked.
// If the journal cannot be written for so long that the ring is full, they stay in memory only.
func (l *changeLog) appendLocked(usage []byte, changed []place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.record[:0]
	record = append(record, make([]byte, logHeader)...)
	record = append(record, usage...)
	for i, p := range changed {
		l.packed = p.findLocked().encode(l.packed[:0])
		record = appendTally(record, uint64(i), true, p, l.packed)
	}
	l.record = record
	used, size := l.head-l.tail+uint64(len(record)), uint64(len(l.ring))
	if used > size/4 {
		select {
		case l.filling <- struct{}{}:
		default:
		}
	}
	if used > size {
		return
	}
	tallies := record[logHeader:]
	binary.LittleEndian.PutUint32(record, uint32(len(tallies))) //nolint:gosec // within the ring
	binary.LittleEndian.PutUint32(record[4:], checksum(l.head, tallies))
	l.putLocked(record)
}

// putLocked copies a record to the head of the ring. That faults if the disk has no block for the page, as on
// a full file system that copies on write. The record is then left out, like one for which the ring has no room.
func (l *changeLog) putLocked(record []byte) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	copied := copy(l.ring[l.head%uint64(len(l.ring)):], record)
	copy(l.ring, record[copied:])
	l.head += uint64(len(record))
}

// isFull reports whether the next steps may find no room.
func (l *changeLog) isFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head-l.tail > uint64(len(l.ring))/8*7
}

// position returns where the next record will begin.
func (l *changeLog) position() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head
}

// release frees the ring up to a position, before which the journal has every change.
func (l *changeLog) release(position uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = position
}

// close ends the logging. The file is removed if the journal has all that it holds.
func (l *changeLog) close(flushed bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ring == nil {
		return nil
	}
	err := syscall.Munmap(l.ring)
	l.ring = nil
	if flushed && l.head == l.tail {
		err = errors.Join(err, os.RemoveAll(l.path))
	}
	return err
}
