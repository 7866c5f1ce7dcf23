package rule

import (
	"fmt"
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/store"
)

func concurrencyKind() *Kind {
	return &Kind{
		Name: "concurrency", Counts: true, Plain: true, unit: calls, options: []string{"wait", "linger"},
		read: func(s *settings) behaviour {
			s.readWait()
			return concurrency{linger: s.fields.Get("linger").Duration()}
		},
	}
}

type concurrency struct{ linger time.Duration }

func (b concurrency) apply(l *Limit, n int64, c *identity.Caller, p *Plan) {
	// A subscription is meant to stay open, and a cancellation must get past the calls that it frees.
	if method := c.Request.Method; n == 0 || method != mcp.Listen && method != mcp.Cancelled {
		p.count(l, c, store.Counter{Kind: store.Slot, Limit: n, Linger: b.linger})
	}
}

func (concurrency) explain(l *Limit, c *store.Counter, _ *refusal.Facts) string {
	return fmt.Sprintf("Concurrency limit %q reached (%s at once). Wait for a running call to finish, then try again.", l.Rule, plural(c.Limit, "call"))
}
