package calls

import (
	"slices"
	"strings"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/mcp"
	"mcplimit/internal/rawjson"
	"mcplimit/internal/rescue"
	"mcplimit/policy"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file follows a call that no exchange carries. All its methods but inBackground need Call.mu.

const (
	// awayBytes is about the most memory that such a call takes, besides the texts that its caller chose.
	awayBytes = 8 << 10
	// A listener renews its claim to be listening in each listenRenewal. If its replica dies, that ends after listenLease.
	listenRenewal = 10 * time.Second
	listenLease   = 3 * listenRenewal
)

// away is the state of a call that has outlived its exchange.
type away struct {
	memory fairshare.Hold
	// contact is nil if the server cannot be reached.
	contact *contact
	stop    func()
	// heardUntil is until when somebody is taken to listen for the result. listener is the latest to have done so.
	heardUntil time.Time
	listener   uint64
	task       task
}

func (a *away) stopTimer() {
	if a.stop != nil {
		a.stop()
		a.stop = nil
	}
}

func (a *away) free() {
	a.stopTimer()
	a.memory.Free()
	a.contact = nil
}

// moveAway cuts the call's ties to its exchange, whose buffers hold the whole request.
// It reports whether the caller's share of the memory has room for the call.
func (c *Call) moveAway() bool {
	if c.away != nil {
		return true
	}
	c.identify()
	c.away = &away{contact: c.contact()}
	s := &c.spec
	plan := *s.Plan
	plan.Matched, plan.Refusals, plan.Budgets, plan.Arguments = nil, nil, nil, ""
	plan.Admission.Counters = slices.Clone(plan.Admission.Counters)
	caller, identityBytes := s.Request.Snapshot()
	s.Plan, s.Request, s.Wake = &plan, &policy.Request{Caller: caller, Policy: s.Policy}, func() {}
	s.ID, s.Rules.Tool = mcp.ID(strings.Clone(string(s.ID))), strings.Clone(rawjson.Clip(s.Rules.Tool))
	s.Session, s.Endpoint, s.Server = strings.Clone(s.Session), strings.Clone(s.Endpoint), strings.Clone(s.Server)
	c.watch.drop(inShadow) // There is no request left to report them on.
	c.due.Store(0)
	size := awayBytes + identityBytes + len(s.ID) + len(s.Session) + len(s.Endpoint) + c.away.contact.size()
	return c.registry.memory.Hold(&c.away.memory, s.Caller, int64(size), c.registry.MaxHeld) == nil
}

// detach lets a call run on after its stream has closed.
func (c *Call) detach(now time.Time) {
	if !c.unsettled && !c.hasLimits() {
		c.end(now, store.Settlement{}, unanswered)
		return
	}
	hasRoom := c.moveAway()
	c.away.heardUntil = now
	if !hasRoom {
		c.giveUp(now)
		return
	}
	c.state = Detached
	n := c.note()
	c.noteEvents(now, n)
	c.save(now, n)
	// From here on the note says that the call runs, which spares the fleet a lease to renew.
	if leave := c.history.leave; leave != nil {
		c.history.leave = nil
		leave("", false)()
	}
	c.advance(now)
}

// unheardFor returns how long the call is taken to run on with nobody listening.
func (c *Call) unheardFor() time.Duration {
	var slots []time.Duration
	for _, l := range c.spec.Plan.Counters {
		if l.Has(rule.HoldsSlot) && !l.Shadow {
			slots = append(slots, l.Unheard())
		}
	}
	if len(slots) == 0 {
		return rule.DefaultUnheard
	}
	return slices.Min(slots)
}

// lingering returns a copy of a plan whose slots linger for other times.
func lingering(plan *rule.Plan, linger func(*rule.Limit) time.Duration) *rule.Plan {
	changed := *plan
	changed.Admission.Counters = slices.Clone(plan.Admission.Counters)
	for i, l := range plan.Counters {
		if l.Has(rule.HoldsSlot) {
			changed.Admission.Counters[i].Linger = max(linger(l), 0)
		}
	}
	return &changed
}

// release settles a call that may still be running, but that there is no more reason to wait for.
// What is left of each slot's time is left to the store.
func (c *Call) release(now time.Time) {
	if c.state == Task {
		c.settle(now, store.Settlement{Outcome: store.Succeeded, Answer: c.away.task.handle})
		return
	}
	unheard := max(now.Sub(c.away.heardUntil), 0)
	c.spec.Plan = lingering(c.spec.Plan, func(l *rule.Limit) time.Duration { return l.Unheard() - unheard })
	c.settle(now, store.Settlement{Outcome: store.Abandoned})
}

// giveUp stops following a call. Its note still holds its result to its deadline.
func (c *Call) giveUp(now time.Time) {
	if c.state == Ended {
		return
	}
	c.release(now)
	c.history.saved = true
	c.end(now, store.Settlement{}, overdue)
}

// advance does all that is due for a detached call or a task, and sets the timer for what comes next.
func (c *Call) advance(now time.Time) {
	var next time.Time
	switch c.state {
	case Detached:
		next = c.advanceDetached(now)
	case Task:
		next = c.advanceTask(now)
	default:
		return
	}
	c.away.stopTimer()
	if next.IsZero() {
		c.giveUp(now)
		return
	}
	c.away.stop = c.registry.Clock.After(next.Sub(now), func() { c.inBackground(c.advance) })
}

// advanceDetached returns when to look again, or the zero time if there is nothing left to wait for.
func (c *Call) advanceDetached(now time.Time) (next time.Time) {
	limit, due := c.watch.first(rule.CallClock)
	if limit.Limit != nil && !now.Before(due) {
		c.expire(now, limit)
		return time.Time{}
	}
	if c.away.contact != nil {
		next = due
	}
	unheard := c.away.heardUntil.Add(c.unheardFor())
	if now.Before(unheard) {
		return Sooner(due, unheard)
	}
	c.release(now)
	return next
}

// inBackground runs a step on a goroutine that belongs to no request.
func (c *Call) inBackground(step func(now time.Time)) {
	defer rescue.Recover()
	c.locked(func() { step(c.registry.Clock.Now()) })
}
