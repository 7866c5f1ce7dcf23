package reports

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/embedded"
	"mcplimit/store/meter"
	"mcplimit/store/valkey"
	"mcplimit/store/valkey/valkeytest"
)

const manyCallers = 100_000

// stores opens an empty store of each kind.
var stores = map[string]func(*testing.B) store.Meter{
	"embedded": func(b *testing.B) store.Meter { return openEmbedded(b, b.TempDir()) },
	"Valkey": func(b *testing.B) store.Meter {
		server, err := valkey.ParseURL(valkeytest.Start(b, valkeytest.Valkey).URL(), "")
		must(b, err)
		s, err := valkey.Open(b.Context(), server, valkey.Options{
			Timeout: time.Minute, Standby: openEmbedded(b, ""), Log: slog.New(slog.DiscardHandler),
			Failed: func(error) {}, Timed: func(time.Duration) {}, Reachable: func(bool) {},
			Simulated: true, // Otherwise hours that are over take no usage.
		})
		must(b, err)
		b.Cleanup(func() { must(b, s.Close()) })
		return s
	},
}

func openEmbedded(b *testing.B, dir string) *embedded.Store {
	s, err := embedded.Open(embedded.Options{Dir: dir})
	must(b, err)
	b.Cleanup(func() { must(b, s.Close()) })
	return s
}

// traffic says how manyCallers have called in the last hours.
type traffic struct {
	hours int
	// Each caller calls in one of every so many hours, and then calls this many of ten tools. Both are picked at random.
	every, tools int
}

func (t traffic) String() string {
	return fmt.Sprintf("%d tools in 1 of %d of %d hours", t.tools, t.every, t.hours)
}

// filled returns a server that has had some traffic.
func filled(b *testing.B, m store.Meter, t traffic) *Server {
	s, now, random := newServer(b, m), time.Now(), rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Every run has the same traffic.
	callers := make([]string, manyCallers)
	for i := range callers {
		callers[i] = fmt.Sprintf("org_%016x", random.Uint64())
	}
	for hour := range t.hours {
		at := now.Add(-time.Duration(hour) * time.Hour)
		if hour%t.every == 0 {
			random.Shuffle(len(callers), reflect.Swapper(callers))
		}
		for i := hour % t.every; i < manyCallers; i += t.every {
			totals := meter.Totals{Calls: int64(i%97 + 1), Bytes: int64(i * 13)}
			totals.Charges = []meter.Charge{{Rule: "calls", Amount: totals.Calls}, {Rule: "credits", Amount: int64(i % 11)}}
			for tool := range t.tools {
				s.use(at, totals, "org", callers[i], "tool", fmt.Sprint("search_", (i+tool)%10))
			}
		}
		_, err := s.Top(b.Context(), TopQuery{Period: Period{Until: "2020-01-01"}}) // This stores what is pending.
		must(b, err)
	}
	return s
}

// month has three million rows.
var month = traffic{hours: 30 * 24, every: 24, tools: 1}

func BenchmarkTop(b *testing.B) {
	for name, open := range stores {
		for _, t := range []traffic{{24, 24, 1}, {24, 2, 1}, {24, 1, 1}, {24, 1, 3}, month} {
			b.Run(name+"/"+t.String(), func(b *testing.B) {
				s := filled(b, open(b), t)
				b.ReportAllocs()
				for b.Loop() {
					top, err := s.Top(b.Context(), TopQuery{Period: Period{Since: "30d"}})
					if err != nil || top.Callers != manyCallers {
						b.Fatal(top, err)
					}
				}
			})
		}
	}
}

// heapWatch discards an export, and notes the largest heap on the way.
type heapWatch struct{ writes, most uint64 }

func (w *heapWatch) Write(p []byte) (int, error) {
	w.writes++
	if w.writes%100 == 0 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		w.most = max(w.most, stats.HeapAlloc)
	}
	return len(p), nil
}

func BenchmarkExport(b *testing.B) {
	for name, open := range stores {
		b.Run(name, func(b *testing.B) {
			s := filled(b, open(b), month)
			for _, format := range []string{CSV, CloudEvents} {
				b.Run(format, func(b *testing.B) {
					var out heapWatch
					runtime.GC()
					for b.Loop() {
						must(b, s.Export(b.Context(), &out, Period{}, format, ""))
					}
					b.ReportMetric(float64(out.most>>20), "MiB-heap")
				})
			}
		})
	}
}
