package telemetry

import (
	"time"

	"mcplimit/engine/observe"
	"mcplimit/policy/identity"
)

// Raised implements observe.Observer.
func (o *Observer) Raised(_ time.Time, e observe.Event) {
	o.Log.Info("event", "type", e.Type, "policy", e.Policy, "rule", e.Rule, "caller", identity.LabelOf(e.Caller))
}
