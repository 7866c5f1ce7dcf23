package valkey

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// brief is a time-out that a fault reaches, and a busy machine seldom.
var brief = Options{Timeout: 3 * time.Second}

func (r *replica) used(c store.Counter) int64 {
	r.Helper()
	return r.Want(false, &store.Admission{Counters: []store.Counter{c}, Dry: true}).Counters[0].Used
}

// withoutUpkeep stops the probes and the renewals, and leaves every batcher in use.
func (r *replica) withoutUpkeep() {
	r.stop()
	r.upkeep.Wait()
	for _, p := range r.link.Load().primaries {
		p.batcher.down.Store(false)
	}
}

// wantFailures wants a call to fail, and the one after it not to be sent at all.
func (r *replica) wantFailures(first *store.Admission) {
	r.Helper()
	if err := r.Admit(r.Now, first); err == nil {
		r.Fatal("the call was decided")
	}
	if err := r.Admit(r.Now, storetest.Call(storetest.Rate("rate", 9))); !errors.Is(err, store.ErrDown) {
		r.Fatalf("the next call was sent, and got %v", err)
	}
}

func TestWhatAFrozenServerFindsOnWakingIsNotCharged(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r, idle := open(t, server.URL(), brief), open(t, server.URL(), brief)
	thaw := server.Freeze()
	r.wantFailures(storetest.Keyed("key", 1, storetest.Rate("rate", 9)))
	idle.await(false)
	r.await(false)
	time.Sleep(brief.Timeout) // more than the deadline can be out by
	thaw()
	idle.await(true)
	r.await(true)
	if a := idle.WantState(store.Fresh, storetest.Keyed("key", 1, storetest.Rate("rate", 9))); a.Counters[0].Used != 1 {
		t.Errorf("the counter is %+v", a.Counters[0])
	}
}

func TestALostReplyChargesOnceAndHoldsNothing(t *testing.T) {
	t.Parallel()
	for toxic, attributes := range map[string]string{"latency": `{"latency":9000}`, "timeout": `{"timeout":0}`, "reset_peer": `{"timeout":100}`} {
		t.Run(toxic, func(t *testing.T) {
			t.Parallel()
			server := valkeytest.Start(t, valkeytest.Valkey)
			proxy := server.Proxy()
			r, direct := open(t, proxy.URL(), brief), open(t, server.URL(), Options{Timeout: patient})
			rate := storetest.Rate("rate", 9)
			rate.Refund = true
			running := r.Want(true, storetest.Keyed("running", 1, storetest.Slot("slot", 2)))
			proxy.Add(toxic, attributes)
			r.wantFailures(storetest.Keyed("key", 1, rate, storetest.Slot("slot", 2)))
			if r.Store.Settle(r.Now, running, store.Settlement{Answer: "late"}) == nil {
				t.Error("a call was settled")
			}
			r.await(false)
			proxy.Heal()
			r.await(true)
			if spent, slots := direct.used(rate), direct.used(storetest.Slot("slot", 2)); spent != 0 || slots != 0 {
				t.Errorf("%d calls are spent, and %d running", spent, slots)
			}
			direct.WantState(store.Fresh, storetest.Keyed("key", 1))
			if answer := direct.WantState(store.Done, storetest.Keyed("running", 1)).Replay().Answer; answer != "late" {
				t.Errorf("the answer is %q", answer)
			}
		})
	}
}

func TestASettlementThatIsSentAgainRefundsOnce(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r, rate := open(t, server.URL(), Options{Timeout: patient, Simulated: true}), storetest.Rate("rate", 9)
	rate.Refund = true
	r.Want(true, storetest.Call(rate))
	a := r.Want(true, storetest.Call(rate))
	end := settling{Settlement: &store.Settlement{Outcome: store.Failed}}
	refund := r.settleOp(a, end.Settlement, end.pick, r.Now)
	u := r.track(refund, true)
	for range 2 {
		if _, err := r.do(r.Now, u.op); err != nil {
			t.Fatal(err)
		}
	}
	if used := r.used(rate); used != 1 {
		t.Errorf("%d calls are spent", used)
	}
}

func TestStandbyCountsGoOnFromWhatThisReplicaAdmitted(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := open(t, server.URL(), brief)
	call := func(counters ...store.Counter) *store.Admission {
		return &store.Admission{Counters: counters, Standby: true}
	}
	rate, slot := storetest.Rate("rate", 2), storetest.Slot("slot", 1)
	first := r.Want(true, call(rate, slot))
	server.Kill()
	r.await(false)
	r.Want(false, call(slot))
	_ = r.Store.Settle(r.Now, first, store.Settlement{})
	r.Want(true, call(rate, slot))
	r.Want(false, call(rate))
	keyed := storetest.Keyed("key", 1)
	if keyed.Standby = true; r.Admit(r.Now, keyed) == nil {
		t.Error("a key was claimed without the server")
	}

	// The server comes back without its keys and its scripts, and learns of the running call.
	server.Revive()
	r.await(true)
	if used := r.used(slot); used != 1 {
		t.Errorf("%d calls are running", used)
	}
}

func TestAnEmptiedScriptCacheFailsNoCall(t *testing.T) {
	eachKind(t, func(t *testing.T, nodes []*valkeytest.Server) {
		r := open(t, nodes[0].URL(), Options{Timeout: patient})
		for want := range int64(3) {
			for _, node := range nodes {
				node.Do("SCRIPT", "FLUSH")
			}
			if used := r.Want(true, storetest.Call(storetest.Rate("rate", 9))).Counters[0].Used; used != want+1 {
				t.Fatalf("call %d found %d", want+1, used)
			}
		}
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(primary, follower, sentinel *valkeytest.Server){
		"killed": func(primary, _, _ *valkeytest.Server) { primary.Kill() },
		// Its sockets stay open, and it goes on answering.
		"demoted": func(_, _, sentinel *valkeytest.Server) { sentinel.Do("SENTINEL", "FAILOVER", "limits") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := valkeytest.Start(t, valkeytest.Valkey)
			follower := primary.Replica()
			sentinel := primary.Sentinel()
			r, rate := open(t, sentinel.URL()+"?master_set=limits", brief), storetest.Rate("rate", 1)
			rate.Window.Span = time.Hour
			r.Want(true, storetest.Call(rate))
			follower.Await("}rate:", "KEYS", "*")
			fail(primary, follower, sentinel)
			follower.Await("master", "ROLE")
			valkeytest.Eventually(t, "a call to reach the new primary", func() bool {
				return r.Admit(r.Now, storetest.Call(storetest.Rate("after", 1e6))) == nil && len(follower.List("KEYS", "*}after:*")) == 1
			})
			r.Want(false, storetest.Call(rate))
		})
	}
}

// A managed service has one address, which it points at the new primary.
func TestADemotedPrimaryIsLeftForWhatItsAddressNowLeadsTo(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t, valkeytest.Redis)
	follower, pointer := primary.Replica(), primary.Pointer()
	r := open(t, pointer.URL(), brief)
	r.Want(true, storetest.Call(storetest.Rate("rate", 1)))
	follower.Await("}rate:", "KEYS", "*")
	follower.Do("REPLICAOF", "NO", "ONE")
	primary.Do("REPLICAOF", "127.0.0.1", follower.Port)
	r.await(false)
	pointer.To(follower)
	r.await(true)
	r.Want(false, storetest.Call(storetest.Rate("rate", 1)))
}

func TestReshardingUnderLoadLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.Cluster(t, valkeytest.Valkey)
	r := open(t, nodes[0].URL(), Options{Timeout: patient})
	rates := func() *store.Admission {
		a := storetest.Call(storetest.Rate("user", 1e9), storetest.Rate("organisation", 1e9), storetest.Rate("server", 1e9))
		for i := range a.Counters {
			a.Counters[i].Window.Span = time.Hour
		}
		return a
	}
	var admitted atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Millisecond) {
				if err := r.Admit(r.Now, rates()); err != nil {
					t.Error(err)
					return
				}
				admitted.Add(1)
			}
		})
	}
	slot := nodes[0].Do("CLUSTER", "KEYSLOT", "{@policy}")
	for range 3 {
		before := admitted.Load()
		valkeytest.Eventually(t, "calls", func() bool { return admitted.Load() > before+20 })
		for i, node := range nodes {
			if node.Do("DBSIZE") != "0" {
				node.Move(slot, nodes[(i+1)%3], func() { time.Sleep(30 * time.Millisecond) })
				break
			}
		}
	}
	stop.Store(true)
	callers.Wait()
	for _, c := range r.Want(true, rates()).Counters {
		if c.Used != admitted.Load()+1 {
			t.Errorf("%s counted %d of %d calls", c.Key.Scope, c.Used-1, admitted.Load())
		}
	}
}

// While its slot moves, a key that is deleted cannot be made again, and the script would stop halfway.
func TestAMovingSlotLosesNoRecordAndNoLease(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.Cluster(t, valkeytest.Valkey)
	r, slot := open(t, nodes[0].URL(), Options{Timeout: patient}), storetest.Slot("slot", 2)
	r.withoutUpkeep() // whose renewal could overtake the batch below
	slot.Linger = time.Hour
	r.end(r.Want(true, storetest.Call(slot)), store.Settlement{Outcome: store.Abandoned}) // so that all its keys exist
	first, second := r.Want(true, storetest.Keyed("key", 1, slot)), storetest.Keyed("key", 1, slot)
	for i, node := range nodes {
		if node.Do("DBSIZE") != "0" {
			node.Do("CLUSTER", "SETSLOT", node.Do("CLUSTER", "KEYSLOT", "{@policy}"), "MIGRATING", nodes[(i+1)%3].Do("CLUSTER", "MYID"))
		}
	}
	// One script call renews the first call, frees all that it has, and admits the second.
	held := r.leases.release(first.Ticket).renewal
	end := r.settleOp(first, &store.Settlement{Outcome: store.Failed}, heldSlot, r.Now)
	b, owner := &batch{}, (*batcher)(nil)
	for _, o := range []op{held, end, r.admitOp(second, takeAll, r.Now)} {
		to, routed := r.route(o)
		owner, b.ops = to, append(b.ops, routed)
	}
	if last := owner.exchange(t.Context(), b)[2]; last.err != nil || !last.reply.flag() {
		t.Fatalf("the second call got %+v", last)
	}
	r.WantState(store.Running, storetest.Keyed("key", 1, slot))
	if used := r.used(slot); used != 2 {
		t.Errorf("%d slots are in use", used)
	}
}

func TestASlotThatTakesLongToMoveHoldsUpOneCall(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.Cluster(t, valkeytest.Redis)
	r := open(t, nodes[0].URL(), brief)
	call := func() *store.Admission { return storetest.Call(storetest.Rate("a", 9), storetest.Rate("b", 9)) }
	r.Want(true, call())
	var once sync.Once
	for i, node := range nodes {
		if node.Do("DBSIZE") == "2" {
			node.Move(node.Do("CLUSTER", "KEYSLOT", "{@policy}"), nodes[(i+1)%3], func() {
				once.Do(func() {
					r.wantFailures(call())
					valkeytest.Eventually(t, "the outage to be reported", func() bool { return r.Admit(r.Now, call()) != nil && !r.up.Load() })
				})
			})
			break
		}
	}
	valkeytest.Eventually(t, "the slot to be served", func() bool { return r.Admit(r.Now, call()) == nil })
	r.await(true)
	if used := r.used(storetest.Rate("b", 9)); used != 2 {
		t.Errorf("%d calls are spent", used)
	}
}

func TestALeaseThatAMoveHoldsUpIsTriedAgainSoon(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.Cluster(t, valkeytest.Valkey)
	r := open(t, nodes[0].URL(), Options{Timeout: patient})
	r.Want(true, storetest.Call(storetest.Slot("slot", 1)))
	for i, node := range nodes {
		if node.Do("DBSIZE") == "0" {
			continue
		}
		slot := node.Do("CLUSTER", "KEYSLOT", "{@policy}")
		node.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", nodes[(i+1)%3].Do("CLUSTER", "MYID"))
		// At one try in each period, so many would take longer than is waited.
		valkeytest.Eventually(t, "renewals", func() bool {
			_, count, _ := strings.Cut(node.Do("INFO", "errorstats"), "TRYAGAIN:count=")
			n, _ := strconv.Atoi(strings.Fields(count + " 0")[0])
			return n > 30
		})
		node.Do("FLUSHALL") // as if the lease had run out
		node.Do("CLUSTER", "SETSLOT", slot, "STABLE")
		node.Await("1", "DBSIZE")
		break
	}
	r.Want(false, storetest.Call(storetest.Slot("slot", 1)))
}

func TestOtherPrimariesAreUsedAgainWithoutWaitingForTheCheck(t *testing.T) {
	t.Parallel()
	r := open(t, valkeytest.Cluster(t, valkeytest.Valkey)[0].URL(), Options{Timeout: patient})
	r.withoutUpkeep() // as if the check were held up
	primaries := r.link.Load().primaries
	primaries[0].batcher.expire(&batch{done: make(chan struct{})})
	valkeytest.Eventually(t, "the others", func() bool { return !primaries[1].batcher.down.Load() && !primaries[2].batcher.down.Load() })
	if !primaries[0].batcher.down.Load() {
		t.Error("the primary at fault is in use")
	}
}

func TestANodeMayHaveACertificateForItsOwnAddress(t *testing.T) {
	node := httptest.NewTLSServer(nil) // for example.com and 127.0.0.1
	defer node.Close()
	config := node.Client().Transport.(*http.Transport).TLSClientConfig
	config.ServerName = "sentinel.test"
	conn, err := dialTLS(t.Context(), node.Listener.Addr().String(), &net.Dialer{}, config)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
}

func TestAFullServerTakesNothingAndIsWarnedOf(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey, "--maxmemory-policy", "allkeys-lru")
	r := open(t, server.URL(), brief)
	valkeytest.Eventually(t, "the warning", func() bool { return strings.Contains(r.logged(), "noeviction") })
	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
	r.wantFailures(everything("key"))
	r.await(false)
	valkeytest.Eventually(t, "the cause", func() bool { return strings.Contains(r.logged(), "OOM") })
	server.Do("CONFIG", "SET", "maxmemory", "0")
	r.await(true)
	if keys := server.List("KEYS", "*"); len(keys) > 0 {
		t.Errorf("the server holds %q", keys)
	}
}

func TestLargeAnswersCauseNoOutage(t *testing.T) {
	t.Parallel()
	// The server drops a connection that has more than a few of them to read, or to send.
	server := valkeytest.Start(t, valkeytest.Valkey, "--client-output-buffer-limit", "pubsub", "8mb", "0", "0", "--client-query-buffer-limit", "8mb")
	r, answer := open(t, server.URL(), Options{Timeout: patient}), strings.Repeat("x", maxAnswer)
	var callers sync.WaitGroup
	for i := range 20 {
		a := r.Want(true, storetest.Keyed(strconv.Itoa(i), 1))
		callers.Go(func() { _ = r.Store.Settle(r.Now, a, store.Settlement{Answer: answer}) })
	}
	callers.Wait()
	for range 40 {
		callers.Go(func() {
			a := storetest.Keyed("7", 1, storetest.Rate("rate", 30))
			if err := r.Admit(r.Now, a); err != nil || a.Admitted != (a.Claims[0].Answer == answer) {
				t.Errorf("admitted is %v, with %d bytes and %v", a.Admitted, len(a.Claims[0].Answer), err)
			}
		})
	}
	if callers.Wait(); r.used(storetest.Rate("rate", 30)) != 30 || strings.Contains(r.logged(), "cannot be reached") {
		t.Errorf("%d replays were charged:\n%s", r.used(storetest.Rate("rate", 30)), r.logged())
	}
}

func TestAServerTooSlowForTwoRoundTripsStaysOutOfUse(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.Start(t, valkeytest.Valkey).Proxy()
	r := open(t, proxy.URL(), Options{Timeout: 10 * time.Second})
	r.withoutUpkeep()
	// This is within the time-out, and beyond half of it even if a busy machine adds maxStretch.
	proxy.Add("latency", `{"latency":9500}`)
	r.link.Load().batcher(0).fail(store.ErrUnanswered)
	if err := r.probeAll(t.Context(), r.link.Load().primaries); err == nil {
		t.Error("the probe passed")
	}
}

func TestALongTimeOutAlsoAppliesToConnectingAndPublishing(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.Start(t, valkeytest.Valkey, "--maxmemory-policy", "allkeys-lru").Proxy()
	proxy.Add("latency", `{"latency":1200}`)
	r := &replica{}
	s, err := connect(t, proxy.URL(), Options{Timeout: patient}, r)
	if err != nil || !r.up.Load() {
		t.Fatalf("the store did not connect (%v):\n%s", err, r.logged())
	}
	if !strings.Contains(r.logged(), "noeviction") {
		t.Errorf("the warning is missing:\n%s", r.logged())
	}
	if err := s.Sync("policy"); err != nil {
		t.Errorf("publishing failed: %v", err)
	}
}

func TestNewsDoesNotWaitOutALongTimeOutDuringAnOutage(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := open(t, server.URL(), Options{Timeout: patient})
	r.withoutUpkeep()
	defer server.Freeze()()
	r.link.Load().batcher(0).fail(store.ErrUnanswered)
	began := time.Now()
	if err := r.Tell("news", 0); err == nil || time.Since(began) > patient/3 {
		t.Errorf("got %v after %v", err, time.Since(began))
	}
}

func TestOneSlowReplyDoesNotMoveTheClock(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := open(t, server.URL(), Options{Timeout: patient})
	r.withoutUpkeep() // no probe is to correct it
	before := r.Time(storetest.Start)
	time.AfterFunc(300*time.Millisecond, server.Freeze())
	r.Want(true, storetest.Call(storetest.Rate("rate", 1)))
	if moved := r.Time(storetest.Start).Sub(before); moved > time.Millisecond {
		t.Errorf("the clock moved by %v", moved)
	}
}

func TestAPanicAtOneReplyFailsOnlyItsOp(t *testing.T) {
	t.Parallel()
	r := open(t, valkeytest.Start(t, valkeytest.Valkey).URL(), Options{Timeout: patient})
	o := r.admitOp(storetest.Call(storetest.Rate("rate", 9)), takeNothing, r.Now)
	o.onReply = func(result) { panic("on purpose") }
	if _, err := r.do(r.Now, o); !errors.Is(err, errUnread) {
		t.Errorf("got %v", err)
	}
	r.Want(true, storetest.Call(storetest.Rate("rate", 9)))
}
