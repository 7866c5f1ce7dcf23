package exchange

import (
	"log/slog"
	"sync"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/store"
)

// This file shares among replicas what is learnt of tools from the lists that pass.

const (
	// keepLesson is how long the fleet knows a tool that no list has had again.
	keepLesson = 24 * time.Hour
	// lessonsPerHour bounds what a replica writes, since callers choose the paths of an endpoint with a wildcard.
	lessonsPerHour = 20_000
)

// lessonCount counts the lessons that have been shared in the current hour.
type lessonCount struct {
	mu    sync.Mutex
	hour  time.Time
	count int
}

func (c *lessonCount) allow(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if hour := now.Truncate(time.Hour); !hour.Equal(c.hour) {
		c.hour, c.count = hour, 0
	}
	c.count++
	return c.count <= lessonsPerHour
}

func (l toolList) lessonKey(tool string) store.Digest {
	return identity.Sum("tool", l.x.request.Policy.Name, l.x.request.Endpoint, tool)
}

// recall fetches what other replicas have learnt, as far as the request depends on it.
func (l toolList) recall(now time.Time) {
	e, q := l.x.engine, &l.x.request
	if e.Fleet == nil {
		return
	}
	for _, tool := range q.Doubts(now) {
		note, err := e.Fleet.Recall(l.lessonKey(tool))
		if err != nil {
			e.Observer.StoreFailed(now, err)
		}
		q.Learn(now, tool, note.Terms)
	}
}

// listWatcher implements policy.ListWatcher.
type listWatcher struct {
	toolList
	now time.Time
}

func (w listWatcher) Warn(problem, tool string) {
	w.x.engine.warn(w.now, problem, slog.String("policy", w.x.request.Policy.Name), slog.String("tool", rawjson.Clip(tool)))
}

func (w listWatcher) Share(tool, lesson string) {
	e := w.x.engine
	if e.Fleet != nil && e.lessons.allow(w.now) {
		e.Fleet.Remember(w.lessonKey(tool), lesson, keepLesson)
	}
}
