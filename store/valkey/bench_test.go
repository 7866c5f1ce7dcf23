package valkey

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// cpuOf returns the seconds of CPU that a server has used.
func cpuOf(server *valkeytest.Server) (seconds float64) {
	for _, m := range regexp.MustCompile(`used_cpu_(?:sys|user):(\S+)`).FindAllStringSubmatch(server.Do("INFO", "cpu"), -1) {
		part, _ := strconv.ParseFloat(m[1], 64)
		seconds += part
	}
	return seconds
}

// BenchmarkClaim is a call with a new idempotency key, from each of 16 callers. With a replica it waits for that.
func BenchmarkClaim(b *testing.B) {
	for replicas := range 2 {
		b.Run(fmt.Sprint(replicas, " replicas"), func(b *testing.B) {
			server := valkeytest.Start(b, valkeytest.Valkey)
			for range replicas {
				server.Replica()
				server.Await("state=online", "INFO", "replication")
			}
			s, err := connect(b, server.URL(), Options{Timeout: patient}, &replica{})
			if err != nil {
				b.Fatal(err)
			}
			b.ResetTimer()
			before := cpuOf(server)
			inParallel(b, 16, func(n int64) bool {
				a := storetest.Keyed(strconv.FormatInt(n, 10), 1)
				return s.Admit(time.Time{}, a) == nil && s.Settle(time.Time{}, a, store.Settlement{Answer: "done"}) == nil
			})
			b.ReportMetric((cpuOf(server)-before)*1e6/float64(b.N), "server-µs/op")
		})
	}
}

// inParallel makes the benchmark's calls, so many at once. Each reports whether it went well.
func inParallel(b *testing.B, together int, call func(n int64) bool) {
	var calls atomic.Int64
	var callers sync.WaitGroup
	for range together {
		callers.Go(func() {
			for n := calls.Add(1); n <= int64(b.N); n = calls.Add(1) {
				if !call(n) {
					b.Error("a call failed")
				}
			}
		})
	}
	callers.Wait()
}

// BenchmarkServer reports the server's CPU for a call with three rates, and for one that also has a
// prompt quota and a slot, by how many of a replica's calls are on their way at once.
func BenchmarkServer(b *testing.B) {
	server := valkeytest.Start(b, valkeytest.Valkey)
	for _, kind := range []string{"rates", "all"} {
		for _, together := range []int{1, 8, 256} {
			b.Run(fmt.Sprint(kind, "/", together), func(b *testing.B) {
				s, err := connect(b, server.URL(), Options{Timeout: patient}, &replica{})
				if err != nil {
					b.Fatal(err)
				}
				before := cpuOf(server)
				inParallel(b, together, func(n int64) bool {
					a := benchmarkCall(n%1000, kind == "all")
					return s.Admit(time.Time{}, a) == nil && a.Admitted && s.Settle(time.Time{}, a, store.Settlement{}) == nil
				})
				b.ReportMetric((cpuOf(server)-before)*1e6/float64(b.N), "server-µs/op")
			})
		}
	}
}

func benchmarkCall(user int64, all bool) *store.Admission {
	a := storetest.Call(storetest.Rate("org", 1e12), storetest.Rate("user", 1e12), storetest.Rate("tool", 1e12))
	if all {
		prompts := storetest.Rate("prompts", 1e12)
		prompts.Window, prompts.Prompt = store.Window{Period: store.Month}, store.Prompt{Calls: 25, Gap: time.Minute}
		copy(prompts.Prompt.ID[:], strconv.FormatInt(user, 10))
		a.Counters = append(a.Counters, prompts, storetest.Slot("slots", 1000))
	}
	copy(a.Counters[0].Key.ID[:], strconv.FormatInt(user/10, 10))
	for i := range a.Counters[1:] {
		copy(a.Counters[i+1].Key.ID[:], strconv.FormatInt(user, 10))
	}
	return a
}
