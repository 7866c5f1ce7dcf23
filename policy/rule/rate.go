package rule

import (
	"fmt"
	"slices"

	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func rateKind() *Kind {
	burst := schema.Optional("burst", spentAmount, "Makes the rate a token bucket of this size, which the rate refills.")
	return &Kind{
		Name: "rate", Traits: Counts | Plain | Allowance, unit: calls, otherUnits: deliveredUnits, window: parseSpan,
		value:   schema.Like(schema.Rate, "30/minute", "5/3m", "50000 tokens/minute"),
		options: append(slices.Clip(spendOptions), waitOption, burst), read: readRate,
		doc:   "At most this many calls, bytes or tokens in any span of that length.",
		Topic: "Calls",
		About: "A rate holds in any stretch of its length, so a call comes back that long after it was made.",
	}
}

func parseSpan(text string) (store.Window, error) {
	span, err := conf.ParseSpan(text)
	return store.Window{Span: span}, err
}

type rate struct {
	*spend
	burst int64 // 0 unless the rate is a token bucket
}

func readRate(s *settings) behaviour {
	b := rate{burst: conf.Positive(s.fields.Get("burst"), s.limit.unit().parse)}
	b.spend = readSpend(s, b.burst)
	return b
}

func (b rate) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	b.charge(l, c, p, store.Counter{Window: l.Window, Limit: n, Burst: b.burst})
}

func (b rate) explain(l *Limit, c *store.Counter, f *refusal.Facts) string {
	allowance := b.amount(c.Limit) + " per " + spanWords(c.Window)
	if c.Burst > 0 {
		allowance += fmt.Sprintf(", in bursts of up to %d", c.Burst)
	}
	if c.Cost > c.Capacity() {
		return b.tooCostly(l, c, allowance)
	}
	return fmt.Sprintf("Rate limit %q reached (%s). Try again %s.", l.Rule, allowance+b.thisCall(c), RetryWords(f.At, f.Wait))
}

func (b rate) describe(l *Limit, n int64, to Audience) Description {
	d := Description{Limit: b.readable(n) + " per " + spanWords(l.Window)}
	if b.burst > 0 {
		d.note("Up to %s can be used in one burst. They come back one by one, at this rate.", b.readable(b.burst))
	}
	b.describeSpending(&d, "A rate is reached", l, store.Counter{Limit: n, Burst: b.burst}, to)
	return d
}
