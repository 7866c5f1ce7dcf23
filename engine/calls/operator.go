package calls

import (
	"slices"
	"strings"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/refusal"
	"mcplimit/store"
)

// This file has what an operator can see of running calls, and do to them.

// Judge returns the refusal that ends a call, or nil if the call may go on. Of a call that
// has outlived its exchange it can read only the identities that do not come from the call itself.
type Judge func(*policy.Request) *refusal.Facts

// Review cancels every call here that a judge refuses. It does not wait for those that an exchange still
// carries: their exchange asks the judge in its next turn, unless a later Review has brought another.
func (r *Registry) Review(now time.Time, judge Judge) {
	for _, c := range r.all() {
		c.locked(func() {
			c.review = judge
			if c.away != nil {
				c.applyReview(now)
			} else if c.state != Ended {
				c.spec.Wake()
			}
		})
	}
}

// applyReview needs Call.mu and, until the call has moved away, its exchange's turn.
func (c *Call) applyReview(now time.Time) {
	judge := c.review
	c.review = nil
	if judge == nil || c.state == Ended {
		return
	}
	if f := judge(c.spec.Request); f != nil {
		c.sendCancellation("The caller may not go on.", nil)
		c.interrupt(now, Ending{Refusal: f})
	}
}

// Summary describes a running call.
type Summary struct {
	Tool  string
	State State
	// Deadline is zero if the call has no time limit.
	Began, Deadline time.Time
}

// Running returns up to most of the calls here that were counted on one of these counters, the oldest first.
func (r *Registry) Running(counters []store.Key, most int) (found []Summary) {
	for _, c := range r.all() {
		c.locked(func() {
			if c.state != Waiting && c.state != Ended && c.countsOn(counters) {
				tool := strings.Clone(rawjson.Clip(c.spec.Rules.Tool))
				found = append(found, Summary{tool, c.state, c.watch.began, c.note().deadline.due})
			}
		})
	}
	slices.SortFunc(found, func(a, b Summary) int { return a.Began.Compare(b.Began) })
	return found[:min(len(found), most)]
}

func (c *Call) countsOn(counters []store.Key) bool {
	own := c.spec.Plan.Admission.Counters
	for i := range own {
		if slices.Contains(counters, own[i].Key) {
			return true
		}
	}
	return false
}
