package extproc

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"pgregory.net/rapid"

	"mcplimit/engine/exchange"
	"mcplimit/internal/seeded"
	"mcplimit/policy"
	"mcplimit/policy/provision"
	"mcplimit/service/metrics"
	"mcplimit/service/telemetry"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

// The rules that a script's policy is drawn from.
var streamRules = []string{
	`{name: calls, rate: 100/s}`,
	`{name: slots, concurrency: 1, wait: 3s}`,
	`{name: time, timeout: 2s}`,
	`{name: patient, timeout: 90s}`,
	`{name: results, result: 100000}`,
	`{name: filled, bounds: {limit: {default: 5}}}`,
	`{name: watched, concurrency: 1, shadow: true}`,
}

// A script is some calls, and an order for what happens to them.
type script struct {
	Rules []string
	Calls []scriptedCall
	Moves []move
}

type scriptedCall struct {
	Padding, Size, Status int
	SSE                   bool
	Cuts                  [2][]int // of the request and the response, in thousandths
	Trailers, Repeats     [2]bool
}

type move struct {
	Call int
	Do   string
	For  time.Duration
}

func drawScript(t *rapid.T) script {
	pair := func(t *rapid.T) [2]bool {
		n := rapid.IntRange(0, 7).Draw(t, "sides")
		return [2]bool{n == 1 || n == 3, n == 2 || n == 3}
	}
	cuts := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 300, 500, 999, 1000}), 0, 3)
	return script{
		Rules: rapid.SliceOfNDistinct(rapid.SampledFrom(streamRules), 1, 4, rapid.ID).Draw(t, "rules"),
		Calls: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) scriptedCall {
			return scriptedCall{
				Padding: rapid.SampledFrom([]int{0, 1, 2, 3, 4, 5, 6, 70_000}).Draw(t, "padding"), Size: rapid.SampledFrom([]int{0, 1, 2, 270_000, 3, 70_000, 4, 5}).Draw(t, "size"),
				Status: rapid.SampledFrom([]int{200, 200, 200, 200, 202, 503}).Draw(t, "status"), SSE: rapid.Bool().Draw(t, "sse"),
				Cuts: [2][]int{cuts.Draw(t, "request"), cuts.Draw(t, "response")}, Trailers: pair(t), Repeats: pair(t),
			}
		}), 3, 3).Draw(t, "calls"),
		Moves: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
			return move{
				Call: rapid.IntRange(0, 2).Draw(t, "call"), For: rapid.SampledFrom([]time.Duration{time.Second, 2 * time.Second, 31 * time.Second}).Draw(t, "for"),
				Do: rapid.SampledFrom([]string{"step", "forward", "step", "burst", "step", "sleep", "race", "step", "cancel", "hang up", "own reply"}).Draw(t, "do"),
			}
		}), 6, 24).Draw(t, "moves"),
	}
}

func split(body string, cuts []int) (chunks []string) {
	from := 0
	for _, cut := range slices.Sorted(slices.Values(cuts)) {
		chunks, from = append(chunks, body[from:len(body)*cut/1000]), len(body)*cut/1000
	}
	return append(chunks, body[from:])
}

// strictStore notes a call that is settled twice, or without having been admitted.
type strictStore struct {
	store.Store
	mu      sync.Mutex
	running map[uint64]bool
	tickets uint64
	strays  int
}

func (s *strictStore) Admit(now time.Time, a *store.Admission) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Store.Admit(now, a)
	if a.Admitted && slices.ContainsFunc(a.Counters, func(c store.Counter) bool { return c.Kind == store.Slot }) {
		s.tickets++
		a.Ticket, s.running[s.tickets] = s.tickets, true
	}
	return err
}

func (s *strictStore) Settle(now time.Time, a *store.Admission, end store.Settlement) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.running[a.Ticket] {
		s.strays++
	}
	delete(s.running, a.Ticket)
	return s.Store.Settle(now, a, end)
}

// stage is a filter on which a script is played.
type stage struct {
	script
	modes   [2]bodyMode
	filter  *filter
	streams sync.WaitGroup
	// mayRefuse holds the rules that have had a cause to refuse.
	mayRefuse map[string]bool
}

// played is a call on a stage.
type played struct {
	*fakeEnvoy
	sent, answer string
	tooLarge     bool
}

func (s *stage) open(request, response half) *fakeEnvoy {
	request.mode, response.mode = s.modes[0], s.modes[1]
	request.headers = []string{":method", "POST", ":path", "/mcp", "content-type", "application/json", "mcp-session-id", "s"}
	e := &fakeEnvoy{inbox: make(chan *procv3.ProcessingRequest, 32), request: request, response: response}
	s.streams.Go(func() {
		e.closed(s.filter.Process(&grpc.GenericServerStream[procv3.ProcessingRequest, procv3.ProcessingResponse]{ServerStream: e}))
	})
	return e
}

const aProgress = "data: {\"method\":\"notifications/progress\"}\n\n"

func (s *stage) call(id int, c scriptedCall) *played {
	p := &played{
		sent:   fmt.Sprintf(`{"id":%d,"method":"tools/call","params":{"name":"a","arguments":{"pad":"%s"}}}`, id, strings.Repeat("p", c.Padding)),
		answer: fmt.Sprintf(`{"result":{"text":"%s"},"id":%d}`, strings.Repeat("r", c.Size), id),
	}
	media := "application/json"
	if p.tooLarge = c.Status != 202 && c.Size > 100_000 && s.has("results"); c.SSE {
		p.answer, media = aProgress+"data: "+p.answer+"\n\n", "text/event-stream"
	}
	response := half{headers: []string{":status", fmt.Sprint(c.Status), "content-type", media}, chunks: split(p.answer, c.Cuts[1]), trailers: c.Trailers[1], repeats: c.Repeats[1]}
	if c.Status == 202 {
		p.answer, response.chunks, response.trailers = "", nil, false
	}
	p.fakeEnvoy = s.open(half{chunks: split(p.sent, c.Cuts[0]), trailers: c.Trailers[0], repeats: c.Repeats[0]}, response)
	return p
}

func (s *stage) has(rule string) bool {
	return slices.ContainsFunc(s.Rules, func(r string) bool { return strings.Contains(r, "name: "+rule) })
}

// advance sends messages, each after the filter has done all that it can, while more says so.
func advance(e *fakeEnvoy, more func() bool) {
	for synctest.Wait(); more() && e.step(); {
		synctest.Wait()
	}
}

func always() bool { return true }

func (s *stage) play(m move, p *played) {
	switch m.Do {
	case "step":
		p.step()
	case "forward":
		advance(p.fakeEnvoy, func() bool { return !p.request.finished })
	case "burst":
		for p.step() {
		}
	case "sleep", "race": // in a race, a message comes at the very moment of a deadline
		s.mayRefuse["time"], s.mayRefuse["patient"], s.mayRefuse["slots"] = true, true, true
		if time.Sleep(m.For); m.Do == "race" {
			p.step()
		}
	case "cancel":
		s.mayRefuse["(cancelled)"] = true
		e := s.open(half{chunks: []string{fmt.Sprintf(`{"method":"notifications/cancelled","params":{"requestId":%d}}`, m.Call)}}, half{headers: []string{":status", "202"}})
		advance(e, always)
		e.hangUp()
	case "hang up":
		s.mayRefuse["slots"] = true // In a session its work runs on.
		p.hangUp()
	case "own reply":
		if p.answerItself() {
			p.answer, p.tooLarge = ownReply, false
		}
	}
	synctest.Wait()
}

// judge says how a call ended, and notes what is wrong with that.
func (s *stage) judge(p *played) (outcome string) {
	const refusingRule = "result._meta.mcplimit/refusal.rule"
	sent, got := p.sent, p.response.passed
	if s.has("filled") {
		sent = strings.Replace(sent, `"}}}`, `","limit":5}}}`, 1)
	}
	p.want(strings.HasPrefix(sent, p.request.passed) && (!p.request.finished || p.request.passed == sent), "the server got %.200q", p.request.passed)
	p.want(!p.tooLarge || !strings.Contains(got, "rrrr"), "a result passed its budget")
	refusal := strings.TrimPrefix(strings.TrimPrefix(got, aProgress), "event: message\ndata: ")
	switch {
	case p.detached:
		p.want(!s.has("slots") && !s.has("time") && !s.has("results") && !s.has("filled"), "the filter left a call that it must see to its end")
		return "detached"
	case p.immediate != nil:
		outcome = cmp.Or(gjson.GetBytes(p.immediate.GetBody(), refusingRule).Str, strings.TrimPrefix(p.immediate.GetDetails(), "mcplimit:"))
	case strings.Contains(got, "mcplimit/refusal") && gjson.Valid(refusal):
		outcome = gjson.Get(refusal, refusingRule).Str
	case p.response.finished:
		p.want(got == p.answer, "the client got %d bytes of %d: %.200q", len(got), len(p.answer), got)
		return "passed"
	default:
		p.want(p.gone, "the call never ended")
		p.want(strings.HasPrefix(p.answer, got), "the client got %.200q", got)
		return "hung up"
	}
	p.want(s.mayRefuse[outcome] || outcome == "results" && p.tooLarge, "it was refused by %s without a cause: %.300s", outcome, p.immediate.GetBody())
	return outcome
}

// run plays a script to its end, and returns its faults.
func (s *stage) run(t *testing.T, outcomes map[string]bool) (faults []string) {
	p, problems := policy.Parse("p.yaml", []byte("rules: ["+strings.Join(s.Rules, ", ")+"]"))
	inner, err := embedded.Open(embedded.Options{})
	if p == nil || err != nil {
		t.Fatal(problems, err)
	}
	strict := &strictStore{Store: inner, running: map[uint64]bool{}}
	observer := &telemetry.Observer{Metrics: metrics.New(1), Log: slog.New(slog.DiscardHandler)}
	s.filter = &filter{policies: policy.NewSet(1), proxies: &provision.Proxies{}, engine: &exchange.Engine{
		Store: strict, Limits: exchange.DefaultLimits(), Observer: observer, Log: observer.Log,
	}}
	s.filter.policies.Replace([]*policy.Policy{p})
	s.mayRefuse = map[string]bool{"(configuration)": s.modes[0] == noBody || s.modes[0] == lockstep || s.modes[1] == noBody || s.modes[1] == lockstep}
	var calls []*played
	for id, c := range s.Calls {
		calls = append(calls, s.call(id, c))
	}
	for _, m := range s.Moves {
		s.play(m, calls[m.Call])
	}
	for range calls { // each round lets at least one waiter in
		for _, c := range calls {
			advance(c.fakeEnvoy, always)
		}
	}
	time.Sleep(time.Hour) // no timer may send after the end
	synctest.Wait()
	for id, c := range calls {
		c.mu.Lock()
		outcomes[s.judge(c)] = true
		for _, fault := range c.faults {
			faults = append(faults, fmt.Sprint("call ", id, ": ", fault))
		}
		c.mu.Unlock()
		c.hangUp()
	}
	s.streams.Wait()
	time.Sleep(time.Hour) // Calls that nobody listens to end by themselves.
	synctest.Wait()
	if len(strict.running) > 0 || strict.strays > 0 {
		faults = append(faults, fmt.Sprintf("%d slots were never freed, and %d once too often", len(strict.running), strict.strays))
	}
	return append(faults, leftOver(t, observer.Metrics)...)
}

func leftOver(t *testing.T, m *metrics.Metrics) (faults []string) {
	families, err := m.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, sample := range family.GetMetric() {
			if slices.Contains([]string{"mcplimit_waiters", "mcplimit_held_bytes", "mcplimit_slots_in_use"}, family.GetName()) && sample.GetGauge().GetValue() != 0 {
				faults = append(faults, fmt.Sprint(family.GetName(), " is left at ", sample.GetGauge().GetValue()))
			}
		}
	}
	return faults
}

func TestRepliesObeyTheProtocolInAnyOrderOfEvents(t *testing.T) {
	outcomes := map[string]bool{}
	for _, modes := range [][2]bodyMode{
		{buffered, duplex}, {duplex, duplex}, {buffered, lockstep}, {duplex, lockstep}, {buffered, buffered}, {duplex, buffered},
		{buffered, noBody}, {duplex, noBody}, {lockstep, duplex}, {noBody, duplex},
	} {
		t.Run(fmt.Sprint(modes[0], ",", modes[1]), func(t *testing.T) {
			seeded.Check(t, func(r *rapid.T) {
				s := stage{script: drawScript(r), modes: modes}
				var faults []string
				synctest.Test(t, func(t *testing.T) { faults = s.run(t, outcomes) })
				if len(faults) > 0 {
					r.Fatalf("%s\nin %+v", strings.Join(faults, "\n"), s.script)
				}
			})
		})
	}
	for _, outcome := range []string{"passed", "detached", "hung up", "time", "slots", "results", "(cancelled)", "(configuration)"} {
		if !outcomes[outcome] {
			t.Errorf("no call ended as %q, only as %q", outcome, slices.Sorted(maps.Keys(outcomes)))
		}
	}
}
