package rule

import (
	"slices"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// Sample is one way in which a limit refuses. Its facts are made by the code that makes them for a call.
type Sample struct {
	Cause string
	Facts *refusal.Facts
	// Plan holds the counter that refused, if one did.
	Plan Plan
}

// SampleTime returns the moment of every sample: a Monday, at noon.
func SampleTime() time.Time { return time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC) }

func (d *Description) refuses(cause string, f *refusal.Facts) {
	d.Samples = append(d.Samples, Sample{Cause: cause, Facts: f})
}

// counts adds the refusal of a counter that was used up just now.
func (d *Description) counts(cause string, l *Limit, c store.Counter) {
	c.Window, c.Refused = l.Window, true
	if c.Kind != store.Spend {
		c.Cost = 1
	}
	if c.Cost <= c.Capacity() {
		c.Reading = usedUp(&c, SampleTime())
	}
	plan := Plan{Counters: []*Limit{l}, Admission: store.Admission{Counters: []store.Counter{c}}}
	d.Samples = append(d.Samples, Sample{cause, plan.Explain(0, SampleTime()), plan})
}

// usedUp returns what a counter reads when calls like its own have used it up at now.
func usedUp(c *store.Counter, now time.Time) store.Reading {
	_, end := c.Window.Bounds(now)
	cost := max(c.Cost, 1)
	r := store.Reading{Refused: true, Granted: c.Granted, Used: c.Capacity() - c.Capacity()%cost, Wait: end.Sub(now)}
	switch {
	case c.IsBalance():
		r.Wait = 0
	case c.Kind == store.Breaker:
		r.Wait, r.ForAll = c.Pause, true
	case c.Burst > 0 && c.Limit > 0:
		lacking := cost - (c.Burst - r.Used)
		r.Wait = time.Duration(float64(c.Window.Span) * float64(lacking) / float64(c.Limit))
	}
	r.Reset = r.Wait
	return r
}

// SampleRefusal returns the refusal that a matched limit gives this call or, failing
// that, would give it just past the limit: with its counter in the plan used up, or
// else as the first sample of its description. It returns nil if there is none to show.
func (p *Plan) SampleRefusal(l *Limit, c *identity.Caller, now time.Time) *refusal.Facts {
	if i := slices.IndexFunc(p.Refusals, func(f *refusal.Facts) bool { return f.Rule == l.Rule }); i >= 0 {
		return p.Refusals[i]
	}
	if i := slices.Index(p.Counters, l); i >= 0 {
		if counter := &p.Admission.Counters[i]; !counter.Refused {
			counter.Reading = usedUp(counter, now)
		}
		return p.Explain(i, now)
	}
	if n := l.Number(c); n != Unlimited {
		if samples := l.behaviour.describe(l, n, operator{c.Table()}).Samples; samples != nil {
			return samples[0].Facts
		}
	}
	return nil
}

// operator is the Audience that has the policy before it.
type operator struct{ *identity.Table }

func (o operator) Condition(condition identity.Condition) string { return o.Spell(condition[0]) }
