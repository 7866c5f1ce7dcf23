package exchange

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"mcplimit/engine/blocks"
	"mcplimit/internal/mcp"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
)

// spared are the requests that a blocked caller may still make, besides lists. With them a client connects and
// shows its tools, so that the model reads why a call is refused, and it can wind up what it has begun.
var spared = []string{"initialize", "server/discover", "ping", "logging/setLevel", "tasks/cancel"}

// isCall reports whether a message asks the server for work.
func isCall(message *mcp.Request) bool {
	if message.Method == mcp.ToolsCall {
		return true
	}
	return message.ID != "" && message.Method != "" && !isSpared(message.Method)
}

func isSpared(method string) bool {
	return strings.HasSuffix(method, "/list") || slices.Contains(spared, method)
}

// CancelBlocked cancels the calls of blocked callers that this replica is following, and those that wait for their turn.
func (e *Engine) CancelBlocked() {
	running := e.registry.Load()
	if running == nil {
		return
	}
	now := time.Now()
	running.Review(now, func(q *policy.Request) *refusal.Facts {
		caller := q.Caller
		if q.Request.ID == "" { // A call that has outlived its request knows its tool only by name.
			caller = caller.Sending(q.Request)
		}
		block := e.Blocks.Find(now, caller)
		if block == nil || isSpared(q.Request.Method) {
			return nil
		}
		return blockRefusal(now, block, "This call was cancelled")
	})
}

// blocked returns the refusal of a planned request whose caller is blocked, or nil.
// A block is the operator's own order, so it holds under a policy in shadow too.
func (x *Exchange) blocked(now time.Time) *refusal.Facts {
	block := x.engine.Blocks.Find(now, x.request.Caller)
	if block == nil {
		return nil
	}
	countedPlain := x.request.Endpoint == "" && len(x.plan.Counters) > 0
	if !countedPlain && !isCall(&x.request.Request) {
		return nil
	}
	return blockRefusal(now, block, "This call was not made")
}

// blocksMessage reports whether one message of a batch would be refused by a block.
func (x *Exchange) blocksMessage(message mcp.Request) bool {
	return x.engine.Blocks.Any() && isCall(&message) && x.engine.Blocks.Find(x.outcome.Began, x.request.Sending(message)) != nil
}

// blockRefusal says what became of the call, and then why.
func blockRefusal(now time.Time, block *blocks.Block, outcome string) *refusal.Facts {
	f := builtIn("block", http.StatusForbidden, "%s: the operator of this server has blocked you.", outcome)
	if block.Reason != "" {
		f.Message += " The reason is: " + strings.TrimSuffix(block.Reason, ".") + "."
	}
	if block.Until.IsZero() {
		f.Message += " Waiting will not help; ask the operator to lift the block."
		return f
	}
	f.At, f.Wait = now, block.Until.Sub(now)
	f.Message += " The block ends " + rule.RetryWords(now, f.Wait) + "."
	return f
}
