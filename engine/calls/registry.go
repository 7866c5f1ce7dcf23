package calls

import (
	"sync"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/engine/observe"
	"mcplimit/engine/upstream"
	"mcplimit/store"
)

// Clock gives the time to calls that no exchange carries.
type Clock interface {
	// After calls due, on any goroutine but never before it returns, when d has passed, unless stop is called first.
	After(d time.Duration, due func()) (stop func())
	Now() time.Time
}

// Sender sends mcplimit's own messages to a server, as upstream.Sender does.
type Sender interface {
	// Send does not wait. Unless it returns false it calls done once, in bounded time and never before it returns.
	Send(m *upstream.Message, done func(reply string, err error)) bool
}

// Config is what a Registry works with.
type Config struct {
	Store store.Store
	// Fleet is nil unless replicas share the store, and Notebook if notes end with the process.
	Fleet    store.Fleet
	Notebook store.Notebook
	// Sender is nil if nothing can be sent to servers.
	Sender   Sender
	Clock    Clock
	Observer observe.Observer
	// MaxHeld bounds the memory of detached calls and tasks.
	MaxHeld int64
	// Freed is told of each counter of a call that has been settled.
	Freed func(counter store.Key)
}

// Registry has the calls whose home is this process. Set its Config before its first
// use; it is then safe for concurrent use.
type Registry struct {
	Config

	notes  fairshare.Recent[keptNote]
	memory fairshare.Pool

	mu sync.Mutex
	// byKey has calls under their id and tasks under theirs. bySession has every
	// call, under the zero key if it has no session.
	byKey, bySession index
	// byQuestion has the calls that wait for the client's answer. So an answer costs nothing for a session's other calls.
	byQuestion index
}

// register enters a call under its key, if it has one, and under its session's.
func (r *Registry) register(c *Call, session store.Digest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil {
		r.byKey, r.bySession, r.byQuestion = index{}, index{}, index{}
	}
	if c.key != (store.Digest{}) {
		r.byKey.put(&c.byKey, c.key, c)
	}
	r.bySession.put(&c.bySession, session, c)
}

func (r *Registry) unregister(c *Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byKey.remove(&c.byKey)
	r.bySession.remove(&c.bySession)
	for _, e := range c.byQuestion {
		r.byQuestion.remove(e)
	}
}

// registerQuestion lets the answer to a question find a call. It needs Call.mu.
func (r *Registry) registerQuestion(c *Call, q question) {
	key, e := questionKey(c.spec.sessionKey(), q), &entry{}
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.byQuestion == nil {
		c.byQuestion = map[question]*entry{}
	}
	c.byQuestion[q] = e
	r.byQuestion.put(e, key, c)
}

func (r *Registry) unregisterQuestion(c *Call, q question) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := c.byQuestion[q]; e != nil {
		r.byQuestion.remove(e)
		delete(c.byQuestion, q)
	}
}

// newest returns the latest call under a key, or nil.
func (r *Registry) newest(key store.Digest) *Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byKey[key]; e != nil {
		return e.call
	}
	return nil
}

// hasOlder reports whether an earlier call with the same key is still here.
func (r *Registry) hasOlder(c *Call) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return c.byKey.older != nil
}

// markSuperseded marks the calls under a key, but for one. Those before a marked one have been marked with it.
func (r *Registry) markSuperseded(key store.Digest, but *Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for e := r.byKey[key]; e != nil; e = e.older {
		if e.call != but && e.call.superseded.Swap(true) {
			return
		}
	}
}

// find returns the calls that some news may be about, the newest first.
func (r *Registry) find(n *news) []*Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n.Kind == questionAnswered {
		return r.byQuestion.appendCalls(nil, questionKey(n.Key, n.Question))
	}
	return r.bySession.appendCalls(r.byKey.appendCalls(nil, n.Key), n.Key)
}

func (r *Registry) all() (calls []*Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.bySession {
		calls = r.bySession.appendCalls(calls, key)
	}
	return calls
}

// Close releases the calls that no exchange carries, since no process will follow them any further.
func (r *Registry) Close(now time.Time) {
	// A shared store takes many settlements in one round trip, if they come together.
	const atOnce = 256
	var closing sync.WaitGroup
	room := make(chan struct{}, atOnce)
	for _, c := range r.all() {
		room <- struct{}{}
		closing.Go(func() {
			defer func() { <-room }()
			c.inBackground(func(time.Time) {
				if c.state != Waiting && c.state != Attached {
					c.giveUp(now)
				}
			})
		})
	}
	closing.Wait()
}
