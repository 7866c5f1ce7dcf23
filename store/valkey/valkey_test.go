package valkey

import (
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// replica is a Store, with all that it has said and heard.
type replica struct {
	*Store
	storetest.Timeline
	up atomic.Bool

	mu  sync.Mutex
	log strings.Builder
}

func (r *replica) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *replica) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (*replica) Nudge(store.Key) {}

func (*replica) Heard(string) bool { return false }

func (*replica) Synced(string) {}

// patient is a time-out that a busy machine does not reach.
const patient = 30 * time.Second

func connect(t testing.TB, url string, o Options, r *replica) (*Store, error) {
	server, err := ParseURL(url, "")
	if err != nil {
		return nil, err
	}
	o.Standby, _ = embedded.Open(embedded.Options{})
	o.Listener, o.Log, o.Failed, o.Timed, o.Reachable = r, slog.New(slog.NewTextHandler(r, nil)), func(error) {}, func(time.Duration) {}, r.up.Store
	s, err := Open(t.Context(), server, o)
	if err == nil {
		t.Cleanup(func() { _ = s.Close() })
	}
	return s, err
}

func open(t *testing.T, url string, o Options) *replica {
	t.Helper()
	r := &replica{}
	s, err := connect(t, url, o, r)
	if err != nil {
		t.Fatal(err)
	}
	r.Store, r.Timeline = s, storetest.Timeline{T: t, Store: s, Now: storetest.Start}
	r.await(true)
	return r
}

func (r *replica) await(up bool) {
	r.Helper()
	valkeytest.Eventually(r.T, "the store's state to be "+strconv.FormatBool(up), func() bool { return r.up.Load() == up })
}

func (r *replica) end(a *store.Admission, s store.Settlement) { r.Timeline.Settle(a, s) }

// leaser lets a timeline renew leases.
type leaser struct{ *Store }

func (l leaser) Renew(now time.Time) { _, _ = l.renew(now, anySlotInUse) }

func servers(t *testing.T, kind string) []*valkeytest.Server {
	if kind == "cluster" {
		return valkeytest.Cluster(t, valkeytest.Valkey)
	}
	return []*valkeytest.Server{valkeytest.Start(t, kind)}
}

func eachKind(t *testing.T, test func(*testing.T, []*valkeytest.Server)) {
	t.Parallel()
	for _, kind := range []string{valkeytest.Valkey, valkeytest.Redis, "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, servers(t, kind))
		})
	}
}

func TestContract(t *testing.T) {
	eachKind(t, func(t *testing.T, nodes []*valkeytest.Server) {
		storetest.Run(t, func(t *testing.T) store.Store {
			for _, node := range nodes {
				node.Do("FLUSHALL")
			}
			return leaser{open(t, nodes[0].URL(), Options{Timeout: patient, Simulated: true}).Store}
		})
	})
}

func TestReplicasAreLinearizableOnTheServersClock(t *testing.T) {
	eachKind(t, func(t *testing.T, nodes []*valkeytest.Server) {
		url, o := nodes[0].URL(), Options{Timeout: patient}
		storetest.Linearizable(t, open(t, url, o).Store, open(t, url, o).Store, open(t, url, o).Store)
	})
}

// everything returns a call with each kind of state.
func everything(key string) *store.Admission {
	prompts, repeats, slot := storetest.Rate("prompts", 5), storetest.Rate("repeats", 5), storetest.Slot("slot", 5)
	prompts.Window, prompts.Prompt = store.Window{Period: store.Month}, store.Prompt{Calls: 3, Gap: time.Minute}
	repeats.Kind, slot.Linger = store.Repeat, time.Minute
	return storetest.Keyed(key, 1, storetest.Rate("rate", 5), prompts, repeats, slot)
}

func TestEveryKeyExpiresUnlessKeptForever(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := open(t, server.URL(), Options{Timeout: patient})
	r.Want(false, storetest.Keyed("refused", 1, storetest.Rate("rate", 5), storetest.Slot("slot", 5), storetest.Rate("closed", 0)))
	if keys := server.List("KEYS", "*"); len(keys) > 0 {
		t.Errorf("a refusal made %q", keys)
	}
	forever := everything("forever")
	forever.Claims[0].Keep = store.Forever
	r.end(r.Want(true, forever), store.Settlement{Answer: "kept", Result: store.Digest{1}})
	r.end(r.Want(true, everything("lost")), store.Settlement{Outcome: store.Abandoned})
	r.Want(true, everything("running"))
	r.SetQueue(store.Digest{}, store.Key{Scope: "policy/queue"}, []store.Waiter{{Arrival: 1, Cost: 1, Limit: 1}})
	if _, _, err := r.Enter(store.Digest{1}, true, "terms"); err != nil {
		t.Fatal(err)
	}
	keys := server.List("KEYS", "*")
	for _, key := range keys {
		if lasts := server.Do("PTTL", key) == "-1"; lasts != strings.Contains(key, "forever") || !strings.HasPrefix(key, "mcplimit:1:") {
			t.Errorf("%q lasts for ever: %v", key, lasts)
		}
	}
	if len(keys) != 12 {
		t.Errorf("the keys are %q", keys)
	}
}

func TestALeaseLastsWhileItIsRenewed(t *testing.T) {
	t.Parallel()
	url, o := valkeytest.Start(t, valkeytest.Valkey).URL(), Options{Timeout: patient, Simulated: true}
	holder, other := open(t, url, o), open(t, url, o)
	holder.WantState(store.Fresh, storetest.Keyed("key", 1, storetest.Slot("slot", 1)))
	for range 10 * time.Minute / renewEvery {
		other.Now = other.Now.Add(renewEvery)
		other.Want(false, storetest.Call(storetest.Slot("slot", 1)))
		leaser{holder.Store}.Renew(other.Now)
	}
	other.Now = other.Now.Add(10*time.Second - time.Microsecond)
	other.WantState(store.Running, storetest.Keyed("key", 1))
	other.Want(false, storetest.Call(storetest.Slot("slot", 1)))
	other.Now = other.Now.Add(time.Microsecond)
	other.WantState(store.Unknown, storetest.Keyed("key", 1))
	other.Want(true, storetest.Call(storetest.Slot("slot", 1)))
}

func TestWaitersAtOtherReplicasComeFirst(t *testing.T) {
	t.Parallel()
	url, o := valkeytest.Start(t, valkeytest.Valkey).URL(), Options{Timeout: patient}
	a, b, slot := open(t, url, o), open(t, url, o), storetest.Slot("slot", 1)
	waiter := func(arrival, limit int64) *store.Admission {
		return &store.Admission{Counters: []store.Counter{storetest.Slot("slot", limit)}, Arrival: arrival, Dry: true}
	}
	a.SetQueue(store.Digest{}, slot.Key, []store.Waiter{{Arrival: 5, Cost: 1, Limit: 1}})
	for _, c := range []struct {
		at             *replica
		arrival, limit int64
		refused        bool
	}{{a, 5, 1, false}, {b, 0, 1, true}, {b, 6, 1, true}, {b, 4, 1, false}, {b, 0, 2, false}} {
		if got := c.at.Want(false, waiter(c.arrival, c.limit)).Counters[0].Refused; got != c.refused {
			t.Errorf("arrival %d with a limit of %d: refused is %v", c.arrival, c.limit, got)
		}
	}
	a.SetQueue(store.Digest{}, slot.Key, nil)
	a.Want(false, waiter(0, 1))
	b.Want(true, storetest.Call(slot))
}

func TestAShardSpreadsAPolicyOverACluster(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.Cluster(t, valkeytest.Valkey)
	r := open(t, nodes[0].URL(), brief)
	call := func(shard byte) *store.Admission {
		a := everything("key")
		a.Shard = store.Digest{shard, 1}
		return a
	}
	for shard := range byte(30) {
		r.end(r.WantState(store.Fresh, call(shard)), store.Settlement{Answer: "done"})
	}
	for _, node := range nodes {
		if node.Do("DBSIZE") == "0" {
			t.Errorf("%s holds nothing", node.Addr)
		}
	}

	// The shards of a frozen primary fail, and the others go on.
	defer nodes[0].Freeze()()
	r.await(false)
	served := 0
	for shard := range byte(30) {
		if r.Admit(r.Now, call(shard)) == nil {
			served++
		}
	}
	if served == 0 || served == 30 {
		t.Errorf("%d of 30 shards were served", served)
	}
}

func TestAnAnswerThatIsTooLargeIsNotKept(t *testing.T) {
	t.Parallel()
	r := open(t, valkeytest.Start(t, valkeytest.Valkey).URL(), Options{Timeout: patient})
	for size, kept := range map[int]int{maxAnswer: maxAnswer, maxAnswer + 1: 0} {
		r.end(r.WantState(store.Fresh, storetest.Keyed(strconv.Itoa(size), 1)), store.Settlement{Answer: strings.Repeat("x", size)})
		if got := len(r.WantState(store.Done, storetest.Keyed(strconv.Itoa(size), 1)).Replay().Answer); got != kept {
			t.Errorf("of %d bytes, %d were kept", size, got)
		}
	}
}

func TestACallMayHaveThousandsOfCounters(t *testing.T) {
	t.Parallel()
	r := open(t, valkeytest.Start(t, valkeytest.Valkey).URL(), Options{Timeout: patient})
	a := storetest.Call()
	for i := range 9000 {
		a.Counters = append(a.Counters, storetest.Rate(strconv.Itoa(i), 2))
	}
	r.Want(true, a)
	if last := r.Want(true, a).Counters[8999]; last.Used != 2 {
		t.Errorf("the last counter is %+v", last)
	}
}

// Closing a client does not always end its subscription, and Close waits for that.
func TestASubscriptionEndsWithoutItsClientsHelp(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := open(t, server.URL(), Options{Timeout: patient})
	server.Await(prefix, "PUBSUB", "CHANNELS")
	r.stop()
	r.upkeep.Wait()
	var ended atomic.Bool
	var waiter sync.WaitGroup
	waiter.Go(func() { r.work.Wait(); ended.Store(true) })
	valkeytest.Eventually(t, "the subscription to end", ended.Load)
	waiter.Wait()
}
