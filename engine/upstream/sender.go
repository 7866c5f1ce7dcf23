package upstream

import (
	"context"
	"net/http"
	"sync"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rescue"
	"mcplimit/store"
)

const (
	workersPerCaller = 8
	// maxRequests bounds the requests of all callers that are under way.
	maxRequests = 256
	// maxQueued bounds the bytes of all messages that wait.
	maxQueued = 64 << 20
	// messageBytes is about what a message takes besides its text.
	messageBytes = 1 << 10
	// requestTime is how long a server has to answer, and queueTime how long a message may wait to be sent.
	requestTime = 5 * time.Second
	queueTime   = 30 * time.Second
)

// Message is one JSON-RPC message for a server.
type Message struct {
	// Server is an address that ParseAddress accepts.
	Server string
	Caller store.Digest
	// Headers come from the function Headers. Method and Name are for the headers that repeat the body.
	Headers      mcp.Headers
	Method, Name string
	Body         string
}

// Sender sends messages. Set Report before its first use; it is then safe for concurrent use.
type Sender struct {
	// Report is told the outcome of each message.
	Report func(m *Message, err error)

	memory fairshare.Pool

	mu       sync.Mutex
	queues   map[store.Digest]*queue
	clients  map[string]*http.Client
	requests chan struct{}
}

type queue struct {
	waiting []*job
	workers int
}

type job struct {
	*Message
	done    func(reply string, err error)
	memory  fairshare.Hold
	expires time.Time
}

// Send queues a message, and reports whether there was room for it. If there was, done is called once on
// another goroutine, with the server's JSON-RPC response if it gave one. done must not panic.
func (s *Sender) Send(m *Message, done func(reply string, err error)) bool {
	j := &job{Message: m, done: done, expires: time.Now().Add(queueTime)}
	size := messageBytes + len(m.Body)
	for _, h := range m.Headers {
		size += len(h.Name) + len(h.Value)
	}
	if err := s.memory.Hold(&j.memory, m.Caller, int64(size), maxQueued); err != nil {
		s.Report(m, err)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		s.queues, s.requests = map[store.Digest]*queue{}, make(chan struct{}, maxRequests)
	}
	q := s.queues[m.Caller]
	if q == nil {
		q = &queue{}
		s.queues[m.Caller] = q
	}
	q.waiting = append(q.waiting, j)
	if q.workers < workersPerCaller {
		q.workers++
		go s.work(m.Caller, q)
	}
	return true
}

func (s *Sender) work(caller store.Digest, q *queue) {
	for j := s.next(caller, q); j != nil; j = s.next(caller, q) {
		reply, err := s.run(j)
		j.memory.Free()
		s.Report(j.Message, err)
		j.done(reply, err)
	}
}

// next returns a caller's next message. If there is none it returns nil, and counts the worker as gone.
func (s *Sender) next(caller store.Digest, q *queue) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(q.waiting) == 0 {
		q.workers--
		if q.workers == 0 {
			delete(s.queues, caller)
		}
		return nil
	}
	j := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	return j
}

func (s *Sender) run(j *job) (reply string, err error) {
	defer rescue.Recover()
	queued, stop := context.WithDeadline(context.Background(), j.expires)
	defer stop()
	if err := queued.Err(); err != nil {
		return "", err
	}
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	case <-queued.Done():
		return "", queued.Err()
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTime)
	defer cancel()
	return s.post(ctx, j.Message)
}
