package telemetry

import (
	"cmp"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/rawjson"
	"mcplimit/service/capture"
)

// captured returns the capture of a request that has ended.
func captured(now time.Time, r *observe.Record) capture.Call {
	q, p := r.Request, r.Request.Policy
	call := capture.Call{
		Policy: p.Name, Max: p.Capture.Max, Keep: p.Capture.Keep, Selective: len(p.Capture.When) > 0,
		Time: r.Began, Admitted: r.Forwarded, Duration: cmp.Or(r.SentAt, now).Sub(r.Began),
		Method: q.Request.Method, Tool: q.Request.Tool(), Decision: r.Decision, Rule: r.Rule,
		Arguments: q.Request.Arguments.Raw, BodySize: len(q.Body),
		Result: r.Sent, ResultSize: r.ResultSize, Unfinished: r.Unfinished,
		Sources: p.Identities.Marks(),
	}
	if hints, listed := q.Hints(); listed {
		call.Hints = &hints
	}
	for _, exact := range q.Exact() {
		call.SetValues(exact.Name, exact.Values)
	}
	for _, shown := range q.Show() {
		call.Identities.Set(shown.Name, rawjson.Quote(shown.Value))
	}
	return call
}

// CaptureLost records a capture that was not written or not deleted.
func (o *Observer) CaptureLost(err error) {
	o.Metrics.CaptureFailed(time.Now(), err)
	if o.throttle.Allow(time.Now()) {
		o.Log.Error("a capture failed", "error", err.Error())
	}
}
