package fairshare

import (
	"sync"

	"mcplimit/store"
)

// MaxTurns is how many of one caller's requests may have or await a turn.
const MaxTurns = 32

// Turns lets each caller do one piece of slow work at a time, so that one caller takes one processor at most.
// The zero value is ready, and it is safe for concurrent use.
type Turns struct {
	mu    sync.Mutex
	lines map[store.Digest]*line
}

type line struct {
	// turn is held by the request that works.
	turn sync.Mutex
	// length counts that request and those that wait. Turns.mu guards it.
	length int
}

// Do waits for the caller's turn, and then calls work. If the caller's line is full, it returns false at once.
func (t *Turns) Do(caller store.Digest, work func()) bool {
	l := t.join(caller)
	if l == nil {
		return false
	}
	defer t.leave(caller, l)
	l.turn.Lock()
	defer l.turn.Unlock()
	work()
	return true
}

func (t *Turns) join(caller store.Digest) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[store.Digest]*line{}
	}
	l := t.lines[caller]
	if l == nil {
		l = &line{}
		t.lines[caller] = l
	}
	if l.length == MaxTurns {
		return nil
	}
	l.length++
	return l
}

func (t *Turns) leave(caller store.Digest, l *line) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.length--
	if l.length == 0 {
		delete(t.lines, caller)
	}
}
