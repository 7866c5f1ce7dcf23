package rule

import (
	"fmt"
	"strings"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/store"
)

// Detail is one thing that an operator should know of a counter, besides its limit and its cost.
type Detail struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Details says what the limit's options come to for one caller's counter at now.
func (l *Limit) Details(now time.Time, c *store.Counter) (details []Detail) {
	add := func(applies bool, name, format string, args ...any) {
		if applies {
			details = append(details, Detail{name, fmt.Sprintf(format, args...)})
		}
	}
	start, end := c.Window.Bounds(now)
	add(c.Burst > 0, "burst", "%d", c.Burst)
	isIrregular := c.Window.Movable || c.Window.Count > 1
	add(isIrregular, "period", "%s to %s", start.Format(time.RFC3339), end.Format(time.RFC3339))
	add(c.Pause > 0, "pause", "%v", c.Pause)
	b := l.spending()
	if b == nil {
		return details
	}
	add(b.cost.result != nil, "true cost", "%s in the result", b.cost.result)
	add(b.cost.header != "", "true cost", "the header %s", b.cost.header)
	add(b.refund.listed(), "refund", "%s", strings.Join(b.refund.failures, ", "))
	add(b.attempts, "count", "attempts")
	for _, percent := range b.warnAt {
		add(true, "warn", "at %d (%s)", threshold(c.Capacity(), percent), percentWords(percent))
	}
	return details
}

// Starts returns the identity from which a limit's periods run, or identity.None.
func (l *Limit) Starts() identity.Ref {
	if b, ok := l.behaviour.(quota); ok {
		return b.starts
	}
	return identity.None
}
