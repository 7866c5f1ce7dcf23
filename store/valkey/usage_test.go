package valkey

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/meter"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

func TestTheMeterKeepsItsContract(t *testing.T) {
	t.Parallel()
	url := valkeytest.Start(t, valkeytest.Valkey).URL()
	storetest.Meter(t, open(t, url, Options{Timeout: patient, Simulated: true}).Store)
}

func TestUsageIsFoundInEveryShardOfACluster(t *testing.T) {
	t.Parallel()
	r := open(t, valkeytest.Cluster(t, valkeytest.Valkey)[0].URL(), Options{Timeout: patient})
	r.Now = time.Now()
	var want []string
	for i := range byte(20) {
		user := fmt.Sprintf("user%02d", i)
		a := storetest.Metered(user, r.Now, storetest.Priced("month", 9, 2))
		a.Shard = store.Digest{i}
		r.Want(true, a)
		r.Record(r.Now, a.Meter, a.Shard, &meter.Totals{Bytes: 5})
		want = append(want, "0 "+user+" calls=1 bytes=5 month=2")
	}
	other := storetest.Metered("other", r.Now)
	other.Meter.Policy = "p2"
	r.Want(true, other)
	storetest.WantUsage(t, r, r.Now, want...)
}

func TestReplicasThatMergeAtOnceDuringCallsChangeNoTotal(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	replicas := []*replica{open(t, server.URL(), Options{Timeout: patient}), open(t, server.URL(), Options{Timeout: patient})}
	now := time.Now()
	page := storetest.MeterCall("", now).PageAt(now, store.Digest{})
	mergeWhole := func(r *replica) {
		r.usage.noteWritten(page, 1)
		r.mergeUsage(t.Context(), now.Add(2*time.Hour))
	}
	var work sync.WaitGroup
	for _, r := range replicas {
		for range 2 {
			work.Go(func() {
				for i := range 200 {
					if err := r.Admit(now, storetest.Metered("ann", now)); err != nil {
						t.Error(err)
					}
					if i%3 == 0 {
						mergeWhole(r)
					}
				}
			})
		}
	}
	work.Wait()
	storetest.WantUsage(t, replicas[0], now, "0 ann calls=800")

	replicas[0].Now = now
	replicas[0].Want(true, storetest.Metered("ann", now))
	replicas[0].Want(true, storetest.Metered("ann", now))
	mergeWhole(replicas[0])
	storetest.WantUsage(t, replicas[1], now, "0 ann calls=802")
	key := replicas[0].pageKey(page)
	if chunks, life := server.Do("ZCARD", key), server.Do("TTL", key); chunks != "1" || len(life) != len("172800") {
		t.Errorf("a closed hour has %s chunks, and is kept for %s seconds", chunks, life)
	}
}

func TestACallWhoseReplyIsLostIsInTheUsageIfItRanAndOnlyThen(t *testing.T) {
	t.Parallel()
	month := storetest.Priced("month", 9, 2)
	for name, c := range map[string]struct {
		standby  bool
		counters []store.Counter
		want     string
	}{
		"admitted alone":             {true, []store.Counter{month}, "0 ann calls=3 month=6"},
		"admitted alone, no counter": {true, nil, "0 ann calls=3"},
		"refused":                    {false, []store.Counter{month}, "0 ann"},
		"refused, no counter":        {false, nil, "0 ann"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := valkeytest.Start(t, valkeytest.Valkey).Proxy()
			r, now := open(t, proxy.URL(), brief), time.Now()
			r.Now = now
			r.Want(true, storetest.Metered("before", now, c.counters...)) // The server now knows the script.
			before := storetest.ReadUsage(t, r, now)[0]
			proxy.Add("timeout", `{"timeout":0}`)
			for range 3 { // The server runs the first, and hears nothing of the others.
				a := storetest.Metered("ann", now, c.counters...)
				a.Standby = c.standby
				if err := r.Admit(now, a); a.Admitted != c.standby {
					t.Fatalf("admitted is %v (%v)", a.Admitted, err)
				}
			}
			r.await(false)
			proxy.Heal()
			r.await(true)
			storetest.WantUsage(t, r, now, c.want, before)
		})
	}
}

func TestAFailoverThatLosesWritesLosesNoUsageAndDoublesNone(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t, valkeytest.Valkey)
	follower, address := primary.Replica(), primary.Pointer()
	r, now := open(t, address.URL(), brief), time.Now()
	r.Now = now
	valkeytest.Eventually(t, "the follower to be known", func() bool { return r.link.Load().batcher(0).lastProbe().online == 1 })
	costly := storetest.Priced("costly", 100, 10)
	costly.Provisional = true
	var end store.Settlement
	end.SetCost(costly.Key.Scope, 3)
	calls := func() {
		a := r.Want(true, storetest.Metered("ann", now, costly))
		r.Timeline.Settle(a, end)
		r.Record(now, a.Meter, store.Digest{}, &meter.Totals{Bytes: 5})
		r.Want(true, storetest.Metered("unlimited", now))
		storetest.ReadUsage(t, r, now)
	}
	calls()
	primary.Do("WAIT", "1", "0")
	follower.Do("REPLICAOF", "NO", "ONE")
	calls()
	address.To(follower)
	primary.Kill()
	valkeytest.Eventually(t, "the lost writes to be made again", func() bool {
		r.retries.mu.Lock()
		defer r.retries.mu.Unlock()
		return len(r.retries.updates) == 0 && r.up.Load()
	})
	storetest.WantUsage(t, r, now, "0 ann calls=2 bytes=10 costly=6", "0 unlimited calls=2")
}

func TestUsageThatAnOutageHasHeldBackLeavesAClosedHourAsItIs(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.Start(t, valkeytest.Valkey).Proxy()
	r := open(t, proxy.URL(), brief)
	then := time.Now().Add(-2 * time.Hour) // The calls are dated to when the outage is to have begun.
	proxy.Add("timeout", `{"timeout":0}`)
	// The first call's usage waits in the retry queue, and that of the others in the usage queue.
	for range 3 {
		a := storetest.Metered("ann", then, storetest.Priced("month", 9, 2))
		a.Standby = true
		if err := r.Admit(then, a); !a.Admitted {
			t.Fatal(err)
		}
	}
	r.await(false)
	proxy.Heal()
	r.await(true)

	var total meter.Totals
	first := meter.HourOf(then)
	err := r.Usage(t.Context(), "p", first, first+4, func(hour meter.Hour, chunks []meter.Chunk) (err error) {
		if hour == first {
			t.Error("the closed hour has grown")
		}
		for _, chunk := range chunks {
			err = errors.Join(err, chunk.Each(func(_ meter.Labels, row *meter.Totals) { total.Add(row) }))
		}
		return err
	})
	if err != nil || total.Calls != 3 || total.Charged("month") != 6 {
		t.Errorf("the usage is %+v (%v)", total, err)
	}
}
