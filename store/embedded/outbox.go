package embedded

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"mcplimit/store"
)

// outbox knows when each stored event is due. That is not written down, so after a restart all are due at once.
type outbox struct {
	mu sync.Mutex
	// due holds Unix nanoseconds, by the events' keys.
	due map[string]int64
}

func eventKey(event string) string {
	digest := sha256.Sum256([]byte(event))
	return string(digest[:len(store.Digest{})])
}

func (o *outbox) load(from shelf) error {
	return from.scan(eventsBucket, "", func(key, _ []byte) bool {
		o.due[string(key)] = 0
		return true
	})
}

// eventMark begins a record of the change log that is an event.
const eventMark = 'e'

// LogEvent lets an event that is on its way to AddEvents outlive a kill, and does not wait. The next
// process adds it, even if it has been delivered meanwhile. The log forgets it at the next flush.
func (s *Store) LogEvent(event string) {
	if log := s.counters.log; log != nil {
		log.appendLocked(append([]byte{eventMark}, event...), nil)
	}
}

// AddEvents implements store.Outbox.
func (s *Store) AddEvents(_ context.Context, now time.Time, events []string) (int, error) {
	o := &s.billing.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	room := max(store.MaxEvents-len(o.due), 0)
	edits := make([]edit, min(len(events), room))
	for i := range edits {
		edits[i] = edit{eventsBucket, eventKey(events[i]), events[i]}
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.key, b.key) }) // Both shelves insert these faster.
	if err := s.billing.shelf.write(edits...); err != nil {
		return 0, err
	}
	for _, e := range edits {
		o.due[e.key] = now.UnixNano()
	}
	return len(edits), nil
}

// TakeEvents implements store.Outbox.
func (s *Store) TakeEvents(_ context.Context, now, until time.Time, most int) (events []string, err error) {
	o := &s.billing.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range o.longestDueLocked(now, most) {
		err := s.billing.shelf.scan(eventsBucket, key, func(_, event []byte) bool {
			events = append(events, string(event))
			return false
		})
		if err != nil {
			return nil, err
		}
		o.due[key] = until.UnixNano()
	}
	return events, nil
}

// longestDueLocked returns the keys of the events that have been due longest, in order.
func (o *outbox) longestDueLocked(now time.Time, most int) (keys []string) {
	latest := now.UnixNano()
	for key, due := range o.due {
		if due > latest {
			continue
		}
		i, _ := slices.BinarySearchFunc(keys, due, func(key string, due int64) int { return cmp.Compare(o.due[key], due) })
		keys = slices.Insert(keys, i, key)
		if len(keys) > most {
			latest = o.due[keys[most]] - 1
			keys = keys[:most]
		}
	}
	return keys
}

// PostponeEvent implements store.Outbox.
func (s *Store) PostponeEvent(_ context.Context, event string, until time.Time) error {
	o, key := &s.billing.outbox, eventKey(event)
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, stored := o.due[key]; stored {
		o.due[key] = until.UnixNano()
	}
	return nil
}

// RemoveEvent implements store.Outbox.
func (s *Store) RemoveEvent(_ context.Context, event string) error {
	o, key := &s.billing.outbox, eventKey(event)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := s.billing.shelf.write(edit{eventsBucket, key, ""}); err != nil {
		return err
	}
	delete(o.due, key)
	return nil
}
