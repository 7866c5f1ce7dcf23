package metrics

import (
	"strings"
	"sync"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/identity"
)

const (
	keptRefusals = 200
	maxReason    = 1000 // bytes
)

// Refusal is one refusal, as the log and the status page show it.
type Refusal struct {
	Time                               time.Time
	Policy, Rule, Method, Tool, Reason string
	Status                             int
	Shadow                             bool
	// Caller has its secrets as digests.
	Caller []identity.Shown
}

type refusals struct {
	mu   sync.Mutex
	ring [keptRefusals]Refusal
	next int
}

// Keep adds a refusal to the latest. Its texts are cut and copied, so that they keep no request in memory.
func (m *Metrics) Keep(r Refusal) {
	r.Method, r.Tool = strings.Clone(rawjson.Clip(r.Method)), strings.Clone(rawjson.Clip(r.Tool))
	if len(r.Reason) > maxReason {
		r.Reason = strings.ToValidUTF8(r.Reason[:maxReason], "") + "…"
	}
	m.refusals.mu.Lock()
	defer m.refusals.mu.Unlock()
	m.refusals.ring[m.refusals.next] = r
	m.refusals.next = (m.refusals.next + 1) % keptRefusals
}

// Latest returns the refusals that are kept, newest first.
func (m *Metrics) Latest() (latest []Refusal) {
	m.refusals.mu.Lock()
	defer m.refusals.mu.Unlock()
	for i := range keptRefusals {
		if r := m.refusals.ring[(m.refusals.next-1-i+keptRefusals)%keptRefusals]; r.Rule != "" {
			latest = append(latest, r)
		}
	}
	return latest
}
