package exchange

import (
	"net/http"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/engine/observe"
	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/store/meter"
)

// This file counts a request in its policy's usage. The store counts the call and its charges when it admits
// and settles it. What is known only afterwards is added here, when the exchange closes.

// metering is what the end of a request adds to its usage.
type metering struct {
	// row is nil unless the request is metered.
	row              *meter.Call
	admitted, failed bool
	// bytes is the size of the body that the client has been sent.
	bytes int
}

// planMeter has the admission of a planned request counted as usage, if the policy meters it.
// It fails if the server could read one of the meter's identities differently.
func (x *Exchange) planMeter(now time.Time) error {
	q := &x.request
	if q.Policy.Meter == nil || x.engine.Meter == nil {
		return nil
	}
	isCall := q.Meters(&x.plan)
	if !isCall && !x.fetchesResult() {
		return nil
	}
	for _, ref := range q.Policy.Meter.Per {
		q.Values(ref)
	}
	x.metering.row = x.meterCall(now)
	if isCall {
		x.plan.Admission.Meter = x.metering.row
	}
	return q.TakeFault()
}

// fetchesResult reports whether the request is for the result of an earlier call. It then counts only as bytes.
func (x *Exchange) fetchesResult() bool {
	q := &x.request
	resumes := q.Request.Method == http.MethodGet && q.Headers.Get("last-event-id") != ""
	return resumes || q.OwnTool != nil || q.Request.Method == mcp.TasksGet || q.Request.Method == mcp.TasksResult
}

// meterCall returns the request's row. Where there is no room for another, what the caller
// calls counts as other. If there is no room for that row either, so does the caller.
func (x *Exchange) meterCall(now time.Time) *meter.Call {
	q, rows := &x.request, &x.engine.combinations
	exact := q.MeterCall(now, nil)
	if rows.Knows(exact) {
		return exact
	}
	othersOfCaller := q.MeterCall(now, func(ref identity.Ref) bool { return !q.Table().NamesCaller(ref) })
	digest, maxKeys := x.shares.caller(), x.engine.Limits.MaxKeys
	caller := string(digest[:])
	everybody := fairshare.Share{Most: maxKeys}
	// One caller may act for many users, and each of those has combinations of their own.
	ofCaller := fairshare.Share{Maker: caller, Most: max(maxKeys/4, 1)}
	ofUser := fairshare.Share{Maker: caller + string(othersOfCaller.Labels), Most: fairshare.CombinationsEach}
	switch {
	case rows.Add(exact, everybody, ofCaller, ofUser):
		return exact
	case rows.Add(othersOfCaller, everybody, fairshare.Share{Maker: caller, Most: ofCaller.Most + 1}):
		return othersOfCaller
	}
	return q.MeterCall(now, func(identity.Ref) bool { return true })
}

// meterAdmitted notes that the request goes on. If the store has given no decision, the call is counted apart from it.
func (x *Exchange) meterAdmitted(now time.Time) {
	x.metering.admitted = true
	if a := &x.plan.Admission; a.Meter != nil && !a.Admitted {
		x.engine.Meter.Record(now, a.Meter, a.Shard, &meter.Totals{Calls: 1})
	}
}

// closeMeter adds the request's refusal, or its failure and its bytes.
func (x *Exchange) closeMeter(now time.Time) {
	a, m := &x.plan.Admission, &x.metering
	refused := x.outcome.Decision == observe.Refused
	if m.row == nil && refused {
		_ = x.planMeter(now) // It was refused before it was planned, and cannot be refused again.
	}
	if m.row == nil {
		return
	}
	var totals meter.Totals
	switch {
	case a.Meter == nil:
		totals.Bytes = int64(m.bytes)
	case m.admitted && (m.failed || refused):
		totals.Failures, totals.Bytes = 1, int64(m.bytes)
	case m.admitted:
		totals.Bytes = int64(m.bytes)
	case refused:
		totals.Refusals = 1
	}
	if totals.Failures+totals.Bytes+totals.Refusals > 0 {
		x.engine.Meter.Record(now, m.row, a.Shard, &totals)
	}
}
