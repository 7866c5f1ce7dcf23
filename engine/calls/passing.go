package calls

import (
	"slices"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file takes the messages that pass on one request and are about the call of another.
// Each method returns when the call's home has acted, so the caller's next call finds a slot free.

// Cancel acts on a caller's notifications/cancelled.
func (r *Registry) Cancel(now time.Time, s *Scope, id mcp.ID, who store.Digest) {
	key, ok := s.callKey(id)
	if !ok {
		return
	}
	n := &news{Kind: cancelledByCaller, Key: key, Who: who}
	if !r.deliver(now, n) && r.Fleet != nil && r.newest(key) == nil && r.recall(now, s, key).running {
		r.tell(now, n, homeTime)
	}
}

// CancelTask acts on a caller's tasks/cancel, before that is forwarded. The task runs on until the server says that it
// has ended. But a server may first answer tasks/result with an error result, which must not pass for a failure.
func (r *Registry) CancelTask(now time.Time, s *Scope, task string) {
	n := &news{Kind: cancelRequested, Key: s.taskKey(task)}
	if r.recall(now, s, n.Key).running {
		r.report(now, s, n, homeTime)
	}
}

// Polled takes the headers of a tasks/get that the server has answered with the task's state, and so has accepted.
// If the task's home is here, it goes on with their token, since its first may expire. No token goes to another replica.
func (r *Registry) Polled(s *Scope, task string, headers mcp.Headers) {
	if c := r.newest(s.taskKey(task)); c != nil {
		c.locked(func() {
			if c.state == Task {
				c.away.contact.renew(headers.Get("authorization"))
			}
		})
	}
}

// DeleteSession ends the calls of a session that the server has deleted.
func (r *Registry) DeleteSession(now time.Time, s *Scope) {
	r.announce(now, &news{Kind: sessionDeleted, Key: s.sessionKey(), Endpoint: s.Endpoint}, sessionTime)
}

func questionOf(id mcp.ID) question { return identity.Sum(id.Value()) }

// Asked stops the clocks of all calls in a session, because the server has made a request of
// the client on a stream that belongs to none of them.
func (r *Registry) Asked(now time.Time, s *Scope, id mcp.ID) {
	r.announce(now, &news{Kind: askedInSession, Key: s.sessionKey(), Question: questionOf(id)}, sessionTime)
}

// Answered lets the clocks run again, because the client has answered a request or the server has withdrawn it.
func (r *Registry) Answered(now time.Time, s *Scope, id mcp.ID) {
	r.announce(now, &news{Kind: questionAnswered, Key: s.sessionKey(), Question: questionOf(id)}, 0)
}

// Result takes a response that has come on another request's stream, and returns the note of its call.
// l is the stream's listener, or nil. If the call's time is up, the response must not be delivered.
func (r *Registry) Result(now time.Time, s *Scope, l *Listener, m *mcp.Reply, unread bool) Note {
	key, ok := s.callKey(m.ID)
	if !ok {
		return Note{}
	}
	n := resultNews(&rule.Result{At: now, Message: m, Unread: unread, Elsewhere: true}, OutcomeOf(m, !unread))
	n.Key = key
	note := r.recall(now, s, key)
	if n.Task.ID != "" && note.ToolResult {
		r.NoteTask(now, s, n.Task.ID, note.Rules)
	}
	if task := l.taskOf(now, m.ID); task != "" {
		l.Done()
		if note.running { // A rule covers tasks/result itself.
			n.From = l.from
			r.report(now, s, n, homeTime)
		}
		return r.TaskResult(now, s, task, n.result)
	}
	if l != nil {
		note = l.sawResult(now, n, note)
	}
	r.chargeElsewhere(now, s, n, &note)
	if note.TimedOut(now) != nil {
		return note
	}
	if note.running {
		r.reportEnd(now, s, n, &note)
	} else {
		r.clearDeadline(now, s, key, note, keepCall)
	}
	return note
}

// TaskState takes a message with a task's state, and returns the note of the task.
// If the task's time is up, the state must not be delivered as it is.
func (r *Registry) TaskState(now time.Time, s *Scope, m *mcp.Reply, state mcp.TaskState) Note {
	n := &news{Kind: statusPassed, Task: state}
	n.result, n.Settlement = resultOfTask(m)
	return r.reportTask(now, s, n)
}

// TasksListed takes a page of tasks/list, and ends the tasks that it shows to be over.
func (r *Registry) TasksListed(now time.Time, s *Scope, m *mcp.Reply) {
	// Each task of another replica takes a round trip. The polls of their homes end those past this number.
	const mostElsewhere = 32
	elsewhere := 0
	for _, state := range m.FinishedTasks() {
		if r.newest(s.taskKey(state.ID)) == nil {
			elsewhere++
			if r.Fleet == nil || elsewhere > mostElsewhere {
				continue
			}
		}
		r.reportTask(now, s, &news{Kind: statusPassed, Task: state})
	}
}

// TaskResult takes the answer to tasks/result, and returns the note of the task.
// If the task's time is up, the answer must not be delivered.
func (r *Registry) TaskResult(now time.Time, s *Scope, task string, result *rule.Result) Note {
	// An error may be the task's own, or one about this request. Only the task's status can tell.
	if result.Message.Error.Exists() {
		return r.TaskChanged(now, s, task)
	}
	return r.reportTask(now, s, &news{
		Kind: statusPassed, Task: mcp.TaskState{ID: task, Status: mcp.TaskCompleted}, Assumed: true,
		result:     &rule.Result{At: now, Message: result.Message, Unread: result.Unread, Elsewhere: true},
		Settlement: store.Settlement{Outcome: OutcomeOf(result.Message, false)},
	})
}

// TaskChanged has a task's home ask for its status, and returns the note of the task.
func (r *Registry) TaskChanged(now time.Time, s *Scope, task string) Note {
	return r.reportTask(now, s, &news{Kind: statusInDoubt, Task: mcp.TaskState{ID: task}})
}

func (r *Registry) reportTask(now time.Time, s *Scope, n *news) Note {
	n.Key = s.taskKey(n.Task.ID)
	note := r.recall(now, s, n.Key)
	r.chargeElsewhere(now, s, n, &note)
	late := note.TimedOut(now) != nil
	switch {
	case late && note.endedInTime(n.Task):
		r.clearDeadline(now, s, n.Key, note, keepTask)
		note.deadline = deadline{}
	case late:
	case note.running && n.Task.Final():
		latest := r.reportEnd(now, s, n, &note)
		if r.Fleet != nil && latest.running { // Its home may be dead.
			r.clearDeadline(now, s, n.Key, latest, keepTask)
		}
	case note.running:
		r.report(now, s, n, 0)
	case n.Task.Final():
		r.clearDeadline(now, s, n.Key, note, keepTask)
	}
	return note
}

// reportEnd tells a call's home of its end, and adds the warnings of its settlement to the note.
// It returns the note as the home has left it.
func (r *Registry) reportEnd(now time.Time, s *Scope, n *news, note *Note) (latest Note) {
	r.report(now, s, n, homeTime)
	latest = r.recall(now, s, n.Key)
	for _, warning := range latest.Warnings {
		if !slices.Contains(note.Warnings, warning) {
			note.Warnings = append(slices.Clip(note.Warnings), warning)
		}
	}
	return latest
}

// clearDeadline notes that a call which has no home has ended in time, so that its result can be fetched again later.
func (r *Registry) clearDeadline(now time.Time, s *Scope, key store.Digest, n Note, keep time.Duration) {
	if n.deadline.Limit != nil || n.running {
		n.deadline, n.running = deadline{}, false
		r.save(now, s, key, n, keep)
	}
}
