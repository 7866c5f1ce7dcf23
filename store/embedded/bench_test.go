package embedded

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
)

func million(b *testing.B, o Options) *Store {
	s, err := Open(o)
	for i := 0; err == nil && i < store.DefaultMaxKeys; i++ {
		err = s.Admit(storetest.Start, caller(i, 1))
	}
	if err != nil {
		b.Fatal(err)
	}
	return s
}

// BenchmarkRestart opens a million counters.
func BenchmarkRestart(b *testing.B) {
	o := Options{Dir: b.TempDir()}
	s, err := million(b, o), error(nil)
	for b.Loop() {
		if err = errors.Join(err, s.Close()); err != nil {
			b.Fatal(err)
		}
		s, err = Open(o)
	}
}

// BenchmarkCounterSize reports the heap that a counter with one call takes.
func BenchmarkCounterSize(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before, s := heap(), million(b, Options{})
		b.ReportMetric((heap()-before)/store.DefaultMaxKeys, "B/counter")
		runtime.KeepAlive(s)
	}
}

// BenchmarkAdmit admits calls with three rates, from 10,000 callers in 500 organisations. Run it with -cpu 1,2,4.
func BenchmarkAdmit(b *testing.B) {
	s, _ := Open(Options{})
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		a, now := call(rate("user", 1e12), rate("tool", 1e12), rate("organisation", 1e12)), time.Now()
		for pb.Next() {
			user := rand.IntN(10_000) //nolint:gosec // no secret
			for i, id := range []int{user, user * 7, user % 500} {
				a.Counters[i].Key.ID[0], a.Counters[i].Key.ID[1] = byte(id), byte(id>>8) //nolint:gosec // its bytes
			}
			if s.Admit(now, a) != nil || !a.Admitted {
				b.Fatal("a call was refused")
			}
		}
	})
}

// BenchmarkArithmetic is a call with one counter of each kind of arithmetic, in memory and on a disk.
// The difference is what it costs to outlive a kill.
func BenchmarkArithmetic(b *testing.B) {
	bucket, billed := storetest.Rate("bucket", 1e12), storetest.Quota("billed", 1e12)
	bucket.Burst = 1e12
	billed.Window.Movable, billed.Window.Anchor = true, 1_700_000_000
	kinds := []store.Counter{
		storetest.Rate("rate", 1e12), bucket, storetest.Quota("quota", 1e12), billed, storetest.Balance("balance", 1e12),
	}
	for _, c := range kinds {
		for place, dir := range map[string]func() string{"memory": func() string { return "" }, "disk": b.TempDir} {
			b.Run(c.Key.Scope+"/"+place, func(b *testing.B) {
				s, err := Open(Options{Dir: dir()})
				a, now := storetest.Call(c), time.Now()
				for n := 0; err == nil && b.Loop(); n++ {
					a.Counters[0].Key.ID[0] = byte(n)
					err = s.Admit(now, a)
					if s.journal != nil && n%1000 == 0 { // as a flush would
						s.journal.log.release(s.journal.log.position())
					}
				}
				if err = errors.Join(err, s.Close()); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}
