package service

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"mcplimit/internal/rescue"
)

const (
	// queuedLines is how many lines wait for a slow reader before further ones are lost.
	queuedLines = 4096
	// logFlushTime is how long a reader that has stalled may delay the exit.
	logFlushTime = 500 * time.Millisecond
)

// logQueue stands between the logger and its output, which may be a pipe that nobody reads. Whoever logs only queues
// the line, and so never waits. A line that finds the queue full, or that the output rejects, is counted and lost.
type logQueue struct {
	// log writes to this queue.
	log *slog.Logger

	output     io.Writer
	lines      chan []byte
	countLost  func()
	unreported atomic.Int64 // lost lines that the log itself has not yet told of
	closing    chan struct{}
	closed     chan struct{}
}

func newLogQueue(output io.Writer, format func(io.Writer) slog.Handler, countLost func()) *logQueue {
	q := &logQueue{
		output:    output,
		lines:     make(chan []byte, queuedLines),
		countLost: countLost,
		closing:   make(chan struct{}),
		closed:    make(chan struct{}),
	}
	q.log = slog.New(format(q))
	go q.run()
	return q
}

// Write queues one line. A slog handler calls it once for each record.
func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.lose()
	}
	return len(line), nil
}

func (q *logQueue) lose() {
	q.countLost()
	q.unreported.Add(1)
}

func (q *logQueue) run() {
	defer close(q.closed)
	for {
		select {
		case line := <-q.lines:
			q.deliver(line)
		case <-q.closing:
			for len(q.lines) > 0 {
				q.deliver(<-q.lines)
			}
			return
		}
	}
}

// deliver writes a line. Once the reader has caught up, it is told how many lines it missed.
func (q *logQueue) deliver(line []byte) {
	defer rescue.Recover()
	if _, err := q.output.Write(line); err != nil {
		q.lose()
		return
	}
	if len(q.lines) > 0 {
		return
	}
	if lost := q.unreported.Swap(0); lost > 0 {
		q.log.Error("log lines were lost, because standard error did not take them", "lines", lost)
	}
}

// close writes the lines that are queued, unless the output has stalled.
func (q *logQueue) close() {
	close(q.closing)
	select {
	case <-q.closed:
	case <-time.After(logFlushTime):
	}
}
