package service

import (
	"net/http"

	"mcplimit/internal/usage"
)

// operatorRoutes returns the admin routes that act on callers' counts.
func (s *Service) operatorRoutes() map[string]http.Handler {
	return (&usage.Server{Policies: s.loader.Set, Store: s.engine.Store, Log: s.config.Log}).Routes()
}
