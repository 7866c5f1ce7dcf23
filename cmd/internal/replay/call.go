package replay

import (
	"cmp"
	"net/http"
	"slices"

	"mcplimit/engine/exchange"
	"mcplimit/engine/observe"
	"mcplimit/engine/simulate"
	"mcplimit/internal/mcp"
	"mcplimit/policy/rule"
	"mcplimit/service/capture"
	"mcplimit/store"
)

// ending is what a capture knows of the server's part in a call.
type ending uint8

const (
	answered ending = iota
	broke           // with an HTTP error, or without a result
	hungUp          // the client left first
	timedOut        // a time limit ended the call first
	neverRan
)

func endingOf(l *capture.Line) ending {
	switch {
	case l.ResultSize > 0:
		return answered
	case l.Decision == observe.Refused && l.Admitted:
		return timedOut
	case !l.Admitted:
		return neverRan
	case l.Decision == observe.Cancelled:
		return hungUp
	}
	return broke
}

// call is one captured call on its way through the draft. It implements simulate.Script.
type call struct {
	simulate.Run
	*replayer
	line    *capture.Line
	caller  *caller
	variant *variant
	ending  ending
	// result is the server's message, or "" if the capture does not have it.
	result string
	// counted is set once the call is in the tallies, and open if a rule could not be judged.
	counted, open bool
	demanded      store.Admission // what it holds of demand until it ends
}

// malformed is the rule that refuses what a server could read differently.
const malformed = "(malformed)"

func recorded(l *capture.Line) string {
	if l.Decision != observe.Refused && l.Rule != "" {
		return Shadowed
	}
	return l.Decision
}

func (r *replayer) play(l *capture.Line) {
	r.world.Advance(l.Time)
	r.sweep(l.Time)
	r.calls++
	r.first, r.last = cmp.Or(r.first, l.Time), l.Time
	r.selective = r.selective || l.Selective
	if l.Rule == malformed { // what was wrong with it is not captured, and no draft would accept it
		r.changes[Change{recorded(l), observe.Refused, malformed}]++
		return
	}
	c := &call{replayer: r, line: l, caller: r.callers.of(l), ending: endingOf(l)}
	c.variant = c.caller.without(c.hidden())
	c.Script = c
	if c.ending != neverRan {
		c.Takes = max(l.Duration-l.Wait, 0)
	}
	if c.ending == neverRan && l.Decision == observe.Cancelled {
		c.Leaves = l.Duration
	}
	request := simulate.Request{Policy: c.variant.policy, Assumed: c.caller.assumed, Hints: l.Hints}
	request.Headers = make(mcp.Headers, 0, 3)
	request.Send(http.MethodPost, c.caller.path, mcp.JSON, c.body())
	r.world.Start(&request, &c.Run)
	c.count()
}

// hidden takes the result from the line, and returns the parts of the call that the line does not show.
func (c *call) hidden() rule.Traits {
	l, report, hidden := c.line, &c.draft.Report, rule.ReadsHeader
	if l.Arguments == "" && l.ArgumentsSize > 0 {
		hidden |= rule.ReadsArguments
	}
	if l.Hints == nil {
		hidden |= rule.ReadsHints
	}
	// The capture has what the client got. The draft's report takes the place of one that was added to that.
	untouched := l.SentSize == l.ResultSize
	if (l.Decision == observe.Allowed || l.Decision == observe.Replayed) && (untouched || report.InResults()) {
		c.result = l.Result
	}
	if c.ending == answered && (c.result == "" || !untouched && report.Data != nil) {
		hidden |= rule.ReadsResult
	}
	return hidden
}

// body returns a request of the call's true sizes, or just past the largest that the filter reads.
func (c *call) body() string {
	l, most := c.line, int(exchange.DefaultLimits().MaxBody)+1
	arguments, size := l.Arguments, 0
	if l.ArgumentsSize > 0 {
		arguments = simulate.Pad(cmp.Or(arguments, "{}"), min(l.ArgumentsSize, most))
	}
	if c.variant.sees&rule.LimitsBody != 0 {
		size = min(l.BodySize, most)
	}
	return simulate.ToolCall(l.Tool, arguments, size)
}

// failed reports whether the server said that the call failed.
func (c *call) failed() bool {
	l := c.line
	if l.Decision == observe.Refused { // what was captured is our refusal of its result
		return false
	}
	reply := mcp.ParseReply(cmp.Or(l.Result, l.ResultStart))
	return l.Failed || reply.Failed()
}

// small stands for a result that no rule looks at.
const small = `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`

// Answer gives the captured result or, where that makes no difference, a stand-in.
func (c *call) Answer(r *simulate.Run) simulate.Reply {
	c.store.keeps = false
	plan := r.Exchange.Plan()
	switch c.ending {
	case broke:
		c.unjudge(plan.Matched, "the status of a failed call is not captured, and was taken for 502", func(l *rule.Limit) bool {
			return l.Has(rule.JudgesServer | rule.CostsByResult)
		})
		return simulate.Reply{Status: http.StatusBadGateway}
	case timedOut:
		c.unjudge(plan.Matched, "a time limit ended the call when it was captured", func(l *rule.Limit) bool { return l.Has(rule.LimitsTime) })
		fallthrough
	case hungUp:
		return simulate.Reply{}
	case neverRan:
		return simulate.Reply{Status: http.StatusOK, Body: small}
	default:
	}
	const reportRoom = 1024 // for what a report may add
	size := min(c.line.ResultSize, exchange.DefaultLimits().MaxResult+1)
	near := slices.ContainsFunc(plan.Budgets, func(b rule.Budget) bool {
		return b.Concerns(size) || c.draft.Report.InResults() && size+reportRoom > b.Bytes
	})
	if c.store.keeps = near; !near && c.variant.sees&(rule.ReadsResult|rule.CountsDelivered) == 0 {
		size = 0
	} else if c.result != "" {
		return simulate.Reply{Status: http.StatusOK, Body: simulate.Pad(c.result, size)}
	}
	if c.line.Unfinished {
		c.unjudge(plan.Matched, "the result was refused before its end when it was captured", func(l *rule.Limit) bool {
			return slices.ContainsFunc(plan.Budgets, func(b rule.Budget) bool { return b.Limit == l && c.line.ResultSize <= b.Bytes })
		})
	}
	size = c.standInSize(plan, size)
	switch {
	case mindsFailure(&plan.Admission) && c.failed():
		return standIn(size, simulate.Failed)
	case size > 0:
		return standIn(size, "")
	case !mindsAnswer(&plan.Admission):
		return simulate.Reply{Status: http.StatusOK}
	}
	return simulate.Reply{Status: http.StatusOK, Body: small}
}

// mindsAnswer reports whether a result would settle a call otherwise than a reply without one.
func mindsAnswer(a *store.Admission) bool {
	return len(a.Claims) > 0 || slices.ContainsFunc(a.Counters, func(c store.Counter) bool { return c.Linger > 0 || c.Kind == store.Repeat })
}

func mindsFailure(a *store.Admission) bool {
	return len(a.Claims) > 0 || slices.ContainsFunc(a.Counters, func(c store.Counter) bool { return c.Refund || c.Provisional })
}

func (c *call) unjudge(limits []*rule.Limit, why string, picks func(*rule.Limit) bool) {
	for _, l := range limits {
		if picks(l) {
			c.open = true
			c.limits[l].unjudge(why)
		}
	}
}

// Ended counts the draft's decision beside the recorded one.
func (c *call) Ended(r *simulate.Run) {
	c.count()
	change := Change{Recorded: recorded(c.line), Draft: r.Decision()}
	switch {
	case change.Draft == observe.Refused && c.Exchange.Request().OwnTool != nil && c.draft.HasRule(r.Refusal.Rule) != nil:
		change.Draft = Undecided // Its cursor is from the real run, whose kept results a replay does not have.
	case change.Draft == observe.Refused:
		change.Rule = r.Refusal.Rule
		c.countRefusal(change.Rule, r.Refusal.Largest != nil)
	case c.open:
		change.Draft = Undecided
	case (c.ending == neverRan || c.ending == timedOut) && !r.Forwarded.IsZero():
		change.Draft = Admitted
	case c.ending == hungUp && !r.Forwarded.IsZero():
		change.Draft = observe.Cancelled
	}
	c.changes[change]++
}
