package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Health is the state of the process as a whole.
type Health struct {
	// Reload is the last load of the policy files and StoreFault the store's last error; nil if there was none.
	Reload, StoreFault *Event
	// CaptureFault is the last capture that was lost, and Unjudged the last request that got status 500.
	CaptureFault, Unjudged *Event
	// Judged is set if any request has got a decision since Unjudged or, without that, since the start.
	Judged      bool
	StoreUp     bool
	StoreErrors uint64
	// StoreCall and Overhead are means since the start, or 0 if nothing was timed.
	StoreCall, Overhead time.Duration
	Waiters, HeldBytes  int64
}

// Health returns the present state.
func (m *Metrics) Health() Health {
	return Health{
		Reload: m.reload.Load(), StoreFault: m.storeFault.Load(),
		CaptureFault: m.captureFault.Load(), Unjudged: m.unjudged.Load(), Judged: m.judged.Load(),
		StoreUp:     read(m.StoreUp).GetGauge().GetValue() == 1,
		StoreErrors: uint64(read(m.StoreErrors).GetCounter().GetValue()),
		StoreCall:   mean(m.storeCall), Overhead: mean(m.overhead),
		Waiters:   int64(read(m.Waiters).GetGauge().GetValue()),
		HeldBytes: int64(read(m.HeldBytes).GetGauge().GetValue()),
	}
}

func read(metric prometheus.Metric) *dto.Metric {
	var value dto.Metric
	_ = metric.Write(&value) // the library's own metrics never fail
	return &value
}

func mean(seconds prometheus.Histogram) time.Duration {
	h := read(seconds).GetHistogram()
	return time.Duration(h.GetSampleSum() / float64(max(h.GetSampleCount(), 1)) * float64(time.Second))
}
