package rule

import (
	"fmt"

	"mcplimit/internal/markdown"
	"mcplimit/policy/identity"
)

// Description is what callers are told of a limit, in Markdown. A name from the
// policy goes in through markdown.Code.
type Description struct {
	// Limit is "" if it cannot be told.
	Limit   string
	Notes   []string
	Samples []Sample
}

// Audience is those for whom a limit is described.
type Audience interface {
	// Condition spells a condition, or returns "" if they may not know it.
	Condition(identity.Condition) string
	// Name returns the name of an identity.
	Name(identity.Ref) string
}

const noLimit = "No limit"

// Describe says what the limit allows, as it is enforced.
func (l *Limit) Describe(to Audience) Description {
	if l.Lifted() {
		return Description{Limit: noLimit}
	}
	n, a := l.Written(), &l.amount
	if n == Unlimited {
		n = a.round(int64(100 * l.unit().scale)) // for the samples, a number that a caller might bring
	}
	d := l.behaviour.describe(l, n, to)
	switch {
	case l.Written() == Unlimited:
		d.Limit = noLimit
	case n == 0 && !l.Has(HoldsCredit):
		d = Description{Limit: "Not allowed", Samples: d.Samples[:1]}
		d.Samples[0].Cause = "The call is not allowed at all"
		if a.from == identity.None {
			return d
		}
	}
	if a.from != identity.None {
		d.note("If you have been given a number of your own, that applies instead.")
	}
	if len(a.tiers) > 0 {
		tiers := make([]string, len(a.tiers))
		for i, tier := range a.tiers {
			tiers[i] = l.unit().words(tier)
		}
		d.note("A number that is set for you is rounded down to one of: %s.", markdown.List(tiers, "or"))
	} else if a.most != Unlimited {
		d.note("It can be set from %s to %s.", l.unit().words(a.least), l.unit().words(a.most))
	}
	if l.Wait > 0 {
		d.note("A call waits up to %s for its turn before it is refused.", DurationWords(l.Wait))
	}
	return d
}

func (d *Description) note(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

// Whose spells the identities that a counter is kept for.
func Whose(per []identity.Ref, to Audience) string {
	names := make([]string, len(per))
	for i, ref := range per {
		names[i] = markdown.Text(to.Name(ref))
		if ref == identity.Address {
			names[i] = "network address"
		}
	}
	return markdown.List(names, "and")
}
