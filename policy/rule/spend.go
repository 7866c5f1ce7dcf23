package rule

import (
	"fmt"

	"mcplimit/internal/tokens"
	"mcplimit/policy/identity"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

// A rate, a quota and a balance differ only in when what was spent comes back. This file has what they share.

// deliveredUnits are those in which an allowance counts results, and not calls.
var deliveredUnits = []*unit{octets, inTokens}

var (
	spentAmount  = schema.Either(schema.Count, schema.Size)
	spendOptions = schema.Fields{
		schema.Optional("cost", schema.Either(schema.Count, costFields.Object()),
			"What one call is charged. The default is 1."),
		schema.Optional("refund", refundValue,
			"Gives the charge back when the server fails the call: in any way, or in these."),
		schema.Optional("count", schema.Choice("calls", "prompts", "attempts"),
			"What is counted: admitted calls, prompts, or also the calls that another limit refuses."),
		schema.Optional("warn", schema.List(percentValue),
			"The call that uses this share is told so, and raises an event."),
	}
)

type spend struct {
	cost     cost
	refund   refund
	prompts  Prompts
	attempts bool
	// warnAt are the percentages that warn, in ascending order.
	warnAt []float64
	// noun is what is counted.
	noun string
}

// readSpend reads the options that all allowances have. A call can cost up to room, if that is above the limit's number.
func readSpend(s *settings, room int64) *spend {
	l := s.limit
	b := &spend{cost: readCost(s, room), refund: readRefund(s), warnAt: readWarn(s), noun: "call"}
	s.readWait()
	count := s.fields.Get("count")
	switch count.Choice("calls", "prompts", "attempts") {
	case "prompts":
		b.prompts = s.Prompts
		checkPrompts(s, b)
	case "attempts":
		b.attempts = true
		l.Traits |= CountsAttempts
	}
	switch {
	case l.unit() != calls:
		b.noun, b.cost.fixed = l.unit().noun, 0
		l.Traits |= CountsDelivered | NeedsResult
		checkDelivered(s)
	case b.prompts.Defined:
		b.noun = "prompt"
	case b.cost.varies() || b.cost.fixed > 1:
		b.noun = "unit"
	}
	return b
}

func checkPrompts(s *settings, b *spend) {
	if !s.Prompts.Defined {
		const example = "prompts: {per: [user], calls: 25, gap: 2m}"
		s.fields.Get("count").Errorf("the policy does not define a prompt; add %s at the top level", example)
	}
	if b.refund.all || b.refund.listed() {
		s.fields.Key("refund").Errorf("a prompt cannot be refunded; remove refund or count: prompts")
	}
	if b.cost.fromResult() {
		s.fields.Key("cost").Errorf("a prompt is charged before any result; give a fixed cost, or remove count: prompts")
	}
}

func checkDelivered(s *settings) {
	noun := s.limit.unit().noun
	for _, option := range []string{"cost", "refund", "count"} {
		s.fields.Key(option).Errorf("this limit counts the %ss that are delivered; remove %s", noun, option)
	}
	s.fields.Key("paths").Errorf("only MCP results are counted in %ss; select by tools or methods", noun)
	if s.limit.unit() == inTokens {
		s.limit.Traits |= ReadsResult
		tokens.Load()
	}
}

// charge completes a kind's counter, and adds it to the plan.
func (b *spend) charge(l *Limit, c *identity.Caller, p *Plan, counter store.Counter) {
	counter.Kind, counter.Refund, counter.Attempts = store.Spend, b.refund.all, b.attempts
	counter.Provisional = l.Has(CostsByResult)
	added := p.count(l, c, counter)
	added.Cost = b.cost.atAdmission(c)
	if b.prompts.Defined {
		added.Prompt = b.prompts.forCaller(l, c, p, added.Key.ID)
	}
}

func (b *spend) reads() []identity.Ref { return b.prompts.per }

// spending gives the shared part to code that has only a behaviour.
func (b *spend) spending() *spend { return b }

// spending returns nil unless the limit is an allowance.
func (l *Limit) spending() *spend {
	if b, ok := l.behaviour.(interface{ spending() *spend }); ok {
		return b.spending()
	}
	return nil
}

// ChargesResults reports whether the limit is enforced, and charges by the size or the content of results.
func (l *Limit) ChargesResults() bool {
	return !l.Shadow && (l.Has(CountsDelivered) || l.Has(CostsByResult) && l.Has(ReadsResult))
}

// Noun returns what an allowance counts, in the singular.
func (l *Limit) Noun() string { return l.spending().noun }

func (b *spend) settle(l *Limit, r *Result, s *store.Settlement) {
	if !l.Has(CostsByResult) {
		return
	}
	if b.refund.covers(r, s.Outcome) {
		s.SetCost(l.scope, 0)
	} else if final, ok := b.cost.inResult(r); ok && !r.Elsewhere {
		s.SetCost(l.scope, final)
	}
}

// amount spells a number of what is counted for a refusal, and readable for the public page.
func (b *spend) amount(n int64) string { return plural(n, b.noun) }

func (b *spend) readable(n int64) string {
	if b.noun == octets.noun {
		return SizeWords(n)
	}
	return many(n, b.noun)
}

func (b *spend) tooCostly(l *Limit, c *store.Counter, allowance string) string {
	const format = "This call costs %s, more than the limit %q allows at all (%s). Ask for less in one call."
	cost := b.amount(c.Cost)
	if c.Cost > store.MaxAmount {
		cost = costWords(c.Cost) + " " + b.noun + "s"
	}
	return fmt.Sprintf(format, cost, l.Rule, allowance)
}

// costWords spells a cost. One that is beyond any limit may have been capped, so its digits would be wrong.
func costWords(cost int64) string {
	if cost > store.MaxAmount {
		return fmt.Sprint("more than ", int64(store.MaxAmount))
	}
	return fmt.Sprint(cost)
}

// thisCall returns the words that follow an allowance in a refusal.
func (b *spend) thisCall(c *store.Counter) string {
	switch {
	case c.Cost <= 1:
		return ""
	case b.cost.fromResult():
		return fmt.Sprintf("; this call reserves %d", c.Cost)
	}
	return fmt.Sprintf("; this call costs %d", c.Cost)
}

// describeSpending adds the refusal of the kind's counter, and what the shared options say.
func (b *spend) describeSpending(d *Description, cause string, l *Limit, counter store.Counter, to Audience) {
	counter.Kind, counter.Cost = store.Spend, b.cost.fixed
	d.counts(cause, l, counter)
	if b.prompts.Defined {
		b.prompts.describe(d, to)
	}
	b.cost.describe(d)
	if b.cost.argument != nil && !l.Has(HoldsCredit) {
		counter.Cost = counter.Capacity() + 1
		d.counts("One call costs more than the whole limit", l, counter)
	}
	if l.Has(CountsDelivered) {
		d.note("The results that you are sent are counted. A call is let in while anything is left.")
	}
	b.refund.describe(d)
	if b.attempts {
		d.note("A call that another limit refuses is counted too.")
	}
	describeWarnings(d, b.warnAt)
}
