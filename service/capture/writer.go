// Package capture writes the contents of calls as JSON lines, in files that
// only their owner can read and that are deleted when they expire, and reads
// them back.
package capture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	queueCalls = 4096
	queueBytes = 64 << 20
	stamp      = "20060102T150405Z"
)

// fileName holds the time at which to delete the file, so that expiry needs no policy.
var fileName = regexp.MustCompile(`^.+\.\d{8}T\d{6}Z\.until-(\d{8}T\d{6}Z)\.jsonl$`)

// Writer queues calls and writes them in the background.
type Writer struct {
	dir   string
	lost  func(error)
	queue chan queued
	bytes atomic.Int64
	files map[string]*os.File // by name; only Run touches them

	statfs func(string, *syscall.Statfs_t) error
}

type queued struct {
	Call
	argumentsSize, sentSize int
}

// ErrBehind is reported for a call that found the queue full.
var ErrBehind = errors.New("the capture queue is full")

// NewWriter returns a writer for dir, which is made on first use. lost is told
// of each call that is not written, and of each file that is not deleted.
func NewWriter(dir string, lost func(error)) *Writer {
	return &Writer{dir: dir, lost: lost, queue: make(chan queued, queueCalls), files: map[string]*os.File{}, statfs: syscall.Statfs}
}

// Add queues a call. It never blocks: when the disk is behind, the call is lost.
func (w *Writer) Add(c Call) {
	q := queued{Call: c}
	q.argumentsSize, q.sentSize = q.clip()
	if w.bytes.Add(q.size()) <= max(queueBytes, q.size()) {
		select {
		case w.queue <- q:
			return
		default:
		}
	}
	w.bytes.Add(-q.size())
	w.lost(ErrBehind)
}

func (q *queued) size() int64 { return int64(len(q.Arguments) + len(q.Result)) }

// Run writes and expires captures until ctx ends, then writes what is queued.
func (w *Writer) Run(ctx context.Context) {
	defer w.closeFiles()
	next := w.expire(time.Now())
	for tick := time.Tick(time.Second); ctx.Err() == nil || len(w.queue) > 0; {
		select {
		case q := <-w.queue:
			w.bytes.Add(-q.size())
			name, expiry := q.file()
			if err := w.write(name, q.line()); err != nil {
				w.lost(fmt.Errorf("writing a capture: %w", err))
			}
			if expiry.Before(next) {
				next = expiry
			}
		case now := <-tick:
			if w.closeFiles(); !now.Before(next) {
				next = w.expire(now)
			}
		case <-ctx.Done():
		}
	}
}

// file returns the file for a call. One file holds a hundredth of the time that
// calls are kept, at most an hour, so no line outlives its keep by more than that.
func (c *Call) file() (name string, expiry time.Time) {
	period := min(max(c.Keep/100, time.Second), time.Hour).Truncate(time.Second)
	start := c.Time.Add(c.Duration).UTC().Truncate(period)
	expiry = start.Add(period + c.Keep)
	return url.QueryEscape(c.Policy) + "." + start.Format(stamp) + ".until-" + expiry.Format(stamp) + ".jsonl", expiry
}

func (w *Writer) write(name, line string) error {
	file := w.files[name]
	if file == nil {
		err := os.MkdirAll(w.dir, 0o700)
		if err == nil {
			err = w.checkRoom()
		}
		if err == nil {
			file, err = os.OpenFile(filepath.Join(w.dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		}
		if err != nil {
			return err
		}
		w.files[name] = file
	}
	_, err := file.WriteString(line)
	return err
}

// checkRoom keeps captures from filling a disk, which the store is likely to be on
// too. Files are opened anew each second, so that is how often it is asked.
func (w *Writer) checkRoom() error {
	var disk syscall.Statfs_t
	if err := w.statfs(w.dir, &disk); err != nil {
		return err
	}
	block := uint64(disk.Bsize) //nolint:gosec // a size
	if reserve := min(disk.Blocks*block/4, 1<<30); disk.Bavail*block < reserve {
		return fmt.Errorf("%s has less than the %d MiB free that captures leave to others", w.dir, reserve>>20)
	}
	return nil
}

func (w *Writer) closeFiles() {
	for name, file := range w.files {
		if err := file.Close(); err != nil {
			w.lost(fmt.Errorf("writing a capture: %w", err))
		}
		delete(w.files, name)
	}
}

// expire deletes the files that are due, and returns when to look again.
func (w *Writer) expire(now time.Time) (next time.Time) {
	next = now.Add(time.Minute)
	entries, err := os.ReadDir(w.dir)
	for _, entry := range entries {
		m := fileName.FindStringSubmatch(entry.Name())
		if m == nil {
			continue
		}
		switch expiry, bad := time.Parse(stamp, m[1]); {
		case bad != nil:
		case !now.Before(expiry):
			err = errors.Join(err, os.Remove(filepath.Join(w.dir, entry.Name())))
		case expiry.Before(next):
			next = expiry
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.lost(fmt.Errorf("deleting expired captures: %w", err))
	}
	return next
}
