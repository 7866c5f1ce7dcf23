package reports

import (
	"fmt"
	"log/slog"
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

// filled returns a server at which each of manyCallers has called in one of every so many of the last hours.
func filled(b *testing.B, m store.Meter, hours, every int) *Server {
	s, now := newServer(b, m), time.Now()
	for hour := range hours {
		at := now.Add(-time.Duration(hour) * time.Hour)
		for i := hour % every; i < manyCallers; i += every {
			totals := meter.Totals{Calls: int64(i%97 + 1), Bytes: int64(i * 13)}
			totals.Charges = []meter.Charge{{Rule: "calls", Amount: totals.Calls}, {Rule: "credits", Amount: int64(i % 11)}}
			s.use(at, totals, "org", fmt.Sprint("customer-", i), "tool", "search")
		}
		_, err := s.Top(b.Context(), TopQuery{Period: Period{Until: "2020-01-01"}}) // This stores what is pending.
		must(b, err)
	}
	return s
}

func BenchmarkTop(b *testing.B) {
	for name, open := range stores {
		for _, every := range []int{24, 1} {
			b.Run(fmt.Sprintf("%s/each caller in %d of 24 hours", name, 24/every), func(b *testing.B) {
				s := filled(b, open(b), 24, every)
				for b.Loop() {
					top, err := s.Top(b.Context(), TopQuery{})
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

// BenchmarkExport exports a month in which each caller has called once a day, which is three million rows.
func BenchmarkExport(b *testing.B) {
	for name, open := range stores {
		b.Run(name, func(b *testing.B) {
			s := filled(b, open(b), 30*24, 24)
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
