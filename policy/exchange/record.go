package exchange

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
)

// The decisions, as metrics and captures name them.
const (
	allowed   = "allowed"
	refused   = "refused"
	shrunk    = "shrunk"
	replayed  = "replayed"
	cached    = "cached"
	cancelled = "cancelled"
)

// outcome is what is recorded of an exchange.
type outcome struct {
	decision string
	rule     string         // that refused, or would have
	note     *refusal.Facts // for the next step to carry
	shrunk   bool
	answered bool // the server has answered this request
	size     int  // of its answer
	sent     string
	sentAt   time.Time
}

// logsPerSecond keeps a flood of refusals from becoming a flood of log lines.
// The metrics count them all.
const logsPerSecond = 200

type throttle struct {
	mu     sync.Mutex
	second int64
	count  int
}

func (t *throttle) allow(now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Unix() != t.second {
		t.second, t.count = now.Unix(), 0
	}
	t.count++
	return t.count <= logsPerSecond
}

func (e *Engine) storeError(now time.Time, err error) {
	if e.Metrics.StoreErrors.Inc(); e.logged.allow(now) {
		e.Log.Error("the store failed", "error", err.Error())
	}
}

// StoreFailed records an error of the store's background work.
func (e *Engine) StoreFailed(err error) { e.storeError(time.Now(), err) }

// CaptureLost records a capture that was not written or not deleted.
func (e *Engine) CaptureLost(err error) {
	if e.Metrics.CapturesLost.Inc(); e.logged.allow(time.Now()) {
		e.Log.Error("a capture failed", "error", err.Error())
	}
}

// Unplaced records a request for which no exchange could begin.
func (e *Engine) Unplaced(now time.Time, f *refusal.Facts, cause error) {
	e.Metrics.Refusals.WithLabelValues("", f.Rule).Inc()
	if e.logged.allow(now) {
		e.Log.Error("refused", "rule", f.Rule, "status", f.Status, "reason", cause.Error())
	}
}

// note records a refusal, or one that shadow mode only pretends.
func (x *Exchange) note(now time.Time, f *refusal.Facts) {
	if f.At.IsZero() {
		f.At = now
	}
	if f.Tool == "" {
		f.Tool = x.request.Request.Tool()
	}
	o, name, counter, event := &x.outcome, x.request.Policy.Name, x.engine.Metrics.Shadowed, "would be refused"
	if o.decision == cancelled {
		return
	}
	if !f.Shadow || o.decision != refused {
		o.rule, o.note = f.Rule, f
	}
	if !f.Shadow {
		o.decision, counter, event = refused, x.engine.Metrics.Refusals, refused
	}
	counter.WithLabelValues(name, f.Rule).Inc()
	level := slog.LevelInfo
	if f.Status >= http.StatusInternalServerError && f.Status != http.StatusGatewayTimeout {
		level = slog.LevelError
	}
	if log, ctx := x.engine.Log, context.Background(); log.Enabled(ctx, level) && x.engine.logged.allow(now) {
		var who []slog.Attr
		for _, shown := range x.request.Show() {
			who = append(who, slog.String(shown.Name, shown.Value))
		}
		log.LogAttrs(ctx, level, event, slog.String("policy", name), slog.String("rule", f.Rule), slog.Int("status", f.Status),
			slog.String("method", rawjson.Clip(x.request.Request.Method)), slog.String("tool", rawjson.Clip(f.Tool)),
			slog.String("reason", f.Message), slog.GroupAttrs("identity", who...))
	}
}

func (x *Exchange) takeNote() *refusal.Facts {
	f := x.outcome.note
	x.outcome.note = nil
	return f
}

func (x *Exchange) countMatches(now time.Time) {
	m, name := x.engine.Metrics, x.request.Policy.Name
	for _, l := range x.plan.Matched {
		m.Matches.WithLabelValues(name, l.Rule).Inc()
	}
	for _, f := range x.plan.Fallbacks {
		m.Fallbacks.WithLabelValues(name, f.Rule, f.Identity).Inc()
	}
	if len(x.plan.Fallbacks) > 0 && len(x.request.Values(identity.Address)) == 0 && x.engine.logged.allow(now) {
		x.engine.Log.Error("callers without an identity share one counter, because Envoy sends no address; add source.address to the filter's request_attributes", "policy", name)
	}
}

// record counts the finished exchange, and captures it if the policy says so.
func (x *Exchange) record(now time.Time) {
	o, p, message := &x.outcome, x.request.Policy, &x.request.Request
	switch {
	case o.decision != "":
	case o.shrunk:
		o.decision = shrunk
	case x.admitted.IsZero() || x.needs.reads && message.ID != "" && !o.answered && x.reply == nil:
		o.decision = cancelled
	default:
		o.decision = allowed
	}
	m := x.engine.Metrics
	m.Requests.WithLabelValues(p.Name, m.Tool(message.Tool(), !x.admitted.IsZero()), o.decision).Inc()
	x.capture(now)
}
