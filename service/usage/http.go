package usage

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"mcplimit/policy"
	"mcplimit/store"
)

// The admin port's paths. Both take a Query by POST, which keeps tokens out of URLs, and answer with a Report.
const (
	UsagePath = "/usage"
	ResetPath = "/reset"
)

const maxQuery = 1 << 20

// Server answers for one filter.
type Server struct {
	Policies *policy.Set
	Store    store.Store
	Log      *slog.Logger
}

// Routes returns the handlers by pattern. They trust whoever reaches them.
func (s *Server) Routes() map[string]http.Handler {
	return map[string]http.Handler{"POST " + UsagePath: s.handler(false), "POST " + ResetPath: s.handler(true)}
}

func (s *Server) handler(reset bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var q Query
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuery))
		decoder.DisallowUnknownFields() // a misspelt "rules" must not reset every rule
		if err := decoder.Decode(&q); err != nil {
			http.Error(w, "the query cannot be read: "+err.Error(), http.StatusBadRequest)
			return
		}
		selections, err := q.selections(s.Policies, reset)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		report, err := s.answer(selections, reset, r.RemoteAddr)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report) // fails only if the client has gone
	}
}

func (s *Server) answer(selections []selection, reset bool, from string) (*Report, error) {
	now := time.Now()
	report := &Report{Policy: selections[0].request.Policy.Name, Time: now.UTC(), Counters: []Counter{}}
	for i := range selections {
		if err := selections[i].read(now, s.Store, reset, report); err != nil {
			return nil, err
		}
	}
	if !reset {
		return report, nil
	}
	for i := range selections {
		if a := selections[i].admission(); a.Counters != nil {
			a.Dry = false
			if err := s.Store.Reset(now, a); err != nil {
				s.Log.Error("a reset failed, and may have been made", "policy", report.Policy, "from", from, "error", err.Error())
				return nil, fmt.Errorf("resetting: %w", err)
			}
		}
	}
	for _, c := range report.Counters {
		s.Log.Warn("reset", "policy", report.Policy, "rule", c.Rule, "caller", c.Of, "used", c.Used, "from", from)
	}
	return report, nil
}
