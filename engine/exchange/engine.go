package exchange

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/service/capture"
	"mcplimit/service/metrics"
	"mcplimit/service/tracing"
	"mcplimit/store"
)

// Limits are the built-in limits, which hold whatever a policy says.
type Limits struct {
	MaxBody    int64 // bytes of a request body
	MaxDepth   int   // nesting of a request's JSON
	MaxResult  int   // bytes of one held result
	MaxHeld    int64 // bytes of all large results that are held, and again of requests
	MaxKeys    int   // counters of one rule, of which a caller gets a quarter
	MaxWaiters int   // for one counter
	MaxRecords int64 // bytes of idempotency records, of which a caller gets a quarter
}

// DefaultLimits returns the limits that the flags default to.
func DefaultLimits() Limits {
	return Limits{MaxBody: rule.BuiltInSize, MaxDepth: 256, MaxResult: rule.BuiltInSize, MaxHeld: 256 << 20, MaxKeys: store.DefaultMaxKeys, MaxWaiters: 1000, MaxRecords: store.DefaultMaxRecordBytes}
}

// Headroom is how far past its limit a request body is still read to the end,
// so that the refusal can carry the request's id, which some clients put last.
const Headroom = 1 << 20

// Engine is what the exchanges of a process share. Set its exported fields and
// do not change them; it is then safe for concurrent use.
type Engine struct {
	Store    store.Store
	Fleet    store.Fleet // nil unless replicas share the store
	Limits   Limits
	Metrics  *metrics.Metrics
	Log      *slog.Logger
	Captures *capture.Writer
	Tracer   *tracing.Tracer // nil if spans are not exported

	lines  lines
	ledger ledger
	lists  catalog.Copies
	held   pools
	keys   keyShares
	logged throttle
	calls  atomic.Int64
}

// Calls counts the open exchanges, but for the streams that never end by themselves.
func (e *Engine) Calls() int64 { return e.calls.Load() }

// Sync drops the kept tool lists of one policy, or of all if it is "", throughout
// the fleet. It counts those of this replica.
func (e *Engine) Sync(policy string) int {
	if e.Fleet != nil {
		if err := e.Fleet.Sync(policy); err != nil {
			e.StoreFailed(err)
		}
	}
	return e.lists.Drop(policy)
}

func (e *Engine) storeError(now time.Time, err error) {
	if errors.Is(err, store.ErrDown) { // it must not bury the error that says why
		e.Metrics.StoreErrors.Inc()
	} else if e.Metrics.StoreFailed(now, err); e.logged.allow(now) {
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
	e.Metrics.Unplaced().Rule(f.Rule).Refused.Add(1)
	if e.logged.allow(now) {
		e.Metrics.Keep(metrics.Refusal{Time: now, Rule: f.Rule, Status: f.Status, Reason: cause.Error()})
		e.Log.Error("refused", "rule", f.Rule, "status", f.Status, "reason", cause.Error())
	}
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
