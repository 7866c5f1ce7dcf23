package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcplimit/store/valkey/valkeytest"
)

const monthlyQuota = "rules: [{name: month, quota: 10/month}]"

// findsOutages is a time-out that a fault reaches, and a busy machine seldom.
var findsOutages = []string{"--store-timeout", "2s"}

// passes makes some calls, and returns how many were answered by the server.
func (r *rig) passes(calls int) (passed int) {
	times(calls, func() {
		if r.call("a", `{}`).text() == "ok" {
			passed++
		}
	})
	return passed
}

func (r *rig) wantPasses(want, calls int) {
	r.Helper()
	if passed := r.passes(calls); passed != want {
		r.Errorf("%d of %d calls passed, want %d", passed, calls, want)
	}
}

// A filter that is stopped is as late as one that is starved of CPU, and the test can say when.
func TestABusyReplicaDoesNotTakeItsStoreForDead(t *testing.T) {
	proxy := valkeytest.Start(t, valkeytest.Redis).Proxy()
	r := start(t, setup{store: proxy.URL(), flags: []string{"--store-timeout", "4s"}, policy: monthlyQuota})
	r.sibling().wantPasses(10, 10)
	proxy.Add("latency", `{"latency":200}`) // So a round trip is under way at any moment.
	var stop atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for !stop.Load() {
				r.wantPasses(0, 1)
			}
		})
	}
	for range 2 {
		trips := r.metric("store_seconds_count")
		r.eventually("round trips", func() bool { return r.metric("store_seconds_count") > trips+1 })
		must(t, r.filter.Process.Signal(syscall.SIGSTOP))
		time.Sleep(5 * time.Second) // This is longer than the time-out.
		must(t, r.filter.Process.Signal(syscall.SIGCONT))
	}
	r.wantPasses(0, 2)
	stop.Store(true)
	callers.Wait()
	if failures := r.metric("store_errors_total"); failures > 0 || strings.Contains(r.filter.Output(), "cannot be reached") {
		t.Errorf("the replica saw an outage, with %v errors", failures)
	}
}

func TestAnOutageGoesOnFromTheLastCountThatWasSeen(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Redis)
	r := start(t, setup{store: server.URL(), flags: findsOutages, policy: monthlyQuota})
	r.wantPasses(10, 10)
	r.restart(syscall.SIGTERM)
	r.wantPasses(0, 1)
	defer server.Freeze()()
	r.wantPasses(0, 10)
}

func TestWhatWasAdmittedAloneIsAddedToTheSharedCountsOnce(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey)
	a, b := pair(t, setup{store: server.URL(), flags: findsOutages, policy: monthlyQuota})
	a.wantPasses(1, 1)
	thaw := server.Freeze()
	a.wantPasses(6, 6)
	a.awaitMetric(0, "store_up")
	b.awaitMetric(0, "store_up")
	thaw()
	a.awaitMetric(1, "store_up")
	b.awaitMetric(1, "store_up")
	b.wantPasses(3, 10)
}

func TestKillsLoseNoQuotaCount(t *testing.T) {
	r := start(t, setup{store: "embedded", policy: monthlyQuota})
	passed := 0
	for range 4 {
		passed += r.passes(3)
		r.restart(syscall.SIGKILL)
	}
	if passed += r.passes(3); passed != 10 {
		t.Errorf("%d calls passed a quota of 10", passed)
	}
}

const keyedWrites = byUser + "rules: [{name: once, per: user, idempotency: {argument: key}}]"

// sendKeys calls with one new key after the other, until it is stopped. stop returns how many keys there were.
func (r *rig) sendKeys() (stop func() int64) {
	var keys atomic.Int64
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); !stopped.Load(); <-pace {
				r.call("send", fmt.Sprintf(`{"key":"%d"}`, keys.Add(1)), ann)
			}
		})
	}
	return func() int64 {
		stopped.Store(true)
		callers.Wait()
		return keys.Load()
	}
}

func TestNoKeyRunsTwiceThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t, valkeytest.Redis)
	follower := primary.Replica()
	sentinel := primary.Sentinel()
	r := startNow(t, setup{store: sentinel.URL() + "?master_set=limits", flags: findsOutages, policy: keyedWrites})
	ran := func(more int) {
		calls := len(r.seen.all())
		r.eventually("keys to run", func() bool { return len(r.seen.all()) > calls+more })
	}
	stop := r.sendKeys()
	ran(20)
	sentinel.Do("SENTINEL", "FAILOVER", "limits")
	sentinel.Await(follower.Port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "limits")
	known := len(follower.List("KEYS", "*idempotency*"))
	r.eventually("keys at the new primary", func() bool { return len(follower.List("KEYS", "*idempotency*")) > known+20 })
	for key := range stop() {
		r.call("send", fmt.Sprintf(`{"key":"%d"}`, key+1), ann)
	}
	runs := map[string]int{}
	for _, c := range r.seen.all() {
		key := c.args.Get("key").Str
		if runs[key]++; runs[key] == 2 {
			t.Errorf("key %s ran twice", key)
		}
	}
}

func TestARetryDuringAnOutageIsNotToldThatTheCallWasNotMade(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := start(t, setup{store: server.URL(), flags: findsOutages, policy: keyedWrites})
	r.call("send", `{"key":"k"}`, ann).ok()
	thaw := server.Freeze()
	retry := r.call("send", `{"key":"k"}`, ann).refused("Nothing is known").refused("with the same key")
	retry.check(!strings.Contains(retry.text(), "not made"), "no word that the call was not made")
	r.awaitMetric(0, "store_up")
	thaw()
	r.awaitMetric(1, "store_up")
	r.call("send", `{"key":"k"}`, ann).ok()
	r.seen.wantCalls(1)
}

// Such a service refuses a script whose keys lie on several shards, but does not say that it has any.
func TestAShardedServerBehindOneAddress(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Redis,
		"--cluster-enabled", "yes", "--cluster-port", valkeytest.Port(t), "--rename-command", "CLUSTER", "HIDDEN")
	server.Do("HIDDEN", "ADDSLOTSRANGE", "0", "16383")
	server.Await("cluster_state:ok", "HIDDEN", "INFO")
	r := start(t, setup{store: server.URL(), policy: byUser + `on_store_error: refuse
rules:
  - {name: once, per: user, idempotency: {argument: key}}
  - {name: month, per: user, quota: 1000/month}
  - {name: results, result: 1KiB}`})
	var callers sync.WaitGroup
	for caller := range 10 {
		callers.Go(func() {
			for key := range 20 {
				r.call("send", fmt.Sprintf(`{"key":"%d-%d"}`, caller, key), ann, session).ok()
			}
		})
	}
	callers.Wait()
	r.seen.wantCalls(200)
	if failures := r.metric("store_errors_total"); failures > 0 {
		t.Errorf("the store failed %v times", failures)
	}
}
