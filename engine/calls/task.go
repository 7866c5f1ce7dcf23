package calls

import (
	"cmp"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file follows a call that has become a task. All its methods need Call.mu.

const (
	// pollAfter is how long a task may go without a poll before its home asks the server.
	pollAfter = time.Minute
	// lastPollTime is how long the server has to say that a task has finished, once its time is up.
	lastPollTime = 2 * time.Second
	// maxHandle bounds the handle that is kept for a retry under an idempotency key, and the id of a task.
	maxHandle = 4 << 10
)

// task is what the home knows of a task.
type task struct {
	id string
	// handle is the result that announced the task, if the call has an idempotency key to store it under.
	handle  string
	created time.Time
	// ttl is 0 if the server keeps the task for good.
	ttl time.Duration
	// polled is when its status last passed. polling is set while the home's own poll is under way.
	polled  time.Time
	polling bool
	// lastPoll is when the poll at the deadline began.
	lastPoll time.Time
	// cancelling is set once its caller has sent tasks/cancel.
	cancelling bool
}

// becomeTask moves the call from its id to that of its task.
func (c *Call) becomeTask(now time.Time, state mcp.TaskState, handle string, doubtful bool) {
	last := c.note()
	last.running, last.deadline = false, deadline{}
	c.leaveKey(now, last)()

	hasRoom := c.moveAway()
	c.state, c.key, c.history = Task, c.spec.taskKey(state.ID), history{}
	c.away.task = task{id: strings.Clone(state.ID), created: now, polled: now}
	var session store.Digest
	if c.spec.Session != "" {
		session = c.spec.sessionKey()
	}
	c.registry.register(c, session)
	if len(c.spec.Plan.Claims) > 0 && len(handle) <= maxHandle && !doubtful {
		c.away.task.handle = strings.Clone(handle)
		c.noteHandle(now, c.away.task.handle)
	}
	if !hasRoom {
		c.refuseRoom(now)
		return
	}
	c.save(now, c.note())
	c.registry.recall(now, &c.spec.Scope, c.key) // This waits for the note, which the caller's next request may need elsewhere.
	c.takeStatus(now, state, nil, store.Settlement{Outcome: store.Succeeded})
	c.applyReview(now)
}

// refuseRoom ends a task that there is no memory to follow. Its slots linger, so that a flood of tasks gains nothing.
func (c *Call) refuseRoom(now time.Time) {
	c.spec.Plan = lingering(c.spec.Plan, func(*rule.Limit) time.Duration { return pollAfter })
	c.away.task.handle = "" // Its note stays, and goes on answering retries.
	c.settle(now, store.Settlement{Outcome: store.Abandoned})
	c.giveUp(now)
}

// noteHandle lets a retry under the call's idempotency keys get the same task, while those are still held.
func (c *Call) noteHandle(now time.Time, handle string) {
	for i := range c.spec.Plan.Admission.Claims {
		key := handleKey(c.spec.Plan.Admission.Claims[i].Key)
		c.registry.save(now, &c.spec.Scope, key, Note{handle: handle}, keepTask)
	}
}

// forgetHandle follows the settlement, after which the store knows what a retry gets.
func (c *Call) forgetHandle(now time.Time) {
	if c.away != nil && c.away.task.handle != "" {
		c.noteHandle(now, "")
	}
}

// takeStatus acts on what the server says of the task. If the task is completed, s says how, and r, unless it
// is nil, is the result that the limits have still to see.
func (c *Call) takeStatus(now time.Time, state mcp.TaskState, r *rule.Result, s store.Settlement) {
	t := &c.away.task
	switch state.Status {
	case mcp.TaskCompleted:
		s.Answer = t.handle // A retry gets the same task.
	case mcp.TaskFailed:
		s.Outcome, r = store.Failed, cmp.Or(r, &rule.Result{Elsewhere: true, Unexplained: !state.HasError})
	case mcp.TaskCancelled:
		s = store.Settlement{Outcome: store.Abandoned}
	default:
		t.polled, t.ttl = now, state.TTL
		if state.Status == mcp.TaskInputRequired {
			c.ask(now, taskInput)
		} else {
			c.answer(now, taskInput)
		}
		c.advance(now)
		return
	}
	if r != nil {
		c.spec.Plan.Settle(r, &s)
	}
	if s.Outcome == store.Failed { // Its result can still be fetched, and must not correct what is refunded.
		c.spec.Rules.Tab = c.spec.Rules.Tab.Refunded(&s)
	}
	c.end(now, s, answered)
}

// advanceTask returns when to look again, or the zero time if there is nothing left to wait for.
func (c *Call) advanceTask(now time.Time) (next time.Time) {
	t := &c.away.task
	if t.ttl > 0 {
		next = t.created.Add(t.ttl)
		if !now.Before(next) {
			return time.Time{}
		}
	}
	limit, due := c.watch.first(rule.TaskClock)
	if limit.Limit != nil && !now.Before(due) {
		return c.expireTask(now, limit)
	}
	t.lastPoll = time.Time{} // It may have shown that the clock stands still.
	if c.unsettled && !t.polling && !now.Before(t.polled.Add(pollAfter)) && !c.poll() {
		c.release(now)
	}
	switch {
	case c.unsettled && !t.polling:
		return Sooner(Sooner(next, due), t.polled.Add(pollAfter))
	case c.unsettled:
		return Sooner(Sooner(next, due), now.Add(pollAfter)) // The poll's end comes first.
	case limit.Limit != nil:
		return Sooner(next, due)
	}
	return time.Time{}
}

// expireTask ends a task whose time is up. It may have finished unseen, so the server is asked first.
func (c *Call) expireTask(now time.Time, limit rule.Timeout) (next time.Time) {
	t := &c.away.task
	if t.lastPoll.IsZero() {
		t.lastPoll = now
		c.poll()
	}
	if until := t.lastPoll.Add(lastPollTime); t.polling && now.Before(until) {
		return until
	}
	c.expire(now, limit)
	return time.Time{}
}

// poll asks the server for the task's status, and reports whether an answer is to be expected.
func (c *Call) poll() bool {
	t := &c.away.task
	if t.polling {
		return true
	}
	t.polling = c.send(mcp.TasksGet, t.id, "", func(now time.Time, reply string) {
		t.polling = false
		if c.state != Task {
			return
		}
		m := mcp.ParseReply(reply)
		state := m.TaskState()
		if state.ID != t.id {
			c.release(now)
			c.advance(now)
			return
		}
		r, s := resultOfTask(&m)
		if r != nil {
			c.chargeAside(now, c.spec.Rules.Tab.FinalCosts(r, s.Outcome))
		}
		c.takeStatus(now, state, r, s)
	})
	return t.polling
}

// resultOfTask returns the result inside a task's state, or nil if it has none, and how that ends the call.
func resultOfTask(m *mcp.Reply) (*rule.Result, store.Settlement) {
	if at, _ := m.TaskResult(); at == nil {
		return nil, store.Settlement{Outcome: store.Succeeded}
	}
	finished := m.Finished()
	return &rule.Result{Message: &finished, Elsewhere: true}, store.Settlement{Outcome: OutcomeOf(&finished, false)}
}
