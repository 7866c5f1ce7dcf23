package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"mcplimit/store/valkey/valkeytest"
)

var soakFor = flag.Duration("soak", 0, "how long TestSoak runs")

const (
	soakUsers  = 3
	soakSlots  = 2
	soakRate   = 12
	soakSpan   = 10 * time.Second
	soakBudget = 400_000
)

// soakPolicy refuses while the store is down, so that every limit stays exact.
func soakPolicy(rate int) string {
	return byUser + fmt.Sprintf(`on_store_error: refuse
report: {headers: draft-06}
catalog: {reread: {every: 5s}}
rules:
  - {name: calls, tools: counted, per: user, rate: %d/%v, wait: 200ms}
  - {name: slots, tools: [work, send, probe], per: user, concurrency: %d, wait: 200ms, overrides: [{tools: probe, wait: 1m}]}
  - {name: once, tools: send, per: user, idempotency: {argument: key}}
  - {name: time, tools: [work, send], timeout: 1s}
  - {name: results, tools: read, result: %d}`, rate, soakSpan, soakSlots, soakBudget)
}

// soak is some replicas, their traffic and their faults.
type soak struct {
	*testing.T
	replicas []*rig
	faults   map[string]func()
	visits   visits
}

func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("make soak runs it")
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		s := &soak{T: t, faults: map[string]func(){}}
		s.replicas = []*rig{startNow(t, setup{policy: soakPolicy(soakRate), server: s.visits.serve, store: "embedded"})}
		s.run()
	})
	t.Run("shared", func(t *testing.T) {
		t.Parallel()
		server := valkeytest.Start(t, valkeytest.Valkey, "--appendonly", "yes", "--appendfsync", "always")
		proxy := server.Proxy()
		toxic := func(kind, attributes string) func() {
			return func() { proxy.Add(kind, attributes); time.Sleep(1500 * time.Millisecond); proxy.Heal() }
		}
		s := &soak{T: t, faults: map[string]func(){
			"store frozen": func() { defer server.Freeze()(); time.Sleep(1500 * time.Millisecond) },
			"store killed": func() { server.Kill(); server.Revive() },
			"store slow":   toxic("latency", `{"latency":400,"jitter":300}`),
			"store reset":  toxic("reset_peer", `{"timeout":0}`),
			"replies lost": toxic("timeout", `{"timeout":0}`),
			"scripts lost": func() { server.Do("SCRIPT", "FLUSH") },
		}}
		first := startNow(t, setup{policy: soakPolicy(soakRate), server: s.visits.serve, store: proxy.URL(), flags: []string{"--store-timeout", "500ms"}})
		s.replicas = []*rig{first, first.sibling()}
		s.run()
	})
}

// run keeps the first replica alive through the last six tenths, to see what it gathers in the second half.
func (s *soak) run() {
	if inModule {
		s.addListenerUpdates()
	}
	s.load(*soakFor*4/10, s.replicas)
	s.load(*soakFor/10, s.replicas[1:])
	before := s.rest()
	s.load(*soakFor/2, s.replicas[1:])
	after := s.rest()
	s.Logf("at rest, halfway: %+v; at the end: %+v", before, after)
	if after.goroutines > before.goroutines+10 || after.files > before.files+10 || after.heapMiB > before.heapMiB+8 ||
		after.residentMiB > before.residentMiB+32 {
		s.Error("something is left behind")
	}
	s.visits.check(s.T)
}

// addListenerUpdates makes it a fault that Envoy replaces its listener, and soon cuts off the old one's calls.
func (s *soak) addListenerUpdates() {
	var updates []func(...string)
	for _, r := range s.replicas {
		r.envoyArgs = []string{"--drain-time-s", "1"}
		updates = append(updates, r.discoverListeners())
	}
	s.faults["listener update"] = func() {
		for _, update := range updates {
			update()
		}
	}
}

// load runs traffic for a time, with a fault every few seconds.
func (s *soak) load(length time.Duration, mortal []*rig) {
	ctx, stop := context.WithTimeout(s.Context(), length)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for i := range 4 * soakUsers {
		callers.Go(func() {
			for ctx.Err() == nil {
				s.request(fmt.Sprint("user", i%soakUsers))
				time.Sleep(about(400 * time.Millisecond))
			}
		})
	}
	faults := map[string]func(){"reload": s.reload}
	if maps.Copy(faults, s.faults); len(mortal) > 0 {
		faults["restart"] = func() { mortal[draw(len(mortal))].restart(syscall.SIGTERM) }
		faults["kill"] = func() {
			r := mortal[draw(len(mortal))]
			if r.store == "embedded" {
				defer s.visits.forgive(time.Now())
			}
			r.restart(syscall.SIGKILL)
		}
	}
	for {
		for name, fault := range faults {
			select {
			case <-ctx.Done():
				return
			case <-time.After(3*time.Second + about(4*time.Second)):
				fault()
				s.visits.count("fault: " + name)
			}
		}
	}
}

func draw(n int) int { return rand.IntN(n) } //nolint:gosec // no secret

// about returns any time up to most.
func about(most time.Duration) time.Duration { return time.Duration(draw(int(most))) }

func (s *soak) any() *rig { return s.replicas[draw(len(s.replicas))] }

func (s *soak) reload() {
	r := s.any()
	r.write("policy.yaml", []string{soakPolicy(soakRate), soakPolicy(soakRate - 2), "rules: ["}[draw(3)])
	r.hangUp()
	time.Sleep(time.Second)
	r.write("policy.yaml", soakPolicy(soakRate))
}

// request makes one call of any kind, and may cancel it, hang up or read slowly.
func (s *soak) request(user string) {
	id, headers := newID(), []string{"X-User: " + user, "Mcp-Session-Id: " + user}
	tool, arguments := "counted", fmt.Sprintf(`"sse":%v`, draw(2) == 0)
	switch kind := draw(20); {
	case kind < 7:
		tool, arguments = "work", arguments+fmt.Sprintf(`,"ms":%d`, []int{50, 300, 600, 1500}[draw(4)])
	case kind < 11: // the same few keys are sent for some seconds, and now and then an old one
		tool, arguments = "send", fmt.Sprintf(`"ms":200,"key":"%d-%d"`, time.Now().Unix()/5-int64(draw(4)/3*draw(60)), draw(2))
	case kind < 12:
		tool, arguments = "read", arguments+fmt.Sprintf(`,"size":%d`, []int{100_000, soakBudget, soakBudget + 1}[draw(3)])
	case kind < 13:
		s.any().post(rpc(id, "tools/list", `{}`), headers...)
		return
	}
	ctx, hangUp := context.WithCancel(s.Context())
	defer hangUp()
	var aside sync.WaitGroup
	defer aside.Wait()
	switch draw(12) {
	case 0:
		defer time.AfterFunc(about(300*time.Millisecond), hangUp).Stop()
	case 1:
		aside.Go(func() { time.Sleep(about(300 * time.Millisecond)); s.any().post(cancellation(id), headers...) })
	}
	v := s.visits.begin(id, user, tool)
	got := s.any().open(ctx, "POST", "/mcp", toolCall(id, tool, "{"+arguments+"}"), headers...)
	if tool == "read" {
		time.Sleep(about(2 * time.Second))
	}
	s.visits.end(s.T, v, got.rest())
}

// remains is what a process holds.
type remains struct{ goroutines, files, heapMiB, residentMiB int }

// rest wants every slot, waiter and held byte given back, and returns what the first replica still holds.
func (s *soak) rest() remains {
	first := s.replicas[0]
	for _, r := range s.replicas {
		r.awaitMetric(1, "store_up")
		for _, gauge := range []string{"slots_in_use", "waiters", "held_bytes"} {
			r.admin("/metrics").is(200, "mcplimit_"+gauge)
			r.awaitMetric(0, gauge)
		}
	}
	for user := range soakUsers {
		var ends []func()
		times(soakSlots, func() {
			held, await := first.holding("probe", fmt.Sprint("X-User: user", user))
			ends = append(ends, func() { held.release(); await().ok() })
		})
		for _, end := range ends {
			end()
		}
	}
	time.Sleep(2 * time.Second)
	page := first.admin("/metrics").body
	read := func(name string) int {
		value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(page)[1], 64)
		must(s, err)
		return int(value)
	}
	// The next collection is due at twice the live heap.
	return remains{
		goroutines: read("go_goroutines"), files: read("process_open_fds"),
		heapMiB: read("go_memstats_next_gc_bytes") / 2 >> 20, residentMiB: read("process_resident_memory_bytes") >> 20,
	}
}
