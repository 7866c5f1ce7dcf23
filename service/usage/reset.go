package usage

import (
	"fmt"
	"net/http"
	"time"

	"mcplimit/service/admin"
)

// reset empties a caller's counters, and reports them as they were.
func (s *Server) reset(r *http.Request, q *Query) (*Report, error) {
	selections, err := q.selections(s.Policies, true)
	if err != nil {
		return nil, admin.Reject(err)
	}
	report, err := s.read(selections, true)
	if err != nil {
		return nil, err
	}
	log := s.Log.With("policy", report.Policy, "from", r.RemoteAddr)
	for i := range selections {
		a := selections[i].admission()
		if a.Counters == nil {
			continue
		}
		a.Dry = false
		if err := s.Store.Reset(time.Now(), a); err != nil {
			log.Error("a reset failed, and may have been made", "error", err.Error())
			return nil, fmt.Errorf("resetting: %w", err)
		}
		s.wake(a.Counters)
	}
	for _, c := range report.Counters {
		s.Log.Warn("reset", "policy", report.Policy, "rule", c.Rule, "caller", c.Of, "used", c.Used, "from", r.RemoteAddr)
	}
	return report, nil
}
