package embedded

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	bolt "go.etcd.io/bbolt"

	"mcplimit/store"
)

var (
	journalBucket = []byte("journal")
	journalFormat = format{"3", [][]byte{journalBucket}}
	// Format 2 has no change log, and no state in a tally but a repeat's.
	plainJournalFormat = format{"2", [][]byte{journalBucket}}
	// loggedKey, in the meta bucket, holds the position in the change log up to which the journal has every change.
	loggedKey = []byte("logged")

	countersBucket = []byte("counters")
	countersFormat = format{"1", [][]byte{countersBucket}}
)

const (
	// chunkSize keeps small what bbolt writes again when the next chunk joins a page.
	chunkSize = 32 << 10
	// A journal is rewritten once it has doubled and grown by minGrowth, this many shards at each flush.
	minGrowth     = 4 << 20
	shardsAtFlush = 4
)

// journal is the counters' file: chunks of tallies as they were at each flush,
// later ones replacing earlier. Appending costs the same for a million callers
// as for ten, which writing each to its own place in a tree does not.
type journal struct {
	table *table
	db    *bolt.DB
	log   *changeLog
	// flushUsage writes the usage that the log has too.
	flushUsage func() error

	mu sync.Mutex
	// size is the bytes of all chunks, and base what a rewrite would leave.
	size, base int
	// During a rewrite, left shards remain, and then the chunks up to stale can go.
	left      int
	stale     uint64
	staleSize int
}

// load reads the file's tallies into the table.
func (j *journal) load(tx *bolt.Tx) error {
	if old := tx.Bucket(countersBucket); old != nil {
		return old.ForEach(func(k, v []byte) error {
			cut := len(k) - len(store.Digest{})
			if cut < 0 {
				return errDamaged
			}
			p := place{j.table.scope(string(k[:cut])), store.Digest(k[cut:])}
			return j.table.writeLocked(p, nil, true).decode(v)
		})
	}
	if position := tx.Bucket(metaBucket).Get(loggedKey); position != nil {
		j.log.tail = binary.BigEndian.Uint64(position)
	}
	return tx.Bucket(journalBucket).ForEach(func(_, chunk []byte) error {
		j.size += len(chunk)
		return j.loadChunk(chunk)
	})
}

func (j *journal) loadChunk(chunk []byte) error {
	if len(chunk) < crc32.Size || binary.BigEndian.Uint32(chunk) != crc32.ChecksumIEEE(chunk[crc32.Size:]) {
		return errDamaged
	}
	return j.table.loadTallies(chunk[crc32.Size:], false)
}

// loadTallies reads packed tallies, whose checksum has been found right. With dirty, the next flush writes them.
func (t *table) loadTallies(rest []byte, dirty bool) error {
	field := func() (value []byte) {
		size, n := binary.Uvarint(rest)
		value, rest = rest[n:][:size], rest[n:][size:]
		return value
	}
	for names := []*scope{}; len(rest) > 0; {
		index, n := binary.Uvarint(rest)
		rest = rest[n:]
		if index == uint64(len(names)) {
			names = append(names, t.scope(string(field())))
		}
		p := place{names[index], store.Digest(rest)}
		rest = rest[len(p.id):]
		if err := t.writeLocked(p, p.findLocked(), dirty).decode(field()); err != nil {
			return err
		}
	}
	return nil
}

// open opens the file for writing. In one transaction it brings an older format up to date, and takes
// over what the last process left in the change log. Then it begins a new log.
func (j *journal) open(path string, book *usageBook) (err error) {
	const leastTally = 30 // bytes in a chunk
	j.table.eachScope(func(s *scope) { j.base += leastTally * int(s.size.Load()) })
	if err := j.log.replay(j.table, book); err != nil {
		return err
	}
	j.db, err = openFile(path, journalFormat)
	if err != nil {
		return err
	}
	err = j.write(func(tx *bolt.Tx) error {
		if tx.Bucket(countersBucket) == nil {
			return journalFormat.make(tx)
		}
		return errors.Join(tx.DeleteBucket(countersBucket), journalFormat.make(tx))
	})
	if err == nil {
		err = j.log.create()
	}
	if err != nil {
		return errors.Join(err, j.db.Close())
	}
	return nil
}

// close flushes, and closes the files.
func (j *journal) close() error {
	err := j.flush()
	return errors.Join(err, j.log.close(err == nil), j.db.Close())
}

// chunks packs tallies. Each is the index of its scope within the chunk, with
// the name the first time; its id; and its stored form.
type chunks struct {
	all     [][]byte
	names   map[*scope]uint64
	scratch []byte
}

func (c *chunks) add(p place, t *tally) {
	if len(c.all) == 0 || len(c.all[len(c.all)-1]) >= chunkSize {
		c.all, c.names = append(c.all, make([]byte, crc32.Size, chunkSize+2048)), map[*scope]uint64{}
	}
	chunk := c.all[len(c.all)-1]
	index, named := c.names[p.scope]
	if !named {
		index = uint64(len(c.names))
		c.names[p.scope] = index
	}
	c.scratch = t.encode(c.scratch[:0])
	c.all[len(c.all)-1] = appendTally(chunk, index, !named, p, c.scratch)
}

func appendTally(out []byte, index uint64, withName bool, p place, encoded []byte) []byte {
	out = binary.AppendUvarint(out, index)
	if withName {
		out = binary.AppendUvarint(out, uint64(len(p.scope.name)))
		out = append(out, p.scope.name...)
	}
	out = append(out, p.id[:]...)
	out = binary.AppendUvarint(out, uint64(len(encoded)))
	return append(out, encoded...)
}

// collect packs what has changed in a shard or, with all, everything in it. It returns the places that had changed.
func (j *journal) collect(c *chunks, i int, all bool) []place {
	sh := &j.table.shards[i]
	sh.Lock()
	defer sh.Unlock()
	changed := sh.dirty
	sh.dirty = nil
	for _, p := range changed {
		t := p.findLocked()
		t.dirty = false
		c.add(p, t)
	}
	if all {
		j.table.eachScope(func(s *scope) {
			for id, t := range s.tallies[i] {
				if len(t.entries) > 0 || t.state != nil {
					c.add(place{s, id}, t)
				}
			}
		})
	}
	return changed
}

// flush writes the tallies that have changed.
func (j *journal) flush() error { return j.write(nil) }

// write is flush, after a step of the caller's in the same transaction.
func (j *journal) write(first func(*bolt.Tx) error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Each change that was logged before this position is in the table, so it is collected below.
	logged := j.log.position()
	if err := j.flushUsage(); err != nil {
		return err
	}
	var c chunks
	var changed [shards][]place
	left := max(j.left-shardsAtFlush, 0)
	for i := range shards {
		changed[i] = j.collect(&c, i, left <= i && i < j.left)
	}
	if first == nil && len(c.all) == 0 && j.left == 0 && logged == j.log.tail {
		return nil
	}
	var last uint64
	size, ends := j.size, j.left > 0 && left == 0
	err := j.db.Update(func(tx *bolt.Tx) (err error) {
		if first != nil {
			err = first(tx)
		}
		b := tx.Bucket(journalBucket)
		for i := 0; err == nil && i < len(c.all); i++ {
			size += len(c.all[i])
			err = appendChunk(b, c.all[i])
		}
		if err == nil && ends {
			err = dropChunks(b, j.stale)
		}
		if err != nil {
			return err
		}
		last = b.Sequence()
		return tx.Bucket(metaBucket).Put(loggedKey, binary.BigEndian.AppendUint64(nil, logged))
	})
	if err != nil {
		j.putBack(&changed)
		return explain(j.db.Path(), err)
	}
	j.log.release(logged)
	j.size, j.left = size, left
	switch {
	case ends:
		j.size -= j.staleSize
		j.base = j.size
	case left == 0 && size > 2*j.base+minGrowth:
		j.left, j.stale, j.staleSize = shards, last, size
	}
	return nil
}

func appendChunk(b *bolt.Bucket, chunk []byte) error {
	binary.BigEndian.PutUint32(chunk, crc32.ChecksumIEEE(chunk[crc32.Size:]))
	n, err := b.NextSequence()
	if err != nil {
		return err
	}
	return b.Put(binary.BigEndian.AppendUint64(nil, n), chunk)
}

func dropChunks(b *bolt.Bucket, last uint64) error {
	first, _ := b.Cursor().First()
	for n := binary.BigEndian.Uint64(first); n <= last; n++ {
		if err := b.Delete(binary.BigEndian.AppendUint64(nil, n)); err != nil {
			return err
		}
	}
	return nil
}

// putBack marks what could not be written, for the next flush.
func (j *journal) putBack(changed *[shards][]place) {
	for i, places := range changed {
		j.table.shards[i].Lock()
		for _, p := range places {
			j.table.writeLocked(p, p.findLocked(), true)
		}
		j.table.shards[i].Unlock()
	}
}
