package stream

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcplimit/engine/clock"
	"mcplimit/engine/exchange"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

// gatedStore is a store that can be made slow, or made to panic.
type gatedStore struct {
	store.Store
	slow    bool
	gate    chan struct{} // unless it is nil, Admit waits for it
	panics  string        // the method that does
	settled int
}

func (s *gatedStore) MayBlock(*store.Admission) bool { return s.slow }

func (s *gatedStore) Admit(now time.Time, a *store.Admission) error {
	if s.gate != nil {
		<-s.gate
	}
	if s.panics == "Admit" {
		panic("on purpose")
	}
	return s.Store.Admit(now, a)
}

func (s *gatedStore) Settle(now time.Time, a *store.Admission, end store.Settlement) error {
	if s.panics == "Settle" {
		panic("on purpose")
	}
	s.settled++
	return s.Store.Settle(now, a, end)
}

// worker is a host that must not block. Its turns are run by the test.
type worker struct {
	clock.Real
	Stream
	turns chan func()
	steps []string
	log   strings.Builder
}

func (w *worker) Run(event func()) { w.turns <- event }

func (w *worker) Do(step exchange.Step) {
	names := map[exchange.Action]string{exchange.ReadBody: "read", exchange.Forward: "forward", exchange.Relay: "relay", exchange.Wait: "wait"}
	if step.Do == exchange.Answer {
		names[step.Do] = step.Refusal.Rule
	}
	w.steps = append(w.steps, names[step.Do])
}

// want runs the turns that are due, and wants these steps to have come since it was last called.
func (w *worker) want(t *testing.T, steps string) {
	t.Helper()
	for synctest.Wait(); len(w.turns) > 0; synctest.Wait() {
		(<-w.turns)()
	}
	if got := fmt.Sprint(w.steps); got != steps {
		t.Errorf("steps: %s, want %s", got, steps)
	}
	w.steps = nil
}

type nobody struct{}

func (nobody) Attribute(string) []string          { return nil }
func (nobody) Metadata(string, []string) []string { return nil }
func (nobody) Claim(string) []string              { return nil }

// call sends a tool call under a limit on slots and on time.
func call(t *testing.T, s *gatedStore) *worker {
	p, problems := policy.Parse("p.yaml", []byte(`rules: [{name: slots, concurrency: 1}, {name: time, timeout: 5s}]`))
	var err error
	if s.Store, err = embedded.Open(embedded.Options{}); err != nil || problems.Err() != nil {
		t.Fatal(err, problems)
	}
	w := &worker{turns: make(chan func(), 10)}
	w.Host = w
	w.Engine = &exchange.Engine{Store: s, Limits: exchange.DefaultLimits(), Observer: observe.Nobody{}, Log: slog.New(slog.NewTextHandler(&w.log, nil))}
	w.Begin(p, mcp.Headers{{Name: ":method", Value: "POST"}, {Name: ":path", Value: "/mcp"}}, nobody{}, exchange.Link{NeverBlock: true})
	w.RequestHeaders(false)
	w.RequestBody(`{"id":1,"method":"tools/call","params":{"name":"search"}}`, true)
	return w
}

var jsonHead = mcp.Headers{{Name: ":status", Value: "200"}, {Name: "content-type", Value: mcp.JSON}}

func TestAQuickStoreNeedsNoOtherGoroutine(t *testing.T) {
	s := &gatedStore{}
	w := call(t, s)
	w.ResponseHeaders(jsonHead, false)
	w.ResponseBody(`{"id":1,"result":{}}`, true)
	w.Close()
	if got := fmt.Sprint(w.steps, s.settled, len(w.turns)); got != "[read forward wait relay] 1 0" {
		t.Error(got)
	}
}

func TestEventsWaitInOrderBehindASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &gatedStore{slow: true, gate: make(chan struct{})}
		w := call(t, s)
		w.ResponseHeaders(jsonHead, false)
		w.ResponseBody(`{"id":1,"result":{}}`, true)
		w.want(t, "[read]")
		close(s.gate)
		w.want(t, "[forward wait relay]")
		w.Close()
	})
}

func TestAStreamThatIsClosedWhileItIsAwayIsSettledAndSaysNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &gatedStore{slow: true, gate: make(chan struct{})}
		w := call(t, s)
		w.Close()
		close(s.gate)
		w.want(t, "[read]")
		if s.settled != 1 || w.Engine.Calls() != 0 {
			t.Errorf("it was settled %d times, and %d exchanges are open", s.settled, w.Engine.Calls())
		}
	})
}

func TestADeadlineComesAsATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := call(t, &gatedStore{})
		time.Sleep(5*time.Second - 1)
		w.want(t, "[read forward wait]") // The timer for a late body has fired, to no effect.
		time.Sleep(time.Nanosecond)
		w.want(t, "[time]")
		w.ResponseHeaders(jsonHead, false)
		w.want(t, "[]")
		w.Close()
	})
}

func TestAPanicFailsOneRequest(t *testing.T) {
	for _, slow := range []bool{false, true} {
		for method, steps := range map[string]string{"Admit": "[read (internal)]", "Settle": "[read forward]"} {
			synctest.Test(t, func(t *testing.T) {
				w := call(t, &gatedStore{slow: slow, panics: method})
				w.want(t, steps)
				w.Close()
				w.want(t, "[]")
				if !strings.Contains(w.log.String(), "on purpose") || w.Engine.Calls() != 0 {
					t.Errorf("after a panic in %s, %d exchanges are open, and the log has: %s", method, w.Engine.Calls(), &w.log)
				}
			})
		}
	}
}

// While the stream is busy the module stops an upload, and Envoy then sends its beginning again on a route with retries.
func TestATimerThatIsNoLongerNeededDoesNotMakeTheStreamBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := call(t, &gatedStore{slow: true})
		w.want(t, "[read forward]")
		time.Sleep(4 * time.Second)
		(<-w.turns)() // The timer for a late body has fired.
		if w.Busy() {
			t.Error("the timer was handed to a goroutine")
		}
		time.Sleep(time.Second)
		w.want(t, "[wait time]")
		w.Close()
	})
}
