package rule

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"mcplimit/internal/markdown"
	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

// A rate and a quota differ only in when what was spent comes back.

func rateKind() *Kind {
	return &Kind{
		Name: "rate", Traits: Counts | Plain | Allowance, unit: calls, window: parseSpan,
		value: schema.Like(schema.Rate, "30/minute", "5/3m"), options: append(slices.Clip(spendOptions), waitOption), read: readSpend,
		doc:   "At most this many calls in any span of that length.",
		Topic: "Calls", About: "A rate holds in any stretch of its length, so a call comes back that long after it was made.",
	}
}

func quotaKind() *Kind {
	return &Kind{
		Name: "quota", Traits: Counts | Plain | Allowance, unit: calls, window: parsePeriod,
		value: schema.Like(schema.Rate, "100/day", "3000/month"), options: spendOptions, read: readSpend,
		doc:   "This many calls in a UTC calendar minute, hour, day, week or month.",
		Topic: "Calls", About: "A quota follows the calendar in UTC, and starts again when its period ends.",
	}
}

var (
	costFields   = schema.Fields{schema.Required("argument", schema.Text, "The argument whose number, or length, is the cost.")}
	spendOptions = schema.Fields{
		schema.Optional("cost", schema.Either(schema.Count, costFields.Object()), "What one call is charged. The default is 1."),
		schema.Optional("refund", schema.Bool, "Gives the charge back when the server itself fails the call."),
		schema.Optional("count", schema.Choice("calls", "prompts"), "Whether calls are counted, or prompts as the policy defines them."),
	}
)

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

type spend struct {
	cost     int64
	argument rawjson.Path // gives the cost, if not nil
	refund   bool
	prompts  Prompts
}

func readSpend(s *settings) behaviour {
	b := &spend{refund: s.fields.Get("refund").Bool()}
	s.readWait()
	if b.refund {
		s.limit.Traits |= NeedsResult
	}
	if cost := s.fields.Get("cost"); cost.IsMap() {
		b.argument = cost.Fields(costFields.Names()...).Get("argument").Path()
		s.limit.Traits |= ReadsArguments
	} else {
		b.cost = conf.Positive(cost, conf.ParseCount)
		if most := s.limit.Most(); most > 0 && b.cost > most {
			cost.Warnf("one call costs more than the whole limit, so none can pass; lower the cost")
		}
	}
	if count := s.fields.Get("count"); count.Choice("calls", "prompts") == "prompts" {
		b.prompts = s.Prompts
		if !s.Prompts.Defined {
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

func (b *spend) reads() []identity.Ref { return b.prompts.per }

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

// noun returns what is counted.
func (b *spend) noun() string {
	switch {
	case b.prompts.Defined:
		return "prompt"
	case b.cost > 1 || b.argument != nil:
		return "unit"
	}
	return "call"
}

func (b *spend) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	noun := b.noun()
	allowance := plural(c.Limit, noun) + " per " + spanWords(c.Window)
	f.Argument = b.argument.String()
	if c.Cost > c.Limit {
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

func (b *spend) describe(l *Limit, n int64, to Audience) Description {
	d := Description{Limit: many(n, b.noun()) + " per " + spanWords(l.Window)}
	cause := "A rate is reached"
	if l.Window.Period != "" {
		d.Limit, cause = many(n, b.noun())+" per calendar "+spanWords(l.Window), "A quota is used up"
	}
	d.counts(cause, l, store.Counter{Kind: store.Spend, Limit: n, Cost: b.cost})
	if p := b.prompts; p.Defined {
		whose := ""
		if len(p.per) > 0 {
			whose = " of one " + Whose(p.per, to)
		}
		d.note("A prompt is up to %s%s, each at most %s after the one before. Only its first call is counted, or can be refused.", many(p.calls, "call"), whose, DurationWords(p.gap))
	}
	if b.argument != nil {
		d.note("The cost of a call is the number in %s, or its length, and at least 1.", markdown.Code(b.argument.String()))
		d.counts("One call costs more than the whole limit", l, store.Counter{Kind: store.Spend, Limit: n, Cost: n + 1})
	} else if b.cost > 1 {
		d.note("The cost of a call is %s.", Grouped(b.cost))
	}
	if b.refund {
		d.note("A call that the server fails is not counted.")
	}
	return d
}
