package fit

import "math"

// search looks for the most of some cuts that can be sent.
type search struct {
	cuts []*cut
	how  sharing
	// slack is the share of the budget that may stay unused. With none, nothing more would fit.
	slack float64
	// render returns the message with what is kept of the cuts now.
	render func() string
}

// trial is a number of bytes that was shared out among the cuts, and what came of it.
type trial struct {
	room, used, next int
	load             float64
}

// sampleRoom is the most that the first trial gets. It shows what a byte of the data costs.
const sampleRoom = 8 << 10

// run returns the fullest message that fits, and leaves the cuts as they are in it.
// ok is false if there is none, even with nothing kept.
func (s *search) run(j *judge) (message string, ok bool) {
	try := func(room int) (trial, string) {
		used, next := fill(s.cuts, room, s.how)
		rendered := s.render()
		return trial{room, used, next, j.load(rendered)}, rendered
	}
	empty, message := try(0)
	if empty.load > 1 {
		return "", false
	}
	total := 0
	for _, c := range s.cuts {
		total += len(c.inside)
	}
	fits, over := empty, trial{used: total + 1, load: math.Inf(1)}
	room, streak := min(int((1-empty.load)*float64(j.smallest())), sampleRoom), 0
	for fits.next < over.used && fits.load < 1-s.slack {
		t, rendered := try(min(max(room, fits.next), over.used-1))
		if t.load <= 1 {
			fits, message, streak = t, rendered, max(streak, 0)+1
		} else {
			over, streak = t, min(streak, 0)-1
		}
		room = s.guess(empty, fits, over, streak)
	}
	fill(s.cuts, fits.room, s.how)
	return message, true
}

// guess returns the room to try next, given the best trials on both sides of the limit.
// streak counts how many trials in a row have fitted or, below zero, have not.
func (s *search) guess(empty, fits, over trial, streak int) int {
	const patience = 3
	aim, bracketed := 1-s.slack/3, !math.IsInf(over.load, 1)
	switch {
	case bracketed && (streak > patience || streak < -patience):
		return (fits.room + over.used) / 2
	case bracketed:
		return along(fits, over, aim)
	case fits.load > empty.load && streak <= 2*patience:
		return along(empty, fits, aim)
	}
	return 2 * fits.room
}

// along returns the bytes at which the line through two trials has the given load.
func along(a, b trial, load float64) int {
	bytes := float64(a.used) + float64(b.used-a.used)*(load-a.load)/(b.load-a.load)
	return int(min(bytes, math.MaxInt32))
}
