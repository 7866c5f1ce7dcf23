package rule

import (
	"time"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

// Prompts is a policy's definition of a prompt.
type Prompts struct {
	Defined bool
	per     []identity.Ref
	calls   int64
	gap     time.Duration
}

// PromptFields declares the policy's prompts section.
func PromptFields() schema.Fields {
	return schema.Fields{
		schema.Optional("per", schema.Texts, "The identities whose calls can form one prompt."),
		schema.Required("calls", schema.Count, "The most calls in one prompt."),
		schema.Required("gap", schema.Duration, "The longest pause between two calls of one prompt."),
	}
}

// ReadPrompts reads the policy's prompts section.
func ReadPrompts(n conf.Node, identities *identity.Table) Prompts {
	f := n.Fields(PromptFields().Names()...)
	return Prompts{
		Defined: n.Present(),
		per:     identities.LookupAll(f.Get("per")),
		calls:   conf.Positive(f.Need(n, "calls", "25"), conf.ParseCount),
		gap:     conf.Positive(f.Need(n, "gap", "2m"), conf.ParseDuration),
	}
}

// forCaller returns the prompt that a caller's call belongs to. A prompt also belongs to the counter that paid for it.
func (d *Prompts) forCaller(l *Limit, c *identity.Caller, p *Plan, paidBy store.Digest) store.Prompt {
	id := p.key(l, c, d.per)
	return store.Prompt{ID: identity.Sum(string(id[:]), string(paidBy[:])), Calls: d.calls, Gap: d.gap}
}

func (d *Prompts) describe(into *Description, to Audience) {
	whose := ""
	if len(d.per) > 0 {
		whose = " of one " + Whose(d.per, to)
	}
	const format = "A prompt is up to %s%s, each at most %s after the one before. " +
		"Only its first call is counted, or can be refused."
	into.note(format, many(d.calls, "call"), whose, DurationWords(d.gap))
}
