package usage

import (
	"time"

	"mcplimit/engine/calls"
	"mcplimit/store"
)

const maxRunning = 100

// RunningCall is one of a caller's calls that this replica is following.
type RunningCall struct {
	Tool string `json:"tool"`
	// State is "connected", "disconnected", "task" or "cancelling".
	State string    `json:"state"`
	Began time.Time `json:"began"`
	// Deadline is absent if the call has no time limit.
	Deadline time.Time `json:"deadline,omitzero"`
}

var stateNames = map[calls.State]string{
	calls.Attached: "connected", calls.Detached: "disconnected", calls.Task: "task", calls.Cancelling: "cancelling",
}

// running returns the oldest of the calls that were counted on one of the caller's own counters.
func (s *Server) running(selections []selection) (running []RunningCall) {
	var own []store.Key
	for _, chosen := range selections {
		for i := range chosen.counters {
			if !chosen.shared[i] {
				own = append(own, chosen.counters[i].Key)
			}
		}
	}
	if own == nil || s.Calls == nil {
		return nil
	}
	for _, call := range s.Calls.Running(own, maxRunning) {
		running = append(running, RunningCall{call.Tool, stateNames[call.State], call.Began.UTC(), call.Deadline.UTC()})
	}
	return running
}

// wake lets the calls that wait here for some counters ask again. A shared store tells the other replicas itself.
func (s *Server) wake(counters []store.Counter) {
	if s.Calls == nil {
		return
	}
	for i := range counters {
		s.Calls.Freed(counters[i].Key)
	}
}
