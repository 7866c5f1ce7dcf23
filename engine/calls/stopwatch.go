package calls

import (
	"slices"
	"time"

	"mcplimit/policy/identity"
	"mcplimit/policy/rule"
	"mcplimit/store"
)

const (
	// maxPause is how long a call's clocks may stand still, in all, while the server waits for the client.
	maxPause = 10 * time.Minute
	// maxQuestions bounds the open requests of a server that one call keeps track of.
	maxQuestions = 16
)

// question names a request of the server's that the client has not answered.
type question = store.Digest

// taskInput is the question of a task whose status is input_required.
var taskInput = identity.Sum("input")

// stopwatch measures a call against its time limits.
type stopwatch struct {
	limits []rule.Timeout
	// began is the call's admission. lastByte is when its stream last sent something, as far as is known.
	began, lastByte time.Time
	// The clocks stand while there are questions, since pausedAt. paused does not have that pause yet.
	questions []question
	pausedAt  time.Time
	paused    time.Duration
}

// ask reports whether the question is new, and has found room.
func (w *stopwatch) ask(now time.Time, q question) bool {
	if len(w.questions) == maxQuestions || slices.Contains(w.questions, q) {
		return false
	}
	if len(w.questions) == 0 {
		w.pausedAt = now
	}
	w.questions = append(w.questions, q)
	return true
}

// answer reports whether the question was open.
func (w *stopwatch) answer(now time.Time, q question) bool {
	i := slices.Index(w.questions, q)
	if i < 0 {
		return false
	}
	w.questions = slices.Delete(w.questions, i, i+1)
	if len(w.questions) == 0 {
		w.paused = min(w.paused+now.Sub(w.pausedAt), maxPause)
		w.heard(now)
	}
	return true
}

func (w *stopwatch) heard(at time.Time) { w.lastByte = later(w.lastByte, at) }

// due returns when a limit is reached, if nothing else happens.
func (w *stopwatch) due(t rule.Timeout) time.Time {
	paused, quietSince := w.paused, w.lastByte
	if len(w.questions) > 0 {
		paused, quietSince = maxPause, later(quietSince, w.pausedAt.Add(maxPause-w.paused))
	}
	if t.Clock == rule.IdleClock {
		return quietSince.Add(t.After)
	}
	return w.began.Add(paused + t.After)
}

// first returns the limit on one of these clocks that is reached first. Its Limit is nil if there is none.
func (w *stopwatch) first(clocks ...rule.Clock) (first rule.Timeout, due time.Time) {
	for _, t := range w.limits {
		if !slices.Contains(clocks, t.Clock) {
			continue
		}
		if at := w.due(t); first.Limit == nil || at.Before(due) {
			first, due = t, at
		}
	}
	return first, due
}

// drop takes away the limits that match. It leaves the plan's slice as it is.
func (w *stopwatch) drop(match func(rule.Timeout) bool) {
	if slices.ContainsFunc(w.limits, match) {
		w.limits = slices.DeleteFunc(slices.Clone(w.limits), match)
	}
}

func inShadow(t rule.Timeout) bool { return t.Shadow }

// deadline returns what a note says of the limits that are enforced on a clock.
func (w stopwatch) deadline(clock rule.Clock) (d deadline) {
	w.drop(inShadow)
	d.Timeout, d.due = w.first(clock)
	if clock == rule.CallClock {
		idle, _ := w.first(rule.IdleClock)
		d.idle = idle.After
	}
	return d
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Sooner returns the earlier of two times, where the zero time means never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
