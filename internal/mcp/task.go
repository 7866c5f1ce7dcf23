package mcp

import (
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// The methods that list and change tasks.
const (
	TasksList   = "tasks/list"
	TasksCancel = "tasks/cancel"
	TasksUpdate = "tasks/update"
)

// The statuses of a task, in both eras.
const (
	TaskWorking       = "working"
	TaskInputRequired = "input_required"
	TaskCompleted     = "completed"
	TaskFailed        = "failed"
	TaskCancelled     = "cancelled"
)

// TaskState is what a server says of a task.
type TaskState struct {
	ID, Status string
	// TTL is how long after its creation the server keeps the task. It is 0 if that has no end.
	TTL time.Duration
	// HasError is set if it has failed with a JSON-RPC error. Before 2026-07-28 a state does not say how.
	HasError bool
	// Took is the time from its creation to its latest change, on the server's clock. It is 0 if that is not known.
	Took time.Duration
}

// Final reports whether the task's work is over.
func (t TaskState) Final() bool {
	return t.Status == TaskCompleted || t.Status == TaskFailed || t.Status == TaskCancelled
}

// NamesTask reports whether the message has a task's id where a task's state has it.
func (r *Reply) NamesTask() bool { return r.taskID.Raw != "" }

// TaskState returns the state in a task's handle, in its notification, or in an answer
// to tasks/get or tasks/cancel. For any other message its ID is "".
func (r *Reply) TaskState() TaskState {
	state := r.Result
	switch {
	case r.task.Opens('{'):
		state = r.task.Value()
	case r.taskID.Raw == "":
		return TaskState{}
	case r.isTaskNews():
		state = r.Params
	}
	return taskStateOf(state)
}

// FinishedTasks returns the states on a page of tasks/list that are final.
func (r *Reply) FinishedTasks() (states []TaskState) {
	for listed := range rawjson.Member(r.Result, "tasks").Values() {
		if state := taskStateOf(listed); state.Final() {
			states = append(states, state)
		}
	}
	return states
}

func taskStateOf(state gjson.Result) TaskState {
	var m [7]gjson.Result
	names := []string{"taskId", "status", "ttl", "ttlMs", "error", "createdAt", "lastUpdatedAt"}
	_ = rawjson.Members(state, names, m[:]) // What was read still counts.
	const century = 100 * 365 * 24 * time.Hour
	milliseconds := min(max(m[2].Num, m[3].Num, 0), float64(century.Milliseconds()))
	return TaskState{
		ID: m[0].Str, Status: m[1].Str, TTL: time.Duration(milliseconds) * time.Millisecond, HasError: m[4].IsObject(),
		Took: timeBetween(m[5].Str, m[6].Str),
	}
}

// timeBetween returns the time from one RFC 3339 date to a later one, or 0 if they are not that.
func timeBetween(first, second string) time.Duration {
	from, fromErr := time.Parse(time.RFC3339, first)
	to, toErr := time.Parse(time.RFC3339, second)
	if fromErr != nil || toErr != nil {
		return 0
	}
	return max(to.Sub(from), 0)
}

// CompleteTask returns a message with a task's state as if the task had completed with a tool result.
// Clients fetch no result of a task that has failed, so this is the only way for them to read one.
// Before 2026-07-28 the state has no result, which is then "".
func (r *Reply) CompleteTask(statusMessage, result string) string {
	at, state := rawjson.Path{"result"}, r.Result
	if r.isTaskNews() {
		at, state = rawjson.Path{"params"}, r.Params
	}
	members := rawjson.Open(state.Raw)
	members.Delete("error", "inputRequests", "result")
	members.Set("status", rawjson.Quote(TaskCompleted))
	members.Set("statusMessage", rawjson.Quote(statusMessage))
	if result != "" {
		members.Set("result", result)
	}
	message, _ := rawjson.Set(r.Raw, at, members.String())
	return message
}

// Question returns the id of a request that the server makes of the client in order to go on, or "".
func (r *Reply) Question() ID {
	if r.Method == "" || r.Method == "ping" || r.IsResponse() {
		return ""
	}
	return r.ID
}

// Withdrawn returns the id of the server's own request that a notifications/cancelled names, or "".
func (r *Reply) Withdrawn() ID {
	if r.Method != Cancelled {
		return ""
	}
	return idOf(rawjson.Member(r.Params, "requestId"))
}
