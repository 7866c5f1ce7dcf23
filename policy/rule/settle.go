package rule

import (
	"mcplimit/internal/mcp"
	"mcplimit/store"
)

// Result is what is known of how a call ended. A field that is not known has its zero value.
type Result struct {
	// Status and Headers are those of the HTTP response that carried the result.
	Status  int
	Headers mcp.Headers
	// Message is the JSON-RPC response as the server sent it, before any limit changed it.
	Message *mcp.Reply
	// Unread is set if the response was too large to be read to its end.
	Unread bool
	// TimedOut is set if a time limit ended the call.
	TimedOut bool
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
	for _, l := range p.Counters {
		l.Settle(r, s)
	}
}
