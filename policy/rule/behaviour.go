package rule

import (
	"mcplimit/internal/catalog"
	"mcplimit/internal/fit"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// behaviour is a kind's own part of a limit. It may also have any of the
// abilities below, which Limit's methods look for.
type behaviour interface {
	// apply adds to the plan what the limit l asks of a call, given its number n.
	apply(l *Limit, n int64, c *identity.Caller, p *Plan)
	// terms describes the limit, given its number n, with each of its refusals.
	// The first is the one that a number of 0 gives.
	terms(l *Limit, n int64, to Audience) Terms
}

// A shower is a behaviour that changes how a tool is listed for a caller whom it surely applies to.
type shower interface {
	show(c *identity.Caller, e *catalog.Edits)
}

// A widener is a behaviour that can make results differ from a tool's outputSchema.
type widener interface {
	widen(e *catalog.Edits)
}

// An explainer is the behaviour of a kind that has counters.
type explainer interface {
	// explain returns the sentence for a counter that refused.
	explain(l *Limit, c *store.Counter, f *refusal.Facts) string
}

// A reader is a behaviour that needs identities besides those of per and from.
type reader interface {
	reads() []identity.Ref
}

// A seer is a behaviour that looks into a part of a call that a capture may lack.
type seer interface {
	sees() Sight
}

// A sizer is a behaviour that limits the bytes of a part of the request.
type sizer interface {
	size(c *identity.Caller) int64
}

// A budgeter is a behaviour that limits the bytes of a result.
type budgeter interface {
	method() *fit.Method
}

// Sight is a set of the parts of a call that a limit looks into, beyond
// identities, times and the sizes of arguments and results.
type Sight uint8

// The parts.
const (
	SeesArguments Sight = 1 << iota
	SeesResult          // of every call, and not only one that is over a budget
	SeesHeader
	SeesBodySize
)
