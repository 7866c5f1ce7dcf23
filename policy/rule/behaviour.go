package rule

import (
	"mcplimit/internal/catalog"
	"mcplimit/internal/fit"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// behaviour is a kind's own part of a limit. It may also implement any of the
// interfaces below, which Limit's methods look for.
type behaviour interface {
	// apply adds to the plan what the limit l asks of a call, given the caller's number n.
	apply(l *Limit, n int64, c *identity.Caller, p *Plan)
	// describe returns what the public page says of the limit, with each of its refusals.
	// The first refusal is the one that a number of 0 gives.
	describe(l *Limit, n int64, to Audience) Description
}

// An argumentFiller changes a call's arguments. Its kind has the trait FillsArguments.
type argumentFiller interface {
	fill(l *Limit, c *identity.Caller, p *Plan)
}

// A resultReader looks at how a call ended, and adjusts what the store is told.
// Its limit has the trait NeedsResult, and adds a counter to the plan.
type resultReader interface {
	// settle is called at most once for a call. It must not keep r.
	settle(l *Limit, r *Result, s *store.Settlement)
}

// A listEditor changes how a tool is listed for a caller whom the limit surely applies to.
type listEditor interface {
	show(c *identity.Caller, e *catalog.Edits)
}

// A widener can make results differ from a tool's outputSchema, and widens the schema to match.
type widener interface {
	widen(e *catalog.Edits)
}

// An explainer adds counters to a plan, and says why one of them refused.
type explainer interface {
	explain(l *Limit, c *store.Counter, f *refusal.Facts) string
}

// An alerter says what a step on its counter has brought about. Its limit has the trait Alerts.
type alerter interface {
	alerts(l *Limit, c *store.Counter, settled store.Reading) []Alert
}

// A replacer answers some of the server's responses with a refusal of its own. It adds a counter to the plan.
type replacer interface {
	replace(l *Limit, c *store.Counter, r *Result) *refusal.Facts
}

// An identityReader needs identities besides those of per and from.
type identityReader interface {
	reads() []identity.Ref
}

// A sizer limits the bytes of a part of the request.
type sizer interface {
	size(c *identity.Caller) int64
}

// A budgeter limits the size of a result.
type budgeter interface {
	methods() (forTools, forOthers *fit.Method)
}
