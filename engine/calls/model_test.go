package calls

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mcplimit/internal/mcp"
	"mcplimit/internal/seeded"
	"mcplimit/store"
)

// The model's policy has these limits.
const (
	modelTimeout = 5 * time.Minute
	modelTask    = 20 * time.Minute
	modelLinger  = 40 * time.Second
)

// modelled is what the table of states says of a call.
type modelled struct {
	*testCall
	state State
	began time.Time
	// unheard is when a detached call is released, and polled when a task's status last passed.
	unheard, polled time.Time
	listener        *Listener
	listensAt       int
	// outcome is nil until the call should have been settled.
	outcome *store.Outcome
}

func (m *modelled) settle(o store.Outcome) {
	if m.outcome == nil {
		m.outcome = &o
	}
}

func (m *modelled) end(o store.Outcome) {
	m.settle(o)
	m.state = Ended
}

// model drives a world through random events, and predicts every settlement.
type model struct {
	*world
	calls []*modelled
}

// pick returns a call in one of these states whose home is alive, and a replica.
func (m *model) pick(t *rapid.T, states ...State) (*modelled, int) {
	var found []*modelled
	for _, c := range m.calls {
		for _, state := range states {
			if c.state == state && !c.home.dead {
				found = append(found, c)
			}
		}
	}
	if len(found) == 0 {
		t.Skip("no such call")
	}
	return rapid.SampledFrom(found).Draw(t, "call"), rapid.IntRange(0, 1).Draw(t, "replica")
}

func (m *model) Start(t *rapid.T) {
	session := rapid.SampledFrom([]string{"", "one", "two"}).Draw(t, "session")
	c := m.start(rapid.IntRange(0, 1).Draw(t, "replica"), "ann", session, mcp.ID(fmt.Sprint(len(m.calls))))
	m.calls = append(m.calls, &modelled{testCall: c, state: Attached, began: m.now})
}

// someAnswer returns a success, a failure or a task's handle, and updates the model as for a call that gets it.
func (m *model) someAnswer(t *rapid.T, c *modelled) *mcp.Reply {
	switch rapid.IntRange(0, 2).Draw(t, "answer") {
	case 0:
		c.end(store.Succeeded)
		return c.reply(`{}`)
	case 1:
		c.end(store.Failed)
		return c.reply(`{"isError":true}`)
	}
	c.state, c.polled = Task, m.now
	return c.handle()
}

func (m *model) Answer(t *rapid.T) {
	c, _ := m.pick(t, Attached)
	m.answer(c.testCall, m.someAnswer(t, c))
}

func (m *model) Disconnect(t *rapid.T) {
	c, _ := m.pick(t, Attached)
	c.Leave(m.now, true, true)
	switch {
	case c.scope.Session == "":
		c.end(store.Abandoned)
	case m.policy.CancelOnDisconnect:
		m.wantRunning(c.testCall)
		m.serve(mcp.TaskWorking)
		m.wantCancelled(c)
		c.end(store.Abandoned)
	default:
		c.state, c.unheard = Detached, m.now.Add(modelLinger)
	}
}

func (m *model) Resume(t *rapid.T) {
	c, at := m.pick(t, Detached)
	c.listener, c.listensAt, c.unheard = m.resume(at, c.testCall), at, m.now.Add(listenLease+modelLinger)
}

func (m *model) StopListening(t *rapid.T) {
	c, _ := m.pick(t, Detached)
	if c.listener == nil {
		t.Skip("nobody listens")
	}
	c.listener.Leave(m.now, false)
	c.listener, c.unheard = nil, m.now.Add(modelLinger)
}

func (m *model) AnswerOnAResumedStream(t *rapid.T) {
	c, at := m.pick(t, Detached)
	l := m.resume(at, c.testCall)
	c.listener = nil
	if note := m.replicas[at].Result(m.now, &c.scope, l, m.someAnswer(t, c), false); note.TimedOut(m.now) != nil {
		t.Fatal("a result that came in time is refused")
	}
}

// Replay has a server send a result again, which must change nothing.
func (m *model) Replay(t *rapid.T) {
	c, at := m.pick(t, Ended, Task)
	m.replicas[at].Result(m.now, &c.scope, m.resume(at, c.testCall), c.reply(`{"isError":true}`), false)
}

func (m *model) Status(t *rapid.T) {
	c, at := m.pick(t, Task)
	outcomes := map[string]store.Outcome{mcp.TaskCompleted: store.Succeeded, mcp.TaskFailed: store.Failed, mcp.TaskCancelled: store.Abandoned}
	status := rapid.SampledFrom([]string{mcp.TaskWorking, mcp.TaskCompleted, mcp.TaskFailed, mcp.TaskCancelled}).Draw(t, "status")
	m.status(at, c.testCall, status)
	c.polled = m.now
	if outcome, final := outcomes[status]; final {
		c.end(outcome)
	}
}

func (m *model) Cancel(t *rapid.T) {
	c, at := m.pick(t, Attached, Detached)
	stranger := c.scope
	stranger.Caller[0]++
	m.replicas[at].Cancel(m.now, &stranger, c.id, stranger.Caller)
	m.Check(t)
	m.replicas[at].Cancel(m.now, &c.scope, c.id, c.scope.Caller)
	if c.scope.Session != "" {
		c.end(store.Abandoned)
	}
}

func (m *model) DeleteSession(t *rapid.T) {
	picked, at := m.pick(t, Attached, Detached, Task)
	if picked.scope.Session == "" {
		t.Skip("no session")
	}
	m.replicas[at].DeleteSession(m.now, &picked.scope)
	for _, c := range m.calls {
		if c.scope.Session == picked.scope.Session && !c.home.dead {
			c.end(store.Abandoned)
		}
	}
}

func (m *model) Kill(t *rapid.T) {
	at := rapid.IntRange(0, 1).Draw(t, "replica")
	m.restart(at)
	for _, c := range m.calls {
		if c.listensAt == at {
			c.listener = nil // Its lease runs out.
		}
	}
}

func (m *model) Wait(t *rapid.T) {
	status := rapid.SampledFrom([]string{mcp.TaskWorking, ""}).Draw(t, "server")
	m.wait(rapid.SampledFrom([]int{1, 3, 7, 30}).Draw(t, "steps"), status)
}

// wait lets steps of ten seconds pass. The server answers polls with a status, or is down if that is "".
func (m *model) wait(steps int, status string) {
	for range steps {
		m.pass(listenRenewal)
		m.serve(status)
		for _, c := range m.calls {
			if !c.home.dead {
				m.age(c, status)
			}
		}
	}
}

func (m *model) age(c *modelled, status string) {
	limit := modelTimeout
	if c.state == Task {
		limit = modelTask
	}
	switch {
	case c.state == Ended:
	case m.now.Sub(c.began) >= limit:
		if c.state == Task || c.scope.Session != "" {
			m.wantCancelled(c)
			m.wantRefusedEverywhere(c)
		}
		c.end(store.Abandoned)
	case c.state == Detached && c.listener != nil:
		c.listener.Tick(m.now)
		c.unheard = m.now.Add(listenLease + modelLinger)
	case c.state == Detached && !m.now.Before(c.unheard):
		c.settle(store.Abandoned)
	case c.state == Task && m.now.Sub(c.polled) >= pollAfter:
		c.polled = m.now
		if status == "" {
			c.settle(store.Succeeded)
		}
	}
}

func (m *model) wantCancelled(c *modelled) {
	if c.cancelled != 1 {
		m.fatalf("the server got %d cancellations of call %s", c.cancelled, c.id)
	}
}

func (m *model) wantRefusedEverywhere(c *modelled) {
	for at, r := range m.replicas {
		note := r.Result(m.now, &c.scope, nil, c.reply(`{}`), false)
		if c.state == Task {
			note = m.status(at, c.testCall, mcp.TaskCompleted)
		}
		if note.TimedOut(m.now) == nil {
			m.fatalf("replica %d delivers the late result of call %s", at, c.id)
		}
	}
}

func (m *model) Check(*rapid.T) {
	for _, c := range m.calls {
		if c.outcome == nil {
			m.wantRunning(c.testCall)
		} else {
			m.wantSettled(c.testCall, *c.outcome)
		}
		if c.state != Ended && c.cancelled > 0 {
			m.fatalf("call %s was cancelled while it may run", c.id)
		}
	}
}

func TestEveryCallIsSettledOnceAndAsTheTableSays(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m := &model{world: newWorld(t.Fatalf, fmt.Sprintf(`
on_disconnect: %s
rules:
  - {name: slots, concurrency: 1000, linger: %v}
  - {name: time, timeout: %v, task: %v}`,
			rapid.SampledFrom([]string{"continue", "continue", "cancel"}).Draw(t, "on_disconnect"), modelLinger, modelTimeout, modelTask))}
		t.Repeat(map[string]func(*rapid.T){
			"start": m.Start, "start another": m.Start, "answer": m.Answer, "disconnect": m.Disconnect, "resume": m.Resume,
			"stop listening": m.StopListening, "answer on a resumed stream": m.AnswerOnAResumedStream, "replay": m.Replay,
			"status": m.Status, "cancel": m.Cancel, "delete": m.DeleteSession, "kill": m.Kill, "wait": m.Wait, "": m.Check,
		})

		m.wait(int(modelTask/listenRenewal), mcp.TaskWorking)
		m.Check(t)
		for _, c := range m.calls {
			if !c.home.dead && len(c.settlements) != 1 {
				t.Fatalf("call %s holds its slot for good", c.id)
			}
		}
		for _, r := range m.replicas {
			if held, _ := r.memory.Used(); held > 0 || len(r.byKey)+len(r.bySession)+len(r.byQuestion) > 0 {
				t.Fatalf("%d bytes and %d calls are left", held, len(r.all()))
			}
		}
	})
}
