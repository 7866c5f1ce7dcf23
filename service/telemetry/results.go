package telemetry

import (
	"cmp"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/service/metrics"
)

// Measured implements observe.Observer.
func (o *Observer) Measured(now time.Time, r *observe.Record, result observe.Result) {
	p := r.Request.Policy
	counts := o.Metrics.Of(p).Rule(result.Budget.Rule)
	class := result.Fate
	if result.Unfinished {
		class = metrics.Unfinished
	}
	counts.Result(class, result.Size)

	switch {
	case result.Fate == observe.FatePassed:
		return
	case result.Fate == observe.FateShrunk && result.Budget.Shadow:
		counts.WouldShrink.Add(1)
	case result.Fate == observe.FateShrunk:
		counts.Shrunk.Add(1)
	}
	result.Tool = cmp.Or(result.Tool, r.Request.Request.Method)
	o.Oversized.Add(now, p.Name, &result)
}
