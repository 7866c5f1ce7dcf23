package calls

import (
	"encoding/json"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// Note is what any request can learn of a call or a task.
type Note struct {
	Rules
	// Known is false for a call that has been forgotten, or was never seen.
	Known bool

	// running is set while the call has a home that wants news of it.
	running bool
	// unanswered is set for good once a call with this id has ended without a result.
	unanswered bool
	deadline   deadline
	// The note of an event says whose it is. serial tells apart calls that had the same id.
	// The note of a call has a serial only if its id has been used before.
	id     mcp.ID
	serial uint64
	// task is in the note of an event if its request waits for the result of that task.
	task string
	// handle is the result with which the server announced a task.
	handle string
}

// deadline is the time limit that ends a call first. Its Limit is nil if there is none.
type deadline struct {
	rule.Timeout
	due time.Time
	// expired is set when the home has ended the call for this limit.
	expired bool
	// idle is the call's shortest idle limit, or 0. Only whoever listens can tell when that is up.
	idle time.Duration
}

// TimedOut returns the refusal that stands for the call's result if its time is up, and otherwise nil.
func (n *Note) TimedOut(now time.Time) *refusal.Facts {
	d := &n.deadline
	due := d.due
	if n.running && d.Clock == rule.TaskClock {
		due = due.Add(2 * lastPollTime) // Its home first asks the server whether it has finished in time.
	}
	if d.Limit == nil || !d.expired && now.Before(due) {
		return nil
	}
	f := d.Expired()
	f.Tool = n.Tool
	return f
}

// endedInTime reports whether the server's dates show that a task has ended within its limit. They
// count only where the task's home has not ended it, as when that has been restarted.
func (n *Note) endedInTime(state mcp.TaskState) bool {
	return state.Final() && !n.deadline.expired && state.Took > 0 && state.Took <= n.deadline.After
}

// pending reports whether the server may still send a result under the note's id.
func (n *Note) pending() bool { return n.running || n.unanswered }

// storedNote is a Note as a store keeps it, which is part of the store's format.
// Members may be added, since every release ignores those that it does not know.
type storedNote struct {
	Tool       string            `json:"t,omitempty"`
	ToolResult bool              `json:"r,omitempty"`
	List       bool              `json:"l,omitempty"`
	Budgets    []storedBudget    `json:"b,omitempty"`
	Allowance  *storedAllowance  `json:"g,omitempty"`
	Tab        *policy.StoredTab `json:"c,omitempty"`
	Warnings   []string          `json:"m,omitempty"`
	Running    bool              `json:"w,omitempty"`
	Unanswered bool              `json:"u,omitempty"`
	Deadline   *storedDeadline   `json:"d,omitempty"`
	Idle       time.Duration     `json:"q,omitempty"`
	ID         mcp.ID            `json:"i,omitempty"`
	Serial     uint64            `json:"s,omitempty"`
	Handle     string            `json:"h,omitempty"`
	Task       string            `json:"k,omitempty"`
}

type storedBudget struct {
	Rule     string `json:"r"`
	Override int    `json:"o,omitempty"` // from 1
	Bytes    int    `json:"n"`
	Cursor   string `json:"c,omitempty"`
}

type storedAllowance struct {
	Rule      string        `json:"r"`
	Limit     int64         `json:"l"`
	Remaining int64         `json:"n"`
	Reset     int64         `json:"t"` // Unix milliseconds
	Window    time.Duration `json:"w"`
}

type storedDeadline struct {
	Rule     string        `json:"r"`
	Override int           `json:"o,omitempty"` // from 1
	Clock    rule.Clock    `json:"c,omitempty"`
	After    time.Duration `json:"a"`
	Due      int64         `json:"t"` // Unix milliseconds
	Expired  bool          `json:"x,omitempty"`
}

func (n *Note) encode(p *policy.Policy) string {
	s := storedNote{
		Tool: rawjson.Clip(n.Tool), ToolResult: n.ToolResult, List: n.List,
		Running: n.running, Unanswered: n.unanswered, Idle: n.deadline.idle,
		ID: n.id, Serial: n.serial, Handle: n.handle, Task: n.task,
		Tab: p.StoreTab(n.Tab), Warnings: n.Warnings,
	}
	for i := range n.Budgets {
		b := &n.Budgets[i]
		s.Budgets = append(s.Budgets, storedBudget{b.Rule, p.Override(b.Limit), b.Bytes, b.CursorArgument()})
	}
	if a := &n.Allowance; a.Rule != "" {
		s.Allowance = &storedAllowance{a.Rule, a.Limit, a.Remaining, a.Reset.UnixMilli(), a.Window}
	}
	if d := &n.deadline; d.Limit != nil {
		s.Deadline = &storedDeadline{d.Rule, p.Override(d.Limit), d.Clock, d.After, d.due.UnixMilli(), d.expired}
	}
	text, _ := json.Marshal(&s) // It has only strings and numbers.
	return rawjson.String(text)
}

// decodeNote reads a note under this replica's version of the policy. Where that no longer has one
// of the note's budgets, its largest applies. Where it no longer has the time limit, none does.
func decodeNote(p *policy.Policy, text string) Note {
	var s storedNote
	if json.Unmarshal([]byte(text), &s) != nil {
		return Note{}
	}
	n := Note{
		Rules:   Rules{Tool: s.Tool, ToolResult: s.ToolResult, List: s.List, Tab: p.RestoreTab(s.Tab), Warnings: s.Warnings},
		Known:   true,
		running: s.Running, unanswered: s.Unanswered, id: s.ID, serial: s.Serial, handle: s.Handle, task: s.Task,
	}
	for _, stored := range s.Budgets {
		if b, ok := p.Limit(stored.Rule, stored.Override).Budget(stored.Bytes, stored.Cursor); ok {
			n.Budgets = append(n.Budgets, b)
		} else {
			n.Budgets = append(n.Budgets, p.Ceiling...)
		}
	}
	if a := s.Allowance; a != nil {
		n.Allowance = Allowance{a.Rule, a.Limit, a.Remaining, time.UnixMilli(a.Reset), a.Window}
	}
	if d := s.Deadline; d != nil {
		if l := p.Limit(d.Rule, d.Override); l != nil && l.Has(rule.LimitsTime) && !l.Shadow {
			limit := rule.Timeout{Limit: l, Clock: d.Clock, After: d.After}
			n.deadline = deadline{Timeout: limit, due: time.UnixMilli(d.Due), expired: d.Expired}
		}
	}
	n.deadline.idle = s.Idle
	return n
}
