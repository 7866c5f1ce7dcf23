package exchange

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/service/metrics"
	"mcplimit/service/tracing"
	"mcplimit/store"
)

// The decisions.
const (
	allowed   = metrics.Allowed
	refused   = metrics.Refused
	shrunk    = metrics.Shrunk
	replayed  = metrics.Replayed
	cached    = metrics.Cached
	cancelled = metrics.Cancelled
)

// outcome is what is recorded of an exchange.
type outcome struct {
	decision   string
	rule       string         // that refused, or would have
	note       *refusal.Facts // for the next step to carry
	shrunk     bool
	answered   bool // the server has answered this request
	size       int  // of its answer, or of as much as was read of an unfinished one
	unfinished bool
	sent       string
	sentAt     time.Time

	counts   *metrics.Policy // nil until it is needed
	span     *tracing.Span
	traced   bool          // sampling has been decided; span is nil if against
	pending  []*rule.Limit // that matched, until the call is admitted or stopped
	slots    bool          // it is counted as holding its plan's slots
	measured bool          // the size of its result has been counted
}

func (x *Exchange) counts() *metrics.Policy {
	if x.outcome.counts == nil {
		x.outcome.counts = x.engine.Metrics.Of(x.request.Policy)
	}
	return x.outcome.counts
}

// note records a refusal, or one that shadow mode only pretends.
func (x *Exchange) note(now time.Time, f *refusal.Facts) {
	if f.At.IsZero() {
		f.At = now
	}
	if f.Tool == "" {
		f.Tool = x.request.Request.Tool()
	}
	o := &x.outcome
	if o.decision == cancelled {
		return
	}
	if !f.Shadow || o.decision != refused {
		o.rule, o.note = f.Rule, f
	}
	if counts := x.counts().Rule(f.Rule); f.Shadow {
		counts.Shadowed.Add(1)
	} else {
		o.decision = refused
		if counts.Refused.Add(1); f.Kind == rule.TimeoutKind && !x.admitted.IsZero() {
			counts.TimedOut.Add(1)
		}
	}
	x.trace()
	o.span.Refused(f.Rule, f.Kind, f.Message, f.Shadow)
	if x.engine.logged.allow(now) {
		x.show(now, f)
	}
}

// show puts a refusal on the status page and in the log.
func (x *Exchange) show(now time.Time, f *refusal.Facts) {
	r := metrics.Refusal{
		Time: now, Policy: x.request.Policy.Name, Rule: f.Rule, Method: rawjson.Clip(x.request.Request.Method), Tool: rawjson.Clip(f.Tool),
		Reason: f.Message, Status: f.Status, Shadow: f.Shadow, Caller: x.request.Show(),
	}
	x.engine.Metrics.Keep(r)
	level, event := slog.LevelInfo, refused
	if f.Status >= http.StatusInternalServerError && f.Status != http.StatusGatewayTimeout {
		level = slog.LevelError
	}
	if f.Shadow {
		event = "would be refused"
	}
	if log, ctx := x.engine.Log, context.Background(); log.Enabled(ctx, level) {
		var who []slog.Attr
		for _, shown := range r.Caller {
			who = append(who, slog.String(shown.Name, shown.Value))
		}
		log.LogAttrs(ctx, level, event, slog.String("policy", r.Policy), slog.String("rule", r.Rule), slog.Int("status", r.Status),
			slog.String("method", r.Method), slog.String("tool", r.Tool), slog.String("reason", r.Reason), slog.GroupAttrs("identity", who...))
	}
}

func (x *Exchange) takeNote() *refusal.Facts {
	f := x.outcome.note
	x.outcome.note = nil
	return f
}

// trace begins the request's span, once, if spans are exported and it is a JSON-RPC request or notification.
func (x *Exchange) trace() {
	if x.engine.Tracer == nil || x.outcome.traced {
		return
	}
	if message := &x.request.Request; message.Method != "" && message.Method != http.MethodGet && message.Method != http.MethodDelete {
		x.outcome.span, x.outcome.traced = x.engine.Tracer.Start(x.began, x.request.Headers, message), true
	}
}

// countMatches records a request that has been planned. Its rules count it when
// it is known whether it gets in, which takes one addition for each.
func (x *Exchange) countMatches(now time.Time) {
	x.outcome.pending = x.plan.Matched
	x.trace()
	for _, f := range x.plan.Fallbacks {
		x.counts().Fallback(f.Rule, f.Identity)
	}
	if len(x.plan.Fallbacks) > 0 && len(x.request.Values(identity.Address)) == 0 && x.engine.logged.allow(now) {
		x.engine.Log.Error("callers without an identity share one counter, because Envoy sends no address; add source.address to the filter's request_attributes", "policy", x.request.Policy.Name)
	}
}

func (x *Exchange) countAdmitted() {
	counts := x.counts()
	for _, l := range x.outcome.pending {
		counts.Rule(l.Rule).Admitted.Add(1)
	}
	x.outcome.pending = nil
	x.outcome.slots = x.needs.settles && x.countSlots(1)
}

func (x *Exchange) countSettled() {
	if x.outcome.slots {
		x.outcome.slots = false
		x.countSlots(-1)
	}
}

// countSlots changes the count of each slot that the call took, and reports whether there is any.
func (x *Exchange) countSlots(change int64) (took bool) {
	for i, l := range x.plan.Counters {
		if c := &x.plan.Admission.Counters[i]; c.Kind == store.Slot && c.Charged {
			x.counts().Rule(l.Rule).Slots.Add(change)
			took = true
		}
	}
	return took
}

func (x *Exchange) countWait(rule string, d time.Duration) {
	x.counts().Rule(rule).Waited(d)
	x.outcome.span.Waited(rule, d)
}

func (x *Exchange) countResult(budgets []rule.Budget, size int) {
	x.outcome.measured = true
	for i := range budgets {
		x.counts().Rule(budgets[i].Rule).Result(size)
	}
}

// record counts the finished exchange, and captures it if the policy says so.
func (x *Exchange) record(now time.Time) {
	o, message := &x.outcome, &x.request.Request
	switch {
	case o.decision != "":
	case o.shrunk:
		o.decision = shrunk
	case x.admitted.IsZero() || x.needs.reads && message.ID != "" && !o.answered && x.reply == nil:
		o.decision = cancelled
	default:
		o.decision = allowed
	}
	if len(o.pending) > 0 && !x.admitted.IsZero() { // a policy in shadow let it pass unjudged
		x.countAdmitted()
	}
	for _, l := range o.pending {
		x.counts().Rule(l.Rule).Stopped.Add(1)
	}
	if o.size > 0 && !o.measured { // it was too large to be read to its end
		x.countResult(x.terms.budgets, o.size)
	}
	x.counts().Request(message.Tool(), !x.admitted.IsZero(), o.decision)
	o.span.End(now, x.request.Policy.Name, o.decision)
	x.capture(now)
}
