package exchange

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/engine/calls"
	"mcplimit/engine/clock"
	"mcplimit/engine/fairshare"
	"mcplimit/engine/kept"
	"mcplimit/engine/observe"
	"mcplimit/engine/queue"
	"mcplimit/internal/catalog"
	"mcplimit/policy/rule"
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
	return Limits{
		MaxBody: rule.BuiltInSize, MaxDepth: 256, MaxResult: rule.BuiltInSize, MaxHeld: 256 << 20,
		MaxKeys: store.DefaultMaxKeys, MaxWaiters: 1000, MaxRecords: store.DefaultMaxRecordBytes,
	}
}

// Headroom is how far past its limit a request body is still read to the end,
// so that the refusal can carry the request's id, which some clients put last.
const Headroom = 1 << 20

// Engine is what the exchanges of a process share. Set its exported fields and
// do not change them; it is then safe for concurrent use.
type Engine struct {
	Store store.Store
	Fleet store.Fleet // nil unless replicas share the store
	// Notebook keeps notes of calls across restarts, where there is no Fleet. It may be nil.
	Notebook store.Notebook
	// Sender is nil if nothing can be sent to servers.
	Sender calls.Sender
	// Clock times the calls that have outlived their requests.
	Clock    calls.Clock
	Limits   Limits
	Observer observe.Observer
	Log      *slog.Logger
	// Meter is the Store itself, or nil if no usage is kept.
	Meter store.Meter
	// Blocks is empty unless it is given a store.
	Blocks blocks.List
	// Kept holds what is cut from results.
	Kept kept.Shelf

	queues       queue.Queues
	realTime     clock.Real
	registry     atomic.Pointer[calls.Registry]
	lists        catalog.Copies
	lessons      lessonCount
	verdicts     fairshare.Recent[bool] // Whether servers accept a site or a session.
	memory       pools
	keys         fairshare.Keys
	combinations fairshare.Combinations
	throttle     observe.Throttle
	open         atomic.Int64

	shadowWaiters atomic.Int64
}

// calls returns the registry of calls, which is made when it is first needed.
func (e *Engine) calls() *calls.Registry {
	if r := e.registry.Load(); r != nil {
		return r
	}
	config := calls.Config{
		Store: e.Store, Fleet: e.Fleet, Notebook: e.Notebook, Sender: e.Sender, Clock: e.Clock,
		Observer: e.Observer, MaxHeld: e.Limits.MaxHeld, Freed: e.queues.Nudge,
	}
	if e.Fleet != nil {
		config.Notebook = e.Fleet
	}
	if e.Clock == nil {
		config.Clock = &e.realTime
	}
	e.registry.CompareAndSwap(nil, &calls.Registry{Config: config})
	return e.registry.Load()
}

// RealTime returns the system's clock, for the hosts of all requests to share.
func (e *Engine) RealTime() *clock.Real { return &e.realTime }

// Running returns the calls whose home is this process. The engine's fields must all be set by then.
func (e *Engine) Running() *calls.Registry { return e.calls() }

// Nudge implements store.Listener.
func (e *Engine) Nudge(key store.Key) { e.queues.Nudge(key) }

// Heard implements store.Listener.
func (e *Engine) Heard(message string) (acted bool) {
	r := e.registry.Load() // Without one there is no call, and the engine may not have its store yet.
	return r != nil && r.Heard(message)
}

// Synced implements store.Listener.
func (e *Engine) Synced(scope string) {
	policy, caller, isOne := strings.Cut(scope, callerSeparator)
	if !isOne {
		e.lists.Drop(policy)
	} else if len(caller) == len(store.Digest{}) {
		e.lists.DropCaller(policy, store.Digest([]byte(caller)))
	}
}

// Calls counts the open exchanges, but for the streams that never end by themselves.
func (e *Engine) Calls() int64 { return e.open.Load() }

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

// StoreFailed reports an error of the store's background work.
func (e *Engine) StoreFailed(err error) { e.Observer.StoreFailed(time.Now(), err) }

// warn logs a warning that requests can cause, and so might flood the log with.
func (e *Engine) warn(now time.Time, message string, attrs ...slog.Attr) {
	if e.throttle.Allow(now) {
		e.Log.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
	}
}
