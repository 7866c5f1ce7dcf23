package rule

import (
	"fmt"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/schema"
	"mcplimit/store"
)

func concurrencyKind() *Kind {
	return &Kind{
		Name: "concurrency", Traits: Counts | Plain | HoldsSlot | NeedsResult,
		unit: calls, value: schema.Like(schema.Count, "4"),
		options: schema.Fields{waitOption, schema.Optional("linger", schema.Duration, "How long a slot is kept after a time-out, a cancellation or a disconnect. After a disconnect in a session the default is a minute.")},
		doc:     "At most this many calls running.",
		Topic:   "Calls at once", About: "A call holds its place until it has its result.",
		read: func(s *settings) behaviour {
			s.readWait()
			b := concurrency{linger: s.fields.Get("linger").Duration(), unheard: DefaultUnheard}
			if s.fields.Has("linger") {
				b.unheard = b.linger
			}
			return b
		},
	}
}

type concurrency struct{ linger, unheard time.Duration }

// DefaultUnheard is how long a call in a session is taken to run on while nobody listens for its result.
const DefaultUnheard = time.Minute

// Unheard returns how long a call keeps this limit's slot while nobody listens for its result.
func (l *Limit) Unheard() time.Duration {
	if b, ok := l.behaviour.(concurrency); ok {
		return b.unheard
	}
	return DefaultUnheard
}

func (b concurrency) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	// A subscription is meant to stay open, and a cancellation must get past the calls that it frees.
	if method := c.Request.Method; n == 0 || method != mcp.Listen && method != mcp.Cancelled {
		p.count(l, c, store.Counter{Kind: store.Slot, Limit: n, Linger: b.linger})
	}
}

func (concurrency) explain(l *Limit, c *store.Counter, _ *refusal.Facts) string {
	return fmt.Sprintf("Concurrency limit %q reached (%s at once). Wait for a running call to finish, then try again.", l.Rule, plural(c.Limit, "call"))
}

func (b concurrency) describe(l *Limit, n int64, _ Audience) Description {
	d := Description{Limit: many(n, "call") + " at once"}
	d.counts("Too many calls are running", l, store.Counter{Kind: store.Slot, Limit: n})
	if b.linger > 0 {
		d.note("A call that is cancelled, disconnected or timed out keeps its place for %s more.", DurationWords(b.linger))
	}
	return d
}
