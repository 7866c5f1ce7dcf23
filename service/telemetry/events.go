package telemetry

import (
	"time"

	"mcplimit/engine/observe"
	"mcplimit/policy/identity"
)

// Raised implements observe.Observer.
func (o *Observer) Raised(now time.Time, e observe.Event) {
	o.Metrics.Events.WithLabelValues(string(e.Type)).Inc()
	o.Log.Info("event", "type", e.Type, "policy", e.Policy, "rule", e.Rule, "caller", identity.LabelOf(e.Caller))
	if o.Webhooks != nil {
		o.Webhooks.Raise(now, e)
	}
}
