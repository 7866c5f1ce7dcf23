package embedded

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"mcplimit/store"
	"mcplimit/store/meter"
)

// usageMark begins a record of the change log that has usage before its tallies. Tallies begin with a 0.
const usageMark = 'u'

// progressKey, in the usage bucket, holds a position in the change log and the number of the last chunk.
const progressKey = "progress"

// usageBook takes usage from the steps to the shelf.
//
// An entry is in the same record of the change log as the tallies that its step has changed, so a kill keeps both
// or neither. Entries are changes and must not be replayed twice. So each write to the shelf says up
// to which position of the log it has them all, and the log is not released before that write.
type usageBook struct {
	// flushing lets one goroutine at a time write. It guards logged and chunks, which are as the shelf has them.
	flushing sync.Mutex
	logged   uint64
	chunks   int64

	// mu makes adding an entry and logging it one step. It comes after the shards, and before changeLog.mu.
	mu      sync.Mutex
	pending meter.Pending
	record  []byte
	// replayed holds the events that the last process has left in the log, until the outbox has them.
	replayed []string
}

func (b *usageBook) load(from shelf) error {
	return from.scan(usageBucket, progressKey, func(key, value []byte) bool {
		if string(key) == progressKey && len(value) == 2*numberSize {
			b.logged, b.chunks = binary.BigEndian.Uint64(value), decodeNumber(value[numberSize:])
		}
		return false
	})
}

// add takes a step's entry, and logs it with the step's tallies. log is nil in memory.
func (b *usageBook) add(page meter.Page, entry meter.Entry, log *changeLog, changed []place) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending.Add(page, entry)
	if log == nil {
		return
	}
	record := b.record[:0]
	record = append(record, usageMark)
	for _, n := range [...]int64{int64(page.Hour), int64(page.Keep), int64(len(page.Policy)), int64(len(entry))} {
		record = binary.AppendVarint(record, n)
	}
	b.record = append(append(record, page.Policy...), entry...)
	log.appendLocked(b.record, changed)
}

// replay takes the entry of a record whose checksum has been found right, unless the shelf has it. It returns the tallies.
func (b *usageBook) replay(position uint64, record []byte) (tallies []byte) {
	if record[0] == eventMark {
		b.replayed = append(b.replayed, string(record[1:]))
		return nil
	}
	if record[0] != usageMark {
		return record
	}
	rest := record[1:]
	number := func() int64 {
		n, size := binary.Varint(rest)
		rest = rest[size:]
		return n
	}
	page := meter.Page{Hour: meter.Hour(number()), Keep: time.Duration(number())}
	policySize, entrySize := number(), number()
	page.Policy = string(rest[:policySize])
	if position >= b.logged {
		b.pending.Add(page, rest[policySize:][:entrySize])
	}
	return rest[policySize+entrySize:]
}

// flush writes every entry that was added before it began. log is nil in memory.
func (b *usageBook) flush(to shelf, log *changeLog) error {
	b.flushing.Lock()
	defer b.flushing.Unlock()
	pages, logged := b.take(log)
	// A position from the future is that of a log which the operator has removed.
	if len(pages) == 0 && logged >= b.logged {
		return nil
	}
	err := b.writeLocked(to, pages, logged)
	if err == nil {
		return nil
	}
	for _, batch := range pages {
		batch.Fold()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for page, batch := range pages {
		b.pending.PutBack(page, batch)
	}
	return err
}

// take returns the pending entries, which are all that the log has before the position.
func (b *usageBook) take(log *changeLog) (_ map[meter.Page]*meter.Batch, position uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if log != nil {
		position = log.position()
	}
	return b.pending.Take(), position
}

func (b *usageBook) writeLocked(to shelf, pages map[meter.Page]*meter.Batch, logged uint64) error {
	var edits []edit
	chunks := b.chunks
	for page, batch := range pages {
		chunk, err := meter.Merge(batch.Chunk())
		if err != nil {
			return err
		}
		chunks++
		key := hourKey(page.Policy, page.Hour) + encodeNumber(chunks)
		edits = append(edits, edit{usageBucket, key, encodeNumber(page.Expiry().Unix()) + string(chunk)})
	}
	progress := string(binary.BigEndian.AppendUint64(nil, logged)) + encodeNumber(chunks)
	if err := to.write(append(edits, edit{usageBucket, progressKey, progress})...); err != nil {
		return err
	}
	b.logged, b.chunks = logged, chunks
	return nil
}

// meter gives the step an entry to log. One that is nil is none.
func (s *step) meter(call *meter.Call, entry meter.Entry) {
	if entry != nil {
		s.page, s.usage = call.PageAt(s.now, store.Digest{}), entry
	}
}

// Record implements store.Meter.
func (s *Store) Record(now time.Time, call *meter.Call, _ store.Digest, t *meter.Totals) {
	var room [256]byte
	entry := meter.Entry(room[:0]).Row(call.Labels).Totals(t)
	s.counters.book.add(call.PageAt(now, store.Digest{}), entry, s.counters.log, nil)
}

// flushUsage writes to the shelf what it lacks of the change log.
func (s *Store) flushUsage() error {
	book := &s.counters.book
	if book.replayed != nil { // This is the flush with which the store opens.
		if _, err := s.AddEvents(context.Background(), time.Unix(0, 0), book.replayed); err != nil {
			return err
		}
		book.replayed = nil
	}
	return book.flush(s.billing.shelf, s.counters.log)
}
