package calls

import (
	"encoding/gob"
	"slices"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rescue"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file carries news to a call's home, and has the call act on it there.

const (
	// homeTime is how long a request waits for another replica to act on news of a call that is known to run.
	homeTime = time.Second
	// sessionTime is the same for news of a session, which most often has no call.
	sessionTime = 50 * time.Millisecond
	// maxSharedAnswer is the largest answer that is sent to other replicas, since all of them get it.
	maxSharedAnswer = 16 << 10
)

type newsKind uint8

// The kinds of news. Their numbers pass between replicas.
const (
	// Of a call or a task.
	resultPassed newsKind = iota + 1
	statusPassed
	statusInDoubt
	cancelledByCaller
	idReused
	listening
	notListening
	askedOnStream
	// Of all calls in a session.
	askedInSession
	questionAnswered
	sessionDeleted
	// Of a task again.
	cancelRequested
)

// news is something that has passed on a request other than the call's own.
type news struct {
	Kind newsKind
	// Key is that of a call, a task or a session.
	Key store.Digest
	// Serial is that of the call whose stream has been resumed, if that is known. From is the event it was resumed from.
	Serial uint64
	From   eventID
	// Listener names who listens. Quiet is how long they have received nothing.
	Listener     uint64
	Quiet        time.Duration
	Disconnected bool

	Who        store.Digest
	Endpoint   string
	Question   question
	Task       mcp.TaskState
	Settlement store.Settlement
	// Assumed is set if the task's status is only inferred from its result.
	Assumed bool
	// result is for the call's own limits to see. It does not pass between replicas.
	result *rule.Result
	// tab is the call's, from its note. It does not pass either.
	tab *rule.Tab
}

// deliver gives news to the calls here that it is about, and reports whether one of them has acted on it.
func (r *Registry) deliver(now time.Time, n *news) (acted bool) {
	for _, c := range r.find(n) {
		c.locked(func() { acted = c.hear(now, n) || acted })
		if acted && n.Kind < askedInSession {
			break
		}
	}
	return acted
}

// tell gives news to the other replicas, and waits for at most the given time until one has acted on it.
func (r *Registry) tell(now time.Time, n *news, within time.Duration) {
	if r.Fleet == nil {
		return
	}
	if len(n.Settlement.Answer) > maxSharedAnswer {
		n.Settlement.Answer = ""
	}
	var message strings.Builder
	_ = gob.NewEncoder(&message).Encode(n) // It has only plain data.
	if err := r.Fleet.Tell(message.String(), within); err != nil {
		r.Observer.StoreFailed(now, err)
	}
}

// report gives news of a running call to its home, wherever that is.
func (r *Registry) report(now time.Time, s *Scope, n *news, within time.Duration) {
	if r.deliver(now, n) || r.Fleet == nil || r.newest(n.Key) != nil {
		return
	}
	if n.result != nil {
		s.Policy.Settle(n.result, &n.Settlement)
		n.tab.Refund(n.result, &n.Settlement) // Only the tab knows which override applies.
	}
	r.tell(now, n, within)
}

// announce gives news of a session to every replica.
func (r *Registry) announce(now time.Time, n *news, within time.Duration) {
	r.deliver(now, n)
	r.tell(now, n, within)
}

// Heard takes what another replica has told, and reports whether a call here has acted on it.
func (r *Registry) Heard(message string) (acted bool) {
	defer rescue.Recover()
	var n news
	if gob.NewDecoder(strings.NewReader(message)).Decode(&n) != nil {
		return false
	}
	return r.deliver(r.Clock.Now(), &n)
}

// hear acts on news, and reports whether it was about this call. It needs Call.mu.
func (c *Call) hear(now time.Time, n *news) bool {
	if c.state == Ended || n.Serial != 0 && n.Serial != c.serial {
		return false
	}
	switch n.Kind {
	case resultPassed:
		return c.hearResult(now, n)
	case statusPassed, statusInDoubt:
		return c.hearStatus(now, n)
	case cancelledByCaller:
		if c.spec.Who == (store.Digest{}) || c.spec.Who != n.Who || c.state == Waiting && !c.spec.Interrupts {
			return false
		}
		c.interrupt(now, Ending{Cancelled: c.spec.Interrupts})
	case cancelRequested:
		if c.state != Task {
			return false
		}
		c.away.task.cancelling = true
	case idReused:
		c.superseded.Store(true)
	case listening, notListening:
		return c.hearListener(now, n)
	case askedOnStream, askedInSession:
		c.ask(now, n.Question)
	case questionAnswered:
		return c.answer(now, n.Question)
	case sessionDeleted:
		// Another server behind the same policy knows nothing of this call.
		if n.Endpoint != c.spec.Endpoint || c.state == Waiting {
			return false
		}
		if c.state == Task { // The server may go on with it, and give its result to another session.
			c.end(now, store.Settlement{Outcome: store.Abandoned}, overdue)
		} else {
			c.interrupt(now, Ending{Cancelled: c.spec.Interrupts})
		}
	}
	return true
}

// hearResult acts on a result with the call's id. Servers replay results, so it may be that of an earlier call
// with the same id, by which a caller could free the slot of one that still runs.
func (c *Call) hearResult(now time.Time, n *news) bool {
	if c.state != Attached && c.state != Detached {
		return false
	}
	resumed := n.From != eventID{}
	own := n.Serial == c.serial || resumed && slices.Contains(c.trail.events, n.From)
	if !own && (c.history.used || resumed && !c.trail.gaps) {
		return false
	}
	c.finish(now, n, !own && n.Settlement.Outcome != store.Succeeded)
	return true
}

func (c *Call) hearStatus(now time.Time, n *news) bool {
	switch {
	case c.state != Task:
		return false
	case n.Assumed && n.Settlement.Outcome == store.Failed && c.away.task.cancelling:
		c.poll() // A cancelled task has an error result too, and must not be refunded.
	case n.Kind == statusPassed:
		c.takeStatus(now, n.Task, n.result, n.Settlement)
	default:
		c.poll()
	}
	return true
}

func (c *Call) hearListener(now time.Time, n *news) bool {
	if c.state == Task {
		c.away.task.polled = now // A request that waits for the result is as good as a poll.
		return true
	}
	if c.state != Detached {
		return false
	}
	a := c.away
	switch {
	case n.Kind == listening:
		a.listener, a.heardUntil = n.Listener, now.Add(listenLease)
		c.watch.heard(now.Add(-n.Quiet))
		if limit, due := c.watch.first(rule.IdleClock); limit.Limit != nil && !now.Before(due) {
			c.expire(now, limit)
		}
	case n.Listener != a.listener: // Another has taken its place.
	case n.Disconnected && c.spec.CancelOnDisconnect:
		c.cancelForDisconnect(now)
	default:
		a.heardUntil = now
	}
	c.advance(now)
	return true
}

// Asked stops the call's clocks, because the server has made a request of the client on the call's stream.
func (c *Call) Asked(now time.Time, id mcp.ID) {
	c.locked(func() { c.ask(now, questionOf(id)) })
}

func (c *Call) ask(now time.Time, q question) {
	if !c.hasLimits() || c.state == Waiting || c.state >= Cancelling {
		return
	}
	if !c.watch.ask(now, q) {
		return
	}
	if q != taskInput {
		c.identify()
		c.registry.registerQuestion(c, q)
	}
	c.moveDeadline(now)
}

// answer reports whether the call was waiting for this answer.
func (c *Call) answer(now time.Time, q question) bool {
	if !c.watch.answer(now, q) {
		return false
	}
	c.registry.unregisterQuestion(c, q)
	c.watch.answer(now, taskInput) // The next status says whether the task needs more.
	c.moveDeadline(now)
	return true
}

// moveDeadline tells all who go by the call's deadline that it has changed.
func (c *Call) moveDeadline(now time.Time) {
	c.saveIfItMatters(now)
	c.publishDue()
	c.spec.Wake()
	c.advance(now)
}
