package service

import (
	"time"

	"mcplimit/engine/upstream"
)

// reportSent logs a cancellation or a poll that the server did not take.
func (s *Service) reportSent(m *upstream.Message, err error) {
	if err != nil && s.sendFailures.Allow(time.Now()) {
		s.Log.Warn("the server did not take a message about a running call", "method", m.Method, "error", err.Error())
	}
}
