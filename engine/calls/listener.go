package calls

import (
	"math/rand/v2"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

const (
	// findAgain is how soon a resumed stream looks for its call a second time. It goes on looking, less and
	// less often: after a break in the network a client is back long before its disconnect is seen.
	findAgain = 250 * time.Millisecond
	// recheck is how often a listener looks whether the home has ended a call whose time is up.
	recheck = 100 * time.Millisecond
	// maxNotedID bounds the id of a call in the notes of its events.
	maxNotedID = 256
)

// Listener is a request that waits for the result of another: a resumed stream, or tasks/result. It keeps the
// call from being released, and learns when the call's time is up. It is not safe for concurrent use.
type Listener struct {
	registry *Registry
	scope    Scope
	name     uint64
	// from is the event that the stream was resumed from.
	from eventID
	// findAfter is how long it has last waited to look for the call again.
	findAfter time.Duration
	// key is zero until the call has been found, and after its result. call is the note that it was found by.
	key  store.Digest
	call Note

	lastByte, next time.Time
	// expires is when the call's time may be up, as far as the listener knows.
	expires time.Time
	refusal *refusal.Facts
	trail   trail
}

// Resume begins to listen for the call whose stream had an event. Tick must follow.
func (r *Registry) Resume(now time.Time, s *Scope, lastEventID string) *Listener {
	l := r.newListener(now, s)
	l.from = eventOf(lastEventID)
	return l
}

// Await begins to listen for the result of a task, for the request with this id. Tick must follow.
func (r *Registry) Await(now time.Time, s *Scope, task string, id mcp.ID) *Listener {
	l := r.newListener(now, s)
	l.key = s.taskKey(task)
	if s.Session != "" && len(task) <= maxHandle {
		l.call.id, l.call.task = id, task
	}
	return l
}

func (r *Registry) newListener(now time.Time, s *Scope) *Listener {
	return &Listener{registry: r, scope: *s, name: rand.Uint64(), lastByte: now, next: now} //nolint:gosec // It is no secret.
}

// ID returns the id of the call whose stream has been resumed, or "" if that is not known.
func (l *Listener) ID() mcp.ID {
	if l.from == (eventID{}) {
		return ""
	}
	return l.call.id
}

// Rules returns those of the result that the listener waits for.
func (l *Listener) Rules() Rules { return l.call.Rules }

// Refusal returns what Tick has returned if the call's time is up, and otherwise nil.
func (l *Listener) Refusal() *refusal.Facts { return l.refusal }

// Due returns when Tick is next needed, or the zero time.
func (l *Listener) Due() time.Time { return l.next }

// Expires returns when the call's time may be up, or the zero time.
func (l *Listener) Expires() time.Time { return l.expires }

// Heard notes that the stream has sent something.
func (l *Listener) Heard(now time.Time) { l.lastByte = now }

// Event notes the id of an event, from which the client could resume the stream again.
func (l *Listener) Event(id string) { l.trail.add(id) }

// find looks for the call of a resumed stream, and reports whether it is known.
func (l *Listener) find(now time.Time) bool {
	if l.key == (store.Digest{}) && l.call.id == "" && l.from != (eventID{}) {
		l.call = l.registry.recall(now, &l.scope, l.scope.eventKey(l.from))
		l.key, _ = l.scope.callKey(l.call.id)
		if l.call.task != "" {
			l.key, l.call.serial = l.scope.taskKey(l.call.task), 0
		}
	}
	return l.key != store.Digest{}
}

// taskOf returns the task whose result the response with this id is, or "". l may be nil.
func (l *Listener) taskOf(now time.Time, id mcp.ID) string {
	if l == nil || !l.find(now) || !l.call.id.Same(id) {
		return ""
	}
	return l.call.task
}

// Tick tells the call's home that somebody listens. It returns the refusal to send if the call's time is up.
func (l *Listener) Tick(now time.Time) *refusal.Facts {
	if l.next.IsZero() || now.Before(l.next) {
		return nil
	}
	l.next = time.Time{}
	if !l.find(now) {
		l.findAfter = min(max(2*l.findAfter, findAgain), listenRenewal)
		l.next = now.Add(l.findAfter)
		return nil
	}
	r, note := l.registry, l.note(now)
	if note.running && note.TimedOut(now) == nil {
		r.report(now, &l.scope, l.news(listening, now), sessionTime)
		note = l.note(now)
	}
	if f := note.TimedOut(now); f != nil {
		l.key, l.refusal = store.Digest{}, f
		return f
	}
	l.expires = note.deadline.due
	if note.running {
		l.next = now.Add(listenRenewal)
		if idle := note.deadline.idle; idle > 0 {
			l.expires = Sooner(l.expires, l.lastByte.Add(idle))
		}
	}
	if !l.expires.IsZero() {
		l.next = Sooner(l.next, later(l.expires, now.Add(recheck)))
	}
	return nil
}

// note returns the call's note. That of the event knows better if the call has timed out and its id been used again.
func (l *Listener) note(now time.Time) Note {
	if l.call.deadline.expired {
		return l.call
	}
	note := l.registry.recall(now, &l.scope, l.key)
	l.call.Rules = note.Rules
	return note
}

func (l *Listener) news(kind newsKind, now time.Time) *news {
	return &news{Kind: kind, Key: l.key, Serial: l.call.serial, Listener: l.name, Quiet: now.Sub(l.lastByte)}
}

// sawResult adds what the listener knows to the news of a result on its stream, and to the note of its id.
func (l *Listener) sawResult(now time.Time, n *news, note Note) Note {
	n.From = l.from
	if l.find(now) && l.key == n.Key {
		n.Serial = l.call.serial
		l.Done()
		if l.call.deadline.expired {
			note.deadline = l.call.deadline
		}
	}
	return note
}

// Done says that the result has passed, so that there is nothing left to listen for.
func (l *Listener) Done() { l.key, l.next = store.Digest{}, time.Time{} }

// Asked stops the call's clocks, because the server has made a request of the client on this stream.
// It returns false if the call is not known.
func (l *Listener) Asked(now time.Time, id mcp.ID) bool {
	if !l.find(now) {
		return false
	}
	n := l.news(askedOnStream, now)
	n.Question = questionOf(id)
	l.registry.report(now, &l.scope, n, sessionTime)
	return true
}

// Leave says that the stream has closed. disconnected is set if the client closed it.
func (l *Listener) Leave(now time.Time, disconnected bool) {
	if l.key == (store.Digest{}) {
		return
	}
	l.registry.noteEvents(now, &l.scope, &l.trail, l.call)
	n := l.news(notListening, now)
	n.Disconnected = disconnected
	l.Done()
	l.registry.report(now, &l.scope, n, 0)
}

// noteEvents writes the notes by which a stream that is resumed from one of these events finds a call.
func (r *Registry) noteEvents(now time.Time, s *Scope, t *trail, call Note) {
	if call.id == "" || len(call.id) > maxNotedID {
		return
	}
	n := Note{id: mcp.ID(strings.Clone(string(call.id))), serial: call.serial, task: strings.Clone(call.task)}
	if call.deadline.expired {
		n.Rules, n.deadline = call.Rules, call.deadline
	}
	for _, event := range t.noted() {
		r.save(now, s, s.eventKey(event), n, keepCall)
	}
}
