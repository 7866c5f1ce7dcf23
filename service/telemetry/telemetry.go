// Package telemetry turns what the engine reports into metrics, log lines, spans and captures.
package telemetry

import (
	"errors"
	"log/slog"
	"net/http"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/service/capture"
	"mcplimit/service/metrics"
	"mcplimit/service/recent"
	"mcplimit/service/tracing"
	"mcplimit/service/webhook"
	"mcplimit/store"
)

// Observer implements observe.Observer. Set its fields before its first use.
type Observer struct {
	Metrics  *metrics.Metrics
	Log      *slog.Logger
	Captures *capture.Writer
	Tracer   *tracing.Tracer // nil if spans are not exported
	Webhooks *webhook.Sender // nil if events are not posted

	// The console shows these.
	Refusals  recent.Refusals
	Oversized recent.Oversized

	throttle observe.Throttle
}

// Add implements observe.Observer.
func (o *Observer) Add(p *policy.Policy, name string, m observe.Measure, n int64) {
	switch m {
	case observe.Waiters:
		o.Metrics.Waiters.Add(float64(n))
	case observe.HeldBytes:
		o.Metrics.HeldBytes.Add(float64(n))
	case observe.Overhead:
		o.Metrics.Overhead(time.Duration(n))
	default:
		addToRule(o.Metrics.Of(p).Rule(name), m, n)
	}
}

func addToRule(counts *metrics.Rule, m observe.Measure, n int64) {
	more := uint64(max(n, 0))
	switch m {
	case observe.Admitted:
		counts.Admitted.Add(more)
	case observe.Stopped:
		counts.Stopped.Add(more)
	case observe.TimedOut:
		counts.TimedOut.Add(more)
	case observe.Overflows:
		counts.Overflows.Add(more)
	case observe.Slots:
		counts.Slots.Add(n)
	case observe.Waited:
		counts.Waited(time.Duration(n))
	default:
	}
}

// Planned implements observe.Observer.
func (o *Observer) Planned(r *observe.Record, plan *rule.Plan) {
	o.sample(r)
	if len(plan.Fallbacks) == 0 {
		return
	}
	p := r.Request.Policy
	for _, f := range plan.Fallbacks {
		o.Metrics.Of(p).Fallback(f.Rule, f.Identity)
	}
	if len(r.Request.Values(identity.Address)) == 0 && o.throttle.Allow(r.Began) {
		o.Log.Error("callers without an identity share one counter, because Envoy sends no address; "+
			"add source.address to the filter's request_attributes", "policy", p.Name)
	}
}

// sample decides, once, whether to trace a JSON-RPC request or notification.
func (o *Observer) sample(r *observe.Record) {
	if o.Tracer == nil || r.Sampled {
		return
	}
	message := &r.Request.Request
	if message.Method == "" || message.Method == http.MethodGet || message.Method == http.MethodDelete {
		return
	}
	r.Sampled = true
	if span := o.Tracer.Start(r.Began, r.Request.Headers, message); span != nil {
		r.Span = span
	}
}

// Ended implements observe.Observer.
func (o *Observer) Ended(now time.Time, r *observe.Record) {
	p := r.Request.Policy
	o.Metrics.Of(p).Request(r.Request.Request.Tool(), !r.Forwarded.IsZero(), r.Decision)
	if r.Decision != observe.Refused || !isUnjudged(r.Rule) {
		o.Metrics.Judged()
	}
	if r.Span != nil {
		r.Span.End(now, p.Name, r.Decision)
	}
	if r.Captured {
		o.Captures.Add(captured(now, r))
	}
}

// StoreFailed implements observe.Observer.
func (o *Observer) StoreFailed(now time.Time, err error) {
	if errors.Is(err, store.ErrDown) { // This must not bury the error that says why the store is down.
		o.Metrics.StoreErrors.Inc()
		return
	}
	o.Metrics.StoreFailed(now, err)
	if o.throttle.Allow(now) {
		o.Log.Error("the store failed", "error", err.Error())
	}
}
