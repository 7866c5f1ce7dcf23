package metrics

import (
	"slices"
	"sync"

	"mcplimit/policy"
)

// Minutes is how many minutes of the past are kept, the present one included.
const Minutes = 60

// history is made by looking at the counts once a minute, so it costs a call
// nothing. Its lock also guards the past of every policy and rule.
type history struct {
	mu     sync.Mutex
	minute int // how many have ended
}

// Calls is what one rule did in some time.
type Calls struct {
	Admitted, Refused, Shadowed, Shrunk, WouldShrink uint64
	// Fallbacks are the calls that lacked an identity, and Overflows those on a counter that is shared for lack of room.
	Fallbacks, Overflows uint64
}

// Sizes counts results by class and size; see SizeBuckets. A total may wrap round, which leaves differences right.
type Sizes [SizeClasses][SizeBuckets]uint32

// The past is a ring of totals: the entry for a minute holds those at its start.
// The minutes before a rule was first seen have totals of zero, as they should.
type rulePast struct {
	calls *[Minutes]Calls
	sizes *[Minutes]Sizes // nil until there is a result
	idle  idleness
}

type policyPast struct{ idle idleness }

// idleness counts the minutes in which a total has not changed.
type idleness struct {
	total   uint64
	minutes int
}

func (i *idleness) sample(total uint64) {
	if i.minutes++; total != i.total {
		i.total, i.minutes = total, 0
	}
}

func (r *Rule) totals() (Calls, Sizes) {
	var sizes Sizes
	for class := range sizes {
		for i := range sizes[class] {
			sizes[class][i] = uint32(r.sizes[class][i].Load()) //nolint:gosec // see Sizes
		}
	}
	calls := Calls{
		Admitted: r.Admitted.Load(), Refused: r.Refused.Load(), Shadowed: r.Shadowed.Load(),
		Shrunk: r.Shrunk.Load(), WouldShrink: r.WouldShrink.Load(), Overflows: r.Overflows.Load(),
	}
	for _, n := range r.fallbacks.all() {
		calls.Fallbacks += n.Load()
	}
	return calls, sizes
}

// EndMinute must be called once a minute, with the policies from files. It also
// frees the labels that have been idle for the whole history and are not in force.
func (m *Metrics) EndMinute(loaded []*policy.Policy) {
	m.history.mu.Lock()
	defer m.history.mu.Unlock()
	m.history.minute++
	m.policies.drop(&m.room.policies, func(name string, p *Policy) bool {
		var file *policy.Policy
		if i := slices.IndexFunc(loaded, func(l *policy.Policy) bool { return l.Name == name }); i >= 0 {
			file = loaded[i]
		}
		p.endMinute(m.history.minute%Minutes, file)
		if file != nil || p.past.idle.minutes < Minutes || len(p.rules.all()) > 0 {
			return false
		}
		m.room.policyTools.Add(int64(len(p.tools.all())))
		return true
	})
}

func (p *Policy) endMinute(slot int, file *policy.Policy) {
	var total uint64
	for _, counts := range p.tools.all() {
		for i := range counts {
			total += counts[i].Load()
		}
	}
	p.past.idle.sample(total)
	defined := kindsOf(file)
	if file == nil && p.past.idle.minutes < Minutes {
		defined = kindsOf(p.latest.Load())
	}
	p.rules.drop(&p.metrics.room.rules, func(name string, r *Rule) bool {
		r.endMinute(slot)
		if _, kept := defined[name]; kept || r.past.idle.minutes < Minutes || r.Slots.Load() > 0 {
			return false
		}
		p.metrics.room.identities.Add(int64(len(r.fallbacks.all())))
		return true
	})
}

func (r *Rule) endMinute(slot int) {
	calls, sizes := r.totals()
	r.past.idle.sample(calls.Admitted + calls.Refused + calls.Shadowed + r.Stopped.Load())
	if r.past.calls == nil {
		r.past.calls = new([Minutes]Calls)
	}
	r.past.calls[slot] = calls
	if r.past.sizes == nil && sizes != (Sizes{}) {
		r.past.sizes = new([Minutes]Sizes)
	}
	if r.past.sizes != nil {
		r.past.sizes[slot] = sizes
	}
}

// Hour is what one rule did in the last hour.
type Hour struct {
	// ByMinute ends with the present minute, which is not over.
	ByMinute [Minutes]Calls
	Calls
	Sizes Sizes
	Slots int64
}

// Past is what the policies of one name did in the last hour.
type Past struct {
	// Latest is the policy that the last request had; nil for requests that had none.
	Latest *policy.Policy
	Rules  map[string]*Hour
}

// History returns the last hour by policy, and how many of its minutes the process has seen.
func (m *Metrics) History() (_ map[string]Past, minutes int) {
	m.history.mu.Lock()
	defer m.history.mu.Unlock()
	all := map[string]Past{}
	for name, p := range m.policies.all() {
		past := Past{p.latest.Load(), map[string]*Hour{}}
		for rule, r := range p.rules.all() {
			past.Rules[rule] = r.hour(m.history.minute)
		}
		all[name] = past
	}
	return all, min(m.history.minute+1, Minutes)
}

func (r *Rule) hour(minute int) *Hour {
	end, sizes := r.totals()
	h, oldest := &Hour{Sizes: sizes, Slots: r.Slots.Load()}, (minute+1)%Minutes
	if r.past.sizes != nil {
		for class := range h.Sizes {
			for i, before := range r.past.sizes[oldest][class] {
				h.Sizes[class][i] -= before
			}
		}
	}
	if r.past.calls == nil {
		h.Calls, h.ByMinute[Minutes-1] = end, end
		return h
	}
	h.Calls = end.since(r.past.calls[oldest])
	for i := Minutes - 1; i >= 0; i-- {
		start := r.past.calls[(oldest+i)%Minutes]
		h.ByMinute[i], end = end.since(start), start
	}
	return h
}

func (c Calls) since(start Calls) Calls {
	return Calls{
		Admitted: c.Admitted - start.Admitted, Refused: c.Refused - start.Refused, Shadowed: c.Shadowed - start.Shadowed,
		Shrunk: c.Shrunk - start.Shrunk, WouldShrink: c.WouldShrink - start.WouldShrink,
		Fallbacks: c.Fallbacks - start.Fallbacks, Overflows: c.Overflows - start.Overflows,
	}
}
