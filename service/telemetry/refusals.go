package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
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
	if isUnjudged(f.Rule) && !f.Shadow {
		o.Metrics.Unjudged(now, f.Message)
	}
	o.Refusals.Add(now, q, f)
	if o.throttle.Allow(now) {
		o.log(q, f)
	}
}

// isUnjudged reports whether a built-in refusal means that mcplimit could not do its work.
func isUnjudged(rule string) bool { return rule == "(configuration)" || rule == "(internal)" }

func (o *Observer) log(q *policy.Request, f *refusal.Facts) {
	level, event := slog.LevelInfo, observe.Refused
	if f.Status >= http.StatusInternalServerError && f.Status != http.StatusGatewayTimeout {
		level = slog.LevelError
	}
	if f.Shadow {
		event = "would be refused"
	}
	ctx := context.Background()
	if !o.Log.Enabled(ctx, level) {
		return
	}
	var who []slog.Attr
	for _, shown := range q.Show() {
		who = append(who, slog.String(shown.Name, shown.Value))
	}
	var largest slog.Attr // An empty one is left out.
	if f.Largest != nil {
		largest = slog.String("largest", f.Largest.String())
	}
	var path slog.Attr
	if f.Rule == "(not-an-endpoint)" { // Other paths are left out, since some hold a key.
		path = slog.String("path", loggedPath(q.Headers.Get(":path")))
	}
	o.Log.LogAttrs(ctx, level, event,
		slog.String("policy", q.Policy.Name), slog.String("rule", f.Rule), slog.Int("status", f.Status),
		slog.String("method", rawjson.Clip(q.Request.Method)), slog.String("tool", rawjson.Clip(f.Tool)), path,
		slog.String("reason", f.Message), largest, slog.GroupAttrs("identity", who...))
}

// loggedPath returns a request's path without its query, and ends it at any ;parameters. Both may hold secrets.
func loggedPath(target string) string {
	if end := strings.IndexAny(target, "?#;"); end >= 0 {
		target = strings.TrimRight(target[:end+1], "?#")
	}
	return rawjson.Clip(target)
}

// Unplaced implements observe.Observer.
func (o *Observer) Unplaced(now time.Time, f *refusal.Facts, cause error) {
	o.Metrics.Unplaced().Rule(f.Rule).Refused.Add(1)
	o.Metrics.Unjudged(now, cause.Error())
	if o.throttle.Allow(now) {
		o.Log.Error("refused", "rule", f.Rule, "status", f.Status, "reason", cause.Error())
	}
}
