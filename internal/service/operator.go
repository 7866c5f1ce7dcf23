package service

import "net/http"

// operatorRoutes returns the admin routes that act on callers' counts.
func (s *Service) operatorRoutes() map[string]http.Handler { return nil }
