package service

import (
	"time"

	"mcplimit/engine/upstream"
)

// reportSent counts a cancellation or a poll that mcplimit has tried to send, and logs a failure.
func (s *Service) reportSent(m *upstream.Message, err error) {
	if err == nil {
		s.metrics.ServerMessages.WithLabelValues(m.Method, "sent").Inc()
		return
	}
	s.metrics.ServerMessages.WithLabelValues(m.Method, "failed").Inc()
	if s.sendFailures.Allow(time.Now()) {
		s.Log.Warn("the server did not take a message about a running call", "method", m.Method, "error", err.Error())
	}
}
