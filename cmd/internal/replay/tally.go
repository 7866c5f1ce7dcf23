package replay

import (
	"cmp"
	"time"

	"mcplimit/internal/fit"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// tally is what is counted of one limit. Its callers are its counters or, if it has none, whoever calls.
type tally struct {
	calls int
	// peaks holds the smallest limit that each caller would have passed.
	peaks map[identity.Digest]int64
	// cut has the callers who need more than that, by an amount that the capture does not show.
	cut      map[identity.Digest]struct{}
	top      peak
	refused  map[identity.Digest]*Refused
	unjudged map[string]int // by cause
	// largest has the largest paths of the largest result that was refused, which had largestSize bytes.
	largest     fit.Shares
	largestSize int
}

type peak struct {
	n     int64
	key   identity.Digest
	label string
}

func (t *tally) unjudge(why string) {
	if t.unjudged == nil {
		t.unjudged = map[string]int{}
	}
	t.unjudged[why]++
}

// reach notes that a caller needs a limit of n.
func (c *call) reach(l *rule.Limit, key identity.Digest, n int64) {
	t := c.limits[l]
	if t.peaks == nil {
		t.peaks = map[identity.Digest]int64{}
	}
	if before, known := t.peaks[key]; known && before >= n {
		return
	}
	if t.peaks[key] = n; n <= t.top.n {
		return
	}
	if t.top.n = n; t.top.label == "" || t.top.key != key {
		t.top.key, t.top.label = key, label(c.Exchange.Request(), l)
	}
}

// reachMore is reach for a call that was ended at n, if cut is set.
func (c *call) reachMore(l *rule.Limit, n int64, cut bool) {
	if t := c.limits[l]; cut {
		if t.cut == nil {
			t.cut = map[identity.Digest]struct{}{}
		}
		t.cut[c.caller.who] = struct{}{}
	}
	c.reach(l, c.caller.who, n)
}

func label(q *policy.Request, l *rule.Limit) string {
	if l != nil && l.Has(rule.Counts) {
		return q.KeyLabel(l.Per)
	}
	return q.WhoLabel()
}

// count adds a call that has been planned to the tallies, once.
func (c *call) count() {
	if c.counted {
		return
	}
	c.counted = true
	q, plan := c.Exchange.Request(), c.Exchange.Plan()
	if c.caller.who == (identity.Digest{}) {
		c.caller.who = q.Who()
		c.seen[c.caller.who] = struct{}{}
	}
	for _, d := range c.variant.dropped {
		if d.rule.MayPick(q) {
			c.open = true
			c.limits[d.own].unjudge(d.why)
		}
	}
	for _, l := range plan.Matched {
		c.limits[l].calls++
		if size, ok := l.SizeOf(q.Caller); ok {
			c.reach(l, c.caller.who, size)
		} else if l.Has(rule.LimitsTime) && c.ending != neverRan {
			c.reachMore(l, int64(c.Takes.Truncate(time.Millisecond)+time.Millisecond), c.ending == timedOut)
		}
	}
	if c.ending == answered {
		c.countResult(plan.Budgets)
	}
	// A call that is refused whatever the counters say would not be charged under any number.
	if len(plan.Refusals) == 0 {
		c.countDemand(plan)
	}
}

// countDemand charges the call to counters without a limit, for as long as it ran.
func (c *call) countDemand(plan *rule.Plan) {
	const unlimited, dearest = 1 << 62, 1 << 40
	a := &c.scratch
	a.Counters = append(a.Counters[:0], plan.Admission.Counters...)
	for i := range a.Counters {
		counter := &a.Counters[i]
		counter.Limit, counter.Ahead, counter.Cost = unlimited, 0, min(c.costOf(plan.Counters[i], counter), dearest)
		counter.Burst, counter.Provisional = 0, false
	}
	_ = c.demand.Admit(c.Began, a) // only claims can fail
	for i, l := range plan.Counters {
		counter := &a.Counters[i]
		// A breaker and a bucket have two numbers each, so neither has one smallest limit.
		if l.Has(rule.JudgesServer) || plan.Admission.Counters[i].Burst > 0 {
			continue
		}
		if counter.Kind == store.Repeat { // it is charged when it ends
			counter.Used++
		}
		c.reach(l, counter.Key.ID, counter.Used)
		if counter.Kind != store.Spend || counter.Refund {
			c.demanded.Counters = append(c.demanded.Counters, *counter)
		}
	}
	if len(c.demanded.Counters) > 0 {
		c.world.At(c.Began.Add(c.Takes), c.settleDemand)
	}
}

// costOf returns what the call comes to at a counter once its result is known.
func (c *call) costOf(l *rule.Limit, counter *store.Counter) int64 {
	if !l.Has(rule.CostsByResult|rule.CountsDelivered) || c.ending != answered {
		return counter.Cost
	}
	if l.Has(rule.CountsDelivered) && !l.Has(rule.ReadsResult) {
		return int64(c.line.ResultSize)
	}
	reply := mcp.ParseReply(c.result)
	outcome := store.Succeeded
	if c.failed() {
		outcome = store.Failed
	}
	tab := &rule.Tab{Entries: []rule.TabEntry{{Limit: l, Counter: *counter}}}
	added := cmp.Or(tab.Delivered(c.result, rawjson.Path{"result"}), tab.FinalCosts(&rule.Result{Message: &reply}, outcome))
	if added == nil {
		return counter.Cost
	}
	return counter.Cost + added.Entries[0].Counter.Cost
}

func (c *call) settleDemand() {
	var s store.Settlement
	switch {
	case c.ending == hungUp || c.ending == timedOut:
		s.Outcome = store.Abandoned
	case c.ending == broke || c.ending == answered && mindsFailure(&c.demanded) && c.failed():
		s.Outcome = store.Failed
	}
	if c.result != "" && c.variant.sees&rule.ReadsResult != 0 {
		reply := mcp.ParseReply(c.result)
		s.Result = identity.Sum(reply.Substance()...)
	}
	_ = c.demand.Settle(c.world.Now(), &c.demanded, s) // only claims can fail
}

// countRefusal notes whom the rule of this name has refused.
func (c *call) countRefusal(name string, ofResult bool) {
	l, t := c.limitNamed(name)
	if ofResult {
		c.noteLargest(t)
	}
	q, key := c.Exchange.Request(), c.caller.who
	// A counter that all share would say nothing of who was hurt.
	if l != nil && len(l.Per) > 0 {
		key, _ = q.Key(l.Per)
	} else {
		l = nil
	}
	if t.refused == nil {
		t.refused = map[identity.Digest]*Refused{}
	}
	if t.refused[key] == nil {
		t.refused[key] = &Refused{Caller: label(q, l), First: c.Began}
	}
	t.refused[key].Calls++
}

// limitNamed returns the limit by which a rule refused the call, or nil for a built-in one, and its tally.
func (c *call) limitNamed(name string) (*rule.Limit, *tally) {
	for _, l := range c.Exchange.Plan().Matched {
		if l.Rule == name {
			return l, c.limits[l]
		}
	}
	// A body that is too large is refused before any rule is matched.
	if l, _ := c.Exchange.Request().BodyCeiling(); l != nil && l.Rule == name {
		c.limits[l].calls++
		c.reach(l, c.caller.who, int64(c.line.BodySize))
		return l, c.limits[l]
	}
	if c.others[name] == nil {
		c.others[name] = &tally{}
	}
	return nil, c.others[name]
}
