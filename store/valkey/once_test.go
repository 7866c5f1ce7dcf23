package valkey

import (
	"errors"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// These tests want each change to money to take effect exactly once, whatever becomes of its round trip.

func onStandby(counters ...store.Counter) *store.Admission {
	return &store.Admission{Counters: counters, Standby: true}
}

func eventually(a *store.Adjustment) *store.Adjustment {
	a.Eventual = true
	return a
}

func TestAChangeWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	t.Parallel()
	credits, month := storetest.Costing(10, storetest.Balance("credits", 100)), storetest.Quota("month", 100)
	for name, c := range map[string]struct {
		step    func(r *replica, running *store.Admission) error
		fails   bool
		counter store.Counter
		left    int64
	}{
		"a refused admission": {
			func(r *replica, _ *store.Admission) error { return r.Admit(r.Now, onStandby(credits)) }, true, credits, 90,
		},
		"an admission on the standby counts": {
			func(r *replica, _ *store.Admission) error { return r.Admit(r.Now, onStandby(month)) }, false, month, 99,
		},
		"a final cost": {
			func(r *replica, running *store.Admission) error {
				return r.Store.Settle(r.Now, running, storetest.FinalCost(25, credits))
			}, true, credits, 75,
		},
		"what was delivered": {
			func(r *replica, _ *store.Admission) error {
				return r.Store.Adjust(r.Now, eventually(storetest.Charge(7, month, 0)))
			}, false, month, 93,
		},
		"a grant": {
			func(r *replica, _ *store.Admission) error { return r.Store.Adjust(r.Now, storetest.Grant(5, month, 1)) },
			true, month, 105,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := valkeytest.Start(t, valkeytest.Valkey)
			proxy := server.Proxy()
			r := open(t, proxy.URL(), brief)
			r.Now = time.Now()
			// The server must know the script, or else it would not run the step.
			r.Timeline.Adjust(nil, storetest.Charge(0, month, 0))
			r.end(r.Want(true, onStandby(credits)), storetest.FinalCost(0, credits))
			running := r.Want(true, onStandby(credits))
			proxy.Add("latency", `{"latency":9000}`)
			if err := c.step(r, running); (err != nil) != c.fails {
				t.Errorf("got %v", err)
			}
			r.await(false)
			proxy.Heal()
			r.await(true)
			r.WantLeft(c.left, c.counter)
		})
	}
}

func TestAnOutageRefusesBalancesAndLosesNoCost(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey, "--appendonly", "yes", "--appendfsync", "always")
	r := open(t, server.URL(), brief)
	r.Now = time.Now()
	credits, month := storetest.Balance("credits", 100), storetest.Quota("month", 10)
	month.Provisional = true
	month.Window.Movable, month.Window.Anchor = true, r.Now.Unix()-3600
	r.Timeline.Adjust(nil, storetest.Grant(20, month, 1))
	running := r.Want(true, onStandby(credits, month))
	server.Kill()
	r.await(false)

	if err := r.Admit(r.Now, onStandby(credits)); !errors.Is(err, store.ErrDown) {
		t.Errorf("a call under a balance got %v", err)
	}
	r.Timeline.Adjust(store.ErrDown, storetest.Grant(1000, credits, 2))
	_ = r.Store.Settle(r.Now, running, storetest.FinalCost(40, credits))
	r.end(r.Want(true, onStandby(month)), storetest.FinalCost(20, month))
	r.end(r.Want(true, onStandby(month)), store.Settlement{Outcome: store.NotRun})
	r.Timeline.Adjust(nil, eventually(storetest.Charge(8, month, 0)))
	r.Want(true, onStandby(month)) // This is the last of the 30.
	r.Want(false, onStandby(month))

	server.Revive()
	r.await(true)
	r.WantLeft(60, credits)
	r.WantUsed(30, month)
}

func TestANewPrimaryIsSentWhatItHasMissed(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t, valkeytest.Valkey)
	follower, pointer := primary.Replica(), primary.Pointer()
	primary.Await("state=online", "INFO", "replication")
	r := open(t, pointer.URL(), brief)
	credits := storetest.Costing(10, storetest.Balance("credits", 0))
	spend := func(id byte) {
		r.Timeline.Adjust(nil, storetest.Grant(100, credits, id))
		r.end(r.Want(true, storetest.Call(credits)), storetest.FinalCost(3, credits))
		r.end(r.Want(true, storetest.Call(credits)), storetest.FinalCost(15, credits))
	}
	spend(1)
	r.Want(true, storetest.Call(storetest.Rate("last", 1)))
	follower.Await("}last:", "KEYS", "*")
	follower.Do("REPLICAOF", "NO", "ONE")
	spend(2) // Only the old primary has these.
	if err := r.Admit(r.Now, storetest.Keyed("key", 1)); !errors.Is(err, errUnreplicated) {
		t.Errorf("a new key got %v", err)
	}
	primary.Kill()
	r.await(false)
	pointer.To(follower)
	r.await(true)
	r.WantLeft(2*(100-3-15), credits)
	if !r.Timeline.Adjust(nil, storetest.Grant(100, credits, 2)).Repeated {
		t.Error("the id was lost")
	}
}
