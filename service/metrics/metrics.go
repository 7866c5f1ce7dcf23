// Package metrics counts what the filter does, for /metrics and the console.
// Counting an admitted call takes no lock and allocates nothing.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics holds the counts of one process. docs/monitoring.md lists them.
type Metrics struct {
	Registry *prometheus.Registry

	Waiters, HeldBytes, StoreUp            prometheus.Gauge
	StoreErrors, CapturesLost, TraceErrors prometheus.Counter
	LogLinesLost                           prometheus.Counter

	// ServerMessages counts by method and outcome.
	ServerMessages *prometheus.CounterVec
	// Events counts by type.
	Events   *prometheus.CounterVec
	webhooks *prometheus.CounterVec

	reloads              *prometheus.CounterVec
	reloadOK, reloadTime prometheus.Gauge
	overhead, storeCall  prometheus.Histogram

	reload, storeFault, captureFault, unjudged atomic.Pointer[Event]
	// judged is set if a request has been judged since the last that could not be.
	judged atomic.Bool

	policies table[Policy]
	tools    table[string]
	room     room
	history  history
}

// Event is the last time that something was tried.
type Event struct {
	Time  time.Time
	Error string // "" if it worked
}

// New registers the metrics. At most maxTools tool names become labels.
func New(maxTools int) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return auto.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return auto.NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets})
	}
	m := &Metrics{
		Registry: registry,

		Waiters:    gauge("waiters", "Calls waiting for their turn."),
		HeldBytes:  gauge("held_bytes", "Bytes of incomplete results held in memory."),
		StoreUp:    gauge("store_up", "1 unless the shared store is unreachable."),
		reloadOK:   gauge("reload_successful", "1 if every policy file was valid when last read."),
		reloadTime: gauge("reload_success_timestamp_seconds", "When every policy file was last read without error."),

		reloads:        counter("reloads_total", "Loads of the policy files.", "result"),
		StoreErrors:    counter("store_errors_total", "Reads and writes that the store failed.").WithLabelValues(),
		CapturesLost:   counter("captures_lost_total", "Captures that could not be written or deleted.").WithLabelValues(),
		LogLinesLost:   counter("log_lines_lost_total", "Log lines that standard error did not take.").WithLabelValues(),
		ServerMessages: counter("server_messages_total", "Cancellations and polls of tasks for the server.", "method", "outcome"),
		TraceErrors:    counter("trace_errors_total", "Failures to export spans.").WithLabelValues(),
		Events:         counter("events_total", "Events that were raised, whether or not they are posted.", "type"),
		webhooks:       counter("webhooks_total", "Events that were delivered or lost, and attempts that failed.", "result"),

		overhead:  histogram("overhead_seconds", "Time spent deciding on a message from Envoy, for a sample of them.", prometheus.ExponentialBuckets(4e-6, 4, 10)),
		storeCall: histogram("store_seconds", "Time that calls to the shared store took.", prometheus.ExponentialBuckets(125e-6, 2, 12)),
	}
	m.room.init(maxTools)
	m.StoreUp.Set(1)
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	registry.MustRegister(newCollector(m))
	return m
}

const prefix = "mcplimit_"

// Overhead records the time spent on one message from Envoy.
func (m *Metrics) Overhead(d time.Duration) { m.overhead.Observe(d.Seconds()) }

// StoreCall records the time that a call to the shared store took.
func (m *Metrics) StoreCall(d time.Duration) { m.storeCall.Observe(d.Seconds()) }

// StoreFailed counts an error of the store, and keeps it as the last.
func (m *Metrics) StoreFailed(now time.Time, err error) {
	m.StoreErrors.Inc()
	m.storeFault.Store(&Event{now, err.Error()})
}

// CaptureFailed counts a capture that was lost, and keeps its error as the last.
func (m *Metrics) CaptureFailed(now time.Time, err error) {
	m.CapturesLost.Inc()
	m.captureFault.Store(&Event{now, err.Error()})
}

// Unjudged records why a request got status 500 in place of a decision.
func (m *Metrics) Unjudged(now time.Time, cause string) {
	m.unjudged.Store(&Event{now, cause})
	m.judged.Store(false)
}

// Judged records that a request has got a decision.
func (m *Metrics) Judged() {
	if !m.judged.Load() { // Most calls only read, and so share the cache line.
		m.judged.Store(true)
	}
}

// Reloaded records a load of the policy files. err says what was wrong with them.
func (m *Metrics) Reloaded(err error) {
	event := &Event{Time: time.Now()}
	if err != nil {
		event.Error = err.Error()
		m.reloadOK.Set(0)
		m.reloads.WithLabelValues("failure").Inc()
	} else {
		m.reloadOK.Set(1)
		m.reloadTime.SetToCurrentTime()
		m.reloads.WithLabelValues("success").Inc()
	}
	m.reload.Store(event)
}

// CountWebhooks records what became of some events.
func (m *Metrics) CountWebhooks(result string, n int) {
	m.webhooks.WithLabelValues(result).Add(float64(n))
}
