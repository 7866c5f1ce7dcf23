package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/refusal"
	"mcplimit/service/metrics"
)

// Refused implements observe.Observer. The metrics count every refusal, but the log may leave some out.
func (o *Observer) Refused(now time.Time, r *observe.Record, f *refusal.Facts) {
	q := r.Request
	if counts := o.Metrics.Of(q.Policy).Rule(f.Rule); f.Shadow {
		counts.Shadowed.Add(1)
	} else {
		counts.Refused.Add(1)
	}
	o.sample(r)
	if r.Span != nil {
		r.Span.Refused(f.Rule, f.Kind, f.Message, f.Shadow)
	}
	if !o.throttle.Allow(now) {
		return
	}
	shown := metrics.Refusal{
		Time: now, Policy: q.Policy.Name, Rule: f.Rule, Method: rawjson.Clip(q.Request.Method), Tool: rawjson.Clip(f.Tool),
		Reason: f.Message, Status: f.Status, Shadow: f.Shadow, Caller: q.Show(),
	}
	o.Metrics.Keep(shown)
	o.log(&shown)
}

func (o *Observer) log(r *metrics.Refusal) {
	level, event := slog.LevelInfo, observe.Refused
	if r.Status >= http.StatusInternalServerError && r.Status != http.StatusGatewayTimeout {
		level = slog.LevelError
	}
	if r.Shadow {
		event = "would be refused"
	}
	ctx := context.Background()
	if !o.Log.Enabled(ctx, level) {
		return
	}
	var who []slog.Attr
	for _, shown := range r.Caller {
		who = append(who, slog.String(shown.Name, shown.Value))
	}
	o.Log.LogAttrs(ctx, level, event,
		slog.String("policy", r.Policy), slog.String("rule", r.Rule), slog.Int("status", r.Status),
		slog.String("method", r.Method), slog.String("tool", r.Tool), slog.String("reason", r.Reason),
		slog.GroupAttrs("identity", who...))
}

// Unplaced implements observe.Observer.
func (o *Observer) Unplaced(now time.Time, f *refusal.Facts, cause error) {
	o.Metrics.Unplaced().Rule(f.Rule).Refused.Add(1)
	if o.throttle.Allow(now) {
		o.Metrics.Keep(metrics.Refusal{Time: now, Rule: f.Rule, Status: f.Status, Reason: cause.Error()})
		o.Log.Error("refused", "rule", f.Rule, "status", f.Status, "reason", cause.Error())
	}
}
