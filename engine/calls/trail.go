package calls

import (
	"slices"

	"mcplimit/policy/identity"
)

const (
	// maxTrail is how many events of a stream are remembered.
	maxTrail = 256
	// notedEvents is how many of them get a note, by which a resumed stream finds its call.
	// A client resumes from the last event that it received, which is one of the last that were sent.
	notedEvents = 8
)

// eventID stands for the id of a server-sent event. The zero value is for none.
type eventID [8]byte

func eventOf(id string) (event eventID) {
	if id != "" {
		sum := identity.Sum(id)
		copy(event[:], sum[:])
	}
	return event
}

// trail holds the events of a stream from which a client could resume it: the first, and the latest.
type trail struct {
	events []eventID
	// gaps is set if some between those have been forgotten.
	gaps bool
}

func (t *trail) add(id string) {
	if len(t.events) == maxTrail {
		t.events, t.gaps = slices.Delete(t.events, 1, maxTrail/2), true
	}
	t.events = append(t.events, eventOf(id))
}

// noted returns the events that get a note.
func (t *trail) noted() []eventID {
	if len(t.events) <= notedEvents {
		return t.events
	}
	return slices.Concat(t.events[:1], t.events[len(t.events)-notedEvents+1:])
}
