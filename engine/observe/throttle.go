package observe

import (
	"sync"
	"time"
)

// linesPerSecond is the most that one Throttle lets through.
const linesPerSecond = 200

// Throttle keeps a flood of requests from becoming a flood of log lines. The
// zero value is ready, and it is safe for concurrent use.
type Throttle struct {
	mu     sync.Mutex
	second int64
	count  int
}

// Allow reports whether one more line may be logged now.
func (t *Throttle) Allow(now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Unix() != t.second {
		t.second, t.count = now.Unix(), 0
	}
	t.count++
	return t.count <= linesPerSecond
}
