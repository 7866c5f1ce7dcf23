package calls

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"mcplimit/engine/observe"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

// This file charges a call for its result, and raises the events that charges bring about.
//
// A result on the call's own stream gives its true cost to the call's settlement. One that passes anywhere
// else, or after the call has ended, is charged by whoever sees it, through the rule.Tab in the call's note.
// That needs no home, and the tab's ID makes it count once however many replicas see the result.

// keepCharge is how long the store remembers that a result has been charged. No note lasts longer.
const keepCharge = 2 * keepTask

// keepAlert is the longest that an alert is not repeated at a counter which gives charges back.
const keepAlert = 10 * time.Minute

var eventTypes = map[rule.AlertCause]observe.EventType{
	rule.ThresholdCrossed: observe.ThresholdCrossed,
	rule.CreditUsedUp:     observe.BalanceEmpty,
	rule.BreakerOpened:    observe.BreakerOpened,
}

// Raise raises an event for each of a limit's alerts. caller says whose counter it is.
// It returns what that caller is to be told: one warning or none.
func Raise(
	to observe.Observer, now time.Time, p *policy.Policy, l *rule.Limit, caller []identity.Shown, alerts []rule.Alert,
) (warnings []string) {
	for i := range alerts {
		c := &alerts[i].Counter
		event := observe.Event{
			Type: eventTypes[alerts[i].Cause], Policy: p.Name, Rule: l.Rule, Caller: caller,
			Limit: c.Capacity(), Used: c.Used, Threshold: alerts[i].Percent,
		}
		if reset := rule.ResetOf(now, c); reset > 0 {
			event.Until = now.Add(reset).UTC().Round(time.Second)
		}
		to.Raised(now, event)
	}
	if warning := l.Warning(now, alerts); warning != "" {
		return []string{warning}
	}
	return nil
}

// Charge adds each Cost of a tab to its counter, and returns the warnings for the caller. tab may be nil.
// It gives the tab's counters their new readings.
func (r *Registry) Charge(now time.Time, p *policy.Policy, tab *rule.Tab) (warnings []string) {
	if tab == nil {
		return nil
	}
	change := store.Adjustment{Shard: tab.Shard, Meter: tab.Meter, ID: tab.ID, Keep: keepCharge, Eventual: true}
	for i := range tab.Entries {
		change.Counters = append(change.Counters, tab.Entries[i].Counter)
		change.Counters[i].Reading = store.Reading{Receipt: change.Counters[i].Receipt}
	}
	err := r.Store.Adjust(now, &change)
	if err != nil && !errors.Is(err, store.ErrIDReused) {
		r.Observer.StoreFailed(now, err)
	}
	if err != nil || change.Repeated {
		return nil
	}
	for i := range tab.Entries {
		e := &tab.Entries[i]
		e.Counter.Reading = change.Counters[i].Reading
		alerts := e.Limit.AlertsAt(&e.Counter, store.Reading{})
		if e.Limit.Has(rule.CostsByResult) {
			alerts = r.withoutRepeats(now, tab.Shard, alerts)
		}
		warnings = append(warnings, Raise(r.Observer, now, p, e.Limit, e.Caller, alerts)...)
		if e.Counter.Cost < 0 {
			r.Freed(e.Counter.Key)
		}
	}
	return warnings
}

// withoutRepeats drops the alerts that any replica has just raised. While calls overlap, reservations
// and refunds take a counter back and forth across a threshold.
func (r *Registry) withoutRepeats(now time.Time, shard store.Digest, alerts []rule.Alert) []rule.Alert {
	return slices.DeleteFunc(alerts, func(a rule.Alert) bool {
		c := a.Counter
		if c.Kind != store.Spend {
			return false
		}
		// The store remembers the ID of a change, even if that changes nothing.
		mark := store.Adjustment{Shard: shard, Keep: keepAlert, Eventual: true}
		mark.ID = identity.Sum("alert", string(c.Key.ID[:]), fmt.Sprint(a.Cause, a.Percent, c.Capacity()))
		if reset := rule.ResetOf(now, &c); reset > 0 {
			mark.Keep = min(reset, keepAlert)
		}
		c.Cost = 0
		mark.Counters = []store.Counter{c}
		if err := r.Store.Adjust(now, &mark); err != nil {
			r.Observer.StoreFailed(now, err)
		}
		return mark.Repeated
	})
}

// chargeElsewhere charges for a result that has passed on another request than its call's own.
func (r *Registry) chargeElsewhere(now time.Time, s *Scope, n *news, note *Note) {
	if n.result == nil {
		return
	}
	n.tab = note.Tab
	costs := note.Tab.FinalCosts(n.result, n.Settlement.Outcome)
	if note.serial != 0 && note.serial != n.Serial { // The server may be replaying the result of an earlier call.
		costs = costs.Increases()
	}
	if n.Kind == resultPassed {
		costs = costs.ForEach(n.result)
	}
	note.Warnings = append(slices.Clip(note.Warnings), r.Charge(now, s.Policy, costs)...)
}

// chargeAside charges for a result that the call's settlement cannot. It needs Call.mu.
func (c *Call) chargeAside(now time.Time, costs *rule.Tab) {
	c.warnings = append(c.warnings, c.registry.Charge(now, c.spec.Policy, costs)...)
}

// Head takes the head of the call's response. A cost in its headers is charged however the call then ends.
func (c *Call) Head(r *rule.Result) {
	c.locked(func() {
		if c.unsettled {
			c.headCosts = c.spec.Rules.Tab.CostsInHead(r)
		}
	})
}

// unpaidCosts returns the final costs of a result on the call's own stream, without those
// in its head if the settlement has them. It needs Call.mu.
func (c *Call) unpaidCosts(r *rule.Result, outcome store.Outcome) *rule.Tab {
	result := *r
	if c.headCosts != nil {
		result.Headers = nil
	}
	return c.spec.Rules.Tab.FinalCosts(&result, outcome)
}

// prepareSettlement adds what the limits need of a settlement besides the result. It needs Call.mu.
func (c *Call) prepareSettlement(s *store.Settlement) {
	for _, cost := range c.headCosts {
		if !slices.ContainsFunc(s.Costs, func(set store.Cost) bool { return set.Scope == cost.Scope }) {
			s.Costs = append(s.Costs, cost)
		}
	}
	if c.spec.Plan.Counts(rule.Alerts) {
		s.Readings = make([]store.Reading, len(c.spec.Plan.Counters))
	}
}

// raiseSettled raises the alerts of the counters that had to wait for the call's settlement. It needs Call.mu.
func (c *Call) raiseSettled(now time.Time, readings []store.Reading) {
	for i, settled := range readings {
		l, counter := c.spec.Plan.Counters[i], &c.spec.Plan.Admission.Counters[i]
		alerts := l.AlertsAt(counter, settled)
		if len(alerts) == 0 || !counter.NeedsSettling() {
			continue
		}
		alerts = c.registry.withoutRepeats(now, c.spec.Plan.Admission.Shard, alerts)
		caller := c.spec.Request.ShowOf(l.Per)
		if l.Has(rule.JudgesServer) && !settled.ForAll {
			caller = c.spec.Request.Show() // It is open for this caller alone, whatever it is kept per.
		}
		c.warnings = append(c.warnings, Raise(c.registry.Observer, now, c.spec.Policy, l, caller, alerts)...)
	}
}
