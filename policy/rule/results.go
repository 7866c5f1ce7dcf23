package rule

import "slices"

// NeedsResult reports whether the limit can be enforced only by seeing how a call ends.
func (l *Limit) NeedsResult() bool {
	if b, ok := l.behaviour.(*spend); ok {
		return b.refund
	}
	return slices.Contains([]string{"concurrency", "repeats", "idempotency", TimeoutKind, "result"}, l.Kind.Name)
}
