package calls

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/engine/observe"
	"mcplimit/engine/upstream"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// world is two replicas with a clock, a store, a fleet and a server that the test controls. It has one goroutine.
type world struct {
	fatalf   func(format string, args ...any)
	policy   *policy.Policy
	now      time.Time
	timers   []*timer
	replicas [2]*replica
	notes    map[store.Digest]*sharedNote
	// outbox has what the replicas have sent to the server and it has not answered.
	outbox []sent
	calls  []*testCall
}

type timer struct {
	at  time.Time
	due func()
}

type sent struct {
	*upstream.Message
	from *replica
	done func(string, error)
}

type sharedNote struct {
	terms      string
	holder     *replica
	unanswered bool
}

// testCall is a call, and what its store and its server have been told of it.
type testCall struct {
	*Call
	home        *replica
	id          mcp.ID
	scope       Scope
	settlements []store.Settlement
	lingers     time.Duration
	cancelled   int
}

func (c *testCall) event() string { return fmt.Sprint("event", c.serial) }
func (c *testCall) task() string  { return fmt.Sprint("task", c.serial) }

// replica is a Registry, and all that it works with.
type replica struct {
	*Registry
	world *world
	dead  bool
}

func newWorld(fatalf func(string, ...any), text string) *world {
	p, problems := policy.Parse("test.yaml", []byte("identity: {user: {header: x-user}}\n"+text))
	if err := problems.Err(); err != nil {
		fatalf("%v", err)
	}
	w := &world{fatalf: fatalf, policy: p, now: time.Unix(1_800_000_000, 0), notes: map[store.Digest]*sharedNote{}}
	for i := range w.replicas {
		w.restart(i)
	}
	return w
}

// restart kills a replica, and starts another in its place.
func (w *world) restart(i int) {
	if old := w.replicas[i]; old != nil {
		old.dead = true
	}
	r := &replica{world: w}
	r.Registry = &Registry{Config: Config{
		Store: storeOf{replica: r}, Fleet: fleetOf{replica: r}, Notebook: fleetOf{replica: r}, Sender: r, Clock: r,
		Observer: observe.Nobody{}, MaxHeld: 256 << 20, Freed: func(store.Key) {},
	}}
	w.replicas[i] = r
}

func (r *replica) Now() time.Time { return r.world.now }

func (r *replica) After(d time.Duration, due func()) (stop func()) {
	w := r.world
	t := &timer{w.now.Add(d), func() {
		if !r.dead {
			due()
		}
	}}
	w.timers = append(w.timers, t)
	return func() { w.timers = slices.DeleteFunc(w.timers, func(other *timer) bool { return other == t }) }
}

// pass lets time pass. Attached calls are ticked when they are due, as their exchanges would.
func (w *world) pass(d time.Duration) {
	for end := w.now.Add(d); ; {
		next := end
		for _, t := range w.timers {
			next = Sooner(next, t.at)
		}
		for _, c := range w.calls {
			if !c.home.dead {
				next = Sooner(next, c.Due())
			}
		}
		w.now = later(w.now, next)
		for _, c := range w.calls {
			if !c.home.dead && !c.Due().IsZero() {
				c.Tick(w.now)
			}
		}
		i := slices.IndexFunc(w.timers, func(t *timer) bool { return !t.at.After(w.now) })
		if i >= 0 {
			t := w.timers[i]
			w.timers = slices.Delete(w.timers, i, i+1)
			t.due()
		} else if w.now.Equal(end) {
			return
		}
	}
}

func (r *replica) Send(m *upstream.Message, done func(string, error)) bool {
	w := r.world
	w.outbox = append(w.outbox, sent{m, r, done})
	for _, c := range slices.Backward(w.calls) {
		sameID := gjson.Get(m.Body, "params.requestId").Raw == string(c.id) && m.Headers.Session() == c.scope.Session
		if m.Method == mcp.Cancelled && sameID || m.Method == mcp.TasksCancel && m.Name == c.task() {
			c.cancelled++ // A server cancels the latest call that has the id.
			break
		}
	}
	return true
}

// serve answers all that has been sent. Polls get this status, or fail if it is "".
func (w *world) serve(status string) {
	for len(w.outbox) > 0 {
		m := w.outbox[0]
		w.outbox = w.outbox[1:]
		switch {
		case m.from.dead:
		case status == "":
			m.done("", errors.New("the server is down"))
		default:
			m.done(stateOf(m.Name, status), nil)
		}
	}
}

func stateOf(task, status string) string {
	return `{"id":9,"result":{"taskId":"` + task + `","status":"` + status + `"}}`
}

type storeOf struct {
	store.Store
	replica *replica
}

func (s storeOf) Settle(_ time.Time, a *store.Admission, end store.Settlement) error {
	c := s.replica.world.calls[a.Ticket]
	c.settlements = append(c.settlements, end)
	if end.Outcome == store.Abandoned && len(a.Counters) > 0 {
		c.lingers = a.Counters[0].Linger
	}
	return nil
}

type fleetOf struct {
	store.Fleet
	replica *replica
}

func (f fleetOf) note(key store.Digest) *sharedNote {
	notes := f.replica.world.notes
	if notes[key] == nil {
		notes[key] = &sharedNote{}
	}
	n := notes[key]
	if n.holder != nil && n.holder.dead {
		n.holder, n.unanswered = nil, true
	}
	return n
}

func (f fleetOf) Recall(key store.Digest) (store.Note, error) {
	n := f.note(key)
	return store.Note{Taken: n.holder != nil, Unanswered: n.unanswered, Terms: n.terms}, nil
}

func (f fleetOf) Remember(key store.Digest, terms string, _ time.Duration) { f.note(key).terms = terms }

func (f fleetOf) Enter(key store.Digest, hold bool, terms string) (store.Note, store.Entry, error) {
	known, _ := f.Recall(key)
	if !hold {
		return known, nil, nil
	}
	n := f.note(key)
	if !known.Taken {
		n.holder = f.replica
		if n.terms == "" {
			n.terms = terms
		}
	}
	return known, func(terms string, unanswered bool) func() {
		if !known.Taken {
			n.holder = nil
		}
		if terms != "" {
			n.terms, n.unanswered = terms, n.unanswered || unanswered
		}
		return func() {}
	}, nil
}

func (f fleetOf) Tell(message string, _ time.Duration) error {
	for _, other := range f.replica.world.replicas {
		if other != f.replica {
			other.Heard(message)
		}
	}
	return nil
}

func bearer(token string) mcp.Headers {
	return mcp.Headers{{Name: "authorization", Value: "Bearer " + token}}
}

// start admits a tool call at a replica. session may be "".
func (w *world) start(at int, user, session string, id mcp.ID) *testCall {
	headers := mcp.Headers{{Name: ":method", Value: "POST"}, {Name: ":path", Value: "/mcp"}, {Name: "x-user", Value: user}}
	headers = append(headers, bearer("first")...)
	if session != "" {
		headers = append(headers, mcp.Header{Name: "mcp-session-id", Value: session})
	}
	q, plan := w.policy.Begin(headers, identity.Silent{}), &rule.Plan{}
	var err error
	q.Request, err = mcp.ParseRequest(gjson.Parse(`{"id":` + string(id) + `,"method":"tools/call","params":{"name":"work"}}`))
	if err = errors.Join(err, q.Plan(plan)); err != nil {
		w.fatalf("%v", err)
	}
	plan.Admission.Admitted, plan.Admission.Ticket = true, uint64(len(w.calls))
	c := &testCall{home: w.replicas[at], id: id}
	c.scope = Scope{Policy: w.policy, Caller: identity.Sum(user), Named: true, Session: session, Endpoint: "/mcp"}
	c.Call = c.home.Enter(w.now, &Spec{
		Scope: c.scope, ID: id, Request: &q, Plan: plan, Rules: Rules{Tool: "work", ToolResult: true}, Settles: true,
		Who: c.scope.Caller, Interrupts: true, Server: "http://server", Wake: func() {},
		CancelOnDisconnect: w.policy.CancelOnDisconnect,
	})
	w.calls = append(w.calls, c)
	c.Start(w.now, &Rules{})
	c.Event(w.now, c.event())
	return c
}

func (c *testCall) reply(result string) *mcp.Reply {
	return new(mcp.ParseReply(mcp.ResultMessage(c.id, result)))
}

func (c *testCall) handle(members ...string) *mcp.Reply {
	return c.reply(`{"task":{` + strings.Join(append(members, `"status":"working","taskId":"`+c.task()+`"`), ",") + `}}`)
}

// answer has the server answer a call on its own stream.
func (w *world) answer(c *testCall, m *mcp.Reply) {
	c.Finish(w.now, &rule.Result{Message: m}, OutcomeOf(m, false))
}

// resume begins to listen for a call at a replica.
func (w *world) resume(at int, c *testCall) *Listener {
	l := w.replicas[at].Resume(w.now, &c.scope, c.event())
	l.Tick(w.now)
	return l
}

// status has a task's status pass at a replica.
func (w *world) status(at int, c *testCall, status string) Note {
	m := mcp.ParseReply(stateOf(c.task(), status))
	return w.replicas[at].TaskState(w.now, &c.scope, &m, m.TaskState())
}

func (w *world) wantRunning(c *testCall) {
	if len(c.settlements) > 0 {
		w.fatalf("call %s has been settled: %+v", c.id, c.settlements)
	}
}

func (w *world) wantSettled(c *testCall, want store.Outcome) {
	if len(c.settlements) != 1 || c.settlements[0].Outcome != want {
		w.fatalf("call %s has the settlements %+v, want one with outcome %d", c.id, c.settlements, want)
	}
}
