package observe

import (
	"time"

	"mcplimit/internal/mcp"
	"mcplimit/policy"
)

// The decisions, as metrics, captures and spans name them.
const (
	Allowed   = "allowed"
	Refused   = "refused"
	Shrunk    = "shrunk"
	Replayed  = "replayed"
	Cached    = "cached"
	Cancelled = "cancelled"
)

// Record is what is known of one request. The engine fills it in as the request goes on.
type Record struct {
	Request *policy.Request
	// Forwarded is zero if the request never went to the server.
	Began, Forwarded time.Time
	// Decision is final only when the request has ended.
	Decision string
	// Rule is the one that refused the request, or that would have.
	Rule string
	// ResultSize is the size of the server's answer or, if Unfinished is set, of as much as was read of it.
	ResultSize int
	Unfinished bool
	// Captured is set if the policy captures the call. Sent is then the message that answered the client.
	Captured bool
	Sent     string
	SentAt   time.Time
	// Span is nil unless the request is traced. Sampled is set once that has been decided.
	Span    Span
	Sampled bool
}

// Span is the trace of one request.
type Span interface {
	// Status notes the HTTP status of the server's response.
	Status(status int)
	// Answered notes the server's answer.
	Answered(reply *mcp.Reply)
	// Waited notes the time that the call spent in a rule's queue.
	Waited(rule string, d time.Duration)
	// Refused notes a refusal by a rule of some kind.
	Refused(rule, kind, reason string, shadow bool)
	// End finishes the span.
	End(now time.Time, policy, decision string)
}
