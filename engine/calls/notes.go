package calls

import (
	"cmp"
	"strings"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/store"
)

// This file keeps and finds notes. Any of them may be forgotten: the policy's largest budget then applies.

// How long a notebook keeps a note, beyond any deadline in it.
const (
	// keepUnwatched is for a call whose end will not be seen.
	keepUnwatched = 10 * time.Minute
	keepCall      = time.Hour
	keepTask      = 24 * time.Hour
)

// keptNote is a note in memory. One that was read back from a notebook is only text until it is needed.
type keptNote struct {
	Note
	text string
}

// Restore takes back a note that an earlier process wrote to the Notebook.
func (r *Registry) Restore(key store.Digest, text string) {
	r.notes.Update(key, key, func(kept *keptNote) { *kept = keptNote{text: text} })
}

func (k *keptNote) read(s *Scope) Note {
	if k.text == "" {
		return k.Note
	}
	n := decodeNote(s.Policy, k.text)
	// Its home is gone, so it has ended without a result.
	n.running, n.unanswered = false, n.pending()
	return n
}

// keep holds a note in memory, and returns it as it is held. The budgets of an earlier note
// under the key stay, so that reusing an id does not lift the budget on the earlier result.
func (r *Registry) keep(s *Scope, key store.Digest, n Note) Note {
	n.Known, n.Tool = true, strings.Clone(rawjson.Clip(n.Tool))
	return r.notes.Update(s.Caller, key, func(kept *keptNote) {
		earlier := kept.read(s)
		n.Rules, n.unanswered = n.With(earlier.Rules), n.unanswered || earlier.unanswered
		n.task = cmp.Or(n.task, earlier.task) // Both the listener and the call of a tasks/result note its events.
		*kept = keptNote{Note: n}
	}).Note
}

// save keeps a note, and writes it to the notebook too.
func (r *Registry) save(now time.Time, s *Scope, key store.Digest, n Note, keep time.Duration) {
	n = r.keep(s, key, n)
	if r.Notebook != nil {
		r.Notebook.Remember(key, n.encode(s.Policy), keep+max(n.deadline.due.Sub(now), 0))
	}
}

// recall returns all that is known under a key, here and at other replicas.
func (r *Registry) recall(now time.Time, s *Scope, key store.Digest) Note {
	n, home := r.recallHere(s, key)
	if r.Fleet == nil {
		return n
	}
	shared, err := r.Fleet.Recall(key)
	if err != nil {
		r.Observer.StoreFailed(now, err)
	}
	return merge(s, n, home, shared)
}

// recallHere returns what this replica knows under a key, and whether it is the home of a call with that key.
func (r *Registry) recallHere(s *Scope, key store.Digest) (n Note, home bool) {
	kept, _ := r.notes.Get(key)
	n, home = kept.read(s), r.newest(key) != nil
	n.running = home
	return n, home
}

// merge adds the fleet's note to this replica's. The fleet's is the later one, except at the call's home.
func merge(s *Scope, own Note, home bool, shared store.Note) Note {
	n := own
	if shared.Terms != "" {
		theirs := decodeNote(s.Policy, shared.Terms)
		if !home && !own.deadline.expired {
			n = theirs
		}
		n.Rules, n.Known = theirs.With(own.Rules), true
		n.unanswered = own.unanswered || theirs.unanswered
	}
	n.running = n.running || home || shared.Taken
	n.unanswered = n.unanswered || shared.Unanswered
	return n
}

// OfCall returns the note of the call with an id.
func (r *Registry) OfCall(now time.Time, s *Scope, id mcp.ID) Note {
	key, ok := s.callKey(id)
	if !ok {
		return Note{}
	}
	return r.recall(now, s, key)
}

// OfTask returns the note of a task.
func (r *Registry) OfTask(now time.Time, s *Scope, task string) Note {
	return r.recall(now, s, s.taskKey(task))
}

// NoteTask keeps the rules for the result of a task, unless the task is known.
func (r *Registry) NoteTask(now time.Time, s *Scope, task string, rules Rules) {
	key := s.taskKey(task)
	if here, _ := r.recallHere(s, key); !here.Known && !r.recall(now, s, key).Known {
		r.save(now, s, key, Note{Rules: rules}, keepTask)
	}
}

// Retain keeps the note of a call for longer, because its result was over a budget. The server may
// replay that result, and a forgotten id could be used again for a tool that has no budget. It does not wait.
func (r *Registry) Retain(now time.Time, s *Scope, id mcp.ID) {
	key, ok := s.callKey(id)
	if n, home := r.recallHere(s, key); ok && n.Known && !home {
		r.save(now, s, key, n, keepTask)
	}
}

// InUse reports whether a request with this id could be taken for a call that has limits.
func (r *Registry) InUse(now time.Time, s *Scope, id mcp.ID) bool {
	n := r.OfCall(now, s, id)
	return n.running || n.unanswered && (n.Enforced() || n.List)
}

// Handle returns the result that announced the task which runs under a claim's key, or "".
func (r *Registry) Handle(now time.Time, s *Scope, claim *store.Claim) string {
	if claim.State != store.Running && claim.State != store.Unknown {
		return ""
	}
	return r.recall(now, s, handleKey(claim.Key)).handle
}
