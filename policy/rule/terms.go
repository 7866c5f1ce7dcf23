package rule

import (
	"fmt"
	"strconv"
	"time"

	"mcplimit/internal/markdown"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

// Terms is what callers are told of a limit, in Markdown. A name from the
// policy goes in through markdown.Code.
type Terms struct {
	// Limit is "" if it cannot be told.
	Limit   string
	Notes   []string
	Samples []Sample
}

// Sample is one way in which a limit refuses. Its facts are made by the code that makes them for a call.
type Sample struct {
	Cause string
	Facts *refusal.Facts
	// Plan holds the counter that refused, if one did.
	Plan Plan
}

// Audience is those for whom a limit is described.
type Audience interface {
	// Condition spells a condition, or returns "" if they may not know it.
	Condition(identity.Condition) string
	// Name returns the name of an identity.
	Name(identity.Ref) string
}

const noLimit = "No limit"

// SampleTime returns the moment of every sample: a Monday, at noon.
func SampleTime() time.Time { return time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC) }

// Lifted reports whether the limit refuses and changes nothing, whoever calls.
func (l *Limit) Lifted() bool {
	return l.Shadow || l.amount.value == Unlimited && l.amount.from == identity.None
}

// Terms describes the limit as it is enforced.
func (l *Limit) Terms(to Audience) Terms {
	if l.Lifted() {
		return Terms{Limit: noLimit}
	}
	n, a := l.Written(), &l.amount
	if n == Unlimited {
		n = a.round(int64(100 * l.Kind.unit.scale)) // for the samples, a number that a caller might bring
	}
	t := l.behaviour.terms(l, n, to)
	switch {
	case l.Written() == Unlimited:
		t.Limit = noLimit
	case n == 0:
		t = Terms{Limit: "Not allowed", Samples: t.Samples[:1]}
		if t.Samples[0].Cause = "The call is not allowed at all"; a.from == identity.None {
			return t
		}
	}
	if a.from != identity.None {
		t.note("If you have been given a number of your own, that applies instead.")
	}
	if len(a.tiers) > 0 {
		tiers := make([]string, len(a.tiers))
		for i, tier := range a.tiers {
			tiers[i] = l.Kind.unit.words(tier)
		}
		t.note("A number that is set for you is rounded down to one of: %s.", markdown.List(tiers, "or"))
	} else if a.most != Unlimited {
		t.note("It can be set from %s to %s.", l.Kind.unit.words(a.least), l.Kind.unit.words(a.most))
	}
	if l.Wait > 0 {
		t.note("A call waits up to %s for its turn before it is refused.", DurationWords(l.Wait))
	}
	return t
}

func (t *Terms) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

func (t *Terms) refuses(cause string, f *refusal.Facts) {
	t.Samples = append(t.Samples, Sample{Cause: cause, Facts: f})
}

// counts adds the refusal of a counter that was used up just now.
func (t *Terms) counts(cause string, l *Limit, c store.Counter) {
	c.Window, c.Cost, c.Refused = l.Window, max(c.Cost, 1), true
	if c.Cost <= c.Limit {
		_, end := c.Window.Bounds(SampleTime())
		c.Used, c.Wait = c.Limit-c.Limit%c.Cost, end.Sub(SampleTime())
		c.Reset = c.Wait
	}
	plan := Plan{Counters: []*Limit{l}, Admission: store.Admission{Counters: []store.Counter{c}}}
	t.Samples = append(t.Samples, Sample{cause, plan.Explain(0, SampleTime()), plan})
}

// grouped spells a number with commas between its thousands.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// many is plural for a reader, not for a refusal.
func many(n int64, noun string) string {
	if n == 1 {
		return plural(n, noun)
	}
	return grouped(n) + " " + noun + "s"
}

// SizeWords spells a number of bytes for a reader.
func SizeWords(n int64) string {
	for _, u := range []struct {
		size int64
		name string
	}{{1 << 20, "MiB"}, {1 << 10, "KiB"}} {
		if n >= u.size && n%u.size == 0 {
			return fmt.Sprintf("%s %s (%s)", grouped(n/u.size), u.name, many(n, "byte"))
		}
	}
	return many(n, "byte")
}

// Whose spells the identities that a counter is kept for.
func Whose(per []identity.Ref, to Audience) string {
	names := make([]string, len(per))
	for i, ref := range per {
		if names[i] = markdown.Text(to.Name(ref)); ref == identity.Address {
			names[i] = "network address"
		}
	}
	return markdown.List(names, "and")
}
