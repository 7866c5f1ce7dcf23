// Package metrics defines everything that /metrics shows.
package metrics

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics holds the collectors of one process. docs/operations.md lists them.
type Metrics struct {
	Registry *prometheus.Registry

	Requests, Matches, Refusals, Shadowed, Shrunk, Fallbacks, Overflows *prometheus.CounterVec
	ResultBytes, WaitSeconds                                            *prometheus.HistogramVec
	Waiters, HeldBytes, ReloadOK, ReloadTime, StoreUp                   prometheus.Gauge
	StoreErrors, CapturesLost                                           prometheus.Counter

	overhead, storeCall prometheus.Histogram

	maxTools int
	mu       sync.RWMutex
	tools    map[string]string
}

// New registers the metrics. At most maxTools tool names become labels.
func New(maxTools int) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(prometheus.WrapRegistererWithPrefix("mcplimit_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"policy", "rule"})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return auto.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &Metrics{
		Registry: registry, maxTools: maxTools, tools: map[string]string{"": ""},

		Requests:  counter("requests_total", "Requests, by what became of them.", "policy", "tool", "decision"),
		Matches:   counter("matches_total", "Requests that a rule applied to.", "policy", "rule"),
		Refusals:  counter("refusals_total", "Requests and results that a rule or a built-in limit refused.", "policy", "rule"),
		Shadowed:  counter("shadow_refusals_total", "Refusals that shadow mode only recorded.", "policy", "rule"),
		Shrunk:    counter("results_shrunk_total", "Results that were shrunk or sent as a fragment.", "policy", "rule"),
		Fallbacks: counter("identity_fallbacks_total", "Calls counted by address for lack of an identity.", "policy", "rule", "identity"),
		Overflows: counter("overflow_calls_total", "Calls counted on a rule's shared overflow counter.", "policy", "rule"),

		ResultBytes: histogram("result_bytes", "Sizes of result messages under a budget, as servers sent them.", prometheus.ExponentialBuckets(256, 4, 9)),
		WaitSeconds: histogram("wait_seconds", "Time that calls spent waiting for their turn.", prometheus.ExponentialBuckets(0.005, 3, 9)),

		Waiters:    gauge("waiters", "Calls waiting for their turn."),
		HeldBytes:  gauge("held_bytes", "Bytes of incomplete results held in memory."),
		ReloadOK:   gauge("reload_successful", "1 if every policy file was valid when last read."),
		ReloadTime: gauge("reload_success_timestamp_seconds", "When every policy file was last read without error."),
		StoreUp:    gauge("store_up", "1 unless the shared store is unreachable."),

		overhead:  auto.NewHistogram(prometheus.HistogramOpts{Name: "overhead_seconds", Help: "Time spent deciding on a message from Envoy, for a sample of them.", Buckets: prometheus.ExponentialBuckets(4e-6, 4, 9)}),
		storeCall: auto.NewHistogram(prometheus.HistogramOpts{Name: "store_seconds", Help: "Time that calls to the shared store took.", Buckets: prometheus.ExponentialBuckets(125e-6, 2, 12)}),

		StoreErrors:  counter("store_errors_total", "Reads and writes that the store failed.").WithLabelValues(),
		CapturesLost: counter("captures_lost_total", "Captures that could not be written or deleted.").WithLabelValues(),
	}
}

// Overhead records the time spent on one message from Envoy.
func (m *Metrics) Overhead(d time.Duration) { m.overhead.Observe(d.Seconds()) }

// StoreCall records the time that a call to the shared store took.
func (m *Metrics) StoreCall(d time.Duration) { m.storeCall.Observe(d.Seconds()) }

// Tool returns the label for a tool's name. Callers choose names, so only so
// many are admitted, and only by a call that was let through.
func (m *Metrics) Tool(name string, admitted bool) string {
	const maxLength = 128
	m.mu.RLock()
	label, known := m.tools[name]
	room := len(m.tools) <= m.maxTools
	m.mu.RUnlock()
	if known {
		return label
	}
	if room && admitted && len(name) <= maxLength {
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.tools) <= m.maxTools {
			label = strings.Clone(name)
			m.tools[label] = label
			return label
		}
	}
	return "other"
}
