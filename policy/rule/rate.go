package rule

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

// A rate and a quota differ only in when what was spent comes back.

func rateKind() *Kind {
	return &Kind{
		Name: "rate", Counts: true, Plain: true, unit: calls, window: parseSpan,
		options: []string{"cost", "refund", "count", "wait"}, read: readSpend,
	}
}

func quotaKind() *Kind {
	return &Kind{
		Name: "quota", Counts: true, Plain: true, unit: calls, window: parsePeriod,
		options: []string{"cost", "refund", "count"}, read: readSpend,
	}
}

func parseSpan(text string) (store.Window, error) {
	span, err := conf.ParseSpan(text)
	return store.Window{Span: span}, err
}

func parsePeriod(text string) (store.Window, error) {
	name, err := conf.ParseTimeUnit(text)
	switch period := store.Period(name); period {
	case store.Minute, store.Hour, store.Day, store.Week, store.Month:
		return store.Window{Period: period}, nil
	}
	if err == nil {
		err = errors.New("a quota is per calendar minute, hour, day, week or month; use a rate for any other span")
	}
	return store.Window{}, err
}

// Prompts is a policy's definition of a prompt.
type Prompts struct {
	Defined bool
	per     []identity.Ref
	calls   int64
	gap     time.Duration
}

// ReadPrompts reads the policy's prompts section.
func ReadPrompts(n conf.Node, identities *identity.Table) Prompts {
	f := n.Fields("per", "calls", "gap")
	return Prompts{
		Defined: n.Present(),
		per:     identities.LookupAll(f.Get("per")),
		calls:   conf.Positive(f.Need(n, "calls", "25"), conf.ParseCount),
		gap:     conf.Positive(f.Need(n, "gap", "2m"), conf.ParseDuration),
	}
}

type spend struct {
	cost     int64
	argument rawjson.Path // gives the cost, if not nil
	refund   bool
	prompts  Prompts
}

func readSpend(s *settings) behaviour {
	b := &spend{refund: s.fields.Get("refund").Bool()}
	s.readWait()
	if cost := s.fields.Get("cost"); cost.IsMap() {
		b.argument = cost.Fields("argument").Get("argument").Path()
	} else if b.cost = conf.Positive(cost, conf.ParseCount); b.cost > s.limit.Most() && s.limit.Most() > 0 {
		cost.Warnf("one call costs more than the whole limit, so none can pass; lower the cost")
	}
	if count := s.fields.Get("count"); count.Choice("calls", "prompts") == "prompts" {
		if b.prompts = s.Prompts; !s.Prompts.Defined {
			count.Errorf("the policy does not define a prompt; add prompts: {per: [user], calls: 25, gap: 2m} at the top level")
		}
		if b.refund {
			s.fields.Key("refund").Errorf("a prompt cannot be refunded; remove refund or count: prompts")
		}
	}
	return b
}

func (b *spend) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	counter := p.count(l, c, store.Counter{Kind: store.Spend, Window: l.Window, Limit: n, Cost: b.costOf(c), Refund: b.refund})
	if b.prompts.Defined {
		// A prompt also belongs to the counter that paid for it.
		id := p.key(l, c, b.prompts.per)
		counter.Prompt = store.Prompt{ID: identity.Sum(string(id[:]), string(counter.Key.ID[:])), Calls: b.prompts.calls, Gap: b.prompts.gap}
	}
}

// costOf adds up the numbers and array lengths at the cost's path.
func (b *spend) costOf(c *identity.Caller) int64 {
	if b.argument == nil {
		return b.cost
	}
	var total float64
	c.Fail(rawjson.Read(c.Arguments(), b.argument, func(at rawjson.Place) {
		if v := rawjson.Unwrap(at.Value); v.Type == gjson.JSON {
			total += float64(length(v))
		} else if n, _ := number(v.String()); n > 0 { // an overflowing number is +Inf
			total += math.Ceil(n)
		}
	}))
	return int64(min(total, 1<<61))
}

// length counts the elements of an array or the members of an object.
func length(v gjson.Result) (n int64) {
	for range v.Values() {
		n++
	}
	return n
}

func (b *spend) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	noun := "call"
	if b.prompts.Defined {
		noun = "prompt"
	} else if c.Cost > 1 || b.argument != nil {
		noun = "unit"
	}
	allowance := plural(c.Limit, noun) + " per " + spanWords(c.Window)
	if f.Argument = b.argument.String(); c.Cost > c.Limit {
		return fmt.Sprintf("This call costs %s, more than the limit %q allows at all (%s). Ask for less in one call.", plural(c.Cost, noun), l.Rule, allowance)
	}
	if c.Cost > 1 {
		allowance += fmt.Sprintf("; this call costs %d", c.Cost)
	}
	wait := plural(refusal.Seconds(f.Wait), "second")
	if c.Window.Period != "" {
		return fmt.Sprintf("Quota %q is used up (%s). It resets at %s, in %s.", l.Rule, allowance, f.ResetsAt(), wait)
	}
	return fmt.Sprintf("Rate limit %q reached (%s). Try again in %s.", l.Rule, allowance, wait)
}
