package rule

import (
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// Result is what is known of how a call ended. A field that is not known has its zero value.
type Result struct {
	// At is when the result was seen.
	At time.Time
	// Status and Headers are those of the HTTP response that carried the result.
	Status  int
	Headers mcp.Headers
	// Message is the JSON-RPC response as the server sent it, before any limit changed it.
	Message *mcp.Reply
	// Unread is set if the response was too large to be read to its end.
	Unread bool
	// TimedOut is set if a time limit ended the call.
	TimedOut bool
	// FromMemory is set if the server was not called: the result is a stored answer or a kept one.
	FromMemory bool
	// Elsewhere is set if the result has not come on the call's own stream. Its cost is then charged through the Tab.
	Elsewhere bool
	// Unexplained is set if a task has failed, and its status does not say whether with a tool error or a JSON-RPC error.
	Unexplained bool
}

// Settle lets the limit look at a call's result and adjust its settlement.
func (l *Limit) Settle(r *Result, s *store.Settlement) {
	if reader, ok := l.behaviour.(resultReader); ok {
		reader.settle(l, r, s)
	}
}

// Settle shows a call's result to every limit that counts the call. The
// settlement already has its outcome, and goes to the store afterwards.
func (p *Plan) Settle(r *Result, s *store.Settlement) {
	replayed := r.FromMemory
	for _, l := range p.Counters {
		switch {
		case !replayed || !l.Has(HoldsCredit|CostsByResult|JudgesServer):
			l.Settle(r, s)
		case l.Has(HoldsCredit) || l.Has(CostsByResult) && l.spending().cost.fromResult():
			s.SetCost(l.scope, 0) // The work has been paid for once, and a stored answer says nothing of the server.
		}
	}
}

// Replacement returns the refusal that the caller gets in place of the server's response, or nil.
func (p *Plan) Replacement(r *Result) *refusal.Facts {
	for i, l := range p.Counters {
		if b, ok := l.behaviour.(replacer); ok && !l.Shadow {
			if f := b.replace(l, &p.Admission.Counters[i], r); f != nil {
				return f
			}
		}
	}
	return nil
}
