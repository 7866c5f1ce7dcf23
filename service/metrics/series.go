package metrics

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcplimit/engine/observe"
	"mcplimit/policy"
)

// Reloads and policies in Envoy's configuration bring new names without end, so
// each kind of label has a bound.
const (
	maxPolicies = 1000
	maxRules    = 10_000 // of all policies together
	maxPairs    = 10_000 // of a policy and a tool, and of a rule and a missing identity

	maxToolLength = 128
)

// The labels that names share once there is no room. No policy can give a name parentheses.
const (
	Other     = "(other)"
	otherTool = "other"
)

// room is how many more labels of each kind there may be.
type room struct{ policies, rules, tools, policyTools, identities atomic.Int64 }

func (r *room) init(maxTools int) {
	r.policies.Store(maxPolicies)
	r.rules.Store(maxRules)
	r.tools.Store(int64(maxTools))
	r.policyTools.Store(maxPairs)
	r.identities.Store(maxPairs)
}

var decisions = [...]string{
	observe.Allowed, observe.Refused, observe.Shrunk, observe.Replayed, observe.Cached, observe.Cancelled,
}

// Policy holds the counts of the policies of one name.
type Policy struct {
	metrics *Metrics
	latest  atomic.Pointer[policy.Policy]
	rules   table[Rule]
	tools   table[requests]
	past    policyPast
}

// requests are counts by decision.
type requests [len(decisions)]atomic.Uint64

// Of returns the counts for a request under p.
func (m *Metrics) Of(p *policy.Policy) *Policy {
	counts := m.named(p.Name)
	if counts.latest.Load() != p {
		counts.latest.Store(p)
	}
	return counts
}

// Unplaced returns the counts for requests that have no policy.
func (m *Metrics) Unplaced() *Policy { return m.named("") }

func (m *Metrics) named(name string) *Policy {
	return m.policies.orOther(name, Other, &m.room.policies, func(p *Policy) { p.metrics = m })
}

// Request counts a finished request. Callers choose the names of tools, so only
// so many become labels, and only by a call that was let through.
func (p *Policy) Request(tool string, admitted bool, decision string) {
	counts := p.tools.all()[tool]
	if counts == nil {
		counts = p.tools.orOther(p.metrics.toolLabel(tool, admitted), otherTool, &p.metrics.room.policyTools, nil)
	}
	counts[slices.Index(decisions[:], decision)].Add(1)
}

func (m *Metrics) toolLabel(name string, admitted bool) string {
	if name == "" || m.tools.all()[name] != nil || admitted && len(name) <= maxToolLength && m.tools.get(name, &m.room.tools, nil) != nil {
		return name
	}
	return otherTool
}

// Rule returns the counts of a rule or a built-in limit.
func (p *Policy) Rule(name string) *Rule {
	return p.rules.orOther(name, Other, &p.metrics.room.rules, nil)
}

// Fallback counts a call that a rule counted by address, for lack of an identity.
func (p *Policy) Fallback(rule, identity string) {
	p.Rule(rule).fallbacks.orOther(identity, Other, &p.metrics.room.identities, nil).Add(1)
}

// Rule holds the counts of one rule.
type Rule struct {
	// A request that the rule matches is either Admitted or Stopped, by whatever cause.
	Admitted, Stopped atomic.Uint64
	// Refused and Shadowed count the rule's own refusals, TimedOut among them.
	Refused, Shadowed, TimedOut atomic.Uint64
	// WouldShrink counts what Shrunk would, if the rule were not in shadow.
	Shrunk, WouldShrink, Overflows atomic.Uint64
	// Slots counts the running calls that hold one of the rule's slots.
	Slots atomic.Int64

	fallbacks table[atomic.Uint64]
	sizes     [SizeClasses][SizeBuckets]atomic.Uint64
	sizeSum   atomic.Int64
	waits     [waitBuckets]atomic.Uint64
	waitSum   atomic.Int64 // microseconds
	past      rulePast
}

// Results are counted by size in SizeBuckets buckets. The first ends at
// SmallestSize bytes, each further one at twice the last, and the last never.
const (
	SmallestSize = 64
	SizeBuckets  = 20
)

// Each class has its own buckets. The classes are the fates, followed by Unfinished:
// the results that were given up before their end, whose sizes are only lower bounds.
const (
	Unfinished  = observe.FateRefused + 1
	SizeClasses = Unfinished + 1
)

// Result counts a result of this many bytes, in one of the SizeClasses.
func (r *Rule) Result(class observe.Fate, size int) {
	r.sizes[class][min(bits.Len(uint(max(size-1, 0))/SmallestSize), SizeBuckets-1)].Add(1)
	r.sizeSum.Add(int64(size))
}

const waitBuckets = 10

// waitBounds are the ends of the buckets for waits, in seconds. The last bucket has none.
var waitBounds = prometheus.ExponentialBuckets(0.005, 3, waitBuckets-1)

// Waited counts a call that has left the rule's queue.
func (r *Rule) Waited(d time.Duration) {
	i, _ := slices.BinarySearch(waitBounds, d.Seconds())
	r.waits[i].Add(1)
	r.waitSum.Add(d.Microseconds())
}
